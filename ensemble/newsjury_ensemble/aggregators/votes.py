"""One story's votes as arrays, and the encoding of named votes into them."""

import struct
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.evidence.base import Votes
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings.project import ProjectSettings
from newsjury_ensemble.votes import parse_vote

CROWD_GROUP = "crowd"

VoteInput = str | float | Mapping[str, float]
"""A label, the probability of the positive label, or a probability for each label."""


@dataclass(frozen=True)
class Vote:
    """One vote with its metadata, which `Panel`, `Jury` and `BestCrowd` use.

    `opinion` is a label, the positive label's probability, or a probability per label. `group` names the voter's group,
    `program` is true unless the voter is a person, and `seconds` is the response time.
    """

    opinion: VoteInput
    group: str = CROWD_GROUP
    program: bool = False
    seconds: float | None = None


VotesByVoter = Mapping[str, VoteInput | Vote | None]
"""Votes by voter's name. None, or no entry, is an abstention."""
ModelVotes = Mapping[str, VoteInput | None] | None
"""The text models' votes, by name."""


@dataclass(slots=True)
class VoteArrays:
    """One story's votes. All fields but `models` and `capacity` have one entry per vote. A voter appears once."""

    voters: Ints
    probabilities: Floats
    is_soft: Flags
    groups: Ints
    is_program: Flags
    seconds: Floats
    models: Floats
    """The text models by labels, with a row of NaN for one that abstains."""
    capacity: int
    """Greater than every voter, group and model index. It sizes arrays, and never enters a forecast."""

    def take(self, rows: slice | Flags | Ints) -> "VoteArrays":
        """Return the votes at `rows`, with all models."""
        return VoteArrays(
            self.voters[rows],
            self.probabilities[rows],
            self.is_soft[rows],
            self.groups[rows],
            self.is_program[rows],
            self.seconds[rows],
            self.models,
            self.capacity,
        )

    def sort_programs_first(self) -> "VoteArrays":
        """Return the programs' votes and then the people's, each in their current order."""
        return self.take(np.argsort(~self.is_program, kind="stable")) if self.is_program.any() else self

    def get_cast_rows(self) -> list[int]:
        """Return the rows of the votes, and after them those of the models that did not abstain."""
        vote_count = len(self.voters)
        return [*range(vote_count), *(vote_count + np.flatnonzero(~np.isnan(self.models[:, 0]))).tolist()]

    def drop_vote(self, row: int) -> "VoteArrays":
        """Return a copy without the vote at `row`. Rows past the votes index the models."""
        if row < len(self.voters):
            return self.take(np.arange(len(self.voters)) != row)
        models = self.models.copy()
        models[row - len(self.voters)] = np.nan
        return replace(self, models=models)


class NameIndex(dict[str, int]):
    """Assigns the next index to each new name."""

    def __missing__(self, name: str) -> int:
        self[name] = index = len(self)
        return index


class IndexRegistry:
    """The labels, and the indexes of voters, groups and models."""

    def __init__(self, labels: Sequence[str], positive: str | None = None) -> None:
        if not labels:
            raise InputError("`labels` is empty. Name at least two.")
        question = ProjectSettings(labels=labels, positive=positive)
        self.labels = question.labels
        self.positive = question.positive_label
        self.tie_break_index = self.labels.index(self.positive) if self.positive else 0
        """The index of the label that wins ties."""
        self.voters, self.groups, self.models = NameIndex(), NameIndex({CROWD_GROUP: 0}), NameIndex()
        self._label_indexes = {label: index for index, label in enumerate(self.labels)}
        self._one_hot = np.eye(len(self.labels))
        self._voter_cache: dict[str, int] = {}
        """A subset of `voters`, because a plain dict is faster to read than its subclass."""

    def get_label_index(self, label: str) -> int:
        """Return the index of `label`, or raise `InputError` if it is unknown."""
        if label not in self._label_indexes:
            raise InputError(f"{label!r} is not one of the labels: {', '.join(self.labels)}.")
        return self._label_indexes[label]

    def encode_votes(self, votes: VotesByVoter, models: ModelVotes = None) -> VoteArrays:
        """Return `votes` and `models` as arrays. New voters, groups and models get the next index."""
        try:
            # Fast path: most stories have only label votes, which need no per-vote validation.
            label_indexes = _look_up_indexes(self._label_indexes, votes.values())
        except (KeyError, TypeError):
            return self._encode_mixed_votes(votes, models)
        try:
            voters = _look_up_indexes(self._voter_cache, votes)
        except KeyError:
            self._voter_cache.update({name: self.voters[name] for name in votes})
            voters = _look_up_indexes(self._voter_cache, votes)
        no_flags, groups, seconds = _get_default_metadata(len(voters))
        rows = self._one_hot.take(label_indexes, axis=0)
        return VoteArrays(voters, rows, no_flags, groups, no_flags, seconds, self._encode_models(models), self.capacity)

    def encode_table(self, votes: Votes, models: ModelVotes = None) -> VoteArrays:
        """Like `encode_votes`, for `votes` that are validated arrays on this registry's labels."""
        # One layout and dtype for each array, or the kernels would be compiled again for every other.
        return VoteArrays(
            np.array([self.voters[name] for name in votes.voters], dtype=np.int64)[votes.voter],
            np.array(votes.probabilities, dtype=float, order="C"),
            np.array(votes.is_soft),
            np.array([self.groups[name] for name in votes.groups], dtype=np.int64)[votes.group],
            votes.is_program,
            np.array(votes.seconds, dtype=float),
            self._encode_models(models),
            self.capacity,
        )

    @property
    def capacity(self) -> int:
        return max(len(self.voters), len(self.groups), len(self.models))

    def _encode_mixed_votes(self, votes: VotesByVoter, models: ModelVotes) -> VoteArrays:
        present = {
            name: vote if isinstance(vote, Vote) else Vote(vote) for name, vote in votes.items() if vote is not None
        }
        rows = [self._encode_vote(name, vote.opinion) for name, vote in present.items()]
        return VoteArrays(
            np.array([self.voters[name] for name in present], dtype=np.int64),
            np.array(rows, dtype=float).reshape(len(present), len(self.labels)),
            np.array([not isinstance(vote.opinion, str) for vote in present.values()], dtype=bool),
            np.array([self.groups[vote.group] for vote in present.values()], dtype=np.int64),
            np.array([vote.program for vote in present.values()], dtype=bool),
            np.array([vote.seconds for vote in present.values()], dtype=float),
            self._encode_models(models),
            self.capacity,
        )

    def _encode_models(self, models: ModelVotes) -> Floats:
        if not models and not self.models:
            return self._one_hot[:0]
        present = {name: vote for name, vote in (models or {}).items() if vote is not None}
        rows_by_model = {self.models[name]: self._encode_vote(name, vote) for name, vote in present.items()}
        rows = np.full((len(self.models), len(self.labels)), np.nan)
        for index, row in rows_by_model.items():
            rows[index] = row
        return rows

    def _encode_vote(self, voter: str, opinion: VoteInput) -> list[float]:
        try:
            return parse_vote(opinion, self.labels, self.positive)
        except InputError as error:
            raise InputError(f"{voter}: {error}") from None


def _look_up_indexes(table: dict[str, int], keys: Collection[Any]) -> Ints:
    """Return the value in `table` of each of `keys`. Faster than a comprehension; every live vote takes this path."""
    if len(keys) < 2:
        return np.array([table[key] for key in keys], dtype=np.int64)
    indexes = np.empty(len(keys), dtype=np.int64)
    struct.pack_into(f"{len(keys)}q", indexes.data, 0, *itemgetter(*keys)(table))
    return indexes


@lru_cache(maxsize=256)
def _get_default_metadata(count: int) -> tuple[Flags, Ints, Floats]:
    """Return `is_program`, `groups` and `seconds` for `count` votes without metadata. Callers must not modify them."""
    return np.zeros(count, dtype=bool), np.zeros(count, dtype=np.int64), np.full(count, np.nan)
