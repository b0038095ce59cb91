"""Logistic regression, the baseline."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from newsjury_ensemble.learners.datasets import TrainingSet
from newsjury_ensemble.learners.estimators import Learner


def _build_estimator(dataset: TrainingSet) -> Any:
    lasso = bool(dataset.settings.lasso)
    C = 1.0 if dataset.is_return_target or dataset.settings.preset == "paper" else 10.0
    # One label against the rest, because liblinear is several times faster here than the multinomial solvers.
    tol = 0.001 if lasso else 0.3
    return OneVsRestLogistic(C=C, l1_ratio=int(lasso), solver="liblinear", dual=not lasso, tol=tol, random_state=0)


class OneVsRestLogistic(LogisticRegression):
    """Faster than `OneVsRestClassifier`, exposes `coef_`, and takes `sample_weight` without metadata routing."""

    def fit(self, matrix: Any, labels: Any, sample_weight: Any = None) -> "OneVsRestLogistic":
        self.classes_ = np.unique(labels)
        classes = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        params = self.get_params()
        fits = [LogisticRegression(**params).fit(matrix, labels == label, sample_weight) for label in classes]
        self.coef_ = np.vstack([fit.coef_ for fit in fits])
        self.intercept_ = np.concatenate([fit.intercept_ for fit in fits])
        return self


LEARNER = Learner(_build_estimator, "all", "C", (0.1, 1, 10, 100), uses_global_rng=True)
