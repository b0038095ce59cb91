"""The text models' probabilities for final labels: from the final models, and never in sample."""

from collections.abc import Iterable

import numpy as np

from newsjury_ensemble.arrays import Ints
from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.evidence.target import NO_LABEL
from newsjury_ensemble.learners.base import ModelVoter
from newsjury_ensemble.learners.model import CalibratedModel
from newsjury_ensemble.learners.text_model import TextModelVoter
from newsjury_ensemble.learners.training import Trainer, limit_fit_threads
from newsjury_ensemble.learners.training_tasks import (
    FINAL_MODEL_NAME,
    PANEL_MODEL_NAME,
    TargetMapping,
    TrainingTask,
    build_panel_task,
)
from newsjury_ensemble.predictions import Forecast, argmax_rows

LARGE_STORY_COUNT = 10_000
"""From this many training stories, `model:panel` is cross-fitted on two folds in place of five."""


def predict_final_votes(trainer: Trainer, forecasts: list[Forecast], voters: Iterable[ModelVoter]) -> list[Forecast]:
    """Return each model's probabilities on the target `label`, from the final `voters`, sorted by name.

    A story that has an outcome keeps its out-of-sample one in `forecasts`, on which final labels are calibrated.
    """
    evidence, readable = trainer.splitter.evidence, trainer.splitter.corpus.readable
    target = evidence.targets[LABEL_TARGET]
    # `model:final` is fitted on the final labels, so it is no evidence about them.
    excluded_names = f"model:{PANEL_MODEL_NAME}", f"model:{FINAL_MODEL_NAME}"
    votes = {forecast.voter: forecast for forecast in forecasts if forecast.voter not in excluded_names}
    models: dict[str, list[tuple[CalibratedModel, Ints]]] = {}
    text_voters = [voter for voter in voters if isinstance(voter, TextModelVoter) and voter.name != FINAL_MODEL_NAME]
    for voter in (voter for voter in text_voters if voter.mapping.target == LABEL_TARGET):
        if voter.name != PANEL_MODEL_NAME:
            models[voter.name] = [(voter.model, np.flatnonzero(readable & (target.training_labels == NO_LABEL)))]
        elif task := build_panel_task(evidence.drop_excluded_votes(), [target], readable, voter.model_name):
            models[voter.name] = _cross_fit(trainer, voter, task)
    sums = {name: np.zeros((len(readable), len(target.labels))) for name in models}
    items = [((name, model), rows) for name, fold_models in models.items() for model, rows in fold_models]
    # All final models share one transformer.
    for (name, model), rows, inputs in trainer.iter_inputs(text_voters[0].features, items) if items else ():
        sums[name][rows] += model.predict_proba(inputs)
    for name, total in sums.items():
        with np.errstate(invalid="ignore"):
            mean = total / total.sum(axis=1, keepdims=True)
        if forecast := votes.get(f"model:{name}"):
            mean = np.where(np.isnan(mean), forecast.probabilities, mean)
        labels = argmax_rows(mean, target.positive_index)
        votes[f"model:{name}"] = TargetMapping.from_target(target).to_forecast(name, mean, labels)
    return [votes[voter] for voter in sorted(votes)]


def _cross_fit(trainer: Trainer, voter: TextModelVoter, task: TrainingTask) -> list[tuple[CalibratedModel, Ints]]:
    """Return one model per fold, with the rows that it may predict: its own fold's, and those without a label."""
    corpus = trainer.splitter.corpus
    rows = task.get_known_rows()[-corpus.settings.train_limit :]
    fold_count = 5 if len(rows) < LARGE_STORY_COUNT else 2
    folds = trainer.splitter.duplicate_groups % fold_count
    is_unused = np.ones(len(corpus), dtype=bool)
    is_unused[rows] = False
    fitted = []
    with limit_fit_threads():
        dataset = trainer.build_training_set(task, trainer.build_inputs(voter.features, rows), rows)
        for fold in range(fold_count):
            if task.has_enough_labels(rows[in_training := np.flatnonzero(folds[rows] != fold)]):
                model = voter.model.tuning.refit_model(voter.model_name, dataset.select_rows(in_training))
                fitted.append((model, np.flatnonzero(corpus.readable & (is_unused | (folds == fold)))))
    return fitted
