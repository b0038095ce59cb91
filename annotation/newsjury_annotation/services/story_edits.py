"""An admin's changes to stories. Each function returns a sentence for the audit log."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from django.db import transaction

from newsjury_annotation.db import yield_to_writers
from newsjury_annotation.models import Lease, Project, Story
from newsjury_annotation.selectors.stories import StoryFilter, filter_stories
from newsjury_annotation.services import quotas
from newsjury_annotation.services.invalidation import finish_revision
from newsjury_annotation.services.story_revisions import CHUNK_SIZE, TEXT_FIELDS, revise_stories
from newsjury_ensemble.exceptions import InputError

EDITABLE_FIELDS = ("headline", "text", "published_at", "symbol", "topics")
YEAR_RANGE = range(1800, 2200)


def edit_story(story: Story, **values: str) -> str:
    """Set some of `EDITABLE_FIELDS`, given as text. The previous values are kept as a `StoryRevision`."""
    project = story.project
    cleaned = {name: _clean_value(project, name, value) for name, value in values.items()}
    # A browser submits every line break as CRLF.
    changes = {name: value for name, value in cleaned.items() if value != _normalize_newlines(getattr(story, name))}
    if TEXT_FIELDS & changes.keys() and not any(changes.get(name, getattr(story, name)) for name in TEXT_FIELDS):
        raise InputError.for_field("text", "give the story a headline or a text.")
    timing = {"zoneless": False} if "published_at" in changes else {}
    if not changes or not revise_stories(project, {story.pk: changes | timing}):
        return f"The story {story.key} is unchanged."
    story.leases.filter(state=Lease.State.SKIPPED).update(reviewed=True)
    finish_revision(project)
    vote_count = story.votes.count() if TEXT_FIELDS & changes.keys() else 0
    vote_note = f" Votes marked as cast on the earlier text: {vote_count:,}." if vote_count else ""
    return f"Edited the story {story.key}: {', '.join(changes)}.{vote_note}"


def _normalize_newlines(value: Any) -> Any:
    return value.replace("\r\n", "\n") if isinstance(value, str) else value


def _clean_value(project: Project, name: str, value: str) -> Any:
    # Imported here because the tables package loads pandas, which the web process otherwise starts without.
    from newsjury_ensemble.tables import limits
    from newsjury_ensemble.tables.stories import split_list

    max_length = limits.MAX_NAME_LENGTH if name == "symbol" else limits.MAX_FIELD_LENGTH
    if len(value) > max_length or "\0" in value or value != value.encode(errors="replace").decode():
        raise InputError.for_field(name, f"write valid text of at most {max_length:,} characters.")
    value = _normalize_newlines(value).strip()
    if name == "published_at":
        return _parse_time(project, value) if value else None
    if name == "symbol" and len(split_list(value)) > 1:
        raise InputError.for_field("symbol", "a story has one symbol.")
    return "|".join(split_list(value.replace("|", ","))) if name == "topics" else value


def _parse_time(project: Project, text: str) -> datetime:
    """Parse `text`. A bare date is rejected, because midnight would put the decision time before the story."""
    try:
        timestamp = datetime.fromisoformat(text)
    except ValueError:
        timestamp = None
    if timestamp is None or ":" not in text or timestamp.year not in YEAR_RANGE:
        raise InputError.for_field("published_at", "write a date and a time, such as 2025-03-18T14:05-04:00.")
    if timestamp.tzinfo is None and not project.settings.has_timezone:
        detail = "the project has no time zone, so end the time with Z or an offset like -04:00."
        raise InputError.for_field("published_at", detail)
    return timestamp.replace(tzinfo=timestamp.tzinfo or ZoneInfo(project.settings.timezone)).astimezone(UTC)


def set_stories_excluded(project: Project, conditions: StoryFilter, *, excluded: bool) -> str:
    """Exclude the stories that match `conditions`, or include the excluded ones that do. Their votes stay stored."""
    if not (description := conditions.format_conditions()):
        raise InputError("Give at least one condition that selects the stories.")
    if not excluded and conditions.state not in ("", "excluded"):
        raise InputError.for_field("state", "excluded stories have no other state. Leave it out.")
    stories = filter_stories(project, conditions if excluded else replace(conditions, state="excluded"))
    story_ids = sorted(stories.exclude(excluded=excluded).values_list("pk", flat=True))
    for index in range(0, len(story_ids), CHUNK_SIZE):
        chunk = story_ids[index : index + CHUNK_SIZE]
        with transaction.atomic():
            Story.objects.filter(pk__in=chunk).update(excluded=excluded, withdrawn_at=None)
            Lease.objects.filter(story__in=chunk, state=Lease.State.SKIPPED).update(reviewed=True)
            quotas.invalidate_quotas(project, chunk[0], chunk[-1])
        yield_to_writers()
    finish_revision(project, affects_results=bool(story_ids))
    return f"Stories {'excluded' if excluded else 'included again'} ({description}): {len(story_ids):,}."
