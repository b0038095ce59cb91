"""The predicates that decide what a sealed test period hides."""

from datetime import datetime
from zoneinfo import ZoneInfo

from newsjury_annotation.models import Story
from newsjury_ensemble.durations import get_decision_time
from newsjury_ensemble.settings import Settings


def get_seal_start(settings: Settings) -> datetime | None:
    """Return the start of the test period of `settings` while it is sealed, else None."""
    return get_day_start(str(settings.seal_from), settings) if settings.sealed else None


def get_day_start(day: str, settings: Settings) -> datetime:
    """Return midnight at the start of the ISO date `day`, in the time zone of `settings`."""
    return datetime.fromisoformat(day).replace(tzinfo=ZoneInfo(settings.timezone))


def get_story_decision_time(story: Story, settings: Settings) -> datetime | None:
    """Return the decision time of `story` under `settings`, or None if it is undated."""
    return story.decision_at or get_decision_time(story.published_at, settings.delay)


def is_story_sealed(story: Story) -> bool:
    """Return whether `story` is in a sealed test period. Undated stories are ordered last, so they are."""
    settings = story.project.settings
    seal_start, decision_at = get_seal_start(settings), get_story_decision_time(story, settings)
    return seal_start is not None and (decision_at is None or decision_at >= seal_start)
