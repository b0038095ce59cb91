"""Simulated annotators vote on gunicorn and PostgreSQL, over loopback, while a retraining runs.

    python -m tests.operation.servers sh -c 'python -m benchmarks.load prepare && python -m benchmarks.load run'

Both steps use the database in TEST_DATABASE_URL, which must start empty, and the Redis in TEST_REDIS_URL.
Targets: no error, no lost vote and exact quotas. The run exits non-zero if it misses one.
"""

import argparse
import http.client
import json
import os
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

import numpy as np
import psutil
from tests.fixtures.sites import wait_until
from tests.operation.installation import Installation

BATCH_SIZE = 25
GROUPS = ["crowd"] * 90 + ["trained"] * 9 + ["expert"]
PHASE_TIMEOUT = 150


def prepare_project(args):
    from django.db import connection

    from newsjury_annotation import imports
    from newsjury_annotation.services import members, projects
    from newsjury_ensemble.simulate import DEFAULT_VOTERS, newsroom

    project = projects.create_project("news", simulated=True, horizons="1h", features="bow", models="lr,nb")
    project.groups.update(batch_size=BATCH_SIZE, rest=timedelta(0))
    dataset = newsroom(args.stories, voters=DEFAULT_VOTERS[:1], days=250)
    for kind in ("stories", "prices"):
        started_at = time.perf_counter()
        print(
            imports.import_table(project, kind, dataset.tables[kind]),
            f"{time.perf_counter() - started_at:.0f} s",
            flush=True,
        )
    for index in range(args.annotators):
        members.add_member(project, f"p{index}", "annotator", GROUPS[index % len(GROUPS)])
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_size_pretty(pg_database_size(current_database()))")
        print("Database:", cursor.fetchone()[0])


class Annotator:
    """Signed in with a session cookie, as on the labelling page. Nothing is sent twice, so every error shows."""

    def __init__(self, member, port):
        from django.test import Client

        client = Client()
        client.force_login(member.user)
        token = "a" * 32
        cookie = f"sessionid={client.cookies['sessionid'].value}; csrftoken={token}"
        self.headers = {"Cookie": cookie, "X-CSRFToken": token, "Content-Type": "application/json"}
        self.name, self.rng = member.voter.name, random.Random(member.pk)
        self.connection, self.acknowledged = http.client.HTTPConnection("127.0.0.1", port, timeout=60), []

    def post(self, path, body, log):
        started_at = time.perf_counter()
        try:
            self.connection.request("POST", f"/api/v1/projects/news/{path}", json.dumps(body).encode(), self.headers)
            response = self.connection.getresponse()
            status, content = response.status, response.read()
        except (OSError, http.client.HTTPException) as error:
            self.connection.close()
            status = type(error).__name__
        log.append((path, status, time.perf_counter() - started_at))
        return json.loads(content) if status == 200 else None

    def vote_on_batches(self, batches, pause, log):
        deadline = time.monotonic() + PHASE_TIMEOUT
        time.sleep(self.rng.uniform(0, pause))
        for _ in range(batches):
            for story in (self.post("batches", {}, log) or {}).get("stories", []):
                if time.monotonic() > deadline:
                    log.append(("votes", "out of time", 0))
                    return
                time.sleep(pause * self.rng.uniform(0.5, 1.5))
                label = self.rng.choice(["positive", "non-positive"])
                if self.post("votes", {"story": story["id"], "label": label}, log):
                    self.acknowledged.append((self.name, story["id"], label))


def get_cpu_seconds(process):
    """Return the CPU seconds of `process` and its children."""
    total = 0.0
    for child in [process, *process.children()]:
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:4])
    return total


def run_phase(title, annotators, batches, pause, servers):
    """Let `annotators` vote while retraining runs, print the latencies, and return the error count."""
    from newsjury.jobs.models import Job
    from newsjury.jobs.services import enqueue_job
    from newsjury_annotation.models import Project

    log, idle, started_at = [], 0, time.perf_counter()
    before = {name: get_cpu_seconds(process) for name, process in servers.items()}
    with ThreadPoolExecutor(len(annotators)) as pool:
        running = [pool.submit(annotator.vote_on_batches, batches, pause, log) for annotator in annotators]
        while not all(future.done() for future in running):
            # One always waits behind the one that runs.
            enqueue_job("train", Project.objects.get())
            idle += not Job.objects.filter(state="running").exists()
            time.sleep(1)
    for future in running:
        future.result()
    seconds, votes = time.perf_counter() - started_at, sum(path == "votes" for path, _, _ in log)
    errors = Counter(status for _, status, _ in log if status != 200)
    print(f"{title}: {votes:,} votes in {seconds:.0f} s, {votes / seconds:.0f} a second; errors: {dict(errors) or 0}")
    for name in ("votes", "batches"):
        median, p95, p99 = np.percentile([latency * 1000 for path, _, latency in log if path == name], [50, 95, 99])
        print(f"  {name}: median {median:.0f} ms, 95% {p95:.0f} ms, 99% {p99:.0f} ms")
    cpu_per_vote = [
        f"{name} {(get_cpu_seconds(process) - before[name]) / votes * 1000:.1f} ms" for name, process in servers.items()
    ]
    print(f"  CPU a vote: {', '.join(cpu_per_vote)}; seconds without a retraining: {idle}", flush=True)
    return errors.total()


def verify_stored_votes(annotators):
    """Return the number of lost votes, extra votes, quota violations and failed jobs."""
    from django.db.models import Count

    from newsjury.jobs.models import Job
    from newsjury_annotation.models import Group, StoryQuota, Vote

    sent = Counter(vote for annotator in annotators for vote in annotator.acknowledged)
    stored = Counter(Vote.objects.counted().values_list("voter__name", "story__key", "label"))
    fault_count = (sent - stored).total() + (stored - sent).total() + Job.objects.filter(failures__gt=0).count()
    print(f"Acknowledged {sent.total():,}, lost {(sent - stored).total()}, extra {(stored - sent).total()}")
    for group in Group.objects.all():
        counts = dict(group.votes.values_list("story").annotate(Count("id")))
        reserved_counts = dict(
            StoryQuota.objects.filter(group=group, reserved_count__gt=0).values_list("story", "reserved_count")
        )
        full, over = sum(n == group.quota for n in counts.values()), sum(n > group.quota for n in counts.values())
        print(
            f"  {group}: {full:,} stories at {group.quota} votes, {over} over, {len(counts) - full - over} still open"
        )
        fault_count += over + (reserved_counts != counts)
    for job in Job.objects.exclude(state="queued"):
        print(f"  Retraining {job.pk}: {job.state}, {job.progress:.0%}, {job.step} {job.error}")
    return fault_count


def run_load_test(args):
    from django.db import connection

    from newsjury.jobs.models import Job
    from newsjury.jobs.services import enqueue_job
    from newsjury_annotation.models import Member, Project

    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        postgres = psutil.Process(cursor.fetchone()[0]).parent()
    with tempfile.TemporaryDirectory() as directory, closing(Installation(Path(directory))) as site:
        web = psutil.Process(site.start_web().pid)
        site.start_isolated("scheduler")
        site.start_isolated("worker", "--queues", "short")
        trainer = psutil.Process(site.start_isolated("worker", "--queues", "long").pid)
        annotators = [Annotator(member, site.port) for member in Member.objects.select_related("user", "voter")]
        enqueue_job("train", Project.objects.get())
        wait_until(Job.objects.filter(state="running").exists)
        servers = {"site": web, "PostgreSQL": postgres}
        fault_count = run_phase(
            f"{len(annotators)} people, {args.pause:g} s a story", annotators, 1, args.pause, servers
        )
        fault_count += run_phase(f"{len(annotators)} people with no pause", annotators, args.batches, 0, servers)
        fault_count += verify_stored_votes(annotators)
        sizes = {"site": [web, *web.children()], "retraining": [trainer]}
        for name, processes in sizes.items():
            print(f"Memory, {name}: {sum(child.memory_full_info().pss for child in processes) / 2**20:,.0f} MB")
        print(site.log.partition("/setup/")[2].partition("\n")[2].strip()[-2000:])
    sys.exit(fault_count > 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["prepare", "run"])
    parser.add_argument("--stories", type=int, default=1_000_000)
    parser.add_argument("--annotators", type=int, default=200)
    parser.add_argument("--pause", type=float, default=3, help="seconds to read a story, in the first phase")
    parser.add_argument("--batches", type=int, default=2, help="for each annotator, in the second phase")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as data_directory:
        server_urls = {name: os.environ.pop(f"TEST_{name}") for name in ("DATABASE_URL", "REDIS_URL")}
        os.environ.update(server_urls, NEWSJURY_HOME=data_directory, OMP_NUM_THREADS="1")
        from newsjury.startup import open_database

        open_database()
        {"prepare": prepare_project, "run": run_load_test}[args.step](args)


if __name__ == "__main__":
    main()
