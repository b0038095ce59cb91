"""The CPU time of the Estimates page and its jobs, on simulated projects with a text model and three programs.

    python benchmarks/estimate_jobs.py [--stories 1000 30000]

Each project draws 400 stories for an estimate by 20 outlets. Times exclude importing the libraries.
"""

import argparse
import os
import tempfile
import time

import numpy as np
import pandas as pd

from newsjury import startup
from newsjury_ensemble.progress import null_progress
from newsjury_ensemble.simulate import newsroom

SAMPLE_SIZE, OUTLET_COUNT, PROGRAM_COUNT = 400, 20, 3


def measure_seconds(function, *args, **options):
    started_at = time.process_time()
    function(*args, **options)
    return time.process_time() - started_at


def measure_project(slug, story_count):
    """Return the CPU seconds of a draw, an estimate and the page, in a new project of `story_count` stories."""
    from django.test import Client

    from newsjury.estimates import sample, services
    from newsjury.jobs.services import run_job_inline
    from newsjury_annotation.imports import import_table
    from newsjury_annotation.services.members import add_member
    from newsjury_annotation.services.projects import create_project

    project, rng = create_project(slug, simulated=True), np.random.default_rng(0)
    tables = newsroom(story_count, days=250).tables
    truth = tables["outcomes"][["story", "label"]]
    outlets = [f"outlet-{index}" for index in rng.integers(OUTLET_COUNT, size=story_count)]
    import_table(project, "stories", tables["stories"].assign(outlet=outlets), name="stories")
    votes = pd.concat([truth.assign(voter=f"program-{index}") for index in range(PROGRAM_COUNT)], ignore_index=True)
    labels = votes["label"].where(rng.random(len(votes)) < 0.6, rng.choice(project.labels, len(votes)))
    import_table(project, "votes", votes.assign(label=labels, kind="program"), name="votes")

    pk = services.set_goal(project, "outlet", regression=["outlet"]).pk
    draw = measure_seconds(run_job_inline, "draw-wave", project, null_progress, pk=pk, wave=1, size=SAMPLE_SIZE)
    drawn_keys = sample.get_drawn_rows(sample.load_sample(project))["story"]
    import_table(project, "outcomes", truth[truth["story"].isin(drawn_keys)], name="outcomes")
    estimate = measure_seconds(run_job_inline, "estimate", project, null_progress, pk=pk)
    client, path = Client(HTTP_HOST="localhost"), f"/p/{slug}/estimates/{pk}/"
    client.force_login(add_member(project, "analyst", "analyst").user)
    assert b"Download the table" in client.get(path).content
    return draw, estimate, measure_seconds(client.get, path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stories", type=int, nargs="+", default=[1000, 30_000])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        os.environ["NEWSJURY_HOME"] = directory
        os.environ.pop("DATABASE_URL", None)
        startup.open_database()
        measure_project("warm-up", 2 * SAMPLE_SIZE)
        for count in args.stories:
            draw, estimate, page = measure_project(f"stories-{count}", count)
            print(f"{count:>9,} stories: draw {draw:.2f} s, estimate {estimate:.2f} s, page {1000 * page:.0f} ms")


if __name__ == "__main__":
    main()
