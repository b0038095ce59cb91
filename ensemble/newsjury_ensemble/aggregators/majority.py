"""The unweighted majority vote."""

import numpy as np

from newsjury_ensemble.aggregators.base import Aggregator, PredictionState
from newsjury_ensemble.aggregators.votes import VoteArrays
from newsjury_ensemble.arrays import Floats, Ints


class Majority(Aggregator[PredictionState]):
    """The mean of the votes: each label's fraction, or the mean probability. Text models have no vote.

    >>> Majority(["yes", "no"]).predict({"ann": "yes", "bob": "no", "cy": 0.2}).probabilities
    {'yes': 0.39999999999999997, 'no': 0.6}
    """

    def predict_arrays(self, votes: VoteArrays) -> PredictionState:
        return PredictionState(votes, average_votes(np.zeros_like(votes.voters), votes.probabilities, 1)[0][0])

    def get_vote_weights(self, state: PredictionState) -> Floats:
        return np.concatenate([np.ones(len(state.votes.voters)), np.zeros(len(state.votes.models))])


def average_votes(story_indexes: Ints, probabilities: Floats, story_count: int) -> tuple[Floats, Ints]:
    """Return the mean of `probabilities` of each of `story_count` stories (NaN if none), and the vote counts."""
    vote_counts = np.bincount(story_indexes, minlength=story_count)
    sums = np.empty((story_count, probabilities.shape[1]))
    for label, column in enumerate(probabilities.T):
        # Fractions are added smallest first, so that the order of the votes cannot show in the last bit.
        order = slice(None) if np.array_equal(column, column.round()) else np.argsort(column)
        sums[:, label] = np.bincount(story_indexes[order], column[order], minlength=story_count)
    return sums / np.where(vote_counts, vote_counts, np.nan)[:, None], vote_counts
