"""A linear support vector machine."""

from sklearn.svm import LinearSVC

from newsjury_ensemble.learners.datasets import TrainingSet
from newsjury_ensemble.learners.estimators import Learner


def _build_estimator(dataset: TrainingSet) -> LinearSVC:
    inverse_penalty = 1.0 if dataset.settings.preset == "paper" else 0.1 if dataset.is_return_target else 1.0
    return LinearSVC(C=inverse_penalty, dual=True, tol=0.3, random_state=0)


LEARNER = Learner(_build_estimator, "all", "C", (0.03, 0.1, 0.3, 1, 3), prior_slope=2.5, uses_global_rng=True)
