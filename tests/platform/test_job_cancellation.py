import threading

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from tests.fixtures.sites import wait_until
from tests.platform.test_jobs import expire_leases

from newsjury.cli import main
from newsjury.jobs import services
from newsjury.jobs.models import Job
from newsjury.jobs.services import cancel_job
from newsjury.live.models import Checkpoint
from newsjury_annotation.imports import STORE_FUNCTIONS
from newsjury_annotation.models import Story
from newsjury_annotation.selectors import dataframes
from newsjury_ensemble import InputError


@pytest.fixture
def project(make_project, monkeypatch):
    monkeypatch.setattr("newsjury.startup.open_database", lambda: None)
    return make_project(story_count=3, models="none")


@pytest.mark.parametrize("interface", ["page", "command", "api"])
def test_queued_job_is_cancelled_and_logged_once(project, interface):
    job = services.enqueue_job("train", project.project)
    for _ in range(2):
        if interface == "page":
            assert project.create_client().post(project.get_url(f"jobs/{job.pk}/cancel/")).url == project.get_url(
                f"jobs/{job.pk}/"
            )
        elif interface == "command":
            main(["job", "cancel", "news", str(job.pk)])
        else:
            assert (
                project.create_api_client("boss", "admin").post(f"jobs/{job.pk}/cancel").json()["state"] == "cancelled"
            )
    services.run_job(job.pk)
    assert (Job.objects.values_list("state", "attempts").get(), project.project.trainings.count()) == (
        ("cancelled", 0),
        0,
    )
    assert project.project.audit_log.filter(text=f"Cancelled job {job.pk} (Retraining).").count() == 1
    assert services.enqueue_job("train", project.project) != job


def test_cancelling_finished_or_foreign_job_is_rejected(project, make_project, capsys):
    project.run_training()
    finished, other = Job.objects.get(), services.enqueue_job("train", make_project("other").project)
    admin = project.create_api_client("boss", "admin")
    assert [admin.post(f"jobs/{job.pk}/cancel").status_code for job in (finished, other)] == [409, 404]
    for job_id, message in ((finished.pk, "already finished"), (other.pk, "has no job"), (10**30, "has no job")):
        with pytest.raises(SystemExit, match=message):
            main(["job", "cancel", "news", str(job_id)])
    main(["job", "list", "news"])
    assert capsys.readouterr().out.startswith(f"{finished.pk}\ttrain\tdone\tTrained on 3 stories")


def test_training_publishes_nothing_after_it_is_cancelled(project, monkeypatch):
    load_outcomes = dataframes.load_outcomes
    monkeypatch.setattr(
        dataframes, "load_outcomes", lambda *arguments: cancel_job(Job.objects.get()) and load_outcomes(*arguments)
    )
    with pytest.raises(InputError, match="was cancelled"):
        project.run_training()
    assert (Job.objects.get().state, project.project.trainings.count()) == ("cancelled", 0)
    assert not Checkpoint.objects.exists()


def test_running_import_stops_and_leaves_no_rows(transactional_db, project, monkeypatch):
    store_stories = STORE_FUNCTIONS["stories"]

    def store_until_cancelled(staging, table):
        store_stories(staging, table)
        cancel_job(Job.objects.get())
        wait_until(lambda: staging.report_progress(0.9, "Storing"), timeout=30)

    monkeypatch.setitem(STORE_FUNCTIONS, "stories", store_until_cancelled)
    admin, file = project.create_api_client("boss", "admin"), SimpleUploadedFile("stories.csv", b"id,text\nnew,Words\n")
    services.run_job(admin.client.post(admin.base_url + "imports/stories", {"file": file}).json()["id"])
    assert (Job.objects.get().state, Story.objects.count()) == ("cancelled", 3)


@pytest.mark.parametrize("graceful", [True, False])
def test_cancelled_job_is_not_retried_when_its_worker_stops(project, advance_clock, graceful):
    job = services.enqueue_job("train", project.project)
    assert services._claim_job(job)
    cancel_job(job)
    assert job.display_state == "cancelling"
    services.requeue_jobs(job.worker) if graceful else expire_leases(advance_clock)
    assert Job.objects.get().state == "cancelled"


@pytest.mark.browser
def test_job_page_polls_state_and_cancels(project, open_as_member, monkeypatch):
    from playwright.sync_api import expect

    def report_progress_forever(attempt):
        wait_until(lambda: attempt.report_progress(0.4, "Fitting"))

    monkeypatch.setattr("newsjury.training.tasks.train_project", report_progress_forever)
    job = services.enqueue_job("train", project.project)
    page = open_as_member(project.add_member("boss", "admin"), project.get_url(f"jobs/{job.pk}/"))
    badge = page.locator("h1 .badge")
    expect(badge).to_have_text("queued")
    worker = threading.Thread(target=lambda: (services.run_job(job.pk), connection.close()))
    worker.start()
    expect(badge).to_have_text("running")
    page.get_by_role("button", name="Cancel").click()
    expect(badge).to_have_text("cancelled")
    worker.join()
