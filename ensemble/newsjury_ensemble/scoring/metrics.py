"""Classification metrics, vectorized over voters, and curves. They equal scikit-learn's, or NaN where undefined."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.scoring.predictions import ScoredPredictions

THRESHOLDS = np.arange(1, 100) / 100
CALIBRATION_BINS = 10
_EPSILON = np.finfo(np.float64).eps

Curve = dict[str, NDArray[Any]]
"""Columns by name."""


def safe_divide(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """Return `numerator / denominator`, with NaN where `denominator` is zero."""
    return np.asarray(np.asarray(numerator) / np.where(np.equal(denominator, 0), np.nan, denominator), dtype=np.float64)


def count_cells(shape: tuple[int, ...], *indexes: Ints, weights: Floats | Flags | None = None) -> NDArray[Any]:
    """Return an array of `shape` with the count (or sum of `weights`) of each combination of `indexes`."""
    cell = indexes[0]
    for size, index in zip(shape[1:], indexes[1:], strict=True):
        cell = cell * size + index
    return np.bincount(cell, weights, math.prod(shape)).reshape(shape)


def count_confusions(preds: ScoredPredictions) -> Ints:
    """Return the counts of `preds` by voter, true label and predicted label."""
    size = len(preds.target.labels)
    return count_cells((len(preds.voters), size, size), preds.voter_index, preds.true_labels, preds.predicted_labels)


def compute_mcc_from_margins(correct: Floats, actual: Floats, predicted: Floats) -> Floats:
    """Return MCC from the `correct` count and the `actual` and `predicted` counts, whose first axis is the label."""
    n = actual.sum(axis=0)
    variance_product = (n * n - (actual * actual).sum(axis=0)) * (n * n - (predicted * predicted).sum(axis=0))
    return safe_divide(correct * n - (actual * predicted).sum(axis=0), np.sqrt(variance_product))


def compute_mcc(counts: Ints | Floats) -> Floats:
    """Return the Matthews correlation of the confusion matrices in the last two axes of `counts`."""
    cells = np.moveaxis(counts.astype(np.float64), (-2, -1), (0, 1))
    return compute_mcc_from_margins(np.trace(cells), cells.sum(axis=1), cells.sum(axis=0))


def compute_auc(scores: Floats, is_positive: Flags) -> float:
    """Return the area under the ROC curve of `scores` against `is_positive`. A tie counts half."""
    positives, negatives = np.sort(scores.compress(is_positive)), np.sort(scores.compress(~is_positive))
    wins = np.searchsorted(negatives, positives, "left").sum() + np.searchsorted(negatives, positives, "right").sum()
    return float(safe_divide(wins, 2 * len(positives) * len(negatives)))


def compute_brier_losses(preds: ScoredPredictions) -> Floats:
    """Return half the summed squared error of the probabilities of each of `preds`."""
    squares = np.einsum("ij,ij->i", preds.probabilities, preds.probabilities)
    return np.asarray(np.maximum(squares - 2 * _get_true_label_probabilities(preds) + 1, 0) / 2)


def _get_true_label_probabilities(preds: ScoredPredictions) -> Floats:
    return preds.probabilities.take(np.arange(len(preds.story_index)) * len(preds.target.labels) + preds.true_labels)


def compute_metrics(preds: ScoredPredictions) -> pd.DataFrame:
    """Return one row of metrics per voter, in the order of `preds.voters`."""
    counts, n, target = count_confusions(preds), preds.counts, preds.target
    correct, actual, predicted = counts.diagonal(axis1=1, axis2=2), counts.sum(axis=2), counts.sum(axis=1)
    positive_index = target.positive_index if len(target.labels) == 2 else None

    def average_labels(values: Floats, is_included: Flags) -> Floats:
        if positive_index is not None:
            return values[:, positive_index]
        return safe_divide(np.nansum(values, axis=1), is_included.sum(axis=1))

    true_probabilities = _get_true_label_probabilities(preds)
    squares = np.einsum("ij,ij->i", preds.probabilities, preds.probabilities)
    # For labels without probabilities the ROC curve has one corner, so its area needs no sorting.
    areas = (safe_divide(correct, actual) + 1 - safe_divide(predicted - correct, n[:, None] - actual)) / 2
    for voter in np.flatnonzero(preds.average_by_voter(np.not_equal(squares, 1)) > 0).tolist():
        rows = preds.get_rows(voter)
        for label in range(len(target.labels)) if positive_index is None else [positive_index]:
            areas[voter, label] = compute_auc(preds.get_rank_values(label)[rows], preds.true_labels[rows] == label)

    is_present = actual + predicted > 0
    return pd.DataFrame(
        {
            "voter": pd.array(preds.voters, dtype="str"),
            "kind": pd.array(preds.kinds, dtype="str"),
            "n": n,
            "coverage": safe_divide(n, preds.is_scored.sum()),
            "mcc": compute_mcc(counts),
            "f1": average_labels(safe_divide(2 * correct, actual + predicted), is_present),
            "auc": average_labels(areas, ~np.isnan(areas)),
            "accuracy": safe_divide(correct.sum(axis=1), n),
            "brier": preds.average_by_voter(compute_brier_losses(preds)),
            "precision": average_labels(safe_divide(correct, predicted), is_present),
            "recall": average_labels(safe_divide(correct, actual), is_present),
            "log_loss": preds.average_by_voter(-np.log(np.clip(true_probabilities, _EPSILON, 1 - _EPSILON))),
        }
    )


def _count_above(scores: Floats, is_positive: Flags, thresholds: Floats) -> tuple[Floats, Floats]:
    """Return the numbers of positive and of negative stories whose `scores` reach each of `thresholds`."""
    positives, negatives = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    tp, fp = len(positives) - positives.searchsorted(thresholds), len(negatives) - negatives.searchsorted(thresholds)
    return tp.astype(np.float64), fp.astype(np.float64)


def compute_roc_curve(scores: Floats, is_positive: Flags) -> Curve:
    """Return the ROC curve of `scores` against `is_positive`, with a point for every distinct score."""
    # Ten times faster than scikit-learn's `roc_curve` on a voter's page, which is rendered per request.
    tp, fp = _count_above(scores, is_positive, np.append(np.unique(scores), np.inf)[::-1])
    tpr, fpr = safe_divide(tp, is_positive.sum()), safe_divide(fp, (~is_positive).sum())
    return {"false_positive_rate": fpr, "true_positive_rate": tpr}


def sweep_thresholds(scores: Floats, is_positive: Flags) -> Curve:
    """Return the metrics of `scores >= threshold` against `is_positive`, for each of `THRESHOLDS`."""
    tp, fp = _count_above(scores, is_positive, THRESHOLDS)
    fn, tn = is_positive.sum() - tp, (~is_positive).sum() - fp
    return {
        "threshold": THRESHOLDS,
        "mcc": compute_mcc(np.column_stack([tp, fn, fp, tn]).reshape(-1, 2, 2)),
        "accuracy": safe_divide(tp + tn, len(scores)),
        "precision": safe_divide(tp, tp + fp),
        "recall": safe_divide(tp, tp + fn),
        "f1": safe_divide(2 * tp, 2 * tp + fn + fp),
    }


def compute_calibration_curve(scores: Floats, is_positive: Flags) -> Curve:
    """Return the mean of `scores`, the rate of `is_positive` and the size of each non-empty probability bin."""
    # scikit-learn's `calibration_curve` does not return the bin sizes.
    bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], scores)
    n, predicted, observed = (np.bincount(bins, weights) for weights in (None, scores, is_positive))
    return {"probability": predicted[n > 0] / n[n > 0], "observed": observed[n > 0] / n[n > 0], "n": n[n > 0]}
