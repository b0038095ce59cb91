"""Each voter's signal on every story, with the positions and ranks that follow from its past alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.evidence.scores import WINDOW_SIZE
from newsjury_ensemble.run import Run
from newsjury_ensemble.scoring.predictions import COMPUTED_KINDS, collect_predictions

# Sums of equal weights differ in the last bits by summation order, which must not decide a rank.
_RANK_DIGITS = 12


@dataclass(frozen=True)
class Signal:
    """One voter's answers for one return target, in time order, whether or not they have an outcome."""

    story_index: Ints
    value: Floats
    """What the leaderboard's `ic` ranks by: a score, a probability, or a label as +1, 0 or -1."""
    face_position: Floats
    """The answer at face value: +1 (up), -1 (down) or 0 (neutral)."""
    is_graded: bool
    """True for scores and probabilities, which are traded relative to their past. False for labels."""

    @cached_property
    def past_rank(self) -> Floats:
        """Each value's mid-rank among the `WINDOW_SIZE` values up to it, scaled into (-1, 1). Their median is 0."""
        ranks = pd.Series(self.value.round(_RANK_DIGITS)).rolling(WINDOW_SIZE, min_periods=1).rank().to_numpy()
        return np.asarray((2 * ranks - 1) / np.arange(1, len(ranks) + 1).clip(max=WINDOW_SIZE) - 1)

    @cached_property
    def strength(self) -> Floats:
        """From -1 to 1: a label's position, or the `past_rank` of a graded value. A neutral answer has 0."""
        return np.where(self.face_position == 0, 0, self.past_rank) if self.is_graded else self.face_position

    @property
    def position(self) -> Floats:
        """The side traded: +1 (long), -1 (short) or 0."""
        return np.asarray(np.sign(self.strength))


@dataclass(frozen=True)
class SignalSet:
    """The signals of all voters for one target. Voter `v` has the entries `offsets[v]:offsets[v + 1]`."""

    voters: NDArray[np.str_]
    is_graded: Flags
    offsets: Ints
    story_index: NDArray[np.int32]
    value: Floats
    face_position: NDArray[np.int8]

    @classmethod
    def from_run(cls, run: Run, target_name: str) -> "SignalSet":
        """Return the signals in `run` for the return target `target_name`."""
        preds = collect_predictions(run, target_name, np.ones(len(run.evidence.stories), dtype=bool))
        is_graded = [
            kind != "group" and voter != "majority" and (kind in COMPUTED_KINDS or voter in preds.probability_voters)
            for voter, kind in zip(preds.voters, preds.kinds, strict=True)
        ]
        voters, story_index = np.array(preds.voters, dtype=np.str_), preds.story_index.astype(np.int32)
        positions = preds.positions.astype(np.int8)
        return cls(voters, np.array(is_graded, dtype=bool), preds.offsets, story_index, preds.signals, positions)

    def get_signal(self, voter: str) -> Signal:
        """Return the signal of `voter`, which is empty if there is no such voter."""
        if not len(matches := np.flatnonzero(self.voters == voter)):
            return Signal(np.empty(0, np.int64), np.empty(0), np.empty(0), is_graded=False)
        rows = slice(*self.offsets[matches[0] : matches[0] + 2])
        story_index, face_position = self.story_index[rows].astype(np.int64), self.face_position[rows].astype(float)
        return Signal(story_index, self.value[rows], face_position, bool(self.is_graded[matches[0]]))
