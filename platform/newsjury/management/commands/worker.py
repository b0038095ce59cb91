import argparse
import signal
import warnings
from contextlib import suppress
from pathlib import Path

from celery.exceptions import WorkerTerminate
from celery.signals import worker_ready
from django.db import Error

from newsjury.core.periodic import run_periodically
from newsjury.core.text_cache import delete_orphaned_caches
from newsjury.jobs.celery import app
from newsjury.jobs.registry import JOB_KINDS, QUEUES, import_task
from newsjury.jobs.services import reclaim_dead_worker_jobs, requeue_jobs
from newsjury.jobs.supervisor_lock import exit_with_supervisor
from newsjury.jobs.workers import register_worker
from newsjury.operation.site_lock import hold_shared_lock
from newsjury_ensemble.exceptions import InputError

_CACHE_CLEANUP_SECONDS = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--queues", default=",".join(QUEUES), help=f"some of {','.join(QUEUES)} (default: all)")
    parser.add_argument("--supervisor-lock", type=Path, help=argparse.SUPPRESS)


def _install_stop_handlers(**_: object) -> None:
    """Make SIGINT and SIGTERM interrupt and requeue the current job. Celery's warm shutdown would wait for it."""

    def terminate_worker(*_: object) -> None:
        raise WorkerTerminate(0)

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, terminate_worker)


def run(args: argparse.Namespace) -> None:
    queues = args.queues.split(",")
    if not set(queues) <= set(QUEUES):
        raise InputError(f"--queues takes some of: {', '.join(QUEUES)}.")
    if args.supervisor_lock:
        exit_with_supervisor(args.supervisor_lock)
    # It advises a --uid option that this command does not have.
    warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
    worker_ready.connect(_install_stop_handlers)
    reclaim_dead_worker_jobs()
    # A project can be deleted on another machine, or while a job still writes to its cache.
    delete_orphaned_caches()
    cache_cleanup = run_periodically(delete_orphaned_caches, _CACHE_CLEANUP_SECONDS)
    with hold_shared_lock(), register_worker(queues) as worker_name, cache_cleanup:
        if (import_kind := JOB_KINDS["import"]).queue in queues:
            # Preloaded: the first upload would otherwise spend longer importing libraries than reading its file.
            import_task(import_kind.function)
        disabled_features = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        options = ["--pool=solo", f"--queues={args.queues}", f"--hostname={worker_name}", *disabled_features]
        try:
            app.worker_main(["--quiet", "worker", *options])
        finally:
            # Threaded jobs end with this process.
            with suppress(Error):
                requeue_jobs(worker_name)
