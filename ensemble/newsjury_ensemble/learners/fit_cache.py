"""A cache of fits between trainings. No fit uses later stories, so appending stories invalidates none.

The cache key hashes the inputs of a fit and of its task's earlier fits, so results equal those of a fresh run.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import joblib

from newsjury_ensemble.learners.fit_results import FitResult, OutOfSamplePredictions
from newsjury_ensemble.learners.model_selection import FitSpec, Splitter
from newsjury_ensemble.learners.persistence import VersionedPickleMixin

CachedFits = dict[tuple[str, int], dict[str, FitResult]]
"""By task name and position, then by voter."""


@dataclass(frozen=True)
class FitCache(VersionedPickleMixin):
    """The results of a training's fits, by cache key."""

    FILE_NAME = "Memory.joblib"

    results: dict[str, dict[str, FitResult]] = field(default_factory=dict)
    """By cache key, then by voter."""

    @classmethod
    def from_predictions(
        cls, splitter: Splitter, fits: list[FitSpec], predictions: dict[tuple[str, str], OutOfSamplePredictions]
    ) -> "FitCache":
        """Return a cache of those `fits` for which `predictions` has a result from every voter."""
        results = {}
        for fit, key in _iter_cache_keys(splitter, fits):
            records = {voter: predictions.get((fit.task.name, voter)) for voter in fit.task.learners}
            complete = {voter: record for voter, record in records.items() if record and fit.position in record.tunings}
            if len(complete) == len(records):
                results[key] = {voter: record.get_fit_result(fit) for voter, record in complete.items()}
        return cls(results)

    def get_cached_fits(self, splitter: Splitter, fits: list[FitSpec]) -> CachedFits:
        """Return the cached results for `fits`."""
        keyed_fits = _iter_cache_keys(splitter, fits) if self.results else ()
        return {(fit.task.name, fit.position): self.results[key] for fit, key in keyed_fits if key in self.results}


def _iter_cache_keys(splitter: Splitter, fits: list[FitSpec]) -> Iterator[tuple[FitSpec, str]]:
    """Yield `fits` with their keys, except each task's last fit (it is inspected) and folds (they use all stories)."""
    last_fits, keys = {fit.task.name: fit for fit in fits}, dict[str, str]()
    for fit in fits if splitter.is_chronological else ():
        task = fit.task
        if fit is last_fits[task.name]:
            continue
        settings = splitter.corpus.settings.model_dump_json()
        config = settings, task.labels, task.positive, task.is_return_target, task.learners
        previous_key = keys.get(task.name) or repr(config)
        story_hashes = splitter.corpus.hashes[: fit.test.max(initial=fit.position) + 1]
        outcomes = (task.known_from[fit.train], task.training_labels[fit.train], task.training_labels[fit.test])
        keys[task.name] = joblib.hash((previous_key, fit.position, story_hashes, fit.train, fit.test, outcomes), "sha1")
        yield fit, keys[task.name]
