"""Votes on arriving stories."""

import threading

import pandas as pd
import pytest
from django.utils import timezone
from tests.fixtures.llm_servers import Fault
from tests.fixtures.projects import run_queued_jobs
from tests.fixtures.sites import wait_until

from newsjury.jobs.models import Job
from newsjury.jobs.threads import dispatch_job
from newsjury.live.models import ClosedStory
from newsjury.live.services.closing import close_next_stories
from newsjury.llm.selectors.versions import RUN_KIND, compute_totals
from newsjury.llm.services.jobs import enqueue_live_jobs, start_job, stop_restored_versions, stop_version
from newsjury.llm.services.replies import ReplyStore
from newsjury_annotation.selectors.evidence import load_evidence


def push_story(news, key, text="Shares rise"):
    table = pd.DataFrame({"id": [key], "text": [text], "published_at": [timezone.now()]})
    news.import_table("stories", table, arriving=True)
    enqueue_live_jobs(timezone.now())


def test_voter_votes_on_arrival_only_between_run_and_stop(make_news, add_voter, run_version, server):
    news = make_news(2, live=True)
    version = add_voter(news)
    push_story(news, "first")
    assert not Job.objects.exists()
    run_version(version, budget=1)
    push_story(news, "second")
    run_queued_jobs()
    stop_version(version)
    push_story(news, "third")
    run_queued_jobs()
    assert sorted(version.voter.votes.counted().values_list("story__key", flat=True)) == ["first", "s0", "s1", "second"]
    assert len(server.requests) == 4
    assert len(load_evidence(news.project).votes.voter) == 4


def test_restore_stops_runs_and_votes_on_arrival(make_news, add_voter, server):
    news = make_news(2, live=True)
    job, _ = start_job(add_voter(news), RUN_KIND, budget=1)
    assert stop_restored_versions() == 1
    push_story(news, "after-restore")
    run_queued_jobs()
    job.refresh_from_db()
    assert (job.state, len(server.requests), stop_restored_versions()) == ("cancelled", 0, 0)


def test_reply_after_decision_time_is_kept_as_late(make_news, add_voter, run_version, advance_clock, monkeypatch):
    news, record_reply = make_news(1, live=True), ReplyStore.record_reply
    run_version(version := add_voter(news))
    monkeypatch.setattr(ReplyStore, "record_reply", lambda *args: (advance_clock(hours=1), record_reply(*args)))
    push_story(news, "slow")
    run_queued_jobs()
    assert version.voter.votes.get(story__key="slow").status == "late"


def test_hanging_request_delays_neither_worker_nor_other_stories(
    transactional_db, make_news, add_voter, run_version, server, advance_clock
):
    news = make_news(1, live=True, delay="1h")
    run_version(version := add_voter(news), budget=1)
    server.answer = lambda message: Fault.HANG if "hang" in message else None
    for request_count, key in enumerate(("hang", "prompt"), 2):
        push_story(news, key, f"Shares rise, {key}")
        dispatch_job(Job.objects.get(state="queued").pk)
        wait_until(lambda expected=request_count: len(server.requests) == expected)
    wait_until(version.voter.votes.filter(story__key="prompt").exists)
    advance_clock(hours=2)
    close_next_stories(news.project)
    assert {row.story.key: len(row.votes) for row in ClosedStory.objects.all()} == {"hang": 0, "prompt": 1}
    server.answer = lambda _: Fault.REFUSAL
    server.closing.set()
    for thread in threading.enumerate():
        if thread.name.startswith("job-"):
            thread.join()
    assert version.replies.get(story__key="hang").abstention


def test_unanswered_story_abstains_at_decision_time(make_news, add_voter, run_version, server, advance_clock):
    news = make_news(1, live=True, delay="1h")
    run_version(version := add_voter(news))
    server.answer = lambda _: Fault.HANG
    push_story(news, "hang")
    remaining = news.get_story("hang").decision_at - timezone.now()
    frozen_time = timezone.now() + remaining - pd.Timedelta(seconds=0.2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timezone, "now", lambda: frozen_time)
        run_queued_jobs()
    assert compute_totals(version).abstention_counts == {"timeout": 1}


@pytest.mark.parametrize(("fault", "expected"), [("key", "rejected the API key"), ("budget", "budget does not cover")])
def test_live_failure_is_shown_and_not_repeated_at_once(make_news, add_voter, run_version, server, fault, expected):
    news = make_news(1, live=True)
    run_version(version := add_voter(news))
    run_version(version, budget=version.spent if fault == "budget" else None)
    server.api_key = "another"
    push_story(news, "first")
    run_queued_jobs()
    enqueue_live_jobs(timezone.now())
    assert not Job.objects.filter(state="queued").exists()
    assert expected in news.create_client().get(news.get_url(f"language-models/{version.pk}/")).text
