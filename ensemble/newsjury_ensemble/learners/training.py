"""Runs fits. Fits at one position share their features, and learners share each training set."""

import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TypeVar

import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

from newsjury_ensemble.arrays import Ints
from newsjury_ensemble.cache import ModelUnavailableError
from newsjury_ensemble.evidence.target import NO_LABEL
from newsjury_ensemble.learners.datasets import ModelInputs, TrainingSet
from newsjury_ensemble.learners.estimators import load_learner
from newsjury_ensemble.learners.fit_cache import CachedFits, FitCache
from newsjury_ensemble.learners.fit_results import FittedModel, OutOfSamplePredictions
from newsjury_ensemble.learners.model import Tuning, ValidationScores, ValidationSplit, fit_model
from newsjury_ensemble.learners.model_selection import FitSpec, Splitter
from newsjury_ensemble.learners.training_tasks import InferredLabels, TargetMapping, TrainingTask
from newsjury_ensemble.parallel import Executor, LocalExecutor, get_core_count
from newsjury_ensemble.progress import Progress, null_progress, scale_progress
from newsjury_ensemble.text.features import FeatureTransformer

Key = TypeVar("Key")

CHUNK_SIZE = 5000
"""The number of stories that are transformed at once for prediction."""
_FIT_OVERHEAD_ROWS = 500
_MIN_VALIDATION_ROWS = 20
_PREFERRED_VALIDATION_ROWS = 200
_TRAIN_ACCURACY_ROWS = 300
_MIN_NONZEROS_FOR_THREADS = 200_000
# Each thread holds a copy of its training set, and the linear learners are serialised anyway.
_MAX_THREADS = 3


@dataclass
class Trainer:
    """Runs the fits that `splitter` plans, and records their out-of-sample predictions."""

    splitter: Splitter
    executor: Executor | None = None
    previous_fits: FitCache | None = None
    fixed_tunings: dict[tuple[str, str], dict[int, Tuning]] = field(default_factory=dict)
    """An earlier run's `OutOfSamplePredictions.tunings`, which reproduce its fits."""
    tasks: list[TrainingTask] = field(default_factory=list)
    planned_fits: list[FitSpec] = field(default_factory=list)
    predictions: dict[tuple[str, str], OutOfSamplePredictions] = field(default_factory=dict)
    """By task name and voter."""
    failures: dict[str, str] = field(default_factory=dict)
    """The error message of each voter whose learner is unavailable."""
    notes: list[str] = field(default_factory=list)
    inferred_labels: InferredLabels | None = None
    """What `model:final` learns, if the run has it."""

    def __getstate__(self) -> dict[str, object]:
        # The executor belongs to the process that started the training, and the earlier fits have been used.
        return self.__dict__ | {"executor": None, "previous_fits": None}

    def run_fits(self, fits: list[FitSpec], progress: Progress = null_progress) -> None:
        """Run `fits` on the executor and record their test predictions. Fits found in `previous_fits` are reused."""
        self.planned_fits, executor = fits, self.executor or LocalExecutor()
        cached_fits = self.previous_fits.get_cached_fits(self.splitter, fits) if self.previous_fits else {}
        partitions = _partition_fits(fits, executor.worker_count)
        for predictions, failures in executor.map(_run_partition, (self.splitter, cached_fits), partitions, progress):
            self.predictions |= predictions
            self.failures |= failures

    @property
    def fit_cache(self) -> FitCache:
        """The reusable results of this training, for `vote_models(memory=...)`."""
        return FitCache.from_predictions(self.splitter, self.planned_fits, self.predictions)

    def iter_predictions(self) -> Iterator[tuple[TargetMapping, str, OutOfSamplePredictions]]:
        """Yield (mapping, voter, predictions) for each voter that was fitted and each target that it counts for."""
        for task in self.tasks:
            for voter in task.learners:
                if predictions := self.predictions.get((task.name, voter)):
                    yield from ((mapping, voter, predictions) for mapping in task.mappings)

    def fit_final_models(self, fits: list[FitSpec]) -> list[FittedModel]:
        """Return the models of the final `fits`, which have no test rows."""
        if not self.splitter.corpus.is_extracted:
            self.splitter.corpus.extract_features(executor=self.executor)
        # Not distributed: sending the trainer to another worker takes longer than one fit.
        return self.fit(fits)

    def run_in_order(self, fits: list[FitSpec], cached_fits: CachedFits, progress: Progress) -> None:
        """Run `fits` by position in this process, taking results from `cached_fits` where it has them."""
        for fit in fits:
            if results := cached_fits.get((fit.task.name, fit.position)):
                for voter in fit.task.learners:
                    predictions, (scores, tuning, summary) = self._get_predictions(fit.task, voter), results[voter]
                    predictions.add_scores(fit.test, scores, tuning)
                    predictions.add_fit(tuning, summary)
        fits = [fit for fit in fits if (fit.task.name, fit.position) not in cached_fits]
        total_cost, start = sum(len(fit.train) + _FIT_OVERHEAD_ROWS for fit in fits), 0
        for position in sorted({fit.position for fit in fits}):
            group = [fit for fit in fits if fit.position == position]
            end = start + sum(len(fit.train) + _FIT_OVERHEAD_ROWS for fit in group)
            if models := self.fit(group, scale_progress(progress, start / total_cost, end / total_cost)):
                self._record_fits(models)
            start = end

    def fit(self, fits: list[FitSpec], progress: Progress = null_progress) -> list[FittedModel]:
        """Return every voter's model for `fits`, which all have one position."""
        with limit_fit_threads():
            feature_rows = self.splitter.get_feature_rows(fits[0].position)
            features = FeatureTransformer().fit(self.splitter.corpus, rows=feature_rows)
            row_sets = [rows for fit in fits for rows in (fit.train, fit.validation) if rows is not None]
            rows = np.unique(np.concatenate(row_sets))
            inputs = self.build_inputs(features, rows)

            def fit_group(group: tuple[FitSpec, list[str]]) -> list[FittedModel]:
                with _skip_validation():
                    return list(self._fit_voters(*group, features, inputs, rows))

            # Small fits mostly hold the GIL, so threads would not help.
            thread_count = min(get_core_count(), _MAX_THREADS) if inputs.matrix.nnz > _MIN_NONZEROS_FOR_THREADS else 1
            groups = [(fit, voters) for fit in fits for voters in _group_voters(fit.task, thread_count)]
            models: list[FittedModel] = []
            with ThreadPoolExecutor(thread_count) as pool:
                results = (pool.map if thread_count > 1 else map)(fit_group, groups)
                try:
                    for index, (fit, _) in enumerate(groups):
                        progress(index / len(groups), f"Training for {fit.task.name} on {len(fit.train):,} stories")
                        models += next(results)
                finally:
                    pool.shutdown(cancel_futures=True)
        order = [(fit.task.name, voter) for fit in fits for voter in fit.task.learners]
        return sorted(models, key=lambda fitted: order.index((fitted.fit.task.name, fitted.voter)))

    def build_inputs(self, features: FeatureTransformer, rows: Ints) -> ModelInputs:
        """Return the model inputs of the stories `rows` under the fitted `features`."""
        return ModelInputs.from_corpus(self.splitter.corpus, features, rows)

    def iter_inputs(
        self, features: FeatureTransformer, items: list[tuple[Key, Ints]]
    ) -> Iterator[tuple[Key, Ints, ModelInputs]]:
        """Yield (key, rows, inputs) in chunks for each (key, rows) of `items`, transforming each story only once."""
        all_rows = np.unique(np.concatenate([rows for _, rows in items]))
        for start in range(0, len(all_rows), CHUNK_SIZE):
            inputs = self.build_inputs(features, chunk := all_rows[start : start + CHUNK_SIZE])
            for key, rows in items:
                if len(indexes := np.flatnonzero(np.isin(chunk, rows))):
                    yield key, chunk[indexes], inputs[indexes]

    def build_training_set(self, task: TrainingTask, inputs: ModelInputs, rows: Ints) -> TrainingSet:
        """Return `inputs`, which belong to the stories `rows`, with their labels in `task`."""
        settings = self.splitter.corpus.settings
        return TrainingSet(inputs, task.training_labels[rows], len(task.labels), settings, task.is_return_target)

    def _fit_voters(
        self, fit: FitSpec, voters: list[str], features: FeatureTransformer, inputs: ModelInputs, rows: Ints
    ) -> Iterator[FittedModel]:
        task = fit.task

        def build_set(subset: Ints) -> TrainingSet:
            return self.build_training_set(task, inputs[np.searchsorted(rows, subset)], subset)

        @cache
        def get_splits() -> list[ValidationSplit]:
            splits = (split for split in self.splitter.iter_inner_splits(fit) if len(split[0]) > 4 and len(split[1]))
            return [ValidationSplit(build_set(past), build_set(test), test) for past, test in splits]

        dataset, latest = build_set(fit.train), build_set(fit.train[-_TRAIN_ACCURACY_ROWS:])
        for voter in voters:
            if voter in self.failures:
                continue
            learner = task.learners[voter]
            try:
                if tuning := self.fixed_tunings.get((task.name, voter), {}).get(fit.position):
                    model = tuning.refit_model(learner, dataset)
                else:
                    model = fit_model(learner, dataset, task.positive, get_splits, self._get_past_scores(fit, voter))
            except ModelUnavailableError as error:
                self.failures[voter] = str(error)
                continue
            accuracy = float(np.mean(model.tuning.predict_labels(model.predict_proba(latest.inputs)) == latest.labels))
            yield FittedModel(fit, voter, features, model, accuracy)

    def _get_past_scores(self, fit: FitSpec, voter: str) -> ValidationScores | None:
        """Return the later half of the past forecasts of `voter` whose outcomes `fit` may use, or None if too few."""
        predictions = self.predictions.get((fit.task.name, voter))
        # A fold's predictions depend on the other folds' labels, so only a fit without test rows may use them.
        if predictions is None or (not self.splitter.is_chronological and len(fit.test)):
            return None
        rows = fit.train[predictions.labels[fit.train] != NO_LABEL]
        rows = rows[-max(len(rows) // 2, _PREFERRED_VALIDATION_ROWS) :]
        if len(rows) < _MIN_VALIDATION_ROWS:
            return None
        return ValidationScores(rows, predictions.scores[rows], fit.task.training_labels[rows])

    def _get_predictions(self, task: TrainingTask, voter: str) -> OutOfSamplePredictions:
        if (key := (task.name, voter)) not in self.predictions:
            self.predictions[key] = OutOfSamplePredictions.create_empty(len(self.splitter.corpus), len(task.labels))
        return self.predictions[key]

    def _record_fits(self, models: list[FittedModel]) -> None:
        """Predict the test rows of `models`, which share their features, and record the results."""
        items = [(fitted, fitted.fit.test) for fitted in models]
        for (fit, voter, _, model, _), rows, inputs in self.iter_inputs(models[0].features, items):
            self._get_predictions(fit.task, voter).add_scores(rows, model.scorer(inputs), model.tuning)
        for fitted in models:
            self._get_predictions(fitted.fit.task, fitted.voter).add_model(fitted)


def _partition_fits(fits: list[FitSpec], worker_count: int) -> list[list[FitSpec]]:
    """Return one partition per worker, since each refits the features. A voter's fits of one task stay together."""
    tasks = {fit.task.name: fit.task for fit in fits}
    keys = [(name, voter) for name, task in tasks.items() for voter in task.learners]
    count, partitions = min(worker_count, len(keys)), []
    for index in range(count):
        learners: dict[str, dict[str, str]] = {}
        for name, voter in keys[index * len(keys) // count : (index + 1) * len(keys) // count]:
            learners.setdefault(name, {})[voter] = tasks[name].learners[voter]
        subtasks = {name: replace(tasks[name], learners=learners[name]) for name in learners}
        partitions.append([replace(fit, task=subtasks[fit.task.name]) for fit in fits if fit.task.name in subtasks])
    return partitions


def _group_voters(task: TrainingTask, thread_count: int) -> list[list[str]]:
    """Return the voters of `task` by thread. Those that use the global RNG share one, so that others run meanwhile."""
    serial = [voter for voter, kind in task.learners.items() if thread_count > 1 and load_learner(kind).uses_global_rng]
    return [group for group in (serial, [voter for voter in task.learners if voter not in serial]) if group]


@contextmanager
def limit_fit_threads() -> Iterator[None]:
    """Limit numerical libraries to one thread, since rounding varies with the thread count. Silence fit warnings."""
    with _get_thread_controller().limit(limits=1), _skip_validation(), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield


def _skip_validation() -> AbstractContextManager[None]:
    """Disable scikit-learn's input and parameter validation in the current thread."""
    return config_context(assume_finite=True, skip_parameter_validation=True)  # type: ignore[no-any-return]


@cache
def _get_thread_controller() -> ThreadpoolController:
    return ThreadpoolController()


def _run_partition(
    shared: tuple[Splitter, CachedFits], fits: list[FitSpec], progress: Progress
) -> tuple[dict[tuple[str, str], OutOfSamplePredictions], dict[str, str]]:
    splitter, cached_fits = shared
    trainer = Trainer(splitter)
    trainer.run_in_order(fits, cached_fits, progress)
    return trainer.predictions, trainer.failures
