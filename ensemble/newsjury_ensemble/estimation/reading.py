"""Estimates from files or frames."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.estimation.estimator import Estimator, fit_estimator
from newsjury_ensemble.estimation.sample import build_uniform_sample
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.learners import vote_models
from newsjury_ensemble.learners.registry import is_pretrained_voter, list_model_voters
from newsjury_ensemble.predictions import Forecast
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.tables import Source

_NOT_RANDOM_MESSAGE = (
    "People's labels correct an estimate only if the labelled stories were drawn at random, with known chances. "
    "Stories that were picked by hand, by keyword or because a model was unsure differ from the rest, and would give "
    "a confident, wrong answer. If yours were drawn uniformly at random from these stories, add --random-sample (in "
    "Python: random_sample=True). If not, draw such a sample and have people label it."
)


def read_estimator(
    stories: Source | None,
    votes: Source | None = None,
    outcomes: Source | None = None,
    *,
    random_sample: bool = False,
    covariates: Sequence[str] = (),
    full_features: bool = False,
    **settings: Any,
) -> Estimator:
    """Read `stories`, `votes` and `outcomes`, each a DataFrame or a file, and return their fitted `Estimator`.

    `random_sample` states that the stories with people's labels are a random sample; without it, `InputError` is
    raised. `covariates` and `full_features` are those of `fit_estimator`, and `settings` the fields of `Settings`.
    """
    if not random_sample:
        raise InputError(_NOT_RANDOM_MESSAGE, field="random_sample", code="option_required")
    # An estimate is no forecast, so votes count whenever they were cast.
    evidence = read_evidence(stories, votes, None, outcomes, Settings(**settings | {"mode": "replay"}))
    sample, models = build_uniform_sample(evidence), _run_pretrained_models(evidence)
    covariates = [covariates] if isinstance(covariates, str) else covariates
    estimator = fit_estimator(evidence, sample, models, covariates=covariates, full_features=full_features)
    return replace(estimator, notes=[*evidence.notes, *estimator.notes])


def _run_pretrained_models(evidence: Evidence) -> list[Forecast]:
    voters = list(filter(is_pretrained_voter, list_model_voters(evidence.settings)))
    if not voters or LABEL_TARGET not in evidence.targets:
        return []
    run = vote_models(evidence, targets=[LABEL_TARGET], voters=voters)
    evidence.notes.extend(run.notes)
    return run.forecasts[LABEL_TARGET]


def estimate_shares(
    stories: Source | None,
    votes: Source | None = None,
    outcomes: Source | None = None,
    *,
    by: str | None = None,
    random_sample: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Return each label's share of `stories` with a 95% interval: overall, then for each value of the column `by`.

    People's labels in `outcomes` or `votes` correct the programs in `votes` and a text model. `random_sample` must
    state that people labelled a random sample. `settings` go to `read_estimator`. `attrs["notes"]` has messages.

    >>> stories = pd.DataFrame({"id": range(1000), "text": [f"Story {index}" for index in range(1000)]})
    >>> outcomes = pd.DataFrame({"story": range(100), "label": ["yes", "no", "no", "no"] * 25})
    >>> shares = estimate_shares(stories, None, outcomes, random_sample=True, models="none")
    >>> shares.set_index("label")["estimate"].round(2).to_dict()
    {'yes': 0.25, 'no': 0.75}
    """
    estimator = read_estimator(stories, votes, outcomes, random_sample=random_sample, **settings)
    shares = estimator.estimate_shares(by)
    shares.attrs["notes"] = estimator.notes
    return shares
