"""The results of fits, and the out-of-sample predictions that they add up to."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.evidence.target import NO_LABEL
from newsjury_ensemble.learners.model import CalibratedModel, Tuning
from newsjury_ensemble.learners.model_selection import FitSpec
from newsjury_ensemble.text.features import FeatureTransformer


class FittedModel(NamedTuple):
    """One voter's model from one fit."""

    fit: FitSpec
    voter: str
    features: FeatureTransformer
    model: CalibratedModel
    train_accuracy: float
    """The accuracy on the latest training stories."""


class FitSummary(NamedTuple):
    """One row of `ModelRun.refits`."""

    position: int
    story_count: int
    feature_count: int
    setting: str
    threshold: float | None
    train_accuracy: float
    test_accuracy: float
    test_story_count: int


class FitResult(NamedTuple):
    """The cacheable result of one fit of one voter."""

    scores: Floats
    """The uncalibrated scores of the fit's test stories."""
    tuning: Tuning
    summary: FitSummary


@dataclass
class OutOfSamplePredictions:
    """One voter's predictions on one task, with one row per story."""

    scores: Floats
    probabilities: Floats
    labels: Ints
    summaries: list[FitSummary] = field(default_factory=list)
    tunings: dict[int, Tuning] = field(default_factory=dict)
    """By each fit's position."""
    last_fit: FittedModel | None = None

    @classmethod
    def create_empty(cls, story_count: int, label_count: int) -> "OutOfSamplePredictions":
        """Return a record of `story_count` stories and `label_count` labels, with no predictions yet."""
        shape = story_count, label_count
        return cls(np.full(shape, np.nan), np.full(shape, np.nan), np.full(story_count, NO_LABEL))

    def get_fit_result(self, fit: FitSpec) -> FitResult:
        """Return the part of this record that `fit` produced."""
        [summary] = (summary for summary in self.summaries if summary.position == fit.position)
        return FitResult(self.scores[fit.test], self.tunings[fit.position], summary)

    def add_scores(self, rows: Ints, scores: Floats, tuning: Tuning) -> None:
        """Store `scores` for the stories `rows`, with the probabilities and labels that `tuning` gives them."""
        self.scores[rows] = scores
        self.probabilities[rows] = tuning.calibration(scores)
        self.labels[rows] = tuning.predict_labels(self.probabilities[rows])

    def add_fit(self, tuning: Tuning, summary: FitSummary) -> None:
        """Store the `tuning` and `summary` of one fit."""
        self.tunings[summary.position] = tuning
        self.summaries.append(summary)

    def add_model(self, fitted: FittedModel) -> None:
        """Store `fitted` as the last fit, and summarise it. `add_scores` must have stored its test scores."""
        fit, _, features, model, train_accuracy = self.last_fit = fitted
        tested = fit.test[fit.task.training_labels[fit.test] != NO_LABEL]
        is_correct = self.labels[tested] == fit.task.training_labels[tested]
        feature_count = int(features.column_ends_[-1]) if model.scorer.columns is None else len(model.scorer.columns)
        accuracies = train_accuracy, float(is_correct.mean()) if len(tested) else np.nan
        sizes = len(fit.train), feature_count
        summary = FitSummary(fit.position, *sizes, model.setting, model.threshold, *accuracies, len(tested))
        self.add_fit(model.tuning, summary)
