import threading
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from newsjury.jobs.models import Job
from newsjury.live import state
from newsjury.live.models import Checkpoint, ClosedStory, Forecast, Ledger, ModelVotes
from newsjury.live.services import closing
from newsjury_annotation.models import Story, Vote
from newsjury_annotation.services import vote_sql
from newsjury_annotation.services.projects import delete_project


@pytest.fixture
def project(advance_clock, make_project):
    return make_project(live=True, delay="1m")


def get_jury_rows(project, target="label"):
    table = project.export_table("forecasts")
    return table[(table["voter"] == "jury") & (table["target"] == target)].set_index("story")


def test_new_project_forecasts_without_training_prices_or_votes(project, advance_clock, run_tick, add_stories):
    assert project.export_table("forecasts").empty
    assert project.export_table("leaderboard").empty
    add_stories(project, "a")
    advance_clock(minutes=1)
    run_tick()
    assert not ClosedStory.objects.exists()
    advance_clock(seconds=1)
    run_tick()
    [row] = project.export_table("forecasts").to_dict("records")
    assert (row["story"], row["target"], row["voter"], row["late"]) == ("a", "label", "jury", "no")
    assert (float(row["p_positive"]), row["votes"], row["training"]) == (0.5, "0", "")


def test_votes_after_deadline_are_stored_but_not_used(project, advance_clock, run_tick, add_stories):
    add_stories(project, "a")
    ann, bot, cy = (
        project.create_api_client("ann"),
        project.create_api_client("bot", program=True),
        project.create_api_client("cy"),
    )
    assert ann.lease_batch() == bot.lease_batch() == cy.lease_batch() == ["a"]
    ann.post_vote("a", "non-positive")
    advance_clock(minutes=1)
    assert bot.post("votes", story="a", probability=0.2).json()["note"] == ""
    advance_clock(seconds=1)
    assert "after the decision time" in cy.post_vote("a").json()["note"]
    run_tick()
    table = project.export_table("forecasts").set_index("voter")
    assert (table.loc["jury", "label"], table.loc["jury", "votes"]) == ("non-positive", "2")
    assert {"majority", "group:crowd", "dawid-skene", "ew", "ew-machines"} <= set(table.index)
    assert [row[0] for row in ClosedStory.objects.get().votes] == [
        vote.pk for vote in Vote.objects.counted().order_by("id")
    ]
    assert Vote.objects.count() == 3


def test_closing_waits_for_uncommitted_vote(transactional_db, project, advance_clock, add_stories, monkeypatch):
    add_stories(project, "a")
    ann, inserted, resumed = project.create_api_client("ann"), threading.Event(), threading.Event()
    ann.lease_batch()
    closing.close_next_stories(project.project)
    insert = vote_sql.insert_vote

    def insert_and_wait(*arguments):
        insert(*arguments)
        inserted.set()
        resumed.wait(30)

    def start_thread(function):
        thread = threading.Thread(target=lambda: (function(), connection.close()))
        thread.start()
        return thread

    monkeypatch.setattr(vote_sql, "insert_vote", insert_and_wait)
    voting = start_thread(lambda: ann.post_vote("a"))
    assert inserted.wait(30)
    advance_clock(seconds=61)
    closer = start_thread(lambda: closing.close_next_stories(project.project))
    closer.join(1)
    resumed.set()
    voting.join()
    closer.join()
    assert len(ClosedStory.objects.get().votes) == 1


def test_late_label_forecast_is_marked_and_scored_unless_outcome_was_known(
    project, advance_clock, run_tick, add_stories
):
    ann = project.create_api_client("ann")
    for key, seconds in {"prompt": 70, "late": 72, "known": 72}.items():
        add_stories(project, key)
        ann.vote_on_batch()
        advance_clock(seconds=seconds)
        if key == "known":
            project.import_table("outcomes", "story,label\nknown,positive")
        run_tick()
    advance_clock(seconds=1)
    project.import_table("outcomes", "story,label\nprompt,positive\nlate,positive")
    run_tick()
    assert get_jury_rows(project)["late"].to_dict() == {"prompt": "no", "late": "yes", "known": "yes"}
    leaderboard = project.export_table("leaderboard").set_index("voter")
    assert (leaderboard.loc["jury", "n"], leaderboard.loc["majority", "n"], leaderboard.loc["ann", "n"]) == (
        "2",
        "2",
        "3",
    )
    client = project.create_client()
    page = client.get(project.get_url("ledger/")).text
    assert (page.count(">late<"), page.count(">late, not scored<")) == (1, 1)
    pages = [
        client.get(reverse("explained", args=["news", project.get_story(key).pk])).text for key in ("late", "known")
    ]
    assert ["not scored" in page for page in pages] == [False, True]


def test_late_return_forecast_is_scored_only_for_horizons_that_had_not_ended(
    make_project, advance_clock, run_tick, add_stories, add_price
):
    project = make_project(live=True, delay="1m", horizons="1m,5m")
    add_stories(project, "a")
    project.create_api_client("ann").vote_on_batch()
    for close in range(100, 107):
        add_price(project, close, advance_clock(minutes=1))
        if close >= 102:
            run_tick()
    leaderboard = project.export_table("leaderboard").query("n != '0'")
    assert leaderboard.loc[leaderboard["voter"] == "jury", "target"].tolist() == ["5m"]
    assert leaderboard.loc[leaderboard["voter"] == "ann", "target"].tolist() == ["1m", "5m"]


def test_out_of_order_story_is_late_and_unscored(project, advance_clock, run_tick, add_stories):
    add_stories(project, "a")
    advance_clock(seconds=2)
    add_stories(project, "b")
    project.project.uploads.filter(pk=project.get_story("a").upload_id).update(done=False)
    advance_clock(seconds=61)
    run_tick(())
    project.project.uploads.update(done=True)
    run_tick(())
    assert get_jury_rows(project)["late"].to_dict() == {"b": "no", "a": "yes"}
    advance_clock(seconds=1)
    project.import_table("outcomes", "story,label\na,positive\nb,positive")
    assert project.export_table("leaderboard").set_index("voter").loc["jury", "n"] == "1"
    ClosedStory.objects.update(out_of_order=False)
    migration = import_module("newsjury.live.migrations.0003_late_forecasts_and_savings")
    migration.mark_out_of_order_closings(
        SimpleNamespace(get_model=lambda *_: ClosedStory), SimpleNamespace(connection=connection)
    )
    assert dict(ClosedStory.objects.values_list("story__key", "out_of_order")) == {"b": False, "a": True}


def test_model_votes_after_deadline_are_ignored(project, advance_clock, run_tick, add_stories):
    add_stories(project, "a", "b")
    entries = {"label": [["model:lr", "model", "positive", {"positive": 0.9, "non-positive": 0.1}, 0, False]]}
    ModelVotes.objects.create(
        story=project.get_story("a"), training=7, voted_at=advance_clock(seconds=60), entries=entries
    )
    ModelVotes.objects.create(
        story=project.get_story("b"), training=7, voted_at=advance_clock(seconds=1), entries=entries
    )
    run_tick()
    table = project.export_table("forecasts")
    assert table[table["voter"] == "model:lr"][["story", "training"]].to_numpy().tolist() == [["a", "7"]]


def run_stories(project, advance_clock, run_tick, add_stories, keys, before_closing=lambda: None):
    voters = {name: project.create_api_client(name) for name in ("ann", "bob")}
    for key in keys:
        true_label, wrong_label = ("positive", "non-positive")[:: 1 if int(key) % 3 else -1]
        add_stories(project, key, symbol="")
        voters["ann"].vote_on_batch(true_label)
        voters["bob"].vote_on_batch(wrong_label)
        advance_clock(seconds=61)
        before_closing()
        run_tick(["live"])
        project.import_table("outcomes", f"story,label\n{key},{true_label}")
        run_tick(["live"])


def test_restarted_worker_gives_same_forecasts(
    make_project, advance_clock, run_tick, add_stories, clear_state_cache, monkeypatch
):
    monkeypatch.setattr(state, "CHECKPOINT_INTERVAL", 3)
    control, restarted, keys = (
        make_project("steady", live=True, delay="1m"),
        make_project("killed", live=True, delay="1m"),
        "12345678",
    )
    run_stories(control, advance_clock, run_tick, add_stories, keys)
    run_stories(restarted, advance_clock, run_tick, add_stories, keys, clear_state_cache)
    columns = ["story", "voter", "p_positive", "outcomes_learned"]
    assert control.export_table("forecasts")[columns].equals(restarted.export_table("forecasts")[columns])
    assert get_jury_rows(restarted)["outcomes_learned"].tolist() == list("01234567")
    assert float(get_jury_rows(restarted).loc["8", "p_positive"]) > 0.8
    assert list(Checkpoint.objects.filter(project=restarted.project).values_list("closed_count", flat=True)) == [6]


def test_concurrent_workers_close_each_story_once(project, advance_clock, run_tick, add_stories, monkeypatch):
    add_stories(project, "a", "b")
    advance_clock(seconds=61)
    write = closing._write_forecasts

    def write_after_other_worker(*arguments):
        monkeypatch.setattr(closing, "_write_forecasts", write)
        assert closing.close_next_stories(project.project)
        write(*arguments)

    monkeypatch.setattr(closing, "_write_forecasts", write_after_other_worker)
    closing.close_next_stories(project.project)
    run_tick()
    run_tick()
    assert list(ClosedStory.objects.order_by("number").values_list("number", "story__key")) == [(1, "a"), (2, "b")]
    assert Ledger.objects.get().closed_count == 2


def test_failed_write_is_rolled_back(project, advance_clock, run_tick, add_stories, monkeypatch):
    add_stories(project, "a")
    advance_clock(seconds=61)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Forecast.objects, "bulk_create", lambda _: 1 / 0)
        closing.close_next_stories(project.project)
    assert not ClosedStory.objects.exists()
    run_tick()
    assert ClosedStory.objects.get().number == 1


def test_stale_checkpoint_is_deleted_and_training_enqueued(
    project, advance_clock, run_tick, add_stories, clear_state_cache
):
    Checkpoint.objects.create(
        project=project.project, valid_from=state.EPOCH, closed_count=0, version="old", packed=b""
    )
    add_stories(project, "a")
    advance_clock(seconds=61)
    run_tick(())
    assert ClosedStory.objects.count() == Job.objects.filter(kind="train").count() == 1


def test_query_count_does_not_grow_with_history(project, advance_clock, run_tick, add_stories):
    counts = []
    for burst in (2, 60):
        add_stories(project, *(f"{burst}-{index}" for index in range(burst)), symbol="")
        advance_clock(seconds=61)
        run_tick(["live"])
        add_stories(project, f"one-{burst}", symbol="")
        advance_clock(seconds=61)
        with CaptureQueriesContext(connection) as queries:
            closing.close_next_stories(project.project)
        counts.append(len(queries))
    assert counts[0] == counts[1]
    assert ClosedStory.objects.count() == Story.objects.count() == 64


def test_project_with_ledger_can_be_deleted(project, advance_clock, run_tick, add_stories):
    run_stories(project, advance_clock, run_tick, add_stories, "1")
    delete_project(project.project, "news")
    assert not Forecast.objects.exists()
