"""Parse formatted numbers: decimal commas, thousands separators, currency and percent signs."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsjury_ensemble.arrays import Floats
from newsjury_ensemble.tables import arrow
from newsjury_ensemble.tables.arrow import NULL_TOKENS, TEXT, Cells, Mask
from newsjury_ensemble.tables.base import RawTable

_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|GBX|GBp|JPY|CHF|CAD|AUD|HKD|CNY|INR|SEK|NOK|DKK|kr\.?|Rs\.?|zł)"
_GROUPED = r"[1-9]\d{{0,2}}(?:{0}\d{{2,3}})*{0}\d{{3}}"
_NUMBER = r"^[+-]?(?:(?:\d+|{grouped})(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?$"
_WITH_POINT = _NUMBER.format(grouped=_GROUPED.format(r"[,'’\pZ]"), mark=r"\.")
_WITH_COMMA = _NUMBER.format(grouped=_GROUPED.format(r"[.'’\pZ]"), mark=",")


def read_numbers(table: RawTable, name: str) -> Floats:
    """Return the field `name` as floats, with NaN for blanks, and reject other values."""
    if name not in table.fields:
        return np.full(len(table), np.nan)
    values, is_invalid = parse_numbers(table, name)
    arrow.release_memory()
    table.reject_rows(is_invalid, name, "is not a number, or is not written like the rest of its column.")
    return values


def parse_numbers(table: RawTable, name: str) -> tuple[Floats, Mask]:
    """Return the field `name` as floats, and a mask of the cells that are not numbers."""
    cells = table.get_cells(name)
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        values = _to_floats(cells)
        return values, np.isinf(values)
    cells = arrow.as_text(cells)
    # Semicolons suggest a locale in which 1.234 is over a thousand, so such files skip the fast path.
    if table.settings.decimal != "comma" and table.separator != ";":
        with suppress(pa.ArrowInvalid):
            values = _to_floats(pc.if_else(pc.equal(cells, ""), pa.scalar(None, TEXT), cells))
            return values, np.isinf(values)
    encoded = pc.dictionary_encode(cells)
    codes = encoded.indices.to_numpy()
    values, is_invalid = _parse_formatted(table, name, encoded.dictionary, codes)
    return values[codes], (is_invalid | np.isinf(values))[codes]


def _to_floats(cells: Cells) -> Floats:
    floats = cells.cast(pa.float64(), safe=arrow.is_text(cells))
    return np.array(floats.to_numpy(zero_copy_only=False), dtype=np.float64)


def _parse_formatted(table: RawTable, name: str, strings: Cells, codes: Cells) -> tuple[Floats, Mask]:
    strings = pc.utf8_normalize(strings, "NFKC")
    is_missing = arrow.is_in(pc.utf8_lower(strings), NULL_TOKENS)
    is_percent = arrow.to_mask(pc.ends_with(strings, "%"))
    stripped = pc.replace_substring_regex(strings, r"^\((.*)\)$|^(.*\d)-$", r"-\1\2")
    stripped = pc.replace_substring_regex(stripped, "^'?[−–-]", "-")
    stripped = pc.replace_substring_regex(stripped, rf"^([+-]?){_CURRENCY}\pZ*|\pZ*(?:{_CURRENCY}|%)$", r"\1")
    fits_point, fits_comma = arrow.match_regex(stripped, _WITH_POINT), arrow.match_regex(stripped, _WITH_COMMA)
    mark = table.settings.decimal
    if mark is None:
        point_count, comma_count = (fits_point & ~fits_comma)[codes].sum(), (fits_comma & ~fits_point)[codes].sum()
        mark = "comma" if comma_count > point_count else "point"
        if not point_count and not comma_count:
            is_ambiguous = fits_point & arrow.match_regex(stripped, "[.,]" if table.separator == ";" else ",")
            cause = "may hold a decimal mark or a thousands separator. Set --decimal point or --decimal comma."
            table.require_option(is_ambiguous[codes], name, cause, "decimal", ("point", "comma"))
    is_valid = fits_point if mark == "point" else fits_comma
    digits = pc.replace_substring_regex(stripped, r"[,'’\pZ]" if mark == "point" else r"[.'’\pZ]", "")
    values = _to_floats(pc.if_else(is_valid, pc.replace_substring(digits, ",", "."), pa.scalar(None, TEXT)))
    return np.where(is_percent, values / 100, values), ~is_valid & ~is_missing
