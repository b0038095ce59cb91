"""The base class of all aggregators, and the types that it returns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar
from uuid import UUID, uuid4

import numpy as np

from newsjury_ensemble.aggregators._kernels import argmax_row
from newsjury_ensemble.aggregators.votes import IndexRegistry, ModelVotes, VoteArrays, VotesByVoter
from newsjury_ensemble.arrays import Flags, Floats
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings.jury import JurySettings
from newsjury_ensemble.stopping import PILOT_PERSON_COUNT, Router


@dataclass(slots=True)
class PredictionState:
    """An aggregator's output for one story. Subclasses add what learning from the outcome requires."""

    votes: VoteArrays
    probabilities: Floats
    """NaN for an abstention."""


StateT = TypeVar("StateT", bound=PredictionState)


@dataclass(slots=True)
class Prediction(Generic[StateT]):
    """One story's forecast. Keep it (it can be pickled), and pass it to `learn` when the outcome is known."""

    label: str | None
    """None for an abstention."""
    probabilities: dict[str, float]
    """Empty for an abstention."""
    state: StateT
    prediction_id: tuple[UUID, int] | None = None
    """The aggregator's identity and its prediction count. None for a preview, or once learned."""

    @property
    def confidence(self) -> float:
        return max(self.probabilities.values(), default=0.0)


@dataclass(frozen=True)
class VoteContribution:
    """One vote's contribution to a forecast."""

    voter: str
    label: str
    probability: float
    """The probability that the voter gave to `label`."""
    weight: float
    """The vote's fraction of the total weight."""
    effect: float
    """How much less likely the forecast's label would be without this vote."""


class Aggregator(ABC, Generic[StateT]):
    """Combine the votes on one story after another, and learn from outcomes that arrive in any order, or never.

    Voters may be absent or new. An aggregator stores nothing per open story, so its size is bounded. `predict`,
    `preview`, `explain` and `learn` take names. `predict_arrays`, `update_from_votes` and `update_from_outcome` are the
    same steps on arrays.
    """

    def __init__(self, labels: Sequence[str], positive: str | None = None) -> None:
        self.registry = IndexRegistry(labels, positive)
        self._identity, self._prediction_count = uuid4(), 0

    @abstractmethod
    def predict_arrays(self, votes: VoteArrays) -> StateT:
        """Return the forecast for `votes`, without changing any state that a later forecast depends on."""

    def update_from_votes(self, state: StateT) -> None:
        """Learn from the votes of the story that `state` was predicted for."""

    def update_from_outcome(self, state: StateT, outcome: int, return_value: float) -> None:
        """Learn the label index `outcome` and the `return_value` (NaN if none) of a story whose votes were learned."""

    def get_vote_weights(self, state: StateT) -> Floats | None:
        """Return the weight of each vote and then each model in `state`, or None without explicit weights."""
        return None

    def get_unchecked_mask(self, votes: VoteArrays) -> Flags:
        """Return which `votes` come from programs that have not been checked against people or outcomes."""
        return votes.is_program

    def freeze_members(self) -> None:
        """Keep the best crowd's members fixed from now on, as `holdout` does after its training period."""

    def get_confidence(self, state: StateT, settings: JurySettings) -> float:
        """Return the confidence in `state` that routing compares with the `route_confidence` of `settings`.

        That is its top probability without unchecked programs, or 0 while such a program's pilot needs more votes.
        """
        votes = state.votes
        if votes.is_program.any() and (is_unchecked := self.get_unchecked_mask(votes)).any():
            if np.count_nonzero(~votes.is_program) < max(PILOT_PERSON_COUNT, settings.route_minimum):
                return 0.0
            state = self.predict_arrays(votes.take(~is_unchecked))
        return float(max(state.probabilities.tolist()))

    def predict_until_confident(self, votes: VoteArrays, router: Router) -> StateT:
        """Return the forecast from the programs' `votes`, and the shortest prefix of people's at which `router` stops.

        The rest is never read.
        """
        votes, vote_count = votes.sort_programs_first(), len(votes.voters)
        min_count = max(router.settings.route_minimum, int(np.count_nonzero(votes.is_program)))
        for used_count in range(min(min_count, vote_count), vote_count + 1):
            state = self.predict_arrays(votes.take(slice(used_count)))
            if router.can_stop(self.get_confidence(state, router.settings), used_count):
                break
        return state

    def preview(self, votes: VotesByVoter, models: ModelVotes = None) -> Prediction[StateT]:
        """Return the forecast that `predict` would give for `votes` and `models`, without learning from them."""
        return self.build_prediction(self.predict_arrays(self.registry.encode_votes(votes, models)))

    def predict(self, votes: VotesByVoter, models: ModelVotes = None) -> Prediction[StateT]:
        """Return the forecast for a story whose voting has closed, and learn from its votes. Call it once per story.

        `votes` maps voter names to votes, and `models` maps text models' names to their votes.
        """
        state = self.predict_arrays(self.registry.encode_votes(votes, models))
        self.update_from_votes(state)
        return self.register_prediction(state)

    def learn(self, answer: Prediction[StateT], outcome: str, change: float | None = None) -> None:
        """Learn the true label `outcome` of the story that `predict` returned `answer` for, and its return `change`.

        Raises `InputError` if `answer` was learned before, or does not come from this aggregator's `predict`.
        """
        if change is not None and math.isinf(change):
            raise InputError(f"The return `change` must be finite, not {change}.")
        identity, count = answer.prediction_id or (None, 0)
        if identity != self._identity or count > self._prediction_count:
            raise InputError(
                "This prediction awaits no outcome here. Pass each result of predict() to learn() once, on the "
                "aggregator that returned it or on a copy saved afterwards."
            )
        return_value = math.nan if change is None else float(change)
        self.update_from_outcome(answer.state, self.registry.get_label_index(outcome), return_value)
        answer.prediction_id = None

    def register_prediction(self, state: StateT) -> Prediction[StateT]:
        """Return a prediction that `learn` accepts, for a `state` that was passed to `update_from_votes`."""
        prediction = self.build_prediction(state)
        self._prediction_count += 1
        prediction.prediction_id = self._identity, self._prediction_count
        return prediction

    def build_prediction(self, state: StateT) -> Prediction[StateT]:
        """Return the label and the named probabilities of `state`."""
        labels, probabilities = self.registry.labels, state.probabilities.tolist()
        if math.isnan(probabilities[0]):
            return Prediction(None, {}, state)
        label = labels[argmax_row(state.probabilities, self.registry.tie_break_index)]
        return Prediction(label, dict(zip(labels, probabilities, strict=True)), state)

    def explain(self, votes: VotesByVoter, models: ModelVotes = None) -> list[VoteContribution]:
        """Return each vote's contribution to the forecast for `votes` and `models`, by descending weight."""
        return self.explain_arrays(self.registry.encode_votes(votes, models))

    def explain_arrays(self, votes: VoteArrays) -> list[VoteContribution]:
        """Return the result of `explain` for encoded `votes`."""
        state, voters = self.predict_arrays(votes), list(self.registry.voters)
        all_names = [*(voters[index] for index in votes.voters), *self.registry.models]
        rows = votes.get_cast_rows()
        omitted = np.array([self.predict_arrays(votes.drop_vote(row)).probabilities for row in rows])
        vote_weights = self.get_vote_weights(state)
        weights = None if vote_weights is None else vote_weights[rows]
        names, probabilities = [all_names[row] for row in rows], np.concatenate([votes.probabilities, votes.models])
        return compute_contributions(self.registry, state.probabilities, names, probabilities[rows], omitted, weights)


def compute_contributions(
    registry: IndexRegistry, forecast: Floats, names: list[str], votes: Floats, omitted: Floats, weights: Floats | None
) -> list[VoteContribution]:
    """Return the contribution of each of `votes` to `forecast`, by descending weight.

    `omitted` holds the forecast without each vote. Without `weights`, a vote's weight is its shift of the log-odds.
    """
    if math.isnan(forecast[0]):
        return []
    label = argmax_row(forecast, registry.tie_break_index)
    baselines = np.nan_to_num([baseline[label] for baseline in omitted], nan=1 / len(forecast))
    weights = np.abs(_compute_log_odds(forecast[label]) - _compute_log_odds(baselines)) if weights is None else weights
    contributions = []
    for name, vote, weight, baseline in zip(names, votes, weights / (weights.sum() or 1), baselines, strict=True):
        index, effect = argmax_row(vote, registry.tie_break_index), float(forecast[label] - baseline)
        contributions.append(VoteContribution(name, registry.labels[index], float(vote[index]), float(weight), effect))
    return sorted(contributions, key=lambda contribution: (-contribution.weight, contribution.voter))


def _compute_log_odds(probabilities: Floats) -> Floats:
    clipped = np.clip(probabilities, 1e-15, 1 - 1e-15)
    return np.log(clipped) - np.log1p(-clipped)
