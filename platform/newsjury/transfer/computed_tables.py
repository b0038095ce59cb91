"""Loaders of the computed tables: from the ledger for a live project, else from the current training."""

import io
from collections.abc import Iterator
from itertools import chain

import pandas as pd
import pyarrow.parquet as pq

from newsjury.forecasting import artifacts
from newsjury.forecasting.selectors.trainings import require_training
from newsjury.live.models import LeaderboardCache
from newsjury.live.selectors.changes import get_data_version
from newsjury.live.selectors.evidence import load_story_evidence
from newsjury.live.selectors.ledger_rows import iter_ledger_frames
from newsjury.live.services import scoring
from newsjury_annotation.models import Project, Story
from newsjury_annotation.selectors import dataframes, exports
from newsjury_annotation.selectors.evidence import load_stories
from newsjury_ensemble import tables
from newsjury_ensemble.durations import get_decision_time

FIRST_CHUNK_STORY_COUNT = 1500
"""The outcomes of this many live stories form the first frame, so that the API's first page need not wait for all."""
MAX_ON_DEMAND_STORY_COUNT = 5000
"""Up to this many stories, an outdated live leaderboard is recomputed within the request."""


def export_forecasts(project: Project) -> Iterator[pd.DataFrame]:
    """Yield the computed voters' forecasts for `project`."""
    if project.live:
        yield from iter_ledger_frames(project)
        return
    training = require_training(project)
    for target in training.targets:
        file = pq.ParquetFile(io.BytesIO(artifacts.load_file(training, f"forecasts-{target}.parquet")))
        pages = (batch.to_pandas() for batch in chain([file.schema_arrow.empty_table()], file.iter_batches()))
        yield from pages if "symbol" in file.schema_arrow.names else _add_story_columns(project, pages)


def _add_story_columns(project: Project, pages: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Yield `pages` of forecasts with `symbol` and `decision_at`, which trainings before 0.4.0 did not store."""
    stories = load_stories(project, Story.objects.for_project(project), fields=()).set_index("id")
    columns = stories[["symbol"]].assign(decision_at=get_decision_time(stories["published_at"], project.settings.delay))
    return (page.join(columns, on="story") for page in pages)


def export_leaderboard(project: Project) -> list[pd.DataFrame]:
    """Return the leaderboard of `project`."""
    if not project.live:
        return [artifacts.load_table(require_training(project), "leaderboard")]
    leaderboard = scoring.get_cached_leaderboard(project)
    version = LeaderboardCache.objects.filter(project=project).values_list("version", flat=True).first()
    is_large = Story.objects.filter(project=project)[MAX_ON_DEMAND_STORY_COUNT:].exists()
    if leaderboard is None or not (is_large or version == get_data_version(project)):
        leaderboard = scoring.update_leaderboard(project)
    return [leaderboard]


def export_outcomes(project: Project, story: str | None = None) -> Iterator[pd.DataFrame]:
    """Yield the outcomes of `project`. With the story id `story`, those of other stories may be omitted."""
    rows = Story.objects.for_project(project).included()
    if not project.live or not rows.exists():
        yield from exports.export_outcomes(project, story)
        return
    rows = rows if story is None or not rows.filter(key=story).exists() else rows.filter(key=story)
    split_id = rows.order_by("id").values_list("id", flat=True)[FIRST_CHUNK_STORY_COUNT:].first()
    for chunk in [rows.filter(pk__lt=split_id), rows.filter(pk__gte=split_id)] if split_id else [rows]:
        yield load_story_evidence(project, chunk).outcomes


def export_crowd_kit(project: Project) -> Iterator[pd.DataFrame]:
    """Yield the label votes of `project` in crowd-kit's format."""
    return map(tables.to_crowd_kit, dataframes.iter_votes(project))
