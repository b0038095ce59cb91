"""The progress of groups, voters and Prolific submissions, and their pay."""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from django.db.models import Avg, Count, DecimalField, F, Min, Q, QuerySet, Sum
from django.db.models.functions import Least
from django.utils import timezone

from newsjury_annotation.models import Batch, Group, Lease, Member, Project, Submission, Vote, Voter
from newsjury_annotation.models.uploads import get_committed_filter

MATCHES_GOLD = Q(label=F("story__gold__label"))
# Every vote is paid at its batch's rate, whether or not it counts.
_TOTAL_PAY = Sum(F("pay") * F("vote_count"), output_field=DecimalField(decimal_places=4))


def _round_money(amount: Decimal | None) -> Decimal:
    return round(amount or Decimal(0), 4)


def get_group_progress(group: Group) -> dict[str, Any]:
    """Return the quota usage, recent throughput and spending of `group`."""
    now, quotas = timezone.now(), group.quotas.filter(required_count__gt=0)
    totals = quotas.aggregate(required=Sum("required_count"), reserved=Sum(Least("reserved_count", "required_count")))
    leases = Lease.objects.filter(batch__group=group, batch__finished_at=None, state=Lease.State.HELD, gold=False)
    leased_count, day_ago = leases.count(), now - timedelta(days=1)
    recent_votes = Vote.objects.filter(batch__in=group.batches.filter(active_at__gte=day_ago), voted_at__gte=day_ago)
    last_hour_count = Count("id", filter=Q(voted_at__gte=now - timedelta(hours=1)))
    return {
        "group": group,
        "member_count": group.members.count(),
        "required_count": totals["required"] or 0,
        "filled_count": max(0, (totals["reserved"] or 0) - leased_count),
        "leased_count": leased_count,
        "spent": _round_money(group.batches.aggregate(spent=_TOTAL_PAY)["spent"]),
    } | recent_votes.aggregate(last_day_count=Count("id"), last_hour_count=last_hour_count, mean_seconds=Avg("seconds"))


def get_voter_statistics(project: Project, voters: list[Voter]) -> list[dict[str, Any]]:
    """Return one dict for each of `voters`, with vote, skip and gold counts, mean seconds and pay."""
    voter_ids: Any = [voter.pk for voter in voters] if len(voters) <= 1000 else project.voters.all()
    # With a condition on the project, SQLite would scan all its votes.
    votes = Vote.objects.filter(get_committed_filter(project), voter__in=voter_ids).order_by().values("voter")
    counted = Count("id", filter=Q(status=Vote.Status.COUNTED))
    totals: Any = votes.annotate(votes=Count("id"), counted=counted, mean_seconds=Avg("seconds"))
    gold_votes = votes.filter(status=Vote.Status.GOLD)
    gold_totals: Any = gold_votes.annotate(total=Count("id"), correct=Count("id", filter=MATCHES_GOLD))
    counts, gold_counts = ({row["voter"]: row for row in rows} for rows in (totals, gold_totals))
    skipped = Lease.objects.filter(voter__in=voter_ids, state=Lease.State.SKIPPED)
    skip_counts = dict(skipped.values_list("voter").annotate(Count("id")))
    earned = dict(Batch.objects.filter(voter__in=voter_ids).values_list("voter").annotate(earned=_TOTAL_PAY))
    return [
        {
            "voter": voter.name,
            "votes": counts.get(voter.pk, {}).get("votes", 0),
            "counted": counts.get(voter.pk, {}).get("counted", 0),
            "skips": skip_counts.get(voter.pk, 0),
            "gold_right": gold_counts.get(voter.pk, {}).get("correct", 0),
            "gold_asked": gold_counts.get(voter.pk, {}).get("total", 0),
            "seconds": counts.get(voter.pk, {}).get("mean_seconds"),
            "earned": _round_money(earned.get(voter.pk)),
            "paid": voter.paid,
            "owed": _round_money(earned.get(voter.pk)) - voter.paid,
        }
        for voter in voters
    ]


def count_cast_votes(member: Member) -> int:
    """Return the number of votes that `member` has cast in batches."""
    return Batch.objects.filter(voter=member.voter_id).aggregate(votes=Sum("vote_count"))["votes"] or 0


def get_submissions(project: Project) -> QuerySet[Submission]:
    """Return the submissions of `project`, each with its `vote_count` outside the entry test."""
    vote_count = Sum("batches__vote_count", filter=Q(batches__is_entry_test=False), default=0)
    submissions = Submission.objects.filter(member__project=project).select_related("member__voter")
    return submissions.annotate(vote_count=vote_count).order_by("id")


def get_current_submission(member: Member) -> Submission | None:
    """Return the submission that `member` opened last, or None."""
    return member.submissions.select_related("invitation").order_by("opened_at", "id").last()


def count_remaining_answers(submission: Submission, group: Group) -> int:
    """Return `group.batch_size` minus the submission's votes and skips. The entry test does not count."""
    answers = Lease.objects.filter(batch__submission=submission, batch__is_entry_test=False, answered_at__isnull=False)
    return max(0, group.batch_size - answers.count())


def has_timed_out(submission: Submission, group: Group, now: datetime) -> bool:
    """Return whether `group.lease_time` has passed since the submission's first batch was leased."""
    started_at = submission.batches.filter(is_entry_test=False).aggregate(started_at=Min("started_at"))["started_at"]
    return started_at is not None and now > started_at + group.lease_time
