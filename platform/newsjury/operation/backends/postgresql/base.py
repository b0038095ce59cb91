"""Holds the site lock as a session-level advisory lock, which reaches across machines."""

from typing import Any

from django.db import OperationalError
from django.db.backends.postgresql import base

from newsjury.operation.site_lock import RESTORE_IN_PROGRESS

_LOCK_KEY = int.from_bytes(b"njursite", "big")


class DatabaseWrapper(base.DatabaseWrapper):
    """Django's PostgreSQL connection, which also holds the site lock."""

    _is_exclusive = False

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        if self._is_exclusive:
            raise OperationalError("The connection that held the site lock was lost")
        new_connection = super().get_new_connection(conn_params)
        new_connection.autocommit = True
        if not new_connection.execute("SELECT pg_try_advisory_lock_shared(%s)", [_LOCK_KEY]).fetchone()[0]:
            new_connection.close()
            raise OperationalError(RESTORE_IN_PROGRESS)
        return new_connection

    def try_lock_exclusively(self) -> bool:
        # A session's own shared lock does not conflict with its exclusive one.
        with self.cursor() as cursor:
            cursor.execute("SELECT pg_try_advisory_lock(%s)", [_LOCK_KEY])
            self._is_exclusive = bool(cursor.fetchone()[0])
        return self._is_exclusive

    def unlock_exclusively(self) -> None:
        self.close()
        self._is_exclusive = False
