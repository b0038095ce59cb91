"""The state of jobs, as pages, commands and the API report it."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from newsjury.jobs.models import Job
from newsjury.jobs.workers import has_workers
from newsjury_annotation.models import Project

# Workers that start with the site need time to send their first heartbeat.
STARTUP_GRACE = timedelta(seconds=5)
TRAINING_KINDS = ("train", "study")


def get_step(job: Job) -> str:
    """Return the current step of `job`, or the reason why it is waiting."""
    now = timezone.now()
    if job.state == Job.State.QUEUED:
        if job.created_at < now - STARTUP_GRACE and not has_workers(job.queue):
            return "No worker is running, so this waits. Start newsjury serve, or a worker."
        return "Waiting its turn"
    if job.state == Job.State.RUNNING:
        if job.touched_at < now - timedelta(seconds=settings.JOB_LEASE_SECONDS):
            return "The worker has stopped sending heartbeats"
        if job.cancel_requested:
            return "Cancelling, at the end of the current step"
    return job.step


def get_status(job: Job) -> dict[str, Any]:
    """Return the state, progress and step of `job`, which its page polls."""
    is_finished = job.finished_at is not None
    return {"state": job.display_state, "progress": job.progress, "step": get_step(job), "finished": is_finished}


def get_failed_training(project: Project) -> Job | None:
    """Return the latest finished, uncancelled training job of `project` if it failed, otherwise None."""
    finished_jobs = project.jobs.filter(kind__in=TRAINING_KINDS, state__in=[Job.State.DONE, Job.State.FAILED])
    job = finished_jobs.order_by("-finished_at", "-id").first()
    return job if job and job.state == Job.State.FAILED else None
