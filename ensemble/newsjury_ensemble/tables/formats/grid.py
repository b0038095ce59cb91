"""Find the header and the data rows in a grid of cells from delimited text or a workbook."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

import numpy as np
import pyarrow.compute as pc

from newsjury_ensemble.tables import limits
from newsjury_ensemble.tables.adapters.price_vendors import METATRADER_HEADER
from newsjury_ensemble.tables.arrow import is_blank, is_text, to_mask
from newsjury_ensemble.tables.base import RawTable, ReadContext, concatenate_tables, deduplicate_header
from newsjury_ensemble.tables.cells import cells_from_values
from newsjury_ensemble.tables.columns import get_missing_fields, get_overrides, infer_fields, normalize_heading

HEADER_SEARCH_ROWS = 40
_BATCH_SIZE = 20_000


@dataclass(frozen=True)
class Header:
    """A candidate header row."""

    names: list[str]
    data_start: int
    """The index of the first data row."""
    score: tuple[int, int]
    """How well it fits the table: greater is better."""


def find_header(context: ReadContext, rows: Sequence[Sequence[str]]) -> Header:
    """Return the first of `rows` that names the required fields, or else the best. Title rows may precede it."""
    if rows and (names := _get_implicit_header(context, rows[0])):
        return Header(names, 0, (0, len(names)))
    best = Header([], 0, (-9, 0))
    for row_index, row in enumerate(rows):
        if len(row) > limits.MAX_COLUMNS or not (filled_count := sum(bool(cell.strip()) for cell in row)):
            continue
        names, data_start = _merge_header_rows(rows, row_index) or (list(row), row_index + 1)
        field_names = [name.partition("|")[0].strip() if data_start > row_index + 1 else name.strip() for name in names]
        field_names = [name for name in field_names if len(name) <= limits.MAX_NAME_LENGTH]
        fields = infer_fields(context, context.kind, field_names)
        missing_count = len(get_missing_fields(context.kind, fields))
        score = (-missing_count, len(fields)) if fields else (-8, min(filled_count, 2))
        # A title such as "News" also names a column, so a fuller header replaces a single cell.
        is_fuller = best.score[1] == 1 and filled_count > sum(not name.startswith("Unnamed: ") for name in best.names)
        if score > best.score and (best.score[0] < 0 or is_fuller):
            best = Header(deduplicate_header(names), data_start, score)
            if not missing_count and len(fields) > 1:
                break
    return best


def _get_implicit_header(context: ReadContext, first_row: Sequence[str]) -> list[str] | None:
    """Return headings for a file without any: positions if `--columns` uses them, or MetaTrader 4's fixed ones."""
    choices = [heading for heading in get_overrides(context, context.kind).values() if heading]
    if choices and all(heading.isdecimal() and heading not in first_row for heading in choices):
        return [str(number) for number in range(1, len(first_row) + 1)]
    if context.kind == "prices" and re.fullmatch(r"\d{4}\.\d\d\.\d\d \d\d:\d\d( [\d.]+){5}", " ".join(first_row)):
        return METATRADER_HEADER if len(first_row) == len(METATRADER_HEADER) else None
    return None


def _merge_header_rows(rows: Sequence[Sequence[str]], row_index: int) -> tuple[list[str], int] | None:
    """Merge yfinance's two or three header rows into headings such as `Close|AAPL`."""
    filled_rows = [index for index in range(row_index, len(rows)) if any(map(str.strip, rows[index]))][:3]
    if len(filled_rows) < 3:
        return None
    fields, symbols, index = ([cell.strip() for cell in rows[candidate_index]] for candidate_index in filled_rows)
    end_index = filled_rows[2]
    if _is_ticker_row(fields, symbols):
        # After `reset_index`, the time's heading is in the first row, and there is no third.
        index, end_index = fields, filled_rows[1]
    if "close" not in map(str.lower, fields):
        fields, symbols = symbols, fields
    time_index = _find_time_column(index)
    if time_index is None or "close" not in map(str.lower, fields) or time_index >= min(len(fields), len(symbols)):
        return None
    pairs = zip_longest(fields, symbols, fillvalue="")
    names = [f"{name}|{symbol}" if name and symbol else name for name, symbol in pairs]
    names[time_index] = index[time_index]
    return names, end_index + 1


def _find_time_column(row: Sequence[str]) -> int | None:
    return next((index for index, cell in enumerate(row) if re.fullmatch("(?i)date|datetime|timestamp", cell)), None)


def _is_ticker_row(header: Sequence[str], row: Sequence[str]) -> bool:
    """Return whether `row` is blank under the time heading of `header`, and repeats tickers under the others."""
    time_index = _find_time_column(header)
    if time_index is None or len(row) != len(header) or row[time_index]:
        return False
    tickers = [cell for cell in row if cell and cell != "Ticker"]
    return len(set(tickers)) < len(tickers) and all(re.search("[A-Z]", ticker) for ticker in tickers)


def select_columns(context: ReadContext, header: list[str]) -> list[str]:
    """Return the headings of `header` to load. Only price files are large enough to need a subset."""
    fields = infer_fields(context, context.kind, header)
    if context.kind != "prices" or context.is_preview or get_missing_fields(context.kind, fields):
        return header
    # Adapters also read a heading in another case (Polygon's `T` beside `t`), and CRSP's columns.
    required = {*map(normalize_heading, fields.values()), "s", "permno", "prc", "cfacpr"}
    return [heading for heading in header if normalize_heading(heading) in required]


def table_from_rows(context: ReadContext, header: list[str], rows: Iterable[tuple[int, Sequence[object]]]) -> RawTable:
    """Return a raw table of the (line, cells) pairs in `rows`, each as wide as `header`."""
    selected, remaining = select_columns(context, header), iter(rows)
    columns = {heading: cells_from_values([]) for heading in selected}
    raw_tables = [RawTable(context, header, columns, np.zeros(0, dtype=np.int64))]
    while batch := list(islice(remaining, _BATCH_SIZE)):
        cells = dict(zip(header, zip(*(row for _, row in batch), strict=True), strict=True))
        columns = {heading: cells_from_values(cells[heading]) for heading in selected}
        raw_tables.append(RawTable(context, header, columns, np.array([line for line, _ in batch])))
    return drop_filler_rows(concatenate_tables(context, raw_tables))


def drop_filler_rows(table: RawTable) -> RawTable:
    """Return `table` without blank rows, and without the repeated headers of concatenated files."""
    is_empty, is_header = np.ones(len(table), dtype=bool), np.full(len(table), len(table.columns) > 1)
    for heading, cells in table.columns.items():
        if is_empty.any():
            is_empty &= is_blank(cells) if is_text(cells) else to_mask(cells.is_null())
        if is_header.any() and not re.match(r"Unnamed: ", heading):
            is_header &= to_mask(pc.equal(cells, heading)) if is_text(cells) else False
    is_filler = is_empty | is_header
    return table.take(np.flatnonzero(~is_filler)) if is_filler.any() else table
