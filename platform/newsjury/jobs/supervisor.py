"""The workers and scheduler that `serve` keeps running beside the site."""

import logging
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.db import Error

from newsjury.core.periodic import run_periodically
from newsjury.jobs.registry import QUEUES
from newsjury.jobs.scheduler import run_scheduler
from newsjury.jobs.services import reclaim_dead_worker_jobs, requeue_jobs
from newsjury.jobs.workers import get_worker_name_prefix

logger = logging.getLogger(__name__)


def _start_worker(queue: str, lock_path: Path) -> "subprocess.Popen[bytes]":
    # In its own session, so that Ctrl-C reaches only `serve`. -P keeps the working directory off the import path.
    command = [sys.executable, "-P", "-m", "newsjury", "worker", "--queues", queue, "--supervisor-lock", str(lock_path)]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)


@contextmanager
def supervise_workers(lock_path: Path) -> Iterator[None]:
    """Run the scheduler and one worker per queue, restarting any that stops. Workers exit if `lock_path` unlocks."""
    reclaim_dead_worker_jobs()
    children = {queue: _start_worker(queue, lock_path) for queue in QUEUES}

    def restart_stopped_workers() -> None:
        for queue, child in children.items():
            if child.poll() is not None:
                logger.warning("The %s worker stopped with status %s, and is started again.", queue, child.returncode)
                children[queue] = _start_worker(queue, lock_path)

    try:
        with run_scheduler(), run_periodically(restart_stopped_workers, interval_seconds=2):
            yield
    finally:
        for child in children.values():
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL) if hasattr(os, "killpg") else child.kill()
        for child in children.values():
            child.wait()
        # A job that was running is requeued, and runs again at the next start.
        with suppress(Error):
            for child in children.values():
                requeue_jobs(get_worker_name_prefix(child.pid))
            reclaim_dead_worker_jobs()
