"""The majority vote of the more accurate half of the crowd."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from newsjury_ensemble.aggregators._kernels import argmax_row, compile_kernel, grow_array, normalize_row, round_to_grid
from newsjury_ensemble.aggregators.base import Aggregator, PredictionState
from newsjury_ensemble.aggregators.votes import VoteArrays
from newsjury_ensemble.arrays import Flags, Floats, Ints

MIN_VOTES = 2
_VOTES, _ERRORS, _TOO_FAST = range(3)


@dataclass(slots=True)
class BestCrowdState(PredictionState):
    is_member: Flags
    """Which votes came from the best crowd."""
    member_count: int


class BestCrowd(Aggregator[BestCrowdState]):
    """The majority vote of the people in the group `crowd` whose error rate so far is below the median.

    It excludes voters with fewer than two resolved votes, and voters who mostly respond in under `least_seconds`.
    """

    def __init__(self, labels: Sequence[str], positive: str | None = None, *, least_seconds: float = 1.0) -> None:
        super().__init__(labels, positive)
        self.least_seconds = least_seconds
        self._is_frozen = False
        self._records = np.zeros((0, 3))
        self._error_rates = np.zeros(0)
        """Infinite for excluded voters."""
        self._median = 0.0
        self._median_countdown = 0

    def predict_arrays(self, votes: VoteArrays) -> BestCrowdState:
        if votes.capacity > len(self._error_rates):
            self._records = grow_array(self._records, votes.capacity)
            self._error_rates = grow_array(self._error_rates, votes.capacity, np.inf)
        mean, is_member = np.zeros(len(self.registry.labels)), np.zeros(len(votes.voters), dtype=bool)
        arrays = votes.voters, votes.probabilities, votes.groups, votes.is_program
        member_count = _average_members(self._error_rates, self._median, *arrays, is_member, mean)
        return BestCrowdState(votes, mean, is_member, member_count)

    def update_from_outcome(self, state: BestCrowdState, outcome: int, return_value: float) -> None:
        votes = state.votes
        if self._is_frozen or not len(votes.voters):
            return
        arrays = votes.voters, votes.probabilities, votes.groups, votes.is_program, votes.seconds
        options = self.least_seconds, self.registry.tie_break_index
        _update_records(self._records, self._error_rates, *arrays, *options, outcome)
        self._median_countdown -= 1
        if self._median_countdown < 0:
            self._update_median()

    def freeze_members(self) -> None:
        self._update_median()
        self._is_frozen = True

    def get_voter_records(self) -> list[tuple[str, int, float, bool]]:
        """Return the name, vote count, error rate and membership of each crowd voter with a resolved vote."""
        is_member = (self._error_rates < self._median).tolist()
        rows = zip(self.registry.voters, self._records.tolist(), is_member, strict=False)
        return [(name, int(count), errors / count, member) for name, (count, errors, _), member in rows if count]

    def get_vote_weights(self, state: BestCrowdState) -> Floats:
        return np.concatenate([state.is_member, np.zeros(len(state.votes.models))])

    def _update_median(self) -> None:
        sorted_rates = np.sort(self._error_rates)
        count = int(sorted_rates.searchsorted(np.inf))
        self._median = float(sorted_rates[(count - 1) // 2] + sorted_rates[count // 2]) / 2 if count else 0.0
        # One outcome hardly moves the median of hundreds, so a large crowd is ranked less often.
        self._median_countdown = count // 100


@compile_kernel
def _average_members(
    error_rates: Floats,
    median: float,
    voters: Ints,
    votes: Floats,
    groups: Ints,
    is_program: Flags,
    is_member: Flags,
    mean: Floats,
) -> int:
    count = 0
    for row in range(len(voters)):
        if groups[row] == 0 and not is_program[row] and error_rates[voters[row]] < median:
            is_member[row] = True
            count += 1
            for label in range(len(mean)):
                mean[label] += round_to_grid(votes[row, label])
    normalize_row(mean)
    return count


@compile_kernel
def _update_records(
    records: Floats,
    error_rates: Floats,
    voters: Ints,
    votes: Floats,
    groups: Ints,
    is_program: Flags,
    seconds: Floats,
    least_seconds: float,
    tie_break_index: int,
    outcome: int,
) -> None:
    for row in range(len(voters)):
        if groups[row] == 0 and not is_program[row]:
            record = records[voters[row]]
            record[_VOTES] += 1
            record[_ERRORS] += argmax_row(votes[row], tie_break_index) != outcome
            record[_TOO_FAST] += seconds[row] < least_seconds
            is_eligible = record[_VOTES] >= MIN_VOTES and 2 * record[_TOO_FAST] <= record[_VOTES]
            error_rates[voters[row]] = record[_ERRORS] / record[_VOTES] if is_eligible else np.inf
