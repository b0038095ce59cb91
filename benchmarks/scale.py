"""One six-horizon training on one worker and on two, each held to a core of its own. Linux only.

    python -m benchmarks.scale DIRECTORY [--stories N] [SETTINGS, such as --features bow]

DIRECTORY holds stories.csv.gz and prices.csv.gz with intraday bars. The benchmark starts its own PostgreSQL and Redis.
Every worker has its own cache directory and parses from scratch. Target: 1.6 times as fast, with the same results.
"""

import argparse
import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import psutil
from huggingface_hub.constants import HF_HOME
from tests.fixtures.sites import wait_until
from tests.operation.installation import Installation
from tests.operation.servers import get_server_environment, run_servers

from newsjury_ensemble import cache

TARGET = 1.6
_ENQUEUE = """
from newsjury.jobs.services import enqueue_job
from newsjury_annotation.models import Project
print(enqueue_job("train", Project.objects.get(slug={!r})).pk)
"""


def time_training(site, slug):
    """Return the seconds from enqueueing a training of project `slug` until it finishes."""
    job = int(site.run_python(_ENQUEUE.format(slug)))
    with site.open_connection() as database:
        database.autocommit = True
        query = f"SELECT finished_at - created_at FROM jobs_job WHERE id = {job}"
        duration = wait_until(lambda: database.execute(query).fetchone()[0], 3600)
    site.wait_for_job(job)
    return duration.total_seconds()


def measure_workers(site, cores):
    """Train with one worker pinned to each of `cores`; return the elapsed seconds and the exported results."""
    workers = []
    for core in cores:
        cache_directory = site.directory / f"cache-{len(site.processes)}" / "newsjury"
        cache_directory.mkdir(parents=True)
        for downloaded in set(cache.get_cache_directory().glob("*")) - {cache.get_default_store_directory()}:
            (cache_directory / downloaded.name).symlink_to(downloaded)
        site.env["XDG_CACHE_HOME"] = str(cache_directory.parent)
        workers.append(psutil.Process(site.start_isolated("worker", "--queues", "long").pid))
        workers[-1].cpu_affinity([core])
    wait_until(lambda: len(site.execute_sql("SELECT 1 FROM jobs_worker")) == len(cores))
    # On other stories, so that libraries and models are loaded, as in a worker that has been running.
    time_training(site, "warm")
    before = [sum(worker.cpu_times()[:2]) for worker in workers]
    seconds = time_training(site, "news")
    cpu_seconds = ", ".join(
        f"{sum(worker.cpu_times()[:2]) - initial:.1f}" for worker, initial in zip(workers, before, strict=True)
    )
    memory = max(worker.memory_info().rss for worker in workers) / 2**20
    print(f"Workers {len(cores)}: {seconds:.1f} s; CPU seconds {cpu_seconds}; {memory:,.0f} MB", flush=True)
    for worker in workers:
        worker.terminate()
    wait_until(lambda: not site.execute_sql("SELECT 1 FROM jobs_worker"))
    return seconds, [site.run("export", "news", name) for name in ("forecasts", "leaderboard")]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--stories", type=int, default=5000, help="number of stories to use")
    args, settings = parser.parse_known_args()
    cores = sorted(os.sched_getaffinity(0))[:2]
    stories = pd.read_csv(args.directory / "stories.csv.gz", dtype=str, keep_default_na=False)
    with tempfile.TemporaryDirectory() as directory, run_servers() as servers:
        os.environ.update(get_server_environment(*servers), OMP_NUM_THREADS="1", HF_HOME=HF_HOME)
        with closing(Installation(Path(directory))) as site:
            for slug, subset in {"news": stories[: args.stories], "warm": stories[-600:]}.items():
                subset.to_csv(site.directory / "stories.csv", index=False)
                site.run("project", "create", slug, "--horizons", "1m,5m,15m,1h,2h,3h", "--exchange", "XNYS", *settings)
                site.run("import", slug, "stories", "stories.csv")
                site.run("import", slug, "prices", args.directory.resolve() / "prices.csv.gz")
            (single_seconds, single_results), (double_seconds, double_results) = (
                measure_workers(site, cores[:1]),
                measure_workers(site, cores),
            )
    print(
        f"{single_seconds / double_seconds:.2f} times as fast (target {TARGET}); "
        f"same results: {single_results == double_results}"
    )
    sys.exit(single_seconds / double_seconds < TARGET or single_results != double_results)


if __name__ == "__main__":
    main()
