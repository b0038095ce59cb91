"""Each vote's contribution to the jury's Brier score."""

from typing import Any

import numpy as np
import pandas as pd

from newsjury_ensemble.aggregators.jury import Jury, JuryState
from newsjury_ensemble.aggregators.stream import ReplayStream
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.target import NO_LABEL, Target
from newsjury_ensemble.predictions import Forecast

MAX_VOTES = 50_000


def contributions(evidence: Evidence, target: Target, forecasts: list[Forecast]) -> pd.DataFrame:
    """Return one row per vote on `target`, with the columns `position` (the story's index), `voter` and `gain`.

    The gain is the jury's Brier score without that vote minus its score with it, using the jury's state at that story.
    So a voter whom others repeat gains little. It covers people, programs and the models among `forecasts`, on the
    scored stories of `evidence` that have an outcome; above `MAX_VOTES` votes, on evenly spaced ones.
    """
    jury = Jury(target.labels, target.positive_label)
    stream = ReplayStream(evidence, target, forecasts, jury)
    collector = ContributionCollector(stream, jury, sum(forecast.kind == "model" for forecast in forecasts))
    for story_index, state in stream.iter_predictions() if collector.sampled_indexes else ():
        collector.add_story(story_index, state)
    return collector.to_frame()


class ContributionCollector:
    """Collects the `contributions` during any replay that `jury` is part of."""

    def __init__(self, stream: ReplayStream[Any], jury: Jury, model_count: int) -> None:
        self._jury, self._voters, self._true_labels = jury, stream.votes.voters, stream.target.true_labels
        scored_indexes = np.flatnonzero(stream.evidence.is_scored & (self._true_labels != NO_LABEL))
        vote_counts = np.diff(stream.votes.story_offsets)[scored_indexes] + model_count
        # Each omitted vote takes another prediction, whose cost grows with the story's vote count.
        step = int((vote_counts * (1 + vote_counts / 100)).sum()) // MAX_VOTES + 1
        self.sampled_indexes = set(scored_indexes[::step].tolist())
        self._rows: list[tuple[int, str, float]] = []

    def add_story(self, story_index: int, state: JuryState) -> None:
        """Compute the gain of each vote in `state`, if `story_index` is sampled."""
        if story_index not in self.sampled_indexes:
            return
        jury, votes = self._jury, state.votes
        names = [*(self._voters[voter] for voter in votes.voters), *jury.registry.models]
        rows = votes.get_cast_rows()
        omitted = [jury.predict_arrays(votes.drop_vote(row)).probabilities for row in rows]
        errors = np.array([state.probabilities, *omitted])
        errors[:, self._true_labels[story_index]] -= 1
        baseline, *scores = ((errors**2).sum(axis=1) / 2).tolist()
        self._rows += [(story_index, names[row], score - baseline) for row, score in zip(rows, scores, strict=True)]

    def to_frame(self) -> pd.DataFrame:
        """Return the table that `contributions` describes."""
        table = pd.DataFrame(self._rows, columns=["position", "voter", "gain"])
        return table.astype({"position": "int64", "voter": "str", "gain": "float64"})
