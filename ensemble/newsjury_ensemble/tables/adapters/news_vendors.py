"""Adapters for the layouts of news vendors and public news data sets."""

import ast
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsjury_ensemble.tables.arrow import as_text, is_blank, join_text, to_text_array
from newsjury_ensemble.tables.base import RawTable
from newsjury_ensemble.tables.columns import get_missing_fields, infer_fields, normalize_heading

_ALPHA_VANTAGE_HEADINGS = {"time_published", "overall_sentiment_label", "ticker_sentiment"}
_CASHTAG_ENTITY = r"""\{[^{}]*["'](?:text|tag)["']: ["']([^"']*)["'][^{}]*\}"""
_NUMBERED = re.compile(r"(?i)(top|headline|news|title)[ _]?\d+")


def adapt_alpha_vantage(table: RawTable) -> RawTable | None:
    """Alpha Vantage's news and sentiment. Its labels are the vendor's opinions, and votes only on request."""
    if not set(table.columns) >= _ALPHA_VANTAGE_HEADINGS:
        return None
    if table.context.kind == "votes" and not table.settings.voter_columns:
        cause = "this is Alpha Vantage's news. For votes, set --voter-columns vendor=ticker_sentiment_label."
        raise table.context.create_error(cause, "voter_columns")
    return table


def adapt_twitter(table: RawTable) -> RawTable | None:
    """Tweets from the X (Twitter) API, versions 1.1 and 2. Cashtags are the symbols."""
    cashtag_heading = next((name for name in ("entities.symbols", "entities.cashtags") if name in table.columns), None)
    fields = infer_fields(table.context, "stories", table.header)
    if not (cashtag_heading or {"id_str", "user.id_str"} <= set(table.columns)) or "text" not in fields:
        return None
    if "id_str" in table.columns:
        # `id` loses digits in any program that reads numbers as floats.
        table.fields["id"] = "id_str"
        table.hidden.add("id")
    if cashtag_heading and "symbol" not in fields:
        entities = table.get_column_text(cashtag_heading)
        table.set_field("symbol", pc.replace_substring_regex(entities, _CASHTAG_ENTITY, r"\1"), cashtag_heading)
    if (heading := "extended_tweet.full_text") in table.columns:
        full_text = table.get_column_text(heading)
        merged = pc.if_else(is_blank(full_text), table.get_column_text(fields["text"]), full_text)
        table.derive_column(fields["text"], merged, [heading])
    return table


def adapt_gdelt(table: RawTable) -> RawTable | None:
    """Article lists from GDELT's DOC API. `seendate` is when GDELT first saw the article, in UTC."""
    headings = {normalize_heading(heading): heading for heading in table.columns}
    is_gdelt = {"url", "title", "seendate"} <= set(headings)
    if not is_gdelt or "published_at" in infer_fields(table.context, "stories", table.header):
        return None
    table.fields["published_at"] = headings["seendate"]
    table.utc_headings.add(headings["seendate"])
    return table


def adapt_numbered_headlines(table: RawTable) -> RawTable | None:
    """A day's headlines in one row, under `Top1`, `Top2` and so on. Each becomes a story with the row's values."""
    headings = [heading for heading in table.columns if _NUMBERED.fullmatch(heading)]
    fields = infer_fields(table.context, "stories", table.header)
    if len(headings) < 2 or not get_missing_fields("stories", fields):
        return None
    row_count, column_count = len(table), len(headings)
    by_column = pa.concat_arrays([as_text(table.columns.pop(heading)) for heading in headings])
    headlines = by_column.take(np.arange(row_count * column_count).reshape(column_count, row_count).T.ravel())
    table.header = list(table.columns)
    table = table.repeat_rows(np.full(row_count, column_count), "headline")
    table.derive_column("headline", to_text_array(map(_decode_bytes_literal, headlines.to_pylist())), headings)
    if "id" in fields:
        ids, suffixes = table.get_column_text(fields["id"]), to_text_array(headings * row_count)
        table.columns[fields["id"]] = join_text(":", ids, suffixes)
    return table.take(np.flatnonzero(~is_blank(headlines)))


def _decode_bytes_literal(text: str) -> str:
    """Decode `text` if it is a Python bytes literal such as `b'...'`."""
    if re.fullmatch(r"""b'(?:[^'\\]|\\[\\'"nrtx])*'|b"(?:[^"\\]|\\[\\'"nrtx])*\"""", text):
        with suppress(SyntaxError, ValueError):
            return str(ast.literal_eval(text).decode(errors="replace").replace("\0", "").strip())
    return text
