"""Cross-sectional statistics of a factor, as alphalens defines them. Matrices are dates by assets, NaN if absent."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.scoring.metrics import count_cells, safe_divide

QUANTILE_COUNT = 5


@dataclass(frozen=True)
class FactorStatistics:
    """A factor's statistics. Quantiles are numbered from 1, the lowest."""

    ic: pd.DataFrame
    """Dates by periods: Spearman's correlation of the factor with the forward return."""
    quantile_returns: pd.DataFrame
    """Quantiles by periods: the mean over dates of the quantile's mean return less that of all assets."""
    turnover: pd.DataFrame
    """Dates by quantiles: the fraction of the quantile's assets that it did not have on the previous date."""


def analyze_factor(
    factor: "pd.Series[float]", forward_returns: pd.DataFrame, quantile_count: int = QUANTILE_COUNT
) -> FactorStatistics:
    """Return the statistics of `factor` against `forward_returns`, which has one column per period.

    Both are indexed by date and asset. A row that lacks any value is skipped. A date on which ties make two of the
    `quantile_count` quantiles coincide has an IC, but no quantiles.
    """
    index = factor.index
    if not isinstance(index, pd.MultiIndex) or index.nlevels != 2 or not index.is_unique:
        raise InputError("factor needs a unique index with two levels, date and asset.")
    if quantile_count < 2:
        raise InputError(f"quantile_count is {quantile_count}, and must be at least 2.")
    dates, order = index.levels[0].sort_values(return_indexer=True)
    cells = np.argsort(order)[index.codes[0]], index.codes[1]

    def to_matrix(values: "pd.Series[float]") -> Floats:
        matrix = np.full(index.levshape, np.nan)
        matrix[cells] = values.to_numpy(np.float64)
        return matrix

    returns = {str(name): to_matrix(column) for name, column in forward_returns.reindex(index).items()}
    return analyze_matrices(dates, to_matrix(factor), returns, quantile_count)


def analyze_matrices(
    dates: "pd.Index[pd.Timestamp]", factor: Floats, returns: Mapping[str, Floats], quantile_count: int = QUANTILE_COUNT
) -> FactorStatistics:
    """Return the statistics of the matrix `factor` on `dates`, against each period's matrix in `returns`."""
    is_valid = np.isfinite(sum(returns.values(), start=factor))
    factor = np.where(is_valid, factor, np.nan)
    factor_ranks, quantiles = _center_ranks(factor), _assign_quantiles(factor, quantile_count)
    date_index, quantile_index = np.nonzero(quantiles)[0], quantiles[quantiles > 0] - 1
    shape, names = (len(dates), quantile_count), pd.RangeIndex(1, quantile_count + 1, name="quantile")
    sizes = count_cells(shape, date_index, quantile_index)
    ic, quantile_returns = {}, {}
    for period, matrix in returns.items():
        ranks = _center_ranks(np.where(is_valid, matrix, np.nan))
        deviations = np.sqrt((ranks**2).sum(axis=1) * (factor_ranks**2).sum(axis=1))
        ic[period] = safe_divide((ranks * factor_ranks).sum(axis=1), deviations)
        sums = count_cells(shape, date_index, quantile_index, weights=matrix[quantiles > 0])
        excess = safe_divide(sums, sizes) - safe_divide(sums.sum(axis=1), sizes.sum(axis=1))[:, None]
        quantile_returns[period] = pd.DataFrame(excess, columns=names).mean()
    is_new = (quantiles != np.roll(quantiles, 1, axis=0))[quantiles > 0]
    turnover = safe_divide(count_cells(shape, date_index, quantile_index, weights=is_new), sizes)
    turnover[np.roll(sizes, 1, axis=0) == 0] = turnover[:1] = np.nan
    return FactorStatistics(
        pd.DataFrame(ic, dates), pd.DataFrame(quantile_returns), pd.DataFrame(turnover, dates, names)
    )


def _center_ranks(matrix: Floats) -> Floats:
    """Return the mid-ranks in each row of `matrix` less their mean, and 0 for NaN."""
    is_present = ~np.isnan(matrix)
    # NaN would disable NumPy's vectorized sort.
    filled = np.where(is_present, matrix, np.inf)
    order = np.argsort(filled, axis=1)
    ordered = np.take_along_axis(filled, order, axis=1)
    is_run_start = np.ones(matrix.shape, dtype=bool)
    is_run_start[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(is_run_start)
    lengths = np.diff(starts, append=matrix.size)
    mid_ranks = np.repeat(starts % max(matrix.shape[1], 1) + lengths / 2, lengths).reshape(matrix.shape)
    ranks = np.empty(matrix.shape)
    np.put_along_axis(ranks, order, mid_ranks, axis=1)
    return np.where(is_present, ranks - is_present.sum(axis=1, keepdims=True) / 2, 0)


def _assign_quantiles(factor: Floats, quantile_count: int) -> Ints:
    """Return each cell's quantile within its row of `factor`, as `pandas.qcut` does, from 1; 0 if it has none."""
    if not factor.size:
        return np.zeros(factor.shape, dtype=np.int64)
    ordered, last_index = np.sort(factor, axis=1), np.maximum((~np.isnan(factor)).sum(axis=1, keepdims=True) - 1, 0)
    lower_index, remainder = np.divmod(last_index * np.arange(quantile_count + 1), quantile_count)
    lower, upper = (
        np.take_along_axis(ordered, index, axis=1) for index in (lower_index, lower_index + (remainder > 0))
    )
    has_distinct_edges = (np.diff(lower + (upper - lower) * remainder / quantile_count, axis=1) > 0).all(axis=1)
    quantiles = np.ones(factor.shape, dtype=np.int64)
    for edge in lower.T[1:-1]:
        quantiles += factor > edge[:, None]
    return np.where(has_distinct_edges[:, None] & ~np.isnan(factor), quantiles, 0)
