"""Fixtures that run periodic tasks and jobs in the test's process."""

import logging
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from django.utils import timezone


@pytest.fixture
def run_tick(make_project, monkeypatch, caplog):
    """Run the periodic tasks once, then the jobs queued on `queues`. A failed task or job fails the test."""
    from newsjury.jobs.models import Job
    from newsjury.jobs.services import run_job
    from newsjury.live.tasks import periodic
    from newsjury.routing.services import enqueue_routing_jobs

    monkeypatch.setattr("newsjury.jobs.services.notify_worker", lambda job: True)
    periodic._get_warm_up_thread().join()

    def run_once(queues=("live", "files", "long")):
        for task in (periodic.close_due_stories, periodic.enqueue_live_jobs, enqueue_routing_jobs):
            task(timezone.now())
        for job in Job.objects.filter(state="queued").order_by("id"):
            if job.queue in queues:
                run_job(job.pk)
        assert [record.exc_text or record.message for record in caplog.records if record.levelno >= logging.ERROR] == []
        assert list(Job.objects.exclude(error="").values_list("error", flat=True)) == []

    return run_once


@pytest.fixture
def advance_clock(monkeypatch):
    """Freeze Django's time except when advanced, so that a slow machine makes no forecast late."""
    now = [datetime(2025, 3, 18, 14, tzinfo=UTC)]
    monkeypatch.setattr(timezone, "now", lambda: now[0])

    def advance(**duration):
        now[0] += timedelta(**duration)
        return now[0]

    return advance


@pytest.fixture
def clear_state_cache():
    """Discard the state that a worker holds in memory."""
    from newsjury.live import state

    return state._state_cache.clear


@pytest.fixture
def add_stories():
    def import_stories(project, *keys, symbol="ACME", text="Acme raises its outlook", **options):
        table = pd.DataFrame({"id": keys, "text": [f"{text} {key}" for key in keys], "symbol": symbol})
        return project.import_table("stories", table.assign(published_at=timezone.now()), **options)

    return import_stories


@pytest.fixture
def add_price():
    def import_price(project, close, timestamp=None, symbol="ACME"):
        rows = {"symbol": [symbol], "timestamp": [timestamp or timezone.now()], "close": [close]}
        return project.import_table("prices", pd.DataFrame(rows))

    return import_price
