"""One answer from several text models: their mean probabilities, weighted by their out-of-sample record."""

from collections.abc import Sequence

import numpy as np

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.evidence.target import NO_LABEL
from newsjury_ensemble.predictions import Forecast, argmax_rows

ENSEMBLE_NAME = "ensemble"
MAX_RECORD_STORIES = 2000
_ITERATION_COUNT = 100


def get_likelihoods(forecast: Forecast, labels: Ints) -> Floats:
    """Return the probability that `forecast` gave to `labels` on the latest labelled stories; NaN if it abstained."""
    rows = np.flatnonzero(labels != NO_LABEL)[-MAX_RECORD_STORIES:]
    return forecast.probabilities[rows, labels[rows]]


def fit_weights(records: Sequence[Floats | None]) -> Floats:
    """Return the mixture weights that are most probable given each model's `get_likelihoods` in `records`.

    It is EM with one prior story for each model. A model without a record (None) has only that story.
    """
    story_count = max((len(record) for record in records if record is not None), default=0)
    likelihoods = np.column_stack([np.full(story_count, np.nan) if record is None else record for record in records])
    likelihoods = likelihoods[~np.isnan(likelihoods).all(axis=1)]
    is_answered, likelihoods = ~np.isnan(likelihoods), np.nan_to_num(likelihoods + 1e-9)
    weights = np.ones(len(records))
    for _ in range(_ITERATION_COUNT):
        responsibilities = weights * (likelihoods.T @ (1 / (likelihoods @ weights)))
        exposures = is_answered.T @ (1 / (is_answered @ weights)) + len(records)
        weights = (responsibilities + 1) / np.where(is_answered.any(axis=0), exposures, exposures.max())
        weights /= weights.sum()
    return weights


def average_forecasts(forecasts: Sequence[Forecast], weights: Floats, positive: int | None) -> Forecast:
    """Return the mean of `forecasts` under `weights`. A tie goes to the label index `positive`."""
    weighted = (weight * np.nan_to_num(row.probabilities) for weight, row in zip(weights, forecasts, strict=True))
    total = np.sum(list(weighted), axis=0)
    with np.errstate(invalid="ignore"):
        probabilities = total / total.sum(axis=1, keepdims=True)
    labels = argmax_rows(probabilities, positive)
    return Forecast(ENSEMBLE_NAME, "ensemble", probabilities, labels, np.zeros_like(labels))
