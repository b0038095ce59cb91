"""Story columns that are not fields: numeric features, named `x_<name>`, and text metadata."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow.compute as pc

from newsjury_ensemble.arrays import Floats
from newsjury_ensemble.tables import limits
from newsjury_ensemble.tables.arrow import Cells, as_text, is_blank, match_regex
from newsjury_ensemble.tables.base import RawTable, quote_values
from newsjury_ensemble.tables.column_usage import get_used_headings
from newsjury_ensemble.tables.columns import FIELDS, normalize_heading
from newsjury_ensemble.tables.numbers import parse_numbers, read_numbers

METADATA_PREFIX = "meta:"
"""A stories table holds the file's column `outlet` as the text column `meta:outlet`."""

_NUMERIC_PREFIX = re.compile("(?i)x[_ ]")
_BOOKKEEPING = re.compile(r"(?i)(unnamed.*|index|line|row|no\.?|nr|#|level_0|repeat_of|roundup|zoneless)$")
_IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|id_str|uid|hash|key|code|zip|cik|permno)$)|[a-z]I[Dd]$")
# Values that may postdate the story.
_HINDSIGHT = re.compile(
    r"return|(^|[\W_])(ret|car|pnl|y|likes?|views?)(\d|[\W_]|$)|future|forward|fwd|next|after|outcome|target|label|"
    r"change|move|close|price|confidence|votes|^p_|retweet|favou?rite|(reply|quote|comment|share)s?_?count",
    re.IGNORECASE,
)
_NUMBER = r"^[^\pL\pN]{0,3}\pN[\pN\pZ.,'’．]*([eE][+-]?\d+)?[^\pL\pN]{0,2}$"
_SAMPLE_SIZE = 100


def get_metadata_columns(columns: Iterable[Any]) -> dict[str, str]:
    """Return the metadata among a stories table's `columns`, keyed by their headings in the file."""
    return {name.removeprefix(METADATA_PREFIX): name for name in map(str, columns) if name.startswith(METADATA_PREFIX)}


def get_export_heading(heading: str) -> str:
    """Return the export heading of the metadata `heading`: prefixed only if it would be read back as a field."""
    reserved = {*map(normalize_heading, FIELDS["stories"]), *FIELDS["stories"]["clock"], *FIELDS["stories"]["id"]}
    is_field = normalize_heading(heading) in reserved
    is_reserved = is_field or _NUMERIC_PREFIX.match(heading) or _BOOKKEEPING.match(heading)
    return METADATA_PREFIX + heading if is_reserved else heading


def is_hindsight_heading(heading: str) -> bool:
    """Return whether the values under `heading` may postdate the story."""
    return bool(_HINDSIGHT.search(heading))


def is_numeric_column(heading: str, cells: Cells) -> bool:
    """Return whether `heading` names no identifier, and at least half of the first `cells` are numbers."""
    if _IDENTIFIER.search(heading) or heading.startswith(METADATA_PREFIX):
        return False
    cells = as_text(cells)
    sample = cells.take(np.flatnonzero(~is_blank(cells))[:_SAMPLE_SIZE])
    return bool(len(sample)) and 2 * match_regex(sample, _NUMBER).sum() >= len(sample)


def read_extra_columns(table: RawTable) -> tuple[dict[str, Floats], dict[str, Cells]]:
    """Return the numeric columns and the metadata of `table`, each by its name in the stories frame."""
    numeric: dict[str, Floats] = {}
    metadata: dict[str, Cells] = {}
    hindsight_headings = []
    excluded = {*get_used_headings(table), *table.hidden}
    for heading, cells in [(heading, cells) for heading, cells in table.columns.items() if heading not in excluded]:
        is_unnamed_text = heading.startswith("Unnamed") and match_regex(as_text(cells), r"\pL").any()
        if _BOOKKEEPING.match(heading) and not is_unnamed_text:
            continue
        is_requested = bool(_NUMERIC_PREFIX.match(heading))
        name = "x_" + re.sub(r"\W+", "_", heading[2 if is_requested else 0 :].lower()).strip("_")
        if name not in numeric and (is_requested or is_numeric_column(heading, cells)):
            if not is_requested and is_hindsight_heading(heading):
                hindsight_headings.append(heading)
            elif (values := _read_numeric_column(table, name, heading, is_requested)) is not None:
                numeric[name] = values
                continue
        _add_metadata(table, heading, metadata)
    if hindsight_headings:
        table.context.add_note(
            f"Models do not see {quote_values(hindsight_headings)}, which may hold hindsight. "
            "Start a heading with x_ if its values were known when the story appeared."
        )
    return numeric, metadata


def _read_numeric_column(table: RawTable, name: str, heading: str, is_requested: bool) -> Floats | None:
    """Return the column `heading` as numbers, or None if it is not `is_requested` and has a non-numeric value."""
    table.fields[name] = heading
    if is_requested:
        return read_numbers(table, name)
    values, is_invalid = parse_numbers(table, name)
    if not (is_invalid := is_invalid & ~table.is_dropped).any():
        return values
    row_index = int(is_invalid.argmax())
    cell = f"{table.quote_cell(name, row_index)} on {table.context.unit} {table.lines[row_index]}"
    table.context.add_note(f"The column {heading!r} is not numeric: {cell} is not a number.")
    del table.fields[name]
    return None


def _add_metadata(table: RawTable, heading: str, metadata: dict[str, Cells]) -> None:
    cells, context = table.get_column_text(heading), table.context
    name = METADATA_PREFIX + heading.removeprefix(METADATA_PREFIX)
    max_length = pc.max(pc.binary_length(cells)).as_py()
    if not max_length:
        context.omission_causes[heading] = "empty"
    elif max_length > limits.MAX_FIELD_LENGTH or len(heading) > limits.MAX_NAME_LENGTH:
        context.omission_causes[heading] = "too long for metadata"
    elif len(metadata) >= limits.MAX_METADATA_COLUMNS:
        context.omission_causes[heading] = f"over the limit of {limits.MAX_METADATA_COLUMNS} metadata columns"
    elif name not in metadata:
        metadata[name] = cells
        context.metadata_headings.add(heading)
