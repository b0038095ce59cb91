"""No commit may overlap a WAL checkpoint, which is the condition for SQLite's WAL-reset bug."""

import sqlite3
from contextlib import closing, nullcontext
from pathlib import Path

import pytest
from django.db import connection, transaction

from newsjury.operation.backends.sqlite.checkpoints import MAX_WAL_BYTES
from newsjury_annotation.models import AuditLogEntry

pytestmark = [
    pytest.mark.skipif(connection.vendor != "sqlite", reason="needs SQLite"),
    pytest.mark.django_db(transaction=True),
]
ROW_BYTES = 2**19


def get_wal_size():
    return Path(f"{connection.settings_dict['NAME']}-wal").stat().st_size


def open_other_connection():
    return closing(sqlite3.connect(connection.settings_dict["NAME"], timeout=0, isolation_level=None))


def test_automatic_checkpoints_are_off():
    assert connection.cursor().execute("PRAGMA wal_autocheckpoint").fetchall() == [(0,)]


@pytest.mark.parametrize("write_mode", ["transaction", "autocommit", "short connection"])
def test_wal_stays_bounded_and_no_writer_gets_in_during_checkpoint(monkeypatch, write_mode):
    write_results, connect = [], sqlite3.connect

    def try_write_during_checkpoint(statement):
        if "wal_checkpoint" in statement:
            try:
                other_connection.execute("BEGIN IMMEDIATE").execute("ROLLBACK")
                write_results.append("acquired")
            except sqlite3.OperationalError as error:
                write_results.append(error.sqlite_errorname)

    def connect_with_trace(*arguments, **options):
        new_connection = connect(*arguments, **options)
        new_connection.set_trace_callback(try_write_during_checkpoint)
        return new_connection

    connection.close()
    with open_other_connection() as other_connection:
        other_connection.execute("SELECT 1 FROM sqlite_master").fetchall()
        monkeypatch.setattr(sqlite3, "connect", connect_with_trace)
        for _ in range(30):
            with transaction.atomic() if write_mode == "transaction" else nullcontext():
                AuditLogEntry.objects.create(text="x" * ROW_BYTES)
            assert get_wal_size() < MAX_WAL_BYTES + 2 * ROW_BYTES
            if write_mode == "short connection":
                connection.close()
        connection.close()
    assert (set(write_results), len(write_results) <= 5, AuditLogEntry.objects.count()) == ({"SQLITE_BUSY"}, True, 30)


def test_checkpoint_is_skipped_while_another_connection_writes():
    database_path = Path(connection.settings_dict["NAME"])
    connection.close()
    AuditLogEntry.objects.create(text="x" * 2 * MAX_WAL_BYTES)
    expected_mtime = database_path.stat().st_mtime_ns
    with open_other_connection() as other_connection:
        other_connection.execute("BEGIN IMMEDIATE")
        assert AuditLogEntry.objects.count() == 1
        assert database_path.stat().st_mtime_ns == expected_mtime
