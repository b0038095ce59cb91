"""Read and write Excel workbooks."""

import io
import re
import tempfile
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time
from typing import Any

import numpy as np
import pandas as pd

from newsjury_ensemble.tables import limits
from newsjury_ensemble.tables.base import RawTable, ReadContext, concatenate_parts, quote_value, quote_values
from newsjury_ensemble.tables.cells import cells_from_values, format_value, to_export_cells
from newsjury_ensemble.tables.formats import grid
from newsjury_ensemble.tables.formats.compression import check_size, open_zip

# Excel's limits. Longer exports continue in further worksheets, which the reader concatenates.
MAX_CELL_LENGTH = 32_767
MAX_SHEET_ROWS = 1_048_576
_DATA_SHEET = "newsjury"
_OVERFLOW_SHEET = "long text, continued"


def is_workbook(context: ReadContext, data: bytes) -> bool:
    """Return whether the zip archive `data` is an xlsx workbook."""
    with open_zip(context, data) as archive:
        return "xl/workbook.xml" in archive.namelist()


def read_workbook(context: ReadContext, data: bytes) -> RawTable:
    """Read the worksheets of `data` that `--sheet` selects or that fit the table."""
    from python_calamine import CalamineError, SheetTypeEnum, SheetVisibleEnum, load_workbook

    if data.startswith(b"PK"):
        _check_extent(context, data)
    context.unit = "row"
    try:
        with load_workbook(io.BytesIO(data)) as book:
            grids: dict[str, list[list[Any]]] = {
                sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(skip_empty_area=False)
                for sheet in book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet
                and (sheet.visible == SheetVisibleEnum.Visible or sheet.name == context.settings.sheet)
            }
    except CalamineError as error:
        raise context.create_error(f"the workbook is damaged or locked with a password ({error}).") from None
    _restore_long_texts(context, grids)
    headers = {name: _find_sheet_header(context, rows) for name, rows in grids.items()}
    names = _choose_worksheets(context, headers)
    parts = {name: _build_table(context, headers[name], grids.pop(name)) for name in names}
    return next(iter(parts.values())) if len(parts) == 1 else concatenate_parts(context, parts)


def _find_sheet_header(context: ReadContext, rows: list[list[Any]]) -> grid.Header:
    return grid.find_header(context, [[format_value(cell) for cell in row] for row in rows[: grid.HEADER_SEARCH_ROWS]])


def _check_extent(context: ReadContext, data: bytes) -> None:
    """Limit the used range: calamine allocates all of it, so one distant cell could exhaust memory."""
    with open_zip(context, data) as archive:
        size = sum(part.file_size for part in archive.infolist())
        check_size(context, size, limits.MAX_DOCUMENT_BYTES, "the unpacked file")
        cell_count = 0
        for name in [name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/[^/]+", name)]:
            content = archive.read(name)
            height = max(map(int, re.findall(rb'row r="(\d{1,9})"', content)), default=1)
            column_names = re.findall(rb'c r="([A-Z]{2,3})\d+"[^>/]*>', content)
            widest = max(column_names, key=lambda letters: (len(letters), letters), default=b"Z")
            cell_count += height * sum((letter - 64) * 26**exponent for exponent, letter in enumerate(reversed(widest)))
    if cell_count > limits.MAX_WORKBOOK_CELLS:
        raise context.create_error(
            f"the sheets span more than the limit of {limits.MAX_WORKBOOK_CELLS:,} cells. "
            "Delete stray cells far from the table, or save it as CSV."
        )


def _restore_long_texts(context: ReadContext, grids: dict[str, list[list[Any]]]) -> None:
    for row in grids.pop(_OVERFLOW_SHEET, []):
        try:
            name, line, column, suffix, *chunks = row
            cells = grids[name][int(line) - 1]
            if not cells[int(column) - 1].endswith(suffix[1:-1]):
                raise ValueError
            cells[int(column) - 1] += "".join(chunk[1:-1] for chunk in chunks)
        except (ValueError, LookupError, AttributeError, TypeError):
            cause = f"rows have moved, so the sheet {_OVERFLOW_SHEET!r} no longer matches. Export it again."
            raise context.create_error(cause) from None


def _choose_worksheets(context: ReadContext, headers: dict[str, grid.Header]) -> list[str]:
    if requested := context.settings.sheet:
        if matches := [name for name in headers if name.casefold() == requested.casefold()]:
            return matches
        raise context.create_error(f"there is no sheet {quote_value(requested)}, only {quote_values(list(headers))}.")
    if not any(header.names for header in headers.values()):
        raise context.create_error("the workbook is empty.")
    if _DATA_SHEET in headers:
        return [name for name in headers if re.fullmatch(rf"{_DATA_SHEET}( \d+)?", name)]
    suitable = [name for name, header in headers.items() if header.score[0] == 0]
    suitable = [name for name in suitable if name.lower() == context.kind] or suitable
    # A cover sheet's title may happen to name one column.
    suitable = [name for name in suitable if headers[name].score[1] > 1] or suitable
    if len(suitable) > 1:
        cause = f"the sheets {quote_values(suitable)} could each hold the {context.kind}. Choose one with --sheet."
        raise context.create_error(cause, "sheet", suitable)
    return suitable or [max(headers, key=lambda name: headers[name].score)]


def _build_table(context: ReadContext, header: grid.Header, rows: list[list[Any]]) -> RawTable:
    rows, selected = rows[header.data_start :], set(grid.select_columns(context, header.names))
    columns = {
        heading: cells_from_values(_restore_midnights(context, [row[index] for row in rows]))
        for index, heading in enumerate(header.names)
        if heading in selected
    }
    return grid.drop_filler_rows(RawTable(context, header.names, columns, np.arange(len(rows)) + header.data_start + 1))


def _restore_midnights(context: ReadContext, values: list[Any]) -> list[Any]:
    """calamine gives midnight as a bare date, which among intraday bars would turn into a daily one."""
    if context.kind != "prices" or not {date, datetime} <= set(map(type, values)):
        return values
    return [datetime.combine(value, time()) if type(value) is date else value for value in values]


class _ExactFloat(float):
    """XlsxWriter formats numbers to 16 digits, and a float needs up to 17 to come back the same."""

    def __format__(self, spec: str) -> str:
        return repr(float(self))


def write_workbook(frames: Iterable[pd.DataFrame]) -> Iterator[bytes]:
    """Yield the bytes of one xlsx workbook with the rows of `frames`."""
    from xlsxwriter import Workbook

    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile(dir=directory) as file:
        with Workbook(file, {"constant_memory": True, "tmpdir": directory, "use_zip64": True}) as workbook:
            worksheet, line = None, MAX_SHEET_ROWS
            for frame in frames:
                rows = zip(*(to_export_cells(column).to_pylist() for _, column in frame.items()), strict=True)
                worksheet, line = (worksheet, line) if worksheet else (_add_worksheet(workbook, frame), 1)
                for row in rows:
                    if line == MAX_SHEET_ROWS:
                        worksheet, line = _add_worksheet(workbook, frame), 1
                    _write_row(workbook, worksheet, line, row)
                    line += 1
        file.seek(0)
        while chunk := file.read(1024**2):
            yield chunk


def _add_worksheet(workbook: Any, frame: pd.DataFrame) -> Any:
    sheet_count = sum(worksheet.name != _OVERFLOW_SHEET for worksheet in workbook.worksheets())
    worksheet = workbook.add_worksheet(f"{_DATA_SHEET} {sheet_count + 1}" if sheet_count else _DATA_SHEET)
    worksheet.freeze_panes(1, 0)
    _write_row(workbook, worksheet, 0, [str(name) for name in frame.columns])
    return worksheet


def _write_row(workbook: Any, worksheet: Any, line: int, row: Iterable[Any]) -> None:
    for column, value in enumerate(row):
        if isinstance(value, bool):
            worksheet.write_boolean(line, column, value)
        elif isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**15):
            worksheet.write_number(line, column, _ExactFloat(value))
        elif value:
            # Excel counts an emoji as two characters.
            text = str(value)
            max_length = MAX_CELL_LENGTH if text.isascii() else MAX_CELL_LENGTH // 2
            _write_text(worksheet, line, column, text[:max_length])
            if len(text) > max_length:
                overflow = workbook.get_worksheet_by_name(_OVERFLOW_SHEET) or workbook.add_worksheet(_OVERFLOW_SHEET)
                head, starts = text[max_length - 40 : max_length], range(max_length, len(text), max_length - 2)
                chunks = [head, *(text[start : start + max_length - 2] for start in starts)]
                overflow_line = 0 if overflow.dim_rowmax is None else overflow.dim_rowmax + 1
                cells = [worksheet.name, line + 1, column + 1, *(f"[{chunk}]" for chunk in chunks)]
                _write_row(workbook, overflow, overflow_line, cells)


def _write_text(worksheet: Any, line: int, column: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take this for its own rich-text XML and write it unescaped.
        worksheet.write_rich_string(line, column, text[:1], text[1:2], text[2:])
    else:
        worksheet.write_string(line, column, text)
