"""SQLite's WAL, write lock, query plans and durability."""

import os
import sqlite3
import subprocess
import threading
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection, transaction
from filelock import FileLock
from tests.fixtures.sites import wait_until

from newsjury_annotation import db
from newsjury_annotation.db import write_transaction
from newsjury_annotation.models import AuditLogEntry

pytestmark = pytest.mark.skipif(connection.vendor != "sqlite", reason="needs SQLite")


def test_wal_is_truncated_after_long_read(transactional_db):
    name = connection.settings_dict["NAME"]
    with closing(sqlite3.connect(name, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM annotation_auditlogentry")
        for _ in range(30):
            AuditLogEntry.objects.create(text="x" * 2**20)
        assert Path(f"{name}-wal").stat().st_size > 30 * 2**20
        reader.execute("COMMIT")
        for _ in range(2):
            AuditLogEntry.objects.create(text="x")
        assert Path(f"{name}-wal").stat().st_size <= 4 * 2**20


def test_on_commit_callback_can_open_write_transaction(transactional_db):
    results = []
    with write_transaction():
        transaction.on_commit(write_transaction()(lambda: results.append(connection.in_atomic_block)))
    assert results == [True]


def test_bulk_write_pause_is_half_of_work_time_and_capped(monkeypatch):
    now, pauses = [5.0], []
    monkeypatch.setattr(db, "_bulk_write_state", threading.local())
    monkeypatch.setattr(db, "time", SimpleNamespace(perf_counter=lambda: now[0], sleep=pauses.append))
    for step in (0, 0.004, 0.02, 3):
        now[0] += step
        db.yield_to_writers()
    assert pauses == pytest.approx([0.012, 0.002, 0.01, 0.012])


def test_command_leaves_no_wal_file(sqlite_installation):
    sqlite_installation.run("project", "create", "news")
    assert [path.name for path in sqlite_installation.data_directory.glob("*.sqlite3*")] == ["newsjury.sqlite3"]


def test_selective_queries_do_not_scan_project(sqlite_installation):
    plans = """
from newsjury_annotation.models import Story, Vote
for rows in (Vote.objects.filter(voter__in=[1, 2]), Vote.objects.filter(story__in=[1, 2])):
    print("project_id=?" not in rows.filter(project=1).order_by("id").explain())
print("key=?" in Story.objects.filter(project=1, key__in=["a", "b"], id__gt=0).order_by("id").explain())
print("B-TREE" not in Story.objects.filter(project=1, id__gt=0).order_by("id").explain())
"""
    assert sqlite_installation.run_python(plans).split() == ["True"] * 4


def test_stored_file_is_synced_before_save_returns(settings, tmp_path, monkeypatch):
    settings.MEDIA_ROOT, synced = tmp_path, []
    monkeypatch.setattr(os, "fsync", lambda handle: synced.append(os.fstat(handle)))
    name = default_storage.save("projects/1/uploads/votes", ContentFile(b"story,voter,label\n"))
    path = tmp_path / name
    assert [stat_result.st_ino for stat_result in synced] == [path.stat().st_ino, path.parent.stat().st_ino]
    assert synced[0].st_size == 18


def test_second_process_waits_for_database_creation(sqlite_installation):
    site = sqlite_installation
    site.data_directory.mkdir()
    start = "from newsjury.operation.upgrade import upgrade_database; print('starting', flush=True); upgrade_database()"
    with FileLock(site.data_directory / "migrate.lock"), closing(site.open_connection()) as first:
        # The lock that it holds as it switches to WAL.
        first.execute("BEGIN IMMEDIATE")
        second = site.start("shell", "-v", "0", "-c", start)
        wait_until(lambda: site.log)
        with suppress(subprocess.TimeoutExpired):
            second.wait(0.5)
    assert second.wait(120) == 0, site.log
    assert site.execute_sql("PRAGMA journal_mode") == [("wal",)]
