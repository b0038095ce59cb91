"""Compare a file's stories with the stored stories of the same ids."""

import json
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from newsjury_annotation.imports.matching import is_equal, load_matching_stories, reject_rows
from newsjury_annotation.imports.staging import Staging
from newsjury_ensemble import tables
from newsjury_ensemble.arrays import Flags

FIELD_TITLES = {
    "headline": "headline",
    "text": "text",
    "published_at": "time",
    "symbol": "symbol",
    "topics": "list of topics",
    "received_at": "arrival time",
}
STORED_COLUMNS = [*FIELD_TITLES, "numbers", "metadata", "decision_at", "withdrawn_at", "zoneless", "pk"]
StoryChanges = dict[Any, dict[str, Any]]
"""New field values by the index of the file's row."""


def compare_stories(staging: Staging, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame, StoryChanges]:
    """Return the accepted rows, the stored stories of those that have one, and the changes to make to these.

    A blank cell changes nothing. Without `replace`, a row may only fill in a story that is stored as an id alone, or
    add metadata, and any other difference rejects it.
    """
    stored = load_matching_stories(staging, table["id"], {name: name for name in STORED_COLUMNS})
    if stored.empty:
        return table, stored, {}
    rows, changes = table.loc[stored.index], StoryChanges()
    is_id_only = ((stored["headline"] == "") & (stored["text"] == "") & stored["published_at"].isna()).to_numpy()
    # A labelling tool's export has only the fields that it displayed, plus its own columns.
    is_tool_export = staging.context.kind == "votes" and not staging.replace
    conflicts: dict[tuple[str, str], Flags] = {}
    for name in [name for name in FIELD_TITLES if name in rows]:
        differs = _find_differences(name, rows[name], stored)
        if is_tool_export and name in ("symbol", "topics"):
            differs &= (stored[name] != "").to_numpy() | is_id_only
        conflicts[name, FIELD_TITLES[name]] = differs & ~is_id_only
        for index, value in rows.loc[differs, name].items():
            changes.setdefault(index, {})[name] = value
    is_zoneless = rows["zoneless"] if "zoneless" in rows else pd.Series(False, index=rows.index)
    has_new_time = rows["published_at"].notna() & (rows["published_at"] != stored["published_at"])
    is_confirmed = rows["published_at"].notna() & ~is_zoneless
    for index in rows.index[(has_new_time | is_confirmed) & (is_zoneless != stored["zoneless"])]:
        changes.setdefault(index, {})["zoneless"] = bool(is_zoneless[index])
    comparable = is_id_only | (not is_tool_export)
    numeric_columns = {name: name for name in rows.columns if name.startswith("x_")}
    for name, columns in {"numbers": numeric_columns, "metadata": tables.get_metadata_columns(rows.columns)}.items():
        if columns:
            values = rows.loc[comparable, list(columns.values())].set_axis(list(columns), axis="columns")
            for key, indexes in _merge_json_field(name, values, stored[name], changes).items():
                conflicts[name, f"value of {key!r}"] = rows.index.isin(indexes) & ~is_id_only
    for index in stored.index[stored["withdrawn_at"].notna()]:
        changes.setdefault(index, {}).update(excluded=False, withdrawn_at=None)
    if not staging.replace:
        # An undone import left these stories behind, so they are expected to come again with corrections.
        is_current = stored["withdrawn_at"].isna().to_numpy()
        for (name, title), differs in conflicts.items():
            differs = differs & (is_current | (name in ("headline", "text")))
            table = _reject_conflicts(staging, table, stored.index[differs], name, title)
    stored = stored[stored.index.isin(table.index)]
    return table, stored, {index: changes[index] for index in stored.index[stored.index.isin(list(changes))]}


def _find_differences(name: str, values: "pd.Series[Any]", stored: pd.DataFrame) -> Flags:
    agrees = is_equal(values, stored[name]) | values.isna().to_numpy()
    if name == "received_at":
        # The arrival of a live story was observed here, so no file corrects it.
        agrees |= stored["decision_at"].notna().to_numpy()
    elif name != "published_at":
        agrees |= (values == "").to_numpy()
    if name == "text":
        # A labelling tool may call the headline the text.
        agrees |= is_equal(values, stored["headline"])
    return ~agrees


def _merge_json_field(
    name: str, values: pd.DataFrame, stored: "pd.Series[str]", changes: StoryChanges
) -> dict[str, list[Any]]:
    """Record in `changes` the stored objects updated with `values`, and return the conflicting rows by key."""
    conflicts = defaultdict(list)
    rows = zip(values.index, values.to_numpy(object).tolist(), stored[values.index].fillna(""), strict=True)
    for index, cells, json_object in rows:
        previous = json.loads(json_object or "{}")
        changed = {
            key: cell
            for key, cell in zip(values.columns, cells, strict=True)
            if cell != previous.get(key) and (np.isfinite(cell) if name == "numbers" else cell)
        }
        if changed:
            changes.setdefault(index, {})[name] = previous | changed
        for key in changed:
            # A new number changes what models learn, and new metadata does not.
            if name == "numbers" or previous.get(key):
                conflicts[key].append(index)
    return conflicts


def _reject_conflicts(
    staging: Staging, table: pd.DataFrame, indexes: "pd.Index[int]", name: str, title: str
) -> pd.DataFrame:
    if indexes.empty:
        return table
    cause = f"is the id of a story in the project that has another {title}. Set --replace to correct the stored story."
    if len(staging.uploads) == 1:
        return reject_rows(staging, table, table.index.isin(indexes), "id", cause, "replace")
    if name in FIELD_TITLES:
        cause += f" To keep the stored one, set --columns stories.{name}="
    if staging.context.settings.skip_bad_rows:
        # The votes on it must not be skipped along with it, nor be counted for another text than was read.
        line, key = table["line"][indexes[0]], table["id"][indexes[0]]
        raise staging.context.create_line_error(line, f"{key!r} {cause}", ["replace", "columns"])
    return reject_rows(staging, table, table.index.isin(indexes), "id", cause, "replace", "columns")
