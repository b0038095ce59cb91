"""Bernoulli naive Bayes."""

from typing import Any, Self

import numpy as np
from sklearn.naive_bayes import BernoulliNB

from newsjury_ensemble.arrays import Floats
from newsjury_ensemble.learners.datasets import TrainingSet
from newsjury_ensemble.learners.estimators import Learner

_NULL_CHI2_PER_DEGREE = 2


class PooledNB(BernoulliNB):
    """Smooths towards each feature's pooled rate, with `alpha` pseudo-occurrences per label.

    Smoothing towards 0.5 penalises the rarest labels for every absent word, which dominates with many labels.
    """

    def fit(self, presence: Any, labels: Any, sample_weight: Any = None) -> Self:
        super().fit(presence, labels, sample_weight)
        pooled = (self.feature_count_.sum(axis=0) + 0.5) / (self.class_count_.sum() + 1)
        rates = (self.feature_count_ + self.alpha) / (self.class_count_[:, None] + self.alpha / pooled)
        # James-Stein shrinkage of each feature's differences between labels, by the part that chance explains.
        expected = self.class_count_[:, None] * pooled
        chi2 = (np.square(self.feature_count_ - expected) / expected).sum(axis=0) / (1 - pooled)
        null_chi2 = _NULL_CHI2_PER_DEGREE * (len(self.classes_) - 1)
        self.feature_log_prob_ = np.log(pooled + (1 - null_chi2 / np.maximum(chi2, null_chi2)) * (rates - pooled))
        return self


def _build_estimator(dataset: TrainingSet) -> BernoulliNB:
    if dataset.settings.preset == "paper":
        return BernoulliNB(alpha=0.01, binarize=None)
    return PooledNB(alpha=0.3, binarize=None)


def _predict_scores(estimator: BernoulliNB, inputs: Any) -> Floats:
    # Correlated features push the log-odds into the hundreds, so arcsinh compresses them. Centring between the top two
    # labels preserves their difference.
    joint = estimator.predict_joint_log_proba(inputs).astype(np.float64)
    return np.asarray(np.arcsinh((joint - np.sort(joint, axis=1)[:, -2:].mean(axis=1, keepdims=True)) / 5))


LEARNER = Learner(_build_estimator, "presence", "alpha", (3, 1, 0.3, 0.03), _predict_scores)
