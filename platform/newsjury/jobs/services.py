"""Enqueueing, claiming, running, retrying, recovering and cancelling jobs."""

import logging
import time
from contextlib import nullcontext, suppress
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import Error, close_old_connections, connection, transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from newsjury.core.errors import describe_storage_error
from newsjury.core.text_cache import use_project_cache
from newsjury.jobs.attempt import Attempt, AttemptSupersededError
from newsjury.jobs.models import Job
from newsjury.jobs.queues import send_task
from newsjury.jobs.registry import JOB_KINDS, import_task
from newsjury.jobs.workers import find_dead_workers, get_worker_name
from newsjury_annotation.db import lock_row
from newsjury_annotation.models import Project
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.progress import Progress, null_progress

MAX_FAILURES = 3
RETAINED_JOBS_PER_KIND = 500
logger = logging.getLogger(__name__)


def _find_equivalent_jobs(job: Job, state: str) -> list[Job]:
    jobs = Job.objects.filter(project=job.project_id, kind=job.kind, state=state, finished_at=None)
    jobs = jobs.filter(cancel_requested=False) if state == Job.State.QUEUED else jobs
    return [candidate for candidate in jobs if candidate.arguments == job.arguments]


@transaction.atomic
def enqueue_job(kind: str, project: Project, **arguments: Any) -> Job:
    """Enqueue and return a job of `kind` for `project` with `arguments`, or return an equal queued job."""
    lock_row(Project, project.pk)
    job = Job(project=project, kind=kind, arguments=arguments)
    for queued_job in _find_equivalent_jobs(job, Job.State.QUEUED):
        return queued_job
    job.save()
    transaction.on_commit(lambda: notify_worker(job))
    return job


def notify_worker(job: Job) -> bool:
    """Send the message that makes a worker run `job`, and return whether the broker accepted it."""
    return send_task("job", job.queue, job.pk)


@transaction.atomic
def _claim_job(job: Job) -> bool:
    """Start an attempt at `job`, and return whether this worker's conditional update won it."""
    lock_row(Project, job.project_id)
    # A cancellation can arrive just as a failed attempt is requeued.
    if finish_cancelled_jobs(Job.objects.filter(pk=job.pk, state=Job.State.QUEUED)):
        return False
    # Otherwise a schedule that is shorter than its training would fill every worker with the same work.
    if _find_equivalent_jobs(job, Job.State.RUNNING):
        return False
    queued_row = Job.objects.filter(pk=job.pk, state=Job.State.QUEUED, attempts=job.attempts)
    job.attempts += 1
    changes = {"state": Job.State.RUNNING, "worker": get_worker_name(), "touched_at": timezone.now()}
    return bool(queued_row.update(attempts=job.attempts, progress=0, step="", lease_expired_at=None, **changes))


def run_job(job_id: int) -> None:
    """Run the job `job_id` if it is queued, then delete the oldest finished jobs of its kind."""
    job = Job.objects.select_related("project").filter(pk=job_id, state=Job.State.QUEUED).first()
    if job and _claim_job(job):
        _run_attempt(job, null_progress, retry=True)
        for queued_job in _find_equivalent_jobs(job, Job.State.QUEUED):
            if queued_job != job:
                notify_worker(queued_job)
        # Feeds and live projects create jobs every minute.
        finished_jobs = job.project.jobs.filter(kind=job.kind).exclude(finished_at=None)
        for newest_expired_id in finished_jobs.values_list("id", flat=True)[RETAINED_JOBS_PER_KIND:][:1]:
            finished_jobs.filter(id__lte=newest_expired_id).delete()


def run_job_inline(kind: str, project: Project, progress: Progress, **arguments: Any) -> str:
    """Run a job of `kind` for `project` in this process, and return its summary. Raises InputError on failure."""
    fields = {"state": Job.State.RUNNING, "attempts": 1, "worker": get_worker_name()}
    job = Job.objects.create(project=project, kind=kind, arguments=arguments, **fields)
    _run_attempt(job, progress, retry=False)
    finished_job = Job.objects.filter(pk=job.pk).first()
    if finished_job is None:
        raise InputError("The project was deleted meanwhile.")
    if finished_job.state != Job.State.DONE:
        raise InputError(finished_job.error or "The job was taken over by a worker.")
    return finished_job.summary


def _run_attempt(job: Job, progress: Progress, *, retry: bool) -> None:
    attempt, start_time = Attempt(job, progress), time.monotonic()
    log_fields = {"job": job.pk, "kind": job.kind, "project": job.project.slug, "attempt": job.attempts}
    logger.info("Job %s started.", job.pk, extra=log_fields)
    try:
        kind = JOB_KINDS[job.kind]
        # All threads share the cache's directory, so a threaded job would redirect another project's texts.
        with attempt.hold_lease(), nullcontext() if kind.is_threaded else use_project_cache(job.project):
            summary = import_task(kind.function)(attempt)
        attempt.job_row.update(state=Job.State.DONE, progress=1, summary=summary, error="", finished_at=timezone.now())
        logger.info("Job %s is done.", job.pk, extra={**log_fields, "seconds": round(time.monotonic() - start_time, 3)})
    except AttemptSupersededError:
        if finish_cancelled_jobs(attempt.job_row):
            logger.info("Job %s was cancelled.", job.pk, extra=log_fields)
        else:
            logger.warning("Job %s was given to another attempt.", job.pk, extra=log_fields)
    except InputError as error:
        record_failure(attempt.job_row, str(error), retry=False)
    except Exception as error:
        logger.exception("Job %s failed on attempt %s.", job.pk, job.attempts, extra=log_fields)
        if not connection.in_atomic_block:
            close_old_connections()
        # If this write fails too, the lease expires and `recover_jobs` reclaims the job.
        with suppress(Error):
            message = describe_storage_error(error) or f"{type(error).__name__}: {error}"
            record_failure(attempt.job_row, message, retry=retry and job.failures + 1 < MAX_FAILURES)
    except (KeyboardInterrupt, SystemExit):
        if retry:
            requeue_jobs(get_worker_name())
        else:
            record_failure(attempt.job_row, "It was interrupted.", retry=False)
        raise


def finish_cancelled_jobs(jobs: QuerySet[Job]) -> int:
    """Finish those of the idle `jobs` whose cancellation was requested, and return the count."""
    requested = jobs.filter(cancel_requested=True, finished_at=None)
    return requested.update(state=Job.State.CANCELLED, error="The job was cancelled.", finished_at=timezone.now())


def record_failure(job_row: QuerySet[Job], error: str, *, retry: bool) -> int:
    """Record `error` on `job_row`, and requeue it if `retry`. Return the count of rows that failed, not cancelled."""
    if finish_cancelled_jobs(job_row):
        return 0
    state, finished_at = (Job.State.QUEUED, None) if retry else (Job.State.FAILED, timezone.now())
    storable_error = error[:4000].replace("\0", "").encode(errors="replace").decode()
    return job_row.update(state=state, finished_at=finished_at, error=storable_error, failures=F("failures") + 1)


def requeue_jobs(worker_name_prefix: str) -> None:
    """Requeue the jobs of a gracefully stopped worker whose name starts with `worker_name_prefix`, with no failure."""
    running_jobs = Job.objects.filter(finished_at=None, state=Job.State.RUNNING, worker__startswith=worker_name_prefix)
    finish_cancelled_jobs(running_jobs)
    for job in running_jobs:
        if running_jobs.filter(pk=job.pk).update(state=Job.State.QUEUED):
            notify_worker(job)


def _reclaim_jobs(condition: Q) -> None:
    jobs = Job.objects.filter(condition, finished_at=None, state=Job.State.RUNNING)
    for job in jobs:
        error = "The worker stopped, or ran out of memory, before it was done."
        if record_failure(jobs.filter(pk=job.pk, attempts=job.attempts), error, retry=job.failures + 1 < MAX_FAILURES):
            logger.warning("Job %s lost its worker, %s.", job.pk, job.worker, extra={"job": job.pk})
            notify_worker(job)


def reclaim_dead_worker_jobs() -> None:
    """Reclaim the jobs of processes that have ended on this machine, without waiting for their leases to expire."""
    for name in find_dead_workers():
        _reclaim_jobs(Q(worker=name))


def recover_jobs(now: datetime) -> None:
    """Reclaim the jobs whose leases have expired by `now`, and resend messages that the broker may have lost."""
    lease = timedelta(seconds=settings.JOB_LEASE_SECONDS)
    reclaim_dead_worker_jobs()
    # A suspend or a clock change expires every lease at once, so a worker first gets time to renew its own.
    expired = Q(touched_at__lt=now - lease)
    _reclaim_jobs(expired & Q(lease_expired_at__lt=now - lease / 4))
    newly_expired = Job.objects.filter(expired, finished_at=None, state=Job.State.RUNNING, lease_expired_at=None)
    if newly_expired.exists():
        newly_expired.update(lease_expired_at=now)
    stale_jobs = Job.objects.filter(finished_at=None, state=Job.State.QUEUED, touched_at__lt=now - lease / 4)
    for job in stale_jobs.order_by("id"):
        if stale_jobs.filter(pk=job.pk).update(touched_at=now) and not notify_worker(job):
            break


def cancel_job(job: Job) -> str | None:
    """Cancel `job` and refresh it. Return a sentence for the log, or None if that was requested before.

    A queued job ends at once. A running one publishes nothing from now on, and ends at its next progress report.
    Raises InputError if the job has finished in another way.
    """
    row = Job.objects.filter(pk=job.pk)
    with transaction.atomic():
        requested = row.filter(finished_at=None, cancel_requested=False).update(cancel_requested=True)
        finish_cancelled_jobs(row.filter(state=Job.State.QUEUED))
    reclaim_dead_worker_jobs()
    job.refresh_from_db()
    if requested:
        return f"Cancelled job {job.pk} ({job.title})."
    if job.state in (Job.State.DONE, Job.State.FAILED):
        raise InputError(f"Job {job.pk} has already finished with the state {job.state}, so it cannot be cancelled.")
    return None
