"""Replace and remove stored votes. Every earlier version goes to `ArchivedVote` in the same transaction."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

from django.db import connection, transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from newsjury_annotation.db import Heartbeat, update_rows, yield_to_writers
from newsjury_annotation.models import ArchivedVote, Project, Upload, Vote
from newsjury_annotation.selectors.labels import get_current_label, get_current_probabilities
from newsjury_annotation.services import quotas

CHUNK_SIZE = 2000
CLOSING_MARGIN = timedelta(seconds=2)
"""Longer than one chunk's transaction, so that no story closes while its votes are being changed."""
LEDGER_STATUSES = [Vote.Status.COUNTED.value, Vote.Status.EXCLUDED.value]
VoteChanges = Mapping[int, Mapping[str, Any]]
"""New `label`, `probabilities`, `score` and optionally `voted_at`, `seconds` and `rationale`, by vote primary key."""

_ARCHIVE_SQL = """
INSERT INTO annotation_archivedvote (project_id, upload_id, reason, archived_at, labels, vote_id, story_key,
    voter_name, voter_kind, group_name, label, probabilities, voted_at, seconds, score, rationale)
SELECT vote.project_id, %s, %s, %s, CASE WHEN vote.probabilities IS NOT NULL THEN %s END, vote.id, story.key,
    voter.name, voter.kind, team.name, vote.label, vote.probabilities, vote.voted_at, vote.seconds, vote.score,
    vote.rationale
FROM annotation_vote AS vote JOIN annotation_story AS story ON story.id = vote.story_id
JOIN annotation_voter AS voter ON voter.id = vote.voter_id JOIN annotation_group AS team ON team.id = vote.group_id
WHERE vote.id IN ({}) ORDER BY vote.id
"""


def get_closing_cutoff() -> datetime:
    """Return the decision time up to which a live story is treated as part of the ledger."""
    return timezone.now() + CLOSING_MARGIN


def get_ledger_filter() -> Q:
    """Match the votes that a live forecast has used. Changing one would rescore its voter with hindsight."""
    return Q(story__decision_at__lte=get_closing_cutoff(), status__in=LEDGER_STATUSES)


def archive_votes(project: Project, votes: QuerySet[Vote], reason: ArchivedVote.Reason, upload: Upload | None) -> None:
    """Copy the current values of `votes` to the archive."""
    subquery, parameters = votes.order_by().values("pk").query.sql_with_params()
    now, labels = connection.ops.adapt_datetimefield_value(timezone.now()), project.labels
    constants: list[Any] = [upload and upload.pk, reason.value, now, connection.ops.adapt_json_value(labels, None)]
    with connection.cursor() as cursor:
        cursor.execute(_ARCHIVE_SQL.format(subquery), [*constants, *parameters])


def replace_votes(project: Project, changes: VoteChanges, upload: Upload, heartbeat: Heartbeat) -> None:
    """Apply `changes` in short transactions. A vote that has entered the ledger meanwhile is not changed."""
    vote_ids = iter(changes)
    while chunk := list(islice(vote_ids, CHUNK_SIZE)):
        with transaction.atomic():
            votes = Vote.objects.filter(pk__in=chunk).exclude(get_ledger_filter())
            mutable_ids = list(votes.values_list("pk", flat=True))
            archive_votes(project, Vote.objects.filter(pk__in=mutable_ids or [0]), ArchivedVote.Reason.REPLACED, upload)
            update_rows(Vote, {vote_id: changes[vote_id] for vote_id in mutable_ids})
        heartbeat()
        yield_to_writers()


def get_replacements(project: Project) -> QuerySet[ArchivedVote]:
    """Return the archived versions of the votes of `project` that an import replaced."""
    return ArchivedVote.objects.filter(project=project, reason=ArchivedVote.Reason.REPLACED)


def get_removable_votes(project: Project, upload: Upload) -> QuerySet[Vote]:
    """Return the votes that `upload` added, except those in the ledger and those that a later import replaced."""
    is_replaced = Exists(get_replacements(project).filter(vote_id=OuterRef("pk")))
    return Vote.objects.filter(~is_replaced, project=project, upload=upload).exclude(get_ledger_filter())


def get_restorable_versions(project: Project, upload: Upload) -> QuerySet[ArchivedVote]:
    """Return the versions that `upload` replaced, except those of votes in the ledger."""
    is_mutable = Exists(Vote.objects.filter(pk=OuterRef("vote_id")).exclude(get_ledger_filter()))
    return get_replacements(project).filter(is_mutable, upload=upload)


def restore_votes(project: Project, upload: Upload, heartbeat: Heartbeat) -> None:
    """Revert the replacements of `upload`. A vote that a later import replaced again keeps its later value."""
    versions = get_restorable_versions(project, upload).order_by("id")
    while chunk := {version.vote_id: version for version in versions[:CHUNK_SIZE]}:
        with transaction.atomic():
            changes, archive = {}, ArchivedVote.objects
            successors = _get_first_replacements(project, list(chunk), after=upload)
            for vote_id, version in chunk.items():
                if successor := successors.get(vote_id):
                    # The successor holds the value of `upload`, so the two rows swap their imports.
                    archive.filter(pk=version.pk).update(upload=successor.upload_id)
                    archive.filter(pk=successor.pk).update(upload=upload, reason=ArchivedVote.Reason.UNDONE)
                else:
                    changes[vote_id] = {
                        "label": get_current_label(project, version.label),
                        "probabilities": get_current_probabilities(project, version.probabilities, version.labels),
                        "voted_at": version.voted_at,
                        "seconds": version.seconds,
                        "score": version.score,
                        "rationale": version.rationale,
                    }
            archive_votes(project, Vote.objects.filter(pk__in=list(changes) or [0]), ArchivedVote.Reason.UNDONE, upload)
            update_rows(Vote, changes)
            archive.filter(pk__in=[chunk[vote_id].pk for vote_id in changes]).delete()
        heartbeat()
        yield_to_writers()


def _get_first_replacements(project: Project, vote_ids: list[int], after: Upload) -> dict[int, ArchivedVote]:
    later = get_replacements(project).filter(vote_id__in=vote_ids, upload__gt=after.pk)
    return {version.vote_id: version for version in later.order_by("-upload")}


def transfer_replaced_votes(project: Project, upload: Upload, heartbeat: Heartbeat) -> None:
    """Reassign each vote that `upload` added and a later import replaced to that later import."""
    is_replaced = Exists(get_replacements(project).filter(vote_id=OuterRef("pk"), upload__gt=upload.pk))
    votes = Vote.objects.filter(is_replaced, project=project, upload=upload).values_list("pk", flat=True)
    while vote_ids := list(votes[:CHUNK_SIZE]):
        with transaction.atomic():
            versions = _get_first_replacements(project, vote_ids, after=upload).values()
            for later_id in {version.upload_id for version in versions}:
                replaced_ids = [version.vote_id for version in versions if version.upload_id == later_id]
                Vote.objects.filter(pk__in=replaced_ids).update(upload=later_id)
            archived = ArchivedVote.objects.filter(pk__in=[version.pk for version in versions])
            archived.update(upload=upload, reason=ArchivedVote.Reason.UNDONE)
        heartbeat()
        yield_to_writers()


@transaction.atomic
def remove_votes(project: Project, upload: Upload, first_id: int, last_id: int) -> None:
    """Move the removable votes of `upload` with a primary key from `first_id` to `last_id` to the archive."""
    removable = get_removable_votes(project, upload).filter(pk__range=(first_id, last_id))
    if not (story_ids := dict(removable.values_list("pk", "story"))):
        return
    votes = Vote.objects.filter(pk__in=list(story_ids))
    archive_votes(project, votes, ArchivedVote.Reason.UNDONE, upload)
    # The version from before a label merge is the vote as it was imported, so it replaces the merged version.
    history = ArchivedVote.objects.filter(project=project, vote_id__in=list(story_ids))
    merged = history.filter(reason=ArchivedVote.Reason.MERGED)
    if original_ids := dict(merged.order_by("-id").values_list("vote_id", "id")):
        history.filter(upload=upload, vote_id__in=list(original_ids)).delete()
        merged.filter(pk__in=list(original_ids.values())).update(upload=upload, reason=ArchivedVote.Reason.UNDONE)
        merged.delete()
    votes.delete()
    quotas.invalidate_quotas(project, min(story_ids.values()), max(story_ids.values()))
