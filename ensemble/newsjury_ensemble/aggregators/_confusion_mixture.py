"""Dawid-Skene that stays correct when one label dominates, or when the labels' frequencies shift."""

import math
from dataclasses import dataclass

import numpy as np

from newsjury_ensemble.aggregators._confusion_model import ConfusionModel, VoteLikelihood
from newsjury_ensemble.aggregators._kernels import compile_kernel, normalize_row, round_to_grid
from newsjury_ensemble.aggregators.votes import VoteArrays
from newsjury_ensemble.arrays import Floats, Ints

PRIOR_LOG_ODDS = -2.0
"""Of the full model against the symmetric one."""
MIN_IDENTIFYING_VOTES = 3
"""Fewer votes on a story cannot tell a voter's bias from the labels' frequencies. Only its outcome then counts."""
MAX_LOG_ODDS = 15.0
"""Bounds the evidence for either model, so that the other can regain weight."""
ENTROPY_PENALTY = 0.15
"""A model's score is its log-likelihood less this much of its posterior's entropy."""
RECENT_DECAY = 0.96
"""The factor by which the recent label counts decay with each story."""
SHIFT_RATE = 0.0002
"""The prior probability, at each story, that the labels' frequencies start or stop drifting."""
ASSIGNMENT_STRENGTH = 10.0
"""The number of stories by which the label frequencies of a voter's stories are shrunk to the overall ones."""

_FULL, _SYMMETRIC = range(2)


@dataclass(slots=True)
class MixedVoteLikelihood(VoteLikelihood):
    """`base_rate` is the long-run label prior. `log_likelihood` includes any recent shift away from it."""

    components: tuple[VoteLikelihood, ...] = ()
    """The results of the full model and of the symmetric one."""


class ConfusionMixture:
    """Bayesian model averaging of full confusion matrices and one accuracy per voter, by the votes' likelihood.

    While nearly all stories have one label, full matrices are not identifiable: EM splits that label in two, and
    overrules the majority. The symmetric model explains those votes equally well with a sharper posterior, so the
    entropy penalty gives it the weight. The label prior is averaged in the same way, between the long-run and the
    recent frequencies.
    """

    def __init__(self, label_count: int, tie_break_index: int) -> None:
        self.full = ConfusionModel(label_count, tie_break_index, is_robust=True)
        self.symmetric = ConfusionModel(label_count, tie_break_index, symmetric=True)
        self._full_log_odds = PRIOR_LOG_ODDS
        self._recent = np.column_stack([np.zeros((2, label_count)), np.full(2, SHIFT_RATE)])
        """For each model: the recent count of each label, and then the weight of those counts in the prior."""

    def compute_likelihood(self, votes: VoteArrays) -> MixedVoteLikelihood:
        """Return the likelihood of `votes` and the posterior, averaged over both models."""
        full = self.full.compute_likelihood(votes)
        self.symmetric.copier_clusters = self.full.copier_clusters
        symmetric = self.symmetric.compute_likelihood(votes)
        _add_assignment_prior(
            self.symmetric.counts, symmetric.voters, symmetric.base_rate, symmetric.log_likelihood, symmetric.posterior
        )
        mixed = np.empty((3, len(full.base_rate)))
        models = full.base_rate, full.log_likelihood, symmetric.base_rate, symmetric.log_likelihood
        _mix_models(self._full_log_odds, self._recent, *models, len(votes.voters) > 0, mixed)
        return MixedVoteLikelihood(
            full.voters, full.labels, full.weights, mixed[0], mixed[1], mixed[2], -1, (full, symmetric)
        )

    def update_from_votes(self, likelihood: MixedVoteLikelihood) -> None:
        """Count the story of `likelihood` in both models, and update their weights."""
        if not len(likelihood.voters):
            return
        full, symmetric = likelihood.components
        full_score = _update_recent_counts(self._recent[_FULL], full.base_rate, full.log_likelihood)
        symmetric_score = _update_recent_counts(self._recent[_SYMMETRIC], symmetric.base_rate, symmetric.log_likelihood)
        if len(likelihood.voters) >= MIN_IDENTIFYING_VOTES:
            self._add_log_odds(full_score - symmetric_score)
        self.full.update_from_votes(full)
        self.symmetric.update_from_votes(symmetric, is_fixed=len(likelihood.voters) < MIN_IDENTIFYING_VOTES)

    def update_from_outcome(self, likelihood: MixedVoteLikelihood, outcome: int) -> None:
        """Learn the `outcome` of the story of `likelihood` in both models, and update their weights."""
        full, symmetric = likelihood.components
        if len(likelihood.voters):
            self._add_log_odds(math.log((full.posterior[outcome] + 1e-300) / (symmetric.posterior[outcome] + 1e-300)))
        self.full.update_from_outcome(full, outcome)
        self.symmetric.update_from_outcome(symmetric, outcome)

    def _add_log_odds(self, change: float) -> None:
        self._full_log_odds = min(max(self._full_log_odds + change, -MAX_LOG_ODDS), MAX_LOG_ODDS)


@compile_kernel
def _add_assignment_prior(
    counts: Floats, voters: Ints, base_rate: Floats, log_likelihood: Floats, posterior: Floats
) -> None:
    """Shift `log_likelihood` and `posterior` from `base_rate` to the label frequencies of the `voters`' stories.

    Otherwise a team whose stories mostly have one label is better explained as biased towards that label.
    """
    label_count = len(base_rate)
    frequencies = np.zeros(label_count)
    for voter in voters:
        story_count = ASSIGNMENT_STRENGTH
        for label in range(label_count):
            story_count += counts[voter, label, label_count]
        for label in range(label_count):
            label_total = counts[voter, label, label_count] + ASSIGNMENT_STRENGTH * base_rate[label]
            frequencies[label] += round_to_grid(label_total / story_count)
    for label in range(label_count if len(voters) else 0):
        log_likelihood[label] += np.log(frequencies[label] / len(voters) / base_rate[label])
        posterior[label] *= frequencies[label] / base_rate[label]
    normalize_row(posterior)


@compile_kernel
def _fill_posterior(
    recent: Floats, base_rate: Floats, log_likelihood: Floats, posterior: Floats
) -> tuple[float, float]:
    """Write one model's `posterior`. Return the votes' log-likelihood, and the posterior weight of `recent`."""
    label_count, maximum, recent_total = len(base_rate), log_likelihood[0], 1.0
    for label in range(label_count):
        maximum, recent_total = max(maximum, log_likelihood[label]), recent_total + recent[label]
    total = recent_sum = 0.0
    for label in range(label_count):
        likelihood = np.exp(log_likelihood[label] - maximum)
        recent_term = recent[label_count] * (recent[label] + 1 / label_count) / recent_total * likelihood
        posterior[label] = (1 - recent[label_count]) * base_rate[label] * likelihood + recent_term
        total, recent_sum = total + posterior[label], recent_sum + recent_term
    for label in range(label_count):
        posterior[label] /= total
    return maximum + np.log(total), recent_sum / total


@compile_kernel
def _mix_models(
    log_odds: float,
    recent: Floats,
    full_base: Floats,
    full_log_likelihood: Floats,
    symmetric_base: Floats,
    symmetric_log_likelihood: Floats,
    has_votes: bool,
    mixed: Floats,
) -> None:
    """Write the base rate, the log-likelihood and the posterior into the rows of `mixed`."""
    base_rate, log_likelihood, posterior = mixed[0], mixed[1], mixed[2]
    full = _fill_posterior(recent[_FULL], full_base, full_log_likelihood, posterior)[0]
    symmetric = _fill_posterior(recent[_SYMMETRIC], symmetric_base, symmetric_log_likelihood, log_likelihood)[0]
    prior_weight, weight = 1 / (1 + np.exp(-log_odds)), 1 / (1 + np.exp(symmetric - full - log_odds))
    for label in range(len(base_rate)):
        base_rate[label] = prior_weight * full_base[label] + (1 - prior_weight) * symmetric_base[label]
        average = weight * posterior[label] + (1 - weight) * log_likelihood[label]
        posterior[label] = average if has_votes else base_rate[label]
        log_likelihood[label] = np.log(max(posterior[label], 1e-300) / base_rate[label])


@compile_kernel
def _update_recent_counts(recent: Floats, base_rate: Floats, log_likelihood: Floats) -> float:
    """Add one story to a model's `recent` counts, and return the model's score on it."""
    posterior = np.empty(len(base_rate))
    score, weight = _fill_posterior(recent, base_rate, log_likelihood, posterior)
    for label in range(len(base_rate)):
        recent[label] = round_to_grid(RECENT_DECAY * recent[label] + posterior[label])
        score += ENTROPY_PENALTY * posterior[label] * np.log(posterior[label] + 1e-300)
    recent[len(base_rate)] = SHIFT_RATE + (1 - 2 * SHIFT_RATE) * weight
    return score
