"""Forecast targets, their outcomes, and the first story that may use each outcome."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.targets import TargetSpec

NO_LABEL = -1
NEVER = np.iinfo(np.int64).max


def is_ignored_return(value: float | Floats | None, settings: Settings) -> Flags:
    """Return True for a return of exactly zero, which has no direction: it is neither learned from nor scored.

    `preset="paper"` counts it as `non-positive`, as that study did.
    """
    return np.asarray((value == 0) & (settings.preset != "paper"), dtype=np.bool_)


@dataclass(frozen=True)
class Target(TargetSpec):
    """A target with its outcomes. Arrays have one entry per story, in time order; labels are indices into `labels`."""

    true_labels: Ints
    """The outcomes that set weights and scores, else NO_LABEL."""
    training_labels: Ints
    """The outcomes that models may train on: `true_labels`, and rulings that were made from the votes."""
    returns: Floats
    """NaN where there is none."""
    known_from: Ints
    """The first story whose forecast may use this story's outcome (always a later one), else NEVER.

    Anything fitted for story `j` may read the outcome of story `i` only if `known_from[i] <= j`. That covers whether
    the story has an outcome at all.
    """

    def get_outcome_order(self) -> tuple[Ints, Ints]:
        """Return the stories with a true label in order of availability, and how many of them each story may use."""
        story_indices = np.flatnonzero((self.true_labels != NO_LABEL) & (self.known_from != NEVER))
        story_indices = story_indices[np.argsort(self.known_from[story_indices], kind="stable")]
        counts = np.searchsorted(self.known_from[story_indices], np.arange(len(self.true_labels)), side="right")
        return story_indices, counts

    def iter_stories(self) -> Iterator[tuple[int, list[int]]]:
        """Yield each story index with the earlier stories whose true labels became usable just before its forecast."""
        story_indices, counts = self.get_outcome_order()
        order, start = story_indices.tolist(), 0
        for story_index, count in enumerate(counts.tolist()):
            yield story_index, order[start:count]
            start = count
