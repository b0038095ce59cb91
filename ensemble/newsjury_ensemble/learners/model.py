"""Fitting, tuning and calibration of one learner on one training set."""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.dummy import DummyClassifier

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.learners.calibration import Calibration, find_best_threshold
from newsjury_ensemble.learners.datasets import ModelInputs, TrainingSet
from newsjury_ensemble.learners.estimators import load_learner
from newsjury_ensemble.predictions import argmax_rows

_GLOBAL_RNG_LOCK = threading.Lock()


class ValidationSplit(NamedTuple):
    """A split of one training set into a part to fit on and a part to validate on."""

    train: TrainingSet
    validation: TrainingSet
    rows: Ints
    """The story indexes of `validation`."""


class ValidationScores(NamedTuple):
    """Out-of-sample scores for the stories `rows`, with their true labels."""

    rows: Ints
    scores: Floats
    labels: Ints


@dataclass(frozen=True)
class Scorer:
    """A fitted estimator with its selected feature `columns`. Calling it gives uncalibrated scores."""

    learner: str
    estimator: Any
    columns: Ints | None
    label_count: int

    @classmethod
    def fit(cls, name: str, dataset: TrainingSet, param_value: float | None) -> "Scorer":
        """Fit the learner `name` on `dataset`. `param_value`, unless None, overrides its tunable parameter."""
        learner, dataset = load_learner(name), dataset.balanced
        estimator, view = learner.build(dataset), dataset.get_view(learner.view)
        if param_value is not None:
            estimator.set_params(**{learner.param_name: param_value})
        if not view.shape[-1] or np.count_nonzero(dataset.label_counts) < 2:
            estimator = DummyClassifier()
        with _GLOBAL_RNG_LOCK if learner.uses_global_rng else nullcontext():
            estimator.fit(view, dataset.labels, sample_weight=dataset.sample_weights)
        return cls(name, estimator, dataset.select_columns(learner.view), dataset.label_count)

    def __call__(self, inputs: ModelInputs) -> Floats:
        """Return scores of shape (stories, labels). A label absent from training scores below all others."""
        if isinstance(self.estimator, DummyClassifier):
            return np.zeros((len(inputs), self.label_count))
        learner = load_learner(self.learner)
        class_scores = learner.predict_scores(self.estimator, inputs.get_view(learner.view, self.columns))
        scores = np.repeat(class_scores.min(axis=1, keepdims=True) - 1 / learner.prior_slope, self.label_count, axis=1)
        scores[:, self.estimator.classes_] = class_scores
        return scores

    def get_feature_weights(self, feature_count: int) -> dict[int | None, Floats]:
        """Return the weights of all `feature_count` features by label index, or a tree's importances under None."""
        estimator = self.estimator
        weights = getattr(estimator, "coef_", getattr(estimator, "feature_log_prob_", None))
        if weights is not None:
            weights = np.vstack([-weights, weights]) if len(weights) == 1 else weights - weights.mean(axis=0)
            by_label = dict(zip(estimator.classes_.tolist(), weights, strict=True))
        else:
            by_label = {None: estimator.feature_importances_} if hasattr(estimator, "feature_importances_") else {}
        columns = np.arange(feature_count) if self.columns is None else self.columns
        return {label: np.bincount(columns, row, feature_count).astype(np.float64) for label, row in by_label.items()}


class Tuning(NamedTuple):
    """The parameters chosen out of sample. With the training set, they reproduce the model exactly."""

    param_value: float | None
    """The value that grid search chose."""
    calibration: Calibration
    decision_weights: Floats
    """Multiplies the probabilities before the argmax. Balancing and thresholds act here, to preserve calibration."""
    positive: int | None
    """The label index that wins a tie."""

    def refit_model(self, name: str, dataset: TrainingSet) -> "CalibratedModel":
        """Return the learner `name` fitted on `dataset` with these parameters."""
        no_scores, _ = _cross_validate(name, None, (), dataset.label_count)
        return CalibratedModel(Scorer.fit(name, dataset, self.param_value), self, no_scores)

    def predict_labels(self, probabilities: Floats) -> Ints:
        """Return the label index for each row of `probabilities`."""
        return argmax_rows(probabilities * self.decision_weights, self.positive)


@dataclass(frozen=True)
class CalibratedModel:
    """A fitted learner with its calibration, decision rule and validation results."""

    scorer: Scorer
    tuning: Tuning
    validation: ValidationScores
    setting: str = ""
    threshold: float | None = None
    search_results: Sequence[tuple[str, float, float]] = ()
    """Each setting of the grid search, with its training and validation log loss."""

    def predict_proba(self, inputs: ModelInputs) -> Floats:
        """Return calibrated probabilities for `inputs`, of shape (stories, labels)."""
        return self.tuning.calibration(self.scorer(inputs))


def fit_model(
    name: str,
    dataset: TrainingSet,
    positive: int | None,
    get_splits: Callable[[], Sequence[ValidationSplit]],
    past_scores: ValidationScores | None,
) -> CalibratedModel:
    """Fit, tune and calibrate the learner `name` on `dataset`.

    `past_scores` are its earlier forecasts of these stories. They replace validation on `get_splits()`, at no cost.
    """
    learner, settings, counts = load_learner(name), dataset.settings, dataset.label_counts

    def fit_calibration(result: ValidationScores) -> Calibration:
        return Calibration.fit(result.scores, result.labels, counts, learner.prior_slope, dataset.is_return_target)

    param_value, search = None, []
    if settings.grid_search and get_splits():
        candidates = []
        for param_value in learner.param_grid:
            validation, scorer = _cross_validate(name, param_value, get_splits(), dataset.label_count)
            calibration, train = fit_calibration(validation), get_splits()[-1].train
            train_loss = calibration.compute_log_loss(scorer(train.inputs), train.labels) if scorer else np.nan
            validation_loss = calibration.compute_log_loss(validation.scores, validation.labels)
            search.append((f"{learner.param_name}={param_value}", train_loss, validation_loss))
            candidates.append(validation)
        best = int(np.argmin([loss for _, _, loss in search]))
        param_value, validation = learner.param_grid[best], candidates[best]
    else:
        validation = past_scores or _cross_validate(name, None, get_splits(), dataset.label_count)[0]

    scorer, calibration = Scorer.fit(name, dataset, param_value), fit_calibration(validation)
    decision_weights, threshold = np.ones(dataset.label_count), None
    if settings.balance != "none":
        decision_weights = np.divide(len(dataset), counts, out=decision_weights, where=counts > 0)
    tuned_label = 0 if positive is None and dataset.label_count == 2 else positive
    if settings.threshold not in (None, "none") and tuned_label is not None and len(validation.rows):
        probabilities = calibration(validation.scores)
        runner_up = np.delete(probabilities, tuned_label, axis=1).max(axis=1)
        is_positive = (validation.labels == tuned_label).astype(np.int64)
        pairwise = probabilities[:, tuned_label] / (probabilities[:, tuned_label] + runner_up)
        threshold = find_best_threshold(pairwise, is_positive, str(settings.threshold))
        decision_weights = np.where(np.arange(dataset.label_count) == tuned_label, 1 - threshold, threshold)
    setting = f"{learner.param_name}={getattr(scorer.estimator, learner.param_name, None)}"
    tuning = Tuning(param_value, calibration, decision_weights, positive)
    return CalibratedModel(scorer, tuning, validation, setting, threshold, search)


def _cross_validate(
    name: str, param_value: float | None, splits: Sequence[ValidationSplit], label_count: int
) -> tuple[ValidationScores, Scorer | None]:
    no_rows = np.empty(0, np.int64)
    parts, scorer = [ValidationScores(no_rows, np.empty((0, label_count)), no_rows)], None
    for split in splits:
        scorer = Scorer.fit(name, split.train, param_value)
        parts.append(ValidationScores(split.rows, scorer(split.validation.inputs), split.validation.labels))
    return ValidationScores(*map(np.concatenate, zip(*parts, strict=True))), scorer
