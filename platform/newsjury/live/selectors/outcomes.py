"""The outcomes of closed stories that pages may show."""

from collections.abc import Collection
from datetime import datetime

from django.db.models import F

from newsjury.live.models import ClosedStory, Resolution
from newsjury.live.selectors.labels import translate_label
from newsjury_annotation.models import Project
from newsjury_annotation.selectors.sealing import get_seal_start
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.targets import is_return_target


def is_outcome_sealed(settings: Settings, decision_at: datetime | None, target: str, known_at: datetime | None) -> bool:
    """Return whether `settings` seal the outcome of `target`, by its story's `decision_at` or a return's `known_at`."""
    if (seal_start := get_seal_start(settings)) is None:
        return False
    times = [decision_at, known_at] if is_return_target(target) else [decision_at]
    return any(time is None or time >= seal_start for time in times)


def get_visible_outcomes(project: Project, story_ids: Collection[int]) -> dict[tuple[int, str], Resolution]:
    """Return the latest outcome of `story_ids` by story and target, unless it overlaps a sealed period."""
    rows = Resolution.objects.filter(story__in=story_ids).annotate(decision_at=F("story__decision_at")).order_by("id")
    settings, outcomes = project.settings, dict[tuple[int, str], Resolution]()
    for key, outcome in {(row.story_id, row.target): row for row in rows}.items():
        outcome.label = translate_label(project, outcome.target, outcome.label)
        if outcome.label and not is_outcome_sealed(settings, outcome.decision_at, outcome.target, outcome.known_at):
            outcomes[key] = outcome
    return outcomes


def is_unscored(closed_story: ClosedStory, outcome: Resolution | None) -> bool:
    """Return whether the forecast of `closed_story` is already known to be left out of the scores."""
    return not closed_story.is_scored(outcome.known_at) if outcome else closed_story.out_of_order
