"""Read a file or frame into validated tables."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.progress import Progress, null_progress
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.tables.arrow import Cells, as_text, is_blank, is_in, to_text_array
from newsjury_ensemble.tables.base import RawTable, ReadContext, Rejection, quote_value
from newsjury_ensemble.tables.column_usage import ColumnUse, get_column_usage, note_unused_columns
from newsjury_ensemble.tables.columns import FIELDS, KINDS, normalize_heading
from newsjury_ensemble.tables.formats import Source, load_table
from newsjury_ensemble.tables.layout import Layout
from newsjury_ensemble.tables.outcomes import clean_outcomes
from newsjury_ensemble.tables.prices import clean_prices
from newsjury_ensemble.tables.reshape import is_program_heading
from newsjury_ensemble.tables.stories import clean_companies, clean_stories
from newsjury_ensemble.tables.votes import clean_votes

_CLEANERS: dict[str, Callable[[RawTable], pd.DataFrame]] = {
    "stories": clean_stories,
    "votes": clean_votes,
    "prices": clean_prices,
    "outcomes": clean_outcomes,
    "companies": clean_companies,
}
_StoryIds = Collection[str]
UNKNOWN_STORY = "is not the id of a story. Import the stories first, or correct the id."


@dataclass(frozen=True)
class ReadResult:
    """The validated tables of one file, with notes and skipped rows."""

    tables: dict[str, pd.DataFrame]
    """The requested table, and any other that the file contains. Stories come before their votes."""
    notes: list[str]
    rejected: list[Rejection]
    """With `skip_bad_rows`, the rows left out, in file order."""
    columns: list[ColumnUse] = field(default_factory=list)
    """How each column of the file was handled."""
    unanswered_stories: list[Cells] = field(default_factory=list)
    """The story ids of blank outcomes, and of people's blank or void votes."""


@dataclass(frozen=True)
class Preview:
    """The first rows of a file, and the inferred mapping of fields to columns."""

    header: list[str]
    rows: list[list[str]]
    total: int
    """The number of rows in the file."""
    fields: dict[str, str]
    """Every field that may be chosen, with its heading or "". `Settings.columns` takes changes as FIELD=HEADING."""
    voters: list[str]
    """The columns that each hold one voter's votes. `Settings.voter_columns` takes changes."""
    missing: list[tuple[str, ...]]
    """Groups of fields, one of which must still be chosen."""


def read(kind: str, source: Source, settings: Settings, *, name: str | None = None) -> pd.DataFrame:
    """Return the validated table of `kind` in `source`. Raises `InputError` with the file, line, column and cause."""
    return read_all(kind, source, settings, name=name).tables[kind]


def read_all(
    kind: str,
    source: Source,
    settings: Settings,
    *,
    name: str | None = None,
    story_ids: Collection[str] | None = None,
    progress: Progress = null_progress,
    now: datetime | None = None,
    is_pushed: bool = False,
) -> ReadResult:
    """Read `source` (a path, binary file or frame) as a table of `kind`, with any other table that it contains.

    A votes file may contain stories, and a stories file votes in its `voter_columns`. `name` is the file name in
    messages. With `story_ids`, a vote or outcome for a story that is neither there nor in the file is invalid. `now`
    replaces the system time, which no price may postdate. `is_pushed` rows come from a program or a feed.
    """
    context = _create_context(kind, source, settings, name)
    context.now, context.is_pushed, context.defers_errors = now or context.now, is_pushed, True
    try:
        result = _read_tables(context, source, story_ids, progress)
    except InputError as error:
        context.raise_row_errors(error)
        raise
    context.raise_row_errors()
    return result


def _read_tables(context: ReadContext, source: Source, story_ids: _StoryIds | None, progress: Progress) -> ReadResult:
    progress(0, "Opening the file")
    kind, loaded = context.kind, load_table(context, source)
    header = list(loaded.header)
    raw_tables = sorted(Layout(loaded).split_tables(), key=lambda pair: KINDS.index(pair[0]))
    del loaded
    parts: dict[str, list[pd.DataFrame]] = {}
    headings = {}
    for index, (table_kind, raw_table) in enumerate(raw_tables):
        progress(0.4 + 0.6 * index / len(raw_tables), f"Checking the {table_kind}")
        if table_kind == "votes" and raw_table.is_voided is not None:
            raw_table.is_dropped |= raw_table.is_voided
        if "story" in raw_table.fields:
            _check_stories(raw_table, story_ids, raw_tables[0][1] if "stories" in parts else None)
        parts.setdefault(table_kind, []).append(_CLEANERS[table_kind](raw_table))
        headings[table_kind] = raw_table.get_heading("story")
    tables = {table_kind: _concatenate_frames(frames) for table_kind, frames in parts.items()}
    columns = get_column_usage(context, header, (raw_table for _, raw_table in raw_tables))
    if not context.is_reread:
        note_unused_columns(context, columns)
    context.summarize_rejections()
    if context.rejected and tables[kind].empty:
        raise InputError(f"{context.rejected[0].message} No row of the file could be read.")
    for table_kind, frame in tables.items():
        frame.attrs.update(name=context.name, notes=context.notes if table_kind == kind else [], unit=context.unit)
        frame.attrs["story_column"] = headings[table_kind]
    return ReadResult(tables, context.notes, context.rejected, columns, context.unanswered_stories)


def _create_context(kind: str, source: Source, settings: Settings, name: str | None) -> ReadContext:
    if kind not in KINDS:
        raise InputError(f"{kind!r} is not a kind of table. Use one of: {', '.join(KINDS)}.")
    source_name = source.attrs.get("name") if isinstance(source, pd.DataFrame) else getattr(source, "name", source)
    default_name = Path(source_name).name if isinstance(source_name, str | os.PathLike) else kind
    return ReadContext(kind, name or default_name, settings)


def _check_stories(table: RawTable, story_ids: Collection[str] | None, file_stories: RawTable | None) -> None:
    stories = as_text(table.get_cells("story"))
    is_known = np.zeros(len(table), dtype=bool)
    if file_stories is not None:
        ids = file_stories.get_cells("id")
        is_known = is_in(stories, ids.filter(~file_stories.is_dropped))
        is_orphaned = is_in(stories, ids.filter(file_stories.is_dropped)) & ~is_known
        table.drop_rows(is_orphaned, "of votes on a story that was left out")
    if story_ids is not None:
        table.reject_rows(~is_known & ~is_blank(stories) & ~is_in(stories, story_ids), "story", UNKNOWN_STORY)


def _concatenate_frames(frames: list[pd.DataFrame]) -> pd.DataFrame:
    return frames[0] if len(frames) == 1 else pd.concat(frames).sort_values("line", kind="stable", ignore_index=True)


def preview(kind: str, source: Source, settings: Settings, *, name: str | None = None, row_count: int = 10) -> Preview:
    """Return the first `row_count` rows of `source`, and its column mapping as a table of `kind`.

    No row is validated. `name` is the file name in messages.
    """
    context = _create_context(kind, source, settings.with_overrides(skip_bad_rows=True), name)
    context.is_preview = True
    layout = Layout(load_table(context, source))
    table = layout.table
    fields = {key: table.fields.get(key, "") for key in FIELDS[kind]}
    if kind == "votes":
        fields |= {key: layout.story_fields.get(key, "") for key in FIELDS["stories"] if key not in fields}
        del fields["id"], fields["received_at"]
    cells = [pc.utf8_slice_codeunits(as_text(table.columns[heading][:row_count]), 0, 300) for heading in table.header]
    rows = [list(row) for row in zip(*(column.to_pylist() for column in cells), strict=True)]
    fields = {key: heading if heading in table.header else "" for key, heading in fields.items()}
    return Preview(table.header, rows, len(table), fields, list(layout.voters.values()), layout.find_missing_fields())


def guess_kind(source: Source, settings: Settings, *, name: str) -> str:
    """Return the kind of table in `source`: one that `name` mentions if it fits, else the first that fits."""
    # Votes often come with their stories' text, and stories with a price or a label.
    kinds = ["votes", "stories", "prices", "outcomes", "companies"]
    named_kinds = [kind for kind in kinds if kind.removesuffix("s") in name.lower()]
    for kind in dict.fromkeys([*named_kinds, *kinds]):
        with suppress(InputError):
            file_preview = preview(kind, source, settings, name=name)
            # News often comes with a vendor's scores, which are votes only on request.
            is_vendor_sentiment = file_preview.voters and all(map(is_program_heading, file_preview.voters))
            # A forum's posts have a user and a score too.
            is_scored_post = kind == "votes" and _has_only_scores(file_preview) and _has_story_text(file_preview)
            if (
                kind == "votes"
                and (is_vendor_sentiment or is_scored_post)
                and kind not in named_kinds
                and not settings.voter_columns
            ):
                continue
            if not file_preview.missing and (kind != "stories" or kind in named_kinds or _has_story_text(file_preview)):
                return kind
    return named_kinds[0] if named_kinds else "stories"


def _has_only_scores(file_preview: Preview) -> bool:
    """Return whether the votes of `file_preview` come with texts, and only from `score`."""
    fields = file_preview.fields
    has_text = fields["headline"] or fields["text"]
    return bool(has_text and fields["score"] and not (fields["label"] or fields["probability"]))


def _has_story_text(file_preview: Preview) -> bool:
    """A column headed `story` or `question` may hold ids instead."""
    heading = file_preview.fields["headline"] or file_preview.fields["text"]
    cells = (row[file_preview.header.index(heading)] for row in file_preview.rows)
    return normalize_heading(heading) not in FIELDS["outcomes"]["story"] or any(" " in cell for cell in cells)


def create_empty_table(kind: str) -> pd.DataFrame:
    """Return a validated table of `kind` without rows."""
    return read(kind, pd.DataFrame(), Settings())


def check_references(frame: pd.DataFrame, story_ids: "Collection[str] | pd.Series[str]") -> None:
    """Raise if `frame` has votes or outcomes for stories that are not in `story_ids`."""
    stories = to_text_array(frame["story"])
    unknown_rows = np.flatnonzero(~is_in(stories, story_ids))
    if len(unknown_rows):
        context = ReadContext("", frame.attrs.get("name", "the table"), Settings(), frame.attrs.get("unit", "line"))
        line = frame["line"].iloc[unknown_rows[0]] if "line" in frame else unknown_rows[0] + 1
        total_note = f" In all, {len(unknown_rows):,} rows name unknown stories." if len(unknown_rows) > 1 else ""
        cause = f"{quote_value(stories[unknown_rows[0]].as_py())} {UNKNOWN_STORY}{total_note}"
        context.reject_line(line, frame.attrs.get("story_column", "story"), cause)
