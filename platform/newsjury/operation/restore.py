"""Restoring a backup, on either database and from any earlier schema."""

import json
import zlib
from io import TextIOWrapper
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from django.core.exceptions import SuspiciousFileOperation
from django.core.files import File
from django.core.files.storage import Storage
from django.core.files.utils import validate_file_name
from django.core.management.color import no_style
from django.db import DatabaseError, DataError, IntegrityError, connection
from django.db.migrations.loader import MigrationLoader

from newsjury.alerts.services import pause_restored_rules
from newsjury.core.text_cache import delete_orphaned_caches
from newsjury.jobs import parallel
from newsjury.llm.services.jobs import stop_restored_versions
from newsjury.operation import backup, schema, serialization
from newsjury.operation.models import Secret
from newsjury.operation.replacement import PostgresqlReplacement, SqliteReplacement
from newsjury.operation.site_lock import hold_exclusive_lock
from newsjury.operation.sqlite_statistics import write_planner_statistics
from newsjury.operation.upgrade import load_secret
from newsjury_annotation.models import Project, User
from newsjury_ensemble.exceptions import InputError


def _read_manifest(path: Path) -> dict[str, Any]:
    """Validate the backup at `path` without changing anything, and return its manifest."""
    try:
        with ZipFile(path) as archive:
            manifest: dict[str, Any] = json.loads(archive.read(backup.MANIFEST_NAME))
            if manifest["format"] > backup.FORMAT_VERSION:
                raise InputError(f"{path} comes from a newer newsjury. Upgrade newsjury.")
            manifest["migrations"] = [(app, name) for app, name in manifest["migrations"]]
            schema.reject_unknown_migrations(manifest["migrations"], MigrationLoader(None), str(path))
            for model in backup.get_backup_models(manifest["migrations"]):
                table = model._meta.db_table
                archive.getinfo(f"{backup.TABLES_PREFIX}{table}.jsonl")
                if set(manifest["tables"][table]["columns"]) != set(serialization.get_stored_fields(model)):
                    raise BadZipFile(f"{table} has other columns")
            for name in manifest["files"]:
                validate_file_name(name, allow_relative_path=True)
                archive.getinfo(backup.FILES_PREFIX + name)
                if name.startswith(f"{parallel.STORAGE_PREFIX}/"):
                    raise BadZipFile(f"{name} does not belong in it")
            if damaged_member := archive.testzip():
                raise BadZipFile(f"{damaged_member} fails its checksum")
    except InputError:
        raise
    except (BadZipFile, EOFError, KeyError, SuspiciousFileOperation, TypeError, ValueError, zlib.error) as error:
        raise InputError(f"{path} is not a newsjury backup, or is damaged ({error}). Nothing was changed.") from None
    return manifest


def _load_archive(archive: ZipFile, manifest: dict[str, Any], storage: Storage) -> None:
    models = backup.get_backup_models(manifest["migrations"])
    table_names = [model._meta.db_table for model in models]
    with serialization.defer_constraints(table_names), connection.cursor() as cursor:
        # A migration may have added rows of its own, which the backup holds too.
        connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), table_names, allow_cascade=True))
        for model, name in zip(models, table_names, strict=True):
            with archive.open(f"{backup.TABLES_PREFIX}{name}.jsonl") as entry:
                try:
                    # An unbuffered zip entry searches for a line's end 512 bytes at a time.
                    serialization.load_rows(model, manifest["tables"][name]["columns"], TextIOWrapper(entry, "utf-8"))
                except (DataError, IntegrityError) as error:
                    raise InputError(f"This database does not take a row of {name}: {error}") from None
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
        for name in manifest["files"]:
            with archive.open(backup.FILES_PREFIX + name) as source:
                storage.save(name, File(source))


def _has_site_data() -> bool:
    """Return whether the database has projects or users. Raises DatabaseError if its tables are inconsistent."""
    migrations, tables = schema.get_applied_migrations(), set(connection.introspection.table_names())
    schema.reject_unknown_migrations(migrations, MigrationLoader(None), "The database")
    if missing_tables := {model._meta.db_table for model in schema.get_historical_models(migrations)} - tables:
        raise DatabaseError(f"the table {min(missing_tables)} is missing")
    has_data = any(model._meta.db_table in tables and model._default_manager.exists() for model in (Project, User))
    if has_data and not migrations:
        raise DatabaseError("its migration history is missing")
    if Secret._meta.db_table in tables:
        # The restored site keeps this secret, so that unused password links stay valid.
        load_secret()
    return has_data


def _preserve_current_site(replacement: SqliteReplacement | PostgresqlReplacement, *, overwrite: bool) -> str:
    """Save whatever the restore will replace, and return a sentence that says where."""
    try:
        replacement.check_integrity()
        if not _has_site_data():
            return ""
        if not overwrite:
            raise InputError(
                "This site already has projects or users. Add --overwrite to replace them, "
                "or restore into an empty NEWSJURY_HOME or database."
            )
        return f" What was here before is in {backup.write_automatic_backup('restore')}."
    except InputError:
        raise
    # ValueError comes from a stored value that no longer parses.
    except (DatabaseError, ValueError) as error:
        reason = " ".join(str(error).split())[:200]
    if not overwrite:
        raise InputError(f"The database is damaged ({reason}). Add --overwrite to keep a copy of it and replace it.")
    return f" The database was damaged ({reason}), and is kept in {replacement.preserve_damaged_database()}."


def restore_backup(path: Path, *, overwrite: bool = False) -> str:
    """Replace the site with the backup at `path` atomically, and return a summary. Existing data needs `overwrite`."""
    manifest = _read_manifest(path)
    with hold_exclusive_lock(), ZipFile(path) as archive:
        replacement = SqliteReplacement() if connection.vendor == "sqlite" else PostgresqlReplacement()
        preserved_location = _preserve_current_site(replacement, overwrite=overwrite)
        try:
            with replacement.replace_site() as storage:
                schema.apply_migrations(manifest["migrations"])
                _load_archive(archive, manifest, storage)
                schema.apply_migrations()
                paused_count, stopped_count = pause_restored_rules(), stop_restored_versions()
                write_planner_statistics()
                load_secret()
        except Exception as error:
            raise InputError(f"The restore failed, and nothing was changed: {str(error).strip()}") from None
        replacement.install_site()
        delete_orphaned_caches()
    description = backup.describe_backup(manifest)
    alerts_note = f" Alert rules are paused until an admin resumes them: {paused_count}." if paused_count else ""
    voters_note = f" Model voters are stopped until an admin runs them: {stopped_count}." if stopped_count else ""
    notes = f"{alerts_note}{voters_note}{preserved_location}"
    return f"Restored the backup of {manifest['taken_at'][:19]} UTC: {description}.{notes}"
