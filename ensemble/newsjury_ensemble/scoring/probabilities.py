"""Scores of probabilities: Brier skill, peer score, AUC and the information coefficient."""

import numpy as np
import pandas as pd
from scipy import special

from newsjury_ensemble.arrays import Flags, Floats
from newsjury_ensemble.scoring.blocks import Blocks
from newsjury_ensemble.scoring.inference import Z95, compute_cluster_se, compute_dof, iter_voter_chunks, sum_by_block
from newsjury_ensemble.scoring.metrics import compute_brier_losses, safe_divide
from newsjury_ensemble.scoring.predictions import COMPUTED_KINDS, ScoredPredictions
from newsjury_ensemble.scoring.significance import rank_within_voters


def estimate_brier_skill(preds: ScoredPredictions, blocks: Blocks) -> pd.DataFrame:
    """Return `brier_skill` per voter, with a 95% interval: 1 - Brier / Brier of the base rate on the same stories.

    The base rate is each label's frequency among all scored stories.
    """
    label_counts = np.bincount(preds.target.true_labels[preds.is_scored], minlength=len(preds.target.labels))
    base_rate = safe_divide(label_counts, label_counts.sum())
    base_losses = ((base_rate**2).sum() - 2 * base_rate + 1) / 2
    parts = [np.empty((0, 3))]
    for _, chunk in iter_voter_chunks(preds, blocks):
        sizes = sum_by_block(chunk, blocks)
        losses = sum_by_block(chunk, blocks, compute_brier_losses(chunk))
        reference = sum_by_block(chunk, blocks, base_losses[chunk.true_labels])
        loss_ratio = safe_divide(losses.sum(axis=1), reference.sum(axis=1))
        residuals = losses - loss_ratio[:, None] * reference
        margin = safe_divide(_compute_margin(residuals, sizes, blocks), reference.sum(axis=1))
        skill = 1 - loss_ratio
        parts.append(np.column_stack([skill, skill - margin, np.minimum(skill + margin, 1)]))
    return pd.DataFrame(np.concatenate(parts), columns=["brier_skill", "brier_skill_low", "brier_skill_high"])


def compute_peer_scores(preds: ScoredPredictions) -> Floats:
    """Return, per voter, the mean of (other people's and programs' mean Brier on a story - the voter's Brier).

    Stories without another person or program are skipped. Higher is better.
    """
    losses, story_count = compute_brier_losses(preds), len(preds.is_scored)
    is_peer_voter = np.array([kind not in COMPUTED_KINDS for kind in preds.kinds], dtype=bool) & ~preds.may_recall
    is_peer = is_peer_voter.astype(np.float64)[preds.voter_index]
    peer_losses = np.bincount(preds.story_index, losses * is_peer, story_count)[preds.story_index] - losses * is_peer
    peer_counts = np.bincount(preds.story_index, is_peer, story_count)[preds.story_index] - is_peer
    differences = np.nan_to_num(safe_divide(peer_losses, peer_counts) - losses)
    totals, counts = (np.bincount(preds.voter_index, v, len(preds.voters)) for v in (differences, peer_counts > 0))
    return safe_divide(totals, counts)


def estimate_ic(preds: ScoredPredictions, blocks: Blocks) -> pd.DataFrame:
    """Return `ic` per voter, with a 95% interval: Spearman's correlation of `signals` with the return."""
    columns, returns = ["ic", "ic_low", "ic_high"], preds.target.returns
    if not preds.target.is_return:
        return pd.DataFrame(np.nan, index=range(len(preds.voters)), columns=columns)
    parts = [np.empty((0, 3))]
    for _, chunk in iter_voter_chunks(preds.select_stories(~np.isnan(returns)), blocks):
        signal = _standardize_ranks(chunk, chunk.signals)
        outcome = _standardize_ranks(chunk, returns[chunk.story_index])
        ic = np.clip(chunk.average_by_voter(signal * outcome), -1, 1)
        influence = signal * outcome - ic[chunk.voter_index] * (signal**2 + outcome**2) / 2
        margin = _compute_margin(sum_by_block(chunk, blocks, influence), sum_by_block(chunk, blocks), blocks)
        # On Fisher's z scale, and never narrower than for independent stories.
        min_margin = safe_divide(Z95, np.sqrt((chunk.counts - 3).clip(0)))
        margin = np.maximum(safe_divide(margin, chunk.counts * (1 - ic**2)), min_margin)
        centre = np.arctanh(np.where(np.abs(ic) < 1, ic, np.nan))
        parts.append(np.column_stack([ic, np.tanh(centre - margin), np.tanh(centre + margin)]))
    return pd.DataFrame(np.concatenate(parts), columns=columns)


def estimate_auc(preds: ScoredPredictions, blocks: Blocks) -> pd.DataFrame:
    """Return `auc` per voter, with a 95% interval by DeLong's method over `blocks`. Over two labels, it is the mean."""
    target, parts = preds.target, [np.empty((0, 3))]
    is_binary = len(target.labels) == 2 and target.positive_index is not None
    for _, chunk in iter_voter_chunks(preds, blocks):
        areas, influences = np.full((len(target.labels), len(chunk.voters)), np.nan), np.zeros(len(chunk.story_index))
        for label in [target.positive_index or 0] if is_binary else range(len(target.labels)):
            for voter in range(len(chunk.voters)):
                rows = chunk.get_rows(voter)
                if 0 < (is_label := chunk.true_labels[rows] == label).sum() < len(is_label):
                    areas[label, voter], influence = _decompose_auc(chunk.get_rank_values(label)[rows], is_label)
                    influences[rows] += influence
        label_counts = np.count_nonzero(~np.isnan(areas), axis=0)
        auc = safe_divide(np.nansum(areas, axis=0), label_counts)
        margin = _compute_margin(sum_by_block(chunk, blocks, influences), sum_by_block(chunk, blocks), blocks)
        # A perfect sample has no variance, so the margin is at least that of the rule of three.
        margin = np.maximum(safe_divide(margin, label_counts), safe_divide(3, chunk.counts))
        parts.append(np.column_stack([auc, np.maximum(auc - margin, 0), np.minimum(auc + margin, 1)]))
    return pd.DataFrame(np.concatenate(parts), columns=["auc", "auc_low", "auc_high"])


def _decompose_auc(values: Floats, is_positive: Flags) -> tuple[float, Floats]:
    """Return the AUC of `values` against `is_positive`, and each entry's influence on it."""
    wins = np.empty(len(values))
    for is_own, sign in ((is_positive, 1), (~is_positive, -1)):
        own, others = sign * values[is_own], np.sort(sign * values[~is_own])
        wins[is_own] = (others.searchsorted(own, "left") + others.searchsorted(own, "right")) / (2 * len(others))
    auc = float(wins[is_positive].mean())
    return auc, (wins - auc) / np.where(is_positive, is_positive.sum(), (~is_positive).sum())


def _compute_margin(sums: Floats, sizes: Floats, blocks: Blocks) -> Floats:
    """Return the 95% margin of error of each voter's total of `sums`."""
    error = compute_cluster_se(sums, sizes, blocks.is_consecutive)
    return np.asarray(special.stdtrit(compute_dof(sizes), 0.975) * error)


def _standardize_ranks(preds: ScoredPredictions, values: Floats) -> Floats:
    ranks = rank_within_voters(preds, values)
    return safe_divide(ranks, np.sqrt(preds.average_by_voter(ranks**2))[preds.voter_index])
