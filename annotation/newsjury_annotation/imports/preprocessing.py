"""Detect the company, round-up flag and duplicates of imported stories, using the project's stored rows."""

import numpy as np
import pandas as pd
from django.db.models import QuerySet

from newsjury_annotation.imports.matching import MAX_LOOKUP_KEYS, find_indices
from newsjury_annotation.imports.staging import Staging
from newsjury_annotation.models import Story
from newsjury_annotation.selectors import dataframes
from newsjury_annotation.services.story_revisions import revise_stories
from newsjury_ensemble import tables
from newsjury_ensemble.progress import scale_progress

MIN_LOOKBACK_COUNT = 5000
"""New stories are compared with this many of the latest stored ones, or with ten times their own number."""
_FIELDS = ("headline", "text", "published_at", "symbol", "repeat_of", "pk", "roundup")


def load_stories(staging: Staging, stories: QuerySet[Story]) -> pd.DataFrame:
    """Return the columns of `stories` that preprocessing needs."""
    frames = dataframes.iter_frames(stories, {"id": "key", **{name: name for name in _FIELDS}})
    return pd.concat(staging.keep_alive(frames), ignore_index=True)


def preprocess_stories(staging: Staging, stories: pd.DataFrame) -> pd.DataFrame:
    """Return `stories` with `symbol`, `roundup` and `repeat_of`. Also flag the stored stories that repeat them."""
    companies = pd.concat(dataframes.iter_companies(staging.project))
    matched = tables.find_companies(stories, companies, scale_progress(staging.report_progress, 0, 0.2))
    rows = Story.objects.for_project(staging.project).filter(withdrawn_at=None)
    if len(symbols := matched["symbol"].unique()) <= MAX_LOOKUP_KEYS:
        rows = rows.filter(symbol__in=list(symbols))
    lookback_count = max(MIN_LOOKBACK_COUNT, 10 * len(stories))
    boundary_ids = rows.order_by("-id").values_list("id", flat=True)[lookback_count : lookback_count + 1]
    stored = load_stories(staging, rows.filter(id__gt=next(iter(boundary_ids), 0)))
    # A corrected story is not a duplicate of its own earlier version.
    stored = stored[find_indices(stored["id"], matched["id"]) < 0].reset_index(drop=True)
    combined = pd.concat([stored, matched], join="inner", ignore_index=True)
    repeat_of = tables.find_duplicates(combined, scale_progress(staging.report_progress, 0.2, 0.4))
    older, newer = repeat_of.iloc[: len(stored)], repeat_of.iloc[len(stored) :]
    # The matched story may itself repeat one that precedes the lookback window.
    original_ids = np.append(stored["repeat_of"].to_numpy(), "")[find_indices(newer, stored["id"])]
    matched = matched.assign(repeat_of=pd.array(np.where(original_ids == "", newer, original_ids), dtype="str"))
    is_new_repeat = (stored["repeat_of"] == "") & (find_indices(older, matched["id"]) >= 0)
    fill_column(staging, stored.assign(repeat_of=older)[is_new_repeat], "repeat_of")
    add_preprocessing_notes(staging, matched, matched_count=int((matched["symbol"] != stories["symbol"]).sum()))
    return matched


def add_preprocessing_notes(staging: Staging, stories: pd.DataFrame, *, matched_count: int) -> None:
    """Add notes that count the repeats and round-ups in `stories`, and the `matched_count` company matches."""
    staging.add_count_note("Stories whose company was found from the list", matched_count)
    staging.add_count_note("Stories flagged as repeats", (stories["repeat_of"] != "").sum())
    staging.add_count_note("Stories flagged as round-ups", stories["roundup"].sum())


def fill_column(staging: Staging, stories: pd.DataFrame, column: str) -> None:
    """Set `column` of the stored `stories` after the import commits, unless an admin has set it meanwhile."""
    values = zip(stories["pk"].tolist(), stories[column].tolist(), strict=True)
    if changes := {story_id: {column: value} for story_id, value in values}:
        staging.on_commit(revise_stories, staging.project, changes, staging.upload, only_blank_fields=True)
