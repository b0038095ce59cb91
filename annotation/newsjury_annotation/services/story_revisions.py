"""Change stored stories while keeping the previous values, and restore those values."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from itertools import islice
from typing import Any

from django.db import transaction
from django.db.models import Max, OuterRef, Subquery
from django.utils import timezone

from newsjury_annotation.db import Heartbeat, update_rows, yield_to_writers
from newsjury_annotation.models import Project, Story, StoryQuota, StoryRevision, Upload, Vote
from newsjury_annotation.selectors.assignment import to_position
from newsjury_annotation.services import quotas
from newsjury_annotation.services.selection import record_corrected_stories

CHUNK_SIZE = 1000
TEXT_FIELDS = {"headline", "text"}
StoryChanges = Mapping[int, Mapping[str, Any]]
"""New field values by story primary key."""
_FIELDS = {field.name: field for field in Story._meta.fields}


def revise_stories(
    project: Project,
    changes: StoryChanges,
    upload: Upload | None = None,
    heartbeat: Heartbeat = lambda: None,
    *,
    only_blank_fields: bool = False,
) -> int:
    """Apply `changes` in short transactions, with a `StoryRevision` for each story, and return how many changed.

    With `only_blank_fields`, a field that has a value keeps it. The caller must call `recompute_quotas` afterwards.
    """
    changed_count, story_ids = 0, iter(changes)
    while chunk := list(islice(story_ids, CHUNK_SIZE)):
        with transaction.atomic():
            last_vote_id = Vote.objects.aggregate(last=Max("id"))["last"] or 0
            updates, revisions = {}, []
            rows: Any = Story.objects.filter(pk__in=chunk).select_for_update(no_key=True).order_by("pk").values()
            for story in rows:
                values = {
                    name: value
                    for name, value in changes[story["id"]].items()
                    if value != story[name] and not (only_blank_fields and story[name])
                }
                if not values:
                    continue
                if TEXT_FIELDS & values.keys() and (story["headline"] or story["text"]):
                    values |= {"edited_at": timezone.now(), "edited_after_vote": last_vote_id}
                # A story that arrived live is offered by its decision time, which never changes.
                if "published_at" in values and story["decision_at"] is None:
                    values["position"] = to_position(values["published_at"])
                updates[story["id"]] = values
                previous = {name: _serialize_value(story[name]) for name in values}
                revisions.append(StoryRevision(story_id=story["id"], upload=upload, previous=previous))
            StoryRevision.objects.bulk_create(revisions)
            _update_stories(project, updates)
        changed_count += len(updates)
        heartbeat()
        yield_to_writers()
    return changed_count


def restore_stories(project: Project, upload: Upload, heartbeat: Heartbeat) -> None:
    """Revert and delete the revisions of `upload`. A field that was changed again later keeps its later value."""
    revisions = StoryRevision.objects.filter(upload=upload).order_by("-id")
    while chunk := list(revisions[:CHUNK_SIZE]):
        with transaction.atomic():
            others = StoryRevision.objects.filter(story__in={revision.story_id for revision in chunk})
            history = defaultdict(list)
            for other in others.exclude(upload=upload).order_by("id"):
                history[other.story_id].append(other)
            updates: dict[int, dict[str, Any]] = defaultdict(dict)
            relinked = {}
            for revision in chunk:
                later = [other for other in history[revision.story_id] if other.pk > revision.pk]
                for name, value in revision.previous.items():
                    if successor := next((other for other in later if name in other.previous), None):
                        # Undoing the successor must not restore a value of the import that is undone here.
                        successor.previous[name] = value
                        relinked[successor.pk] = successor
                    else:
                        updates[revision.story_id][name] = _FIELDS[name].to_python(value)
            StoryRevision.objects.bulk_update(relinked.values(), ["previous"])
            _update_stories(project, updates)
            revisions.filter(pk__gte=chunk[-1].pk).delete()
        heartbeat()
        yield_to_writers()


def _serialize_value(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime) else value


def _update_stories(project: Project, updates: StoryChanges) -> None:
    """Store `updates`, and adjust the quotas and symbol watermarks that depend on them."""
    update_rows(Story, updates)
    if moved_ids := [story_id for story_id, values in updates.items() if "position" in values]:
        position = Subquery(Story.objects.filter(pk=OuterRef("story")).values("position"))
        StoryQuota.objects.filter(story__in=moved_ids).update(priority=position)
    if reordered_ids := [story_id for story_id, values in updates.items() if {"position", "symbol"} & values.keys()]:
        record_corrected_stories(project, reordered_ids)
    if offered_ids := [story_id for story_id, values in updates.items() if {*TEXT_FIELDS, "excluded"} & values.keys()]:
        quotas.invalidate_quotas(project, min(offered_ids), max(offered_ids))
