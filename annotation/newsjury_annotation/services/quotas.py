"""Per-story quotas: reserving slots, recomputing counts, and applying the caps that routing sets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from django.db import connection, transaction
from django.db.models import F, Max, Min, OuterRef, Subquery

from newsjury_annotation.db import lock_row, write_transaction, yield_to_writers
from newsjury_annotation.models import Group, Project, QuotaInvalidation, Story, StoryQuota

CHUNK_SIZE = 10_000
MAX_STORY_ID = 2**62
_MAX_ID_GAP = 50

# The lowest story id in the range for which a table has rows. Both planners answer MIN from the index.
_FIRST_ROW_SQL = "(SELECT MIN(story_id) FROM annotation_{} WHERE story_id BETWEEN %(first)s AND %(last)s {})"
# One statement, because importing a million stories creates millions of quotas. `_FIRST_ROW_SQL` is evaluated once, and
# saves the per-story lookups when the whole range is new.
_RECOMPUTE_SQL = f"""
INSERT INTO annotation_storyquota (group_id, story_id, required_count, reserved_count, priority, routing_cap)
SELECT %(group)s, story.id,
    CASE WHEN story.excluded OR (story.headline = '' AND story.text = '')
        OR ({_FIRST_ROW_SQL.format("gold", "")} IS NOT NULL
            AND EXISTS (SELECT 1 FROM annotation_gold gold WHERE gold.story_id = story.id))
        OR (%(live)s AND story.decision_at IS NULL) THEN 0
    WHEN {_FIRST_ROW_SQL.format("labelrequest", "")} IS NOT NULL
        AND EXISTS (SELECT 1 FROM annotation_labelrequest request WHERE request.story_id = story.id) THEN %(quota)s
    WHEN %(sampled)s AND NOT story.sampled THEN 0
    WHEN {_FIRST_ROW_SQL.format("storyquota", "AND group_id = %(group)s")} IS NULL THEN %(default_cap)s
    ELSE (SELECT CASE WHEN cap < %(quota)s THEN cap ELSE %(quota)s END FROM (SELECT COALESCE(
        (SELECT routing_cap FROM annotation_storyquota old
            WHERE old.story_id = story.id AND old.group_id = %(group)s),
        %(default_cap)s) AS cap) caps)
    END,
    CASE WHEN {_FIRST_ROW_SQL.format("vote", "")} IS NULL AND {_FIRST_ROW_SQL.format("lease", "")} IS NULL THEN 0
    ELSE (SELECT COUNT(*) FROM annotation_vote vote
        WHERE vote.story_id = story.id AND vote.group_id = %(group)s AND vote.status = 'counted'
        AND (vote.upload_id IS NULL OR vote.upload_id NOT IN (SELECT id FROM annotation_upload WHERE NOT done)))
    + (SELECT COUNT(*) FROM annotation_lease lease JOIN annotation_batch batch ON batch.id = lease.batch_id
        WHERE lease.story_id = story.id AND lease.state = 'held' AND NOT lease.gold AND batch.group_id = %(group)s)
    END,
    story.position, NULL
FROM annotation_story story
WHERE story.project_id = %(project)s AND story.id BETWEEN %(first)s AND %(last)s
    AND (story.upload_id IS NULL OR story.upload_id NOT IN (SELECT id FROM annotation_upload WHERE NOT done))
ON CONFLICT (story_id, group_id) DO UPDATE
SET required_count = excluded.required_count, reserved_count = excluded.reserved_count
WHERE annotation_storyquota.required_count <> excluded.required_count
    OR annotation_storyquota.reserved_count <> excluded.reserved_count
"""
_SET_CAP_SQL = "UPDATE annotation_storyquota SET routing_cap = %s, priority = %s WHERE group_id = %s AND story_id = %s"


def invalidate_quotas(project: Project, first_id: int = 0, last_id: int = MAX_STORY_ID) -> None:
    """Mark the quotas of stories `first_id` to `last_id` as stale. Call it in the transaction that changes them."""
    QuotaInvalidation.objects.create(project=project, first_story_id=first_id, last_story_id=last_id)


def recompute_quotas(project: Project) -> None:
    """Recompute the stale quotas of `project`, in short transactions."""
    ids_by_range = defaultdict(list)
    invalidations = QuotaInvalidation.objects.filter(project=project)
    for pk, *bounds in invalidations.values_list("id", "first_story_id", "last_story_id"):
        ids_by_range[tuple(bounds)].append(pk)
    for id_range, ids in ids_by_range.items():
        project.refresh_from_db(fields=["sampled"])
        stories = Story.objects.filter(project=project, id__range=id_range)
        extent = stories.aggregate(first=Min("id"), last=Max("id"))
        groups = project.groups.filter(offered=True)
        for first_id in range(extent["first"] or 1, (extent["last"] or 0) + 1, CHUNK_SIZE):
            for group_id in groups.values_list("id", flat=True):
                recompute_quota_range(project, group_id, first_id, min(first_id + CHUNK_SIZE - 1, extent["last"]))
                if extent["last"] - extent["first"] > 1000:
                    yield_to_writers()
        QuotaInvalidation.objects.filter(pk__in=ids).delete()


def recompute_abandoned_quotas(before: datetime) -> None:
    """Recompute quotas that were invalidated earlier than `before`, whose process is presumed dead."""
    project_ids = QuotaInvalidation.objects.filter(created_at__lt=before).values("project")
    for project in Project.objects.filter(id__in=project_ids):
        recompute_quotas(project)


@transaction.atomic
def recompute_quota_range(project: Project, group_id: int, first_id: int, last_id: int) -> None:
    """Create or update the quotas of `group_id` on stories `first_id` to `last_id`."""
    lock_row(Group, group_id)
    quota, default_cap = Group.objects.values_list("quota", "default_routing_cap").get(pk=group_id)
    parameters = {"project": project.pk, "live": project.live, "sampled": project.sampled and not project.live}
    parameters["default_cap"] = quota if default_cap is None else min(default_cap, quota)
    parameters |= {"group": group_id, "quota": quota, "first": first_id, "last": last_id}
    with connection.cursor() as cursor:
        cursor.execute(_RECOMPUTE_SQL, parameters)


def reserve_slots(group: Group | int, story_ids: Iterable[int]) -> int:
    """Reserve one slot on each of `story_ids` below its quota, and return the count. Requires the `Group` row lock."""
    quotas = StoryQuota.objects.available().filter(group=group, story__in=story_ids)
    return quotas.update(reserved_count=F("reserved_count") + 1)


def release_slots(group: Group | int, story_ids: Iterable[int]) -> None:
    """Release one slot of `group` on each of `story_ids`. Requires the `Group` row lock."""
    quotas = StoryQuota.objects.filter(group=group, story__in=story_ids, reserved_count__gt=0)
    quotas.update(reserved_count=F("reserved_count") - 1)


def set_default_routing_caps(project: Project, caps_by_group: Mapping[int, int]) -> None:
    """Set the routing cap of stories that have none of their own. `caps_by_group` is keyed by group id."""
    with transaction.atomic():
        groups = project.groups.in_bulk(caps_by_group)
        if changed_ids := [pk for pk in sorted(groups) if groups[pk].default_routing_cap != caps_by_group[pk]]:
            for pk in changed_ids:
                Group.objects.filter(pk=pk).update(default_routing_cap=caps_by_group[pk])
            invalidate_quotas(project)
    if changed_ids:
        recompute_quotas(project)


def set_routing_caps(project: Project, group_id: int, routing_caps: Mapping[int, tuple[int, int]]) -> None:
    """Apply `routing_caps`, a (cap, priority) per story id. The quota bounds a cap, and held leases are kept."""
    quotas = StoryQuota.objects.filter(group=group_id, story__in=routing_caps)
    rows = quotas.values_list("story", "routing_cap", "priority")
    stored = {story_id: (cap, priority) for story_id, cap, priority in rows}
    changed_ids = sorted(story_id for story_id in routing_caps if stored.get(story_id) != routing_caps[story_id])
    if not changed_ids:
        return
    with write_transaction(), connection.cursor() as cursor:
        lock_row(Group, group_id)
        # An import commits its stories shortly before it creates their quotas.
        for first_id, last_id in _iter_id_ranges([story_id for story_id in changed_ids if story_id not in stored]):
            recompute_quota_range(project, group_id, first_id, last_id)
        cursor.executemany(_SET_CAP_SQL, [(*routing_caps[story_id], group_id, story_id) for story_id in changed_ids])
        for first_id, last_id in _iter_id_ranges(changed_ids):
            recompute_quota_range(project, group_id, first_id, last_id)


def _iter_id_ranges(ids: list[int]) -> Iterator[tuple[int, int]]:
    """Yield inclusive ranges that cover the sorted `ids`, split at gaps over `_MAX_ID_GAP`."""
    start_index = 0
    for index, pk in enumerate(ids):
        if index + 1 == len(ids) or ids[index + 1] - pk > _MAX_ID_GAP:
            yield ids[start_index], pk
            start_index = index + 1


def clear_routing_caps(project: Project, group_ids: list[int]) -> None:
    """Restore the full quota and the time order of every story for `group_ids`. Idempotent."""
    extent = Story.objects.filter(project=project).aggregate(first=Min("id"), last=Max("id"))
    position = Subquery(Story.objects.filter(pk=OuterRef("story")).values("position"))
    for group_id in group_ids:
        for first_id in range(extent["first"] or 1, (extent["last"] or 0) + 1, CHUNK_SIZE):
            with write_transaction():
                lock_row(Group, group_id)
                chunk = StoryQuota.objects.filter(group=group_id, story__gte=first_id, story__lt=first_id + CHUNK_SIZE)
                chunk.exclude(routing_cap=None).update(routing_cap=None, priority=position)
            yield_to_writers()
    with transaction.atomic():
        project.groups.filter(pk__in=group_ids).update(default_routing_cap=None)
        invalidate_quotas(project)
    recompute_quotas(project)
