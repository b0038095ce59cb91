"""Exponential weights on squared error, for experts that may be absent."""

from collections.abc import Sequence

import numpy as np

from newsjury_ensemble.aggregators._kernels import compile_kernel, grow_array, normalize_row, round_to_grid
from newsjury_ensemble.arrays import Floats, Ints

RATE = 0.5
"""The Brier score is exp-concave at this rate, which is what bounds the regret."""
FIXED_SHARE_RATE = 0.01
BLEND_RATE = 0.1


class Hedge:
    """Mixes the experts that are present. An absent one is charged the mixture's loss, so it neither gains nor loses.

    Before the t-th outcome every expert regains FIXED_SHARE_RATE / t of its prior weight, so that it can recover from a
    bad start. With all experts present and prompt outcomes, the summed Brier score after T outcomes exceeds that of an
    expert with prior weight p by at most 2 ln(1 / p) + 2 FIXED_SHARE_RATE (1 + ln T).
    """

    def __init__(self, priors: Sequence[float] = (), rate: float = RATE) -> None:
        """Experts past the given priors start at weight 1."""
        self.rate = rate
        self._priors = np.array(priors, dtype=float)
        self.log_weights: Floats = np.log(self._priors)
        self._outcome_count = 0

    def ensure_capacity(self, expert_count: int) -> None:
        """Allocate weights for `expert_count` experts."""
        if expert_count > len(self.log_weights):
            self._priors = grow_array(self._priors, expert_count, 1)
            self.log_weights = grow_array(self.log_weights, expert_count)

    def mix_votes(self, experts: Ints, votes: Floats, out: Floats) -> None:
        """Write the weighted mean of the `votes` of `experts` into `out`."""
        _mix_votes(self.log_weights, experts, votes, out)

    def update_weights(self, experts: Ints, votes: Floats, outcome: int) -> None:
        """Update the weights of `experts` by the Brier score of their `votes` against `outcome`."""
        self._outcome_count += 1
        share_rate = FIXED_SHARE_RATE / self._outcome_count
        _update_hedge(self.log_weights, self._priors, self.rate, share_rate, experts, votes, outcome)


class Blend:
    """Learns the best average of experts that are always present, by exponentiated gradient.

    A `Hedge` converges to the single best expert, which an average of experts with different errors often beats.
    """

    def __init__(self, priors: Sequence[float]) -> None:
        self.log_weights: Floats = np.log(np.array(priors) / sum(priors))
        self._experts = np.arange(len(priors))

    def mix_votes(self, votes: Floats, out: Floats) -> None:
        """Write the weighted mean of `votes` into `out`. Rows past the experts' are ignored."""
        _mix_votes(self.log_weights, self._experts, votes, out)

    def update_weights(self, votes: Floats, mixed: Floats, outcome: int) -> None:
        """Take one gradient step on the squared error of `mixed`, the mean of `votes`, against `outcome`."""
        _update_blend(self.log_weights, votes, mixed, outcome)


@compile_kernel
def _update_blend(log_weights: Floats, votes: Floats, mixed: Floats, outcome: int) -> None:
    max_log_weight = -np.inf
    for expert in range(len(log_weights)):
        for label in range(len(mixed)):
            log_weights[expert] -= BLEND_RATE * (mixed[label] - (label == outcome)) * votes[expert, label]
        max_log_weight = max(max_log_weight, log_weights[expert])
    # The lower bound lets an expert regain weight.
    for expert in range(len(log_weights)):
        log_weights[expert] = max(log_weights[expert] - max_log_weight, -8.0)


@compile_kernel
def _mix_votes(log_weights: Floats, experts: Ints, votes: Floats, mixed: Floats) -> None:
    max_log_weight = -np.inf
    for expert in experts:
        max_log_weight = max(max_log_weight, log_weights[expert])
    for label in range(len(mixed)):
        mixed[label] = 0
    for row, expert in enumerate(experts):
        weight = np.exp(log_weights[expert] - max_log_weight)
        for label in range(len(mixed)):
            mixed[label] += round_to_grid(weight * votes[row, label])
    normalize_row(mixed)


@compile_kernel
def _update_hedge(
    log_weights: Floats, priors: Floats, rate: float, share_rate: float, experts: Ints, votes: Floats, outcome: int
) -> None:
    max_log_weight, old_total, new_total = -np.inf, 0.0, 0.0
    for expert in experts:
        max_log_weight = max(max_log_weight, log_weights[expert])
    new_weights = np.empty(len(experts))
    for row, expert in enumerate(experts):
        loss = 0.0
        for label in range(votes.shape[1]):
            loss += (votes[row, label] - (label == outcome)) ** 2 / 2
        weight = np.exp(log_weights[expert] - max_log_weight)
        new_weights[row] = weight * np.exp(-rate * loss)
        old_total, new_total = old_total + round_to_grid(weight), new_total + round_to_grid(new_weights[row])
    # Those present keep their total weight between them, which is the same as charging the absent the mixture's loss.
    scale = np.exp(max_log_weight) * old_total / new_total
    for row, expert in enumerate(experts):
        log_weights[expert] = np.log((new_weights[row] * scale + share_rate * priors[expert]) / (1 + share_rate))
