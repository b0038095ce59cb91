"""Drop duplicate rows, and reject conflicting ones."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from newsjury_ensemble.tables.arrow import Indices, to_mask
from newsjury_ensemble.tables.base import RawTable


def drop_duplicates(table: RawTable, keys: Sequence[Any], values: dict[str, Any], key_description: str) -> Indices:
    """Keep the first row of each of `keys`, and reject a later one whose `values` differ. Return the key order."""
    codes = [key if isinstance(key, np.ndarray) else pc.dictionary_encode(key).indices.to_numpy() for key in keys]
    order = np.lexsort(codes[::-1])
    order = order[~table.is_dropped[order]]
    is_repeat = np.arange(len(order)) > 0
    for code in codes:
        sorted_codes = code[order]
        is_repeat[1:] &= sorted_codes[1:] == sorted_codes[:-1]
    if not is_repeat.any():
        return order
    repeat_rows = order[is_repeat]
    first_rows = np.zeros(len(table), dtype=np.int64)
    first_rows[repeat_rows] = order[np.maximum.accumulate(np.where(is_repeat, 0, np.arange(len(order))))[is_repeat]]

    def describe_conflict(name: str, row: int) -> str:
        first_row = int(first_rows[row])
        return (
            f"{table.context.unit} {table.lines[first_row]} has {key_description}, but with "
            f"{table.quote_cell(name, first_row)} where this one has {table.quote_cell(name, row)}. Keep one of them."
        )

    for name, column in values.items():
        current, original = column.take(repeat_rows), column.take(first_rows[repeat_rows])
        if isinstance(column, np.ndarray):
            is_conflict = (current != original) & ~(np.isnan(current) & np.isnan(original))
        else:
            is_conflict = to_mask(pc.not_equal(current, original))
        table.reject_rows(table.mask_rows(repeat_rows[is_conflict]), name, partial(describe_conflict, name))
    table.drop_rows(table.mask_rows(repeat_rows), "that repeated an earlier one")
    return order
