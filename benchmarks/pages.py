"""The CPU time of each analysis page beside the login page, on a large simulated project.

    python benchmarks/pages.py DIRECTORY [--stories 100000] [--voters 1000]

The first run also imports and trains the project in DIRECTORY, which takes a minute. Pages are timed through Django's
whole stack and without a network. Target: ten times the login page. A first visit is one that nothing has cached.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time

import numpy as np
import pandas as pd

from newsjury_ensemble.simulate import newsroom

TARGET = 10
VOTES_PER_STORY = 10
VISITS = 30


def prepare_project(story_count, voter_count):
    from newsjury.jobs.services import run_job_inline
    from newsjury.management.terminal import make_progress_printer
    from newsjury_annotation.imports import import_table
    from newsjury_annotation.models import Project
    from newsjury_annotation.services.projects import create_project

    if not (project := Project.objects.first()):
        project = create_project("large", models="none", simulated=True)
        tables, rng = newsroom(story_count, days=250).tables, np.random.default_rng(0)
        voter = (rng.integers(voter_count, size=(story_count, 1)) + np.arange(VOTES_PER_STORY)).ravel() % voter_count
        votes = tables["outcomes"][["story", "label"]].iloc[np.arange(story_count).repeat(VOTES_PER_STORY)]
        guesses = rng.choice(project.labels, len(votes))
        tables["votes"] = votes.assign(
            voter=pd.Series(voter).map("person-{}".format).to_numpy(),
            label=votes["label"].where(rng.random(len(votes)) < 0.3, guesses),
        ).reset_index(drop=True)
        for kind, table in tables.items():
            import_table(project, kind, table, name=kind)
    print(run_job_inline("train", project, make_progress_printer(10)), f"{time.process_time():.0f} s of CPU")


def measure_pages(client, urls):
    """Return the median CPU milliseconds for `urls`, and the last response's query count and size."""
    from django.db import connection

    times, queries = [], []

    def count_query(execute, *arguments):
        queries.append(None)
        return execute(*arguments)

    for url in urls:
        queries.clear()
        with connection.execute_wrapper(count_query):
            start = time.process_time()
            response = client.get(url)
            times.append(time.process_time() - start)
        assert response.status_code == 200, url
    return 1000 * statistics.median(times), len(queries), len(response.content)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory")
    parser.add_argument("--stories", type=int, default=100_000)
    parser.add_argument("--voters", type=int, default=1000)
    args = parser.parse_args()
    os.environ["NEWSJURY_HOME"] = args.directory
    from newsjury import startup

    startup.open_database()
    from django.test import Client

    from newsjury.forecasting.models import Training
    from newsjury_annotation.services.members import add_member

    if not Training.objects.exists():
        prepare_project(args.stories, args.voters)
        # A new process, so that the pages find nothing that the training loaded.
        return subprocess.call([sys.executable, *sys.argv])
    training = Training.objects.first()
    anonymous, analyst = (Client(SERVER_NAME="localhost") for _ in range(2))
    analyst.force_login(add_member(training.project, "analyst", "analyst").user)
    keys = ["overview", "label", "1h", "study", "crowd", "voters", "corpus"]
    pages = {key: [f"leaderboard/{key}/"] * VISITS for key in keys}
    pages |= {key: [f"{key}/"] * VISITS for key in ("seal", "report")}
    numbers = np.linspace(1, training.story_count, VISITS, dtype=int)
    for name, paths in {
        "a person": [f"voter/?name=person-{number}&target=1h" for number in range(VISITS)],
        "the jury": [f"voter/?name=jury&target={target}" for target in training.targets],
        "a story": [f"story/?id=sim-{number:05d}" for number in numbers],
    }.items():
        pages |= {f"{name}, first visit": paths, f"{name}, again": paths}
    pages["the jury, at a new cost"] = [f"voter/?name=jury&target=1h&cost={cost}" for cost in range(VISITS)]
    login = measure_pages(anonymous, ["/login/"] * 10 * VISITS)[0]
    print(f"{training.story_count:,} stories, {training.vote_count:,} votes, {len(training.targets)} targets")
    print(f"{'login':24}{login:7.1f} ms")
    is_missed = False
    for name, paths in pages.items():
        milliseconds, queries, size = measure_pages(analyst, [f"/p/large/{path}" for path in paths])
        print(
            f"{name:24}{milliseconds:7.1f} ms {milliseconds / login:6.1f} times "
            f"{queries:3} queries {size / 1000:6.0f} kB"
        )
        is_missed |= milliseconds > TARGET * login
    return is_missed


if __name__ == "__main__":
    sys.exit(main())
