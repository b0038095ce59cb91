"""The command line, in real processes."""

import io
import subprocess
import sys

import pandas as pd
import pytest

from newsjury_ensemble.simulate import newsroom

FAST_FLAGS = ("--features", "bow", "--models", "lr", "--horizons", "5m", "--study", "board")


@pytest.fixture
def table_names(tmp_path):
    for name, table in newsroom(80, days=2).tables.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    return ("stories", "votes", "prices", "outcomes")


def test_project_exports_match_backtest_tables(site, table_names):
    site.run("project", "create", "news", *FAST_FLAGS)
    assert [site.run("import", "news", name, f"{name}.csv").split()[1] for name in table_names][::3] == ["80", "80"]
    site.run("train", "news")
    site.run(
        "backtest",
        "--out",
        "out",
        *FAST_FLAGS,
        *(fragment for name in table_names for fragment in (f"--{name}", f"{name}.csv")),
    )
    for name in ("leaderboard", "forecasts", "outcomes"):
        exported = pd.read_csv(io.StringIO(site.run("export", "news", name)))
        pd.testing.assert_frame_equal(exported, pd.read_csv(site.directory / "out" / f"{name}.csv"))
    assert "<h1>" in (site.directory / "out" / "report.html").read_text()


def test_printed_token_can_vote_on_served_site(site, table_names):
    site.run("project", "create", "news")
    site.run("import", "news", "stories", "stories.csv")
    site.run("group", "set", "news", "expert", "--batch", "1", "--rest", "10m")
    token = site.run("member", "add", "news", "eve", "--role", "annotator", "--group", "expert", "--token").strip()
    site.serve()

    def post(path, **body):
        return site.http.post(
            f"{site.url}/api/v1/projects/news/{path}", json=body, headers={"Authorization": f"Bearer {token}"}
        )

    [story] = post("batches").json()["stories"]
    assert post("votes", story=story["id"], label="positive").ok
    assert post("batches").status_code == 429
    assert f"{story['id']},eve,positive" in site.run("export", "news", "votes")


def test_input_errors_print_reason_without_traceback(site):
    site.run("project", "create", "news")
    (site.directory / "bad.csv").write_text("id,text,published_at\n1,Fine,2024-03-08\n2,Wrong,soon\n")
    for arguments, fragments in {
        ("import", "news", "stories", "bad.csv"): ["bad.csv", "line 3", "published_at", "soon"],
        ("backtest", "--out", "out", "--stories", "absent.csv"): ["absent.csv"],
        ("project", "create", "news"): ["already exists"],
        ("project", "create", "other", "--exchange", "MOON"): ["MOON"],
        ("group", "set", "news", "crowd", "--batch", "0"): ["batch size"],
        ("member", "add", "news", "jury", "--role", "analyst"): ["computed voter"],
        ("export", "news", "leaderboard"): ["newsjury train news"],
        ("train", "absent"): ["no project 'absent'"],
    }.items():
        result = site.run_unchecked(*arguments)
        assert (result.returncode, result.stdout) == (1, ""), arguments
        assert [fragment for fragment in fragments if fragment not in result.stderr] == [], result.stderr
        assert "Traceback" not in result.stderr
    assert len(site.run("export", "news", "stories").splitlines()) == 1


@pytest.mark.parametrize("arguments", [["--help"], ["backtest", "--help"], ["project", "list"]])
def test_light_commands_import_no_heavy_library(site, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "newsjury", *arguments]
    import_log = subprocess.run(command, env=site.env, capture_output=True, text=True, check=True).stderr
    assert [
        name for name in ("sklearn", "spacy", "pandas") if f"| {name}\n" in import_log or f"  {name}\n" in import_log
    ] == []
