"""A voter's page. The training stores each voter's predictions, and prerenders the pages that are slow to render."""

import hashlib
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from django.db import connection

from newsjury.analysis import keyed_parquet
from newsjury.analysis.rendering.links import build_links
from newsjury.forecasting import artifacts
from newsjury.forecasting.models import Training
from newsjury_ensemble import report, study
from newsjury_ensemble.progress import Progress
from newsjury_ensemble.run import Run
from newsjury_ensemble.scoring.ranking import LEADERBOARD_COLUMNS, add_missing_columns
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.study.base import ScoredStories, VoterRecord, build_placeholder
from newsjury_ensemble.study.facets import Facets
from newsjury_ensemble.study.formatting import Columns
from newsjury_ensemble.study.sections.voter import WEIGHT_COLUMNS, VoterPage, build_trading_section, compute_trades
from newsjury_ensemble.targets import RETURN_LABELS, is_return_target
from newsjury_ensemble.text.preprocessing import get_story_texts

MAX_ON_DEMAND_PREDICTIONS = 5000
"""A voter with more predictions is prerendered, if among the target's `MAX_PRERENDERED_PAGES` most active."""
MAX_PRERENDERED_PAGES = 30


class CachedVoterPage(NamedTuple):
    """The parts of a voter's page that surround the model's sections and the section that depends on the trade cost."""

    head: str
    middle: str
    tail: str
    trades: Columns

    def to_bytes(self) -> bytes:
        """Serialize as an Arrow stream."""
        rows = pa.table(self.trades, metadata={"head": self.head, "middle": self.middle, "tail": self.tail})
        with pa.ipc.new_stream(file := pa.BufferOutputStream(), rows.schema) as writer:
            writer.write_table(rows)
        return bytes(file.getvalue())

    @classmethod
    def from_bytes(cls, content: bytes) -> "CachedVoterPage":
        """Deserialize the `content` that `to_bytes` returned."""
        rows = pa.ipc.open_stream(content).read_all()
        head, middle, tail = (rows.schema.metadata[key].decode() for key in (b"head", b"middle", b"tail"))
        return cls(head, middle, tail, {name: rows[name].to_numpy() for name in rows.column_names})


def save_voter_data(
    training: Training, run: Run, leaderboard: pd.DataFrame, facets: Facets, progress: Progress
) -> None:
    """Store each voter's predictions, weights and scores from `run` with `training`, and prerender the slow pages."""
    model_html_by_row, slow_rows = {}, leaderboard[leaderboard["n"] > MAX_ON_DEMAND_PREDICTIONS]
    prerendered = slow_rows.sort_values("n", ascending=False).groupby("target").head(MAX_PRERENDERED_PAGES)
    for index, (name, target) in enumerate(run.evidence.targets.items()):
        progress(index / len(run.evidence.targets), f"Storing each voter's predictions for {name}")
        standing = study.Standing(run, leaderboard, target, facets)
        artifacts.save_table(training, f"scored-{name}", standing.get_scored_stories().astype({"topics": "category"}))
        predictions = standing.get_prediction_rows()
        predictions = predictions.astype({f"p_{label}": "float32" for label in target.labels} | {"position": "int32"})
        keyed_parquet.save_frame(training, f"answers-{name}", predictions, "voter", 8192)
        keyed_parquet.save_frame(training, f"weights-{name}", standing.weights, "expert", 1024)
        for row, voter in standing.rows["voter"][standing.rows["kind"] == "model"].items():
            model_html_by_row[row] = report.fragment(_build_model_sections(run, name, voter))
        for scores in prerendered[prerendered["target"] == name].to_dict("records"):
            cached_page = _render_cached_page(training, {str(key): value for key, value in scores.items()})
            artifacts.save_file(training, _get_cache_filename(scores["voter"], name), cached_page.to_bytes())
    model_html = pd.Series(model_html_by_row, dtype="str").reindex(leaderboard.index).fillna("")
    score_rows = leaderboard.assign(inside=model_html, drafted=leaderboard.index.isin(prerendered.index))
    keyed_parquet.save_frame(training, "scores", score_rows, "voter", 64)


def _build_model_sections(run: Run, target: str, voter: str) -> list[study.Section]:
    if run.evidence.settings.study == "board":
        reason = "The fitting curve and strongest features need a standard or full study."
        return [build_placeholder(f"Inside {voter}", reason)]
    return study.build_model_sections(run, target, voter)


def _get_cache_filename(voter: str, target: str) -> str:
    return f"voter-{target}-{hashlib.sha256(voter.encode()).hexdigest()[:32]}.arrow"


def render_voter_page(training: Training, name: str, target: str, cost: float) -> dict[str, Any] | None:
    """Return the template context of voter `name` on `target` at trade `cost`, or None if either is unknown.

    An empty `target` selects the one with most of the voter's predictions.
    """
    rows = {row["target"]: row for row in keyed_parquet.read_rows(training, "scores", name).to_pylist()}
    if not (scores := rows.get(target) if target else max(rows.values(), key=lambda row: row["n"], default=None)):
        return None
    target = scores["target"]
    if scores.get("drafted"):
        page = CachedVoterPage.from_bytes(artifacts.load_file(training, _get_cache_filename(name, target)))
    else:
        page = _render_cached_page(training, scores)
    download_url = _build_download_url(training, scores, f"&cost={cost}")
    trading_html = report.fragment([build_trading_section(page.trades, cost, download_url)] if scores["n"] else [])
    body = page.head + scores["inside"] + page.middle + trading_html + page.tail
    return {"targets": list(rows), "target": target, "body": body, "is_return": is_return_target(target)}


def export_voter_table(training: Training, name: str, target: str, cost: float, caption: str) -> str | None:
    """Return the CSV of the table `caption` on the page of voter `name`, or None if there is none."""
    for scores in keyed_parquet.read_rows(training, "scores", name).to_pylist():
        if scores["target"] == target:
            sections = _load_voter_page(training, scores).build_sections(partial(_load_story_texts, training), cost)
            tables = (table for section in sections for table in section.get("tables", []))
            return next((table["csv"] for table in tables if table["caption"] == caption), None)
    return None


def _build_download_url(training: Training, scores: dict[str, Any], extra_query: str = "") -> str:
    build_voter_url = build_links(training.project.slug, scores["target"], [scores["target"]])["voter"]
    return f"{build_voter_url(scores['voter'])}{extra_query}&download="


def _render_cached_page(training: Training, scores: dict[str, Any]) -> CachedVoterPage:
    voter_page = _load_voter_page(training, scores, _build_download_url(training, scores))
    links = {"story": build_links(training.project.slug)["story"]}
    summary, *rest = voter_page.build_sections(partial(_load_story_texts, training), None)
    head, middle, tail = (report.fragment(sections, links) for sections in ([summary], rest[:2], rest[2:]))
    return CachedVoterPage(head, middle, tail, compute_trades(voter_page.record))


def _load_story_texts(training: Training, story_keys: list[str]) -> dict[str, str]:
    placeholders = "%s," * len(story_keys)
    query = f"SELECT key, headline, text FROM annotation_story WHERE project_id = %s AND key IN ({placeholders} NULL)"
    with connection.cursor() as cursor:
        cursor.execute(query, [training.project_id, *story_keys])
        stories = pd.DataFrame(cursor.fetchall(), columns=["id", "headline", "text"], dtype=object)
    return dict(zip(stories["id"], get_story_texts(stories), strict=True))


def _load_voter_page(training: Training, scores: dict[str, Any], download_url: str = "") -> VoterPage:
    name, target = scores["voter"], scores["target"]
    if "ranked_by" not in scores:  # Stored before 0.3.0.
        scores = {str(key): value for key, value in add_missing_columns(pd.DataFrame([scores])).iloc[0].items()}
    predictions = keyed_parquet.read_rows(training, f"answers-{target}", name)
    labels = tuple(column.removeprefix("p_") for column in predictions.column_names if column.startswith("p_"))
    scored_stories = _load_scored_stories(training.storage_prefix, target, labels)
    record = VoterRecord(
        scored_stories.select_positions(predictions["position"].to_numpy()),
        pc.index_in(predictions["label"].cast(pa.string()), pa.array(labels)).to_numpy().astype(np.int64),
        np.column_stack([predictions[f"p_{label}"].to_numpy() for label in labels]).astype(np.float64),
        predictions["side"].to_numpy().astype(np.int64) if "side" in predictions.column_names else None,
    )
    weights = keyed_parquet.read_rows(training, f"weights-{target}", name)
    positive: str | None = RETURN_LABELS[0]
    if not is_return_target(target):
        positive = Settings(labels=labels, positive=training.settings["positive"]).positive_label
    history = {column: weights[column].to_numpy() for column in WEIGHT_COLUMNS}
    return VoterPage(record, {name: scores[name] for name in LEADERBOARD_COLUMNS}, history, positive, download_url)


# Keyed by storage prefix, because a training's id can recur after a restore.
@lru_cache(maxsize=8)
def _load_scored_stories(storage_prefix: str, target: str, labels: tuple[str, ...]) -> ScoredStories:
    table = artifacts.load_table(Training(storage_prefix=storage_prefix), f"scored-{target}")
    return ScoredStories.from_frame(table, labels)
