"""Distribution of one job's work items over the workers of its queue, as a Celery group.

The job's own worker never waits for a peer. It runs the first item, and then from the last one backwards every item
that has no result, and abandons one as soon as a peer delivers it. So a busy, failing or killed peer cannot block or
fail the job. Inputs and results go through the default storage, because they are too large for messages.
"""

import logging
import pickle
import secrets
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.core.files import File
from django.core.files.storage import default_storage

from newsjury.core.storage import delete_directory, list_directory
from newsjury.core.text_cache import use_project_cache
from newsjury.jobs.models import Job, Worker
from newsjury.jobs.queues import send_group
from newsjury.jobs.workers import get_queue_workers, get_worker_name
from newsjury_ensemble.parallel import LocalExecutor, WorkFunction
from newsjury_ensemble.progress import Progress, scale_progress

STORAGE_PREFIX = "shares"
logger = logging.getLogger(__name__)


class _ItemAbandoned(BaseException):
    """Raised by an item's progress callback once its result is no longer needed from this worker."""


@dataclass(frozen=True)
class CeleryExecutor:
    """An `Executor` for the running attempt at `job`. `worker_count` includes the calling worker."""

    job: Job
    worker_count: int

    def map(self, function: WorkFunction, shared: Any, items: Sequence[Any], progress: Progress) -> list[Any]:
        if (count := len(items)) < 2:
            return LocalExecutor().map(function, shared, items, progress)
        call_key = (self.job.pk, self.job.attempts, secrets.randbits(48))
        directory, results = _get_directory(*call_key), {}
        try:
            _save_pickle(f"{directory}/shared", (function, shared))
            for index in range(1, count):
                _save_pickle(f"{directory}/{index}.input", items[index])
            send_group("work_item", self.job.queue, [(*call_key, index) for index in range(1, count)])
            for done_count, index in enumerate([0, *range(count - 1, 0, -1)]):
                item_progress = scale_progress(progress, done_count / count, (done_count + 1) / count)
                results[index] = _get_result(f"{directory}/{index}", function, shared, items[index], item_progress)
        finally:
            delete_directory(directory)
        return [results[index] for index in range(count)]


def create_executor(job: Job) -> CeleryExecutor | None:
    """Return an executor over the active workers of the queue of `job`, or None if this process is the only one."""
    worker_count = len({*get_queue_workers(job.queue), get_worker_name()})
    return CeleryExecutor(job, worker_count) if worker_count > 1 else None


def _get_result(item_path: str, function: WorkFunction, shared: Any, item: Any, progress: Progress) -> Any:
    """Return the result of `item`, from a peer or from this process, whichever has it first."""

    def report_progress(fraction: float, step: str) -> None:
        progress(fraction, step)
        if default_storage.exists(f"{item_path}.result"):
            raise _ItemAbandoned

    # A peer that has not started the item yet now skips it.
    default_storage.delete(f"{item_path}.input")
    with suppress(_ItemAbandoned):
        report_progress(0, "")
        return function(shared, item, report_progress)
    return _load_pickle(f"{item_path}.result")


def run_work_item(job_id: int, attempt_number: int, call_id: int, index: int) -> None:
    """Run and store the item `index` of another worker's `CeleryExecutor.map` call, unless it is no longer needed."""
    directory = _get_directory(job_id, attempt_number, call_id)
    job_row = Job.objects.filter(pk=job_id, state=Job.State.RUNNING, attempts=attempt_number)

    def check_needed(*_: object) -> None:
        if not job_row.exists() or not default_storage.exists(f"{directory}/shared"):
            raise _ItemAbandoned

    if (job := job_row.first()) is None or not default_storage.exists(f"{directory}/{index:d}.input"):
        return
    worker_row = Worker.objects.filter(name=get_worker_name())
    try:
        worker_row.update(peer_job_id=job_id)
        item, (function, shared) = _load_pickle(f"{directory}/{index}.input"), _load_pickle(f"{directory}/shared")
        with use_project_cache(job.project):
            _save_pickle(f"{directory}/{index}.result", function(shared, item, check_needed))
        logger.info("Ran work item %s of job %s.", index, job_id, extra={"job": job_id})
    except (_ItemAbandoned, FileNotFoundError):
        logger.debug("Abandoned work item %s of job %s.", index, job_id)
    except Exception:
        logger.warning("Work item %s of job %s failed, and is left to the job's worker.", index, job_id, exc_info=True)
    finally:
        worker_row.update(peer_job_id=None)


def delete_orphaned_work(now: datetime) -> None:
    """Delete the stored inputs and results of attempts that are no longer running."""
    # Listed before the query, so that the files of an attempt that starts meanwhile are kept.
    directories, _ = list_directory(STORAGE_PREFIX)
    attempts = Job.objects.filter(finished_at=None, state=Job.State.RUNNING).values_list("pk", "attempts")
    for directory in directories:
        if not any(directory.startswith(f"{STORAGE_PREFIX}/{job_id}-{number}-") for job_id, number in attempts):
            delete_directory(directory)


def _get_directory(job_id: int, attempt_number: int, call_id: int) -> str:
    # Integers only, and only workers write here, so no message, upload or backup can supply a pickle.
    return f"{STORAGE_PREFIX}/{job_id:d}-{attempt_number:d}-{call_id:d}"


def _save_pickle(name: str, value: object) -> None:
    with tempfile.SpooledTemporaryFile(2**26) as file:
        pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
        default_storage.save(name, File(file))


def _load_pickle(name: str) -> Any:
    with default_storage.open(name) as file:
        return pickle.load(file)
