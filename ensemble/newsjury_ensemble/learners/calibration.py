"""Probability calibration and decision thresholds, fitted on a learner's out-of-sample scores."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from newsjury_ensemble.arrays import Floats, Ints

THRESHOLDS = np.arange(1, 100) / 100


@dataclass(frozen=True)
class Calibration:
    """Platt scaling for any number of labels: one slope, and an offset for each label."""

    slope: float
    offsets: Floats

    def __call__(self, scores: Floats) -> Floats:
        return np.asarray(softmax(self.slope * scores + self.offsets, axis=1))

    def compute_log_loss(self, scores: Floats, labels: Ints) -> float:
        """Return the mean log loss of the calibrated `scores` against `labels`."""
        return float(-log_softmax(self.slope * scores + self.offsets, axis=1)[np.arange(len(labels)), labels].mean())

    @classmethod
    def fit(cls, scores: Floats, labels: Ints, counts: Ints, prior_slope: float, is_return: bool) -> "Calibration":
        """Return the MAP calibration of `scores`, with priors at `prior_slope` and at the base rates in `counts`.

        The slope stays positive, so a learner without skill falls back to the base rates and is never inverted.
        """
        log_base_rates = np.log((counts + 0.5) / (counts + 0.5).sum())
        if not len(labels):
            return cls(0.3 * prior_slope, log_base_rates)
        mean_scores = scores.mean(axis=0)
        # Shape (labels, stories), because NumPy is slow to reduce many short rows.
        centred = np.ascontiguousarray(prior_slope * (scores - mean_scores).T)
        one_hot = np.eye(len(counts))[:, labels].copy()
        # Stories of one day share their returns, so the validation base rate gets a strong prior there.
        prior_mean = np.array([0.1 if is_return else 0.7, *np.zeros(len(counts))])
        precision = np.array([4 if is_return else 1, *np.full(len(counts), 50 + len(labels) / 2 if is_return else 2)])

        def compute_objective(params: Floats) -> tuple[float, Floats]:
            log_probabilities = log_softmax(params[0] * centred + (log_base_rates + params[1:])[:, None], axis=0)
            errors, prior_gradient = np.exp(log_probabilities) - one_hot, precision * (params - prior_mean)
            gradient = np.array([(errors * centred).sum(), *errors.sum(axis=1)]) + prior_gradient
            return -(log_probabilities * one_hot).sum() + (prior_gradient * (params - prior_mean)).sum() / 2, gradient

        bounds = [(0.02, None), *[(None, None)] * len(counts)]
        optimum = minimize(compute_objective, prior_mean, jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls(prior_slope * optimum[0], log_base_rates + optimum[1:] - prior_slope * optimum[0] * mean_scores)


def find_best_threshold(probabilities: Floats, is_positive: Ints, metric: str) -> float:
    """Return the one of `THRESHOLDS` that maximises `metric` on `probabilities`. Ties go to the nearest to 0.5."""
    positives, negatives = (np.sort(probabilities[is_positive == side]) for side in (1, 0))
    fn, tn = (np.searchsorted(side, THRESHOLDS).astype(np.float64) for side in (positives, negatives))
    tp, fp = len(positives) - fn, len(negatives) - tn
    if metric == "accuracy":
        scores = tp + tn
    elif metric == "f1":
        scores = 2 * tp / np.maximum(2 * tp + fp + fn, 1)
    else:
        denominator = np.sqrt(np.maximum((tp + fp) * (fn + tn) * len(positives) * len(negatives), 1))
        scores = (tp * tn - fp * fn) / denominator
    best_thresholds = THRESHOLDS[scores == scores.max()]
    return float(best_thresholds[np.abs(best_thresholds - 0.5).argmin()])
