"""The results of a training: forecasts, notes and model diagnostics."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.cache import ModelUnavailableError
from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.target import NO_LABEL, Target
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.learners.averaging import get_likelihoods
from newsjury_ensemble.learners.registry import VOTER_TYPES, VoterType
from newsjury_ensemble.learners.training_tasks import build_panel_task
from newsjury_ensemble.predictions import Forecast

if TYPE_CHECKING:
    from newsjury_ensemble.learners.base import ModelVoter
    from newsjury_ensemble.learners.datasets import ModelInputs
    from newsjury_ensemble.learners.fit_results import OutOfSamplePredictions
    from newsjury_ensemble.learners.trained import TrainedModels
    from newsjury_ensemble.learners.training import Trainer

_REFIT_COLUMNS = "position stories features setting threshold train_accuracy test_accuracy test_stories"
_MAX_TRAIN_SPLIT_ROWS = 5000
_MIN_REFERENCE_OUTCOMES = 200


class SplitPredictions(NamedTuple):
    """A model's predictions for the stories `rows`, in the labels of its training task."""

    rows: Ints
    true_labels: Ints
    probabilities: Floats
    predicted_labels: Ints


@dataclass(frozen=True)
class ModelRun:
    """The result of `vote_models`."""

    evidence: Evidence
    forecasts: dict[str, list[Forecast]]
    """The out-of-sample forecasts by target. A voter that always abstains has none."""
    notes: list[str] = field(default_factory=list)
    trainer: "Trainer | None" = None
    voter_names: list[str] = field(default_factory=list)

    def iter_voter_types(self) -> Iterator[tuple[VoterType, dict[str, str]]]:
        """Yield each type of voter in this run, with its models by voter name."""
        for voter_type in VOTER_TYPES.values():
            enabled = voter_type.list_models(self.evidence.settings)
            if models := {name: model for name, model in enabled.items() if name in self.voter_names}:
                yield voter_type, models

    def fit_voters(self, target_names: Iterable[str], is_pretrained: bool) -> list["ModelVoter"]:
        """Return the voters on `target_names`, fitted on all labels: the pretrained ones that voted, or the others."""
        targets, voters = [self.evidence.targets[name] for name in target_names], []
        for voter_type, models in self.iter_voter_types():
            if self.trainer and voter_type.is_pretrained == is_pretrained:
                voters += voter_type.load_class().fit(self.trainer, models, targets)
        keys = {(target, forecast.voter) for target, forecasts in self.forecasts.items() for forecast in forecasts}
        return [voter for voter in voters if not is_pretrained or (voter.mapping.target, f"model:{voter.name}") in keys]

    @cached_property
    def trained(self) -> "TrainedModels":
        """The models refitted on all known labels, for new stories. The first access costs one more fit."""
        return self._fit_final_models(list(self.forecasts))

    def _fit_final_models(self, target_names: list[str]) -> "TrainedModels":
        from newsjury_ensemble.learners.trained import TrainedModels

        evidence, voters, notes = self.evidence, self.fit_voters(target_names, is_pretrained=True), []
        try:
            voters += self.fit_voters(target_names, is_pretrained=False)
        except ModelUnavailableError as error:
            notes.append(str(error))
        notes += self.trainer.failures.values() if self.trainer else ()
        times = evidence.stories["decision_at"].max(), evidence.outcomes["known_at"].max()
        by_key = {(voter.mapping.target, f"model:{voter.name}"): voter for voter in voters}
        likelihoods: dict[tuple[str, str], Floats] = {}
        for name in target_names:
            labels = self._get_reference_labels(evidence.targets[name])
            likelihoods |= {(name, row.voter): get_likelihoods(row, labels) for row in self.forecasts[name]}
        known_until = max(filter(pd.notna, times), default=None)
        return TrainedModels(evidence.settings, by_key, known_until, tuple(notes), likelihoods)

    def _get_reference_labels(self, target: Target) -> Ints:
        """Return the labels that weight the models on `target`: its outcomes or, if those are few, also the votes'."""
        outcomes = target.training_labels
        if target.is_return or not self.trainer or np.count_nonzero(outcomes != NO_LABEL) >= _MIN_REFERENCE_OUTCOMES:
            return outcomes
        if inferred := self.trainer.inferred_labels:
            return inferred.final
        panel = build_panel_task(self.evidence, [target], self.trainer.splitter.corpus.readable, "")
        return np.where(outcomes == NO_LABEL, panel.training_labels, outcomes) if panel else outcomes

    @cached_property
    def final_votes(self) -> list[Forecast]:
        """The models' probabilities for final labels on the target `label`. Empty if every story has an outcome."""
        target = self.evidence.targets.get(LABEL_TARGET)
        if target is None or self.trainer is None or (target.training_labels != NO_LABEL).all():
            return []
        from newsjury_ensemble.learners.final_votes import predict_final_votes

        trained = vars(self).get("trained") or self._fit_final_models([LABEL_TARGET])
        return predict_final_votes(self.trainer, self.forecasts.get(LABEL_TARGET, []), trained.voters.values())

    @property
    def refits(self) -> pd.DataFrame:
        """One row per fit: each voter's learning curve. `model:panel` is scored against people's votes."""
        rows = [(*key, *summary) for key, predictions in self._predictions.items() for summary in predictions.summaries]
        return pd.DataFrame(rows, columns=["target", "voter", *_REFIT_COLUMNS.split()])

    @property
    def searches(self) -> pd.DataFrame:
        """The last fit's grid search: each voter's validation curve, in log loss."""
        fits = {key: predictions.last_fit for key, predictions in self._predictions.items() if predictions.last_fit}
        rows = [(*key, *row) for key, fitted in fits.items() for row in fitted.model.search_results]
        return pd.DataFrame(rows, columns=["target", "voter", "setting", "train_loss", "validation_loss"])

    def predict_splits(self, target: str, voter: str) -> dict[str, SplitPredictions]:
        """Return the predictions of the last fit of `voter` on `train` (latest 5,000), `validation`, `test`."""
        predictions = self._predictions.get((target, voter))
        if not (self.trainer and predictions and predictions.last_fit):
            return {}
        fit, _, features, model, _ = predictions.last_fit
        train, test = fit.train[-_MAX_TRAIN_SPLIT_ROWS:], fit.test[fit.task.training_labels[fit.test] != NO_LABEL]
        # The voters of one task share the features of their last fit.
        if (key := (features, fit.task.name)) not in self._input_cache:
            self._input_cache.clear()
            self._input_cache[key] = self.trainer.build_inputs(features, train)
        splits = {
            "train": (train, model.predict_proba(self._input_cache[key])),
            "validation": (model.validation.rows, model.tuning.calibration(model.validation.scores)),
            "test": (test, predictions.probabilities[test]),
        }
        labels, predict_labels = fit.task.training_labels, model.tuning.predict_labels
        return {
            name: SplitPredictions(rows, labels[rows], probabilities, predict_labels(probabilities))
            for name, (rows, probabilities) in splits.items()
            if len(rows)
        }

    def strongest(self, target: str, voter: str, count: int = 20) -> pd.DataFrame:
        """Return the `count` strongest features per label in the last fit of `voter` on `target`.

        The columns are `label`, `family`, `feature` and `weight`. Trees give importances, whose `label` is empty.
        """
        if count < 1:
            raise InputError(f"count must be at least 1, not {count}.")
        predictions = self._predictions.get((target, voter))
        if not (self.trainer and predictions and predictions.last_fit):
            return pd.DataFrame(columns=["label", "family", "feature", "weight"])
        fit, _, features, model, _ = predictions.last_fit
        rows = [
            ("" if label is None else fit.task.labels[label], column, weights[column])
            for label, weights in model.scorer.get_feature_weights(int(features.column_ends_[-1])).items()
            for column in np.argsort(-weights, kind="stable")[:count]
            if weights[column] > 0
        ]
        table = pd.DataFrame(rows, columns=["label", "column", "weight"])
        names = features.describe_columns(table["column"].to_numpy(np.int64), self.trainer.splitter.corpus)
        return pd.concat([table["label"], names, table["weight"]], axis=1)

    @cached_property
    def _input_cache(self) -> dict[object, "ModelInputs"]:
        return {}

    @cached_property
    def _predictions(self) -> dict[tuple[str, str], "OutOfSamplePredictions"]:
        entries = self.trainer.iter_predictions() if self.trainer else ()
        return {(mapping.target, f"model:{voter}"): predictions for mapping, voter, predictions in entries}
