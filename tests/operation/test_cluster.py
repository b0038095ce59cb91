"""Fault tolerance with PostgreSQL, Redis, gunicorn and workers that share no directory."""

import contextlib
import re
import signal
import sys

import pytest
from tests.fixtures.sites import wait_until
from tests.operation.installation import VotingClients

# On a peer, an item never ends. The caller's first item lasts until the test creates the file `resume`.
WORK_MODULE = """
import pathlib, sys, time

def double_item(shared, item, progress):
    if "worker" in sys.argv:
        print("peer started", flush=True)
        time.sleep(600)
    while not pathlib.Path("resume").exists():
        time.sleep(0.05)
    return 2 * item
"""
RUN_WORK_ITEMS = """
from newsjury.jobs.models import Job
from newsjury.jobs.parallel import create_executor
from newsjury.startup import open_database
from newsjury_annotation.models import Project
from newsjury_ensemble.progress import null_progress
from work_module import double_item

open_database()
job = Job.objects.create(project=Project.objects.get(), kind="train", state="running", attempts=1)
print("results", create_executor(job).map(double_item, None, range(4), null_progress))
"""


@contextlib.contextmanager
def block_table_writes(site, table):
    """Block writes to `table`, and yield a function that waits until a writer is blocked."""
    waiters = f"SELECT 1 FROM pg_locks WHERE NOT granted AND relation = '{table}'::regclass"
    with site.open_connection() as holder:
        holder.execute(f"LOCK TABLE {table} IN SHARE MODE")
        yield lambda: wait_until(lambda: site.execute_sql(waiters))


def test_concurrent_starts_migrate_once_and_share_secret(cluster):
    for _ in range(3):
        cluster.start_isolated("web", "--port", 0, "--processes", 1)
    wait_until(lambda: cluster.log.count("/setup/") == 3 or "Traceback" in cluster.log)
    links = re.findall(r"http://\S+/setup/\S+", cluster.log)
    assert len({link.rpartition("/setup/")[2] for link in links}) == 1, cluster.log
    assert [cluster.http.get(link).status_code for link in links] == [200] * 3
    assert cluster.execute_sql("SELECT app FROM django_migrations GROUP BY app, name HAVING COUNT(*) > 1") == []


def test_training_is_retried_after_worker_kill_and_previous_results_stay(cluster):
    cluster.add_project()
    cluster.start_isolated("scheduler")
    cluster.start_isolated("worker", "--queues", "short")
    worker = cluster.start_isolated("worker", "--queues", "long")
    cluster.wait_for_job(cluster.enqueue_job())
    previous_forecasts = cluster.run("export", "news", "forecasts")
    (cluster.directory / "more.csv").write_text("id,text\nnew,The company said that its sales rose again.\n")
    cluster.run("import", "news", "stories", "more.csv")
    # Killed after every file is written, just before the results are published.
    with block_table_writes(cluster, "forecasting_training") as wait_for_writer:
        job = cluster.enqueue_job()
        wait_for_writer()
        worker.kill()
        worker.wait()
    assert cluster.run("export", "news", "forecasts") == previous_forecasts
    cluster.start_isolated("worker", "--queues", "long")
    cluster.wait_for_job(job)
    assert cluster.get_job_fields(job, "attempts, failures") == (2, 1)
    assert "new" in set(cluster.export_table("forecasts")["story"])
    assert cluster.execute_sql("SELECT COUNT(*) FROM forecasting_training") == [(2,)]


def test_import_stays_invisible_after_worker_kill_until_retried(cluster):
    cluster.add_project(10)
    cluster.start_isolated("scheduler")
    cluster.start_isolated("worker", "--queues", "short")
    worker = cluster.start_isolated("worker", "--queues", "files")
    upload = """
from django.core.files.base import ContentFile
from newsjury.transfer.models import ImportFile
text = "id,text\\n" + "".join(f"n{index},Story {index}\\n" for index in range(6000))
file = ImportFile.create_from_upload(Project.objects.get(), ContentFile(text.encode(), "new.csv"), kind="stories")
"""
    with block_table_writes(cluster, "annotation_quotainvalidation") as wait_for_writer:
        job = cluster.enqueue_job("import", "files=[file.pk]", preamble=upload)
        wait_for_writer()
        worker.kill()
        worker.wait()
    assert cluster.execute_sql("SELECT COUNT(*) FROM annotation_story") == [(6010,)]
    assert len(cluster.export_table("stories")) == 10
    # Skips the 30 seconds after which an import without heartbeats counts as dead.
    cluster.execute_sql("UPDATE annotation_upload SET touched_at = touched_at - interval '1 minute' WHERE NOT done")
    cluster.start_isolated("worker", "--queues", "files")
    cluster.wait_for_job(job)
    assert (cluster.get_job_fields(job, "attempts"), len(cluster.export_table("stories"))) == ((2,), 6010)


def test_terminated_worker_requeues_its_job(cluster):
    cluster.add_project()
    worker, job = cluster.start_isolated("worker"), cluster.enqueue_job()
    with block_table_writes(cluster, "forecasting_training") as wait_for_writer:
        wait_for_writer()
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(60) == 0, cluster.log
    assert cluster.get_job_fields(job, "state, failures") == ("queued", 0)
    assert cluster.execute_sql("SELECT name FROM jobs_worker") == []


def test_voting_and_jobs_survive_redis_and_postgresql_outages(cluster):
    tokens = cluster.add_project(10_000)
    cluster.run("project", "set", "news", "--models", "none")
    cluster.start_web()
    cluster.start_isolated("scheduler")
    worker = cluster.start_isolated("worker")
    cluster.wait_for_job(cluster.enqueue_job())
    with VotingClients(cluster, tokens) as clients:
        cluster.redis.stop()
        job = cluster.enqueue_job()
        clients.wait_for_votes()
        assert (cluster.is_ready(), cluster.get_job_fields(job), clients.errors) == (True, ("queued",), [])
        cluster.redis.start()
        cluster.wait_for_job(job)

        worker.send_signal(signal.SIGSTOP)
        # Otherwise Redis would pass the message straight to the worker's open connection.
        cluster.redis.client.client_kill_filter(_type="normal", skipme=True)
        job = cluster.enqueue_job()
        assert cluster.redis.client.llen("long")
        cluster.redis.client.flushall()
        worker.send_signal(signal.SIGCONT)
        cluster.wait_for_job(job)

        assert clients.errors == []
        cluster.postgres.stop()
        wait_until(lambda: clients.errors)
        assert [cluster.http.get(f"{cluster.url}/{path}").status_code for path in ("healthz", "livez")] == [503, 200]
        cluster.postgres.start()
        clients.wait_for_votes()
    cluster.wait_for_job(cluster.enqueue_job())
    assert {status for status, _ in clients.errors} == {503}
    assert set(clients.acknowledged) <= set(cluster.get_votes())
    assert [process.poll() for process in cluster.processes] == [None] * 3


def test_two_schedulers_and_duplicate_messages_run_job_once(cluster):
    cluster.add_project()
    cluster.run("project", "set", "news", "--models", "none")
    cluster.run("schedule", "news", "--every", "6h")
    for command in ("scheduler", "worker") * 2:
        cluster.start_isolated(command)
    wait_until(lambda: len(cluster.execute_sql("SELECT 1 FROM jobs_worker")) == 4)
    cluster.execute_sql("UPDATE jobs_schedule SET next_run_at = now()")
    [(job,)] = wait_until(lambda: cluster.execute_sql("SELECT id FROM jobs_job WHERE kind = 'train'"))
    cluster.run_python(
        f"from newsjury.jobs.queues import send_task\nfor _ in range(5): send_task('job', 'long', {job})"
    )
    cluster.wait_for_job(job)
    wait_until(lambda: not cluster.redis.client.llen("long"))
    assert cluster.execute_sql("SELECT attempts FROM jobs_job WHERE kind = 'train'") == [(1,)]
    assert cluster.execute_sql("SELECT COUNT(*) FROM forecasting_training") == [(1,)]


def test_two_workers_match_single_process_results(cluster):
    cluster.add_project(3000)
    cluster.run("train", "news")
    expected_forecasts = cluster.run("export", "news", "forecasts")
    for _ in range(2):
        cluster.start_isolated("worker", "--queues", "long")
    wait_until(lambda: len(cluster.execute_sql("SELECT 1 FROM jobs_worker")) == 2)
    # A peer that is still importing libraries may come too late for the first training.
    wait_until(lambda: cluster.wait_for_job(cluster.enqueue_job()) or "Ran work item" in cluster.log)
    assert cluster.run("export", "news", "forecasts") == expected_forecasts
    assert "Traceback" not in cluster.log


@pytest.mark.parametrize("peer_signal", [signal.SIGKILL, signal.SIGSTOP])
def test_work_items_finish_when_peer_dies_or_hangs(cluster, peer_signal):
    (cluster.directory / "work_module.py").write_text(WORK_MODULE)
    cluster.command = [sys.executable, "-m", "newsjury"]
    cluster.run("project", "create", "news")
    peer = cluster.start_isolated("worker", "--queues", "long")
    wait_until(lambda: cluster.execute_sql("SELECT 1 FROM jobs_worker"))
    caller = cluster.start_isolated("shell", "-v", "0", "-c", RUN_WORK_ITEMS)
    wait_until(lambda: "peer started" in cluster.log or caller.poll() is not None)
    peer.send_signal(peer_signal)
    (cluster.directory / "resume").touch()
    assert (caller.wait(30), "results [0, 2, 4, 6]" in cluster.log) == (0, True), cluster.log
    assert cluster.execute_sql("SELECT name FROM operation_storedfile") == []


def test_concurrent_trainings_on_every_worker_do_not_deadlock(cluster):
    cluster.add_project(600)
    for _ in range(2):
        cluster.start_isolated("worker", "--queues", "long")
    wait_until(lambda: len(cluster.execute_sql("SELECT 1 FROM jobs_worker")) == 2)
    # Both workers claim a job before either can distribute a work item.
    with block_table_writes(cluster, "operation_storedfile"):
        jobs = [cluster.enqueue_job(arguments=f"copy={index}") for index in range(2)]
        wait_until(lambda: len(cluster.execute_sql("SELECT 1 FROM jobs_job WHERE state = 'running'")) == 2)
    for job in jobs:
        cluster.wait_for_job(job)
    assert cluster.execute_sql("SELECT COUNT(*) FROM forecasting_training") == [(2,)]


def test_server_default_isolation_level_is_overridden(cluster):
    cluster.execute_sql(f"ALTER DATABASE {cluster.database} SET default_transaction_isolation = 'repeatable read'")
    script = """
from django.db import connection
from newsjury_annotation.db import write_transaction
with write_transaction(), connection.cursor() as cursor:
    print(*cursor.execute("SHOW transaction_isolation").fetchone())
"""
    assert cluster.run_python(script, migrated=False) == "read committed\n"
