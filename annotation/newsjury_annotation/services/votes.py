"""Voting, skipping and undoing. Each operation is idempotent, and committed when it returns."""

from collections.abc import Mapping
from datetime import datetime

from django.utils import timezone

from newsjury_annotation.db import lock_row, write_transaction
from newsjury_annotation.exceptions import AnswerConflictError
from newsjury_annotation.models import Batch, Group, Lease, Member, Project, Vote, Voter
from newsjury_annotation.selectors.assignment import requires_time_order
from newsjury_annotation.selectors.labels import get_current_label, translate_probabilities
from newsjury_annotation.services import batches, quotas, vote_sql
from newsjury_annotation.services.vote_sql import LeaseContext, VoteValue
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.votes import parse_vote


def parse_label(project: Project, label: str) -> str:
    """Return the label of `project` that `label` names, in any letter case or by a former name."""
    labels = project.labels
    for candidate in labels:
        if candidate.casefold() == label.strip().casefold():
            return candidate
    # A vote may have been queued in a browser while its label was renamed or merged.
    if (current := get_current_label(project, label)) in labels:
        return current
    raise InputError(f"{label[:100]!r} is not one of the labels: {', '.join(labels)}.")


def parse_vote_value(
    project: Project,
    label: str | None,
    probability: float | None,
    probabilities: Mapping[str, float] | None,
    score: float | None = None,
) -> VoteValue:
    """Validate exactly one of `label`, `probability`, `probabilities` and `score` against the labels of `project`."""
    if [label, probability, probabilities, score].count(None) != 3:
        raise InputError("Give one of label, probability, probabilities and score.")
    if score is not None:
        if project.settings.positive_label is None:
            raise InputError("A score needs a project with a positive label. Give a label or probabilities.")
        return float(score)
    if label is not None:
        return parse_label(project, label), None
    return parse_probabilities(project, (probabilities or {}) if probability is None else probability)


def parse_probabilities(project: Project, probabilities: Mapping[str, float] | float) -> tuple[str, list[float]]:
    """Return the likeliest label of `project`, and `probabilities` (by label, or the positive one's) in label order."""
    labels, positive = project.labels, project.settings.positive_label
    value = translate_probabilities(project, probabilities) if isinstance(probabilities, Mapping) else probabilities
    values = parse_vote(value, labels, positive)
    return max(labels, key=lambda name: (values[labels.index(name)], name == positive)), values


def _lock_lease(member: Member, story_key: str) -> LeaseContext:
    lock_row(Voter, member.voter_id)
    if lease := vote_sql.find_lease_context(member, story_key):
        return lease
    raise AnswerConflictError("That story is not in a batch of yours. Ask for a batch first.")


def _translate_vote_value(project: Project, vote_value: VoteValue) -> VoteValue:
    """Reload `project`, whose labels may have changed while this request waited for its lock."""
    labels = project.labels
    project.refresh_from_db(fields=["stored_settings", "former_labels", "revised_at"])
    if project.labels == labels or not isinstance(vote_value, tuple):
        return vote_value
    label, probabilities = vote_value
    if probabilities is None:
        return parse_vote_value(project, label, None, None)
    return parse_vote_value(project, None, None, dict(zip(labels, probabilities, strict=True)))


def _is_closed(lease: LeaseContext, now: datetime) -> bool:
    return lease.closes_at is not None and now > lease.closes_at and not lease.is_gold


def _assign_vote_status(member: Member, lease: LeaseContext, now: datetime) -> Vote.Status:
    """Return the status of a vote on this lease. A counted vote reserves a quota slot; any other releases it."""
    if lease.is_gold:
        return Vote.Status.GOLD
    reasons = {
        Vote.Status.LATE: _is_closed(lease, now),
        Vote.Status.PILOT: lease.is_pilot,
        Vote.Status.EXCLUDED: lease.is_voter_excluded,
    }
    status = next((status for status, applies in reasons.items() if applies), Vote.Status.COUNTED)
    is_held = lease.state == Lease.State.HELD
    if is_held == (status == Vote.Status.COUNTED):
        return status
    lock_row(Group, lease.group_id)
    if is_held:
        quotas.release_slots(lease.group_id, [lease.story_id])
        return status
    # A voter whose batch is finished may have read later news since.
    can_reacquire = not lease.is_finished and not member.paused
    return status if can_reacquire and quotas.reserve_slots(lease.group_id, [lease.story_id]) else Vote.Status.SURPLUS


@write_transaction()
def cast_vote(
    member: Member,
    story_key: str,
    value: VoteValue,
    seconds: float | None = None,
    comment: str = "",
    rationale: str = "",
) -> Vote.Status:
    """Store the vote of `member` on the leased story `story_key`, and return its status."""
    lease, now = _lock_lease(member, story_key), timezone.now()
    if lease.revised_at != member.project.revised_at:
        value = _translate_vote_value(member.project, value)
    if lease.state == Lease.State.SKIPPED:
        raise AnswerConflictError("You skipped that story. Undo the skip first.")
    if lease.has_vote:
        stored = Vote.objects.get(story=lease.story_id, voter=member.voter_id)
        if stored.upload and not stored.upload.done:
            # An unfinished import may still fail, so it must not block this vote.
            stored.delete()
        elif value in ((stored.label, stored.probabilities), stored.score):
            return Vote.Status(stored.status)
        else:
            raise AnswerConflictError(
                f"You already voted {stored.label or stored.score} on that story, and that vote stands."
            )
    status = _assign_vote_status(member, lease, now)
    seconds = (now - lease.active_at).total_seconds() if seconds is None else seconds
    vote_sql.insert_vote(member, lease, value, status, now, seconds, comment, rationale)
    _record_answer(member, lease, Lease.State.VOTED, now)
    return status


@write_transaction()
def skip_story(member: Member, story_key: str, reason: str, comment: str = "") -> None:
    """Skip the leased story `story_key` and release its quota slot. Admins see `reason` and `comment`."""
    lease = _lock_lease(member, story_key)
    if lease.state == Lease.State.VOTED:
        raise AnswerConflictError("You already voted on that story, and that vote stands.")
    if lease.state == Lease.State.SKIPPED:
        return
    if lease.state == Lease.State.HELD and not lease.is_gold:
        lock_row(Group, lease.group_id)
        quotas.release_slots(lease.group_id, [lease.story_id])
    Lease.objects.filter(pk=lease.lease_id).update(reason=reason, comment=comment)
    _record_answer(member, lease, Lease.State.SKIPPED, timezone.now())


def _record_answer(member: Member, lease: LeaseContext, state: Lease.State, now: datetime) -> None:
    if not vote_sql.mark_answered(lease, state, now) and not lease.is_finished:
        batches.finish_batch(batches.reload_member(member), Batch.objects.get(pk=lease.batch_id), now)


def _has_seen_later_story(project: Project, lease: Lease) -> bool:
    """Return whether the story after `lease`, which the page shows at once, may reveal the same symbol's return."""
    next_lease = lease.batch.leases.filter(pk__gt=lease.pk, answered_at=None).order_by("id").first()
    symbol = lease.story.symbol.upper()
    return bool(next_lease and symbol and next_lease.story.symbol.upper() == symbol and requires_time_order(project))


@write_transaction()
def undo_answer(member: Member, story_key: str) -> None:
    """Undo the vote or skip on `story_key`, which must be the latest answer of `member`."""
    context, now = _lock_lease(member, story_key), timezone.now()
    lease = Lease.objects.select_related("batch").get(pk=context.lease_id)
    if lease.answered_at is None:
        return
    batch = lease.batch
    if (
        batch.undo_locked
        or _is_closed(context, now)
        or Batch.objects.filter(voter=member.voter_id, id__gt=batch.pk).exists()
        or lease.answered_at != batch.active_at
    ):
        raise AnswerConflictError("Only your latest answer can be undone, and only while its story is open.")
    if _has_seen_later_story(member.project, lease):
        raise AnswerConflictError("That answer stands, because you have since seen later news about the same company.")
    vote = Vote.objects.filter(story=context.story_id, voter=member.voter_id, batch=batch).first()
    lock_row(Group, context.group_id)
    is_counted = vote is not None and vote.status == Vote.Status.COUNTED
    is_held = context.is_gold or is_counted or quotas.reserve_slots(context.group_id, [context.story_id])
    if vote:
        vote.delete()
    state = Lease.State.HELD if is_held else Lease.State.EXPIRED
    Lease.objects.filter(pk=lease.pk).update(state=state, answered_at=None, reason="", comment="")
    if batch.expired:
        batches.release_leases(batch.group, batch.leases.all())
    Batch.objects.filter(pk=batch.pk).update(active_at=now, finished_at=None, vote_count=batch.vote_count - bool(vote))
