"""Commands that write files, run with a file size limit, which fails a write as a full disk does."""

import subprocess

import pytest

from newsjury_ensemble.simulate import newsroom

resource = pytest.importorskip("resource")
MAX_FILE_BYTES = 2**16


def assert_fails_without_changes(site, output_directory, *arguments):
    def read_files():
        return {path.name: path.read_bytes() for path in output_directory.iterdir()}

    expected_files = read_files()
    result = subprocess.run(
        [*site.command, *map(str, arguments)],
        env=site.env,
        cwd=site.directory,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES)),
    )
    assert (result.returncode, "File too large" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    assert read_files() == expected_files


def test_export_and_backup_keep_previous_file(sqlite_installation, tmp_path):
    sqlite_installation.add_project(3000)
    (output_directory := tmp_path / "output").mkdir()
    (path := output_directory / "previous").write_bytes(b"previous content")
    assert_fails_without_changes(sqlite_installation, output_directory, "export", "news", "stories", "-o", path)
    assert_fails_without_changes(sqlite_installation, output_directory, "backup", "--overwrite", path)


def test_backtest_keeps_all_previous_files(sqlite_installation, tmp_path):
    (output_directory := tmp_path / "output").mkdir()
    for name in ("outcomes.csv", "leaderboard.csv", "report.html", "bundle.zip"):
        (output_directory / name).write_bytes(b"previous content")
    tables = newsroom(30, days=1).tables
    arguments = ["--features", "bow", "--models", "lr", "--study", "board", "--save-bundle"]
    for name in ("stories", "outcomes"):
        tables[name].to_csv(tmp_path / f"{name}.csv", index=False)
        arguments += [f"--{name}", tmp_path / f"{name}.csv"]
    assert_fails_without_changes(
        sqlite_installation, output_directory, "backtest", "--out", output_directory, *arguments
    )
