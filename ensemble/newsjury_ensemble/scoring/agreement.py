"""Inter-annotator agreement and the detection of weak voters. Input arrays have one entry per vote."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import bdtr

from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.scoring.metrics import count_cells, safe_divide

MAX_KAPPA_VOTERS = 40
MIN_KAPPA_STORIES = 5
FDR_LEVEL = 0.05
"""The false discovery rate among the voters reported as weak."""
MIN_ACCURACY_GAP = 0.1
"""The minimum effect size: over thousands of votes, a negligible difference is significant too."""


def count_labels(story_ids: Ints, labels: Ints, mask: Flags | None = None) -> tuple[Ints, Ints]:
    """Return the counts of `labels` by story and label, among the votes in `mask`, and each vote's row in them."""
    rows = pd.factorize(story_ids)[0]
    return count_cells((rows.max(initial=0) + 1, labels.max(initial=0) + 1), rows, labels, weights=mask), rows


def compare_with_majority(story_ids: Ints, labels: Ints) -> tuple[Flags, Flags]:
    """Return two masks: whether each vote's story has other votes, and whether its label is a mode of those."""
    counts, rows = count_labels(story_ids, labels)
    sorted_counts, vote_counts = np.sort(counts, axis=1), counts[rows, labels]
    best, second = sorted_counts[rows, -1], sorted_counts[rows, -2] if counts.shape[1] > 1 else 0
    return counts.sum(axis=1)[rows] > 1, vote_counts - 1 >= np.where(vote_counts == best, second, best)


def match_modal_labels(story_ids: Ints, labels: Ints, is_reference: Flags) -> Floats:
    """Return, per vote, 1/k if its label is one of k modes of its story's `is_reference` votes; NaN without those."""
    counts, rows = count_labels(story_ids, labels, is_reference)
    is_modal = (counts == counts.max(axis=1, keepdims=True)) & (counts > 0)
    return safe_divide(is_modal, is_modal.sum(axis=1, keepdims=True))[rows, labels]


def krippendorff_alpha(story_ids: Ints, labels: Ints) -> float:
    """Return nominal alpha of the votes `labels` on `story_ids`; NaN unless multi-vote stories have two labels."""
    counts, _ = count_labels(story_ids, labels)
    counts = counts[counts.sum(axis=1) > 1]
    sizes, totals = counts.sum(axis=1), counts.sum(axis=0)
    observed = ((sizes**2 - (counts**2).sum(axis=1)) / (sizes - 1)).sum()
    expected = totals.sum() ** 2 - (totals**2).sum()
    return float(1 - (totals.sum() - 1) * observed / expected) if expected else np.nan


def cross_alpha(story_ids: Ints, labels: Ints, is_first_side: Flags) -> float:
    """Return alpha over same-story pairs of votes that differ in `is_first_side`; NaN without such pairs.

    Each story with votes from both sides has equal weight, however many pairs it has.
    """
    counts = np.array([count_labels(story_ids, labels, mask)[0] for mask in (~is_first_side, is_first_side)])
    counts = counts[:, counts.any(axis=2).all(axis=0)]
    if not counts.size:
        return np.nan
    first, second = counts / counts.sum(axis=2, keepdims=True)
    observed, expected = 1 - (first * second).sum(axis=1).mean(), 1 - first.mean(axis=0) @ second.mean(axis=0)
    return float(1 - observed / expected) if expected else np.nan


def pairwise_kappa(story_ids: Ints, voter_ids: Ints, labels: Ints) -> pd.DataFrame:
    """Return Cohen's `kappa` on the `n` shared stories of each pair (`first`, `second`) of the most active voters."""
    top_voters = np.sort(pd.Series(voter_ids).value_counts().index.to_numpy()[:MAX_KAPPA_VOTERS])
    rows, stories = pd.factorize(story_ids)
    voter_index = pd.Index(top_voters).get_indexer(pd.Index(voter_ids))
    label_matrix = np.full((len(top_voters), len(stories)), -1, dtype=np.int16)
    label_matrix[voter_index[voter_index >= 0], rows[voter_index >= 0]] = labels[voter_index >= 0]
    size, pairs = labels.max(initial=0) + 1, []
    for first, second in combinations(range(len(top_voters)), 2):
        is_shared = (label_matrix[first] >= 0) & (label_matrix[second] >= 0)
        if (count := int(is_shared.sum())) >= MIN_KAPPA_STORIES:
            counts = count_cells((size, size), label_matrix[first, is_shared], label_matrix[second, is_shared])
            expected = counts.sum(axis=1) @ counts.sum(axis=0) / count**2
            kappa = (counts.trace() / count - expected) / (1 - expected) if expected < 1 else np.nan
            pairs.append((top_voters[first], top_voters[second], count, kappa))
    return pd.DataFrame(pairs, columns=["first", "second", "n", "kappa"])


def find_weak_voters(story_ids: Ints, voter_ids: Ints, is_correct: Flags) -> pd.DataFrame:
    """Return, by voter and weakest first, `n` votes, their `accuracy`, `peer_accuracy`, `p_value` and `weak`.

    Under the null hypothesis, a vote `is_correct` as often as all the votes on its story are. The binomial test uses
    their mean, `peer_accuracy`, which can only overstate `p_value`.
    """
    from scipy.stats import false_discovery_control  # Slow to import, and most pages do not need it.

    rows, (voter_index, voters) = pd.factorize(story_ids)[0], pd.factorize(voter_ids)
    story_accuracy = (np.bincount(rows, is_correct) / np.bincount(rows))[rows]
    n, correct, expected = (np.bincount(voter_index, weights) for weights in (None, is_correct, story_accuracy))
    table = pd.DataFrame({"n": n, "accuracy": correct / n, "peer_accuracy": expected / n}, index=voters)
    table = table.assign(p_value=bdtr(correct, n, (expected / n).clip(0, 1))).sort_values(["p_value", "accuracy"])
    gap = table["peer_accuracy"] - table["accuracy"]
    table["weak"] = (false_discovery_control(table["p_value"]) <= FDR_LEVEL) & (gap >= MIN_ACCURACY_GAP)
    # Sort by the gap less two standard errors, so that neither few votes nor many rank a voter first.
    return table.iloc[np.lexsort([1 / np.sqrt(table["n"]) - gap, ~table["weak"]])]
