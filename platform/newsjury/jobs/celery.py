"""The Celery app. Its tasks are in `tasks`."""

import os

from celery import Celery, signals
from django.conf import settings
from django.db import connections

# An unresponsive Redis must not block the request that enqueues a job.
_REDIS_OPTIONS = {"socket_connect_timeout": 2, "socket_timeout": 5, "socket_keepalive": True}

# These variables belong to another program, and would override the settings below.
for _name in [name for name in os.environ if name.startswith("CELERY_")]:
    del os.environ[_name]

# Without Celery's fixup for Django, which puts the working directory first on the import path.
app = Celery("newsjury", fixups=[], include=["newsjury.jobs.tasks"])
app.conf.update(
    broker_url=settings.REDIS_URL or "localhost",
    broker_transport=None if settings.REDIS_URL else "newsjury.jobs.broker:Transport",
    # By default kombu accepts any certificate. The URL's own ssl_ options take precedence.
    broker_use_ssl=settings.REDIS_URL.startswith("rediss:") and {"ssl_cert_reqs": "required"},
    task_ignore_result=True,
    task_default_queue="short",
    task_publish_retry=False,
    # With late acknowledgement a busy worker reserves no second job, which another worker could have started.
    task_acks_late=True,
    worker_prefetch_multiplier=1,
    worker_enable_remote_control=False,
    worker_redirect_stdouts=False,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_transport_options={"max_retries": 0} | (_REDIS_OPTIONS if settings.REDIS_URL else {}),
)


@signals.setup_logging.connect  # type: ignore[untyped-decorator]
def _disable_celery_logging(**_: object) -> None:
    """Celery does not configure logging if this signal has a receiver."""


@signals.task_prerun.connect  # type: ignore[untyped-decorator]
@signals.task_postrun.connect  # type: ignore[untyped-decorator]
def _close_connections(**_: object) -> None:
    """Close database connections, so that no task inherits a broken one or an open read transaction."""
    connections.close_all()
