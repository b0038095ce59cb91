"""Read `Evidence` from the files or frames passed to `backtest`."""

from dataclasses import replace

import pandas as pd

from newsjury_ensemble import tables
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.builder import build_evidence
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.settings.project import check_horizon_count
from newsjury_ensemble.tables import Source

KINDS = ("stories", "votes", "prices", "outcomes")


def read_evidence(
    stories: Source | None,
    votes: Source | None,
    prices: Source | None,
    outcomes: Source | None,
    settings: Settings,
    companies: Source | None = None,
) -> Evidence:
    """Read the input tables, each a path, a binary file, a frame or None, and return them as `Evidence`.

    Without `stories`, the stories are those that `votes` contains or references. `companies` fills in missing symbols.
    """
    check_horizon_count(settings.horizons)
    parts: dict[str, list[pd.DataFrame]] = {kind: [] for kind in KINDS}
    notes: list[str] = []
    unanswered_stories: list[str] = []
    for kind, source in zip(KINDS, (stories, votes, prices, outcomes), strict=True):
        if source is not None:
            story_ids = None if stories is None or kind == "stories" else parts["stories"][-1]["id"]
            result = tables.read_all(kind, source, settings, story_ids=story_ids)
            notes += result.notes
            unanswered_stories += [story for ids in result.unanswered_stories for story in ids.unique().to_pylist()]
            for name, table in result.tables.items():
                parts[name].append(table)
    if parts["prices"] and len(parts["prices"][-1]):
        for table in parts["stories"]:
            tables.require_story_zone(table)
    merged = {kind: _merge_tables(kind, frames) for kind, frames in parts.items()}
    if stories is None and merged["stories"].empty:
        merged["stories"] = _create_placeholder_stories(merged["votes"])
        # The votes define the set of stories, so an outcome for another story is not an error.
        merged["outcomes"] = merged["outcomes"][merged["outcomes"]["story"].isin(merged["stories"]["id"])]
    if companies is not None:
        merged["stories"] = tables.prepare_stories(merged["stories"], tables.read("companies", companies, settings))
    evidence = build_evidence(merged["stories"], merged["votes"], merged["prices"], merged["outcomes"], settings)
    evidence.notes[:0] = notes
    return replace(evidence, unanswered_stories=tuple(unanswered_stories))


def _merge_tables(kind: str, frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate the tables of `kind` from all files. Of a story or vote that two files contain, the first wins."""
    if len(frames) < 2:
        return frames[0] if frames else tables.create_empty_table(kind)
    return pd.concat(frames, ignore_index=True).drop_duplicates("id" if kind == "stories" else ["story", "voter"])


def _create_placeholder_stories(votes: pd.DataFrame) -> pd.DataFrame:
    empty = tables.create_empty_table("stories")
    ids = votes["story"].drop_duplicates().reset_index(drop=True)
    text_columns: list[str] = list(empty.select_dtypes("str").columns)
    return empty.reindex(ids.index).fillna(dict.fromkeys(text_columns, "")).assign(id=ids)
