"""Preparing the database at start-up: migrations, one process at a time, and the shared signing key."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_urlsafe

from django.conf import settings
from django.db import Error, connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from newsjury.core.environment import get_configured_secret
from newsjury.operation.backup import write_automatic_backup
from newsjury.operation.models import Secret
from newsjury.operation.schema import apply_migrations, get_applied_migrations, reject_unknown_migrations
from newsjury.operation.sqlite_statistics import write_planner_statistics

_MIGRATION_LOCK_KEY = int.from_bytes(b"newsjury", "big")
logger = logging.getLogger(__name__)


@contextmanager
def _hold_migration_lock() -> Iterator[None]:
    """Hold the lock that lets one process at a time migrate. On PostgreSQL it applies across machines."""
    if connection.vendor != "postgresql":
        with FileLock(settings.HOME / "migrate.lock"):
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK_KEY])
        try:
            yield
        finally:
            with suppress(Error):
                cursor.execute("SELECT pg_advisory_unlock(%s)", [_MIGRATION_LOCK_KEY])


def _has_pending_migrations() -> bool:
    executor = MigrationExecutor(connection)
    reject_unknown_migrations(executor.loader.applied_migrations, executor.loader, "The database")
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def _create_sqlite_file(path: Path) -> None:
    if not path.exists() or not path.stat().st_size:
        # Of two connections that switch a new file to WAL at once, one fails without waiting.
        with _hold_migration_lock():
            connection.ensure_connection()


def upgrade_database() -> None:
    """Apply all pending migrations, after a backup."""
    if connection.vendor == "sqlite":
        _create_sqlite_file(Path(connection.settings_dict["NAME"]))
    if _has_pending_migrations():
        with _hold_migration_lock():
            if _has_pending_migrations():
                if get_applied_migrations():
                    backup_path = write_automatic_backup("upgrade")
                    logger.warning("Upgrading the database. The backup from before is %s", backup_path)
                apply_migrations()
    write_planner_statistics()


def load_secret() -> None:
    """Set `SECRET_KEY` to `NEWSJURY_SECRET` if that is set, otherwise to the key that the first process stored."""
    configured_secret = get_configured_secret()
    default_value = token_urlsafe(50) if configured_secret else settings.SECRET_KEY
    stored_secret, _ = Secret.objects.get_or_create(pk=1, defaults={"value": default_value})
    settings.SECRET_KEY = configured_secret or stored_secret.value
