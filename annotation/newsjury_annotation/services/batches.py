"""The life cycle of a batch: leasing, expiry, resumption, finishing, and the rest period that follows."""

import math
from datetime import datetime
from decimal import Decimal

from django.db import connection, transaction
from django.db.models import Case, DecimalField, Exists, F, OuterRef, Q, QuerySet, Sum, When
from django.utils import timezone

from newsjury_annotation.db import lock_row, write_transaction
from newsjury_annotation.exceptions import LabellingForbiddenError, RestPeriodError
from newsjury_annotation.models import Batch, Group, Lease, Member, Submission, Vote, Voter
from newsjury_annotation.models.uploads import get_committed_filter
from newsjury_annotation.selectors import assignment, progress
from newsjury_annotation.services import flags, quotas
from newsjury_annotation.services.selection import draw_gold_stories, select_batch_stories


def reload_member(member: Member) -> Member:
    """Return `member` as stored now. Call it after locking their `Voter` row."""
    return Member.objects.select_related("project", "group", "voter").get(pk=member.pk)


def needs_consent(member: Member) -> bool:
    """Return whether `member` is a person who has not accepted the project's current consent text."""
    consent = member.project.consent
    return bool(consent) and member.consented_to != consent and member.voter.kind == Voter.Kind.PERSON


def require_labelling_group(member: Member) -> Group:
    """Return the group of `member`. Raise `LabellingForbiddenError` if they may not label."""
    if member.group is None:
        raise LabellingForbiddenError("You are in no group of this project, so there is nothing for you to label.")
    if member.voter.excluded:
        raise LabellingForbiddenError("The project's admin has stopped your labelling.")
    if member.paused:
        raise LabellingForbiddenError("Your labelling is paused. Ask the project's admin.")
    if member.passed_test is False:
        raise LabellingForbiddenError("You did not pass the entry test. Thank you for your time.")
    if needs_consent(member):
        raise LabellingForbiddenError("Read and accept the project's consent text first, on its labelling page.")
    return member.group


def get_forbidden_reason(member: Member) -> str | None:
    """Return why `member` may not label, or None if they may."""
    try:
        require_labelling_group(member)
    except LabellingForbiddenError as error:
        return str(error)
    return None


def get_rest_seconds(member: Member, now: datetime) -> int:
    """Return the whole seconds from `now` until `member` may lease another batch."""
    if member.rested_at is None or member.group is None:
        return 0
    seconds = math.ceil((member.rested_at + member.group.rest - now).total_seconds())
    # Prolific workers have no rest period: a submission is one batch, and has a time limit.
    return seconds if seconds > 0 and not member.submissions.exists() else 0


def lease_next_batch(member: Member) -> Batch | None:
    """Return the open batch of `member` or a new one, or None if no story is available."""
    with write_transaction():
        lock_row(Voter, member.voter_id)
        member, now = reload_member(member), timezone.now()
        require_labelling_group(member)
        if (batch := find_open_batch(member.voter_id)) and _resume_batch(member, batch, now):
            return batch
    # A second transaction, so that an error here does not roll back the finishing of the old batch.
    with write_transaction():
        lock_row(Voter, member.voter_id)
        member = reload_member(member)
        group = require_labelling_group(member)
        if batch := find_open_batch(member.voter_id):
            return batch
        if seconds := get_rest_seconds(member, now):
            raise RestPeriodError(seconds)
        return _create_batch(member, group, now)


def _resume_batch(member: Member, batch: Batch, now: datetime) -> bool:
    lock_row(Group, batch.group_id)
    if batch.expired:
        reacquire_leases(batch)
    committed_votes = Vote.objects.filter(get_committed_filter(member.project), voter=member.voter_id)
    has_imported_vote = Exists(committed_votes.filter(story=OuterRef("story")))
    is_closed = Q(gold=False, story__decision_at__lte=now) | Q(story__excluded=True)
    release_leases(batch.group, batch.leases.filter(is_closed | Q(has_imported_vote)))
    if not batch.leases.filter(state=Lease.State.HELD).exists():
        finish_batch(member, batch, batch.active_at)
        return False
    batch.active_at, batch.guideline = now, member.project.guidelines.all()[0]
    batch.save(update_fields=["active_at", "guideline", "expired"])
    return True


def _count_votes_since_rest(member: Member) -> int:
    batches = Batch.objects.filter(voter=member.voter_id, is_entry_test=False)
    if member.rested_at:
        batches = batches.filter(started_at__gt=member.rested_at)
    return batches.aggregate(votes=Sum("vote_count"))["votes"] or 0


def _needs_entry_test(member: Member) -> bool:
    """Return whether `member` must take the entry test. A member who voted before it was added is exempt."""
    if not member.project.entry_test or member.passed_test is not None or member.voter.kind != Voter.Kind.PERSON:
        return False
    return not Batch.objects.filter(voter=member.voter_id, is_entry_test=False, vote_count__gt=0).exists()


def _get_batch_size(member: Member, group: Group, submission: Submission | None) -> int:
    if submission:
        # A submission with only skips earns no code, and gets a full batch again.
        return progress.count_remaining_answers(submission, group) or group.batch_size
    return max(1, group.batch_size - _count_votes_since_rest(member)) if member.project.live else group.batch_size


def _create_batch(member: Member, group: Group, now: datetime) -> Batch | None:
    project = member.project
    submission = progress.get_current_submission(member)
    if submission and submission.completed_at:
        return None
    lock_row(Group, group.pk)
    group.refresh_from_db()
    expire_abandoned_batches(group, now)
    if is_entry_test := _needs_entry_test(member):
        size = assignment.get_entry_test_size(project)
        selection = [(story_id, True) for story_id in draw_gold_stories(member, group, now, size)]
        if not selection:
            raise LabellingForbiddenError("The entry test has no story to show yet. Please tell the project's admin.")
    else:
        size = limit_to_budget(group, _get_batch_size(member, group, submission))
        selection = select_batch_stories(member, group, now, size)
    if not selection:
        # In a live project more stories will arrive, but Prolific's time limit rules out an endless wait.
        if submission and (not project.live or not size or progress.has_timed_out(submission, group, now)):
            complete_submission(submission, now)
        return None
    batch = Batch.objects.create(
        voter=member.voter,
        group=group,
        guideline=project.guidelines.all()[0],
        submission=submission,
        is_entry_test=is_entry_test,
        pay=Decimal(0) if is_entry_test else group.pay,
        size=len(selection),
        started_at=now,
        active_at=now,
    )
    quotas.reserve_slots(group, [story_id for story_id, is_gold in selection if not is_gold])
    Lease.objects.filter(voter=member.voter, story__in=[story_id for story_id, _ in selection]).delete()
    Lease.objects.bulk_create(
        Lease(batch_id=batch.pk, voter_id=member.voter_id, story_id=story_id, gold=is_gold)
        for story_id, is_gold in selection
    )
    return batch


def finish_batch(member: Member, batch: Batch, finished_at: datetime) -> None:
    """Close `batch`, check its quality and start the rest period. `member` must come from `reload_member`."""
    has_answers = batch.leases.exclude(state=Lease.State.EXPIRED).exists()
    if batch.is_entry_test:
        member.passed_test = flags.passes_entry_test(member, batch)
    elif has_answers:
        flags.update_flag(member, batch, finished_at)
        # Live batches are small, so the rest period starts after `batch_size` votes in total.
        if not member.project.live or _count_votes_since_rest(member) >= batch.group.batch_size:
            member.rested_at = finished_at
        if submission := batch.submission:
            is_whole_batch = not member.project.live and not batch.leases.filter(state=Lease.State.EXPIRED).exists()
            if is_whole_batch or not progress.count_remaining_answers(submission, batch.group):
                complete_submission(submission, finished_at)
    member.save(update_fields=["passed_test", "flag", "paused", "rested_at"])
    Batch.objects.filter(pk=batch.pk).update(finished_at=finished_at, undo_locked=batch.is_entry_test or member.paused)


def try_reveal_scores(member: Member, now: datetime) -> bool:
    """Return whether `member` may see their scores without learning about a story that they can still vote on.

    If so, their last answer can no longer be undone. In a live project, outcomes reveal nothing about open stories.
    """
    batches = Batch.objects.filter(voter=member.voter_id)
    if member.project.live:
        return True
    if batches.filter(finished_at=None).exists():
        return False
    # A full quota may reopen, so with return targets full quotas count as well.
    available_only, group = not assignment.has_return_targets(member.project), member.group
    if group and assignment.get_assignable_quotas(member, group, now, available_only=available_only).exists():
        return False
    batches.filter(undo_locked=False).update(undo_locked=True)
    return True


def complete_submission(submission: Submission, now: datetime) -> None:
    """Set `submission.completed_at`, which releases its completion code, unless it has no vote."""
    if submission.batches.filter(is_entry_test=False, vote_count__gt=0).exists():
        Submission.objects.filter(pk=submission.pk, completed_at=None).update(completed_at=now)


def find_open_batch(voter_id: int) -> Batch | None:
    """Return the unfinished batch of `voter_id`, or None."""
    return Batch.objects.select_related("group").filter(voter=voter_id, finished_at=None).first()


def release_leases(group: Group, leases: QuerySet[Lease]) -> None:
    """Release the held `leases` in `group`. Their rows remain, so that a late vote is still accepted and stored."""
    held_leases = leases.filter(state=Lease.State.HELD)
    quotas.release_slots(group, list(held_leases.filter(gold=False).values_list("story", flat=True)))
    held_leases.update(state=Lease.State.EXPIRED)


def _expire_batch(batch: Batch, group: Group) -> None:
    release_leases(group, batch.leases.all())
    Batch.objects.filter(pk=batch.pk).update(expired=True)


def expire_abandoned_batches(group: Group, now: datetime) -> None:
    """Expire the batches of `group` that have been inactive for its `lease_time`. Requires the `Group` row lock."""
    abandoned = Batch.objects.filter(group=group, finished_at=None, expired=False, active_at__lt=now - group.lease_time)
    for batch in list(abandoned):
        # A locked `Voter` row means a vote in progress. Waiting for it would invert the lock order.
        voters = Voter.objects.select_for_update(skip_locked=True, no_key=True).filter(pk=batch.voter_id)
        if not connection.features.has_select_for_update or (list(voters) and abandoned.filter(pk=batch.pk).exists()):
            _expire_batch(batch, group)


@transaction.atomic
def release_open_batch(voter: Voter, *, finish: bool = False) -> None:
    """Release the unanswered stories of `voter` immediately. With `finish`, the batch cannot be resumed."""
    lock_row(Voter, voter.pk)
    if batch := find_open_batch(voter.pk):
        lock_row(Group, batch.group_id)
        _expire_batch(batch, batch.group)
        if finish:
            Batch.objects.filter(pk=batch.pk).update(finished_at=timezone.now(), undo_locked=True)


def limit_to_budget(group: Group, requested_count: int) -> int:
    """Return how many of `requested_count` votes the budget of `group` covers, counting held leases as spent."""
    if group.budget is None or not group.pay:
        return requested_count
    payable_count = Case(When(Q(finished_at=None, expired=False), then="size"), default="vote_count")
    total_pay = Sum(F("pay") * payable_count, output_field=DecimalField(decimal_places=4))
    spent = group.batches.aggregate(spent=total_pay)["spent"]
    return max(0, min(requested_count, int((group.budget - round(spent or 0, 4)) / group.pay)))


def reacquire_leases(batch: Batch) -> None:
    """Reacquire the leases of an expired `batch` whose quotas still have a free slot. Requires the `Group` row lock."""
    expired_leases = list(batch.leases.filter(state=Lease.State.EXPIRED).order_by("id"))
    available_quotas = batch.group.quotas.available().filter(story__in=[lease.story_id for lease in expired_leases])
    available_ids = set(available_quotas.values_list("story", flat=True))
    reacquired = [lease for lease in expired_leases if lease.gold or lease.story_id in available_ids]
    reacquired = reacquired[: limit_to_budget(batch.group, len(reacquired)) if batch.pay else len(reacquired)]
    quotas.reserve_slots(batch.group, [lease.story_id for lease in reacquired if not lease.gold])
    Lease.objects.filter(pk__in=[lease.pk for lease in reacquired]).update(state=Lease.State.HELD)
    batch.expired = False
