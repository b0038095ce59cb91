"""Paired comparisons: two voters on their shared stories, and group means with cluster-robust tests."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.scoring import inference
from newsjury_ensemble.scoring.blocks import MIN_BLOCKS, Blocks
from newsjury_ensemble.scoring.metrics import count_cells, safe_divide
from newsjury_ensemble.scoring.predictions import ScoredPredictions


class Comparison(NamedTuple):
    """The MCC of `voter` and `rival` on `shared` stories. `lead` is the difference, with its 95% interval."""

    voter: str
    rival: str
    shared: int
    mcc: float
    rival_mcc: float
    lead: float
    lead_low: float
    """NaN with fewer than `MIN_BLOCKS` blocks."""
    lead_high: float


def select_shared_stories(preds: ScoredPredictions, voter: str, rival: str) -> ScoredPredictions:
    """Return the `preds` of `voter` and `rival` for the stories that both predicted."""
    pair = preds.select_names(voter, rival)
    return pair.select_stories(np.bincount(pair.story_index, minlength=len(pair.is_scored)) == 2)


def compare(answers: ScoredPredictions, blocks: Blocks, voter: str, rival: str) -> Comparison:
    """Return the difference in MCC between `voter` and `rival`, with a paired 95% bootstrap interval.

    `answers` and `blocks` are one target's predictions and bootstrap blocks, as on `study.Standing`. Only the stories
    that both voters predicted are used.
    """
    pair = select_shared_stories(answers, voter, rival)
    chunks = list(inference.iter_block_counts(pair, blocks))
    voter_mcc, rival_mcc = np.concatenate([counts.mcc for counts in chunks])
    low = high = np.nan
    if np.count_nonzero(sizes := chunks[0].sizes[0]) >= MIN_BLOCKS:
        resampled = np.concatenate([counts.bootstrap_mcc(blocks) for counts in chunks])
        low, high = map(
            float, inference.compute_bootstrap_ci(voter_mcc - rival_mcc, resampled[0] - resampled[1], sizes)
        )
    return Comparison(voter, rival, int(pair.counts[0]), voter_mcc, rival_mcc, voter_mcc - rival_mcc, low, high)


def compute_group_means(values: Floats, groups: Ints, group_count: int, stories: Ints, blocks: Blocks) -> pd.DataFrame:
    """Return each group's `n` and `mean` of `values`, a 95% interval and a Holm-adjusted two-sided test of zero.

    `groups` and `stories` hold the group index and the story index of each value.
    """
    shape, cell = (group_count, blocks.count), (groups, blocks.block_index[stories])
    sums, sizes = count_cells(shape, *cell, weights=values).astype(float), count_cells(shape, *cell).astype(float)
    n, dof = sizes.sum(axis=1), inference.compute_dof(sizes)
    mean = safe_divide(sums.sum(axis=1), n)
    error = safe_divide(inference.compute_cluster_se(sums, sizes, blocks.is_consecutive), n)
    error[np.count_nonzero(sizes, axis=1) < MIN_BLOCKS] = np.nan
    margin, p_values = stdtrit(dof, 0.975) * error, 2 * stdtr(dof, -np.abs(mean) / error)
    means = pd.DataFrame({"n": n.astype(np.int64), "mean": mean, "low": mean - margin, "high": mean + margin})
    return means.assign(p_adjusted=inference.adjust_holm(p_values))


def compute_topic_means(values: Floats, story_index: Ints, topics: pd.DataFrame, blocks: Blocks) -> pd.DataFrame:
    """Return `compute_group_means` of `values` for each column of `topics`. A story may have several topics."""
    row, topic = np.nonzero(topics.to_numpy()[story_index])
    means = compute_group_means(values[row], topic, topics.shape[1], story_index[row], blocks)
    return means.set_index(topics.columns.rename("topic")).reset_index()
