"""Undo an import. Every step is idempotent, so running an interrupted undo again completes it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Sum
from django.utils import timezone

from newsjury_annotation.db import Heartbeat, delete_in_chunks, yield_to_writers
from newsjury_annotation.models import (
    ArchivedVote,
    Company,
    CompanyRevision,
    Lease,
    Outcome,
    PriceBlock,
    Project,
    ReplacedBars,
    Story,
    StoryRevision,
    Upload,
    Vote,
)
from newsjury_annotation.price_blocks import decode_bars
from newsjury_annotation.selectors.imports import ImportRecord, get_import
from newsjury_annotation.services import quotas, vote_revisions
from newsjury_annotation.services.import_locks import lock_imports
from newsjury_annotation.services.invalidation import mark_revised
from newsjury_annotation.services.price_revisions import restore_bars
from newsjury_annotation.services.story_revisions import restore_stories
from newsjury_ensemble.exceptions import InputError

CHUNK_SIZE = 2000


def _define_count(title: str) -> Any:
    return field(default=0, metadata={"title": title})


@dataclass
class UndoPlan:
    """The row counts of undoing an import. The field names are keys in the API."""

    stories_removed: int = _define_count("Stories removed")
    stories_excluded: int = _define_count("Stories excluded instead, because they are in use")
    stories_restored: int = _define_count("Stories restored to their previous values")
    votes_removed: int = _define_count("Votes moved to the archive")
    votes_restored: int = _define_count("Votes restored to their previous values")
    votes_kept: int = _define_count("Votes kept, because the ledger or a later import has them")
    outcomes_removed: int = _define_count("Outcomes removed")
    prices_removed: int = _define_count("Prices removed")
    prices_restored: int = _define_count("Replaced prices restored")
    companies_removed: int = _define_count("Companies removed")
    companies_restored: int = _define_count("Companies restored to their previous values")

    def get_lines(self) -> list[str]:
        """Return a sentence for each non-zero count."""
        counts = ((count_field.metadata["title"], getattr(self, count_field.name)) for count_field in fields(self))
        return [f"{title}: {count:,}." for title, count in counts if count] or ["No row changes."]


def plan_undo(project: Project, record: ImportRecord) -> UndoPlan:
    """Count the rows that undoing `record` would change now. Raise `InputError` if it cannot be undone."""
    if record.undone_at:
        raise InputError(f"Import {record.number} ({record.name}) has already been undone.")
    plan, uploads = UndoPlan(), record.uploads
    for upload in uploads:
        if upload.kind == "votes":
            plan.votes_removed = vote_revisions.get_removable_votes(project, upload).count()
            plan.votes_restored = vote_revisions.get_restorable_versions(project, upload).count()
            replaced_count = vote_revisions.get_replacements(project).filter(upload=upload).count()
            stored_count = Vote.objects.filter(project=project, upload=upload).count() + replaced_count
            plan.votes_kept = stored_count - plan.votes_removed - plan.votes_restored
        elif upload.kind == "companies":
            revisions = CompanyRevision.objects.filter(upload=upload)
            plan.companies_removed = revisions.filter(previous__isnull=True).count()
            plan.companies_restored = revisions.count() - plan.companies_removed
            if upload.added + upload.corrected and not revisions.exists():
                raise InputError(
                    f"Import {record.number} has no record of the companies that it changed, because it predates "
                    "version 0.3.0. Import a corrected list instead."
                )
    stories = Story.objects.filter(upload__in=uploads)
    plan.stories_excluded = stories.filter(_get_in_use_filter(project, uploads)).count()
    plan.stories_removed = stories.count() - plan.stories_excluded
    plan.stories_restored = StoryRevision.objects.filter(upload__in=uploads).values("story").distinct().count()
    plan.outcomes_removed = Outcome.objects.filter(upload__in=uploads).count()
    plan.prices_removed = PriceBlock.objects.filter(upload__in=uploads).aggregate(total=Sum("count"))["total"] or 0
    replaced_bars = ReplacedBars.objects.filter(upload__in=uploads).values_list("bars", "block__has_opens")
    plan.prices_restored = sum(len(decode_bars(*row)) for row in replaced_bars.iterator(20))
    return plan


def undo_import(project: Project, number: int | None = None) -> tuple[ImportRecord, UndoPlan]:
    """Undo the import `number`, by default the latest one that is not a feed poll. Return it, with its row counts."""
    with lock_imports(project, "undoing an import") as lock:
        project.refresh_from_db()
        record = get_import(project, number)
        plan = plan_undo(project, record)
        try:
            # Votes first, since a story is deleted only once it has none.
            for upload in sorted(record.uploads, key=lambda upload: upload.kind != "votes"):
                restore_stories(project, upload, lock.send_heartbeat)
                _delete_rows(Outcome.objects.filter(upload=upload), lock.send_heartbeat)
                if undo_table := _UNDO_BY_KIND.get(upload.kind):
                    undo_table(project, upload, lock.send_heartbeat)
            Upload.objects.filter(pk__in=[upload.pk for upload in record.uploads]).update(undone_at=timezone.now())
        finally:
            # An interrupted undo has changed rows too.
            mark_revised(project)
    quotas.recompute_quotas(project)
    return record, plan


def _get_in_use_filter(project: Project, uploads: list[Upload]) -> Q:
    """Match the stories that have, or may still get, data that does not come from `uploads`."""
    votes = Vote.objects.filter(story=OuterRef("pk"))
    is_replaced = Exists(vote_revisions.get_replacements(project).filter(vote_id=OuterRef("pk")))
    return (
        Q(Exists(votes.filter(~Q(upload__in=uploads) | is_replaced)))
        # A vote on a leased story may be waiting in a browser.
        | Q(Exists(Lease.objects.filter(story=OuterRef("pk"))))
        | Q(Exists(Outcome.objects.filter(story=OuterRef("pk")).exclude(upload__in=uploads)))
        | Q(gold__isnull=False)
        | Q(decision_at__lte=vote_revisions.get_closing_cutoff())
    )


def _iter_id_ranges(rows: QuerySet[Any], heartbeat: Heartbeat) -> Iterator[tuple[int, int]]:
    """Yield the first and last primary key of each chunk, and pause for other writers between chunks."""
    row_ids = sorted(rows.values_list("pk", flat=True))
    for index in range(0, len(row_ids), CHUNK_SIZE):
        yield row_ids[index], row_ids[min(index + CHUNK_SIZE, len(row_ids)) - 1]
        heartbeat()
        yield_to_writers()


def _delete_rows(rows: QuerySet[Any], heartbeat: Heartbeat) -> None:
    for id_range in _iter_id_ranges(rows, heartbeat):
        delete_in_chunks(rows.filter(pk__range=id_range))


def _undo_votes(project: Project, upload: Upload, heartbeat: Heartbeat) -> None:
    vote_revisions.restore_votes(project, upload, heartbeat)
    vote_revisions.transfer_replaced_votes(project, upload, heartbeat)
    for id_range in _iter_id_ranges(Vote.objects.filter(project=project, upload=upload), heartbeat):
        vote_revisions.remove_votes(project, upload, *id_range)
    archive = ArchivedVote.objects.filter(upload=upload)
    with transaction.atomic():
        voters = project.voters.filter(name__in=archive.values("voter_name"), member=None, batches=None, paid=0)
        # A model voter that was added on the site has a prompt and paid replies, which no import brought.
        voters.filter(~Exists(Vote.objects.filter(voter=OuterRef("pk"))), llm_version=None).delete()
        groups = project.groups.filter(name__in=archive.values("group_name"), offered=False)
        groups.filter(members=None, invitations=None, batches=None, votes=None).delete()


def _undo_stories(project: Project, upload: Upload, heartbeat: Heartbeat) -> None:
    stories = Story.objects.filter(upload=upload)
    # Excluding comes first, so that no story is leased between the check for leases and its deletion.
    for id_range in _iter_id_ranges(stories, heartbeat):
        with transaction.atomic():
            stories.filter(pk__range=id_range, excluded=False).update(excluded=True, withdrawn_at=timezone.now())
            quotas.invalidate_quotas(project, *id_range)
        quotas.recompute_quotas(project)
        with transaction.atomic():
            unused = stories.filter(pk__range=id_range).exclude(_get_in_use_filter(project, [upload]))
            delete_in_chunks(Story.objects.filter(pk__in=list(unused.values_list("pk", flat=True))))
    original = Story.objects.filter(project=project, key=OuterRef("repeat_of"), withdrawn_at=None)
    repeats = Story.objects.filter(~Exists(original), project=project).exclude(repeat_of="")
    for id_range in _iter_id_ranges(repeats, heartbeat):
        repeats.filter(pk__range=id_range).update(repeat_of="")


def _undo_prices(project: Project, upload: Upload, heartbeat: Heartbeat) -> None:
    restore_bars(upload, heartbeat)
    _delete_rows(PriceBlock.objects.filter(upload=upload), heartbeat)


@transaction.atomic
def _undo_companies(project: Project, upload: Upload, heartbeat: Heartbeat) -> None:
    later = CompanyRevision.objects.filter(upload__project=project, upload__gt=upload.pk, upload__undone_at=None)
    successors = {revision.symbol: revision for revision in later.order_by("-id")}
    for revision in CompanyRevision.objects.filter(upload=upload):
        company = Company.objects.filter(project=project, symbol=revision.symbol)
        if successor := successors.get(revision.symbol):
            successor.previous = revision.previous
            successor.save(update_fields=["previous"])
        elif revision.previous is None:
            company.delete()
        else:
            company.update(**revision.previous)


_UNDO_BY_KIND: dict[str, Callable[[Project, Upload, Heartbeat], None]] = {
    "votes": _undo_votes,
    "stories": _undo_stories,
    "prices": _undo_prices,
    "companies": _undo_companies,
}
