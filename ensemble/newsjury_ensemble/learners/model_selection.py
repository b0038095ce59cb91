"""The training and test rows of each fit. Every rule against look-ahead in training is in this module."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import ceil

import numpy as np

from newsjury_ensemble.arrays import Ints
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.target import NO_LABEL
from newsjury_ensemble.learners.training_tasks import MIN_TRAINING_STORIES, TrainingTask
from newsjury_ensemble.text.corpus import Corpus
from newsjury_ensemble.text.duplicates import find_duplicate_groups

FOLD_COUNT = 5
_INNER_FOLD_COUNT = 4
_MAX_ROWS_FOR_ALL_FOLDS = 2000
_MAX_INNER_TRAINING_ROWS = 6000


@dataclass(frozen=True)
class FitSpec:
    """The story indexes that one fit of `task` trains on, predicts and, under `textbook`, validates on."""

    task: TrainingTask
    position: int
    """The index of the first test story, or the fold index. Fits at one position share their features."""
    train: Ints
    test: Ints
    validation: Ints | None = None


@dataclass(frozen=True)
class Splitter:
    """Plans the fits of the evaluation protocol in `evidence.settings`."""

    evidence: Evidence
    corpus: Corpus

    @property
    def protocol(self) -> str:
        return self.evidence.settings.protocol

    @property
    def is_chronological(self) -> bool:
        return self.protocol in ("online", "holdout")

    def plan_fits(self, task: TrainingTask) -> list[FitSpec]:
        """Return the fits that give out-of-sample predictions for `task`."""
        if not task.has_enough_labels(task.get_known_rows()):
            return []
        fits = self._plan_chronological_fits(task) if self.is_chronological else self._plan_fold_fits(task)
        return [fit for fit in fits if task.has_enough_labels(fit.train)]

    def plan_final_fit(self, task: TrainingTask) -> FitSpec | None:
        """Return the fit of `task` on all known labels, or None if there are too few."""
        rows, position = self._limit_rows(task.get_known_rows()), len(self.corpus) + FOLD_COUNT
        return FitSpec(task, position, rows, np.empty(0, np.int64)) if task.has_enough_labels(rows) else None

    def get_feature_rows(self, position: int) -> Ints:
        """Return the rows that features at `position` are fitted on. They need no outcome, so targets share them."""
        rows = np.flatnonzero(self.corpus.readable)
        if self.is_chronological or position >= FOLD_COUNT:
            return rows[rows < position]
        return rows[self.folds[rows] != position] if self.protocol == "cv" else rows[self.folds[rows] >= 2]

    def iter_inner_splits(self, fit: FitSpec) -> Iterator[tuple[Ints, Ints]]:
        """Yield (training rows, validation rows) pairs for tuning and calibrating `fit`."""
        rows = fit.train
        if fit.validation is not None:
            yield rows, fit.validation
        elif fit.task.is_return_target:
            # Stories of one day share their returns, so only a later block is out of sample.
            past, validation = np.split(rows, [len(rows) * 3 // 4])
            yield past[fit.task.known_from[past] <= validation[0]][-_MAX_INNER_TRAINING_ROWS:], validation
        else:
            folds = _assign_folds(self.duplicate_groups[rows], np.zeros(len(rows), np.int64), _INNER_FOLD_COUNT)
            for fold in range(_INNER_FOLD_COUNT if len(rows) <= _MAX_ROWS_FOR_ALL_FOLDS else 1):
                yield rows[folds != fold], rows[folds == fold]

    def _limit_rows(self, rows: Ints) -> Ints:
        return rows[-self.evidence.settings.train_limit :]

    def _plan_chronological_fits(self, task: TrainingTask) -> Iterator[FitSpec]:
        story_count, readable = len(self.corpus), np.flatnonzero(self.corpus.readable)
        points = [self.evidence.first_scored_index] if self.protocol == "holdout" else self._get_refit_points(task)
        for start, end in pairwise([*points, story_count]):
            test = readable[np.searchsorted(readable, start) : np.searchsorted(readable, end)]
            yield FitSpec(task, start, self._limit_rows(task.get_known_rows(start)), test)

    def _get_refit_points(self, task: TrainingTask) -> list[int]:
        """Return the story indexes at which `task` is refitted.

        The first is the earliest with enough labels. The others lie on a grid that all targets share, if there are new
        labels, and between grid points when outcomes arrive much faster than stories.
        """
        rows = task.get_known_rows(len(self.corpus) - 1)
        if not task.has_enough_labels(rows):
            return []
        rows = rows[np.argsort(task.known_from[rows], kind="stable")]
        arrivals, labels = task.known_from[rows], task.training_labels[rows]
        by_label = (np.flatnonzero(labels == label) for label in np.unique(labels))
        second_indexes = sorted(indexes[1] for indexes in by_label if len(indexes) > 1)
        points = [int(arrivals[max(MIN_TRAINING_STORIES - 1, second_indexes[1])])]
        grid, growth = MIN_TRAINING_STORIES, self.evidence.settings.refit_growth
        while (known_count := int(np.searchsorted(arrivals, points[-1], side="right"))) < len(arrivals):
            while grid < arrivals[known_count]:
                grid += max(ceil(grid * growth), ceil(100 * growth))
            burst = known_count + max(ceil(known_count * 2 * growth), ceil(200 * growth))
            point = min(grid, int(arrivals[burst - 1])) if burst <= len(arrivals) else grid
            if point >= len(self.corpus):
                break
            points.append(point)
        return points

    def _plan_fold_fits(self, task: TrainingTask) -> Iterator[FitSpec]:
        rows, readable, folds = task.get_known_rows(), np.flatnonzero(self.corpus.readable), self.folds
        if self.protocol == "textbook":
            yield FitSpec(task, 0, rows[folds[rows] >= 2], readable[folds[readable] == 0], rows[folds[rows] == 1])
            return
        for fold in range(FOLD_COUNT):
            yield FitSpec(task, fold, self._limit_rows(rows[folds[rows] != fold]), readable[folds[readable] == fold])

    @cached_property
    def duplicate_groups(self) -> Ints:
        return find_duplicate_groups(self.corpus.texts)

    @cached_property
    def folds(self) -> Ints:
        """Each story's fold. `cv` ignores labels. `textbook` stratifies, and puts unlabelled stories in test fold 0."""
        groups, labels = self.duplicate_groups, next(iter(self.evidence.targets.values())).training_labels
        if self.protocol == "cv" or (labels == NO_LABEL).all():
            return _assign_folds(groups, np.zeros(len(groups), np.int64), FOLD_COUNT)
        strata = np.full(len(labels), NO_LABEL)
        np.maximum.at(strata, groups, labels)
        return np.where(strata[groups] == NO_LABEL, 0, _assign_folds(groups, strata[groups], FOLD_COUNT))


def _assign_folds(groups: Ints, strata: Ints, fold_count: int) -> Ints:
    """Return a fold per row: `groups` are shuffled, then assigned round-robin within each of `strata`."""
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    order = np.lexsort([np.random.default_rng(0).random(len(first)), strata[first]])
    return np.asarray(np.argsort(order)[group] % fold_count)
