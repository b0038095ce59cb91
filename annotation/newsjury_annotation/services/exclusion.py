"""Excluding and restoring voters, pilot votes and stories. No vote is deleted, and quotas are recomputed."""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from newsjury_annotation.db import lock_row, yield_to_writers
from newsjury_annotation.models import Batch, Group, Guideline, Lease, Member, Project, Story, Vote, Voter
from newsjury_annotation.services import batches, quotas
from newsjury_annotation.services.invalidation import finish_revision
from newsjury_annotation.services.projects import save_guidelines


def pause_member(member: Member) -> None:
    """Stop `member` from labelling, and release their open batch."""
    Member.objects.filter(pk=member.pk).update(paused=True)
    batches.release_open_batch(member.voter)


def clear_flags(member: Member) -> None:
    """Clear the flag, pause and failed entry test of `member`. Only later votes can raise a new flag."""
    passed = True if member.passed_test is False else member.passed_test
    Member.objects.filter(pk=member.pk).update(paused=False, flag="", cleared_at=timezone.now(), passed_test=passed)


def exclude_voters(project: Project, voters: Iterable[Voter]) -> int:
    """Stop counting the votes of `voters` and release their quota slots. Return the number of votes."""
    count = 0
    for voter in voters:
        with transaction.atomic():
            batches.release_open_batch(voter)
            Voter.objects.filter(pk=voter.pk).update(excluded=True)
            count += Vote.objects.filter(voter=voter).counted().update(status=Vote.Status.EXCLUDED)
            quotas.invalidate_quotas(project)
        yield_to_writers()
    finish_revision(project, affects_results=count > 0)
    return count


def include_voter(voter: Voter) -> int:
    """Count the votes of `voter` again where quotas allow, and return their number."""
    Voter.objects.filter(pk=voter.pk).update(excluded=False)
    votes = Vote.objects.filter(voter=voter, status=Vote.Status.EXCLUDED)
    votes.filter(guideline__is_pilot=True).update(status=Vote.Status.PILOT)
    return restore_votes(voter.project, votes)


def mark_as_pilot(guideline: Guideline) -> int:
    """Stop counting the votes cast under `guideline`, and return their number. Labelling goes on in a new version."""
    project = guideline.project
    with transaction.atomic():
        if guideline == project.guidelines.all()[0]:
            save_guidelines(project, guideline.text, force=True)
        Guideline.objects.filter(pk=guideline.pk).update(is_pilot=True)
        count = _mark_pilot_votes(guideline)
    # A vote in progress has read the old state. It holds its `Voter` lock until it commits.
    for voter_id in list(Batch.objects.filter(guideline=guideline, finished_at=None).values_list("voter", flat=True)):
        with transaction.atomic():
            lock_row(Voter, voter_id)
    count += _mark_pilot_votes(guideline)
    finish_revision(project, affects_results=count > 0)
    return count


@transaction.atomic
def _mark_pilot_votes(guideline: Guideline) -> int:
    votes = Vote.objects.filter(project=guideline.project, guideline=guideline).counted()
    if count := votes.update(status=Vote.Status.PILOT):
        quotas.invalidate_quotas(guideline.project)
    return count


def restore_pilot_votes(guideline: Guideline) -> int:
    """Reverse `mark_as_pilot` for `guideline`, and return the number of votes that count again."""
    Guideline.objects.filter(pk=guideline.pk).update(is_pilot=False)
    votes = Vote.objects.filter(project=guideline.project, guideline=guideline, status=Vote.Status.PILOT)
    votes.filter(voter__excluded=True).update(status=Vote.Status.EXCLUDED)
    return restore_votes(guideline.project, votes)


def restore_votes(project: Project, votes: QuerySet[Vote]) -> int:
    """Count `votes` again and return how many. A vote cast in a batch needs a free slot; imported votes do not."""
    with transaction.atomic():
        restored_count = votes.filter(batch=None).update(status=Vote.Status.COUNTED)
        quotas.invalidate_quotas(project)
    quotas.recompute_quotas(project)
    for pk, group_id, story_id in list(votes.order_by("id").values_list("id", "group", "story")):
        with transaction.atomic():
            lock_row(Group, group_id)
            if votes.filter(pk=pk).exists() and quotas.reserve_slots(group_id, [story_id]):
                restored_count += Vote.objects.filter(pk=pk).update(status=Vote.Status.COUNTED)
    finish_revision(project, affects_results=restored_count > 0)
    return restored_count


def review_story(story: Story, **values: object) -> None:
    """Set the exclusion fields of `story` to `values`, and mark its skips as reviewed."""
    with transaction.atomic():
        changed = Story.objects.filter(pk=story.pk).exclude(**values).update(**values)
        story.leases.filter(state=Lease.State.SKIPPED).update(reviewed=True)
        quotas.invalidate_quotas(story.project, story.pk, story.pk)
    finish_revision(story.project, affects_results=bool(changed))
