"""Holds the site lock, and replaces SQLite's automatic checkpoints with those of `checkpoints`."""

import sqlite3
from pathlib import Path
from typing import Any

from django.db import OperationalError
from django.db.backends.sqlite3 import base

from newsjury.operation.backends.sqlite.checkpoints import PRAGMAS, Checkpointer
from newsjury.operation.backends.sqlite.staging import StagedSite
from newsjury.operation.site_lock import RESTORE_IN_PROGRESS


def _try_lock(database_path: Path, *, exclusive: bool) -> sqlite3.Connection | None:
    """Return a connection that holds the site lock until it is closed, or None if the lock is busy.

    The lock is a transaction on an empty database beside `database_path`, so it is portable and outlives damage.
    """
    # A failing attempt at the exclusive lock blocks readers for an instant, so they wait briefly.
    lock = sqlite3.connect(database_path.with_suffix(".site-lock"), timeout=int(not exclusive), check_same_thread=False)
    try:
        lock.executescript(
            "PRAGMA journal_mode=MEMORY; BEGIN EXCLUSIVE" if exclusive else "BEGIN; SELECT * FROM sqlite_master"
        )
    except sqlite3.Error as error:
        lock.close()
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            return None
        raise
    return lock


class DatabaseWrapper(base.DatabaseWrapper):
    """Django's SQLite connection, which also holds the site lock and runs checkpoints."""

    init_commands: list[str]
    _shared_lock: sqlite3.Connection | None = None
    _exclusive_lock: sqlite3.Connection | None = None

    @property
    def database_path(self) -> Path:
        return Path(self.settings_dict["NAME"]).resolve()

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        path = self.database_path
        try:
            if not self._exclusive_lock:
                self._shared_lock = _try_lock(path, exclusive=False)
                if not self._shared_lock:
                    raise OperationalError(RESTORE_IN_PROGRESS)
                StagedSite(path).recover_files()
            if not path.exists():
                # It holds the secret, and its directory may be readable by others. The WAL inherits this mode.
                path.touch(mode=0o600)
            self.init_commands += [f"PRAGMA {name}={value}" for name, value in PRAGMAS.items()]
            self._checkpointer, self._checked_change_count = Checkpointer(path, self.init_commands), 0
            return super().get_new_connection(conn_params)
        except BaseException:
            self._release_shared_lock()
            raise

    def create_cursor(self, name: str | None = None) -> Any:
        # A statement in autocommit mode has no hook after its commit, so the next statement checks for it.
        self._checkpoint_after_writes()
        return super().create_cursor(name)

    def _commit(self) -> None:
        super()._commit()  # type: ignore[misc]
        self._checkpoint_after_writes()

    def _close(self) -> None:
        try:
            self._checkpoint_after_writes()
        finally:
            self._checkpointer.close()
            # The last connection to close checkpoints too, under an exclusive lock on the database.
            super()._close()  # type: ignore[misc]
            self._release_shared_lock()

    def _checkpoint_after_writes(self) -> None:
        if not self.connection.in_transaction and self.connection.total_changes != self._checked_change_count:
            self._checked_change_count = self.connection.total_changes
            self._checkpointer.checkpoint_if_due()

    def _release_shared_lock(self) -> None:
        if self._shared_lock:
            self._shared_lock.close()
            self._shared_lock = None

    def try_lock_exclusively(self) -> bool:
        self.close()
        self._exclusive_lock = _try_lock(self.database_path, exclusive=True)
        return self._exclusive_lock is not None

    def unlock_exclusively(self) -> None:
        self.close()
        if self._exclusive_lock:
            self._exclusive_lock.close()
            self._exclusive_lock = None
