import gzip
import json
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext

from newsjury.api import pagination, throttling
from newsjury.api.endpoints import imports
from newsjury.jobs.services import run_job
from newsjury.transfer import snapshots
from newsjury.transfer.exports import export_table
from newsjury_annotation.models import Story, Upload
from newsjury_ensemble.simulate import newsroom


def fetch_all_pages(api_client, name, **query):
    response, rows = api_client.get(name, **query), []
    while True:
        assert response.status_code == 200, response.content
        rows += response.json()["items"]
        if not response.json()["next"]:
            return rows
        response = api_client.client.get(response.json()["next"])


@pytest.fixture
def simulated_project(make_project):
    project = make_project(horizons="5m,1h")
    for kind, table in newsroom(30, days=1).tables.items():
        project.import_table(kind, table)
    return project


def test_concatenated_pages_equal_export(simulated_project):
    simulated_project.run_training()
    analyst = simulated_project.create_api_client("al", "analyst")
    for name in ("stories", "votes", "prices", "outcomes", "forecasts", "leaderboard"):
        exported = [
            json.loads(line) for line in b"".join(export_table(simulated_project.project, name, "jsonl")).splitlines()
        ]
        rows = fetch_all_pages(analyst, name, limit=len(exported) // 4)
        shared_columns = rows[0].keys() & exported[0].keys()
        assert exported[0].keys() - shared_columns == ({"label"} if name == "stories" else set())
        assert [{key: row[key] for key in shared_columns} for row in rows] == [
            {key: row[key] for key in shared_columns} for row in exported
        ]
    assert len(fetch_all_pages(analyst, "forecasts", voter="jury", target="5m", limit=7)) == 30
    assert {row["story"] for row in fetch_all_pages(analyst, "votes", story="sim-00003", limit=2)} == {"sim-00003"}
    assert (
        fetch_all_pages(analyst, "leaderboard", target="none") == fetch_all_pages(analyst, "stories", id="none") == []
    )


@pytest.mark.parametrize(
    "overrides", [{}, {"horizons": "5m,2d", "exchange": "XNYS"}, {"horizons": "1h,1d", "benchmark": "INDEX"}]
)
def test_outcomes_filtered_by_story_match_full_export(make_project, overrides):
    project, dataset = make_project(**overrides), newsroom(16, days=6)
    first, second = dataset.stories["symbol"].unique()[:2]
    bars = pd.concat([dataset.prices, dataset.prices[dataset.prices["symbol"] == first].assign(symbol="INDEX")])
    daily = bars.assign(timestamp=bars["timestamp"].dt.floor("D") + pd.Timedelta(hours=21))
    daily = daily.drop_duplicates(["symbol", "timestamp"], keep="last").assign(series="daily")
    # Only the other symbols' bars tell that this day was a session, and that there are intraday horizons.
    daily = daily[(daily["symbol"] != second) | (daily["timestamp"] != daily["timestamp"].unique()[2])]
    project.import_table("stories", dataset.stories)
    project.import_table("outcomes", dataset.outcomes[::2])
    project.import_table("prices", bars[bars["symbol"] != second])
    project.import_table("prices", daily)
    analyst = project.create_api_client("al", "analyst")
    all_outcomes = fetch_all_pages(analyst, "outcomes")
    assert {row["target"] for row in all_outcomes} >= {"label", *overrides.get("horizons", "1m,1d").split(",")}
    for key in [*dataset.stories["id"], "none"]:
        assert fetch_all_pages(analyst, "outcomes", story=key) == [row for row in all_outcomes if row["story"] == key]


def test_after_cursor_returns_new_stories_without_offset_or_count_queries(make_project):
    project = make_project(story_count=3)
    analyst = project.create_api_client("al", "analyst")
    after = analyst.get("stories").json()["after"]
    project.import_table("stories", "id,text\nnew,Words\n")
    with CaptureQueriesContext(connection) as queries:
        assert [row["id"] for row in analyst.get("stories", after=after).json()["items"]] == ["new"]
    assert not [query for query in queries if "OFFSET" in query["sql"] or "COUNT(" in query["sql"]]


def test_later_pages_come_from_one_snapshot(simulated_project, monkeypatch, advance_clock):
    analyst = simulated_project.create_api_client("al", "analyst")
    earlier = "symbol,timestamp,close\nAAA,2024-01-02T15:00Z,1\n"
    first = analyst.get("prices", limit=5).json()
    simulated_project.import_table("prices", earlier)
    assert analyst.client.get(first["next"]).status_code == 410
    second = analyst.client.get(analyst.get("prices", limit=5).json()["next"]).json()
    with monkeypatch.context() as patch:
        patch.delattr(pagination, "get_table")
        assert len(analyst.client.get(second["next"]).json()["items"]) == 5
    assert simulated_project.create_api_client("bo", "analyst").client.get(second["next"]).status_code == 410
    for _ in range(5):
        analyst.client.get(analyst.get("prices", limit=5).json()["next"])
    assert len(default_storage.listdir(snapshots.STORAGE_PREFIX)[1]) == snapshots.MAX_SNAPSHOTS_PER_MEMBER
    snapshots.delete_expired_snapshots(advance_clock(hours=2))
    assert analyst.client.get(second["next"]).status_code == 410


def test_push_is_atomic_and_idempotent(make_project):
    project = make_project(horizons="1m")
    admin = project.create_api_client("admin", "admin")
    story = {"id": "007", "title": "<b>Acme</b> beats", "datetime": 1710770700, "related": "ACME"}
    rejected = admin.post("stories", [story, {"id": "8", "title": "Late", "datetime": "soon"}])
    assert rejected.status_code == 422 and "item 2, column 'datetime'" in rejected.json()["detail"]
    assert not Story.objects.exists()
    assert [admin.post("stories", [story]).json()["known"] for _ in range(2)] == [0, 1]
    bars = [{"symbol": "ACME", "timestamp": f"2024-03-18T14:0{minute}:00Z", "close": minute} for minute in (5, 6)]
    assert [admin.post("prices", rows).json()["added"] for rows in (bars[0], bars, [])] == [1, 1, 0]
    response = admin.post(
        "outcomes?skip_bad_rows=true", [{"story": key, "label": "pos"} for key in ("007", "7")]
    ).json()
    assert (response["added"], response["rejected"][0]["line"]) == (1, 2)
    assert [(row["target"], row["label"]) for row in fetch_all_pages(admin, "outcomes")] == [
        ("label", "positive"),
        ("1m", "positive"),
    ]


def test_program_votes_on_story_pushed_to_live_project(make_project):
    project = make_project(live=True)
    program = project.create_api_client("model", program=True)
    project.create_api_client("admin", "admin").post(
        "stories", [{"id": "a", "text": "Words", "published_at": "2020-01-02T10:00Z"}]
    )
    assert program.vote_on_batch() == ["a"]
    assert project.export_table("votes")[["voter", "kind"]].values.tolist() == [["model", "program"]]


def test_oversized_invalid_and_locked_requests_get_descriptive_errors(make_project, monkeypatch):
    project = make_project()
    admin = project.create_api_client("admin", "admin")
    for path in ("stories", "votes"):
        response = admin.post(path, [{"text": "x" * 3_000_000}])
        assert response.status_code == 413 and "2.5 MB" in response.json()["detail"]
    assert "imports/stories" in admin.post("stories", gzip.compress(b"text\nWords")).json()["detail"]
    assert "ends with a slash" in admin.post("stories/", []).json()["detail"]
    assert "limit: " in admin.get("votes", limit=10_001).json()["detail"]
    monkeypatch.setattr(imports, "IMPORT_TIMEOUT", timedelta(0))
    Upload.objects.create(project=project.project, kind="arriving stories", name="request")
    response = admin.post("stories", [{"text": "Words"}])
    assert (response.status_code, response["Retry-After"]) == (503, "5")


def test_file_import_and_retraining_are_exposed_as_jobs(make_project):
    project = make_project()
    admin = project.create_api_client("admin", "admin")
    file = SimpleUploadedFile("v.csv", b"task;text;worker;label\n1;Words;ann;2\n")
    response = admin.client.post(admin.base_url + "imports/votes?label_map=2%3Dpositive", {"file": file})
    assert (response.status_code, response.json()["state"]) == (202, "queued")
    run_job(response.json()["id"])
    assert "Votes: 1 added" in admin.get(f"jobs/{response.json()['id']}").json()["summary"]
    assert admin.post("jobs").json()["id"] == admin.post("jobs").json()["id"]
    assert [job["kind"] for job in fetch_all_pages(admin, "jobs")] == ["train", "import"]
    other_admin = make_project("other").create_api_client("admin", "admin")
    assert other_admin.get(f"jobs/{response.json()['id']}").status_code == 404


def test_rate_limit_is_per_member_and_exempts_votes(make_project, monkeypatch, advance_clock):
    monkeypatch.setattr(throttling, "MAX_REQUESTS_PER_MINUTE", 3)
    project = make_project(story_count=10)
    first_client, second_client, other_member = (
        project.create_api_client(name, "analyst", "crowd") for name in ("al", "al", "bo")
    )
    advance_clock(seconds=60 - advance_clock().second)
    clients = (first_client, second_client, first_client, second_client, other_member)
    assert [client.get("jobs").status_code for client in clients] == [200, 200, 200, 429, 200]
    assert 0 < int(first_client.get("votes")["Retry-After"]) <= 60
    assert len(first_client.vote_on_batch()) == 10
    advance_clock(minutes=1)
    assert len(fetch_all_pages(first_client, "votes")) == 10


def test_recent_midnight_bar_is_stored_as_intraday(make_project, advance_clock):
    project = make_project(live=True, exchange="XNYS")
    admin = project.create_api_client("admin", "admin")
    advance_clock(seconds=(datetime(2025, 3, 19, 0, 0, 5, tzinfo=UTC) - advance_clock()).total_seconds())
    for day in (18, 19):
        admin.post("prices", [{"symbol": "ACME", "timestamp": f"2025-03-{day}T00:00:00Z", "close": day}])
    rows = [(row["series"], row["timestamp"][:16]) for row in fetch_all_pages(admin, "prices", symbol="ACME")]
    assert rows == [("daily", "2025-03-18T20:00"), ("intraday", "2025-03-19T00:00")]
