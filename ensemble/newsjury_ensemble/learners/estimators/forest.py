"""A random forest of up to a hundred trees."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.tree import DecisionTreeRegressor

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.learners.datasets import TrainingSet
from newsjury_ensemble.learners.estimators import Learner, predict_smoothed_log_proba

_MAX_TREES = 100


class BaggedTrees(BaseEstimator):
    """A random forest of scikit-learn trees, without the per-tree validation of `RandomForestClassifier`.

    Squared error on one-hot labels equals the Gini impurity, so it uses regression trees, which validate least.
    """

    def __init__(self, n_estimators: int, max_samples: int, min_samples_leaf: int) -> None:
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.min_samples_leaf = min_samples_leaf

    def fit(self, values: Any, labels: Ints, sample_weight: Floats | None = None) -> Self:
        self.classes_ = np.unique(labels)
        one_hot = (labels[:, None] == self.classes_).astype(np.float64)
        rng = np.random.RandomState(0)
        probabilities = None if sample_weight is None else sample_weight / sample_weight.sum()
        tree = DecisionTreeRegressor(max_features="sqrt", min_samples_leaf=self.min_samples_leaf, random_state=rng)
        bootstraps = rng.choice(len(labels), (self.n_estimators, self.max_samples), p=probabilities)
        self.trees_ = [tree.fit(values[rows], one_hot[rows], check_input=False).tree_ for rows in bootstraps]
        return self

    def predict_proba(self, values: Any) -> Floats:
        totals = np.zeros((len(values), len(self.classes_)))
        for tree in self.trees_:
            totals += tree.predict(values)[:, :, 0]
        return totals / self.n_estimators

    @property
    def feature_importances_(self) -> Floats:
        return np.asarray(np.mean([tree.compute_feature_importances() for tree in self.trees_], axis=0))


def _build_estimator(dataset: TrainingSet) -> BaggedTrees:
    if dataset.settings.preset == "paper":
        return BaggedTrees(_MAX_TREES, len(dataset), 1)
    # Bounding each bootstrap sample caps the cost, while the whole forest still covers every story.
    max_samples, leaf_size = (500, 10) if dataset.is_return_target else (2000, 2)
    tree_count = min(20 + len(dataset) // 12, _MAX_TREES)
    return BaggedTrees(tree_count, min(max_samples, len(dataset)), min(leaf_size, max(len(dataset) // 30, 1)))


LEARNER = Learner(_build_estimator, "best", "min_samples_leaf", (20, 5, 2, 1), predict_smoothed_log_proba, 1.5)
