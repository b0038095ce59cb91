"""Vectorised operations on Arrow arrays of cells."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Cells = Any
"""An Arrow array."""
Mask = NDArray[np.bool_]
Indices = NDArray[np.integer[Any]]

TEXT = pa.large_string()
NULL_TOKENS = ("", "na", "n/a", "#n/a", "n.a.", "nan", "nat", "null", "none", "<na>", "-", "--", "–", "—")
"""Spellings of a missing number, time or label. Never applied to ids or symbols."""


def release_memory() -> None:
    """Return Arrow's freed memory to the system. NumPy cannot reuse it, which doubles the peak on large files."""
    pa.default_memory_pool().release_unused()


def combine_chunks(cells: Cells) -> Cells:
    """Return `cells` as one contiguous array."""
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def to_text_array(values: Iterable[str]) -> Cells:
    """Return `values` as one contiguous Arrow string array."""
    return combine_chunks(pa.array(values, TEXT))


def repeat_text(text: str, count: int) -> Cells:
    """Return an Arrow array of `count` copies of `text`."""
    return pa.repeat(pa.scalar(text, TEXT), count)


def to_mask(booleans: Cells) -> Mask:
    """Return the Arrow `booleans` as a NumPy mask."""
    return np.asarray(booleans.to_numpy(zero_copy_only=False), dtype=bool)


def match_regex(cells: Cells, pattern: str) -> Mask:
    """Return a mask of the `cells` in which the regular expression `pattern` finds a match."""
    return to_mask(pc.match_substring_regex(cells, pattern))


def is_in(cells: Cells, values: Iterable[str]) -> Mask:
    """Return a mask of the `cells` that equal one of `values`."""
    value_set = to_text_array(values)
    if len(value_set) > 2 * len(cells) and cells.type == TEXT:
        # Hashing the shorter array is several times faster.
        value_set = value_set.filter(pc.is_in(value_set, combine_chunks(cells)))
    elif cells.type == TEXT and combine_chunks(cells).equals(value_set):
        return np.ones(len(cells), dtype=bool)
    return to_mask(pc.is_in(cells, value_set))


def find_indexes(values: Iterable[str], ids: Iterable[str]) -> NDArray[np.int64]:
    """Return the index in the distinct `ids` of each of `values`, or -1."""
    cells, id_cells = to_text_array(values), to_text_array(ids)
    rows = np.arange(len(id_cells))
    if len(id_cells) > 2 * len(cells):
        rows = np.flatnonzero(to_mask(pc.is_in(id_cells, cells)))
        id_cells = id_cells.take(rows)
    return np.asarray(np.append(rows, -1)[pc.index_in(cells, id_cells).fill_null(-1).to_numpy()])


def join_text(separator: str, *parts: Cells | str) -> Cells:
    """Join `parts`, which are columns or constants, row by row with `separator`."""
    arguments = (pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, separator))
    return pc.binary_join_element_wise(*arguments)


def is_blank(cells: Cells) -> Mask:
    """Return a mask of the empty strings in `cells`."""
    return to_mask(pc.equal(pc.binary_length(cells), 0))


def fill_blanks(cells: Cells, default: str) -> Cells:
    """Return `cells` with empty strings replaced by `default`."""
    is_missing = is_blank(cells)
    return pc.if_else(is_missing, pa.scalar(default, TEXT), cells) if is_missing.any() else cells


def factorize(cells: Cells) -> tuple[list[str], Indices]:
    """Return the unique values of `cells`, and each row's index into them."""
    encoded = pc.dictionary_encode(cells)
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def unify_case(cells: Cells) -> Cells:
    """Give `cells` that differ only in case their most frequent spelling. Upper case wins a tie."""
    values, codes = factorize(cells)
    canonical: dict[str, str] = {}
    has_lower_case = np.array([not value.isupper() for value in values], dtype=bool)
    for index in np.lexsort((has_lower_case, -np.bincount(codes, minlength=len(values)))):
        canonical.setdefault(values[index].casefold(), values[index])
    if len(canonical) == len(values):
        return cells
    return to_text_array(canonical[value.casefold()] for value in values).take(codes)


def is_text(cells: Cells) -> bool:
    """Return whether `cells` has the string type."""
    return bool(cells.type == TEXT)


def as_text(cells: Cells) -> Cells:
    """Cast `cells` to text: 7.0 becomes `7`, and null an empty string."""
    if is_text(cells):
        return cells
    if pa.types.is_floating(cells.type):
        is_integer = pc.and_(pc.equal(cells, pc.floor(cells)), pc.less(pc.abs(cells), 2.0**63))
        cells = pc.if_else(is_integer, cells.cast(pa.int64(), safe=False).cast(TEXT), cells.cast(TEXT))
    return pc.fill_null(cells.cast(TEXT), "")


def concatenate_cells(chunks: list[Cells]) -> Cells:
    """Concatenate `chunks`, as text if their types differ."""
    has_one_type = len({chunk.type for chunk in chunks}) == 1
    return pa.concat_arrays(chunks if has_one_type else [as_text(chunk) for chunk in chunks])


def clean_text(cells: Cells) -> Cells:
    """Return `cells` as text without surrounding whitespace, NUL characters or carriage returns."""
    cells = combine_chunks(pc.fill_null(cells.cast(TEXT), ""))
    if len(cells) and (data := cells.buffers()[2]) and np.frombuffer(data, np.uint8).min() <= ord("\r"):
        cells = pc.replace_substring_regex(pc.replace_substring(cells, "\0", ""), r"\r\n?", "\n")
    return pc.utf8_trim_whitespace(cells)
