"""Detection of periods of consecutive days within which `label` outcomes are dependent."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.scoring.metrics import count_cells

CLUSTERING_ALPHA = 0.1
"""Lenient, because missed clustering gives false positives, while needless periods cost only a little power."""
MAX_AUTOCORRELATION_Z = 2


def assign_periods(days: NDArray[np.datetime64], true_labels: Ints, min_period_count: int) -> Ints | None:
    """Return a period index per story, or None if `true_labels` do not cluster by day.

    A period is one day, lengthened while neighbouring periods are correlated, down to `min_period_count` periods.
    """
    is_dated = ~np.isnat(days)
    distinct_days, period = np.unique(days[is_dated], return_inverse=True)
    labels = np.unique(true_labels[is_dated], return_inverse=True)[1]
    if len(distinct_days) < 2 or not labels.any():
        return None
    residuals = _compute_pearson_residuals(period, labels)
    dof = (residuals.shape[0] - 1) * (residuals.shape[1] - 1)
    if special.chdtrc(dof, (residuals**2).sum()) > CLUSTERING_ALPHA and not _is_autocorrelated(residuals):
        return None
    day_index, period_count = period, len(distinct_days)
    while period_count > min_period_count and _is_autocorrelated(residuals):
        period_count = max(period_count // 2, min_period_count)
        period = day_index * period_count // len(distinct_days)
        residuals = _compute_pearson_residuals(period, labels)
    periods = np.empty(len(days), dtype=np.int64)
    periods[is_dated] = period
    # Undated stories are independent, and fill further periods of the mean size.
    periods[~is_dated] = len(residuals) + np.arange((~is_dated).sum()) * len(residuals) // len(period)
    return periods


def _compute_pearson_residuals(period: Ints, labels: Ints) -> Floats:
    counts = count_cells((period.max() + 1, labels.max() + 1), period, labels)
    expected = np.outer(counts.sum(axis=1), counts.mean(axis=0)) / counts.mean(axis=0).sum()
    return np.asarray((counts - expected) / np.sqrt(expected))


def _is_autocorrelated(residuals: Floats) -> bool:
    lagged_products = (residuals[1:] * residuals[:-1]).sum(axis=1)
    return bool(lagged_products.sum() > MAX_AUTOCORRELATION_Z * np.sqrt((lagged_products**2).sum()))
