"""What other users of the machine can read, and what outlasts a project's deletion."""

import stat

from tests.fixtures.sites import wait_until

from newsjury_ensemble import cache, parallel
from newsjury_ensemble.progress import null_progress

LABELS = {"rose": "positive", "fell": "non-positive"}


def find_files_containing(directory, word):
    return [path for path in directory.rglob("*") if path.is_file() and word in path.read_bytes()]


def test_project_text_is_private_and_deleted_with_project(sqlite_installation):
    site = sqlite_installation
    site.data_directory.mkdir(mode=0o755)
    site.env["XDG_CACHE_HOME"] = str(site.directory / "user-cache")
    rows = [f"Zanzibar sales {verb} by {index},{label}" for index in range(30) for verb, label in LABELS.items()]
    (site.directory / "stories.csv").write_text("\n".join(["text,label", *rows]))
    site.run("project", "create", "news", "--features=bow", "--cut-rare=1", "--models=nb", "--study=board")
    site.run("import", "news", "stories", "stories.csv")
    site.run("train", "news")
    assert find_files_containing(site.data_directory / "cache", b"zanzibar")
    assert not (site.directory / "user-cache").exists()
    readable_paths = [
        path
        for path in site.data_directory.rglob("*")
        if path.is_file() and path.stat().st_size and stat.S_IMODE(path.stat().st_mode) != 0o600
    ]
    assert readable_paths == []
    site.run("project", "delete", "news", "--confirm", "news")
    assert find_files_containing(site.data_directory, b"anzibar") == []


def test_worker_deletes_only_caches_of_deleted_projects(sqlite_installation):
    site = sqlite_installation
    code = """
from newsjury.core.text_cache import get_cache_directory
from newsjury_annotation.services.projects import create_project

for slug in ("kept", "deleted"):
    project = create_project(slug)
    get_cache_directory(project).mkdir(parents=True)
project.delete()
"""
    site.run_python(code)
    kept_directory, orphaned_directory = sorted((site.data_directory / "cache").iterdir())
    site.start("worker")
    wait_until(lambda: not orphaned_directory.exists())
    assert kept_directory.exists()


def test_child_processes_use_store_directory_of_parent(tmp_path):
    with cache.use_store_directory(tmp_path):
        directories = parallel.LocalExecutor(2).map(lambda *_: cache.get_store_directory(), None, [1, 2], null_progress)
    assert directories == [tmp_path] * 2
