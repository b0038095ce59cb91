"""Programs' and text models' votes as features of a regression on the true label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from newsjury_ensemble.aggregators._jury_features import MIN_PROBABILITY
from newsjury_ensemble.aggregators._program_model import smooth_votes
from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.evidence.base import Votes
from newsjury_ensemble.final_labels.base_rates import sum_rows
from newsjury_ensemble.learners.training_tasks import PANEL_MODEL_NAME
from newsjury_ensemble.predictions import Forecast

_PROGRAMS, _OUTCOME_MODELS, _PANEL_MODEL = range(_FAMILY_COUNT := 3)

# Each is a prior standard deviation.
INTERCEPT_DEVIATION = 1.0
FAMILY_DEVIATION = 0.7
VOTER_DEVIATION = 0.2
CONFUSION_DEVIATION = 0.25

MAX_PROGRAM_SUBSETS = 6


@dataclass(frozen=True)
class MachineVotes:
    """One entry per vote of a program or text model, sorted by story."""

    story_indexes: Ints
    voter_indexes: Ints
    probabilities: Floats
    families: Ints
    """Per voter. Members of a family enter by their mean, so that repeating a voter adds no confidence."""

    @classmethod
    def from_votes(cls, program_votes: Votes, models: Sequence[Forecast]) -> "MachineVotes":
        """Merge `program_votes` with the predictions of the text `models`."""
        programs, program_indexes = np.unique(program_votes.voter, return_inverse=True)
        rows_by_model = [np.flatnonzero(model.is_answered) for model in models]
        story_indexes = np.concatenate([program_votes.story, *rows_by_model])
        voter_indexes = [np.full(len(rows), index) for index, rows in enumerate(rows_by_model, len(programs))]
        probabilities = [model.probabilities[rows] for model, rows in zip(models, rows_by_model, strict=True)]
        families = [_PANEL_MODEL if model.voter == f"model:{PANEL_MODEL_NAME}" else _OUTCOME_MODELS for model in models]
        order = np.argsort(story_indexes, kind="stable")
        return cls(
            story_indexes[order],
            np.concatenate([program_indexes, *voter_indexes])[order],
            np.concatenate([smooth_votes(program_votes.probabilities, program_votes.is_soft), *probabilities])[order],
            np.array([_PROGRAMS] * len(programs) + families, dtype=np.int64),
        )

    def iter_program_subsets(self, is_eligible: Flags) -> Iterator[tuple[Ints, "MachineVotes"]]:
        """Yield the most frequent non-empty proper subsets of programs that voted on a story in `is_eligible`.

        Each comes as the stories with exactly that subset, and all votes except those of the other programs.
        """
        is_program = self.families == _PROGRAMS
        # Sums of these integers are exact in floating point, and identify a subset.
        hashes = np.random.default_rng(0).integers(1, 2**40, len(is_program)) * is_program
        keys = np.bincount(self.story_indexes, hashes[self.voter_indexes], len(is_eligible)) * is_eligible
        subset_keys, story_counts = np.unique(keys[(keys > 0) & (keys < hashes.sum())], return_counts=True)
        for key in subset_keys[np.argsort(-story_counts, kind="stable")[:MAX_PROGRAM_SUBSETS]]:
            story_indexes, is_included_voter = np.flatnonzero(keys == key), ~is_program
            is_included_voter[self.voter_indexes[self.story_indexes == story_indexes[0]]] = True
            rows = is_included_voter[self.voter_indexes]
            columns = self.story_indexes[rows], self.voter_indexes[rows], self.probabilities[rows]
            yield story_indexes, MachineVotes(*columns, self.families)

    def get_prior(self) -> tuple[Floats, Floats]:
        """Return the prior mean and standard deviation of each column's weight in `build_design`."""
        label_count, program_count = self.probabilities.shape[1], np.count_nonzero(self.families == _PROGRAMS)
        sizes = [label_count, _FAMILY_COUNT, len(self.families), program_count * label_count**2]
        deviations = [INTERCEPT_DEVIATION, FAMILY_DEVIATION, VOTER_DEVIATION, CONFUSION_DEVIATION]
        return np.repeat([0.0, 1.0, 0.0, 0.0], sizes), np.repeat(deviations, sizes)

    def build_design(self, story_indexes: Ints) -> sparse.csr_array:
        """Return the design matrix for the sorted `story_indexes`, with one row for each story and label.

        Its columns are: an intercept per label; each family's mean log-probability; each voter's difference from that
        mean; and for each program, an indicator per pair of its most likely label and the true label.
        """
        label_count, labels = self.probabilities.shape[1], np.arange(self.probabilities.shape[1])
        selected = np.flatnonzero(np.isin(self.story_indexes, story_indexes, kind="table"))
        stories, voters = np.searchsorted(story_indexes, self.story_indexes[selected]), self.voter_indexes[selected]
        log_probabilities = np.log(np.maximum(self.probabilities[selected], MIN_PROBABILITY / label_count))
        log_probabilities -= log_probabilities.mean(axis=1, keepdims=True)
        group_keys = stories * _FAMILY_COUNT + self.families[voters]
        groups, group_indexes, sizes = np.unique(group_keys, return_inverse=True, return_counts=True)
        means = sum_rows(group_indexes, log_probabilities, len(groups)) / sizes[:, None]
        group_stories, group_families = np.divmod(groups, _FAMILY_COUNT)
        is_program = self.families[voters] == _PROGRAMS
        cells = (voters * label_count + log_probabilities.argmax(axis=1))[is_program] * label_count
        first_voter_column = label_count + _FAMILY_COUNT
        family_counts = np.bincount(group_stories)[group_stories, None]
        blocks = [
            (np.arange(len(story_indexes)), labels[None, :], np.ones((1, 1))),
            (group_stories, label_count + group_families[:, None], means / family_counts),
            (stories, first_voter_column + voters[:, None], log_probabilities - means[group_indexes]),
            (stories[is_program], first_voter_column + len(self.families) + cells[:, None] + labels, np.ones((1, 1))),
        ]
        entries = [np.broadcast_arrays(rows[:, None] * label_count + labels, *rest) for rows, *rest in blocks]
        rows, columns, values = (np.concatenate(arrays, axis=None) for arrays in zip(*entries, strict=True))
        shape = len(story_indexes) * label_count, len(self.get_prior()[0])
        return sparse.csr_array((values, (rows, columns)), shape=shape)
