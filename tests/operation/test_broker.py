"""The brokers, through Celery's own client."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from tests.fixtures.sites import find_free_port, wait_until
from tests.operation.servers import Redis

from newsjury.jobs import queues, scheduler
from newsjury.jobs.celery import app


@pytest.fixture(autouse=True)
def broker_directory(settings, tmp_path):
    settings.HOME = tmp_path
    return tmp_path / "broker"


def drain_queue(queue):
    with app.connection_for_read() as broker:
        return [message.payload[0] for message in iter(lambda: broker.default_channel.basic_get(queue, True), None)]


def test_messages_are_delivered_in_order_per_queue_and_deleted(broker_directory):
    assert queues.is_broker_available()
    for job_id in range(6):
        assert queues.send_task("job", ("long", "files")[job_id % 2], job_id)
    assert (drain_queue("long"), drain_queue("files")) == ([[0], [2], [4]], [[1], [3], [5]])
    assert [path for path in broker_directory.rglob("*") if path.is_file()] == []


def test_concurrent_consumers_receive_each_message_once():
    for job_id in range(300):
        queues.send_task("job", "long", job_id)
    with ThreadPoolExecutor(4) as pool:
        received_ids = [job_id for messages in pool.map(drain_queue, ["long"] * 4) for [job_id] in messages]
    assert sorted(received_ids) == list(range(300))


def test_ticks_are_coalesced_and_empty_file_is_skipped(broker_directory):
    for _ in range(5):
        queues.send_task("tick", "short")
    (broker_directory / "short" / "0").touch()
    assert (drain_queue("short"), list((broker_directory / "short").iterdir())) == ([[]], [])


def test_blocked_consumer_receives_later_message():
    with app.connection_for_read() as broker, broker.SimpleQueue(app.amqp.queues["files"], no_ack=True) as files:
        threading.Timer(0.1, queues.send_task, ("job", "files", 1)).start()
        assert files.get(timeout=60).payload[0] == [1]


def test_unwritable_broker_raises_no_error(broker_directory):
    broker_directory.touch()
    assert (queues.send_task("job", "long", 1), queues.is_broker_available()) == (False, False)


def test_unacknowledged_message_is_redelivered():
    queues.send_task("job", "long", 7)
    with app.connection_for_read() as broker:
        assert broker.default_channel.basic_get("long").payload[0] == [7]
        assert drain_queue("long") == []
    assert drain_queue("long") == [[7]]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_full_disk_leaves_no_partial_message(broker_directory):
    import resource

    original_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert queues.send_task("job", "long", 1)
    with app.connection_for_write() as broker:
        try:
            # The file size limit fails this process's writes, as a full disk would.
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, original_limit[1]))
            with pytest.raises(Exception, match="File too large"):
                app.send_task("job", [2], queue="long", connection=broker)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, original_limit)
    assert queues.send_task("job", "long", 3)
    assert drain_queue("long") == [[1], [3]]
    assert [path for path in broker_directory.rglob("*") if path.is_file()] == []


def test_ticks_continue_after_clock_is_set_back(transactional_db, monkeypatch):
    monkeypatch.setattr(scheduler, "TICK_SECONDS", 0.01)
    with scheduler.run_scheduler():
        wait_until(lambda: drain_queue("short"))
        before = app.now() - timedelta(hours=1)
        monkeypatch.setattr(app, "now", lambda: before)
        for _ in range(3):
            assert wait_until(lambda: drain_queue("short"), 30)[0] == []


def test_worker_ignores_working_directory_and_celery_variables(site):
    site.run("project", "create", "news")
    job = site.enqueue_job()
    (site.directory / "pandas.py").write_text("raise SystemExit('Imported from the current folder')")
    site.command = [sys.executable, "-P", "-m", "newsjury"]
    site.env |= {"CELERY_BROKER_READ_URL": "memory://", "CELERY_RESULT_BACKEND": "unknown://"}
    worker = site.start("worker")
    wait_until(lambda: worker.poll() is not None or site.get_job_fields(job, "finished_at")[0])
    assert "no stories yet" in site.get_job_fields(job, "error")[0], site.log


def test_redis_over_tls_requires_trusted_certificate(private_servers, sqlite_installation, tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", find_free_port()
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=redis -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    options = f"--tls-port {port} --tls-auth-clients no".split()
    with closing(Redis(*options, "--tls-key-file", key, "--tls-cert-file", certificate)) as redis:
        redis.start()
        for query, expected_count in (("", 0), (f"?ssl_ca_certs={certificate}", 1)):
            sqlite_installation.env["REDIS_URL"] = f"rediss://127.0.0.1:{port}/0{query}"
            sqlite_installation.run_python(
                "from newsjury.jobs.queues import send_task as send; send('job', 'long', 1)", migrated=False
            )
            assert redis.client.llen("long") == expected_count
