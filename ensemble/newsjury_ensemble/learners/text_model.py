"""Voters fitted on the project's labels: the `estimators`, the fine-tuned encoder, `model:panel`, `model:final`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from newsjury_ensemble.arrays import Floats
from newsjury_ensemble.cache import ModelUnavailableError
from newsjury_ensemble.evidence.target import NO_LABEL, Target
from newsjury_ensemble.learners.base import ModelVoter, VoterInputs
from newsjury_ensemble.learners.datasets import ModelInputs
from newsjury_ensemble.learners.estimators import load_learner
from newsjury_ensemble.learners.fit_results import FittedModel
from newsjury_ensemble.learners.inspection import Explanation, compute_feature_effects
from newsjury_ensemble.learners.model import CalibratedModel
from newsjury_ensemble.learners.training import Trainer
from newsjury_ensemble.learners.training_tasks import (
    FINAL_MODEL_NAME,
    MIN_TRAINING_STORIES,
    PANEL_MODEL_NAME,
    TrainingTask,
    build_final_task,
    build_tasks,
)
from newsjury_ensemble.predictions import Forecast
from newsjury_ensemble.progress import Progress, scale_progress
from newsjury_ensemble.text.features import FeatureTransformer


@dataclass(frozen=True)
class TextModelVoter(ModelVoter):
    """A calibrated learner on fitted features."""

    features: FeatureTransformer
    model: CalibratedModel

    @classmethod
    def from_fitted(cls, fitted: FittedModel) -> list[Self]:
        """Return one voter for each target that the task of `fitted` counts for."""
        fit, name, features, model, _ = fitted
        return [cls(name, model.scorer.learner, mapping, features, model) for mapping in fit.task.mappings]

    @classmethod
    def fit(cls, trainer: Trainer, models: dict[str, str], targets: list[Target]) -> list[Self]:
        """Refit the tasks that `predict_out_of_sample` ran, whose forecasts calibrate the new models."""
        names = {target.name for target in targets}
        tasks = [task for task in trainer.tasks if any(mapping.target in names for mapping in task.mappings)]
        if inferred := trainer.inferred_labels:
            labels = np.where(trainer.splitter.corpus.readable, inferred.final, NO_LABEL)
            tasks = [replace(task, training_labels=labels) if task.name == FINAL_MODEL_NAME else task for task in tasks]
        fits = list(filter(None, map(trainer.splitter.plan_final_fit, tasks)))
        return [voter for fitted in trainer.fit_final_models(fits) for voter in cls.from_fitted(fitted)] if fits else []

    @classmethod
    def predict_out_of_sample(
        cls, trainer: Trainer, models: dict[str, str], targets: list[Target], progress: Progress
    ) -> Iterator[tuple[str, Forecast]]:
        splitter, fits = trainer.splitter, []
        trainer.tasks = build_tasks(splitter.evidence, targets, splitter.corpus.readable, models)
        if (inferred := trainer.inferred_labels) and (learner := models.get(PANEL_MODEL_NAME)):
            label_targets = (target for target in targets if not target.is_return)
            readable = splitter.corpus.readable
            trainer.tasks += [build_final_task(target, inferred.online, readable, learner) for target in label_targets]
        for task in trainer.tasks:
            if not (planned := splitter.plan_fits(task)):
                trainer.notes.append(_describe_untrainable_task(task))
            fits += planned
        if not fits:
            return
        try:
            splitter.corpus.extract_features(scale_progress(progress, 0, 0.5), trainer.executor)
        except ModelUnavailableError as error:
            trainer.notes.append(f"The text models abstain. {error}")
            return
        trainer.run_fits(fits, scale_progress(progress, 0.5, 1))
        trainer.notes += [f"model:{voter} abstains. {message}" for voter, message in trainer.failures.items()]
        for mapping, voter, predictions in trainer.iter_predictions():
            yield mapping.target, mapping.to_forecast(voter, predictions.probabilities, predictions.labels)

    @property
    def label_count(self) -> int:
        return self.model.scorer.label_count

    def predict_proba(self, inputs: VoterInputs) -> Floats:
        return self.model.predict_proba(inputs.transform(self.features))

    def to_forecast(self, probabilities: Floats) -> Forecast:
        return self.mapping.to_forecast(self.name, probabilities, self.model.tuning.predict_labels(probabilities))

    def explain(self, story: VoterInputs, words: list[str], variants: VoterInputs) -> Explanation:
        explanation = super().explain(story, words, variants)
        if load_learner(self.model_name).view == "texts":
            return explanation
        label = self.mapping.labels.index(explanation.label)

        def predict_label(inputs: ModelInputs) -> Floats:
            return self.to_forecast(self.model.predict_proba(inputs)).probabilities[:, label]

        features, families = compute_feature_effects(story.corpus, self.features, self.model.scorer, predict_label)
        return replace(explanation, features=features, families=families)


def _describe_untrainable_task(task: TrainingTask) -> str:
    rows, minimum = task.get_known_rows(), MIN_TRAINING_STORIES
    sources = {PANEL_MODEL_NAME: "a clear majority of people's votes", FINAL_MODEL_NAME: "a vote"}
    subject = f"model:{task.name} abstains" if task.name in sources else f"The text models abstain on {task.name}"
    source = sources.get(task.name, "an outcome")
    if len(rows) < minimum:
        requirement = f"{minimum} stories with text and {source}, and there are {len(rows)}"
    elif not task.has_enough_labels(rows):
        label = task.labels[np.bincount(task.training_labels[rows]).argmax()]
        requirement = f"two labels with two stories each, and only {label} has them"
    else:
        requirement = f"{minimum} stories of two labels with {source} known before the stories to be forecast"
    return f"{subject}: training needs {requirement}."
