"""Turn scores on any scale into probabilities, from earlier scores and known outcomes only.

A `ScoreScale` gives a score its *strength*, which is independent of the scale. A `ScoreCalibrator` then fits, for each
voter, a logistic regression of one target's outcomes on that strength.
"""

import math
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict, deque
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.votes import find_neutral_index

WINDOW_SIZE = 1000
"""A score is ranked among this many of its voter's latest scores."""
MIN_UNSIGNED_COUNT = 20
"""Until a voter has given this many scores, a scale that has not exceeded 1 is taken to run from -1 to 1."""
_get_normal_quantile = NormalDist().inv_cdf


class ScoreScale:
    """One voter's latest scores. The neutral score is 0 once one has been negative, and otherwise their median."""

    def __init__(self, scores: Sequence[float] = ()) -> None:
        self._is_signed = min(scores, default=0) < 0
        self._window = deque(scores[-WINDOW_SIZE:])
        self._sorted = sorted(self._window)

    def get_strength(self, score: float) -> float:
        """Return the normal quantile of `score` minus that of the neutral score, ranked with the earlier scores."""
        count = len(self._sorted)
        if self._is_signed or score < 0 or (count < MIN_UNSIGNED_COUNT and max([score, *self._sorted[-1:]]) <= 1):
            neutral = 0.0
        elif count and not self._sorted[(count - 1) // 2] <= score <= self._sorted[count // 2]:
            neutral = self._sorted[(count - 1) // 2] / 2 + self._sorted[count // 2] / 2
        else:
            return 0.0
        return self._get_quantile(score, score) - self._get_quantile(neutral, score)

    def add_score(self, score: float) -> None:
        """Append `score`, and drop the oldest beyond `WINDOW_SIZE`."""
        self._is_signed = self._is_signed or score < 0
        self._window.append(score)
        insort(self._sorted, score)
        if len(self._window) > WINDOW_SIZE:
            del self._sorted[bisect_left(self._sorted, self._window.popleft())]

    def _get_quantile(self, value: float, new_score: float) -> float:
        """Return the normal quantile of the mid-rank of `value` among the window and `new_score`."""
        ranks = bisect_left(self._sorted, value) + bisect_right(self._sorted, value)
        ranks += (new_score < value) + (new_score <= value)
        return _get_normal_quantile((ranks + 1) / (2 * len(self._sorted) + 4))


def compute_strengths(voters: Ints, scores: Floats) -> Floats:
    """Return the strength of each of `scores`, which are in time order, among those of its voter. NaN stays NaN."""
    strengths, rows = np.full(len(scores), np.nan), np.flatnonzero(~np.isnan(scores))
    scales: dict[int, ScoreScale] = defaultdict(ScoreScale)
    for row, voter, score in zip(rows.tolist(), voters[rows].tolist(), scores[rows].tolist(), strict=True):
        strengths[row] = scales[voter].get_strength(score)
        scales[voter].add_score(score)
    return strengths


@dataclass(slots=True)
class _LabelRegression:
    """A logistic regression of one label against the rest, with a Gaussian posterior that each outcome updates."""

    intercept: float
    slope: float
    intercept_variance: float
    slope_variance: float
    is_neutral: bool = False
    """The neutral label's feature is the absolute strength."""
    covariance: float = 0.0

    def predict(self, strength: float) -> float:
        log_odds = self.intercept + self.slope * (abs(strength) if self.is_neutral else strength)
        return 0.5 + 0.5 * math.tanh(log_odds / 2)

    def learn_outcome(self, strength: float, is_label: bool) -> None:
        probability, feature = self.predict(strength), abs(strength) if self.is_neutral else strength
        intercept_gain = self.intercept_variance + self.covariance * feature
        slope_gain = self.covariance + self.slope_variance * feature
        # The floor bounds the step after a confident error, where the true curvature is near zero.
        curvature = max(probability * (1 - probability), 0.05)
        scale = 1 / (1 + curvature * (intercept_gain + slope_gain * feature))
        step, shrinkage = (is_label - probability) * scale, curvature * scale
        self.intercept += step * intercept_gain
        self.slope += step * slope_gain
        self.intercept_variance -= shrinkage * intercept_gain**2
        self.covariance -= shrinkage * intercept_gain * slope_gain
        self.slope_variance -= shrinkage * slope_gain**2


class ScoreModel:
    """One voter's calibration on a target with `labels`. Before any outcome it takes a score at face value."""

    def __init__(self, labels: Sequence[str], positive: str | None, *, is_return: bool = False) -> None:
        if positive is None:
            names = ", ".join(labels)
            raise InputError(f"A higher score means more of the positive label. Set --positive to one of {names}.")
        self._positive_index = labels.index(positive)
        # With a slope of 1.7, a probability is about the score's percentile. Returns are far less predictable.
        slope, variances = (0.2, (0.04, 0.09)) if is_return else (1.7, (0.5, 1.0))
        self._regressions = {self._positive_index: _LabelRegression(0, slope, *variances)}
        if len(labels) > 2:
            neutral_index = find_neutral_index(labels, positive)
            self._regressions = {
                index: _LabelRegression(0.1, -slope, *variances, is_neutral=True)
                if index == neutral_index
                else _LabelRegression(0, slope if index == self._positive_index else -slope, *variances)
                for index in range(len(labels))
            }

    def predict(self, strength: float) -> list[float]:
        """Return each label's probability for a score of `strength`."""
        values = [regression.predict(strength) for regression in self._regressions.values()]
        if len(values) == 1:
            return [1 - values[0], values[0]] if self._positive_index else [values[0], 1 - values[0]]
        total = sum(values)
        return [value / total for value in values]

    def learn_outcome(self, strength: float, label_index: int) -> None:
        """Learn that a score of `strength` was followed by the outcome `label_index`."""
        for index, regression in self._regressions.items():
            regression.learn_outcome(strength, index == label_index)


class ScoreCalibrator:
    """Each voter's copy of the `prior` model, and the strengths that wait for an outcome."""

    def __init__(self, prior: ScoreModel) -> None:
        self._prior = prior
        self.models: dict[str, ScoreModel] = {}
        self.pending: dict[int, list[tuple[str, float]]] = {}
        """The voters and strengths of each story whose outcome has not been learned, by story key."""

    def predict(self, voter: str, strength: float) -> list[float]:
        """Return each label's probability for a score of `strength` by `voter`."""
        return self.models.get(voter, self._prior).predict(strength)

    def add_story(self, key: int, strengths: list[tuple[str, float]], max_pending: float = math.inf) -> None:
        """Keep the voters and `strengths` of the story `key` pending. Above `max_pending` stories, drop the oldest."""
        if strengths:
            self.pending[key] = strengths
        if len(self.pending) > max_pending:
            del self.pending[next(iter(self.pending))]

    def add_outcome(self, key: int, label_index: int) -> None:
        """Learn the outcome `label_index` of the story `key`, if it is pending."""
        for voter, strength in self.pending.pop(key, ()):
            if voter not in self.models:
                self.models[voter] = deepcopy(self._prior)
            self.models[voter].learn_outcome(strength, label_index)
