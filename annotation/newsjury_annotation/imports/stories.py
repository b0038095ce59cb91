"""Store a stories table."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from django.db.models import Max, Min
from django.utils import timezone

from newsjury_annotation.imports.matching import load_matching_stories
from newsjury_annotation.imports.outcomes import add_outcomes
from newsjury_annotation.imports.preprocessing import preprocess_stories
from newsjury_annotation.imports.staging import Staging
from newsjury_annotation.imports.story_comparison import STORED_COLUMNS, StoryChanges, compare_stories
from newsjury_annotation.imports.time_zones import check_story_zones
from newsjury_annotation.models import Story
from newsjury_annotation.selectors.assignment import UNDATED_POSITION
from newsjury_annotation.services.import_locks import ImportLockedError
from newsjury_annotation.services.story_revisions import TEXT_FIELDS, revise_stories
from newsjury_ensemble import tables
from newsjury_ensemble.arrays import NO_TIME, to_micros
from newsjury_ensemble.durations import LABEL_TARGET, get_decision_time

_PLAIN_COLUMNS = ["headline", "text", "published_at", "symbol", "topics"]


def store_stories(staging: Staging, table: pd.DataFrame) -> None:
    """Store the new stories in `table`, correct the changed ones, and store their true labels as outcomes."""
    check_story_zones(staging, table)
    upload = staging.upload
    table, stored, changes = compare_stories(staging, table)
    new = table[~table.index.isin(stored.index)]
    upload.added, upload.corrected, upload.known = len(new), len(changes), len(stored) - len(changes)
    if len(new) or changes:
        upload.numbers = [name for name in table.columns if name.startswith("x_")]
        upload.metadata_columns = list(tables.get_metadata_columns(table.columns)) or None
    if changes:
        _correct_stories(staging, stored.loc[list(changes)].assign(id=table["id"]), changes)
    if len(new):
        preprocessed = new if staging.dry_run else preprocess_stories(staging, new)
        _insert_stories(staging, _build_story_rows(staging, preprocessed))
    is_changed = table.index.isin(new.index) | table.index.isin(list(changes))
    if relabelled_count := _store_true_labels(staging, table[~is_changed]):
        upload.corrected, upload.known = upload.corrected + relabelled_count, upload.known - relabelled_count
        staging.add_count_note("Stories that were already there and got a new true label", relabelled_count)
    _store_true_labels(staging, table[is_changed])


def store_story_ids(staging: Staging, keys: Sequence[str]) -> None:
    """Store a story without content for each unknown id in `keys`, for votes that are imported without stories."""
    ids = pd.Series(keys, dtype="str")
    ids = ids.drop(load_matching_stories(staging, ids, {"pk": "pk"}).index)
    staging.upload.added = len(ids)
    if len(ids):
        _insert_stories(staging, pd.DataFrame({"key": ids, "position": UNDATED_POSITION}))


def _insert_stories(staging: Staging, rows: pd.DataFrame) -> None:
    if staging.pending:
        rows = rows.assign(id=rows["key"], pk=staging.pending.allocate_story_ids(len(rows)))
        no_time = pd.Series(index=rows.index, dtype="datetime64[us, UTC]")
        blanks = {name: no_time if name.endswith("_at") else "" for name in STORED_COLUMNS if name not in rows}
        staging.add_pending("stories", rows.assign(**blanks).assign(zoneless=rows.get("zoneless", False)))
        return
    if staging.insert_rows(Story, rows, start=0.4) < len(rows):
        raise ImportLockedError("Another import has just brought stories with the same ids. Try again when it is done.")
    id_range = Story.objects.filter(upload=staging.upload).aggregate(first=Min("id"), last=Max("id"))
    staging.story_id_range = id_range["first"], id_range["last"]


def _correct_stories(staging: Staging, stored: pd.DataFrame, changes: StoryChanges) -> None:
    """Apply `changes` after the import commits. A story with a new text, time or symbol is preprocessed again."""
    corrected = stored.copy()
    for name in (*_PLAIN_COLUMNS, "received_at"):
        if values := {index: change[name] for index, change in changes.items() if name in change}:
            corrected.loc[list(values), name] = list(values.values())
    corrected["zoneless"] = [changes[index].get("zoneless", value) for index, value in stored["zoneless"].items()]
    has_new_text = np.array([bool(TEXT_FIELDS & change.keys()) for change in changes.values()])
    had_text = ((stored["headline"] != "") | (stored["text"] != "")).to_numpy()
    filled_count, edited_count = (has_new_text & ~had_text).sum(), (has_new_text & had_text).sum()
    staging.add_count_note("Stories that were known only by their id, and now have their text", filled_count)
    staging.add_count_note("Stories with a new text, whose earlier votes are marked", edited_count)
    if staging.dry_run:
        staging.add_pending("stories", corrected)
        return
    is_stale = [bool({*TEXT_FIELDS, "symbol", "published_at"} & change.keys()) for change in changes.values()]
    if any(is_stale):
        prepared = preprocess_stories(staging, corrected[is_stale])[["symbol", "roundup", "repeat_of"]]
        for index, values in zip(prepared.index, prepared.to_dict("records"), strict=True):
            changes[index].update({str(name): value for name, value in values.items()})
    changes_by_story = dict(zip(stored["pk"].tolist(), changes.values(), strict=True))
    staging.on_commit(revise_stories, staging.project, changes_by_story, staging.upload, staging.lock.send_heartbeat)


def _store_true_labels(staging: Staging, stories: pd.DataFrame) -> int:
    """Store the true labels of `stories` as outcomes, and return how many were new or changed."""
    if not len(labelled := stories.loc[stories["label"] != "", ["id", "label"]]):
        return 0
    null_times = pd.Series(index=labelled.index, dtype="datetime64[us, UTC]")
    values: dict[str, Any] = {"target": LABEL_TARGET, "return": np.nan, "known_at": null_times, "source": "upload"}
    values["pk"] = load_matching_stories(staging, labelled["id"], {"pk": "pk"})["pk"]
    return sum(add_outcomes(staging, labelled.rename(columns={"id": "story"}).assign(**values)))


def _build_story_rows(staging: Staging, stories: pd.DataFrame) -> pd.DataFrame:
    rows = stories.filter([*_PLAIN_COLUMNS, "received_at", "zoneless", "repeat_of", "roundup"])
    rows["key"] = stories["id"]
    if numeric := staging.upload.numbers:
        numbers = zip(*(stories[name].tolist() for name in numeric), strict=True)
        pairs = (zip(numeric, row, strict=True) for row in numbers)
        rows["numbers"] = [json.dumps({name: value for name, value in row if math.isfinite(value)}) for row in pairs]
    if columns := tables.get_metadata_columns(stories.columns):
        metadata = stories[list(columns.values())].set_axis(list(columns), axis="columns")
        rows["metadata"] = metadata.to_json(orient="records", lines=True, force_ascii=False).split("\n")[:-1]
    times = stories["published_at"]
    if staging.project.live:
        now, delay = timezone.now(), staging.project.settings.delay
        stated_arrivals = stories.get("received_at", pd.Series(index=stories.index, dtype=times.dtype))
        # An undated story that comes with its outcome, its votes or its arrival time is history.
        is_undecided = times.isna() & stated_arrivals.isna() & (stories["label"] == "") & (len(staging.uploads) == 1)
        is_current = (get_decision_time(times, delay) > now) | is_undecided | staging.arriving
        received_at = pd.Series(now, index=stories.index, dtype=times.dtype).where(is_current)
        decision_at = get_decision_time(times, delay, received_at).where(is_current)
        rows = rows.assign(received_at=received_at.fillna(stated_arrivals), decision_at=decision_at)
        if staging.arriving:
            rows = rows.drop(columns="zoneless", errors="ignore")
        times = rows["decision_at"]
        history_count = (~is_current).sum()
        staging.add_count_note("Stories past their decision time are training history, and get no votes", history_count)
    return rows.assign(position=np.where(to_micros(times) == NO_TIME, UNDATED_POSITION, to_micros(times)))
