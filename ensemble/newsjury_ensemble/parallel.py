"""The executor interface, and its implementation on one machine. Results never depend on the number of workers."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from newsjury_ensemble.cache import get_store_directory, use_store_directory
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.progress import Progress, null_progress, scale_progress

WorkFunction = Callable[[Any, Any, Progress], Any]
"""Takes the shared data, one item and a progress callback. It, its arguments and its result must be picklable."""

_MAX_CORE_COUNT = 8


class Executor(Protocol):
    """Applies a function to work items on `worker_count` workers."""

    @property
    def worker_count(self) -> int: ...

    def map(self, function: WorkFunction, shared: Any, items: Sequence[Any], progress: Progress) -> list[Any]:
        """Return `function(shared, item, progress)` for each of `items`, in order. Propagate its exceptions."""


@dataclass(frozen=True)
class LocalExecutor:
    """An `Executor` with `worker_count` joblib processes. One worker, or one item, runs in the calling process."""

    worker_count: int = 1

    def __post_init__(self) -> None:
        if self.worker_count < 1:
            raise InputError(f"The number of workers must be at least 1, not {self.worker_count}.")

    def map(self, function: WorkFunction, shared: Any, items: Sequence[Any], progress: Progress) -> list[Any]:
        count = len(items)
        if min(self.worker_count, count) < 2:
            steps = (scale_progress(progress, index / count, (index + 1) / count) for index in range(count))
            return [function(shared, item, step) for item, step in zip(items, steps, strict=True)]
        from joblib import Parallel, delayed, parallel_config

        # By default, idle processes would hold their models in memory for five minutes.
        with parallel_config("loky", inner_max_num_threads=1, idle_worker_timeout=2):
            pool = Parallel(min(self.worker_count, count), return_as="generator", batch_size=1)
        results, store_directory = [], get_store_directory()
        progress(0, "")
        for result in pool(delayed(_run_item)(store_directory, function, shared, item) for item in items):
            results.append(result)
            progress(len(results) / count, "")
        return results


def get_core_count() -> int:
    """Return the number of cores to use: `OMP_NUM_THREADS` as in numerical libraries, else all of them up to 8."""
    import joblib

    thread_limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(thread_limit), 1) if thread_limit.isdecimal() else min(int(joblib.cpu_count()), _MAX_CORE_COUNT)


def _run_item(store_directory: Path | None, function: WorkFunction, shared: Any, item: Any) -> Any:
    """Run one item in a child process, with the parent's text cache."""
    with use_store_directory(store_directory):
        return function(shared, item, null_progress)
