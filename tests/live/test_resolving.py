import pandas as pd
import pytest
from tests.api.test_endpoints import fetch_all_pages

from newsjury.jobs.models import Job
from newsjury.jobs.services import enqueue_job, run_job_inline
from newsjury.live.models import Forecast, ModelVotes, Resolution
from newsjury.live.selectors import ledger_rows
from newsjury.live.selectors.evidence import load_scoring_evidence
from newsjury.live.services import resolving
from newsjury.live.services.scoring import get_cached_leaderboard
from newsjury.transfer import computed_tables
from newsjury_annotation.services.exclusion import exclude_voters
from newsjury_annotation.services.projects import update_settings
from newsjury_annotation.services.rulings import record_ruling


def make_closed_project(make_project, advance_clock, run_tick, add_stories, **settings):
    """Return a project whose story `a` had one positive vote, and was decided a second ago."""
    project = make_project(live=True, delay="1m", **settings)
    add_stories(project, "a")
    project.create_api_client("ann").vote_on_batch()
    advance_clock(seconds=61)
    run_tick()
    return project


def get_resolved_labels(target):
    return list(Resolution.objects.filter(target=target).order_by("id").values_list("label", flat=True))


def test_corrected_price_rescores_without_changing_forecasts(
    make_project, advance_clock, run_tick, add_stories, add_price
):
    project = make_closed_project(make_project, advance_clock, run_tick, add_stories, horizons="5m")
    ledger = project.export_table("forecasts")
    assert set(ledger["target"]) == {"5m"}
    add_price(project, 100)
    run_tick()
    assert get_resolved_labels("5m") == []
    end = advance_clock(minutes=5)
    for close, accuracy in ((101, 1), (99, 0)):
        add_price(project, close, end)
        advance_clock(hours=1)
        run_tick()
        assert (
            get_cached_leaderboard(project.project).set_index("voter").loc[["ann", "jury"], "accuracy"].tolist()
            == [accuracy] * 2
        )
    assert get_resolved_labels("5m") == ["positive", "non-positive"]
    assert project.export_table("forecasts").equals(ledger)
    assert not project.project.trainings.exists()


def test_provisional_forecasts_appear_when_prices_arrive(make_project, advance_clock, run_tick, add_stories, add_price):
    project = make_closed_project(make_project, advance_clock, run_tick, add_stories)
    assert set(project.export_table("forecasts")["target"]) == {"label"}
    add_price(project, 100)
    add_price(project, 101, advance_clock(minutes=1))
    run_tick()
    assert set(project.export_table("forecasts")["target"]) == {"label", "1m", "5m", "15m", "1h", "2h", "3h"}
    assert project.export_table("leaderboard").set_index(["target", "voter"]).loc[("1m", "jury"), "n"] == "1"


@pytest.mark.parametrize(("preset", "expected_count"), [("default", 0), ("paper", 1)])
def test_zero_return_is_neither_learned_nor_scored(
    make_project, advance_clock, run_tick, add_stories, add_price, preset, expected_count
):
    project = make_closed_project(make_project, advance_clock, run_tick, add_stories, horizons="1m", preset=preset)
    add_price(project, 100)
    add_price(project, 100, advance_clock(minutes=1))
    run_tick()
    add_stories(project, "b")
    advance_clock(seconds=61)
    run_tick()
    assert get_resolved_labels("1m") == ["non-positive"]
    assert Forecast.objects.get(closed_story__story__key="b", target="1m").outcome_count == expected_count
    assert get_cached_leaderboard(project.project).set_index("voter").loc["ann", "n"] == expected_count
    assert (">wrong<" in project.create_client().get(project.get_url("ledger/")).text) == bool(expected_count)


def test_exclusion_changes_no_live_score(make_project, advance_clock, run_tick, add_stories):
    project = make_closed_project(make_project, advance_clock, run_tick, add_stories)
    project.import_table("outcomes", "story,label\na,non-positive")
    expected = project.export_table("leaderboard")
    exclude_voters(project.project, project.project.voters.filter(name="ann"))
    assert project.export_table("votes").empty
    assert project.export_table("leaderboard").equals(expected) and "ann" in set(expected["voter"])


def test_base_rate_forecast_is_unsure_and_has_no_correctness_badge(make_project, advance_clock, run_tick, add_stories):
    project = make_project(live=True, delay="1m")
    add_stories(project, "a")
    advance_clock(seconds=61)
    run_tick()
    project.import_table("outcomes", "story,label\na,positive")
    run_tick()
    page = project.create_client().get(project.get_url("ledger/")).text
    assert ">unsure<" in page and ">right<" not in page and ">wrong<" not in page


def test_return_waits_for_benchmark_prices(make_project, advance_clock, run_tick, add_stories, add_price):
    project = make_closed_project(make_project, advance_clock, run_tick, add_stories, horizons="1m", benchmark="SPY")
    times = advance_clock(), advance_clock(minutes=1)
    for symbol, closes, expected in (("ACME", (100, 101), []), ("SPY", (100, 103), ["non-positive"])):
        for close, timestamp in zip(closes, times, strict=True):
            add_price(project, close, timestamp, symbol)
        run_tick()
        assert get_resolved_labels("1m") == expected


@pytest.mark.parametrize("exchange", [None, "XNYS"])
def test_daily_return_resolves_when_closes_arrive(make_project, advance_clock, run_tick, add_stories, exchange):
    project = make_closed_project(make_project, advance_clock, run_tick, add_stories, horizons="1d", exchange=exchange)
    for day, close in ((18, 100), (19, 104)):
        advance_clock(days=1)
        project.import_table("prices", f"symbol,timestamp,close\nACME,2025-03-{day},{close}", exchange="XNYS")
        run_tick()
    assert Resolution.objects.get().value == pytest.approx(0.04)


def test_outcome_is_learned_only_if_usable_before_decision_time(make_project, advance_clock, run_tick, add_stories):
    project = make_closed_project(make_project, advance_clock, run_tick, add_stories)
    add_stories(project, "b")
    advance_clock(seconds=60)
    project.import_table("outcomes", "story,label,known_at\na,positive,2025-03-18T14:01:30Z")
    run_tick()
    for key in "cd":
        add_stories(project, key)
        advance_clock(seconds=1)
        run_tick()
        if key == "c":
            project.import_table("outcomes", "story,label,known_at\nb,positive,2025-03-19T00:00:00Z")
        advance_clock(seconds=60)
        run_tick()
    learned = project.export_table("forecasts").query("voter == 'jury'").set_index("story")["outcomes_learned"]
    assert learned.to_dict() == {"a": "0", "b": "0", "c": "1", "d": "1"}


def test_only_blind_ruling_changes_weights_and_scores(make_project, advance_clock, run_tick, add_stories):
    project = make_closed_project(make_project, advance_clock, run_tick, add_stories)
    record_ruling(project.get_story("a"), "positive")
    run_tick()
    assert get_resolved_labels("label") == []
    assert set(project.export_table("leaderboard")["n"]) == {"0"}
    add_stories(project, "b")
    advance_clock(seconds=61)
    run_tick()
    type(project.get_story("b")).objects.filter(key="b").update(blind=True)
    record_ruling(project.get_story("b"), "non-positive")
    run_tick()
    assert get_resolved_labels("label") == ["non-positive"]


def test_changed_delay_keeps_stored_decision_times(make_project, advance_clock, run_tick, add_stories, add_price):
    project = make_closed_project(make_project, advance_clock, run_tick, add_stories, horizons="1m")
    update_settings(project.project, delay="3m")
    for close in (100, 101, 90, 80):
        add_price(project, close)
        advance_clock(minutes=1)
    run_tick()
    assert Resolution.objects.get().value == pytest.approx(0.01)
    assert float(project.export_table("leaderboard").set_index("voter").loc["ann", "accuracy"]) == 1
    assert float(project.export_table("outcomes")["return"].item()) == pytest.approx(0.01)


def test_retraining_starts_at_new_outcome_threshold(make_project, advance_clock, run_tick, add_stories):
    project = make_project(live=True, delay="1m")
    project.create_client("eve", "analyst").post(project.get_url("ledger/"), {"retrain_after": 1})
    assert project.create_client().post(project.get_url("ledger/"), {"retrain_after": -1}).status_code == 200
    assert project.project.ledger.retrain_after == 0
    project.create_client().post(project.get_url("ledger/"), {"retrain_after": 2})
    add_stories(project, "a", "b")
    advance_clock(seconds=61)
    for key, label, trainings in (("a", "positive", 0), ("a", "non-positive", 0), ("b", "positive", 1)):
        project.import_table("outcomes", pd.DataFrame({"story": [key], "label": [label]}))
        for _ in range(3):
            run_tick(["live"])
        assert Job.objects.filter(kind="train").count() == trainings


def test_idle_project_enqueues_no_jobs(make_project, advance_clock, run_tick, add_stories):
    make_closed_project(make_project, advance_clock, run_tick, add_stories)
    advance_clock(hours=1)
    run_tick()
    before = list(Job.objects.values_list("id", flat=True))
    advance_clock(hours=1)
    run_tick()
    assert list(Job.objects.values_list("id", flat=True)) == before


def test_model_vote_jobs_run_between_resolving_chunks(make_project, advance_clock, run_tick, add_stories, monkeypatch):
    monkeypatch.setattr(resolving, "CHUNK_SIZE", 1)
    project, voted = make_project(live=True, delay="1m"), []
    add_stories(project, "a", "b")
    advance_clock(seconds=61)
    run_tick(())
    add_stories(project, "new")
    enqueue_job("model-votes", project.project)
    run_job_inline("resolve", project.project, lambda *_: voted.append(ModelVotes.objects.exists()))
    assert voted == [False, True]


def test_api_paginates_and_polls_ledger(make_project, advance_clock, run_tick, add_stories, add_price, monkeypatch):
    monkeypatch.setattr(ledger_rows, "STORY_CHUNK_SIZE", 1)
    monkeypatch.setattr(computed_tables, "FIRST_CHUNK_STORY_COUNT", 1)
    project = make_closed_project(make_project, advance_clock, run_tick, add_stories, horizons="1m,5m")
    analyst = project.create_api_client("al", "analyst")
    after = analyst.get("forecasts", voter="jury").json()["after"]
    add_stories(project, "b", "c")
    for close in (100, 101, 102):
        add_price(project, close)
        advance_clock(seconds=61)
        run_tick()
    later = analyst.get("forecasts", voter="jury", target="5m", after=after).json()["items"]
    assert [row["story"] for row in later] == ["b", "c"]
    for name in ("forecasts", "outcomes"):
        exported = project.export_table(name)[["story", "target", "label"]]
        assert set(exported["story"]) == set("abc")
        for query, expected in (({}, exported), ({"story": "b"}, exported[exported["story"] == "b"])):
            rows = fetch_all_pages(analyst, name, limit=2, **query)
            assert [[row[column] for column in exported] for row in rows] == expected.to_numpy().tolist()
        assert fetch_all_pages(analyst, name, story="none") == []


def test_rescoring_returns_reads_no_history(make_project, advance_clock, run_tick, add_stories, add_price):
    project = make_closed_project(make_project, advance_clock, run_tick, add_stories, horizons="1m")
    project.import_table("stories", "id,text,symbol,published_at\nold,Words,ACME,2020-01-02T15:00Z\n")
    add_price(project, 1, pd.Timestamp("2020-01-02T15:00Z"))
    add_price(project, 100)
    evidence = load_scoring_evidence(project.project)
    assert (evidence.stories["id"].tolist(), evidence.prices["close"].tolist()) == (["a"], [100])
