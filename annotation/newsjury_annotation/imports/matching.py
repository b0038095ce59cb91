"""Match a file's rows with stored rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from django.db.models import Q

from newsjury_annotation.imports.staging import Staging
from newsjury_annotation.models import Story
from newsjury_annotation.models.uploads import get_committed_filter
from newsjury_annotation.selectors import dataframes
from newsjury_ensemble.arrays import Flags, Ints
from newsjury_ensemble.tables.arrow import to_text_array
from newsjury_ensemble.tables.base import quote_value
from newsjury_ensemble.tables.reading import UNKNOWN_STORY

# Up to this many keys go into an IN filter, so that a small import does not scan a large project.
MAX_LOOKUP_KEYS = 2000


def find_indices(keys: "pd.Series[str]", candidates: "pd.Series[str]") -> Ints:
    """Return the index of each of `keys` in `candidates`, or -1. Arrow avoids creating a Python object per key."""
    return np.asarray(pc.fill_null(pc.index_in(to_text_array(keys), to_text_array(candidates)), -1), np.int64)


def load_matching_stories(staging: Staging, keys: "pd.Series[str]", columns: Mapping[str, str]) -> pd.DataFrame:
    """Return `columns` of each stored or staged story whose id is in `keys`, under the index of `keys`."""
    project, unique_keys = staging.project, pd.Index(keys.unique())
    upload_ids = [upload.pk for upload in staging.uploads if upload.pk]
    rows = Story.objects.filter(get_committed_filter(project) | Q(upload__in=upload_ids), project=project)
    if len(unique_keys) <= MAX_LOOKUP_KEYS:
        rows = rows.filter(key__in=list(unique_keys) or [""])
    frames = staging.keep_alive(dataframes.iter_frames(rows, {"id": "key", **columns}))
    pages = [page[unique_keys.get_indexer(pd.Index(page["id"])) >= 0] if len(page) else page for page in frames]
    # `find_indices` finds the first row of a key, and the latest pending row overrides the others.
    pending = [rows[["id", *columns]] for rows in reversed(staging.get_pending("stories"))]
    stored = pd.concat([*pending, *pages])
    indices = find_indices(keys, stored.pop("id"))
    return stored.iloc[indices[indices >= 0]].set_axis(keys.index[indices >= 0])


def join_stories(staging: Staging, table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` (votes or outcomes) with each story's `pk` and `decision_at`. Reject rows of unknown stories."""
    stories = load_matching_stories(staging, table["story"], {"pk": "pk", "decision_at": "decision_at"})
    table = reject_rows(staging, table, ~table.index.isin(stories.index), "story", UNKNOWN_STORY)
    return table.assign(pk=stories["pk"], decision_at=stories["decision_at"])


def build_story_filter(table: pd.DataFrame) -> Q:
    """Return a filter on the stories of `table`, from `join_stories`, or an empty one if there are too many."""
    return Q(story__in=table["pk"].unique().tolist() or [0]) if len(table) <= MAX_LOOKUP_KEYS else Q()


def is_equal(first: "pd.Series[Any]", second: "pd.Series[Any]") -> Flags:
    """Compare `first` and `second` element-wise, treating two nulls as equal."""
    return np.asarray((first.array == second.array) | (first.isna().to_numpy() & second.isna().to_numpy()))


def reject_rows(
    staging: Staging, table: pd.DataFrame, is_invalid: Flags, column: str, cause: str, *related: str
) -> pd.DataFrame:
    """Reject the rows marked `is_invalid`, and return the others. In the message, `cause` follows `column`'s value."""
    if not is_invalid.any():
        return table
    heading = table.attrs.get(f"{column}_column", column)
    rows = table.loc[is_invalid, ["line", column]]
    # Without `skip_bad_rows`, only the first row is reported, with the row count.
    row_count = 1 if staging.context.settings.skip_bad_rows else len(rows)
    if row_count > 1:
        cause += " Set --skip-bad-rows to import the other rows."
    for line, value in rows.iloc[::row_count].itertuples(index=False):
        staging.context.reject_line(line, heading, f"{quote_value(value)} {cause}", "", row_count, related)
    return table[~is_invalid]
