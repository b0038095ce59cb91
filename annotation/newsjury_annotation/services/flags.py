"""Flagging annotators who fail gold stories or answer too fast to have read them."""

from datetime import datetime
from statistics import median

from django.db.models import Count, QuerySet

from newsjury_annotation.models import Batch, Member, Vote, Voter
from newsjury_annotation.selectors.assignment import MIN_GOLD_ANSWERS
from newsjury_annotation.selectors.progress import MATCHES_GOLD

MIN_TIMED_VOTES = 10
RECENT_VOTE_COUNT = 200


def count_gold_answers(votes: QuerySet[Vote]) -> tuple[int, int]:
    """Return the numbers of correct and of all gold answers among `votes`."""
    gold_votes = votes.filter(status=Vote.Status.GOLD, story__gold__isnull=False)
    score = gold_votes.aggregate(correct=Count("id", filter=MATCHES_GOLD), total=Count("id"))
    return score["correct"], score["total"]


def passes_entry_test(member: Member, batch: Batch) -> bool:
    """Return whether `member` passed the entry test `batch`. A skip counts as a wrong answer."""
    return 100 * count_gold_answers(batch.votes.all())[0] >= member.project.pass_percent * batch.size


def update_flag(member: Member, batch: Batch, now: datetime) -> None:
    """Set `member.flag` after `batch`, and `member.paused` if the project requires it. The caller saves `member`."""
    if member.flag or member.voter.kind == Voter.Kind.PROGRAM:
        return
    project = member.project
    votes = Vote.objects.filter(voter=member.voter_id, batch__is_entry_test=False)
    if member.cleared_at:
        votes = votes.filter(voted_at__gt=member.cleared_at)
    correct_count, gold_count = count_gold_answers(votes) if batch.leases.filter(gold=True).exists() else (0, 0)
    recent_seconds = votes.order_by("-id").values_list("seconds", flat=True)[:RECENT_VOTE_COUNT]
    durations = [seconds or 0.0 for seconds in recent_seconds]
    if gold_count >= MIN_GOLD_ANSWERS and 100 * correct_count < project.pass_percent * gold_count:
        member.flag = f"{correct_count} of {gold_count} gold stories right"
    elif len(durations) >= MIN_TIMED_VOTES:
        median_seconds = median(durations)
        if batch.vote_count >= MIN_TIMED_VOTES:
            # Durations are reported by the client, so the server's elapsed time bounds them.
            median_seconds = min(median_seconds, (now - batch.started_at).total_seconds() / batch.vote_count)
        if median_seconds < project.least_seconds:
            member.flag = f"{median_seconds:.1f} seconds a story"
    member.paused = member.paused or bool(member.flag and project.pauses_flagged)
