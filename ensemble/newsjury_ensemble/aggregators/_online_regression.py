"""Online Bayesian logistic regression over labels."""

from dataclasses import dataclass

import numpy as np

from newsjury_ensemble.aggregators._kernels import compile_kernel, grow_array, round_to_grid, softmax_row
from newsjury_ensemble.arrays import Floats, Ints


@dataclass(frozen=True)
class RegressionPriors:
    """Normal priors on the weights."""

    common: tuple[tuple[float, float], ...]
    """The mean and deviation of each common feature's weight."""
    bias: float
    specific: float
    """Deviations around 0, for each label's intercept and each voter's weight."""
    drift: float
    """The fraction of the prior's variance that returns with each outcome, so that the weights can follow a change."""


@dataclass(slots=True)
class Features:
    """One story's features. Each has a value for every label, and one weight."""

    common: Floats
    voters: Ints
    specific: Floats
    """One voter-specific feature for each of `voters`."""


class OnlineLogisticRegression:
    """Keeps a normal posterior on the weights: a full covariance for common features, and a variance per voter."""

    def __init__(self, label_count: int, priors: RegressionPriors) -> None:
        means, deviations = np.array([*priors.common, *[(0, priors.bias / np.sqrt(2))] * label_count]).T
        self.weights: Floats = means.copy()
        self._prior_variances = deviations**2
        self._voter_variance = float(priors.specific) ** 2
        self._drift = float(priors.drift)
        self._covariance = np.diag(self._prior_variances)
        self._voter_weights = np.zeros((0, 2))
        """Each voter's weight, and how far its variance has fallen."""

    def ensure_capacity(self, voter_count: int) -> None:
        """Allocate weights for `voter_count` voters."""
        self._voter_weights = grow_array(self._voter_weights, voter_count)

    def predict(self, features: Features, out: Floats) -> None:
        """Write the label probabilities for `features` into `out`."""
        _fill_scores(self.weights, self._voter_weights, features.common, features.voters, features.specific, out)
        softmax_row(out)

    def update_weights(self, features: Features, outcome: int, likelihood_ratio: float = 0.0) -> None:
        """Update the weights with `features` and `outcome`.

        `likelihood_ratio` is that of the other labels to `outcome`: 0 if it is certain, and 1 for no information.
        """
        posterior = self.weights, self._covariance, self._voter_weights, self._voter_variance
        arrays = features.common, features.voters, features.specific
        _update_weights(*posterior, self._prior_variances, self._drift, *arrays, outcome, likelihood_ratio)


@compile_kernel
def _fill_scores(
    weights: Floats, voter_weights: Floats, common: Floats, voters: Ints, specific: Floats, scores: Floats
) -> None:
    for label in range(len(scores)):
        score = 0.0
        for row, voter in enumerate(voters):
            score += round_to_grid(voter_weights[voter, 0] * specific[row, label])
        for feature in range(len(common)):
            score += weights[feature] * common[feature, label]
        scores[label] = score + weights[len(common) + label]


@compile_kernel
def _compute_log_odds(
    covariance: Floats,
    voter_weights: Floats,
    voter_variance: float,
    common: Floats,
    voters: Ints,
    specific: Floats,
    scores: Floats,
    label: int,
    covariances: Floats,
) -> tuple[float, float]:
    """Return the log-odds of `label` against the rest and their variance, and write each weight's `covariances`."""
    label_count, dense_count = len(scores), len(covariance)
    contrast, gradient = np.empty(label_count), np.zeros(dense_count)
    for other in range(label_count):
        contrast[other] = -np.inf if other == label else scores[other]
    softmax_row(contrast)
    runner_up = 0
    for other in range(label_count):
        if contrast[other] > contrast[runner_up]:
            runner_up = other
    log_odds = scores[label] - scores[runner_up] + np.log(contrast[runner_up])
    for other in range(label_count):
        contrast[other] = gradient[len(common) + other] = (other == label) - contrast[other]
        for feature in range(len(common)):
            gradient[feature] += contrast[other] * common[feature, other]
    variance = 0.0
    for row, voter in enumerate(voters):
        value = 0.0
        for other in range(label_count):
            value += contrast[other] * specific[row, other]
        covariances[dense_count + row] = (voter_variance - voter_weights[voter, 1]) * value
        variance += round_to_grid(covariances[dense_count + row] * value)
    for left in range(dense_count):
        covariances[left] = 0
        for right in range(dense_count):
            covariances[left] += covariance[left, right] * gradient[right]
        variance += covariances[left] * gradient[left]
    return log_odds, variance


@compile_kernel
def _update_weights(
    weights: Floats,
    covariance: Floats,
    voter_weights: Floats,
    voter_variance: float,
    prior_variances: Floats,
    drift: float,
    common: Floats,
    voters: Ints,
    specific: Floats,
    outcome: int,
    ratio: float,
) -> None:
    dense_count = len(weights)
    scores, covariances = np.empty(common.shape[1]), np.empty(dense_count + len(voters))
    _fill_scores(weights, voter_weights, common, voters, specific, scores)
    log_odds, variance = _compute_log_odds(
        covariance, voter_weights, voter_variance, common, voters, specific, scores, outcome, covariances
    )
    # The most likely weights satisfy step = posterior - prior, both at log_odds + variance * step.
    # Newton's method, kept in a bracket.
    low, high, step, error = 0.0, 1.0, 0.0, 0.0
    for _ in range(50):
        error = 1 / (1 + np.exp(log_odds + variance * step))
        gradient = error - error * ratio / (1 - error + error * ratio) if ratio else error
        if abs(gradient - step) < 1e-9:
            break
        low, high = (step, high) if gradient > step else (low, step)
        step += (gradient - step) / (1 + variance * error * (1 - error))
        if not low < step < high:
            step = (low + high) / 2
    information = error * (1 - error)
    if ratio:
        # The Fisher information of a label that is observed through a symmetric noisy channel.
        information *= information * (1 - ratio) ** 2 / (information * (1 - ratio) ** 2 + ratio)
    gain = information / (1 + information * variance)
    for left in range(dense_count):
        weights[left] += step * covariances[left]
        for right in range(dense_count):
            product = covariances[left] * covariances[right]
            covariance[left, right] = (1 - drift) * (covariance[left, right] - gain * product)
        covariance[left, left] += drift * prior_variances[left]
    for row, voter in enumerate(voters):
        voter_weights[voter, 0] += step * covariances[dense_count + row]
        voter_weights[voter, 1] = (1 - drift) * (voter_weights[voter, 1] + gain * covariances[dense_count + row] ** 2)
