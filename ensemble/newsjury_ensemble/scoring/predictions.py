"""Every voter's predictions for one target, joined with the outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.evidence.base import Votes
from newsjury_ensemble.evidence.signals import to_positions
from newsjury_ensemble.evidence.target import NO_LABEL, Target
from newsjury_ensemble.predictions import Forecast, argmax_rows
from newsjury_ensemble.run import Run
from newsjury_ensemble.scoring import vote_values
from newsjury_ensemble.voter_names import is_before_cutoff

COMPUTED_KINDS = ("group", "model", "ensemble")
MACHINE_KINDS = ("model", "program")


@dataclass(frozen=True)
class ScoredPredictions:
    """One entry per scored prediction, sorted by voter and then by story.

    Voters are indexed in name order, so no result depends on the order in which votes arrived.
    """

    target: Target
    is_scored: Flags
    """Per story: it has an outcome and is in the evaluation period."""
    voters: tuple[str, ...]
    kinds: tuple[str, ...]
    voter_index: Ints
    story_index: Ints
    predicted_labels: Ints
    probabilities: Floats
    probability_voters: frozenset[str] = frozenset()
    """The voters who are tested by the rank of their probabilities instead of by MCC."""
    rank_values: Floats | None = None
    """Entries by labels: what ranks the stories for each label, if that differs from `probabilities`."""
    vote_positions: Floats | None = None
    """Per entry, if `positions` do not follow from `probabilities`."""

    def get_rank_values(self, label_index: int) -> Floats:
        """Return, per entry, a number that is higher where the voter favours `label_index` more."""
        return (self.probabilities if self.rank_values is None else self.rank_values)[:, label_index]

    @property
    def signals(self) -> Floats:
        """Per entry, what `ic` ranks: the score as given, or else a number that rises with P(positive)."""
        return self.get_rank_values(self.target.positive_index or 0)

    @property
    def positions(self) -> Floats:
        """Per entry on a return target: 1 for long, -1 for short, and 0 for a neutral vote."""
        return to_positions(self.probabilities[:, 0] - 0.5) if self.vote_positions is None else self.vote_positions

    def get_entry_arrays(self) -> dict[str, Any]:
        """Return the fields that have one row per entry, by name."""
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "is_scored"}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    @cached_property
    def may_recall(self) -> Flags:
        """Per voter: whether these are a language model's votes on returns that it may remember."""
        return np.array([is_before_cutoff(name) for name in self.voters], dtype=bool)

    @cached_property
    def true_labels(self) -> Ints:
        return self.target.true_labels[self.story_index]

    @cached_property
    def is_correct(self) -> Flags:
        return np.equal(self.predicted_labels, self.true_labels)

    @cached_property
    def offsets(self) -> Ints:
        """Voter `v` has the entries `offsets[v]:offsets[v + 1]`."""
        return np.searchsorted(self.voter_index, np.arange(len(self.voters) + 1))

    @cached_property
    def counts(self) -> Ints:
        return np.diff(self.offsets)

    def select_stories(self, story_mask: Flags) -> "ScoredPredictions":
        """Return the predictions for the stories in `story_mask`."""
        return replace(
            self.select_rows(np.flatnonzero(story_mask[self.story_index])), is_scored=self.is_scored & story_mask
        )

    def select_voters(self, voter_indexes: Sequence[int]) -> "ScoredPredictions":
        """Return the predictions of the voters at `voter_indexes`, reindexed in that order."""
        row_ranges = [np.arange(self.offsets[index], self.offsets[index + 1]) for index in voter_indexes]
        return replace(
            self.select_rows(np.concatenate([np.empty(0, dtype=np.int64), *row_ranges])),
            voters=tuple(self.voters[index] for index in voter_indexes),
            kinds=tuple(self.kinds[index] for index in voter_indexes),
            voter_index=np.repeat(np.arange(len(voter_indexes)), self.counts[list(voter_indexes)]),
        )

    def select_names(self, *names: str) -> "ScoredPredictions":
        """Return the predictions of the voters in `names`, skipping unknown names."""
        return self.select_voters([self.voters.index(name) for name in names if name in self.voters])

    def get_rows(self, voter_index: int) -> slice:
        """Return the slice of entries of the voter at `voter_index`."""
        return slice(self.offsets[voter_index], self.offsets[voter_index + 1])

    def average_by_voter(self, values: Floats | Flags) -> Floats:
        """Return each voter's mean of `values`, which has one element per entry; NaN for a voter without entries."""
        return np.bincount(self.voter_index, values, len(self.voters)) / np.where(self.counts, self.counts, np.nan)

    def select_rows(self, rows: Ints) -> "ScoredPredictions":
        """Return the entries at `rows`."""
        # Indexing is several times slower than `take` on short rows.
        return replace(self, **{name: array.take(rows, axis=0) for name, array in self.get_entry_arrays().items()})


def has_probability_votes(votes: Votes) -> bool:
    """Return whether most votes are probabilities, both overall and among people's votes."""
    is_person = (np.array(votes.kinds, dtype=str) == "person")[votes.voter]
    return bool(2 * votes.is_soft.sum() > len(votes.is_soft) and 2 * votes.is_soft[is_person].sum() >= is_person.sum())


def has_score_votes(votes: Votes) -> bool:
    """Return whether most votes are scores."""
    return bool(2 * votes.is_score.sum() > len(votes.is_score))


def _find_probability_voters(votes: Votes, forecasts: list[Forecast]) -> frozenset[str]:
    """Return the voters with a probability vote, and the groups and computed voters whose inputs are mostly such."""
    names = {votes.voters[index] for index in np.unique(votes.voter[votes.is_soft])}
    soft_margins = np.bincount(votes.group, np.where(votes.is_soft, 1, -1), len(votes.groups))
    names |= {f"group:{group}" for group, margin in zip(votes.groups, soft_margins, strict=True) if margin > 0}
    if has_probability_votes(votes) or has_score_votes(votes):
        names |= {forecast.voter for forecast in forecasts if not forecast.voter.startswith("group:")}
    return frozenset(names)


def collect_predictions(run: Run, target_name: str, story_mask: Flags | None = None) -> ScoredPredictions:
    """Return the scored predictions in `run` for `target_name`: computed voters first, then people and programs.

    `story_mask` selects other stories than the scored ones. They need no outcome.
    """
    evidence = run.evidence
    target = evidence.targets[target_name]
    is_scored = evidence.is_scored & (target.true_labels != NO_LABEL) if story_mask is None else story_mask.copy()
    forecasts = sorted(run.forecasts.get(target_name, []), key=lambda forecast: forecast.voter)
    has_model_vote = np.any([forecast.is_answered for forecast in forecasts if forecast.kind == "model"], axis=0)
    if evidence.settings.protocol == "textbook" and has_model_vote.any():
        # Models predict only the test split, so every voter is scored on that split.
        is_scored &= has_model_vote
    # A replay skips predictions that are only the base rate. A live ledger scores every entry.
    is_replay = evidence.settings.mode != "live"
    story_indexes = []
    for forecast in forecasts:
        is_base_rate = (forecast.kind == "ensemble") & (forecast.vote_counts == 0) & ~has_model_vote
        story_indexes.append(np.flatnonzero(forecast.is_answered & is_scored & ~(is_base_rate & is_replay)))

    votes = evidence.get_votes(target)
    name_order = sorted(range(len(votes.voters)), key=votes.voters.__getitem__)
    # The narrowest type makes the stable sort a radix sort.
    name_rank = np.argsort(name_order).astype(np.min_scalar_type(len(name_order)))
    rows = np.flatnonzero(is_scored[votes.story])
    rows = rows[np.argsort(name_rank[votes.voter[rows]], kind="stable")]
    vote_probabilities = votes.probabilities.take(rows, axis=0)

    pairs = list(zip(forecasts, story_indexes, strict=True))
    labels = [forecast.labels[indexes] for forecast, indexes in pairs]
    probabilities = [forecast.probabilities.take(indexes, axis=0) for forecast, indexes in pairs]
    computed_index = np.repeat(np.arange(len(forecasts)), [len(indexes) for indexes in story_indexes])
    vote_labels = argmax_rows(vote_probabilities, target.positive_index)
    rank_values = positions = None
    if (is_score := votes.is_score[rows]).any():
        vote_labels[is_score] = vote_values.get_score_labels(votes.strengths[rows[is_score]], target)
    if vote_values.has_own_values(evidence, target):
        rank_values = np.concatenate([*probabilities, vote_values.get_rank_values(evidence, target)[rows]])
        if target.is_return:
            computed, own = vote_values.compute_positions(evidence, forecasts, has_model_vote)
            parts = [values[indexes] for values, indexes in zip(computed, story_indexes, strict=True)]
            positions = np.concatenate([*parts, own[rows]])
    return ScoredPredictions(
        target=target,
        is_scored=is_scored,
        voters=(*(forecast.voter for forecast in forecasts), *(votes.voters[index] for index in name_order)),
        kinds=(*(forecast.kind for forecast in forecasts), *(votes.kinds[index] for index in name_order)),
        voter_index=np.concatenate([computed_index, name_rank[votes.voter[rows]].astype(np.int64) + len(forecasts)]),
        story_index=np.concatenate([*story_indexes, votes.story[rows]]),
        predicted_labels=np.concatenate([*labels, vote_labels]),
        probabilities=np.concatenate([*probabilities, vote_probabilities]),
        probability_voters=_find_probability_voters(votes if target.is_return else evidence.votes, forecasts),
        rank_values=rank_values,
        vote_positions=positions,
    )
