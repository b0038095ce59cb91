"""The site lock: every database connection holds it shared, and a restore holds it exclusively.

So a restore cannot start while any process is connected, and no process can connect during a restore.
"""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Protocol, cast

from django.db import DEFAULT_DB_ALIAS, Error, connection, connections

from newsjury.core.periodic import run_periodically
from newsjury_ensemble.exceptions import InputError

RESTORE_IN_PROGRESS = "A restore is in progress"
_ACQUIRE_TIMEOUT_SECONDS = 2
_RECONNECT_SECONDS = 5


class LockingBackend(Protocol):
    """The methods that both database backends add for the site lock."""

    def try_lock_exclusively(self) -> bool:
        """Return whether the lock was acquired, without waiting for it."""

    def unlock_exclusively(self) -> None: ...


@contextmanager
def hold_exclusive_lock() -> Iterator[None]:
    """Let only this thread use the database during the block. Raises InputError if another process is connected."""
    backend = cast(LockingBackend, connection)
    # The connections of a process that has just been stopped do not close at once.
    deadline = time.monotonic() + _ACQUIRE_TIMEOUT_SECONDS
    while not backend.try_lock_exclusively():
        if time.monotonic() > deadline:
            raise InputError(
                "The site is running, and votes cast from now on would be lost. Stop it first: every serve, web, "
                "worker, scheduler and other newsjury command that uses this database, on every machine."
            )
        time.sleep(0.1)
    try:
        yield
    finally:
        backend.unlock_exclusively()


@contextmanager
def hold_shared_lock() -> Iterator[None]:
    """Keep one connection open during the block, so that an idle server also blocks a restore."""
    idle_connection = connections.create_connection(DEFAULT_DB_ALIAS)
    idle_connection.inc_thread_sharing()

    def restore_connection() -> None:
        if idle_connection.connection is not None and not idle_connection.is_usable():
            idle_connection.close()
        # Other code reports an outage of the database.
        with suppress(Error):
            idle_connection.ensure_connection()

    restore_connection()
    with closing(idle_connection), run_periodically(restore_connection, _RECONNECT_SECONDS):
        yield
