"""The Celery tasks. Only workers import this module: other processes send tasks by name."""

import logging

from django.db import close_old_connections
from django.utils import timezone

from newsjury.jobs.celery import app
from newsjury.jobs.parallel import run_work_item
from newsjury.jobs.registry import PERIODIC_TASKS, import_task
from newsjury.jobs.threads import dispatch_job

logger = logging.getLogger(__name__)


def run_periodic_tasks() -> None:
    """Call each of `PERIODIC_TASKS`. One that fails does not stop the others."""
    for path in PERIODIC_TASKS:
        try:
            import_task(path)(timezone.now())
        except Exception:
            logger.exception("%s failed", path)
            close_old_connections()


app.task(dispatch_job, name="job")
app.task(run_periodic_tasks, name="tick")
app.task(run_work_item, name="work_item")
