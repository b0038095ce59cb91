"""A restore beside other processes, over a damaged database, and killed at any step."""

import os
import shutil
import signal
import stat
from contextlib import closing
from pathlib import Path

import pytest
from tests.fixtures.sites import wait_until
from tests.operation.installation import VotingClients

from newsjury.operation.backends.sqlite.staging import StagedSite

CREATE_SITE = """
from pathlib import Path
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from newsjury.operation.backup import write_backup
from newsjury_annotation.services.projects import create_project

for slug in ("first", "second"):
    create_project(slug)
    default_storage.save(f"projects/{slug}", ContentFile(b"content"))
    if slug == "first":
        write_backup(Path("first.zip"))
"""
LIST_SITE = """
from newsjury.core.storage import iter_files
from newsjury_annotation.models import Project

print(*Project.objects.order_by("slug").values_list("slug", flat=True), *sorted(iter_files()))
"""
OLD_SITE, RESTORED_SITE = "first second projects/first projects/second\n", "first projects/first\n"
RESTORE_WITH_HOOK = """
import os, pathlib, pkgutil, signal, time
from newsjury.operation import restore

def hook(*_):
    {hook}

setattr(pkgutil.resolve_name({owner!r}), {function!r}, hook)
restore.restore_backup(pathlib.Path("first.zip"), overwrite=True)
"""
KILL = "os.kill(os.getpid(), signal.SIGKILL)"


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("template") / "site"


@pytest.fixture
def sqlite_site(sqlite_installation, template_directory):
    """A site with two projects, and `first.zip`, a backup of the first. Copied, because migrating takes seconds."""
    if template_directory.exists():
        shutil.copytree(template_directory, sqlite_installation.directory, dirs_exist_ok=True)
    else:
        sqlite_installation.run_python(CREATE_SITE)
        shutil.copytree(sqlite_installation.directory, template_directory)
    return sqlite_installation


@pytest.fixture
def populated_site(request, site):
    """As `sqlite_site`, on the database that the tests were given."""
    if not site.database:
        return request.getfixturevalue("sqlite_site")
    site.run_python(CREATE_SITE)
    return site


def start_restore(site, hook, owner="newsjury.operation.restore", function="write_planner_statistics"):
    """By default, `hook` runs when every row and file has been loaded."""
    return site.start("shell", "-v", "0", "-c", RESTORE_WITH_HOOK.format(hook=hook, owner=owner, function=function))


def assert_command_fails(result, expected_message):
    assert (result.returncode, expected_message in result.stderr, "Traceback" in result.stderr) == (1, True, False)


def test_restore_is_rejected_while_web_runs_idle_or_busy(site):
    tokens = site.add_project(2000)
    site.run("backup", "all.zip")
    site.start("web", "--port", site.port, "--processes", "1")
    # Unlike /healthz, this opens no connection to the database.
    wait_until(lambda: "newsjury is running" in site.log)
    assert site.http.get(f"{site.url}/livez").ok
    assert_command_fails(site.run_unchecked("restore", "--overwrite", "all.zip"), "Stop it first")
    with VotingClients(site, tokens) as clients:
        clients.wait_for_votes(5)
        assert_command_fails(site.run_unchecked("restore", "--overwrite", "all.zip"), "Stop it first")
        clients.wait_for_votes(5)
    assert (set(clients.acknowledged) - set(site.get_votes()), clients.errors) == (set(), [])


def test_restore_blocks_other_processes_and_changes_nothing_if_killed(populated_site):
    site = populated_site
    process = start_restore(site, "print('loaded', flush=True); time.sleep(600)")
    wait_until(lambda: site.log)
    assert site.log == "loaded\n"
    assert_command_fails(site.run_unchecked("project", "create", "third"), "A restore is in progress")
    process.kill()
    process.wait()
    assert site.run_python(LIST_SITE) == OLD_SITE
    assert [*site.data_directory.glob("*.staged*"), *site.data_directory.glob("files/.restore*")] == []


def test_restore_is_rejected_while_another_program_has_sqlite_file_open(sqlite_site):
    with closing(sqlite_site.open_connection()) as database:
        database.execute("SELECT 1 FROM annotation_project").fetchall()
        assert_command_fails(sqlite_site.run_unchecked("restore", "--overwrite", "first.zip"), "Another program")


def test_restore_killed_after_commit_is_completed_by_next_process(sqlite_site):
    process = start_restore(sqlite_site, KILL, "newsjury.operation.backends.sqlite.staging:StagedSite", "install")
    assert process.wait() == -signal.SIGKILL, sqlite_site.log
    assert sqlite_site.run_python(LIST_SITE) == RESTORED_SITE


@pytest.mark.parametrize("completed_step_count", range(10))
def test_install_resumes_after_any_step(tmp_path, settings, monkeypatch, completed_step_count):
    settings.MEDIA_ROOT = tmp_path / "files"
    staged_site = StagedSite(tmp_path / "site.db")
    for path in ("site.db", "site.db-wal", "files/a/old", "files/b"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text("old")
    for path in (staged_site.database_path, staged_site.files_directory / "a/new", staged_site.files_directory / "c"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("new")
    staged_site.commit_staging()
    steps = []

    def interrupt_after_steps(function):
        def run_step(*arguments, **options):
            if len(steps) == completed_step_count:
                raise KeyboardInterrupt
            steps.append(function)
            return function(*arguments, **options)

        return run_step

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        for name in ("rename", "replace", "rmdir", "unlink"):
            patch.setattr(os, name, interrupt_after_steps(getattr(os, name)))
        staged_site.install_files()
    staged_site.recover_files()
    files = {path.relative_to(tmp_path): path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    files.pop(Path("site.recovery-lock"), None)
    assert files == {Path(name): "new" for name in ("site.db", "files/a/new", "files/c")}


@pytest.mark.parametrize("damaged_part", ["header", "index"])
def test_damaged_sqlite_file_is_preserved_and_replaced(sqlite_site, damaged_part):
    site = sqlite_site
    path = site.data_directory / "newsjury.sqlite3"
    [(index_page,)] = site.execute_sql("SELECT MAX(rootpage) FROM sqlite_master WHERE type = 'index'")
    offset = 0 if damaged_part == "header" else (index_page - 1) * 4096
    damaged_content = bytearray(path.read_bytes())
    damaged_content[offset : offset + 100] = b"\xff" * 100
    path.write_bytes(damaged_content)
    if damaged_part == "header":
        assert_command_fails(site.run_unchecked("project", "list"), "restore --overwrite")
        assert_command_fails(site.run_unchecked("restore", "first.zip"), "Add --overwrite")
    message = site.run_unchecked("restore", "--overwrite", "first.zip").stderr
    assert site.run_python(LIST_SITE) == RESTORED_SITE
    [directory] = (site.data_directory / "backups").iterdir()
    assert str(directory) in message
    assert (directory / path.name).read_bytes() == damaged_content
    assert (directory / "files/projects/second").read_bytes() == b"content"
    assert {stat.S_IMODE(entry.stat().st_mode) for entry in (directory, directory.parent)} == {0o700}


def test_database_with_missing_table_is_preserved_and_replaced(populated_site):
    site = populated_site
    site.execute_sql("DROP TABLE jobs_schedule")
    result = site.run_unchecked("restore", "--overwrite", "first.zip")
    assert (result.returncode, "jobs_schedule is missing" in result.stderr) == (0, True), result.stderr
    assert site.run_python(LIST_SITE) == RESTORED_SITE
    if site.database:
        schema_name = result.stderr.split()[-1].rstrip(".")
        assert site.execute_sql(f"SELECT COUNT(*) FROM {schema_name}.annotation_project") == [(2,)]


def test_killed_upgrade_leaves_old_schema(site):
    first_migration = ["annotation", "0001_initial"]
    code = f"""
import os, signal
from django.db.migrations.executor import MigrationExecutor
from newsjury.operation import schema, upgrade

schema.apply_migrations([tuple({first_migration})])
print(len(schema.get_applied_migrations()), flush=True)
MigrationExecutor.check_replacements = lambda _: {KILL}
upgrade.upgrade_database()
"""
    result = site.run_unchecked("shell", "-v", "0", "-c", code)
    assert result.returncode == -signal.SIGKILL, result.stderr
    assert site.execute_sql("SELECT COUNT(*) FROM django_migrations") == [(int(result.stdout),)]
