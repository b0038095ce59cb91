"""Read JSON and JSON Lines, and write JSON Lines."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from newsjury_ensemble.tables import limits
from newsjury_ensemble.tables.adapters import expand_record
from newsjury_ensemble.tables.arrow import is_blank
from newsjury_ensemble.tables.base import RawTable, ReadContext, concatenate_tables, deduplicate_header
from newsjury_ensemble.tables.cells import cells_from_values, to_export_cells
from newsjury_ensemble.tables.formats.compression import check_size
from newsjury_ensemble.tables.formats.documents import DEPTH_ERROR, find_records, flatten_record

_BATCH_SIZE = 20_000
_DECODER = json.JSONDecoder(strict=False)


@dataclass
class _ParseError(Exception):
    cause: str
    line: int


def read_json(context: ReadContext, data: bytes) -> RawTable:
    """Read `data` as JSON Lines, or as one JSON document that contains the records."""
    if re.match(rb"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{", data):
        numbered = _iter_json_lines(context, data)
    else:
        check_size(context, len(data), limits.MAX_DOCUMENT_BYTES, "the JSON")
        try:
            numbered = enumerate(find_records(context, _parse_json(data.decode())), 1)
        except _ParseError as error:
            raise context.create_line_error(error.line, error.cause) from None
        # An archive's members share one `unit`, and a doccano file may have a single line.
        context.unit = "line" if context.name.endswith(".jsonl") else "item"
    parts = []
    while batch := list(islice(numbered, _BATCH_SIZE)):
        parts.append(_build_table(context, batch))
    return _merge_similar_keys(concatenate_tables(context, parts))


def _merge_similar_keys(table: RawTable) -> RawTable:
    """Merge keys that differ only in case or punctuation, unless a record has both."""
    canonical_headings: dict[str, str] = {}
    for heading in list(table.columns):
        canonical = canonical_headings.setdefault(re.sub(r"[\s._-]+", "", heading.casefold()), heading)
        if canonical != heading:
            existing, incoming = table.get_column_text(canonical), table.get_column_text(heading)
            if (is_blank(existing) | is_blank(incoming)).all():
                table.columns[canonical] = pc.if_else(is_blank(existing), incoming, existing)
                del table.columns[heading]
                table.header.remove(heading)
    return table


def _parse_json(text: str) -> Any:
    """Parse `text`. Raises `_ParseError` if it is invalid."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        cause = f"this is not valid JSON ({error.msg.removesuffix(' at')} at character {error.colno})."
        raise _ParseError(cause, error.lineno) from None
    except RecursionError:
        raise _ParseError(DEPTH_ERROR, 1) from None
    except ValueError:
        raise _ParseError("a number has thousands of digits.", 1) from None


def _iter_json_lines(context: ReadContext, data: bytes) -> Iterator[tuple[int, Any]]:
    for line_number, line in enumerate(io.TextIOWrapper(io.BytesIO(data), encoding="utf-8"), 1):
        if line := line.strip():
            try:
                yield line_number, _parse_json(line)
            except _ParseError as error:
                context.reject_line(line_number, None, error.cause)


def _build_table(context: ReadContext, batch: list[tuple[int, Any]]) -> RawTable:
    lines, rows = [], []
    for line, record in batch:
        if not isinstance(record, dict):
            context.reject_line(line, None, 'expected an object, such as {"text": "..."}.')
        elif record:
            for row in expand_record(context, record) or [record]:
                lines.append(line)
                is_flat = {dict, list}.isdisjoint(map(type, row.values()))
                rows.append(row if is_flat else flatten_record(context, line, row))
    keys = list({key: None for row in rows for key in row})
    if len(keys) > limits.MAX_COLUMNS:
        raise context.create_error(f"the records have more different keys than the limit of {limits.MAX_COLUMNS:,}.")
    header = deduplicate_header(cells_from_values(keys).to_pylist())
    columns = {name: cells_from_values([row.get(key) for row in rows]) for name, key in zip(header, keys, strict=True)}
    return RawTable(context, header, columns, np.array(lines, dtype=np.int64))


def write_json_lines(frames: Iterable[pd.DataFrame]) -> Iterator[bytes]:
    """Yield the rows of `frames` as JSON Lines."""
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode
    for frame in frames:
        names = [str(name) for name in frame.columns]
        rows = zip(*(to_export_cells(column).to_pylist() for _, column in frame.items()), strict=True)
        text = "".join(encode(dict(zip(names, row, strict=True))) + "\n" for row in rows)
        # Some readers end a line at these too.
        yield re.sub("[\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", text).encode()
