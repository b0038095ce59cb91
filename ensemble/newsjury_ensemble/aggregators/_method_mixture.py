"""Several methods of combining one set of votes, mixed by their Brier scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from newsjury_ensemble.aggregators import _jury_features as features
from newsjury_ensemble.aggregators._confusion_mixture import ConfusionMixture, MixedVoteLikelihood
from newsjury_ensemble.aggregators._confusion_model import ConfusionModel, VoteLikelihood
from newsjury_ensemble.aggregators._hedge import Blend, Hedge
from newsjury_ensemble.aggregators._kernels import compile_kernel, round_to_grid, softmax_row
from newsjury_ensemble.aggregators._online_regression import Features, OnlineLogisticRegression
from newsjury_ensemble.aggregators.base import PredictionState
from newsjury_ensemble.aggregators.votes import VoteArrays
from newsjury_ensemble.arrays import Floats

METHODS = {
    "regression": 0.5,
    "reliability": 0.3,
    "mean vote": 0.05,
    "single voters": 0.12,
    "text": 0.02,
    "base rate": 0.01,
}
"""The prior weight of each method."""
BLEND_PRIOR = 0.5
"""The prior weight of the learned blend of the methods. The methods themselves share the rest."""
_REGRESSION, _RELIABILITY, _MEAN, _SINGLE, _TEXT, _BASE, _BLEND = range(len(METHODS) + 1)
_ALL_METHODS = np.arange(_BLEND + 1)


@dataclass(slots=True)
class MethodState(PredictionState):
    """The forecasts and features of one story."""

    forecasts: Floats
    """The forecast of each of the `METHODS`, and of their blend."""
    likelihood: MixedVoteLikelihood
    text_features: Features | None
    vote_features: Features | None
    rounded: VoteLikelihood | None = None
    """Of the probability votes, each rounded to its most likely label."""


class MethodMixture:
    """Learns the best average of the `METHODS`, and mixes it with them by exponential weights."""

    def __init__(self, label_count: int, tie_break_index: int) -> None:
        self.confusion_mixture = ConfusionMixture(label_count, tie_break_index)
        self._rounded = ConfusionModel(label_count, tie_break_index)
        self._text = OnlineLogisticRegression(label_count, features.TEXT_PRIORS)
        self._regression = OnlineLogisticRegression(label_count, features.VOTE_PRIORS)
        self._voter_weights, self._blend = Hedge(rate=1.0), Blend(list(METHODS.values()))
        self._method_weights = Hedge([*((1 - BLEND_PRIOR) * prior for prior in METHODS.values()), BLEND_PRIOR])
        self._capacity = 0

    def predict_arrays(self, votes: VoteArrays, adjust_prior: Callable[[Floats], None] | None = None) -> MethodState:
        """Return the forecast for `votes`. `adjust_prior` changes, in place, the probabilities that they start from."""
        if votes.capacity > self._capacity:
            self._capacity = votes.capacity
            self._text.ensure_capacity(votes.capacity)
            self._regression.ensure_capacity(2 * votes.capacity)
            self._voter_weights.ensure_capacity(votes.capacity)
        soft_count = np.count_nonzero(votes.is_soft)
        label_votes = votes.take(~votes.is_soft) if soft_count else votes
        likelihood = self.confusion_mixture.compute_likelihood(label_votes)
        forecasts = np.empty((len(_ALL_METHODS), len(likelihood.base_rate)))
        forecasts[_TEXT:] = likelihood.base_rate
        text_features = features.build_model_features(votes.models, likelihood.base_rate) if len(votes.models) else None
        if text_features:
            self._text.predict(text_features, forecasts[_TEXT])
        if adjust_prior:
            adjust_prior(forecasts[_TEXT])
        if len(votes.voters):
            vote_features = features.build_vote_features(
                votes, likelihood, forecasts[_TEXT], forecasts[_RELIABILITY], forecasts[_MEAN]
            )
            self._regression.predict(vote_features, forecasts[_REGRESSION])
            self._voter_weights.mix_votes(votes.voters, votes.probabilities, forecasts[_SINGLE])
        else:
            vote_features, forecasts[:_TEXT] = None, forecasts[_TEXT]
        rounded = None
        if soft_count > 2:
            # The mean of forecasters who know different things is underconfident, and keeps their biases.
            soft_votes = votes.take(votes.is_soft)
            rounded = self._rounded.compute_likelihood(soft_votes)
            inputs = soft_votes.probabilities, rounded.posterior, likelihood.log_likelihood
            _mix_by_dispersion(*inputs, forecasts[_RELIABILITY])
        mixed = np.empty(len(likelihood.base_rate))
        self._blend.mix_votes(forecasts, forecasts[_BLEND])
        self._method_weights.mix_votes(_ALL_METHODS, forecasts, mixed)
        return MethodState(votes, mixed, forecasts, likelihood, text_features, vote_features, rounded)

    def update_from_votes(self, state: MethodState) -> None:
        """Count the votes of `state` in the confusion models."""
        self.confusion_mixture.update_from_votes(state.likelihood)
        if state.rounded:
            self._rounded.update_from_votes(state.rounded)

    def update_from_outcome(self, state: MethodState, outcome: int) -> None:
        """Update every method and the weights on them with the `outcome` of `state`."""
        self.confusion_mixture.update_from_outcome(state.likelihood, outcome)
        if state.rounded:
            self._rounded.update_from_outcome(state.rounded, outcome)
        if state.text_features:
            self._text.update_weights(state.text_features, outcome)
        if state.vote_features:
            self._regression.update_weights(state.vote_features, outcome)
            self._voter_weights.update_weights(state.votes.voters, state.votes.probabilities, outcome)
        self._blend.update_weights(state.forecasts, state.forecasts[_BLEND], outcome)
        self._method_weights.update_weights(_ALL_METHODS, state.forecasts, outcome)

    def get_weights(self) -> Floats:
        """Return the current weight of each of the `METHODS`, directly and through the blend."""
        top, blend = np.exp(self._method_weights.log_weights), np.exp(self._blend.log_weights)
        weights: Floats = (top[:_BLEND] + top[_BLEND] * blend / blend.sum()) / top.sum()
        return weights


@compile_kernel
def _mix_by_dispersion(votes: Floats, rounded_posterior: Floats, log_likelihood: Floats, posterior: Floats) -> None:
    """Mix `rounded_posterior`, from Dawid-Skene on the probability `votes`, into `posterior`.

    Its weight is the standard deviation of `votes` over that of label votes with the same mean.
    """
    variance = max_variance = 0.0
    scores = np.empty(len(rounded_posterior))
    for label in range(len(rounded_posterior)):
        total = square_total = 0.0
        for row in range(len(votes)):
            total += round_to_grid(votes[row, label])
            square_total += round_to_grid(votes[row, label] ** 2)
        mean = total / len(votes)
        variance, max_variance = variance + square_total / len(votes) - mean**2, max_variance + mean - mean**2
        scores[label] = np.log(rounded_posterior[label] + 1e-300) + log_likelihood[label]
    softmax_row(scores)
    weight = min(np.sqrt(max(variance, 0.0) / max(max_variance, 1e-9)), 1.0)
    for label in range(len(rounded_posterior)):
        posterior[label] += weight * (scores[label] - posterior[label])
