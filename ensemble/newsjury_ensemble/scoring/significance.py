"""Each voter's p-value: the maximum over a cluster-robust covariance test and the tests that exclude artefacts."""

import numpy as np
import pandas as pd
from scipy import special

from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.scoring import inference
from newsjury_ensemble.scoring.blocks import MIN_BLOCKS, Blocks
from newsjury_ensemble.scoring.inference import iter_voter_chunks, sum_by_block
from newsjury_ensemble.scoring.metrics import safe_divide
from newsjury_ensemble.scoring.predictions import ScoredPredictions

MIN_PERIOD_DOF = 10
LEARNING_KINDS = ("model", "ensemble")
_MIN_VARIANCE = 1e-12


def choose_rank_statistic(preds: ScoredPredictions) -> str:
    """Return `ic` if every scored story of `preds` has a return, else `auc`."""
    return "ic" if preds.target.is_return and not np.isnan(preds.target.returns[preds.is_scored]).any() else "auc"


def choose_statistics(preds: ScoredPredictions) -> list[str]:
    """Return the statistic that tests each voter: `mcc` for labels; for others `ic` on returns, else `auc`."""
    rank_statistic = choose_rank_statistic(preds)
    return [rank_statistic if voter in preds.probability_voters else "mcc" for voter in preds.voters]


def has_enough_periods(preds: ScoredPredictions, periods: Blocks) -> Flags:
    """Return, per voter, whether `preds` cover enough `periods` to resample those."""
    parts = [np.empty(0, dtype=bool)]
    for _, chunk in iter_voter_chunks(preds, periods):
        sizes = sum_by_block(chunk, periods)
        has_enough_dof = inference.compute_dof(sizes) >= MIN_PERIOD_DOF
        parts.append((np.count_nonzero(sizes, axis=1) >= MIN_BLOCKS) & has_enough_dof)
    return np.concatenate(parts)


def compute_p_values(preds: ScoredPredictions, blocks: Blocks) -> Floats:
    """Return each voter's one-sided, unadjusted p-value; NaN where there is no test."""
    p_values = _test_voters(preds, blocks)
    if blocks.price_moves:
        p_values = np.maximum(p_values, _test_voters(preds, blocks, blocks.price_moves.assign_strata(preds)))
    learners = [index for index, kind in enumerate(preds.kinds) if kind in LEARNING_KINDS]
    if learners and blocks.is_leaked.any():
        # Memorizing a duplicate's outcome is not skill, so learners must also pass on unleaked stories.
        unleaked_p_values = _test_voters(preds.select_voters(learners).select_stories(~blocks.is_leaked), blocks)
        p_values[learners] = np.maximum(p_values[learners], unleaked_p_values)
    if (periods := blocks.periods) and periods.day_index is not None:
        # With few periods, only covariance within a day is evidence: a day-level effect cannot produce it.
        within_days = _test_voters(preds, blocks, periods.day_index[preds.story_index])
        across_periods = np.where(has_enough_periods(preds, periods), _test_voters(preds, periods), within_days)
        p_values = np.maximum(p_values, across_periods)
        if learners and periods.is_leaked.any():
            # An outcome without `known_at` leaks its day's effect. Either test is immune; Bonferroni covers both.
            unleaked_p_values = _test_voters(preds.select_voters(learners).select_stories(~periods.is_leaked), periods)
            combined = np.minimum(2 * np.fmin(unleaked_p_values, within_days[learners]), 1)
            p_values[learners] = np.maximum(p_values[learners], combined)
    return np.where(preds.may_recall, np.nan, p_values)


def _test_voters(preds: ScoredPredictions, blocks: Blocks, strata: Ints | None = None) -> Floats:
    statistics, p_values = np.array(choose_statistics(preds), dtype=str), np.full(len(preds.voters), np.nan)
    for statistic in np.unique(statistics).tolist():
        is_selected = statistics == statistic
        selected = preds if is_selected.all() else preds.select_voters(np.flatnonzero(is_selected).tolist())
        if statistic == "mcc" and strata is None:
            p_values[is_selected] = inference.compute_mcc_p_values(selected, blocks)
        else:
            selected_strata = None if strata is None else strata[is_selected[preds.voter_index]]
            p_values[is_selected] = _test_association(selected, blocks, statistic, selected_strata)
    return p_values


def rank_within_voters(preds: ScoredPredictions, values: Floats) -> Floats:
    """Return the average rank of each of `values` within its voter, centred and scaled into (-0.5, 0.5)."""
    ranks = np.empty(len(values))
    for start, end in zip(preds.offsets[:-1].tolist(), preds.offsets[1:].tolist(), strict=True):
        _, value_index, counts = np.unique(values[start:end], return_inverse=True, return_counts=True)
        ranks[start:end] = ((counts.cumsum() - counts / 2) / max(end - start, 1) - 0.5)[value_index]
    return ranks


def _test_association(preds: ScoredPredictions, blocks: Blocks, statistic: str, strata: Ints | None) -> Floats:
    """Return each voter's one-sided p-value for `statistic` (`mcc`, `auc` or `ic`); NaN with too few `blocks`.

    `strata` has one entry per prediction. Only covariance within a stratum counts as evidence.
    """
    p_values = [np.empty(0)]
    for rows, chunk in iter_voter_chunks(preds, blocks):
        chunk_strata = np.zeros_like(chunk.voter_index) if strata is None else strata[rows]
        p_values.append(_test_covariance(chunk, blocks, *_encode_variables(chunk, statistic), chunk_strata))
    return np.concatenate(p_values)


def _encode_variables(preds: ScoredPredictions, statistic: str) -> tuple[Floats, Floats]:
    """Return signals and outcomes, both columns by predictions. Their covariance is the numerator of `statistic`."""
    label_count = len(preds.target.labels)
    # With two labels the second column only mirrors the first.
    label_indexes = np.arange(label_count if label_count > 2 else 1)
    if statistic == "mcc":
        signals = np.equal(preds.predicted_labels, label_indexes[:, None]).astype(np.float64)
    else:
        signals = np.array([rank_within_voters(preds, preds.get_rank_values(k)) for k in label_indexes.tolist()])
    if statistic == "ic":
        return signals, rank_within_voters(preds, preds.target.returns[preds.story_index])[None]
    return signals, np.equal(preds.true_labels, label_indexes[:, None]).astype(np.float64)


def _test_covariance(
    preds: ScoredPredictions, blocks: Blocks, signals: Floats, outcomes: Floats, strata: Ints
) -> Floats:
    """Return the larger p-value of a cluster-robust t-test and a normal approximation to the permutation test."""
    voter_count = len(preds.voters)
    cell, cell_keys = pd.factorize(strata * voter_count + preds.voter_index)
    cell_sizes, sizes = np.bincount(cell), sum_by_block(preds, blocks)
    signals, outcomes = (
        np.array([column - (np.bincount(cell, column) / cell_sizes)[cell] for column in variable])
        for variable in (signals, outcomes)
    )
    covariances = sum_by_block(preds, blocks, (signals * outcomes).sum(axis=0))
    cluster_p_values = inference.compute_cluster_p_values(covariances, sizes, blocks.is_consecutive)

    cell_variances = np.zeros(len(cell_sizes))
    for first, second in zip(*np.triu_indices(len(signals)), strict=True):
        moments = [np.bincount(cell, variable[first] * variable[second]) for variable in (signals, outcomes)]
        cell_variances += moments[0] * moments[1] * (1 if first == second else 2)
    variance = np.bincount(cell_keys % voter_count, cell_variances / np.maximum(cell_sizes - 1, 1), voter_count)

    def compute_excess_variance(variable: Floats) -> Floats:
        clustered = sum((sum_by_block(preds, blocks, column) ** 2).sum(axis=1) for column in variable)
        independent = np.bincount(preds.voter_index, (variable**2).sum(axis=0), voter_count)
        return np.maximum(safe_divide(clustered, independent) - 1, 0)

    excess = compute_excess_variance(signals) * compute_excess_variance(outcomes)
    error = np.sqrt(np.maximum(variance, _MIN_VARIANCE) * inference.compute_design_effect(excess, sizes))
    permutation_p_values = special.ndtr(-covariances.sum(axis=1) / error)
    p_values = np.where(variance > _MIN_VARIANCE, np.maximum(cluster_p_values, permutation_p_values), 1)
    return np.where(np.count_nonzero(sizes, axis=1) >= MIN_BLOCKS, p_values, np.nan)
