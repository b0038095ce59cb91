"""How soon `serve` starts a job, what it uses when idle, and how long a backup and a restore take.

python -m benchmarks.jobs    # with TEST_DATABASE_URL and TEST_REDIS_URL set: on those
"""

import argparse
import json
import statistics
import tempfile
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path

import psutil
from tests.fixtures.sites import wait_until
from tests.operation.installation import Installation

UPLOAD_SCRIPT = """
import random, time
from django.core.files.base import ContentFile
from newsjury.transfer.models import ImportFile
from newsjury.transfer.services import enqueue_file_job
from newsjury_annotation.services.projects import create_project
from newsjury.jobs.queues import is_broker_available

project = create_project("small")
is_broker_available()
for _ in range(10):
    file = ImportFile.create_from_upload(project, ContentFile(b"id,text\\n1,Sales rose\\n", "one.csv"), kind="stories")
    time.sleep(random.random())
    enqueued_at, job = time.time(), enqueue_file_job("preview", project, [file])
    while not job.finished_at:
        time.sleep(0.05)
        job.refresh_from_db()
    print(job.pk, enqueued_at, job.finished_at.timestamp())
"""
POPULATE_SCRIPT = """
from newsjury_annotation import imports
from newsjury_annotation.services import projects
from newsjury_ensemble.simulate import DEFAULT_VOTERS, newsroom

project, dataset = projects.create_project("large"), newsroom({stories}, voters=DEFAULT_VOTERS[:10])
for kind in ("stories", "votes", "outcomes"):
    imports.import_table(project, kind, dataset.tables[kind])
"""


def measure_server(site):
    site.env |= {"NEWSJURY_LOG_LEVEL": "info", "NEWSJURY_LOG_FORMAT": "json"}
    # With an admin, `serve` has no first start's work to do.
    site.run_python("from newsjury_annotation.models import User; User.objects.create_superuser('admin')")
    server = psutil.Process(site.serve().pid)
    wait_until(lambda: len(site.execute_sql("SELECT 1 FROM jobs_worker")) == 5)
    time.sleep(10)
    processes = [server, *server.children()]
    initial_cpu = sum(sum(process.cpu_times()[:2]) for process in processes)
    time.sleep(20)
    cpu_fraction = (sum(sum(process.cpu_times()[:2]) for process in processes) - initial_cpu) / 20
    print(
        f"Idle: {cpu_fraction:.1%} of a core, "
        f"{sum(process.memory_full_info().pss for process in processes) / 2**20:.0f} MB"
    )
    jobs = [line.split() for line in site.run_python(UPLOAD_SCRIPT).splitlines()]
    lines = [json.loads(line) for line in site.log.splitlines() if "started." in line]
    start_times = {str(line["job"]): datetime.fromisoformat(line["time"]).timestamp() for line in lines}
    latencies = [start_times[pk] - float(enqueued_at) for pk, enqueued_at, _ in jobs]
    print(
        f"From asking for a job to its start: median {statistics.median(latencies):.2f} s, "
        f"longest {max(latencies):.2f} s"
    )
    print(f"The first job, from asking to its end: {float(jobs[0][2]) - float(jobs[0][1]):.2f} s")
    server.terminate()
    server.wait()


def time_command(site, *command):
    started_at = time.perf_counter()
    result = site.run_unchecked(*command)
    assert result.returncode == 0, result.stderr
    print(f"{command[0]}: {time.perf_counter() - started_at:.1f} s. {result.stderr.strip().rpartition(': ')[2]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stories", type=int, default=100_000, help="to back up, with up to ten votes each")
    stories = parser.parse_args().stories
    with (
        tempfile.TemporaryDirectory() as first,
        tempfile.TemporaryDirectory() as second,
        closing(Installation(Path(first))) as site,
        closing(Installation(Path(second))) as empty,
    ):
        measure_server(site)
        site.run_python(POPULATE_SCRIPT.format(stories=stories))
        time_command(site, "backup", file := site.directory / "all.zip")
        time_command(empty, "restore", file)


if __name__ == "__main__":
    main()
