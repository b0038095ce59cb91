"""Confidence-rated AdaBoost (Schapire and Singer 1999): fifty stumps for each label against the rest."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.learners.estimators import Learner

_STUMP_COUNT = 50
_THRESHOLD_QUANTILES = (0.25, 0.5, 0.75)
_MAX_QUANTILE_ROWS = 1000
_MAX_SPARSE_DENSITY = 0.15


class BoostedStumps(BaseEstimator):
    """Stumps split at feature quartiles, so one matrix product evaluates all candidate splits.

    scikit-learn's `AdaBoostClassifier` sorts every feature again in every round.
    """

    def __init__(self, learning_rate: float = 0.5) -> None:
        self.learning_rate = learning_rate

    def fit(self, values: Any, labels: Ints, sample_weight: Floats | None = None) -> Self:
        self.classes_ = np.unique(labels)
        sample = values[:: -(-len(values) // _MAX_QUANTILE_ROWS)]
        thresholds = np.quantile(sample, _THRESHOLD_QUANTILES, axis=0, method="lower")
        quantile_indexes, features = np.nonzero(np.diff(thresholds, axis=0, prepend=-np.inf))
        thresholds = thresholds[quantile_indexes, features]
        above = np.ascontiguousarray((values[:, features] > thresholds).T)
        # Most words are absent from most stories.
        is_sparse = np.count_nonzero(above) < _MAX_SPARSE_DENSITY * above.size
        indicators = csr_matrix(above, dtype=np.float32) if is_sparse else above.astype(np.float32)
        classes = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        is_class, class_indexes = labels == classes[:, None], np.arange(len(classes))
        weights = np.ones(is_class.shape) * (1 if sample_weight is None else sample_weight)
        self.stumps_, self.feature_importances_ = [], np.zeros(values.shape[1])
        for _ in range(_STUMP_COUNT):
            weights *= len(labels) / weights.sum(axis=1, keepdims=True)
            signed = np.concatenate([weights * is_class, weights * ~is_class]).astype(np.float32)
            upper = np.stack([indicators @ row for row in signed]) if len(classes) == 1 else (indicators @ signed.T).T
            # Shape (side, label, stump). Adding half a story keeps the output of a pure side finite.
            sides = np.maximum(np.stack([signed.sum(axis=1)[:, None] - upper, upper]), 0) + 0.5
            positive, negative = np.split(sides, 2, axis=1)
            losses = np.sqrt(positive * negative).sum(axis=0)
            best = losses.argmin(axis=1)
            odds = positive[:, class_indexes, best] / negative[:, class_indexes, best]
            outputs = self.learning_rate * np.log(odds) / 2
            self.stumps_.append((features[best], thresholds[best], outputs))
            gains = np.maximum(0.5 - losses[class_indexes, best] / len(labels), 0)
            np.add.at(self.feature_importances_, features[best], gains)
            scores = np.where(above[best], outputs[1][:, None], outputs[0][:, None])
            weights *= np.exp(scores * np.where(is_class, -1, 1))
        return self

    def decision_function(self, values: Any) -> Floats:
        stump_scores = (np.where(values[:, column] > cut, high, low) for column, cut, (low, high) in self.stumps_)
        scores = np.asarray(sum(stump_scores))
        return scores[:, 0] if len(self.classes_) == 2 else scores


LEARNER = Learner(lambda dataset: BoostedStumps(), "best", "learning_rate", (0.1, 0.25, 0.5, 1))
