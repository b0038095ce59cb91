"""A signal's statistics over stories, with intervals and tests over blocks of days."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.evidence.target import NEVER, Target
from newsjury_ensemble.scoring.blocks import MIN_BLOCKS, Blocks
from newsjury_ensemble.scoring.inference import compute_cluster_p_values, compute_cluster_se, compute_dof
from newsjury_ensemble.scoring.predictions import ScoredPredictions
from newsjury_ensemble.scoring.probabilities import estimate_ic
from newsjury_ensemble.scoring.significance import compute_p_values
from newsjury_ensemble.signals.values import Signal
from newsjury_ensemble.targets import RETURN_LABELS, TargetKind

# A signal whose ranks keep less of their variance than this is a function of the controls.
_MIN_RESIDUAL_VARIANCE = 0.01


class Estimate(NamedTuple):
    """A statistic with its 95% interval, and the number of observations."""

    value: float
    low: float
    high: float
    n: int


def _sum_blocks(values: Floats, block_index: Ints) -> tuple[Floats, Floats]:
    """Return the sum of `values` and their count in each block, both as one row."""
    block_index = block_index - block_index.min()
    sums, counts = np.bincount(block_index, values), np.bincount(block_index)
    return sums.astype(np.float64)[None], counts.astype(np.float64)[None]


def _add_interval(value: float, influence: Floats, block_index: Ints) -> Estimate:
    """Return `value` with the interval that its observations' `influence` gives over the blocks `block_index`."""
    sums, sizes = _sum_blocks(influence, block_index)
    margin = float((special.stdtrit(compute_dof(sizes), 0.975) * compute_cluster_se(sums, sizes, True))[0])
    return Estimate(value, value - margin, value + margin, len(influence))


def estimate_mean(values: Floats, block_index: Ints) -> Estimate:
    """Return the mean of `values` other than NaN. `block_index` has the consecutive block of each."""
    if not (is_known := ~np.isnan(values)).any():
        return Estimate(np.nan, np.nan, np.nan, 0)
    values = values[is_known]
    return _add_interval(float(values.mean()), values / len(values), block_index[is_known])


def estimate_difference(values: Floats, is_first: Flags, is_second: Flags, block_index: Ints) -> Estimate:
    """Return the mean of `values` where `is_first` less that where `is_second`, skipping NaN."""
    is_first, is_second = is_first & ~np.isnan(values), is_second & ~np.isnan(values)
    if not (is_first.any() and is_second.any()):
        return Estimate(np.nan, np.nan, np.nan, 0)
    first_mean, second_mean, is_used = values[is_first].mean(), values[is_second].mean(), is_first | is_second
    influence = np.where(is_first, (values - first_mean) / is_first.sum(), (second_mean - values) / is_second.sum())
    return _add_interval(float(first_mean - second_mean), influence[is_used], block_index[is_used])


def _build_predictions(story_index: Ints, values: Floats, returns: Floats) -> ScoredPredictions:
    """Return `values` as one voter's predictions of `returns`, which the leaderboard's functions test by rank."""
    is_scored, labels = ~np.isnan(returns), (returns <= 0).astype(np.int64)
    known_from = np.full(len(returns), NEVER)
    target = Target("", TargetKind.RETURN, RETURN_LABELS, 0, None, labels, labels, returns, known_from)
    story_index, values = story_index[is_scored[story_index]], values[is_scored[story_index]]
    zeros, columns = np.zeros_like(story_index), np.column_stack([values, -values])
    return ScoredPredictions(
        target, is_scored, ("",), ("program",), zeros, story_index, zeros, columns, frozenset({""})
    )


def estimate_rank_ic(signal: Signal, returns: Floats, blocks: Blocks) -> Estimate:
    """Return the leaderboard's `ic` of `signal` against `returns`, which has one entry per story."""
    preds = _build_predictions(signal.story_index, signal.value, returns)
    value, low, high = estimate_ic(preds, blocks).iloc[0].tolist()
    return Estimate(value, low, high, len(preds.story_index))


def compute_wrong_p_value(signal: Signal, returns: Floats, blocks: Blocks) -> float:
    """Return the leaderboard's unadjusted p-value for the opposite of `signal`; NaN with too few `blocks`."""
    return float(compute_p_values(_build_predictions(signal.story_index, -signal.value, returns), blocks)[0])


def _rank_columns(values: Floats) -> Floats:
    """Return the mid-ranks of each column of `values`, scaled into (-0.5, 0.5). NaN gets 0."""
    ranks = pd.DataFrame(values).rank()
    return np.asarray(((ranks - 0.5) / ranks.count() - 0.5).fillna(0))


def compute_same_day_wrong_p_value(values: Floats, returns: Floats, day_index: Ints, block_index: Ints) -> float:
    """Return the one-sided p-value for a negative rank covariance of `values` and `returns` within each `day_index`."""
    ranks = pd.DataFrame(_rank_columns(np.column_stack([values, returns])))
    products = (ranks - ranks.groupby(day_index).transform("mean")).prod(axis=1).to_numpy()
    sums, sizes = _sum_blocks(-products, block_index)
    return float(compute_cluster_p_values(sums, sizes, True)[0])


def estimate_partial_ic(
    values: Floats, returns: Floats, controls: Floats, block_index: Ints
) -> tuple[Estimate, float, float]:
    """Return the rank correlation of `values` with `returns` once the columns of `controls` are regressed out.

    Also returns the one-sided p-values for a positive and for a negative correlation; NaN with too few blocks. Each
    control enters by its sign and by a cubic in its rank, so that a monotonic function of it leaves nothing over.
    """
    control_ranks, ranks = _rank_columns(controls), _rank_columns(np.column_stack([values, returns]))
    terms = [np.ones(len(values)), np.sign(np.nan_to_num(controls)), *(control_ranks**power for power in (1, 2, 3))]
    design = np.column_stack(terms)
    residuals = ranks - design @ np.linalg.lstsq(design.T @ design, design.T @ ranks, rcond=1e-10)[0]
    variances = (residuals**2).mean(axis=0)
    if (variances <= _MIN_RESIDUAL_VARIANCE * (ranks**2).mean(axis=0)).any():
        return Estimate(0.0, np.nan, np.nan, len(values)), 1.0, 1.0
    products = residuals.prod(axis=1) / np.sqrt(variances.prod())
    sums, sizes = _sum_blocks(products, block_index)
    p_values = compute_cluster_p_values(np.vstack([sums, -sums]), np.vstack([sizes, sizes]), True)
    positive, negative = p_values.tolist() if np.count_nonzero(sizes) >= MIN_BLOCKS else (np.nan, np.nan)
    return estimate_mean(products, block_index), positive, negative
