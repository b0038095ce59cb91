"""The votes of programs and pretrained models, and the check that their presence does not depend on the sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.evidence.base import Votes
from newsjury_ensemble.learners.registry import is_pretrained_voter
from newsjury_ensemble.predictions import Forecast

MAX_PROGRAMS = 30
_MAX_COVERAGE_Z = 3.5
_COVERAGE_TOLERANCE = 0.02


@dataclass(frozen=True)
class ProgramVotes:
    """One entry per vote of a program, sorted by story."""

    names: list[str]
    story_count: int
    story_indexes: Ints
    program_indexes: Ints
    probabilities: Floats

    @classmethod
    def from_votes(cls, votes: Votes, models: Sequence[Forecast], story_count: int) -> "ProgramVotes":
        """Return the programs' `votes` and those of the pretrained `models` on the first `story_count` stories."""
        is_used = votes.is_program & ~votes.is_excluded & (votes.story < story_count)
        is_present = np.bincount(votes.voter[is_used], minlength=len(votes.voters)) > 0
        names = [votes.voters[index] for index in np.flatnonzero(is_present)]
        rows = np.flatnonzero(is_used)
        columns = votes.story[rows], (np.cumsum(is_present) - 1)[votes.voter[rows]], votes.probabilities.take(rows, 0)
        parts = [columns]
        for model in models:
            if is_pretrained_voter(model.voter) and len(rows := np.flatnonzero(model.is_answered[:story_count])):
                parts.append((rows, np.full(len(rows), len(names)), model.probabilities[rows]))
                names.append(model.voter)
        if len(parts) == 1:
            return cls(names, story_count, *columns)
        stories, programs, probabilities = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        order = np.argsort(stories, kind="stable")
        return cls(names, story_count, stories[order], programs[order], probabilities[order])

    def select_programs(self, is_selected: Flags) -> "ProgramVotes":
        """Return the votes of the programs in `is_selected`."""
        if is_selected.all():
            return self
        names, rows = [self.names[index] for index in np.flatnonzero(is_selected)], is_selected[self.program_indexes]
        program_indexes = (np.cumsum(is_selected) - 1)[self.program_indexes[rows]]
        return ProgramVotes(
            names, self.story_count, self.story_indexes[rows], program_indexes, self.probabilities[rows]
        )

    def compute_coverage(self, story_weights: Floats) -> Floats:
        """Return the fraction of `story_weights` on which each program voted."""
        totals = np.bincount(self.program_indexes, story_weights[self.story_indexes], len(self.names))
        return np.asarray(totals / max(story_weights.sum(), 1e-12))

    def compute_means(self) -> Floats:
        """Return each story's mean vote, or a row of zeros."""
        counts = np.bincount(self.story_indexes, minlength=self.story_count)
        entries = 1 / counts[self.story_indexes], np.arange(len(self.story_indexes)), np.append(0, np.cumsum(counts))
        averaging = sparse.csr_array(entries, shape=(self.story_count, len(self.story_indexes)))
        return np.asarray(averaging @ self.probabilities)

    def to_matrix(self, rows: Ints) -> sparse.csr_array:
        """Return the stories `rows` by pairs of program and label. An abstention is zeros."""
        label_count = self.probabilities.shape[1]
        offsets = np.append(0, np.cumsum(np.bincount(self.story_indexes, minlength=self.story_count)))
        counts = offsets[rows + 1] - offsets[rows]
        starts = np.append(0, np.cumsum(counts))
        votes = np.repeat(offsets[rows] - starts[:-1], counts) + np.arange(starts[-1])
        blocks = self.probabilities.take(votes, axis=0)[:, None, :], self.program_indexes[votes], starts
        return sparse.bsr_array(blocks, shape=(len(rows), len(self.names) * label_count)).tocsr()


def select_programs(programs: ProgramVotes, chances: Floats, is_drawn: Flags) -> tuple[ProgramVotes, list[str]]:
    """Return the `programs` that may predict, and a note on each kind that may not.

    A program that voted mostly on the stories in `is_drawn` would look accurate there and predict nothing elsewhere,
    which gives a narrow, wrong interval. So its coverage of the sample, weighted by `chances`, must match the corpus's.
    """
    is_used, notes = np.ones(len(programs.names), dtype=bool), []
    coverage = programs.compute_coverage(np.asarray((chances > 0) | ~is_drawn.any(), np.float64))
    if is_drawn.any():
        weights = np.divide(1, chances, out=np.zeros(len(chances)), where=is_drawn)
        standard_errors = np.sqrt(coverage * np.abs(1 - coverage) * (weights @ weights)) / weights.sum()
        tolerances = np.maximum(_MAX_COVERAGE_Z * standard_errors, _COVERAGE_TOLERANCE)
        is_used = np.abs(programs.compute_coverage(weights) - coverage) <= tolerances
        notes += [
            f"{programs.names[index]} is not used: it did not vote equally often on stories in and outside the sample. "
            "Let it vote on every story."
            for index in np.flatnonzero(~is_used)
        ]
    if is_used.sum() > MAX_PROGRAMS:
        is_used[np.argsort(-coverage * is_used, kind="stable")[MAX_PROGRAMS:]] = False
        notes.append(f"Only the {MAX_PROGRAMS} programs with the most votes are used.")
    return programs.select_programs(is_used), notes
