from datetime import UTC, datetime, time, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone

from newsjury.jobs import scheduler, services
from newsjury.jobs.attempt import Attempt
from newsjury.jobs.models import Job, Schedule
from newsjury_annotation.selectors import dataframes
from newsjury_ensemble import InputError


@pytest.fixture
def project(make_project):
    return make_project(story_count=3, models="none")


def expire_leases(advance_clock):
    services.recover_jobs(advance_clock(seconds=61))
    services.recover_jobs(advance_clock(seconds=16))


def test_job_delivered_twice_runs_once(project):
    job = services.enqueue_job("train", project.project)
    assert services.enqueue_job("train", project.project) == job
    for _ in range(2):
        services.run_job(job.pk)
    assert (project.project.trainings.count(), Job.objects.get().state) == (1, "done")


def test_superseded_attempt_publishes_nothing(project, monkeypatch, advance_clock):
    load_outcomes = dataframes.load_outcomes

    def load_after_lease_expiry(*arguments):
        expire_leases(advance_clock)
        return load_outcomes(*arguments)

    job = services.enqueue_job("train", project.project)
    with monkeypatch.context() as patch:
        patch.setattr(dataframes, "load_outcomes", load_after_lease_expiry)
        services.run_job(job.pk)
    assert (project.project.trainings.count(), Job.objects.get().state) == (0, "queued")
    services.run_job(job.pk)
    assert (project.project.trainings.count(), Job.objects.get().attempts) == (1, 2)


def test_failing_job_stops_after_max_failures_and_shows_error(project, monkeypatch):
    monkeypatch.setattr(dataframes, "load_outcomes", lambda *_: 1 / 0)
    job = services.enqueue_job("train", project.project)
    for _ in range(5):
        services.run_job(job.pk)
    assert Job.objects.values_list("state", "attempts").get() == ("failed", 3)
    assert b"ZeroDivisionError" in project.create_client().get(project.get_url(f"jobs/{job.pk}/")).content


def test_input_error_is_not_retried(make_project):
    with pytest.raises(InputError, match="no stories yet"):
        make_project().run_training()
    assert Job.objects.values_list("state", "attempts").get() == ("failed", 1)


def test_status_reports_missing_worker(project, advance_clock):
    job = services.enqueue_job("train", project.project)
    advance_clock(seconds=10)
    assert (
        "No worker is running" in project.create_client().get(project.get_url(f"jobs/{job.pk}/?status")).json()["step"]
    )


def test_due_interval_enqueues_one_job_across_ticks(project):
    project.create_client().post(project.get_url("retraining/"), {"action": "schedule", "every": "6h"})
    due_at = Schedule.objects.get().next_run_at
    scheduler.enqueue_scheduled_trainings(due_at - timedelta(seconds=1))
    assert not Job.objects.exists()
    for _ in range(2):
        scheduler.enqueue_scheduled_trainings(due_at + timedelta(hours=13))
        Job.objects.update(state="done", finished_at=timezone.now())
    assert (Job.objects.count(), Schedule.objects.get().next_run_at) == (1, due_at + timedelta(hours=18))


@pytest.mark.parametrize(("at", "first_day"), [("02:30", (2024, 3, 9)), ("01:30", (2024, 11, 2))])
def test_daily_schedule_runs_once_on_dst_transitions(project, monkeypatch, at, first_day):
    start, zone, runs = datetime(*first_day, tzinfo=UTC), ZoneInfo("America/New_York"), []
    monkeypatch.setattr(timezone, "now", lambda: start)
    scheduler.set_schedule(project.project, at=at, zone="america/new_york")
    for step in range(3 * 48):
        now = start + step * timedelta(minutes=30)
        scheduler.enqueue_scheduled_trainings(now)
        runs += [now.astimezone(zone).day] * Job.objects.all().delete()[0]
    assert runs == [first_day[2], first_day[2] + 1, first_day[2] + 2]


@pytest.mark.parametrize("name", ["Europe/London", "America/Santiago", "America/Nuuk", "Australia/Lord_Howe"])
@pytest.mark.parametrize("at", [time(0), time(1, 45), time(2, 15), time(23, 30)])
def test_daily_schedule_handles_midnight_and_half_hour_dst(name, at):
    schedule, zone = Schedule(time_of_day=at, timezone=name), ZoneInfo(name)
    runs = [scheduler.get_next_run_time(schedule, datetime(2025, 1, 1, tzinfo=UTC))]
    for _ in range(365):
        runs.append(scheduler.get_next_run_time(schedule, runs[-1]))
    assert all(timedelta(hours=23) <= later - run <= timedelta(hours=25) for run, later in pairwise(runs))
    # Only a time that the clocks skip is moved.
    assert sum(run.astimezone(zone).time() != at for run in runs) <= 1


@pytest.mark.parametrize(
    "values", [{"every": "5s"}, {"at": "25:00"}, {"at": "06:00", "zone": "Mars"}, {"every": "1h", "at": "06:00"}]
)
def test_invalid_schedule_is_rejected(project, values):
    with pytest.raises(InputError):
        scheduler.set_schedule(project.project, **values)
    assert not Schedule.objects.exists()


def test_equivalent_jobs_do_not_run_concurrently(project):
    Job.objects.create(project=project.project, kind="train", state="running", attempts=1)
    job = services.enqueue_job("train", project.project)
    services.run_job(job.pk)
    assert Job.objects.get(pk=job.pk).state == "queued"


def test_job_fails_after_repeated_worker_deaths(project, advance_clock):
    job = services.enqueue_job("train", project.project)
    for _ in range(3):
        assert services._claim_job(Job.objects.get())
        expire_leases(advance_clock)
    job.refresh_from_db()
    assert (job.state, "ran out of memory" in job.error) == ("failed", True)


def test_recovery_skips_job_with_valid_lease(project):
    assert services._claim_job(services.enqueue_job("train", project.project))
    services.recover_jobs(timezone.now())
    assert Job.objects.get().state == "running"


def test_only_newest_finished_jobs_are_retained(make_project, monkeypatch):
    monkeypatch.setattr(services, "RETAINED_JOBS_PER_KIND", 2)
    project, jobs = make_project().project, []
    queued_job = services.enqueue_job("train", project, other=True)
    for _ in range(4):
        jobs.append(services.enqueue_job("train", project))
        services.run_job(jobs[-1].pk)
    assert set(Job.objects.all()) == {queued_job, *jobs[-2:]}


def test_lease_renewed_after_suspend_is_not_reclaimed(project, advance_clock):
    job = services.enqueue_job("train", project.project)
    assert services._claim_job(job)
    for _ in range(2):
        services.recover_jobs(advance_clock(hours=8))
        services.recover_jobs(advance_clock(seconds=2))
        Attempt(job, print)._renew_lease()
        services.recover_jobs(advance_clock(seconds=30))
    assert Job.objects.values_list("state", "attempts", "failures").get() == ("running", 1, 0)


def test_status_reports_missing_heartbeats(project, advance_clock):
    job = services.enqueue_job("train", project.project)
    assert services._claim_job(job)
    advance_clock(minutes=2)
    assert (
        "stopped sending heartbeats"
        in project.create_client().get(project.get_url(f"jobs/{job.pk}/?status")).json()["step"]
    )


def test_failed_retraining_is_shown_until_next_success(project, monkeypatch):
    client = project.create_client("eve", "analyst")

    def find_notices():
        return [
            "ZeroDivisionError" in client.get(project.get_url(path)).text for path in ("", "leaderboard/", "models/")
        ]

    for _ in range(2):
        with monkeypatch.context() as patch, pytest.raises(InputError):
            patch.setattr(dataframes, "load_outcomes", lambda *_: 1 / 0)
            project.run_training()
        assert find_notices() == [True] * 3
        project.run_training()
        assert find_notices() == [False] * 3
