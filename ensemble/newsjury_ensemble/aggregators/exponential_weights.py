"""Exponential weights on experts' rewards: `ExponentialWeights`, and a panel's `ew`, `ew-humans` and `ew-machines`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from newsjury_ensemble.aggregators._kernels import argmax_row, compile_kernel, grow_array, normalize_row, round_to_grid
from newsjury_ensemble.aggregators.base import Aggregator, PredictionState, VoteContribution, compute_contributions
from newsjury_ensemble.aggregators.best_crowd import BestCrowdState
from newsjury_ensemble.aggregators.votes import IndexRegistry, VoteArrays
from newsjury_ensemble.arrays import Flags, Floats, Ints

_VOTES, _HITS, _RETURNS = range(3)


class ExpertRewards:
    """Each expert's rewards, and the weights that follow from them: exp(rate * R / sqrt(n)).

    R is the summed return of following the expert over its n resolved votes, in units of the volatility of the returns
    known so far. A vote on an outcome without a return earns 1 or -1. An expert with no record gets the mean weight.
    """

    def __init__(self, rate: float, margin: float, tie_break_index: int) -> None:
        self.rate, self.margin, self.tie_break_index = float(rate), float(margin), tie_break_index
        self._records = np.zeros((0, 3))
        self._return_count, self._norm, self._volatility = 0, 0.0, math.inf

    def ensure_capacity(self, expert_count: int) -> None:
        """Allocate records for `expert_count` experts."""
        self._records = grow_array(self._records, expert_count)

    def get_weights(self, experts: Ints) -> Floats:
        """Return the normalized weights of `experts`."""
        weights = np.empty(len(experts))
        _fill_weights(self._records, self.rate, self._volatility, experts, weights)
        normalize_row(weights)
        return weights

    def mix_votes(self, experts: Ints, votes: Floats, out: Floats) -> None:
        """Write the weighted mean of `votes` into `out`: NaN if there are none, or within `margin` of an even split."""
        _mix_votes(self._records, self.rate, self._volatility, self.margin, experts, votes, out)

    def add_reward(self, experts: Ints, votes: Floats, outcome: int, return_value: float) -> None:
        """Reward `experts` for their `votes` on a story with this `outcome` and `return_value` (NaN if none)."""
        _add_rewards(self._records, experts, votes, self.tie_break_index, outcome, return_value)
        if not math.isnan(return_value):
            self._return_count, self._norm = self._return_count + 1, math.hypot(self._norm, return_value)
            self._volatility = self._norm / math.sqrt(self._return_count) or math.inf


@dataclass(slots=True)
class ExponentialWeightsState(PredictionState):
    experts: Ints
    expert_votes: Floats


class ExponentialWeights(Aggregator[ExponentialWeightsState]):
    """`ew` with every voter and model as an expert of its own. A `Panel` runs it on groups and models.

    >>> ew = ExponentialWeights(["up", "down"])
    >>> ew.learn(ew.predict({"ann": "up", "bob": "down"}), "down")
    >>> ew.predict({"ann": "up", "bob": "down"}).label
    'down'
    """

    def __init__(
        self, labels: Sequence[str], positive: str | None = None, *, rate: float = 1.0, margin: float = 0.0
    ) -> None:
        super().__init__(labels, positive)
        self.rewards = ExpertRewards(rate, margin, self.registry.tie_break_index)

    def predict_arrays(self, votes: VoteArrays) -> ExponentialWeightsState:
        # Voters have even indexes and models odd ones, so that either can join later.
        self.rewards.ensure_capacity(2 * votes.capacity)
        experts, expert_votes = votes.voters << 1, votes.probabilities
        if len(votes.models):
            models = np.flatnonzero(~np.isnan(votes.models[:, 0]))
            experts = np.concatenate([experts, 2 * models + 1])
            expert_votes = np.concatenate([expert_votes, votes.models[models]])
        mixed = np.empty(expert_votes.shape[1])
        self.rewards.mix_votes(experts, expert_votes, mixed)
        return ExponentialWeightsState(votes, mixed, experts, expert_votes)

    def update_from_outcome(self, state: ExponentialWeightsState, outcome: int, return_value: float) -> None:
        self.rewards.add_reward(state.experts, state.expert_votes, outcome, return_value)

    def get_vote_weights(self, state: ExponentialWeightsState) -> Floats:
        votes = state.votes
        weights = np.concatenate([np.ones(len(votes.voters)), ~np.isnan(votes.models[:, 0])])
        weights[weights > 0] = self.rewards.get_weights(state.experts)
        return weights


@compile_kernel
def _fill_weights(records: Floats, rate: float, volatility: float, experts: Ints, weights: Floats) -> None:
    max_score = -np.inf
    for row in range(len(experts)):
        expert = experts[row]
        if records[expert, _VOTES]:
            reward = records[expert, _HITS] + records[expert, _RETURNS] / volatility
            weights[row] = rate * reward / np.sqrt(records[expert, _VOTES])
            max_score = max(max_score, weights[row])
    total, rated_count = 0.0, 0
    for row in range(len(experts)):
        if records[experts[row], _VOTES]:
            weights[row] = np.exp(weights[row] - max_score)
            total, rated_count = total + round_to_grid(weights[row]), rated_count + 1
    for row in range(len(experts)):
        if not records[experts[row], _VOTES]:
            weights[row] = total / rated_count if rated_count else 1.0


@compile_kernel
def _mix_votes(
    records: Floats, rate: float, volatility: float, margin: float, experts: Ints, votes: Floats, mixed: Floats
) -> None:
    weights = np.empty(len(experts))
    _fill_weights(records, rate, volatility, experts, weights)
    for label in range(len(mixed)):
        total = 0.0
        for row in range(len(experts)):
            total += round_to_grid(weights[row] * votes[row, label])
        mixed[label] = total
    normalize_row(mixed)
    largest = runner_up = 0.0
    for probability in mixed:
        largest, runner_up = max(largest, probability), max(runner_up, min(largest, probability))
    if margin and largest - runner_up < 2 * margin:
        for label in range(len(mixed)):
            mixed[label] = np.nan


@compile_kernel
def _add_rewards(
    records: Floats, experts: Ints, votes: Floats, tie_break_index: int, outcome: int, return_value: float
) -> None:
    column, reward = (_HITS, 1.0) if np.isnan(return_value) else (_RETURNS, abs(return_value))
    for row in range(len(experts)):
        records[experts[row], _VOTES] += 1
        records[experts[row], column] += reward if argmax_row(votes[row], tie_break_index) == outcome else -reward


EXPERT_ENSEMBLES = ("ew", "ew-humans", "ew-machines")

# An expert's index is 3 * its group, model or voter index + its kind. The best crowd represents group 0.
_GROUP, _MODEL, _PROGRAM = range(3)


@dataclass(slots=True)
class ExpertState:
    """The experts that voted on a story, humans first."""

    experts: Ints
    votes: Floats
    vote_counts: tuple[int, int, int]
    """The number of cast votes that each ensemble used."""
    probabilities: Floats
    """Each ensemble's probabilities."""


class ExpertEnsembles:
    """The `EXPERT_ENSEMBLES` over the best crowd, the other groups and the machines. They share their rewards."""

    def __init__(self, registry: IndexRegistry, rate: float, margin: float) -> None:
        self.registry = registry
        self.rewards = ExpertRewards(rate, margin, registry.tie_break_index)
        self._has_voted = np.zeros(0, dtype=bool)

    def predict_arrays(self, votes: VoteArrays, best_crowd: BestCrowdState) -> ExpertState:
        """Return each ensemble's forecast for `votes`, in which `best_crowd` represents the crowd."""
        if 3 * votes.capacity > len(self._has_voted):
            self._has_voted = grow_array(self._has_voted, 3 * votes.capacity)
            self.rewards.ensure_capacity(len(self._has_voted))
        max_count, label_count = len(votes.voters) + len(votes.models), len(self.registry.labels)
        experts = np.empty(max_count, dtype=np.int64)
        expert_votes = np.zeros((max_count, label_count))
        mixed = np.empty((3, label_count))
        arrays = votes.voters, votes.probabilities, votes.is_soft, votes.groups, votes.is_program, votes.models
        human_count, count, person_count, program_count = _collect_experts(
            *arrays, best_crowd.is_member, self.registry.tie_break_index, experts, expert_votes
        )
        experts, expert_votes = experts[:count], expert_votes[:count]
        self.rewards.mix_votes(experts, expert_votes, mixed[0])
        if 0 < human_count < count:
            self.rewards.mix_votes(experts[:human_count], expert_votes[:human_count], mixed[1])
            self.rewards.mix_votes(experts[human_count:], expert_votes[human_count:], mixed[2])
        else:
            mixed[1 if human_count else 2], mixed[2 if human_count else 1] = mixed[0], np.nan
        return ExpertState(experts, expert_votes, (person_count + program_count, person_count, program_count), mixed)

    def update_from_votes(self, state: ExpertState) -> None:
        """Record which experts voted in `state`."""
        self._has_voted[state.experts] = True

    def update_from_outcome(self, state: ExpertState, outcome: int, return_value: float) -> None:
        """Reward the experts in `state` for `outcome` and `return_value`."""
        self.rewards.add_reward(state.experts, state.votes, outcome, return_value)

    def get_weights(self) -> dict[str, dict[str, float]]:
        """Return each ensemble's weight on each of its experts that has voted so far."""
        experts = np.flatnonzero(self._has_voted)
        subsets = {ensemble: experts[mask] for ensemble, mask in _get_ensemble_masks(experts).items()}
        return {
            ensemble: dict(zip(self.get_names(members), self.rewards.get_weights(members).tolist(), strict=True))
            for ensemble, members in subsets.items()
        }

    def explain_state(self, state: ExpertState, ensemble: str) -> list[VoteContribution]:
        """Return each expert's contribution to the forecast of `ensemble` in `state`."""
        mask = _get_ensemble_masks(state.experts)[ensemble]
        experts, votes = state.experts[mask], state.votes[mask]
        leave_one_out = np.empty(votes.shape)
        for row, out in enumerate(leave_one_out):
            self.rewards.mix_votes(np.delete(experts, row), np.delete(votes, row, axis=0), out)
        forecast = state.probabilities[EXPERT_ENSEMBLES.index(ensemble)]
        names, weights = self.get_names(experts), self.rewards.get_weights(experts)
        return compute_contributions(self.registry, forecast, names, votes, leave_one_out, weights)

    def get_names(self, experts: Ints) -> list[str]:
        """Return the voter names of the indexes `experts`."""
        groups = ["best-crowd", *(f"group:{name}" for name in list(self.registry.groups)[1:])]
        names_by_kind = groups, list(self.registry.models), list(self.registry.voters)
        return [names_by_kind[expert % 3][expert // 3] for expert in experts.tolist()]


def _get_ensemble_masks(experts: Ints) -> dict[str, Flags]:
    is_human = experts % 3 == _GROUP
    return dict(zip(EXPERT_ENSEMBLES, (is_human | ~is_human, is_human, ~is_human), strict=True))


@compile_kernel
def _collect_experts(
    voters: Ints,
    probabilities: Floats,
    is_soft: Flags,
    groups: Ints,
    is_program: Flags,
    models: Floats,
    is_member: Flags,
    tie_break_index: int,
    experts: Ints,
    votes: Floats,
) -> tuple[int, int, int, int]:
    """Fill `experts` and their `votes`. Return the numbers of human experts, all experts, people and programs."""
    label_count, count, person_count = votes.shape[1], 0, 0
    has_soft_vote = np.zeros(len(experts), dtype=np.bool_)
    for row in range(len(voters)):
        if not is_program[row] and (groups[row] or is_member[row]):
            index = 0
            while index < count and experts[index] != 3 * groups[row] + _GROUP:
                index += 1
            experts[index], count, person_count = 3 * groups[row] + _GROUP, max(count, index + 1), person_count + 1
            has_soft_vote[index] |= is_soft[row]
            for label in range(label_count):
                votes[index, label] += round_to_grid(probabilities[row, label])
    human_count = count
    for index in range(human_count):
        normalize_row(votes[index])
        # A group votes by majority, unless its members gave probabilities.
        if not has_soft_vote[index]:
            majority_label = argmax_row(votes[index], tie_break_index)
            for label in range(label_count):
                votes[index, label] = label == majority_label
    for row in range(len(voters)):
        if is_program[row]:
            experts[count] = 3 * voters[row] + _PROGRAM
            for label in range(label_count):
                votes[count, label] = probabilities[row, label]
            count += 1
    program_count = count - human_count
    for model in range(len(models)):
        if not np.isnan(models[model, 0]):
            experts[count] = 3 * model + _MODEL
            for label in range(label_count):
                votes[count, label] = models[model, label]
            count += 1
    return human_count, count, person_count, program_count
