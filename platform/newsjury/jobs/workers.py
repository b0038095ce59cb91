"""Worker heartbeats. A thread sends them, because a busy worker of Celery's solo pool answers no ping."""

import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from pathlib import Path

from django.conf import settings
from django.db import Error
from django.db.models import QuerySet
from django.utils import timezone
from filelock import BaseFileLock, FileLock, Timeout

from newsjury.core.periodic import run_periodically
from newsjury.jobs.models import Worker

HEARTBEAT_SECONDS = 10


def get_worker_name_prefix(pid: int) -> str:
    """Return the start of the worker name of the process `pid` on this machine."""
    return f"{pid}@{socket.gethostname()[:100]}-"


def _get_lock_directory() -> Path:
    directory = Path(settings.HOME, "running")
    directory.mkdir(exist_ok=True)
    return directory


@cache
def _get_process_lock() -> BaseFileLock:
    # The operating system releases it at any exit, which other processes on this machine see at once.
    name = get_worker_name_prefix(os.getpid()) + secrets.token_hex(3)
    lock = FileLock(_get_lock_directory() / name, thread_local=False)
    lock.acquire()
    return lock


def get_worker_name() -> str:
    """Return the unique worker name of this process."""
    return Path(_get_process_lock().lock_file).name


def find_dead_workers() -> Iterator[str]:
    """Yield the names of this machine's ended processes. Each is unregistered when the caller requests the next."""
    for path in list(_get_lock_directory().iterdir()):
        with suppress(Timeout), FileLock(path, blocking=False):
            yield path.name
            Worker.objects.filter(name=path.name).delete()
            with suppress(OSError):
                path.unlink()


@contextmanager
def register_worker(queues: list[str]) -> Iterator[str]:
    """Send heartbeats as a worker of `queues` during the block, and yield this process's worker name."""
    name = get_worker_name()

    def send_heartbeat() -> None:
        Worker.objects.update_or_create(name=name, defaults={"queues": queues, "seen_at": timezone.now()})
        # A container's health check reads this time.
        with suppress(FileNotFoundError):
            os.utime(_get_process_lock().lock_file)

    Worker.objects.exclude(pk__in=get_active_workers()).delete()
    send_heartbeat()
    try:
        with run_periodically(send_heartbeat, HEARTBEAT_SECONDS):
            yield name
    finally:
        with suppress(Error):
            Worker.objects.filter(name=name).delete()


def get_active_workers() -> QuerySet[Worker]:
    """Return the workers and schedulers with a recent heartbeat."""
    return Worker.objects.filter(seen_at__gt=timezone.now() - timedelta(seconds=3 * HEARTBEAT_SECONDS))


def get_queue_workers(queue: str) -> list[str]:
    """Return the names of the active workers of `queue`."""
    return [worker.name for worker in get_active_workers() if queue in worker.queues]


def has_workers(queue: str) -> bool:
    """Return whether `queue` has an active worker."""
    return bool(get_queue_workers(queue))
