"""Selecting the stories of a batch, and advancing the watermarks that keep each voter in time order."""

import random
from collections import defaultdict
from datetime import datetime

from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Upper

from newsjury_annotation.models import Group, LabelRequest, Lease, Member, Project, Story, StoryQuota, SymbolWatermark
from newsjury_annotation.selectors import assignment
from newsjury_annotation.selectors.assignment import UNDATED_POSITION, requires_time_order

_ROW_FIELDS = ("story_id", Upper("story__symbol"), "story__position")


def draw_gold_stories(member: Member, group: Group, now: datetime, count: int) -> list[int]:
    """Return the ids of up to `count` random gold stories that `member` has not answered."""
    if not count:
        return []
    stories = assignment.get_gold_stories(member, group, now, practice=False)
    story_ids = list(
        stories.filter(assignment.get_unanswered_filter(member.voter_id, "pk")).values_list("id", flat=True)
    )
    sampled_ids = random.sample(story_ids, min(count, len(story_ids)))
    record_shown_stories(member, Story.objects.filter(pk__in=sampled_ids))
    return sampled_ids


def _select_requested_rows(project: Project, quotas: QuerySet[StoryQuota], size: int) -> list[tuple[int, str, int]]:
    """Return up to `size` rows of the stories in `quotas` that have a `LabelRequest`."""
    requests = LabelRequest.objects.filter(project=project)
    if project.live or not requests.exists():
        return []
    requests = requests.filter(Exists(quotas.filter(story=OuterRef("story"))))
    order = "story__position" if requires_time_order(project) else "id"
    return list(requests.order_by(order).values_list(*_ROW_FIELDS)[:size])


def select_batch_stories(member: Member, group: Group, now: datetime, size: int) -> list[tuple[int, bool]]:
    """Return up to `size` pairs of story id and whether it is gold, in display order."""
    project = member.project
    quotas = assignment.get_assignable_quotas(member, group, now)
    rows = _select_requested_rows(project, quotas, size)
    other_quotas = quotas.exclude(story__in=[story_id for story_id, _, _ in rows])
    rows += other_quotas.values_list(*_ROW_FIELDS)[: size - len(rows)]
    # Stochastic rounding, so that small batches also get the expected fraction of gold.
    gold_fraction = project.gold_percent / 100
    gold_count = int(len(rows) * gold_fraction + random.random()) if rows else 0
    gold_ids = draw_gold_stories(member, group, now, gold_count)
    rows = rows[: size - len(gold_ids)]
    if not project.live:
        rows.sort(key=lambda row: row[2])
    _advance_watermarks(member.voter_id, rows)
    selection = [(story_id, False) for story_id, _, _ in rows]
    for story_id in gold_ids:
        selection.insert(random.randint(0, len(selection)), (story_id, True))
    return selection


def record_shown_stories(member: Member, stories: QuerySet[Story]) -> None:
    """Advance the watermarks of `member` past gold or practice `stories`, since an earlier quota may reopen."""
    if requires_time_order(member.project):
        rows = stories.order_by("position").values_list("id", Upper("symbol"), "position")
        _advance_watermarks(member.voter_id, list(rows))


def record_corrected_stories(project: Project, story_ids: list[int]) -> None:
    """Advance the watermarks of every voter who leased `story_ids` to their corrected symbols and times."""
    leases = Lease.objects.filter(story__in=story_ids).order_by("story__position")
    leases = leases if requires_time_order(project) else leases.filter(gold=False)
    rows_by_voter = defaultdict(list)
    for row in leases.values_list("voter", "story", Upper("story__symbol"), "story__position"):
        rows_by_voter[row[0]].append(row[1:])
    for voter_id in sorted(rows_by_voter):
        _advance_watermarks(voter_id, rows_by_voter[voter_id])


def _advance_watermarks(voter_id: int, rows: list[tuple[int, str, int]]) -> None:
    """Raise the watermarks of `voter_id` to `rows` of (story id, symbol, position), which are sorted by position."""
    # Recorded even without return targets, since prices may be imported after labelling has begun.
    latest = {symbol: position for _, symbol, position in rows if symbol and position != UNDATED_POSITION}
    if not latest:
        return
    previous = dict(SymbolWatermark.objects.filter(voter=voter_id, symbol__in=latest).values_list("symbol", "position"))
    watermarks = [
        SymbolWatermark(voter_id=voter_id, symbol=symbol, position=max(position, previous.get(symbol, position)))
        for symbol, position in latest.items()
    ]
    SymbolWatermark.objects.bulk_create(
        watermarks, update_conflicts=True, unique_fields=["voter", "symbol"], update_fields=["position"]
    )
