"""Checks that ask for an option where guessing an unrecognised layout could change a result."""

import re

import numpy as np
import pyarrow.compute as pc

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.tables.arrow import Cells, as_text, is_blank, match_regex
from newsjury_ensemble.tables.base import RawTable, quote_value, quote_values
from newsjury_ensemble.tables.columns import FIELDS, get_overrides, infer_fields, normalize_heading
from newsjury_ensemble.tables.labels import contains_labels
from newsjury_ensemble.tables.metadata import METADATA_PREFIX

_TIME_FIELDS = {"stories": "published_at", "outcomes": "known_at"}
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?i)^(?:[a-z]{3,9},? )?(?:(?:19|20)\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d|"
    rf"(?:19|20)\d{{6}}T\d{{4}}|\d\d?[ -]{_MONTH}[ -]\d\d|{_MONTH}\.? \d\d?,? \d\d).{{0,32}}$"
)
_TIME_HEADING = re.compile(r"(?i)time|date|utc|epoch|unix|created|published")
_NUMERIC_TIME = r"^(?:1\d{9}(?:\d{3})?|(?:19|20)\d{6}(?:\d{6})?)(?:\.\d+)?$"
_SAMPLE_SIZE = 100


def check_unused_columns(table: RawTable) -> None:
    """Raise if an unused column of `table` may be the correct one for a field."""
    if table.context.is_reread or table.layout_name:
        return
    excluded = {*table.fields.values(), *table.hidden}
    unused = [name for name in table.columns if name not in excluded and not name.startswith(METADATA_PREFIX)]
    _check_unused_times(table, unused)
    if table.context.kind == "votes" and "voter" in table.fields:
        _check_row_id(table, unused)
        _check_second_label(table, unused)


def _create_choice_error(table: RawTable, cause: str, name: str, headings: list[str]) -> InputError:
    choices = [f"{table.context.kind}.{name}={heading}" for heading in headings]
    commands = " or ".join(f"--columns {quote_value(choice)}" for choice in choices)
    return table.context.create_error(f"{cause} Set {commands}.", "columns", choices)


def _check_unused_times(table: RawTable, unused: list[str]) -> None:
    context, name = table.context, _TIME_FIELDS.get(table.context.kind)
    if name is None or name in table.fields or name in get_overrides(context, context.kind) or context.is_pushed:
        return
    for heading in unused:
        # An outcomes file may repeat the columns of its stories.
        key = normalize_heading(heading)
        is_other_field = key == "closesat" or (context.kind == "outcomes" and key in FIELDS["stories"]["published_at"])
        if not is_other_field and _contains_times(heading, table.columns[heading]):
            cause = f"the column {quote_value(heading)} holds times. Is it {name}, or is there no such column?"
            raise _create_choice_error(table, cause, name, [heading, ""])


def _contains_times(heading: str, cells: Cells) -> bool:
    cells = as_text(cells[: 10 * _SAMPLE_SIZE])
    sample = cells.take(np.flatnonzero(~is_blank(cells))[:_SAMPLE_SIZE])
    is_time = match_regex(sample, f"{_DATE}|{_NUMERIC_TIME}" if _TIME_HEADING.search(heading) else _DATE)
    return bool(len(sample)) and bool(is_time.mean() >= 0.9)


def _check_row_id(table: RawTable, unused: list[str]) -> None:
    """Raise if `id` is unique while another column shows that stories repeat: it may identify the vote."""
    heading = table.fields.get("story", "")
    if normalize_heading(heading) != "id" or "story" in get_overrides(table.context, "votes"):
        return
    if len(pc.unique(table.columns[heading])) < len(table) or len(pc.unique(table.get_cells("voter"))) < 2:
        return
    story_fields = infer_fields(table.context, "stories", unused)
    text_headings = [column for name, column in story_fields.items() if name in ("text", "headline")]
    id_headings = [column for column in unused if re.search(r"(?i:[\W_]id)$|[a-z]I[Dd]$", column)]
    for column in id_headings + text_headings:
        # A few stories may share a text by chance. With several votes each, most rows do.
        if 1 < len(pc.unique(table.columns[column])) <= 0.75 * len(table):
            cause = f"{quote_value(heading)} is unique, but {quote_value(column)} repeats. Which identifies the story?"
            raise _create_choice_error(table, cause, "story", [column if column in id_headings else "", heading])


def _check_second_label(table: RawTable, unused: list[str]) -> None:
    heading = table.fields.get("label")
    if heading is None or normalize_heading(heading) == "label" or "label" in get_overrides(table.context, "votes"):
        return
    candidates = [column for column in unused if normalize_heading(column) in FIELDS["votes"]["label"]]
    if candidates := [column for column in candidates if contains_labels(table, column)]:
        cause = f"each of {quote_values([heading, *candidates])} may hold the votes."
        raise _create_choice_error(table, cause, "label", [heading, *candidates])


def check_header(table: RawTable) -> None:
    """For a `table` that lacks a required column: raise if its header looks like data, and suggest positions."""
    context = table.context
    if not table.separator or any(name != "label" for name in table.fields):
        return
    is_data = [bool(re.match(r"[\d.,:/ -]{4,}", heading)) or len(heading.split()) > 4 for heading in table.header]
    if not any(is_data):
        return
    examples = {"votes": "story=1,voter=2,label=3", "prices": "timestamp=1,close=5", "outcomes": "story=1,label=2"}
    example = examples.get(context.kind, "symbol=1,name=2")
    if context.kind == "stories":
        text_index = int(np.argmax([len(heading) for heading in table.header]))
        label_numbers = [number for number, heading in enumerate(table.header, 1) if contains_labels(table, heading)]
        example = f"text={text_index + 1}" + "".join(f",label={number}" for number in label_numbers[:1])
    raise context.create_error(
        f"the file seems to have no header: it starts with {quote_values(table.header[:3])}. "
        f"Add a header row, or give the columns' positions from 1, as in --columns {example}.",
        "columns",
    )
