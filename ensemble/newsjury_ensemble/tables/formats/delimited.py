"""Read CSV with any common separator and Financial PhraseBank's `sentence@label` lines, and write CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from newsjury_ensemble.tables import limits
from newsjury_ensemble.tables.arrow import TEXT, Cells, clean_text, join_text, to_text_array
from newsjury_ensemble.tables.base import RawTable, ReadContext
from newsjury_ensemble.tables.cells import to_export_cells
from newsjury_ensemble.tables.columns import REQUIRED_FIELDS, infer_fields
from newsjury_ensemble.tables.formats import grid
from newsjury_ensemble.tables.formats.compression import wrap_as_array

_SEPARATORS = (",", ";", "\t", "|")
_HEAD_BYTES = 256 * 1024
# A spreadsheet evaluates a cell that starts like this. A leading apostrophe escapes it, and is itself escaped.
_FORMULA = r"'*[=+\-@\t\r]"
_SIGNED_NUMBER = r"^[+-]\d+(\.\d+)?$"

csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_FIELD_LENGTH + 1))


def read_delimited(context: ReadContext, data: bytes) -> RawTable:
    """Read the UTF-8 `data` as delimited text, detecting its separator and header."""
    separator, header, header_lines = _detect_layout(context, data)
    if not header.names:
        raise context.create_error(f"found no header. The first row must name 1 to {limits.MAX_COLUMNS:,} columns.")
    table = _read_with_arrow(context, data, separator, header.names, header_lines)
    if table is None:
        rows = _iter_padded_rows(context, data, separator, header.names, header_lines)
        table = grid.table_from_rows(context, header.names, rows)
    table.separator = separator
    if b"'" in data:
        for heading, cells in table.columns.items():
            if pc.any(pc.starts_with(cells, "'")).as_py():
                table.columns[heading] = pc.replace_substring_regex(cells, f"^'({_FORMULA})", r"\1")
    return table


def _detect_layout(context: ReadContext, data: bytes) -> tuple[str, grid.Header, int]:
    """Return the separator that gives the best header, that header, and the number of lines up to its end."""
    head = data[:_HEAD_BYTES].decode(errors="ignore")
    candidates = []
    for separator in [character for character in _SEPARATORS if character in head] or [","]:
        reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator, skipinitialspace=True)
        rows = [(row, reader.line_num) for row in islice(reader, grid.HEADER_SEARCH_ROWS)]
        header = grid.find_header(context, [row for row, _ in rows])
        candidates.append((separator, header, rows[header.data_start - 1][1] if header.data_start else 0))
    return max(candidates, key=lambda layout: (layout[1].score, len(layout[1].names)))


def _read_with_arrow(
    context: ReadContext, data: bytes, separator: str, header: list[str], header_lines: int
) -> RawTable | None:
    """The fast path, for one complete row per line; else None. Arrow accepts stray quotes, so check those first."""
    line_ends = list(islice(re.finditer(rb"\r\n?|\n", data), header_lines))
    if len(line_ends) < header_lines:
        return None
    body = pa.py_buffer(data).slice(line_ends[-1].end() if line_ends else 0)
    if b'"' in data and not _has_regular_quoting(body, separator):
        return None
    selected = grid.select_columns(context, header)
    chunks: dict[str, list[Cells]] = {heading: [to_text_array([])] for heading in selected}
    read_options = pyarrow.csv.ReadOptions(column_names=header, use_threads=False)
    parse_options = pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False)
    column_types = dict.fromkeys(selected, TEXT)
    convert_options = pyarrow.csv.ConvertOptions(column_types=column_types, include_columns=selected, check_utf8=False)
    try:
        for batch in pyarrow.csv.open_csv(body, read_options, parse_options, convert_options):
            for heading in selected:
                chunks[heading].append(clean_text(batch[heading]))
    except pa.ArrowInvalid:
        return None
    columns = {heading: pa.chunked_array(chunks[heading]) for heading in selected}
    lines = np.arange(len(columns[selected[0]])) + header_lines + 1
    return grid.drop_filler_rows(RawTable(context, header, columns, lines))


def _has_regular_quoting(body: pa.Buffer, separator: str) -> bool:
    end = rf"\{separator}\r\n" if separator != "\t" else r"\t\r\n"
    cell = rf'(?:"(?:[^"\r\n]|"")*"| *(?:[^" {end}][^{end}]*)?)'
    content = wrap_as_array(body, pa.large_binary())
    return bool(pc.match_substring_regex(content, rf"^(?:{cell}[{end}])*{cell}$")[0].as_py())


def _iter_rows(context: ReadContext, data: bytes, separator: str, header_lines: int) -> Iterator[tuple[int, list[str]]]:
    """Yield each non-blank row with the line on which it starts."""

    def create_reader(is_quoted: bool) -> Any:
        lines = islice(io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline=""), header_lines, None)
        quoting: Any = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting)

    rows, line = create_reader(separator != "\t" or _is_parseable(create_reader(True))), header_lines + 1
    try:
        for row in rows:
            if any(map(str.strip, row)):
                yield line, row
            line = header_lines + rows.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a field is longer than the limit of {limits.MAX_FIELD_LENGTH:,} characters"
        else:
            cause = 'a quote inside a quoted field is not doubled ("")'
        # Where the next row starts is unknown, so this cannot be skipped.
        raise context.create_line_error(line, f"{cause}, or a quote that opens here is never closed.") from None


def _iter_padded_rows(
    context: ReadContext, data: bytes, separator: str, header: list[str], header_lines: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield rows of the header's width. Some programs add a trailing separator, and some omit trailing blanks."""
    rows, width = _iter_rows(context, data, separator, header_lines), len(header)
    first_rows = list(islice(rows, grid.HEADER_SEARCH_ROWS))
    min_width = min((len(row) for _, row in first_rows), default=0)
    fields = infer_fields(context, context.kind, header)
    # A short row must reach a column of each required group, unless the header itself lacks a group.
    indices = {name: header.index(heading) for name, heading in fields.items()}
    starts = [min(indices.get(name, width) for name in group) for group in REQUIRED_FIELDS[context.kind]]
    required_width = 2 if width in starts else max(2, max(starts) + 1)
    unterminated_line = 0 if data.endswith((b"\n", b"\r")) else data.count(b"\n") + 1
    short_count = 0
    for line, row in chain(first_rows, rows):
        if len(row) == width:
            yield line, row
            continue
        cause = f"the row has {len(row)} {'field' if len(row) == 1 else 'fields'}, but the header has {width}."
        if len(row) > width and (len(row) != min_width or any(row[width:])):
            context.reject_line(line, None, f"{cause} Put quotes around a field that contains {separator!r}.")
        elif len(row) > width:
            yield line, row[:width]
        elif len(row) < required_width or (line == unterminated_line and not short_count):
            context.reject_line(line, None, f"{cause} If it is a note or truncated, remove it or set --skip-bad-rows.")
        else:
            short_count += 1
            yield line, row + [""] * (width - len(row))
    if short_count:
        context.add_note(f"Rows shorter than the header were read as ending in blanks: {short_count:,}.")


def _is_parseable(rows: Iterable[list[str]]) -> bool:
    """Return whether `rows` parse. Tab-separated files often have no quoting, so a leading quote is literal."""
    try:
        return all(True for _ in rows)
    except csv.Error:
        return False


def write_csv(frames: Iterable[pd.DataFrame]) -> Iterator[bytes]:
    """Yield the CSV bytes of `frames`, with cells that a spreadsheet would evaluate escaped."""
    for index, frame in enumerate(frames):
        if not index:
            yield _join_lines([_escape_cells(pa.array([str(name)], TEXT)) for name in frame.columns])
        if len(frame):
            yield _join_lines([_escape_cells(to_export_cells(column)) for _, column in frame.items()])


def _escape_cells(cells: Cells) -> Cells:
    if cells.type != TEXT:
        return pc.fill_null(cells.cast(TEXT), "")
    cells = pc.fill_null(cells, "")
    if not pc.any(pc.match_substring_regex(cells, rf'^{_FORMULA}|[",;\t\r\n]')).as_py():
        return cells
    escaped = pc.replace_substring_regex(cells, f"^({_FORMULA})", r"'\1")
    cells = pc.if_else(pc.match_substring_regex(cells, _SIGNED_NUMBER), cells, escaped)
    quoted = join_text("", '"', pc.replace_substring(cells, '"', '""'), '"')
    return pc.if_else(pc.match_substring_regex(cells, r'[",;\t\r\n]'), quoted, cells)


def _join_lines(columns: list[Cells]) -> bytes:
    if not columns:
        return b""
    rows = join_text(",", *columns)
    content = pc.binary_join(pa.LargeListArray.from_arrays([0, len(rows)], rows), pa.scalar("\n", TEXT))
    return bytes(content[0].as_buffer()) + b"\n"


def read_phrasebank(context: ReadContext, data: bytes) -> RawTable:
    """Read `data` as a table with the columns `text` and `label`."""
    rows = []
    for line_number, line in enumerate(data.splitlines(), 1):
        text, separator, label = line.decode().rpartition("@")
        if separator:
            rows.append((line_number, (text, label)))
        elif label.strip():
            context.reject_line(line_number, None, "the line does not end in @ and a label, as the first one does.")
    return grid.table_from_rows(context, ["text", "label"], rows)
