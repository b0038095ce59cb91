"""Running a job that mostly waits for the network on its own thread, so that its worker stays free."""

import logging
import threading

from django.db import connections

from newsjury.jobs.models import Job
from newsjury.jobs.registry import JOB_KINDS
from newsjury.jobs.services import run_job

MAX_JOB_THREADS = 24
"""For each worker. Each thread holds two database connections."""
logger = logging.getLogger(__name__)
_thread_slots = threading.BoundedSemaphore(MAX_JOB_THREADS)


def dispatch_job(job_id: int) -> None:
    """Run the job `job_id`, or start its thread. Without a free thread it stays queued, and is dispatched again."""
    kind = Job.objects.filter(pk=job_id).values_list("kind", flat=True).first()
    if kind is None or not JOB_KINDS[kind].is_threaded:
        run_job(job_id)
    elif _thread_slots.acquire(blocking=False):
        threading.Thread(target=_run_in_thread, args=[job_id], name=f"job-{job_id}", daemon=True).start()


def _run_in_thread(job_id: int) -> None:
    try:
        run_job(job_id)
    except Exception:
        logger.exception("Job %s could not be started.", job_id, extra={"job": job_id})
    finally:
        _thread_slots.release()
        connections.close_all()
