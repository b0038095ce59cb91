"""What each release stored must open whole. `released/make.py` wrote the archives, from simulated data."""

import io
import json
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from tests.fixtures.sites import wait_until

from newsjury.forecasting.services import STALE_MODELS_MESSAGE
from newsjury_ensemble.aggregators import Vote, load

# With no worker running, so that the release's own results are what the pages show.
READ_TABLES_AND_PAGES = r"""
import html, json, re
from urllib.parse import urljoin
from django.test import Client
from newsjury.transfer.exports import TABLE_DESCRIPTIONS, export_table
from newsjury_annotation.models import Project

tables = {{}}
for project in Project.objects.all():
    # A training from before 0.4.0 has no signals.
    for name in TABLE_DESCRIPTIONS.keys() - {{"signals"}}:
        tables[f"{{project.slug}}/{{name}}"] = b"".join(export_table(project, name, "csv")).decode()
browser, pages, kinds = Client(headers={{"Host": "localhost"}}), {{}}, set()
assert browser.login(username="boss", password="a simulated password")
paths = ["/"] * {browse}
for path in paths:
    response = browser.get(path, follow=True)
    text = response.getvalue().decode(errors="replace")
    pages[path] = response.status_code, text
    for link in re.findall(r'<a [^>]*?href="([/?][^"#]*)', text):
        link = urljoin(path, html.unescape(link))
        # One page of each kind.
        if (kind := re.sub(r"=[^&]*|/\d+/", "*", link)) not in kinds and "/export/" not in link[:-1]:
            kinds.add(kind)
            paths.append(link)
print(json.dumps({{"tables": tables, "pages": pages}}))
"""
REQUEST_EXPLANATION = """
from django.test import Client
from newsjury.jobs.models import Job
from newsjury_annotation.models import Story

browser = Client(headers={"Host": "localhost"})
assert browser.login(username="boss", password="a simulated password")
jobs = Job.objects.filter(kind="model-reasons", project__slug="replay")
story = Story.objects.get(pk=jobs[0].arguments["story"])
browser.get("/p/replay/models/vote/", {"id": story.key})
print(jobs[0].pk)
"""


@pytest.fixture(params=sorted(Path(__file__).with_name("released").glob("*.tar.xz")), ids=lambda path: path.name)
def release(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "release", filter="data")
    return tmp_path / "release"


def read_csv_text(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def assert_same_tables(tables, release):
    """A later version may add columns."""
    files = sorted(release.glob("*/*.csv"))
    assert len(files) >= 24
    for file in files:
        name, expected = f"{file.parent.name}/{file.stem}", read_csv_text(file.read_text())
        actual = read_csv_text(tables[name])[expected.columns]
        if file.stem == "training-set":
            # Its labels are computed on export. Its stories and their outcomes are stored.
            expected = expected.drop(columns=["label", "confidence", "votes"])
            actual = expected[["id", "target"]].merge(actual)[expected.columns]
            expected = expected[expected["id"].isin(actual["id"]) | (file.parent.name != "sealed")].reset_index(
                drop=True
            )
        pd.testing.assert_frame_equal(actual, expected, obj=name)


def test_released_backup_restores(release, site):
    site.run("restore", release / "backup.zip")
    assert_same_tables(json.loads(site.run_python(READ_TABLES_AND_PAGES.format(browse=False)))["tables"], release)


def test_released_data_directory_upgrades_serves_and_resumes_jobs(release, sqlite_installation):
    site = sqlite_installation
    (release / "home").rename(site.data_directory)
    contents = json.loads(site.run_python(READ_TABLES_AND_PAGES.format(browse=True)))
    assert_same_tables(contents["tables"], release)
    pages = contents["pages"]
    assert {path: status for path, (status, _) in pages.items() if status != 200} == {}
    assert {"/p/replay/models/", "/p/live/ledger/", "/p/live/leaderboard/"} <= set(pages)
    assert "dawid-skene" in pages["/p/replay/leaderboard/5m/"][1]

    [(latest_training_id,)] = site.execute_sql("SELECT MAX(id) FROM forecasting_training")
    site.serve()
    site.http.headers["Authorization"] = f"Bearer {(release / 'token').read_text()}"
    api = f"{site.url}/api/v1/projects/replay/"
    story = site.http.post(api + "batches", timeout=120).json()["stories"][0]["id"]
    assert site.http.post(api + "votes", json={"story": story, "label": "positive"}, timeout=120).ok
    # The release left an upload waiting, a schedule that is now due, and a live story open.
    site.run_python(
        "from newsjury.jobs.services import enqueue_job; from newsjury_annotation.models import Project\n"
        "enqueue_job('train', Project.objects.get(slug='live'))"
    )
    trained_sql = f"SELECT DISTINCT project_id FROM forecasting_training WHERE id > {latest_training_id}"
    # The pages above asked why a model voted as it did, which the release's saved models cannot answer.
    stale_model_condition = f"kind = 'model-reasons' AND error = '{STALE_MODELS_MESSAGE}'"
    failed_sql = f"SELECT kind, error FROM jobs_job WHERE error <> '' AND NOT ({stale_model_condition})"
    wait_until(lambda: site.execute_sql(failed_sql) or len(site.execute_sql(trained_sql)) == 2, 300)
    wait_until(
        lambda: site.execute_sql(failed_sql) or site.execute_sql("SELECT 1 FROM annotation_story WHERE key = 'waiting'")
    )
    site.wait_for_job(int(site.run_python(REQUEST_EXPLANATION)))
    assert (site.execute_sql(failed_sql), "Traceback" in site.log) == ([], False), site.log
    expected, ledger = (
        read_csv_text((release / "live/forecasts.csv").read_text()),
        read_csv_text(site.run("export", "live", "forecasts")),
    )
    pd.testing.assert_frame_equal(ledger[expected.columns].head(len(expected)), expected)
    assert set(ledger[len(expected) :][["story", "late"]].itertuples(index=False, name=None)) == {("sim-00100", "yes")}


def test_jury_pickled_by_0_2_0_keeps_weights_and_open_prediction():
    with tarfile.open(Path(__file__).with_name("released") / "0.2.0.tar.xz") as archive:
        expected = json.load(archive.extractfile("jury.json"))
        jury, prediction = load(archive.extractfile("jury-with-prediction.pickle"))
    probabilities = jury.preview(expected["votes"], expected["models"]).probabilities
    assert probabilities == pytest.approx(expected["probabilities"], abs=1e-3)
    jury.learn(prediction, "yes")
    assert jury.predict({"ann": "no", "cy": "yes", "bot": Vote(0.4, program=True)}).label == "no"
