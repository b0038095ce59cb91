"""The periodic tasks of live projects. Closing runs here; anything that could be slow becomes a job."""

import logging
import threading
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import cache

from django.db import close_old_connections, connection, transaction
from django.db.models import F, Q, QuerySet
from django.utils.module_loading import import_string

from newsjury.forecasting.selectors.trainings import get_current_training
from newsjury.jobs.models import Job
from newsjury.jobs.services import enqueue_job
from newsjury.live.models import LeaderboardCache, Ledger
from newsjury.live.selectors import changes
from newsjury_annotation.models import Project, Story

RETRY_DELAY = timedelta(seconds=30)
logger = logging.getLogger(__name__)
_loaded_trainings: set[tuple[int, datetime]] = set()
"""The trainings for which this process has enqueued the loading of the models."""


def _get_live_projects() -> QuerySet[Project]:
    return Project.objects.filter(stored_settings__mode="live")


def run_for_projects(projects: Iterable[Project], function: Callable[[Project], object]) -> list[Project]:
    """Return the `projects` for which `function` returned a true value. One project's failure does not stop others."""
    active_projects = []
    for project in projects:
        try:
            active_projects += [project] * bool(function(project))
        except Exception:
            logger.exception("A periodic task of project %s failed.", project.slug, extra={"project": project.slug})
            if not connection.in_atomic_block:
                close_old_connections()
    return active_projects


def enqueue_once(kind: str, project: Project, now: datetime, **arguments: object) -> Job:
    """Enqueue a `kind` job in place of older ones, unless an equal one is active, or just failed or was cancelled."""
    jobs = project.jobs.filter(kind=kind)
    for job in jobs.filter(Q(finished_at=None) | (~Q(state=Job.State.DONE) & Q(finished_at__gt=now - RETRY_DELAY))):
        if job.arguments == arguments:
            return job
    # A page may still be polling a job that has just ended.
    jobs.filter(finished_at__lt=now - RETRY_DELAY).delete()
    return enqueue_job(kind, project, **arguments)


@cache
def _get_warm_up_thread() -> threading.Thread:
    """Compile the kernels in a thread: that is slow the first time, and other periodic tasks need not wait for it."""
    thread = threading.Thread(target=lambda: import_string("newsjury.live.services.closing.warm_up")(), daemon=True)
    thread.start()
    return thread


def close_due_stories(now: datetime) -> None:
    """Close the stories due at `now`, round-robin by project, so that one's backlog makes no other's forecasts late."""
    if not (projects := list(_get_live_projects())):
        return
    if _get_warm_up_thread().is_alive():
        if not Story.objects.filter(project__in=projects, decision_at__lt=now, closed_story=None).exists():
            return
        _get_warm_up_thread().join()
    while projects:
        projects = run_for_projects(projects, import_string("newsjury.live.services.closing.close_next_stories"))


def enqueue_live_jobs(now: datetime) -> None:
    """Enqueue the jobs that each live project needs at `now`."""
    run_for_projects(_get_live_projects(), lambda project: _enqueue_due_jobs(project, now))


def _enqueue_due_jobs(project: Project, now: datetime) -> None:
    if training := get_current_training(project):
        key = training.pk, training.finished_at
        if key not in _loaded_trainings or changes.get_open_stories(project, now).filter(model_votes=None).exists():
            enqueue_once("model-votes", project, now)
            _loaded_trainings.add(key)
    if changes.get_changes(project, now):
        enqueue_once("resolve", project, now)
    may_rebuild = (changes.get_ledger(project).rebuild_after or now) <= now
    is_rebuild_due = may_rebuild and changes.get_unapplied_corrections(project, now).exists()
    if is_rebuild_due and not project.jobs.filter(kind="train", finished_at=None):
        enqueue_once("relearn", project, now)
    version = changes.get_data_version(project)
    cached = LeaderboardCache.objects.filter(project=project).defer("table").first()
    if version["closed"] and (cached is None or (cached.version != version and cached.next_at <= now)):
        enqueue_once("rescore", project, now)
    due_ledger = Ledger.objects.filter(project=project, retrain_after__gt=0, new_outcomes__gte=F("retrain_after"))
    if due_ledger.exists():
        with transaction.atomic():
            if due_ledger.update(new_outcomes=0):
                enqueue_job("train", project)
