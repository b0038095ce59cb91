"""The status page, logs, limits and the operator's settings."""

import errno
import json
import logging

import pytest
from django.core.files.uploadhandler import MemoryFileUploadHandler
from django.test import Client
from django.utils import timezone

from newsjury.core import environment, log
from newsjury.jobs.models import Job, Worker
from newsjury.jobs.scheduler import set_schedule
from newsjury_annotation.models import User
from newsjury_ensemble import InputError


def test_status_page_lists_problems_and_retries_failed_job(make_project, client):
    project = make_project().project
    client.force_login(User.objects.create_superuser("root"))
    set_schedule(project, every="6h")
    Worker.objects.create(name="7@here", queues=["short", "files"], seen_at=timezone.now())
    failed = {"state": "failed", "failures": 3, "finished_at": timezone.now(), "error": "<b>Out of memory"}
    job = Job.objects.create(project=project, kind="train", **failed)
    page = client.get("/status/").text
    for expected_text in ("No worker serves the long", "No scheduler", "7@here", "every 6h", "&lt;b&gt;Out of memory"):
        assert expected_text in page
    assert "No worker serves the short" not in page
    assert [client.post("/status/", {"retry": pk}).status_code for pk in ("x", job.pk)] == [404, 302]
    assert Job.objects.filter(state="queued").count() == 1


def test_logs_are_json_and_redact_paths(db, caplog, monkeypatch):
    monkeypatch.setattr("newsjury.accounts.views.get_setup_token", lambda: 1 / 0)
    caplog.handler.addFilter(log.RedactPathFilter())
    caplog.handler.setFormatter(log.JsonFormatter())
    with caplog.at_level(logging.INFO, "newsjury"):
        Client(raise_request_exception=False).get("/setup/hush-hush/")
    failure, request = map(json.loads, caplog.text.splitlines())
    assert "ZeroDivisionError" in failure["error"]
    assert (request["route"], request["status_code"]) == ("/setup/<slug:token>/", 500)
    assert "hush" not in caplog.text


def test_oversized_request_is_rejected_before_reading(make_project, client):
    project = make_project()
    assert client.post("/login/", CONTENT_LENGTH=str(10**7)).status_code == 413
    assert project.create_client().post(project.get_url("import/"), CONTENT_LENGTH=str(2**31)).status_code == 413


def test_full_disk_during_upload_returns_503(db, monkeypatch, tmp_path):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(MemoryFileUploadHandler, "receive_data_chunk", raise_disk_full)
    client = Client(enforce_csrf_checks=True, raise_request_exception=False)
    client.get("/login/")
    (tmp_path / "file").write_text("text")
    with (tmp_path / "file").open() as file:
        response = client.post("/login/", {"file": file})
    assert (response.status_code, "disk is full" in response.text) == (503, True)


@pytest.mark.parametrize(
    ("name", "value", "read"),
    [
        ("DATABASE_URL", "mysql://ann:hush@db/news", environment.get_database_settings),
        ("DATABASE_URL", "postgresql://ann:hu/sh@db/news", environment.get_database_settings),
        ("DATABASE_URL", "postgresql://ann:hush@db", environment.get_database_settings),
        ("DATABASE_URL", "sqlite://", environment.get_database_settings),
        ("REDIS_URL", "localhost:6379", lambda _: environment.get_redis_url()),
        ("NEWSJURY_URL", "news.example.org", lambda _: environment.get_public_url()),
        ("NEWSJURY_URL", "https://example.org/news", lambda _: environment.get_public_url()),
        ("NEWSJURY_SECRET", "hush", lambda _: environment.get_configured_secret()),
        ("NEWSJURY_JOB_LEASE", "1m", lambda _: environment.get_job_lease_seconds()),
        ("NEWSJURY_MAIL", "smtp://ann:hush@mail", lambda _: environment.get_email_settings("")),
    ],
)
def test_invalid_setting_error_omits_password(monkeypatch, tmp_path, name, value, read):
    monkeypatch.setattr(environment, "find_spec", bool)
    monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=name) as raised:
        read(tmp_path)
    assert "hush" not in str(raised.value)


def test_missing_extra_error_names_install_command(monkeypatch, tmp_path):
    monkeypatch.setattr(environment, "find_spec", lambda _: None)
    monkeypatch.setenv("DATABASE_URL", "postgresql://db/news")
    with pytest.raises(InputError, match=r"pip install .*server"):
        environment.get_database_settings(tmp_path)
