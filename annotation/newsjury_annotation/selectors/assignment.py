"""Queries for the stories that may be assigned to an annotator."""

from datetime import UTC, datetime, timedelta

from django.db.models import Exists, Min, OuterRef, Q, QuerySet
from django.db.models.functions import Upper

from newsjury_annotation.models import (
    Gold,
    Group,
    Lease,
    Member,
    Outcome,
    PriceBlock,
    Project,
    Story,
    StoryQuota,
    SymbolWatermark,
    Vote,
)
from newsjury_ensemble.durations import LABEL_TARGET

UNDATED_POSITION = 2**62
"""The position of a story without a time."""
MIN_GOLD_ANSWERS = 5
"""The minimum number of gold answers that can raise a flag."""


def to_position(timestamp: datetime | None) -> int:
    """Return the `Story.position` of `timestamp`: microseconds since the epoch, or `UNDATED_POSITION` for None."""
    return (timestamp - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1) if timestamp else UNDATED_POSITION


def has_return_targets(project: Project) -> bool:
    """Return whether `project` has horizons, prices or return outcomes."""
    return (
        bool(project.stored_settings.get("horizons"))
        or PriceBlock.objects.filter(project=project).exists()
        or Outcome.objects.filter(project=project).exclude(target=LABEL_TARGET).exists()
    )


def requires_time_order(project: Project) -> bool:
    """Return whether `project` is a replay with return targets, in which later news reveals earlier returns."""
    return not project.live and has_return_targets(project)


def get_unanswered_filter(voter_id: int, story_field: str) -> Q:
    answered = Lease.objects.filter(voter=voter_id, story=OuterRef(story_field)).exclude(state=Lease.State.EXPIRED)
    return Q(~Exists(Vote.objects.filter(voter=voter_id, story=OuterRef(story_field))), ~Exists(answered))


def get_assignable_quotas(
    member: Member, group: Group, now: datetime, *, available_only: bool = True
) -> QuerySet[StoryQuota]:
    """Return the quotas in `group` that `member` may lease, by priority. `available_only` omits full ones."""
    story_quotas = group.quotas.available() if available_only else group.quotas.filter(required_count__gt=0)
    if member.project.live:
        story_quotas = story_quotas.filter(priority__gt=to_position(now), story__decision_at__gt=now)
    elif has_return_targets(member.project):
        later_watermarks = SymbolWatermark.objects.filter(
            voter=member.voter_id, symbol=Upper(OuterRef("story__symbol")), position__gt=OuterRef("story__position")
        )
        story_quotas = story_quotas.filter(~Exists(later_watermarks))
    return story_quotas.filter(get_unanswered_filter(member.voter_id, "story")).order_by("priority", "story_id")


def _filter_gold_stories(project: Project, *, practice: bool) -> QuerySet[Story]:
    # Start from the few `Gold` rows: with a condition on the project, SQLite scans all its stories.
    gold_rows = Gold.objects.filter(practice=practice).values_list("story", "story__project")
    story_ids = [story_id for story_id, project_id in gold_rows if project_id == project.pk]
    return Story.objects.filter(pk__in=story_ids, excluded=False)


def _get_position_filter(max_position: int | None) -> Q:
    is_exempt = Q(symbol="") | Q(position=UNDATED_POSITION)
    return is_exempt | Q(position__lte=UNDATED_POSITION if max_position is None else max_position)


def count_gold_stories(project: Project) -> int:
    """Return the number of gold stories in `project`, without practice stories."""
    return _filter_gold_stories(project, practice=False).count()


def count_entry_test_stories(project: Project) -> int:
    """Return the number of gold stories in `project` that an entry test may use."""
    stories = _filter_gold_stories(project, practice=False)
    if requires_time_order(project):
        first_position = Story.objects.for_project(project).included().aggregate(first=Min("position"))["first"]
        stories = stories.filter(_get_position_filter(first_position))
    return stories.count()


def get_entry_test_size(project: Project) -> int:
    """Return `project.entry_test`, reduced if it would leave batches too few gold stories to raise a flag.

    A person answers a story once, so batches cannot reuse the test's. It is not reduced below `MIN_GOLD_ANSWERS`.
    """
    if not project.gold_percent:
        return project.entry_test
    return min(project.entry_test, max(MIN_GOLD_ANSWERS, count_gold_stories(project) - MIN_GOLD_ANSWERS))


def get_gold_stories(member: Member, group: Group, now: datetime, *, practice: bool) -> QuerySet[Story]:
    """Return the gold or `practice` stories for `member`. Under time order, none is later than their next story."""
    stories = _filter_gold_stories(member.project, practice=practice)
    if stories.exists() and requires_time_order(member.project):
        held_leases = Lease.objects.filter(voter=member.voter_id, state=Lease.State.HELD, gold=False)
        next_positions = [*held_leases.values_list("story__position", flat=True)]
        next_positions += get_assignable_quotas(member, group, now).values_list("story__position", flat=True)[:1]
        stories = stories.filter(_get_position_filter(min(next_positions, default=None)))
    return stories
