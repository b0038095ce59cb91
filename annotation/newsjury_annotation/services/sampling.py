"""Sampling the stories that are offered for labelling."""

import secrets
from itertools import islice

import numpy as np
import pandas as pd
from django.db import transaction

from newsjury_annotation.db import yield_to_writers
from newsjury_annotation.models import Project, Story
from newsjury_annotation.selectors.evidence import load_evidence, resolve_outcomes
from newsjury_annotation.services import quotas
from newsjury_annotation.services.invalidation import finish_revision
from newsjury_ensemble import tables
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.target import NO_LABEL
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.sampling import sample_stratified
from newsjury_ensemble.text.topics import get_story_topics

ANY_TARGET = "any"


def count_scorable_stories(project: Project) -> dict[str, int]:
    """Return, per target of `project`, the number of stories that have an outcome."""
    targets = evidence.targets if (evidence := resolve_outcomes(project)) else {}
    return {name: int((target.true_labels != NO_LABEL).sum()) for name, target in targets.items()}


def _get_candidates(evidence: Evidence, target: str | None, repeats: bool) -> pd.DataFrame:
    """Return the eligible stories. `target` None requires no outcome; without `repeats`, round-ups are dropped too."""
    stories = evidence.stories
    outcome_masks = {name: values.true_labels != NO_LABEL for name, values in evidence.targets.items()}
    if target and (has_any_outcome := np.asarray(np.any(list(outcome_masks.values()), axis=0))).any():
        if target != ANY_TARGET and target not in outcome_masks:
            raise InputError(f"There is no target {target!r}. The targets: {', '.join(outcome_masks)}.")
        stories = stories[outcome_masks.get(target, has_any_outcome)]
    if not repeats:
        # Of repeats with equal times, the first one imported is the original.
        stories = stories[~stories["roundup"]].sort_values(["decision_at", "pk"])
        stories = stories[tables.find_duplicates(stories) == ""]
    return stories


def draw_sample(
    project: Project, size: int, target: str | None = ANY_TARGET, *, repeats: bool = False, seed: int | None = None
) -> int:
    """Add up to `size` stories, stratified by topic, to the sample, and offer no others. Return the number added."""
    if project.live:
        raise InputError("A live project offers every story as it arrives.")
    stories = _get_candidates(
        load_evidence(project, Story.objects.for_project(project).included(), votes=None), target, repeats
    )
    stories = stories[~stories["sampled"]]
    if stories.empty:
        raise InputError("No story is left to draw. Allow repeats or stories without an outcome, or import more.")
    topics = get_story_topics(stories, project.settings.resample_seed)
    rows = sample_stratified(topics, size, secrets.randbits(32) if seed is None else seed)
    ids = iter(stories["pk"].iloc[rows].tolist())
    while chunk := list(islice(ids, 5000)):
        Story.objects.filter(pk__in=chunk).update(sampled=True)
        yield_to_writers()
    _set_sampled(project, sampled=True)
    return len(rows)


def clear_sample(project: Project) -> None:
    """Discard the sample of `project`, so that every story is offered."""
    _set_sampled(project, sampled=False)
    Story.objects.filter(project=project, sampled=True).update(sampled=False)


def _set_sampled(project: Project, *, sampled: bool) -> None:
    with transaction.atomic():
        Project.objects.filter(pk=project.pk).update(sampled=sampled)
        quotas.invalidate_quotas(project)
    finish_revision(project, affects_results=project.settings.sample_only)
