"""One classification tree."""

from sklearn.tree import DecisionTreeClassifier

from newsjury_ensemble.learners.datasets import TrainingSet
from newsjury_ensemble.learners.estimators import Learner, predict_smoothed_log_proba


def _build_estimator(dataset: TrainingSet) -> DecisionTreeClassifier:
    if dataset.settings.preset == "paper":
        return DecisionTreeClassifier(max_depth=3, min_samples_leaf=200, random_state=0)
    depth = 3 if dataset.is_return_target else 6 + dataset.label_count
    # About the impurity decrease that the best of a few hundred uninformative features has by chance.
    gain = (1 if dataset.is_return_target else 3) / len(dataset)
    leaf = max(2, len(dataset) // 150)
    return DecisionTreeClassifier(max_depth=depth, min_samples_leaf=leaf, min_impurity_decrease=gain, random_state=0)


LEARNER = Learner(_build_estimator, "best", "max_depth", (2, 3, 5, 8, 12), predict_smoothed_log_proba, 0.7)
