"""`Evidence`, and the array form of its votes."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.evidence.scores import ScoreCalibrator, ScoreModel
from newsjury_ensemble.evidence.target import Target
from newsjury_ensemble.evidence.timeline import count_training_stories
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.targets import TargetSpec
from newsjury_ensemble.voter_names import BEFORE_CUTOFF_SUFFIX


@dataclass(frozen=True)
class Votes:
    """Votes as parallel arrays, sorted by story and within a story in input order.

    Voters and groups are indexed in order of first appearance, so deleting later stories changes no index. Their total
    counts depend on the future and must not enter a forecast.
    """

    story_count: int
    story: Ints
    voter: Ints
    group: Ints
    probabilities: Floats
    """Shape (votes, labels). A label vote is one-hot. In `Evidence.votes`, a score is taken at face value."""
    is_soft: Flags
    """True where the voter gave probabilities or a score rather than a label."""
    seconds: Floats
    """Response time, or NaN."""
    is_excluded: Flags
    """True where the voter has since been excluded. Forecasts and scores keep these votes; final labels do not."""
    voters: tuple[str, ...]
    kinds: tuple[str, ...]
    """`person` or `program`, per voter."""
    groups: tuple[str, ...]
    scores: Floats = field(default_factory=lambda: np.empty(0))
    """As given, or NaN for a label or probabilities. A score `is_soft`. Missing entries at the end are NaN."""
    strengths: Floats = field(default_factory=lambda: np.empty(0))
    """Each score's distance from its voter's neutral score, by that voter's earlier scores; see `ScoreScale`."""
    may_recall: Flags = field(default_factory=lambda: np.empty(0, dtype=bool))
    """True for a language model's vote on a story from before its knowledge cutoff. Missing entries are False."""

    def __post_init__(self) -> None:
        for name, default in {"scores": np.nan, "strengths": np.nan, "may_recall": False}.items():
            if len(values := vars(self).get(name, np.full(0, default))) < len(self.story) or name not in vars(self):
                vars(self)[name] = np.append(values, np.full(len(self.story) - len(values), default))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles from before 0.4.0 have no scores."""
        vars(self).update(state)
        self.__post_init__()

    @cached_property
    def is_score(self) -> Flags:
        """Per vote: whether it is a score."""
        return ~np.isnan(self.scores)

    @cached_property
    def story_offsets(self) -> Ints:
        """The votes of story `i` are the slice `story_offsets[i]:story_offsets[i + 1]`."""
        return np.searchsorted(self.story, np.arange(self.story_count + 1))

    @property
    def is_program(self) -> Flags:
        """Per vote: whether a program cast it."""
        return np.array([kind == "program" for kind in self.kinds], dtype=bool)[self.voter]

    def take(self, rows: Flags | Ints) -> "Votes":
        """Return the votes selected by `rows`. Story and voter indices are unchanged."""
        columns = {column.name: getattr(self, column.name) for column in fields(self)}
        arrays: dict[str, Any] = {name: value[rows] for name, value in columns.items() if isinstance(value, np.ndarray)}
        return replace(self, **arrays)

    def map_to_target(self, target: TargetSpec, settings: Settings) -> "Votes":
        """Return the votes on the labels of `target`. On a return, any label but the positive one is non-positive."""
        if not target.is_return:
            return self
        if settings.positive_label is None:
            return replace(self.take(np.zeros(len(self.story), dtype=bool)), probabilities=np.empty((0, 2)))
        positive = self.probabilities[:, settings.labels.index(settings.positive_label)]
        return replace(self.split_at_cutoffs(), probabilities=np.column_stack([positive, 1 - positive]))

    def split_at_cutoffs(self) -> "Votes":
        """Return the votes with each language model's `may_recall` votes assigned to a voter of their own."""
        if not self.may_recall.any():
            return self
        voter, names, kinds = self.voter.copy(), list(self.voters), list(self.kinds)
        for index in np.unique(self.voter[self.may_recall]).tolist():
            is_own, name = self.voter == index, names[index] + BEFORE_CUTOFF_SUFFIX
            if self.may_recall[is_own].all():
                names[index] = name
            else:
                voter[is_own & self.may_recall] = len(names)
                names, kinds = [*names, name], [*kinds, kinds[index]]
        return replace(self, voter=voter, voters=tuple(names), kinds=tuple(kinds))

    def calibrate_scores(self, target: Target) -> tuple["Votes", ScoreCalibrator]:
        """Return these votes on `target` with calibrated scores, and the calibrator after the last story.

        A score's probabilities depend only on the outcomes that its story may use. Pending keys are story indexes.
        """
        calibrator = ScoreCalibrator(ScoreModel(target.labels, target.positive_label, is_return=target.is_return))
        rows, true_labels, values = np.flatnonzero(self.is_score), target.true_labels.tolist(), []
        voters = [self.voters[index] for index in self.voter[rows].tolist()]
        pairs = list(zip(voters, self.strengths[rows].tolist(), strict=True))
        offsets = np.searchsorted(self.story[rows], np.arange(self.story_count + 1)).tolist()
        for index, resolved_indexes in target.iter_stories():
            for key in resolved_indexes:
                calibrator.add_outcome(key, true_labels[key])
            story_pairs = pairs[offsets[index] : offsets[index + 1]]
            values += [calibrator.predict(*pair) for pair in story_pairs]
            calibrator.add_story(index, story_pairs)
        probabilities = self.probabilities.copy()
        probabilities[rows] = np.reshape(values, (len(rows), len(target.labels)))
        return replace(self, probabilities=probabilities), calibrator


@dataclass(frozen=True)
class Evidence:
    """A project's stories, votes, prices and outcomes, with the rules about time already applied."""

    settings: Settings
    """With `labels`, `horizons` and `mode` filled in."""
    stories: pd.DataFrame
    """The stories table plus `decision_at`, in time order. A story's row number is its index in every array."""
    votes: Votes
    """On the project's labels; see `get_votes`. Includes excluded voters' votes; see `drop_excluded_votes`."""
    targets: dict[str, Target]
    prices: pd.DataFrame
    outcomes: pd.DataFrame
    """Uploaded and computed: `story`, `target`, `label`, `return`, `known_at`, `source`."""
    unresolved: pd.DataFrame
    """`story`, `target` and the `reason` why prices gave no outcome."""
    input_index: Ints
    """Each story's row index in the input table. `argsort` of it restores the input order."""
    notes: list[str] = field(default_factory=list)
    """Messages to show with the results."""
    model_prices: dict[str, float] = field(default_factory=dict)
    """For each language model among the voters, the mean cost of its vote, or NaN."""
    sample: pd.DataFrame | None = None
    """A random sample with known chances, as in `estimation.sample`, whose labels correct the sentiment index."""
    unanswered_stories: tuple[str, ...] = ()
    """The ids of the stories that a file lists with a blank outcome, or with a person's blank or void vote."""

    def get_votes(self, target: Target) -> Votes:
        """Return the votes, mapped to the labels of `target`. Scores are calibrated on its earlier outcomes."""
        if not self.votes.is_score.any():
            return self.votes.map_to_target(target, self.settings)
        if (cached := self._calibrated_votes.get(target.name)) is None or cached[0] is not target:
            votes, _ = self.votes.map_to_target(target, self.settings).calibrate_scores(target)
            cached = self._calibrated_votes[target.name] = target, votes
        return cached[1]

    def get_ensemble_votes(self, target: Target) -> Votes:
        """Return the rows of `get_votes` that groups and ensembles may use: on a return, none that `may_recall` it."""
        votes = self.get_votes(target)
        return votes.take(~votes.may_recall) if target.is_return and votes.may_recall.any() else votes

    @cached_property
    def _calibrated_votes(self) -> dict[str, tuple[Target, Votes]]:
        return {}

    def drop_excluded_votes(self) -> "Evidence":
        """Return the evidence for final labels. Forecasts and scores must not use it: an exclusion is hindsight."""
        return replace(self, votes=self.votes.take(~self.votes.is_excluded)) if self.votes.is_excluded.any() else self

    @property
    def first_scored_index(self) -> int:
        """The index of the first scored story. `holdout` trains on the stories before it."""
        return count_training_stories(len(self.stories), self.settings)

    @property
    def is_scored(self) -> Flags:
        return np.arange(len(self.stories)) >= self.first_scored_index
