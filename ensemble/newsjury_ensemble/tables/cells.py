"""Convert Python values and typed columns to Arrow arrays of cells, for reading and for writing."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from newsjury_ensemble.tables.arrow import TEXT, Cells, clean_text, combine_chunks, join_text, to_text_array

# The keys that name an item in a list of objects, such as [{"ticker": "AAPL", "relevance": 0.9}].
_NAME_KEYS = ("ticker", "symbol", "topic", "term", "name", "label", "value")


def format_value(value: Any) -> str:
    """Return `value` as text. The items of a list are joined by `|`."""
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        return next((format_value(value[key]) for key in _NAME_KEYS if key in value), json.dumps(value, default=str))
    if isinstance(value, list | tuple | set | np.ndarray):
        return "|".join(map(format_value, value))
    if value is None or pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(float(value))
    if isinstance(value, timedelta):
        return str(value.total_seconds())
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value.isoformat() if isinstance(value, date | time) else str(value)


def cells_from_values(values: Iterable[Any]) -> Cells:
    """Convert `values` to cells. An all-numeric column keeps its type, so that no decimal mark must be guessed."""
    cells = list(values)
    types = set(map(type, cells))
    if types & {int, float} and types <= {int, float, str, type(None)}:
        numbers = [None if cell == "" else cell for cell in cells]
        if str not in map(type, numbers):
            with suppress(pa.ArrowException, OverflowError):  # An integer that neither int64 nor float64 holds.
                return cells_from_arrow(pa.array(numbers))
    if types != {str}:
        cells = [cell if type(cell) is str else format_value(cell) for cell in cells]
    try:
        return clean_text(to_text_array(cells))
    except UnicodeEncodeError:
        # JSON can hold a lone surrogate, which no database or export accepts. It becomes U+FFFD.
        cells = [cell.encode("utf-16", "surrogatepass").decode("utf-16", "replace") for cell in cells]
        return clean_text(to_text_array(cells))


def cells_from_arrow(cells: Cells) -> Cells:
    """Normalise the Arrow array `cells`: numbers and timestamps keep their type, and all else becomes text."""
    cells = combine_chunks(cells)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_floating(cells.type):
        # Casting through text keeps a float32 0.1 equal to 0.1.
        cells = cells if cells.type == pa.float64() else cells.cast(pa.float32()).cast(TEXT).cast(pa.float64())
        return pc.if_else(pc.is_nan(cells), pa.scalar(None, pa.float64()), cells)
    if pa.types.is_integer(cells.type) or pa.types.is_timestamp(cells.type):
        return cells
    if pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type) or pa.types.is_date(cells.type):
        return clean_text(cells)
    return cells_from_values(cells.to_pylist())


def to_typed_cells(column: pd.Series) -> Cells:
    """Return `column` as numbers, booleans, UTC timestamps or text, with nulls for missing values."""
    try:
        cells = combine_chunks(pa.array(column, from_pandas=True))
    except (pa.ArrowException, OverflowError):
        return pa.array(map(format_value, column), TEXT)
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_timestamp(cells.type):
        return cells.cast(pa.timestamp("us", "UTC"), safe=False)
    if pa.types.is_floating(cells.type):
        return pc.if_else(pc.is_finite(cells), cells, pa.scalar(None, cells.type))
    if pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type):
        return cells
    return pa.array(map(format_value, column), TEXT) if pa.types.is_nested(cells.type) else cells.cast(TEXT)


def to_export_cells(column: pd.Series) -> Cells:
    """Return `to_typed_cells(column)`, with timestamps as ISO 8601 text."""
    cells = to_typed_cells(column)
    if not pa.types.is_timestamp(cells.type):
        return cells
    formatted = pc.binary_replace_slice(cells.cast(pa.timestamp("us")).cast(TEXT), 10, 11, "T")
    return join_text("", pc.replace_substring(formatted, ".000000", ""), "Z")
