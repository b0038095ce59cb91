"""Programs as evidence about what people would say."""

import numpy as np

from newsjury_ensemble.aggregators import _jury_features
from newsjury_ensemble.aggregators._kernels import grow_array
from newsjury_ensemble.aggregators._online_regression import Features, OnlineLogisticRegression, RegressionPriors
from newsjury_ensemble.aggregators.votes import VoteArrays
from newsjury_ensemble.arrays import Flags, Floats
from newsjury_ensemble.stopping import PILOT_STORY_COUNT

MIN_SHARED_STORIES = 30
"""A program has no confidence until it shares this many stories with people or outcomes."""
LABEL_SMOOTHING = 0.2
"""The probability that a program's label vote spreads evenly over all labels."""
PRIORS = RegressionPriors(common=((1, 0.3), (0.6, 0.6)), bias=0.7, specific=0.4, drift=1e-4)


def get_program_influence(overlap_count: int) -> float:
    """Return the factor, from 0 to 1, on the programs' log-odds for a story that people have voted on.

    `overlap_count` is the number of stories on which a person's vote met another person's or an outcome. Without such
    stories, a person's error cannot be told from a program's, so the person is assumed to be correct.
    """
    return max(overlap_count**2 / (overlap_count**2 + MIN_SHARED_STORIES**2), 1e-3)


def smooth_votes(probabilities: Floats, is_soft: Flags) -> Floats:
    """Return `probabilities` with `LABEL_SMOOTHING` applied to each row where `is_soft` is false."""
    smoothed = (1 - LABEL_SMOOTHING) * probabilities + LABEL_SMOOTHING / probabilities.shape[1]
    return np.where(is_soft[:, None], probabilities, smoothed)


class ProgramModel:
    """One online regression on all programs' votes, so that programs which repeat each other add no confidence."""

    def __init__(self, label_count: int) -> None:
        self._regression = OnlineLogisticRegression(label_count, PRIORS)
        self._shared_counts = np.zeros(0, dtype=np.int64)

    def get_unchecked_mask(self, votes: VoteArrays) -> Flags:
        """Return which `votes` come from programs with fewer than `PILOT_STORY_COUNT` shared stories."""
        self._shared_counts = grow_array(self._shared_counts, votes.capacity)
        return votes.is_program & (self._shared_counts[votes.voters] < PILOT_STORY_COUNT)

    def predict(self, votes: VoteArrays, prior: Floats, probabilities: Floats) -> Features | None:
        """Write the posterior from `prior` and the programs' `votes` into `probabilities`. Return their features."""
        self._regression.ensure_capacity(votes.capacity)
        smoothed = smooth_votes(votes.probabilities, votes.is_soft)
        if program_features := _jury_features.build_model_features(smoothed, prior):
            program_features.voters = votes.voters
            self._regression.predict(program_features, probabilities)
        return program_features

    def update_weights(self, program_features: Features, likelihood: Floats, probabilities: Floats) -> None:
        """Learn from each label's `likelihood`. `probabilities` are those that `predict` wrote."""
        label = int(likelihood.argmax())
        is_other = np.arange(len(likelihood)) != label
        others = np.average(likelihood[is_other], weights=probabilities[is_other] + 1e-12)
        self._regression.update_weights(program_features, label, min(float(others / likelihood[label]), 1.0))

    def count_shared_story(self, program_features: Features) -> None:
        """Increment the shared-story count of each program in `program_features`."""
        self._shared_counts = grow_array(self._shared_counts, int(program_features.voters.max()) + 1)
        self._shared_counts[program_features.voters] += 1
