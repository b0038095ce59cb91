"""A computed voter's predictions for one target."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from newsjury_ensemble.arrays import TIE_TOLERANCE, Flags, Floats, Ints
from newsjury_ensemble.evidence.target import NO_LABEL

VoterKind = Literal["person", "program", "group", "model", "ensemble"]


def argmax_rows(probabilities: Floats, positive: int | None) -> Ints:
    """Return the most likely label of each row of `probabilities`, or NO_LABEL for a row of NaN.

    A tie goes to the label index `positive` if it is among the tied, else to the lowest index.
    """
    is_maximum = probabilities >= probabilities.max(axis=1, keepdims=True) - TIE_TOLERANCE
    labels = is_maximum.argmax(axis=1)
    if positive is not None:
        labels[is_maximum[:, positive]] = positive
    return np.where(is_maximum.any(axis=1), labels, NO_LABEL)


@dataclass(frozen=True)
class Forecast:
    """One voter's predictions for one target. Arrays have one entry per story, in time order."""

    voter: str
    kind: VoterKind
    probabilities: Floats
    """Stories by labels. A row of NaN is an abstention."""
    labels: Ints
    """The predicted label index (usually `argmax_rows(probabilities)`), or NO_LABEL."""
    vote_counts: Ints
    """The number of imported or cast votes that each prediction used."""
    unsure: Flags | None = None
    """Predictions below the project's confidence threshold, which are marked as abstentions."""

    @property
    def is_answered(self) -> Flags:
        return np.not_equal(self.labels, NO_LABEL)
