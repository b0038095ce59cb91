"""How each database is replaced atomically, and how a damaged one is preserved. Requires the exclusive site lock."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.files.storage import Storage, default_storage
from django.db import DatabaseError, connection, transaction
from django.utils import timezone

from newsjury.operation import backup, schema
from newsjury.operation.backends.sqlite.staging import StagedSite, get_journal_paths
from newsjury.operation.disk_storage import DiskStorage
from newsjury_ensemble.atomic import sync_directory, sync_file
from newsjury_ensemble.exceptions import InputError


class SqliteReplacement:
    """Builds a new database file and files directory, and swaps them in."""

    def __init__(self) -> None:
        self._database_path = Path(connection.settings_dict["NAME"]).resolve()
        self._staged_site = StagedSite(self._database_path)
        self._staged_site.recover_files()

    def check_integrity(self) -> None:
        """Raise DatabaseError if the file is corrupt, and InputError if a program without the site lock has it open."""
        if not self._database_path.exists():
            return
        try:
            with closing(sqlite3.connect(self._database_path, timeout=0)) as database:
                database.execute("PRAGMA locking_mode=EXCLUSIVE")
                [(result,)] = database.execute("PRAGMA quick_check(1)")
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise InputError(f"Another program has {self._database_path} open. Stop it first.") from None
            result = str(error)
        if result != "ok":
            raise DatabaseError(result)

    def preserve_damaged_database(self) -> str:
        """Copy the raw database and the stored files, and return their location."""
        connection.close()
        directory = backup.make_backup_path("damaged")
        directory.mkdir(mode=0o700)
        try:
            for path in filter(Path.exists, [self._database_path, *get_journal_paths(self._database_path)]):
                shutil.copy(path, directory)
            if Path(settings.MEDIA_ROOT).exists():
                shutil.copytree(settings.MEDIA_ROOT, directory / "files")
            for path in (directory.parent, directory, *directory.rglob("*")):
                sync_directory(path) if path.is_dir() else sync_file(path)
        except BaseException:
            shutil.rmtree(directory, ignore_errors=True)
            raise
        return str(directory)

    @contextmanager
    def replace_site(self) -> Iterator[Storage]:
        """Point `connection` at an empty database and yield an empty storage. They go live if the block succeeds."""
        original_name = connection.settings_dict["NAME"]
        connection.close()
        connection.settings_dict["NAME"] = self._staged_site.database_path
        try:
            yield DiskStorage(location=self._staged_site.files_directory)
            # Unlike the checkpoint on closing, this one reports a full disk.
            with connection.cursor() as cursor:
                cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            connection.close()
            self._staged_site.commit_staging()
        except Exception:
            connection.close()
            self._staged_site.discard_files()
            raise
        finally:
            connection.settings_dict["NAME"] = original_name

    def install_site(self) -> None:
        self._staged_site.install_files()


class PostgresqlReplacement:
    """Replaces every table, stored files included, in one transaction."""

    def __init__(self) -> None:
        self._damaged_schema: str | None = None

    def check_integrity(self) -> None:
        """PostgreSQL has no built-in check: damage shows when the tables are read."""

    def preserve_damaged_database(self) -> str:
        """Have `replace_site` move the tables into a new schema instead of dropping them, and return their location."""
        self._damaged_schema = f"newsjury_damaged_{timezone.now():%Y%m%d_%H%M%S}"
        return f"the PostgreSQL schema {self._damaged_schema}"

    @contextmanager
    def replace_site(self) -> Iterator[Storage]:
        """Empty the database and yield its storage. Everything is rolled back unless the block succeeds."""
        with transaction.atomic():
            if self._damaged_schema:
                _move_tables(self._damaged_schema)
            else:
                schema.drop_tables()
            yield default_storage

    def install_site(self) -> None:
        """The commit has installed everything."""


def _move_tables(schema_name: str) -> None:
    tables = [model._meta.db_table for model in apps.get_models(include_auto_created=True)]
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE SCHEMA {schema_name}")
        for table in map(connection.ops.quote_name, [*tables, "django_migrations"]):
            cursor.execute(f"ALTER TABLE IF EXISTS {table} SET SCHEMA {schema_name}")
