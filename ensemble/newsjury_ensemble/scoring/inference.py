"""Block-bootstrap intervals and cluster-robust tests, and their application to MCC."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from newsjury_ensemble.arrays import Flags, Floats
from newsjury_ensemble.scoring.blocks import MIN_BLOCKS, RESAMPLE_COUNT, Blocks
from newsjury_ensemble.scoring.metrics import compute_mcc_from_margins, count_cells, safe_divide
from newsjury_ensemble.scoring.predictions import ScoredPredictions

ALPHA = 0.05
"""The family-wise significance level."""
CONFIDENCE_LEVEL = 0.95
Z95 = float(special.ndtri(0.975))
_MAX_CHUNK_CELLS = 200_000


@dataclass(frozen=True)
class BlockCounts:
    """Counts by voter and block. `actual` and `predicted` have the label as an additional first axis."""

    correct: Floats
    actual: Floats
    predicted: Floats

    @property
    def sizes(self) -> Floats:
        return np.asarray(self.actual.sum(axis=0))

    @property
    def mcc(self) -> Floats:
        return compute_mcc_from_margins(self.correct.sum(-1), self.actual.sum(-1), self.predicted.sum(-1))

    def bootstrap_mcc(self, blocks: Blocks) -> Floats:
        """Return MCC as voters by resamples of `blocks`. An undefined MCC shows no skill and counts as zero."""
        # Whole numbers are exact in float32, so the result does not depend on how the product is summed.
        correct, actual, predicted = (
            (counts.astype(np.float32) @ blocks.resample_counts.T).astype(np.float64)
            for counts in (self.correct, self.actual, self.predicted)
        )
        return np.nan_to_num(compute_mcc_from_margins(correct, actual, predicted), copy=False)


def iter_voter_chunks(preds: ScoredPredictions, blocks: Blocks) -> Iterator[tuple[slice, ScoredPredictions]]:
    """Yield row slices and chunks of `preds`, a few voters each, to bound arrays of voters by `blocks`."""
    chunk_size = max(_MAX_CHUNK_CELLS // (len(preds.target.labels) * max(blocks.count, RESAMPLE_COUNT)), 1)
    for first in range(0, len(preds.voters), chunk_size):
        last = min(first + chunk_size, len(preds.voters))
        rows = slice(preds.offsets[first], preds.offsets[last])
        arrays = {name: array[rows] for name, array in preds.get_entry_arrays().items()}
        arrays["voter_index"] = arrays["voter_index"] - first
        yield rows, replace(preds, voters=preds.voters[first:last], kinds=preds.kinds[first:last], **arrays)


def sum_by_block(preds: ScoredPredictions, blocks: Blocks, values: Floats | Flags | None = None) -> Floats:
    """Return voters by `blocks`: the sum of `values` over `preds`, or their count."""
    shape, block_index = (len(preds.voters), blocks.count), blocks.block_index[preds.story_index]
    return count_cells(shape, preds.voter_index, block_index, weights=values).astype(np.float64, copy=False)


def iter_block_counts(preds: ScoredPredictions, blocks: Blocks) -> Iterator[BlockCounts]:
    """Yield the counts of `preds` by `blocks`, a few voters at a time to bound memory."""
    for _, chunk in iter_voter_chunks(preds, blocks):
        shape = len(preds.target.labels), len(chunk.voters), blocks.count
        cell = chunk.voter_index, blocks.block_index[chunk.story_index]
        correct = count_cells(shape[1:], *cell, weights=chunk.is_correct)
        actual, predicted = (
            count_cells(shape, chunk.true_labels, *cell),
            count_cells(shape, chunk.predicted_labels, *cell),
        )
        yield BlockCounts(correct.astype(np.float64), actual.astype(np.float64), predicted.astype(np.float64))


def estimate_mcc(preds: ScoredPredictions, blocks: Blocks) -> pd.DataFrame:
    """Return per voter `mcc`, its 95% interval `mcc_low` to `mcc_high`, and the number of non-empty `blocks`."""
    parts = [np.empty((0, 4))]
    for counts in iter_block_counts(preds, blocks):
        low, high = _compute_mcc_interval(counts, blocks)
        parts.append(np.column_stack([counts.mcc, low, high, np.count_nonzero(counts.sizes, axis=1)]))
    table = pd.DataFrame(np.concatenate(parts), columns=["mcc", "mcc_low", "mcc_high", "blocks"])
    return table.astype({"blocks": np.int64})


def compute_mcc_p_values(preds: ScoredPredictions, blocks: Blocks) -> Floats:
    """Return each voter's one-sided p-value for MCC above zero; NaN with too few blocks or an undefined MCC."""
    parts = [np.empty(0)]
    for counts in iter_block_counts(preds, blocks):
        p_values = np.maximum(_run_cluster_test(counts, blocks.is_consecutive), _run_permutation_test(counts))
        is_tested = (np.count_nonzero(counts.sizes, axis=1) >= MIN_BLOCKS) & ~np.isnan(counts.mcc)
        parts.append(np.where(is_tested, p_values, np.nan))
    return np.concatenate(parts)


def compute_bootstrap_ci(value: Floats, resampled: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Return the 95% percentile interval of `value` from `resampled`; NaN for a single block.

    Percentiles are widened by Student's t for the block `sizes`, because few blocks understate the variance.
    """
    block_count, tail = np.count_nonzero(sizes, axis=-1), (1 - CONFIDENCE_LEVEL) / 2
    correction = np.sqrt(safe_divide(block_count, np.maximum(block_count - 1, 0)))
    scale = special.stdtrit(compute_dof(sizes), tail) / special.ndtri(tail) * correction
    ordered, tail_index = np.sort(resampled, axis=-1), int(RESAMPLE_COUNT * tail)
    low, high = np.minimum(ordered[..., tail_index], value), np.maximum(ordered[..., -1 - tail_index], value)
    return value + (low - value) * scale, value + (high - value) * scale


def _compute_mcc_interval(counts: BlockCounts, blocks: Blocks) -> tuple[Floats, Floats]:
    value, n = counts.mcc, counts.sizes.sum(axis=1)
    low, high = compute_bootstrap_ci(value, counts.bootstrap_mcc(blocks), counts.sizes)
    # A perfect sample has no bootstrap variance, so use at least Fisher's interval with four random votes added.
    centre, margin = np.arctanh(value * n / (n + 4)), Z95 / np.sqrt(n + 1)
    low, high = np.minimum(low, np.tanh(centre - margin)), np.maximum(high, np.tanh(centre + margin))
    return np.maximum(low, -1), np.minimum(high, 1)


def compute_dof(sizes: Floats) -> Floats:
    """Return the degrees of freedom of each row of block `sizes`: Kish's effective number of blocks, minus one."""
    return np.maximum(safe_divide(sizes.sum(axis=-1) ** 2, (sizes**2).sum(axis=-1)) - 1, 1)


def compute_cluster_se(sums: Floats, sizes: Floats, is_consecutive: bool) -> Floats:
    """Return the cluster-robust standard error of each row's total. `sums` and `sizes` are rows by blocks."""
    block_count = np.count_nonzero(sizes, axis=1)
    residual = sums - sizes * safe_divide(sums.sum(axis=1), sizes.sum(axis=1))[:, None]
    variance = (residual**2).sum(axis=1)
    if is_consecutive:
        # Return windows and trends cross block boundaries. The lag-1 covariance may only increase the variance.
        variance += 2 * np.maximum((residual[:, 1:] * residual[:, :-1]).sum(axis=1), 0)
    return np.asarray(np.sqrt(np.maximum(variance, 1e-18) * safe_divide(block_count, np.maximum(block_count - 1, 0))))


def _run_cluster_test(counts: BlockCounts, is_consecutive: bool) -> Floats:
    """Return p-values of a cluster-robust t-test of the covariance of predictions and outcomes (MCC's numerator)."""
    sizes = counts.sizes
    n = sizes.sum(axis=1, keepdims=True)
    actual_rate = safe_divide(counts.actual.sum(axis=2, keepdims=True), n)
    predicted_rate = safe_divide(counts.predicted.sum(axis=2, keepdims=True), n)
    expected = counts.predicted * actual_rate + counts.actual * predicted_rate - sizes * actual_rate * predicted_rate
    excess = counts.correct - expected.sum(axis=0)
    return compute_cluster_p_values(excess, sizes, is_consecutive)


def compute_cluster_p_values(sums: Floats, sizes: Floats, is_consecutive: bool) -> Floats:
    """Return one-sided cluster-robust p-values for a positive total of `sums`, which like `sizes` is rows by blocks."""
    t_statistics = sums.sum(axis=1) / compute_cluster_se(sums, sizes, is_consecutive)
    # Lower bound from the sign test: all blocks agree by chance with probability 2 ** -block_count.
    min_p_values = 0.5 ** np.count_nonzero(sizes, axis=1)
    return np.asarray(np.maximum(special.stdtr(compute_dof(sizes), -t_statistics), min_p_values))


def compute_design_effect(excess_variance: Floats, sizes: Floats) -> Floats:
    """Return Moulton's variance inflation factor for voters with the block `sizes`.

    `excess_variance` multiplies the predictions' and the outcomes' relative excess variance between blocks.
    """
    mean_block_size = safe_divide((sizes**2).sum(axis=1), sizes.sum(axis=1))
    return 1 + np.nan_to_num(safe_divide(excess_variance, mean_block_size - 1))


def _compute_excess_variance(label_counts: Floats, sizes: Floats) -> Floats:
    n = sizes.sum(axis=1)
    rates = safe_divide(label_counts.sum(axis=2), n)
    variance = ((label_counts - rates[..., None] * sizes) ** 2).sum(axis=(0, 2))
    return np.maximum(safe_divide(variance, n * (1 - (rates**2).sum(axis=0))) - 1, 0)


def _run_permutation_test(counts: BlockCounts) -> Floats:
    """Return permutation p-values of the correct count. They guard the t-test where votes or labels are rare."""
    from scipy.stats import hypergeom

    sizes = counts.sizes
    excess = _compute_excess_variance(counts.actual, sizes) * _compute_excess_variance(counts.predicted, sizes)
    weight = 1 / compute_design_effect(excess, sizes)
    correct, actual, predicted = (cells.sum(-1) * weight for cells in (counts.correct, counts.actual, counts.predicted))
    n = actual.sum(axis=0)
    if len(actual) == 2:
        tp = (correct - n + actual[0] + predicted[0]) / 2
        tp, fn, fp, tn = np.rint([tp, actual[0] - tp, predicted[0] - tp, correct - tp])
        return np.asarray(hypergeom.sf(tp - 1, tp + fn + fp + tn, tp + fn, tp + fp))
    expected = safe_divide((actual * predicted).sum(axis=0), n * n)
    cubic_term = safe_divide((actual * predicted * (actual + predicted)).sum(axis=0), n)
    variance = safe_divide(n * n * (expected + expected**2) - cubic_term, n - 1)
    return np.asarray(special.ndtr(-safe_divide(correct - 0.5 - n * expected, np.sqrt(np.maximum(variance, 0)))))


def adjust_holm(p_values: Floats) -> Floats:
    """Return `p_values` adjusted by Holm's method, which is valid under any dependence. NaN entries are skipped."""
    # statsmodels' `multipletests` runs a full garbage collection per call, which takes 1,000 times as long as this.
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
