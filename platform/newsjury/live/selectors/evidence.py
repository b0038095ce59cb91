"""The subsets of a live project's evidence that resolving and scoring read."""

from django.db.models import Q, QuerySet
from django.utils import timezone

from newsjury.live.selectors.changes import get_available_sources, get_changes
from newsjury.live.selectors.targets import get_price_horizons
from newsjury_annotation.models import Outcome, Project, Story
from newsjury_annotation.selectors.evidence import load_evidence
from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.evidence.base import Evidence


def load_story_evidence(project: Project, stories: QuerySet[Story]) -> Evidence:
    """Return evidence without texts and votes on `stories`, without reading the rest of `project`."""
    sources = get_available_sources(project, get_changes(project, timezone.now()))
    horizons = get_price_horizons(project.settings, sources)
    return load_evidence(project, stories, fields=(), votes=None, horizons=horizons)


def load_scoring_evidence(project: Project) -> Evidence | None:
    """Return the evidence for scoring, or None if there is none. For returns it has no training history and no text."""
    sources = get_available_sources(project, get_changes(project, timezone.now()))
    stories, fields = Story.objects.included().filter(closed_story__project=project), list[str]()
    if LABEL_TARGET in sources:
        # Scoring gives no credit for recalling the label of an earlier copy.
        labelled = Outcome.objects.filter(project=project, target=LABEL_TARGET).values("story")
        is_scored = Q(closed_story__isnull=False) | Q(decision_at=None, pk__in=labelled)
        stories, fields = Story.objects.for_project(project).included().filter(is_scored), ["headline", "text"]
    if not stories.exists():
        return None
    horizons = get_price_horizons(project.settings, sources)
    vote_filter = Q(story__closed_story__project=project)
    return load_evidence(project, stories, fields=fields, votes=vote_filter, horizons=horizons)
