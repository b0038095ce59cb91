import io
import json
import threading
from datetime import timedelta

import pandas as pd
import pytest
from django.db import connection

from newsjury.jobs.models import Job
from newsjury.jobs.services import run_job
from newsjury.transfer.tasks import cleanup
from newsjury_annotation.imports import import_table, staging
from newsjury_annotation.models import Outcome, Story, StoryQuota, Upload, Vote
from newsjury_annotation.services.import_locks import ImportLockedError
from newsjury_ensemble import backtest
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.simulate import newsroom
from newsjury_ensemble.simulate.headlines import COMPANIES
from newsjury_ensemble.tables import KINDS

VOTES_WITH_STORIES = """story_id,text,annotator,label,group
a,Profit rose,ann,pos,desk
a,Profit rose,bo,neg,desk
b,Orders fell,ann,neg,desk
"""
COMPANIES_CSV = "symbol,name,aliases\nACME,Acme Inc,Roadrunner\nBOR,Borealis SA,\n"


def get_story_values(project, name):
    return dict(Story.objects.for_project(project.project).values_list("key", name))


def test_votes_file_imports_its_stories_and_is_idempotent(make_project):
    project = make_project()
    assert (
        str(project.import_table("votes", VOTES_WITH_STORIES))
        == "Votes: 3 added, 0 already there. Stories: 2 added, 0 already there."
    )
    assert (
        str(project.import_table("votes", VOTES_WITH_STORIES))
        == "Votes: 0 added, 3 already there. Stories: 0 added, 2 already there."
    )
    assert project.export_table("votes")["label"].tolist() == ["positive", "non-positive", "non-positive"]
    assert project.create_api_client("cy").lease_batch() == ["a", "b"]


def test_id_only_story_gets_text_from_later_import_and_keeps_votes(make_project):
    project = make_project()
    Story.objects.bulk_create(Story(project=project.project, key=key) for key in "ab")
    project.import_table("votes", "story,voter,label\na,ann,positive\nb,ann,positive\n")
    stories = (
        "id,text,published_at,symbol,label\nc,New,2024-03-20,,\nb,Up,2024-03-18,BOR,positive\na,Down,2024-03-19,,\n"
    )
    assert str(project.import_table("stories", stories)) == "Stories: 1 added, 2 corrected, 0 already there."
    assert (get_story_values(project, "text"), get_story_values(project, "symbol")["b"]) == (
        {"a": "Down", "b": "Up", "c": "New"},
        "BOR",
    )
    assert project.export_table("votes")["story"].tolist() == ["a", "b"]
    assert project.create_api_client("cy").lease_batch() == ["b", "a", "c"]
    assert str(project.import_table("stories", stories)) == "Stories: 0 added, 3 already there."
    with pytest.raises(InputError, match="another text"):
        project.import_table("stories", "id,text\na,Other\n")


def test_tool_export_with_headline_as_text_matches_stored_story(make_project):
    project = make_project()
    project.import_table(
        "stories", "id,headline,text,published_at\na,Profit rose,More words,2024-03-18\nb,Other,,2024-03-19\n"
    )
    with pytest.raises(InputError, match=r"line 4: 'b' .* another text.*--columns stories.text="):
        project.import_table("votes", VOTES_WITH_STORIES, skip_bad_rows=True)
    assert project.import_table("votes", VOTES_WITH_STORIES, columns="stories.text=").added == 3
    assert project.import_table("votes", "story,text,voter,label\na,Profit rose,cy,up\n").added == 1


def test_voter_column_is_imported_as_program_votes(make_project):
    project = make_project()
    project.import_table(
        "stories", "id,title,sentiment\na,Up,Bullish\nb,Down,Bearish\n", voter_columns="vendor=sentiment"
    )
    assert project.export_table("votes")[["voter", "label", "kind"]].values.tolist() == [
        ["vendor", "positive", "program"],
        ["vendor", "non-positive", "program"],
    ]
    assert not Outcome.objects.exists()


def test_rejected_vote_rolls_back_stories_of_same_file(make_project):
    project = make_project()
    project.import_table("votes", VOTES_WITH_STORIES)
    with pytest.raises(InputError, match=r"line 3, column 'voter': 'ann' has another vote"):
        project.import_table("votes", "story,text,voter,label\nc,New,cy,pos\na,Profit rose,ann,neg\n")
    assert (Story.objects.count(), Vote.objects.count()) == (2, 3)
    assert not Upload.objects.filter(done=False).exists()


def test_skipped_rows_report_parse_errors_and_conflicts(make_project):
    project = make_project()
    project.import_table("votes", VOTES_WITH_STORIES)
    rows = "story,voter,label\na,ann,neg\nzz,cy,pos\nb,cy,perhaps\nb,di,pos\na,bo,neg\n"
    summary = project.import_table("votes", rows, skip_bad_rows=True)
    assert str(summary) == "Votes: 1 added, 1 already there, 3 rejected."
    for rejection, expected_text in zip(
        summary.rejected, ["another vote", "not the id of a story", "perhaps"], strict=True
    ):
        assert expected_text in rejection.message
    summary = project.import_table(
        "stories", "id,text,label\na,Changed,pos\nb,Orders fell,neg\nc,New,pos\n", skip_bad_rows=True
    )
    assert str(summary) == "Stories: 1 added, 1 corrected, 0 already there, 1 rejected."
    assert project.export_table("outcomes")["story"].tolist() == ["b", "c"]


def test_empty_or_entirely_invalid_table_adds_no_rows(make_project):
    project = make_project(story_count=1)
    assert [project.import_table(kind, "[]").added for kind in KINDS] == [0] * 5
    for kind in ("votes", "outcomes"):
        assert str(project.import_table(kind, "story,voter,label\nzz,ann,pos\n", skip_bad_rows=True)).endswith(
            "1 rejected."
        )


def test_prices_and_outcomes_are_corrected_and_counted(make_project):
    project = make_project(story_count=2)
    bars = "symbol,timestamp,close\nA,2024-03-18T14:01Z,10\nA,2024-03-18T14:02Z,{}\n"
    project.import_table("prices", bars.format(11))
    assert str(project.import_table("prices", bars.format(12))) == "Prices: 0 added, 1 corrected, 1 already there."
    assert project.export_table("prices")["close"].tolist() == ["10", "12"]
    project.import_table("outcomes", "story,label\ns1,pos\ns2,pos\n")
    assert str(project.import_table("outcomes", "story,label\ns1,pos\ns2,neg\n")).endswith(
        "1 corrected, 1 already there."
    )
    assert project.export_table("stories")["label"].tolist() == ["positive", "non-positive"]


@pytest.mark.parametrize("order", [("companies", "stories"), ("stories", "companies")])
def test_companies_are_matched_in_either_import_order(make_project, order):
    project = make_project()
    stories = (
        "id,headline,symbol\na,Roadrunner sales slow,\nb,Acme sues Borealis,BOR\nc,Stocks to watch: Acme,\nd,Rain,\n"
    )
    summaries = [project.import_table(kind, {"companies": COMPANIES_CSV, "stories": stories}[kind]) for kind in order]
    assert get_story_values(project, "symbol") == {"a": "ACME", "b": "BOR", "c": "", "d": ""}
    assert [key for key, flagged in get_story_values(project, "roundup").items() if flagged] == ["c"]
    assert "Stories whose company was found from the list: 1." in summaries[1].notes
    assert project.import_table("stories", stories).known == 4


def test_second_companies_import_corrects_first(make_project):
    project = make_project()
    project.import_table("companies", COMPANIES_CSV)
    summary = project.import_table("companies", "symbol,name,exchange\nACME,Acme Inc,\nBOR,Borealis SA,XPAR\nC,Cy,\n")
    assert (summary.added, summary.corrected, summary.known) == (1, 1, 1)
    assert project.export_table("companies").values.tolist()[:2] == [
        ["ACME", "Acme Inc", "Roadrunner", ""],
        ["BOR", "Borealis SA", "", "XPAR"],
    ]


def test_duplicates_are_detected_among_stored_stories(make_project):
    project, text = make_project(), "Acme raises its outlook for the year after a strong quarter"
    project.import_table("stories", f"id,text,symbol,date\nb,{text},A,2024-03-19\nother,{text},B,2024-03-18\n")
    project.import_table("stories", f"id,text,symbol,date\nc,RT @desk {text} again,A,2024-03-20\n")
    assert get_story_values(project, "repeat_of") == {"b": "", "other": "", "c": "b"}
    project.import_table("stories", f"id,text,symbol,date\na,{text},A,2024-03-01\n")
    assert get_story_values(project, "repeat_of") == {"a": "", "b": "a", "other": "", "c": "b"}


def test_site_matches_backtest_with_companies_table(make_project):
    files = newsroom(120, days=2).tables
    files["stories"] = files["stories"].assign(symbol="")
    files["companies"] = pd.DataFrame(COMPANIES.items(), columns=["symbol", "name"])
    project = make_project(horizons="5m")
    for kind, table in files.items():
        project.import_table(kind, table)
    project.run_training()
    expected = backtest(**files, horizons="5m", features="bow", models="lr", mode="replay").leaderboard
    exported = project.export_table("leaderboard").replace("", "nan").astype({"n": int, "mcc": float})
    assert exported["n"].max() > 50
    pd.testing.assert_frame_equal(exported[["voter", "n", "mcc"]], expected[["voter", "n", "mcc"]], check_dtype=False)


def test_old_story_gets_decision_time_only_when_arriving_live(make_project):
    project, template = make_project(live=True), "id,text,published_at\n{},Words,2020-01-02T10:00Z\n"
    project.import_table("stories", template.format("file"))
    project.import_table("votes", VOTES_WITH_STORIES)
    project.import_table("stories", template.format("feed"), arriving=True)
    assert [key for key, decision_at in get_story_values(project, "decision_at").items() if decision_at] == ["feed"]
    assert project.get_story("feed").decision_at - project.get_story("feed").received_at == timedelta(minutes=15)


def test_long_and_invalid_text_is_stored_and_exported_in_every_format(make_project):
    project = make_project()
    rows = [{"id": "a", "text": "x" * 200_000}, {"id": '{b},"\\', "text": "cut \ud83d \0 NULL %s", "x_n": 1.5}]
    import_table(project.project, "stories", io.BytesIO(json.dumps(rows).encode()), name="n" * 200)
    assert project.export_table("stories")["id"].tolist() == ["a", '{b},"\\']
    assert project.export_table("stories")["text"].tolist() == ["x" * 200_000, "cut �  NULL %s"]
    for format in ("jsonl", "parquet", "xlsx"):
        assert project.create_client().get(project.get_url(f"export/stories.{format}")).getvalue()


def make_votes(row_count):
    rows = [
        (f"m{index // 2}", f"Story {index // 2}", f"w{index % 2}", "positive", "desk") for index in range(row_count)
    ]
    return pd.DataFrame(rows, columns=["story", "text", "voter", "label", "group"])


def call_at_step(step, action):
    def report_progress(fraction, current_step):
        if current_step == step:
            action()

    return report_progress


def test_failed_import_is_never_visible(make_project, monkeypatch):
    project = make_project(story_count=1)
    monkeypatch.setattr(staging, "CHUNK_SIZE", 10)

    def assert_hidden_and_fail():
        assert Vote.objects.count() == 10
        assert (len(project.export_table("stories")), len(project.export_table("votes"))) == (1, 0)
        assert project.create_api_client("ann").lease_batch() == ["s1"]
        raise OSError("the disk is full")

    with pytest.raises(OSError, match="full"):
        project.import_table("votes", make_votes(40), progress=call_at_step("Storing votes", assert_hidden_and_fail))
    assert (Story.objects.count(), Vote.objects.count(), StoryQuota.objects.count()) == (1, 0, 3)
    assert [voter.name for voter in project.project.voters.all()] == ["ann"]
    assert not project.project.groups.filter(name="desk").exists()


def test_rows_of_killed_import_are_hidden_then_deleted(make_project, monkeypatch, advance_clock):
    project = make_project()
    monkeypatch.setattr(staging, "CHUNK_SIZE", 10)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(staging, "discard_uploads", lambda _: None)
        project.import_table("votes", make_votes(40), progress=call_at_step("Storing votes", lambda: 1 / 0))
    assert Vote.objects.exists() and project.export_table("votes").empty and project.export_table("stories").empty
    with pytest.raises(ImportLockedError):
        project.import_table("stories", "text\nWords\n", timeout=timedelta(0))
    for _ in range(2):
        cleanup.enqueue_cleanup_jobs(advance_clock(minutes=6))
        run_job(Job.objects.get(kind="tidy", finished_at=None).pk)
    assert not Story.objects.exists() and not project.project.voters.exists()
    assert project.import_table("votes", make_votes(40)).added == 40


def test_import_that_is_cancelled_at_its_last_progress_report_stores_nothing(make_project):
    project = make_project()
    with pytest.raises(ZeroDivisionError):
        project.import_table("votes", make_votes(4), progress=call_at_step("Offering the stories", lambda: 1 / 0))
    assert not Vote.objects.exists() and not Upload.objects.exists()


def test_import_continues_after_suspend(make_project, monkeypatch, advance_clock):
    project = make_project()
    monkeypatch.setattr(staging, "CHUNK_SIZE", 10)

    def suspend_and_clean_up():
        cleanup.enqueue_cleanup_jobs(advance_clock(hours=8))
        run_job(Job.objects.get(kind="tidy", finished_at=None).pk)

    progress = call_at_step("Storing votes", suspend_and_clean_up)
    assert project.import_table("votes", make_votes(40), progress=progress).added == 40
    assert len(project.export_table("votes")) == 40


def test_import_with_expired_lock_is_not_committed(make_project, monkeypatch, advance_clock):
    project = make_project()
    monkeypatch.setattr(staging, "CHUNK_SIZE", 10)

    def expire_lock():
        advance_clock(minutes=1)
        project.import_table("stories", "id,text\nz,Words\n")

    with pytest.raises(InputError, match="stalled"):
        project.import_table("votes", make_votes(40), progress=call_at_step("Storing votes", expire_lock))
    assert [story.key for story in Story.objects.all()] == ["z"] and not Vote.objects.exists()


def test_killed_import_process_leaves_no_visible_rows(site):
    make_votes(12_000).to_csv(site.directory / "votes.csv", index=False)
    site.run("project", "create", "news")
    script = (
        "import os; from newsjury_annotation.imports import import_table; from newsjury_annotation.models import *\n"
        "die = lambda _, step: step == 'Storing votes' and os._exit(9)\n"
        "import_table(Project.objects.get(), 'votes', 'votes.csv', progress=die)"
    )
    assert site.run_unchecked("shell", "-c", script).returncode == 9
    assert site.run("export", "news", "stories").count("\n") == 1


@pytest.mark.django_db(transaction=True)
def test_votes_succeed_during_two_concurrent_imports(make_project, monkeypatch):
    project = make_project(story_count=40)
    monkeypatch.setattr(staging, "CHUNK_SIZE", 100)
    voter, summaries, started, voted = project.create_api_client("ann"), [], threading.Event(), threading.Event()
    stories = voter.lease_batch()

    def block_until_voted():
        # The import goes on writing while the first votes come, and cannot end before the last.
        started.set()
        if Vote.objects.count() > 1500:
            assert voted.wait(120)

    def import_votes():
        summaries.append(
            project.import_table("votes", make_votes(2000), progress=call_at_step("Storing votes", block_until_voted))
        )
        connection.close()

    threads = [threading.Thread(target=import_votes) for _ in range(2)]
    for thread in threads:
        thread.start()
    assert started.wait(120)
    status_codes = [voter.post_vote(story).status_code for story in stories]
    voted.set()
    for thread in threads:
        thread.join()
    assert status_codes == [200] * 40
    assert sorted(summary.added for summary in summaries) == [0, 2000]
    assert len(project.export_table("votes")) == 2040


def test_vote_cast_during_import_survives_its_rollback(make_project, monkeypatch):
    project = make_project(story_count=30)
    monkeypatch.setattr(staging, "CHUNK_SIZE", 10)
    annotator = project.create_api_client("ann")
    rows = pd.DataFrame({"story": annotator.lease_batch(), "voter": "ann", "label": "non-positive"})

    def vote_and_fail():
        assert annotator.post_vote("s1").status_code == 200
        raise OSError

    with pytest.raises(OSError):
        project.import_table("votes", rows, progress=call_at_step("Storing votes", vote_and_fail))
    assert project.export_table("votes")[["story", "label"]].values.tolist() == [["s1", "positive"]]
