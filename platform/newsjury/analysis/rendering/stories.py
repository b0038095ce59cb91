"""A story's page. The training stores its forecasts and outcomes; its votes and prices are read per request."""

import json
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from django.db import connection
from django.db.models import Q

from newsjury.analysis import keyed_parquet
from newsjury.analysis.rendering.links import build_links
from newsjury.forecasting import artifacts
from newsjury.forecasting.models import Training
from newsjury_annotation import price_blocks
from newsjury_annotation.models import PriceBlock, Story, Vote
from newsjury_annotation.selectors.sealing import get_seal_start, get_story_decision_time, is_story_sealed
from newsjury_ensemble import report, study, tables
from newsjury_ensemble.evidence.target import NO_LABEL
from newsjury_ensemble.run import Run
from newsjury_ensemble.study.base import build_placeholder
from newsjury_ensemble.study.sections.story import BARS_PER_SIDE, Rows

COMMITTED_FILTER = Q(upload=None) | Q(upload__done=True)
"""Excludes unfinished imports like `get_committed_filter`, but without a query of its own."""
PRICE_WINDOWS = {"intraday": timedelta(days=4), "daily": timedelta(days=45)}
# Raw SQL: building these two queries with the ORM took longer than rendering the page.
_VOTES_SQL = """
SELECT vote.id, vote.label, vote.probabilities, vote.score, vote.voted_at, vote.seconds,
    voter.name AS voter_name, voter_group.name AS group_name
FROM annotation_vote AS vote JOIN annotation_voter AS voter ON voter.id = vote.voter_id
JOIN annotation_group AS voter_group ON voter_group.id = vote.group_id
LEFT JOIN annotation_upload AS upload ON upload.id = vote.upload_id
WHERE vote.story_id = %s AND vote.status = %s AND (vote.upload_id IS NULL OR upload.done) ORDER BY vote.id
"""
# Newest first: of two bars with the same timestamp, that of the later import counts.
_PRICE_BLOCKS_SQL = """
SELECT block.id, block.bars, block.has_opens FROM annotation_priceblock AS block
JOIN annotation_upload AS upload ON upload.id = block.upload_id
WHERE block.project_id = %s AND block.symbol IN (%s, %s, %s) AND block.series = %s
AND block.last >= %s AND block.first <= %s AND upload.done ORDER BY block.id DESC
"""


def _build_list_array(columns: list[Any], dtype: str, story_count: int) -> pa.Array:
    """Return one list per story, from `columns` that each have `story_count` rows."""
    blocks = (column.reshape(story_count, -1).astype(dtype) for column in columns)
    values = np.hstack([np.empty((story_count, 0), dtype), *blocks])
    return pa.LargeListArray.from_arrays(np.arange(story_count + 1) * values.shape[1], values.ravel())


def save_story_data(training: Training, run: Run) -> None:
    """Store the forecasts and outcomes of `run`, whose sealed period must be masked, with `training`.

    A story's forecasts share one row, since separate rows would number millions.
    """
    evidence, story_count = run.evidence, len(run.evidence.stories)
    pairs = [(name, forecast) for name, forecasts in run.forecasts.items() for forecast in forecasts]
    layout = [(name, forecast.voter, evidence.targets[name].labels) for name, forecast in pairs]
    artifacts.save_file(training, "story-answers.json", json.dumps(layout).encode())
    forecasts, never_unsure = [forecast for _, forecast in pairs], np.zeros(story_count, dtype=bool)
    unsure_flags = [never_unsure if forecast.unsure is None else forecast.unsure for forecast in forecasts]
    columns = {
        "story": pa.array(evidence.stories["id"], pa.large_string()),
        "labels": _build_list_array([forecast.labels for forecast in forecasts], "int8", story_count),
        "probabilities": _build_list_array([forecast.probabilities for forecast in forecasts], "float32", story_count),
        "votes": _build_list_array([forecast.vote_counts for forecast in forecasts], "int32", story_count),
        "unsure": _build_list_array(unsure_flags, "int8", story_count),
    }
    keyed_parquet.save_table(training, "story-answers", pa.table(columns), 128)
    outcomes = pd.concat([evidence.outcomes, evidence.unresolved], ignore_index=True)
    keyed_parquet.save_frame(training, "story-outcomes", outcomes, "story", 1024)


@lru_cache(maxsize=16)
def _load_forecast_layout(training: Training, storage_prefix: str) -> Any:
    return json.loads(artifacts.load_file(training, "story-answers.json"))


def _load_forecasts(story: Story, training: Training | None) -> Rows:
    if training is None:
        return []
    rows = []
    for stored_row in keyed_parquet.read_rows(training, "story-answers", story.key).to_pylist():
        probabilities = (round(probability, 6) for probability in stored_row["probabilities"])
        layout = _load_forecast_layout(training, training.storage_prefix)
        # Trainings stored before 0.3.0 have no `unsure` column.
        columns = stored_row["labels"], stored_row["votes"], stored_row.get("unsure", [0] * len(layout))
        for (target, voter, labels), label, vote_count, is_unsure in zip(layout, *columns, strict=True):
            extra = {f"p_{name}": next(probabilities) for name in labels} | ({"unsure": "yes"} if is_unsure else {})
            if label != NO_LABEL:
                rows.append({"target": target, "voter": voter, "label": labels[label], "votes": vote_count, **extra})
    return rows


def _load_outcomes(story: Story, training: Training | None) -> Rows:
    if training is None or is_story_sealed(story):
        return []
    return list(keyed_parquet.read_rows(training, "story-outcomes", story.key).drop_columns("story").to_pylist())


def _load_votes(story: Story, _: Training | None) -> Rows:
    columns = [f"p_{label}" for label in story.project.labels]
    return [
        {"voter": vars(vote)["voter_name"], "group": vars(vote)["group_name"]}
        | {name: getattr(vote, name) for name in ("label", "voted_at", "seconds")}
        | ({} if vote.score is None else {"score": vote.score})
        | dict(zip(columns, vote.probabilities or (), strict=False))
        for vote in Vote.objects.raw(_VOTES_SQL, [story.pk, Vote.Status.COUNTED])
    ]


def _load_prices(story: Story, _: Training | None) -> Rows:
    """Return the bars around the decision time of `story`: intraday if there are any, else daily, never both."""
    settings = story.project.settings
    decision_at, seal_start = get_story_decision_time(story, settings), get_seal_start(settings)
    if decision_at is None or not story.symbol or is_story_sealed(story):
        return []
    for series, window in PRICE_WINDOWS.items():
        until = decision_at + window
        until = min(until, seal_start - timedelta(microseconds=1)) if seal_start else until
        if len(bars := _load_bars(story, series, decision_at - window, until)):
            decision_index = int(np.searchsorted(bars["time"], decision_at.timestamp() * 1e6))
            nearby_bars = bars[max(decision_index - BARS_PER_SIDE, 0) : decision_index + BARS_PER_SIDE]
            levels = nearby_bars["close" if np.isnan(nearby_bars["adj_close"]).any() else "adj_close"].tolist()
            times = (datetime.fromtimestamp(time / 1e6, UTC) for time in nearby_bars["time"].tolist())
            return [{"timestamp": time, "price": level} for time, level in zip(times, levels, strict=True)]
    return []


def _load_bars(story: Story, series: str, since: datetime, until: datetime) -> price_blocks.BarArray:
    """Return the bars from `since` to `until`. Each block holds months, so it is sliced before the merge."""
    window = map(connection.ops.adapt_datetimefield_value, (since, until))
    symbol_variants = story.symbol, story.symbol.upper(), story.symbol.lower()
    blocks = PriceBlock.objects.raw(_PRICE_BLOCKS_SQL, [story.project_id, *symbol_variants, series, *window])
    edges = np.array([round(since.timestamp() * 1e6), round(until.timestamp() * 1e6) + 1])
    slices = [price_blocks.decode_bars(block.bars, block.has_opens, edges) for block in blocks]
    bars = np.concatenate([np.empty(0, price_blocks.BAR_DTYPE), *slices])
    return bars[np.unique(bars["time"], return_index=True)[1]]


TABLE_LOADERS = {"outcomes": _load_outcomes, "prices": _load_prices, "votes": _load_votes, "forecasts": _load_forecasts}


def export_story_table(story: Story, training: Training | None, name: str) -> bytes:
    """Return the table `name` of the page of `story` as CSV."""
    return b"".join(tables.write([pd.DataFrame([dict(row) for row in TABLE_LOADERS[name](story, training)])]))


def render_story_page(story: Story, training: Training | None) -> str:
    """Return the HTML body of the page of `story`, with the forecasts and outcomes of `training`."""
    project, links = story.project, build_links(story.project.slug)
    fields = {name: getattr(story, name) for name in ("headline", "text", "symbol", "topics")}
    fields |= {"id": story.key, "decision_at": get_story_decision_time(story, project.settings)}
    rows = {name: load_rows(story, training) for name, load_rows in TABLE_LOADERS.items()}
    text, outcomes, price_chart, *other_sections = study.story_sections(
        fields, rows, lambda name: f"{links['story'](story.key)}&download={name}"
    )
    if is_story_sealed(story):
        outcomes = build_placeholder(outcomes["title"], "This story is in the sealed test period.")
        price_chart = build_placeholder(price_chart["title"], "Prices of the test period are sealed too.")
    return report.fragment([text, outcomes, price_chart, *other_sections], links)
