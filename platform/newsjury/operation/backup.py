"""Backups: one zip file with a snapshot of every app's rows, and every stored file."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from django.conf import settings
from django.core.files.storage import default_storage
from django.db import Error, connection, models, transaction
from django.utils import timezone

from newsjury.core.storage import iter_files
from newsjury.jobs import parallel
from newsjury.operation import schema, serialization
from newsjury.operation.database_storage import CHUNK_SIZE
from newsjury_ensemble.atomic import open_atomic
from newsjury_ensemble.exceptions import InputError

FORMAT_VERSION = 1
MANIFEST_NAME, TABLES_PREFIX, FILES_PREFIX = "newsjury.json", "tables/", "files/"
MAX_ATTEMPTS = 5
# Keep every name that a table has had: a backup is checked against the schema of the version that wrote it.
_EXCLUDED_TABLES = {
    # A stolen backup must not contain credentials that sign anyone in.
    *("operation_secret", "django_session"),
    # These describe running processes.
    *("accounts_idempotencyrecord", "accounts_signinattempt", "jobs_share", "jobs_worker"),
    # These are backed up as files.
    *("operation_chunk", "operation_storedfile"),
}


def get_backup_models(migrations: list[schema.MigrationKey]) -> list[type[models.Model]]:
    """Return the models whose rows a backup holds, in their state after `migrations`."""
    return [model for model in schema.get_historical_models(migrations) if model._meta.db_table not in _EXCLUDED_TABLES]


def list_backup_files() -> list[str]:
    """Return the names of the stored files that a backup holds."""
    return [name for name in iter_files() if not name.startswith(f"{parallel.STORAGE_PREFIX}/")]


@contextmanager
def _read_snapshot() -> Iterator[None]:
    """Read from one database snapshot during the block, without blocking writers."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with transaction.atomic():
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
                yield
            return
        # Not `atomic`, which here takes the write lock.
        cursor.execute("BEGIN DEFERRED")
        try:
            yield
        finally:
            with suppress(Error):
                cursor.execute("ROLLBACK")


def _write_archive(file: IO[bytes]) -> dict[str, Any]:
    with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive, _read_snapshot():
        migrations, taken_at = schema.get_applied_migrations(), timezone.now()
        # An interrupted first start may have left PostgreSQL without the storage's tables.
        has_storage = connection.vendor != "postgresql" or any(app == "operation" for app, _ in migrations)
        # Files come first, because those on disk are outside the snapshot.
        files = list_backup_files() if has_storage else []
        for name in files:
            entry = ZipInfo(FILES_PREFIX + name, taken_at.timetuple()[:6])
            with default_storage.open(name) as source, archive.open(entry, "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target, CHUNK_SIZE)
        tables = {}
        for model in get_backup_models(migrations):
            row_count, table = 0, model._meta.db_table
            with archive.open(f"{TABLES_PREFIX}{table}.jsonl", "w", force_zip64=True) as target:
                for chunk_row_count, line in serialization.dump_rows(model):
                    target.write(line)
                    row_count += chunk_row_count
            tables[table] = {"columns": list(serialization.get_stored_fields(model)), "rows": row_count}
        manifest = {"format": FORMAT_VERSION, "newsjury": version("newsjury"), "taken_at": taken_at.isoformat()}
        manifest |= {"migrations": migrations, "tables": tables, "files": files}
        archive.writestr(MANIFEST_NAME, json.dumps(manifest, indent=1))
    return manifest


def describe_backup(manifest: dict[str, Any]) -> str:
    """Return the counts of projects, users, stories, votes and files in `manifest`, as text."""
    row_counts = {name.removeprefix("annotation_"): table["rows"] for name, table in manifest["tables"].items()}
    tables = {"projects": "project", "users": "user", "stories": "story", "votes": "vote"}
    counts = [f"{plural} {row_counts.get(table, 0):,}" for plural, table in tables.items()]
    return f"{', '.join(counts)}, files {len(manifest['files']):,}"


def write_backup(path: Path) -> str:
    """Write a backup to `path` atomically and readable only by its owner, and return its description."""
    for _ in range(MAX_ATTEMPTS):
        # A job may remove a file that the snapshot names.
        with suppress(FileNotFoundError), open_atomic(path, private=True) as file:
            return describe_backup(_write_archive(file))
    raise InputError("Stored files kept changing under the backup. Stop the workers, and try again.")


def make_backup_path(prefix: str, suffix: str = "") -> Path:
    """Return a timestamped path in the backups directory, which is created if necessary."""
    directory = Path(settings.HOME, "backups")
    directory.mkdir(mode=0o700, exist_ok=True)
    return directory / f"{prefix}-{timezone.now():%Y%m%dT%H%M%S.%fZ}{suffix}"


def write_automatic_backup(reason: str) -> Path:
    """Write a backup named after `reason` to the backups directory, and return its path."""
    path = make_backup_path(f"before-{reason}", ".zip")
    write_backup(path)
    return path
