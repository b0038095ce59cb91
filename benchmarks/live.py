"""Time the live loop on a simulated project with six horizons and a label, on SQLite.

    python benchmarks/live.py [--stories 5000]

Targets: a story costs no more at the end than at the start, and 300 stories that are due at once are all in time.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta

import numpy as np
import pandas as pd

ROUND_SIZE, VOTER_COUNT, SYMBOL_COUNT = 50, 13, 10


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    started_at = time.process_time()
    function()
    return time.process_time() - started_at


def measure_live_loop(story_count: int) -> None:
    from django.utils import timezone

    from newsjury.jobs.services import run_job_inline
    from newsjury.live import state
    from newsjury.live.services import closing
    from newsjury_annotation.imports import import_table
    from newsjury_annotation.services.projects import create_project
    from newsjury_ensemble.progress import null_progress

    real_now, clock_offset, rng = timezone.now, [timedelta(0)], np.random.default_rng(0)
    timezone.now = lambda: real_now() + clock_offset[0]
    project = create_project("wire", live=True, horizons="1m,5m,15m,1h,2h,3h")
    symbols = [f"S{index}" for index in range(SYMBOL_COUNT)]

    def close_stories() -> None:
        while closing.close_next_stories(project):
            pass

    def run_round(first_index: int, count: int) -> tuple[float, float]:
        """Stories arrive and get votes, are closed, and then four hours of prices come."""
        ids = [f"s{index}" for index in range(first_index, first_index + count)]
        table = pd.DataFrame({"id": ids, "text": [f"Story {key}" for key in ids], "symbol": np.resize(symbols, count)})
        import_table(project, "stories", table, arriving=True)
        votes = pd.MultiIndex.from_product(
            [ids, [f"v{index}" for index in range(VOTER_COUNT)]], names=["story", "voter"]
        )
        labels = rng.choice(project.labels, len(votes))
        import_table(project, "votes", votes.to_frame(index=False).assign(label=labels))
        due = project.uploads.filter(kind="stories").latest("id").touched_at + project.settings.delay
        # A tick comes up to two seconds after the decision time.
        clock_offset[0] += due + timedelta(seconds=2) - timezone.now()
        closing_seconds = measure_cpu_seconds(close_stories)
        clock_offset[0] += timedelta(hours=4)
        minutes = pd.date_range(due, periods=230, freq="min")
        bars = pd.MultiIndex.from_product([symbols, minutes], names=["symbol", "timestamp"]).to_frame(index=False)
        import_table(project, "prices", bars.assign(close=rng.uniform(99, 101, len(bars))))
        return closing_seconds, measure_cpu_seconds(lambda: run_job_inline("resolve", project, null_progress))

    closing.warm_up()
    costs = (
        np.array([run_round(first_index, ROUND_SIZE) for first_index in range(0, story_count, ROUND_SIZE)])
        / ROUND_SIZE
        * 1000
    )
    print(f"CPU milliseconds a story, with {VOTER_COUNT} votes and 7 targets")
    for name, fifth in zip(("first", "middle", "last"), np.array_split(costs, 5)[::2], strict=True):
        print(
            f"{name:7} fifth of {story_count:,}: "
            f"closing {fifth[:, 0].mean():5.1f}   resolving {fifth[:, 1].mean():5.1f}"
        )
    state._state_cache.clear()
    print(f"A new worker loads the weights in {measure_cpu_seconds(close_stories):.2f} s")
    for burst in (300, 1500):
        closed_count = project.closed_stories.count()
        run_round(closed_count, burst)
        new_closings = project.closed_stories.filter(number__gt=closed_count)
        max_delay = max(
            closing_row.written_at - closing_row.decision_at for closing_row in new_closings
        ).total_seconds()
        unexplained_count = new_closings.filter(forecasts__contributions__isnull=True).distinct().count()
        late_count = new_closings.filter(late=True).count()
        print(
            f"{burst:,} due at once: the last after {max_delay:.1f} s, "
            f"{late_count} late, {unexplained_count} without reasons"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stories", type=int, default=5000)
    with tempfile.TemporaryDirectory() as data_directory:
        os.environ.pop("DATABASE_URL", None)
        os.environ.update(NEWSJURY_HOME=data_directory, DJANGO_SETTINGS_MODULE="newsjury.settings")
        import django
        from django.core.management import call_command

        django.setup()
        call_command("migrate", verbosity=0)
        measure_live_loop(parser.parse_args().stories)
