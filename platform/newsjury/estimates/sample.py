"""The stored sample: reading it, fitting an estimator to it, adding a wave, and requesting its labels."""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from django.db.models import Exists, OuterRef, Q

from newsjury.estimates.models import Sample
from newsjury.estimates.selectors import get_population
from newsjury_annotation.models import Outcome, Project, Story, Vote, Voter
from newsjury_annotation.selectors import dataframes
from newsjury_annotation.selectors.evidence import load_evidence
from newsjury_annotation.selectors.stories import build_earlier_text_case
from newsjury_annotation.services.label_requests import set_label_requests
from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.estimation import Estimator, create_empty_sample, fit_estimator
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.exceptions import InputError

_CHUNK_SIZE = 5000
_MAX_EXCESS_DEVIATIONS = 2
_IS_ON_CURRENT_TEXT = Q(story__edited_at=None) | Q(~build_earlier_text_case())
_HAS_LABEL_OUTCOME = Exists(
    Outcome.objects.filter(story=OuterRef("pk"), target=LABEL_TARGET).exclude(source=Outcome.Source.SUPERSEDED)
)


def load_sample(project: Project) -> pd.DataFrame:
    """Return the sample table of `project`, which is empty before the first wave."""
    content = Sample.objects.filter(project=project).values_list("table", flat=True).first()
    return create_empty_sample() if content is None else pd.read_parquet(io.BytesIO(content))


def attach_sample(project: Project, evidence: Evidence) -> Evidence:
    """Return `evidence` with the sample of `project`, if it has one, so that a training corrects its shares.

    `evidence` has no excluded stories, so a sample that lost stories because they were drawn is not attached.
    """
    sample = load_sample(project)
    if sample.empty or _find_selectively_omitted(project, sample):
        return evidence
    edited = Story.objects.for_project(project).exclude(edited_at=None).filter(~_HAS_LABEL_OUTCOME)
    votes = Vote.objects.counted().filter(build_earlier_text_case(), story__in=edited, voter__kind=Voter.Kind.PERSON)
    outdated_keys = set(votes.values_list("story__key", flat=True))
    return replace(evidence, sample=sample.assign(is_label_outdated=sample["story"].isin(outdated_keys)))


def get_drawn_rows(sample: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the table `sample` whose stories were drawn."""
    return sample[sample["wave"] > 0]


def _find_selectively_omitted(project: Project, sample: pd.DataFrame) -> list[int]:
    """Return the ids of the drawn stories that are now excluded or gold, if that happened because they were drawn.

    Annotators and admins see only drawn stories, so removing those that were hard or easy would bias the rest. An
    exclusion that ignores the draw, such as of a whole outlet, hits drawn stories in proportion to their chances.
    """
    stories = Story.objects.for_project(project).omitted().filter(withdrawn_at=None)
    omitted = dataframes.load_frame(stories, {"story": "key", "pk": "pk"}).merge(sample, on="story")
    drawn, chances = get_drawn_rows(omitted), omitted["chance"]
    max_count = chances.sum() + _MAX_EXCESS_DEVIATIONS * np.sqrt((chances * (1 - chances)).sum())
    return drawn["pk"].tolist() if len(drawn) > max_count else []


def load_estimator(project: Project, sample: pd.DataFrame, **options: Any) -> Estimator:
    """Return the estimator of the stories, votes and outcomes of `project` now, corrected by the table `sample`.

    `options` are keywords of `fit_estimator`.
    """
    stories, omitted_ids = get_population(project), _find_selectively_omitted(project, sample)
    if not stories.exists():
        raise InputError("The project has no stories to estimate yet. Import some first.")
    if omitted_ids:
        stories = Story.objects.filter(Q(pk__in=stories) | Q(pk__in=omitted_ids))
    estimator = fit_estimator(load_evidence(project, stories, votes=_IS_ON_CURRENT_TEXT), sample, **options)
    edited = Story.objects.for_project(project).included().exclude(edited_after_vote=None).exclude(votes=None)
    counts = {
        "Sampled stories that were then excluded or made gold, and count as unlabelled": len(omitted_ids),
        "Sampled stories whose text was edited after a vote, and which count as unlabelled until a new vote or a "
        "ruling": len(get_missing_keys(estimator).intersection(edited.values_list("key", flat=True))),
    }
    estimator.notes.extend(f"{description}: {count:,}." for description, count in counts.items() if count)
    return estimator


def get_missing_keys(estimator: Estimator) -> set[str]:
    """Return the keys of the drawn stories of `estimator` that have no label."""
    observations = estimator.observations
    return set(estimator.stories["id"].take(observations.rows[~observations.is_labelled]))


def save_wave(project: Project, previous: pd.DataFrame, sample: pd.DataFrame, wave: int) -> None:
    """Store `sample`, which is the table `previous` after wave number `wave`. Requires the `Project` row lock."""
    # A story that was sealed or excluded during this wave keeps its earlier chance, for when it returns.
    table = pd.concat([sample, previous], ignore_index=True).drop_duplicates("story")
    values = {"table": table.to_parquet(index=False), "wave_count": wave, "is_wave_closed": False}
    Sample.objects.update_or_create(project=project, defaults=values)


def _iter_unlabelled_ids(project: Project, sample: pd.DataFrame) -> Iterator[int]:
    votes = Vote.objects.counted().filter(story=OuterRef("pk"), voter__kind=Voter.Kind.PERSON, batch=None, score=None)
    has_label = _HAS_LABEL_OUTCOME | Exists(votes.filter(_IS_ON_CURRENT_TEXT))
    keys, stories = get_drawn_rows(sample)["story"].tolist(), Story.objects.for_project(project).filter(~has_label)
    for start in range(0, len(keys), _CHUNK_SIZE):
        yield from stories.filter(key__in=keys[start : start + _CHUNK_SIZE]).values_list("pk", flat=True)


def request_labels(project: Project, sample: pd.DataFrame) -> None:
    """Request labels on the drawn stories of `sample`, except those with an outcome, a ruling or an imported vote.

    A story with votes from the site gets its whole quota too, because routing stops early where the machines agree.
    Requires the `Project` row lock.
    """
    if not project.live:
        set_label_requests(project, set(_iter_unlabelled_ids(project, sample)))
