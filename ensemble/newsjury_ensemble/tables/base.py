"""The state of one file read (`ReadContext`), and the file's unvalidated cells (`RawTable`)."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from newsjury_ensemble.exceptions import ErrorCode, InputError
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.tables import arrow, limits
from newsjury_ensemble.tables.arrow import TEXT, Cells, Indices, Mask

_REJECTED_NOTE = "Bad rows left out"
_MAX_LISTED_ERRORS = 20
_ROW_OVERHEAD_BYTES = 200
"""The memory that a validated row needs in addition to its cells."""
# The parts of a cause that differ between rows with the same error.
_ROW_VALUES = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\d[\d.,]*""")


@dataclass(frozen=True)
class Rejection:
    """An invalid row that was skipped."""

    line: int
    message: str


@dataclass
class RowError:
    """The rows that are invalid for one cause in one column."""

    message: str
    """The message for the first row."""
    related_fields: Sequence[str]
    row_count: int = 0


@dataclass
class ReadContext:
    """The options of one file read, and the notes and errors that it accumulates."""

    kind: str
    name: str
    settings: Settings
    unit: str = "line"
    is_preview: bool = False
    notes: list[str] = field(default_factory=list)
    rejected: list[Rejection] = field(default_factory=list)
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    is_pushed: bool = False
    """The rows come from a program or a feed, not from a file."""
    is_reread: bool = False
    """The source is a validated table that an earlier read returned."""
    defers_errors: bool = False
    """`reject_line` collects `row_errors` instead of raising. The caller must end with `raise_row_errors`."""
    row_errors: dict[tuple[str | None, str], RowError] = field(default_factory=dict)
    source_headings: dict[str, list[str]] = field(default_factory=dict)
    """For a column that was derived from others, the headings of those."""
    metadata_headings: set[str] = field(default_factory=set)
    omission_causes: dict[str, str] = field(default_factory=dict)
    """Why a column or a JSON list was left out, by heading."""
    unanswered_stories: list[Cells] = field(default_factory=list)
    """The story ids of blank outcomes, and of people's blank or void votes."""

    def get_source_headings(self, heading: str) -> list[str]:
        """Return `heading` and the headings that its column was derived from."""
        sources = [source for source in self.source_headings.get(heading, ()) if source != heading]
        return [heading, *(inner for source in sources for inner in (source, *self.source_headings.get(source, ())))]

    def add_note(self, message: str) -> None:
        """Add `message` to the notes, unless it is already there."""
        if message not in self.notes:
            self.notes.append(message)

    def summarize_rejections(self) -> None:
        """Sort the rejections by line, and summarize them in one note."""
        self.rejected[:] = sorted(dict.fromkeys(self.rejected), key=lambda rejection: rejection.line)
        self.notes[:] = [note for note in self.notes if not note.startswith(_REJECTED_NOTE)]
        if self.rejected:
            self.add_note(f"{_REJECTED_NOTE}: {len(self.rejected):,}. The first: {self.rejected[0].message}")

    def create_error(
        self, cause: str, setting: str | None = None, options: Sequence[str] = (), related: Sequence[str] = ()
    ) -> InputError:
        """Return an error about the file, which one of the `options` of `setting`, or a `related` setting, resolves."""
        code: ErrorCode = "option_required" if setting else "invalid"
        return InputError(f"{self.name}: {cause}", field=setting, code=code, options=options, related_fields=related)

    def create_line_error(self, line: int, cause: str, related: Sequence[str] = ()) -> InputError:
        """Return an error about `line` that cannot be skipped, and that a `related` setting may resolve."""
        return InputError(f"{self.format_location(line)}: {cause}", related_fields=related)

    def format_location(self, line: int, column: str | None = None, part: str = "") -> str:
        """Return the file name, archive `part`, `line` and `column` as the prefix of a message."""
        file = f"{self.name}/{part}" if part else self.name
        return f"{file}, {self.unit} {line}" + (f", column {quote_value(column)}" if column else "")

    def reject_line(
        self, line: int, column: str | None, cause: str, part: str = "", row_count: int = 1, related: Sequence[str] = ()
    ) -> None:
        """Record `line` as invalid: as an error, or with `skip_bad_rows` as a rejection.

        Without `skip_bad_rows`, one call may represent `row_count` rows with the same `cause`.
        """
        message = f"{self.format_location(line, column, part)}: {cause}"
        if not self.settings.skip_bad_rows:
            row_error = self.row_errors.setdefault((column, _ROW_VALUES.sub("", cause)), RowError(message, related))
            row_error.row_count += row_count
            is_over_limit = row_error.row_count > limits.MAX_BAD_ROWS or len(self.row_errors) > limits.MAX_COLUMNS
            if is_over_limit or not self.defers_errors:
                self.raise_row_errors()
            return
        if len(self.rejected) >= limits.MAX_BAD_ROWS:
            raise InputError(f"{message} Over {limits.MAX_BAD_ROWS:,} rows are bad, which is too many to skip.")
        self.rejected.append(Rejection(line, message))

    def raise_row_errors(self, fatal_error: InputError | None = None) -> None:
        """Raise one `InputError` with a line for each cause of invalid rows, followed by any `fatal_error`."""
        row_errors = list(self.row_errors.values())
        self.row_errors.clear()
        if not row_errors:
            return
        lines = [
            error.message + (f" In all, {error.row_count:,} rows have this fault." if error.row_count > 1 else "")
            for error in row_errors[:_MAX_LISTED_ERRORS]
        ]
        if len(row_errors) > _MAX_LISTED_ERRORS:
            lines.append(f"Further kinds of fault: {len(row_errors) - _MAX_LISTED_ERRORS:,}.")
        related = [name for row_error in row_errors for name in row_error.related_fields]
        if not (fatal_error and fatal_error.field):
            related.append("skip_bad_rows")
        if fatal_error:
            raise fatal_error.prepend_message("\n".join(lines), related) from None
        raise InputError("\n".join(lines), code="invalid_rows", related_fields=related)


def quote_value(text: str) -> str:
    """Return the `repr` of `text`, truncated to 60 characters."""
    return repr(text if len(text) <= 60 else text[:60] + "…")


def quote_values(names: Sequence[str]) -> str:
    """Return the first 25 of `names`, quoted and comma-separated."""
    return ", ".join(quote_value(name) for name in names[:25]) + (", …" if len(names) > 25 else "")


@dataclass
class RawTable:
    """A file's columns before validation, with each row's line number and the mapping of fields to headings."""

    context: ReadContext
    header: list[str]
    columns: dict[str, Cells]
    """By heading. A format may leave out the columns that the table has no use for."""
    lines: Indices
    fields: dict[str, str] = field(default_factory=dict)
    """The heading that holds each recognised field."""
    separator: str = ""
    hidden: set[str] = field(default_factory=set)
    """Headings that are not to be recognised, such as a labelling tool's own id."""
    parts: Cells | None = None
    """Each row's file in an archive, or sheet in a workbook."""
    layout_name: str = ""
    """The vendor or tool whose layout an adapter has recognised."""
    stamped: Literal["start", "end"] | None = None
    """Which end of a bar that layout stamps."""
    utc_headings: set[str] = field(default_factory=set)
    """The columns whose times that layout gives in UTC, without saying so."""
    is_voided: Mask | None = None
    """Rows whose vote does not count, though their story does."""
    is_dropped: Mask = field(init=False)

    def __post_init__(self) -> None:
        self.is_dropped = np.zeros(len(self.lines), dtype=bool)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def settings(self) -> Settings:
        return self.context.settings

    def get_column_text(self, heading: str) -> Cells:
        """Return the column `heading` as text."""
        return arrow.as_text(self.columns[heading])

    def get_heading(self, name: str) -> str:
        """Return the heading of the field `name`, or `name` if no column holds it."""
        return self.fields.get(name, name)

    def get_cells(self, name: str) -> Cells:
        """Return the field `name` with the format's own type, or blanks if no column holds it."""
        return self.columns[self.fields[name]] if name in self.fields else arrow.repeat_text("", len(self))

    def read_text(self, name: str, max_length: int = limits.MAX_NAME_LENGTH) -> Cells:
        """Return the field `name` as text, and reject values longer than `max_length` characters."""
        cells = arrow.as_text(self.get_cells(name))
        if max_length <= limits.MAX_NAME_LENGTH and not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
            # macOS writes é as two code points, and names must match on every platform.
            names, codes = arrow.factorize(cells)
            cells = arrow.to_text_array(unicodedata.normalize("NFC", name) for name in names).take(codes)
        if (pc.max(pc.binary_length(cells)).as_py() or 0) > max_length:
            is_too_long = arrow.to_mask(pc.greater(pc.utf8_length(cells), max_length))
            self.reject_rows(is_too_long, name, f"is longer than the limit of {max_length:,} characters.")
        return cells

    def read_ids(self, name: str) -> Cells:
        """Return the field `name` as text, and reject ids that lost digits in a spreadsheet or a float."""
        cells = self.read_text(name)
        if pa.types.is_floating(self.get_cells(name).type):
            is_rounded = pc.fill_null(pc.greater_equal(pc.abs(self.get_cells(name)), 1e15), False)
        else:
            is_rounded = pc.match_substring_regex(cells, r"^\d([.,]\d+)?[eE]\+\d\d$")
        self.reject_rows(arrow.to_mask(is_rounded), name, "has lost digits as a number. Save the column as text.")
        return cells

    def read_required(self, name: str) -> Cells:
        """Return `read_ids(name)`, and reject blank values."""
        cells = self.read_ids(name)
        self.reject_rows(arrow.is_blank(cells), name, lambda _: f"the {name} is missing.")
        return cells

    def mask_rows(self, rows: Indices) -> Mask:
        """Return a mask that is true at the indices `rows`."""
        return np.bincount(rows, minlength=len(self)) > 0

    def get_part(self, row: int) -> str:
        """Return the archive member or worksheet that holds `row`, or an empty string."""
        return "" if self.parts is None else str(self.parts[row].as_py())

    def quote_cell(self, name: str, row: int) -> str:
        """Return the value of the field `name` in `row`, quoted for a message."""
        return quote_value(arrow.as_text(self.get_cells(name).slice(row, 1))[0].as_py())

    def reject_rows(self, is_invalid: Mask, name: str, cause: str | Callable[[int], str], *related: str) -> None:
        """Reject the `is_invalid` rows, which a `related` setting may make valid.

        A string `cause` follows the value of the field `name`. A callable returns the cause for a row index.
        """
        rows = np.flatnonzero(is_invalid & ~self.is_dropped)
        row_count = 1 if self.context.settings.skip_bad_rows else len(rows)
        for row in (rows if self.context.settings.skip_bad_rows else rows[:1]).tolist():
            reason = f"{self.quote_cell(name, row)} {cause}" if isinstance(cause, str) else cause(row)
            line, part = int(self.lines[row]), self.get_part(row)
            self.context.reject_line(line, self.get_heading(name), reason, part, row_count, related)
        self.is_dropped |= is_invalid

    def require_option(
        self, is_ambiguous: Mask, name: str, cause: str, setting: str, options: Sequence[str] = (), *related: str
    ) -> None:
        """Raise an error that asks for `setting` if a row `is_ambiguous`. Skipping such rows would lose valid data."""
        for row in np.flatnonzero(is_ambiguous & ~self.is_dropped)[:1].tolist():
            location = self.context.format_location(int(self.lines[row]), self.get_heading(name), self.get_part(row))
            message = f"{location}: {self.quote_cell(name, row)} {cause}"
            raise InputError(message, field=setting, code="option_required", options=options, related_fields=related)

    def drop_rows(self, is_selected: Mask, description: str) -> None:
        """Drop the `is_selected` rows, and note their count with `description`."""
        if count := int((is_selected & ~self.is_dropped).sum()):
            self.context.add_note(f"Left out {count:,} {'row' if count == 1 else 'rows'} {description}.")
        self.is_dropped |= is_selected

    def take(self, rows: Indices) -> "RawTable":
        """Return a table of the rows at the indices `rows`."""
        columns = {heading: cells.take(rows) for heading, cells in self.columns.items()}
        parts = None if self.parts is None else self.parts.take(rows)
        subset = replace(self, columns=columns, lines=self.lines[rows], fields=dict(self.fields), parts=parts)
        subset.is_voided = None if self.is_voided is None else self.is_voided[rows]
        subset.is_dropped = self.is_dropped[rows]
        return subset

    def repeat_rows(self, counts: Indices, item_name: str) -> "RawTable":
        """Return a table with each row repeated `counts` times: once per symbol, vote or other `item_name`."""
        row_bytes = np.full(len(self), _ROW_OVERHEAD_BYTES)
        for cells in self.columns.values():
            row_bytes += pc.binary_length(cells).to_numpy() + 8 if arrow.is_text(cells) else 8
        self.check_expansion(int(row_bytes @ np.maximum(counts - 1, 0)), item_name, int(row_bytes.sum()))
        return self.take(np.repeat(np.arange(len(self)), counts))

    def check_expansion(self, added_bytes: int, item_name: str, original_bytes: int = 0) -> None:
        """Raise if copies of rows would take `added_bytes` and that is over the limit."""
        limit = max(limits.MAX_EXPANSION_BYTES, limits.MAX_EXPANSION_RATIO * original_bytes)
        if added_bytes > (limit := min(limit, limits.MAX_UNPACKED_BYTES)):
            raise self.context.create_error(
                f"a copy of each row for each {item_name} would add {added_bytes // 1024**2:,} MB, which is over the "
                f"limit of {limit // 1024**2:,} MB. Split the file, or shorten its texts or lists."
            )

    def derive_column(self, heading: str, cells: Cells, source_headings: Sequence[str]) -> None:
        """Add or replace a column that was computed from the file's `source_headings`."""
        self.columns[heading] = cells
        self.header = list(dict.fromkeys([*self.header, heading]))
        self.context.source_headings[heading] = list(source_headings)

    def with_fields(self, fields: dict[str, str]) -> "RawTable":
        """Return a shallow copy that reads the same rows with other `fields`."""
        other = replace(self, columns=dict(self.columns), fields=fields)
        other.is_dropped = self.is_dropped.copy()
        return other

    def set_field(self, name: str, cells: Cells, heading: str | None = None) -> None:
        """Set the field `name` to computed `cells`, stored under `heading` or the field's current heading."""
        self.fields[name] = heading or self.get_heading(name)
        self.columns[self.fields[name]] = cells

    def to_frame(self, columns: dict[str, Any], order: Indices | None = None) -> pd.DataFrame:
        """Return a frame of `columns` plus `line`, without dropped rows, optionally in the row `order`."""
        rows = np.flatnonzero(~self.is_dropped) if order is None else order[~self.is_dropped[order]]
        keeps_all_rows = len(rows) == len(self) and bool((rows[1:] > rows[:-1]).all())
        arrays: dict[str, Any] = {}
        for name, values in {**columns, "line": self.lines.astype(np.int64, copy=False)}.items():
            values = values if keeps_all_rows else values.take(rows)
            arrow.release_memory()
            if not isinstance(values, np.ndarray):
                arrays[name] = pd.array(values.cast(TEXT), dtype="str")
            else:
                arrays[name] = pd.DatetimeIndex(values).tz_localize("UTC") if values.dtype.kind == "M" else values
        return pd.DataFrame(arrays, copy=False)


def concatenate_tables(context: ReadContext, raw_tables: Sequence[RawTable]) -> RawTable:
    """Concatenate the rows of `raw_tables`. A column that one lacks is blank in its rows."""
    if len(raw_tables) == 1:
        return replace(raw_tables[0], context=context)
    columns = {}
    for heading in list(dict.fromkeys(heading for table in raw_tables for heading in table.columns)):
        chunks = [table.columns.pop(heading, arrow.repeat_text("", len(table))) for table in raw_tables]
        columns[heading] = arrow.concatenate_cells(chunks)
    header = list(dict.fromkeys(heading for table in raw_tables for heading in table.header))
    lines = np.concatenate([np.zeros(0, dtype=np.int64), *(table.lines for table in raw_tables)])
    separator = max((table.separator for table in raw_tables), default="")
    return RawTable(context, header, columns, lines, separator=separator)


def concatenate_parts(context: ReadContext, parts: dict[str, RawTable]) -> RawTable:
    """Concatenate the archive members or worksheets in `parts`, and record each row's part."""
    table = concatenate_tables(context, list(parts.values()))
    part_indices = np.repeat(np.arange(len(parts)), [len(part) for part in parts.values()])
    table.parts = arrow.to_text_array(parts).take(part_indices)
    return table


def deduplicate_header(header: Sequence[str]) -> list[str]:
    """Return `header` with unique names: blank headings are named by position, and duplicates are numbered."""
    counts: dict[str, int] = {}
    names = []
    for position, heading in enumerate(header, 1):
        name = " ".join(re.sub("[\ufeff\0]", "", heading).split()) or f"Unnamed: {position}"
        counts[name] = counts.get(name, 0) + 1
        names.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return names
