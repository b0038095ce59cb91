import json
import stat
import zipfile

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from tests.operation.installation import VotingClients

from newsjury.operation import backup, restore
from newsjury_annotation.models import Story
from newsjury_ensemble import InputError

CREATE_EDGE_CASE_DATA = """
from datetime import time, timedelta
from decimal import Decimal
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from newsjury.jobs.scheduler import set_schedule
from newsjury_annotation import imports, models
from newsjury_annotation.services import projects
from newsjury_ensemble.simulate import newsroom

project = projects.create_project("market", "Börse \\\\N\\t\\n😀")
for kind, table in newsroom(20, days=2).tables.items():
    imports.import_table(project, kind, table)
projects.save_group(project, "crowd", pay=Decimal("0.0125"), rest=timedelta(days=1, microseconds=7))
set_schedule(project, at="06:30", zone="Europe/Paris")
models.Voter.objects.filter(project=project).update(profile={"age": [1.5, None, "é"]})
default_storage.save("projects/2/large.bin", ContentFile(bytes(range(256)) * 9000))
default_storage.save("projects/2/deep/empty", ContentFile(b""))
"""
# Reads through the current models, independently of the backup code.
DUMP_SITE = """
import hashlib, json
from django.apps import apps
from django.core.files.storage import default_storage
from newsjury.core.storage import iter_files

encode_value = lambda value: bytes(value).hex() if isinstance(value, bytes | memoryview) else str(value)
contents = {name: hashlib.sha256(default_storage.open(name).read()).hexdigest() for name in iter_files()}
for model in apps.get_models(include_auto_created=True):
    if model._meta.app_label != "operation":
        contents[model._meta.label] = list(model.objects.order_by("pk").values())
print(json.dumps(contents, default=encode_value))
"""
DUMP_CONSTRAINTS = """
from django.db import connection

for table in sorted(connection.introspection.table_names()):
    print(table, sorted(connection.introspection.get_constraints(connection.cursor(), table).items()))
"""
CREATE_INITIAL_SCHEMA = """
from newsjury.operation import schema

schema.apply_migrations([("annotation", "0001_initial")])
tables = schema.get_historical_models(schema.get_applied_migrations())
old = {model.__name__: model.objects for model in tables if model._meta.app_label == "annotation"}
project = old["Project"].create(slug="news", name="News", stored_settings={"labels": ["positive", "non-positive"]})
group, voter = old["Group"].create(project=project, name="crowd"), old["Voter"].create(project=project, name="ann")
story = old["Story"].create(project=project, key="s1", text="Sales rose")
old["Vote"].create(project=project, story=story, voter=voter, group=group, label="positive")
"""


def dump_site(site):
    contents = json.loads(site.run_python(DUMP_SITE))
    contents["annotation.AuditLogEntry"] = [
        row for row in contents["annotation.AuditLogEntry"] if row["actor"] != "command line"
    ]
    return contents


def test_sqlite_backup_restores_all_data_on_test_database(sqlite_installation, site):
    sqlite_installation.run_python(CREATE_EDGE_CASE_DATA)
    file = sqlite_installation.directory / "all.zip"
    sqlite_installation.run("backup", file)
    assert {
        stat.S_IMODE(path.stat().st_mode) for path in (file, sqlite_installation.data_directory / "newsjury.sqlite3")
    } == {0o600}
    constraints = site.run_python(DUMP_CONSTRAINTS)
    site.run("restore", file)
    assert dump_site(site) == dump_site(sqlite_installation)
    assert site.run_python(DUMP_CONSTRAINTS) == constraints
    # New rows get keys after the restored ones.
    site.run("project", "create", "later")
    result = site.run_unchecked("restore", file)
    assert (result.returncode, "--overwrite" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    site.run("restore", file, "--overwrite")
    assert site.execute_sql("SELECT slug FROM annotation_project") == [("market",)]
    [automatic_backup] = (site.data_directory / "backups").glob("before-restore-*.zip")
    sqlite_installation.run("restore", automatic_backup, "--overwrite")
    assert sqlite_installation.execute_sql("SELECT slug FROM annotation_project ORDER BY slug") == [
        ("later",),
        ("market",),
    ]
    assert (sqlite_installation.data_directory / "files/projects/2/large.bin").read_bytes() == bytes(range(256)) * 9000


def test_backup_is_consistent_during_voting(site, sqlite_installation):
    tokens, file = site.add_project(10_000), site.directory / "all.zip"
    site.serve()
    with VotingClients(site, tokens) as clients:
        clients.wait_for_votes()
        earlier_votes = set(clients.acknowledged)
        site.run("backup", file)
        assert "Stop it first" in site.run_unchecked("restore", file, "--overwrite").stderr
    assert clients.errors == []
    sqlite_installation.run("restore", file)
    votes = sqlite_installation.get_votes()
    assert earlier_votes <= set(votes) <= set(site.get_votes())
    # Each vote changes three tables, which a backup reads one after another.
    assert sqlite_installation.execute_sql("SELECT COUNT(*) FROM annotation_lease WHERE state = 'voted'") == [
        (len(votes),)
    ]
    assert sqlite_installation.execute_sql("SELECT SUM(vote_count) FROM annotation_batch") == [(len(votes),)]


def test_upgrade_first_writes_restorable_backup(site, sqlite_installation):
    site.run_python(CREATE_INITIAL_SCHEMA, migrated=False)
    site.run("schedule", "news", "--every", "1h")
    [automatic_backup] = (site.data_directory / "backups").glob("before-upgrade-*.zip")
    assert "tables/jobs_job.jsonl" not in zipfile.ZipFile(automatic_backup).namelist()
    sqlite_installation.run("restore", automatic_backup)
    assert (sqlite_installation.get_votes(), sqlite_installation.execute_sql("SELECT * FROM jobs_schedule")) == (
        [("ann", "s1")],
        [],
    )
    site.execute_sql("INSERT INTO django_migrations (app, name, applied) VALUES ('jobs', '9999_later', '2040-01-01')")
    assert "newer newsjury" in site.run_unchecked("project", "list").stderr


@pytest.fixture
def backup_path(transactional_db, make_project, tmp_path):
    make_project(story_count=3).create_client()
    default_storage.save("projects/1/model", ContentFile(b"a model"))
    backup.write_backup(tmp_path / "all.zip")
    return tmp_path / "all.zip"


def rewrite_manifest(path, **changes):
    with zipfile.ZipFile(path) as old:
        entries = {name: old.read(name) for name in old.namelist()}
    entries |= {f"files/{name}": b"" for name in changes.get("files", [])}
    entries[backup.MANIFEST_NAME] = json.dumps(json.loads(entries[backup.MANIFEST_NAME]) | changes)
    with zipfile.ZipFile(path, "w") as new:
        for name, content in entries.items():
            new.writestr(name, content)


def test_damaged_or_newer_backup_changes_nothing(backup_path):
    original_content = backup_path.read_bytes()
    for damage in (
        lambda: backup_path.write_bytes(original_content[: len(original_content) // 2]),
        lambda: backup_path.write_bytes(original_content.replace(b"a model", b"a medal")),
        lambda: rewrite_manifest(backup_path, files=["../outside"]),
        lambda: rewrite_manifest(backup_path, tables={}),
        lambda: rewrite_manifest(backup_path, migrations=[["jobs", "9999_later"]]),
        lambda: rewrite_manifest(backup_path, format=99),
    ):
        backup_path.write_bytes(original_content)
        damage()
        with pytest.raises(InputError, match=r"damaged|newer"):
            restore.restore_backup(backup_path, overwrite=True)
        assert (Story.objects.count(), default_storage.exists("projects/1/model")) == (3, True)


def test_backup_with_dangling_foreign_keys_is_rejected(backup_path, site):
    with (
        zipfile.ZipFile(backup_path) as old,
        zipfile.ZipFile(broken := backup_path.with_name("broken.zip"), "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, b"" if name == "tables/annotation_upload.jsonl" else old.read(name))
    assert "The restore failed" in site.run_unchecked("restore", broken).stderr
    assert site.run("project", "list") == ""


def test_backup_excludes_sessions_and_secret(backup_path):
    assert [name for name in zipfile.ZipFile(backup_path).namelist() if "session" in name or "secret" in name] == []


def test_backup_retries_after_file_deletion_and_leaves_no_partial_file(backup_path, monkeypatch):
    listings = iter([["projects/1/gone"], ["projects/1/model"]])
    monkeypatch.setattr(backup, "list_backup_files", lambda: next(listings))
    assert backup.write_backup(backup_path).endswith("files 1")
    original_content = backup_path.read_bytes()
    monkeypatch.setattr(backup, "list_backup_files", lambda: ["projects/1/gone"])
    with pytest.raises(InputError, match="kept changing"):
        backup.write_backup(backup_path)
    assert (backup_path.read_bytes(), list(backup_path.parent.glob(".newsjury-partial-*"))) == (original_content, [])
