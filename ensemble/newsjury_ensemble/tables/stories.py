"""Validation of the stories table, and of the companies that stories are about."""

import hashlib
import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.tables import arrow, limits
from newsjury_ensemble.tables.arrow import TEXT, Cells, Mask
from newsjury_ensemble.tables.base import RawTable
from newsjury_ensemble.tables.columns import get_overrides
from newsjury_ensemble.tables.datetimes import Timestamps, read_times
from newsjury_ensemble.tables.duplicates import drop_duplicates
from newsjury_ensemble.tables.labels import read_labels
from newsjury_ensemble.tables.markup import strip_markup
from newsjury_ensemble.tables.metadata import read_extra_columns


def clean_stories(table: RawTable) -> pd.DataFrame:
    """Validate a `table` that `identify_stories` returned, and return the stories frame."""
    is_empty = arrow.is_blank(table.get_cells("headline")) & arrow.is_blank(table.get_cells("text"))
    table.reject_rows(is_empty, "text", lambda _: "the story has neither text nor a headline.")
    ids = table.read_text("id")
    _check_label(table)
    published = read_times(table, "published_at")
    columns = {
        "id": ids,
        "headline": table.get_cells("headline"),
        "text": table.get_cells("text"),
        "published_at": published.utc,
        "symbol": table.read_text("symbol"),
        "topics": _read_topics(table),
        "label": read_labels(table, "label", table.settings.labels),
    }
    if "received_at" in table.fields:
        columns["received_at"] = read_times(table, "received_at").utc
    numeric, metadata = read_extra_columns(table)
    columns |= numeric
    if table.get_heading("id") in table.header:
        drop_duplicates(table, [ids], {name: columns[name] for name in list(columns)[1:]}, "the same id")
    else:
        columns["label"] = _merge_duplicate_labels(table, ids, columns["label"])
        drop_duplicates(table, [ids], {}, "the same text")
    if published.is_zoneless is not None:
        columns["zoneless"] = published.is_zoneless
    elif table.context.is_reread and "zoneless" in table.columns:
        columns["zoneless"] = arrow.to_mask(pc.equal(table.columns["zoneless"], "true"))
    return table.to_frame(columns | metadata)


def require_story_zone(stories: pd.DataFrame) -> None:
    """Raise if a time in `stories` was read as UTC only by default. Call it before computing returns."""
    if "zoneless" in stories and stories["zoneless"].any():
        name, unit = stories.attrs.get("name", "stories"), stories.attrs.get("unit", "line")
        location = f"{name}, {unit} {stories['line'][stories['zoneless']].iloc[0]}" if "line" in stories else name
        raise InputError(
            f"{location}: the story's time has no time zone, and a wrong one would start its return before the "
            "story. Set --timezone to the zone of the file's times, such as America/New_York or UTC.",
            field="timezone",
            code="option_required",
        )


def _merge_duplicate_labels(table: RawTable, ids: Cells, labels: Cells) -> Cells:
    """Without ids, equal texts are one story. If their labels differ, it gets no true label."""
    if len(pc.unique(ids)) == len(ids):
        return labels
    valid_labels = pd.Series(labels.to_pandas()).mask(arrow.is_blank(labels) | table.is_dropped)
    labels_by_id = valid_labels.groupby(arrow.factorize(ids)[1])
    is_conflict = (labels_by_id.transform("nunique") > 1).to_numpy()
    if is_conflict.any():
        lines = ", ".join(map(str, table.lines[is_conflict][:10])) + (", …" if is_conflict.sum() > 10 else "")
        table.context.add_note(f"A duplicate text with conflicting labels has none ({table.context.unit}s {lines}).")
    return arrow.to_text_array(labels_by_id.transform("first").mask(is_conflict).fillna(""))


def _check_label(table: RawTable) -> None:
    """Note or ignore a label column with another heading: it may be a vendor's opinion, not the true label."""
    heading = table.get_heading("label")
    if heading.lower() == "label" or "label" in get_overrides(table.context, "stories"):
        return
    if pc.any(pc.match_substring_regex(arrow.as_text(table.get_cells("label")), r"^-?\d*[.,]\d*[1-9]")).as_py():
        del table.fields["label"]
    else:
        table.context.add_note(f"The column {heading!r} was read as the true label. For votes, set --voter-columns.")


def identify_stories(table: RawTable) -> RawTable:
    """Return `table` with one row per story and symbol, markup removed from its text, and an id in each row."""
    for name in ("headline", "text"):
        cells = strip_markup(table.read_text(name, limits.MAX_FIELD_LENGTH))
        table.set_field(name, cells, table.fields.get(name, f"({name})"))
    table, has_several_symbols = _explode_symbols(table)
    ids, symbols = table.read_ids("id"), table.get_cells("symbol")
    text_columns = [table.get_cells("headline"), table.get_cells("text")]
    has_several_symbols |= _find_multi_symbol_rows(ids, symbols, text_columns)
    if (needs_id := arrow.is_blank(ids) & ~(arrow.is_blank(text_columns[0]) & arrow.is_blank(text_columns[1]))).any():
        published = read_times(table, "published_at").utc
        text_columns.append(pc.if_else(has_several_symbols, pa.scalar("", TEXT), symbols))
        hashes = _hash_stories([cells.filter(needs_id) for cells in text_columns], published[needs_id])
        ids = pc.replace_with_mask(ids, needs_id, hashes)
    if has_several_symbols.any():
        ids = pc.if_else(has_several_symbols, arrow.join_text(":", ids, symbols), ids)
        table.context.add_note("An item with several symbols became one story for each, with the id ID:SYMBOL.")
    table.set_field("id", ids, table.fields.get("id", "(id)"))
    return table


def _find_multi_symbol_rows(ids: Cells, symbols: Cells, text_columns: list[Cells]) -> Mask:
    """Return a mask of the items that the file lists once for each of their symbols."""
    if len(pc.unique(symbols)) < 2 or len(pc.unique(ids)) == len(ids):
        return np.zeros(len(ids), dtype=bool)
    encoded = (pc.dictionary_encode(cells).indices for cells in [ids, *text_columns, symbols])
    codes = pd.DataFrame(dict(enumerate(encoded)))
    counts = codes[~arrow.is_blank(symbols)].groupby([0, 1, 2])[3].transform("nunique").reindex(codes.index)
    return (counts > 1).to_numpy() & ~arrow.is_blank(ids)


def _hash_stories(text_columns: list[Cells], published: Timestamps) -> Cells:
    timestamps = arrow.as_text(pa.array(published.view(np.int64)))
    joined = arrow.join_text("\0", *text_columns, timestamps).cast(pa.large_binary())
    return arrow.to_text_array(hashlib.sha256(story).hexdigest()[:16] for story in joined.to_pylist())


def split_list(text: str) -> list[str]:
    """Split `text` such as `a, b`, `a|b` or `['a', 'b']`. If it contains `|`, commas belong to the items."""
    if is_bracketed := text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    items = (item.strip() for item in re.split(r"\|" if "|" in text else r"[,;\n]", text))
    return list(dict.fromkeys(filter(None, (item.strip("'\"") if is_bracketed else item for item in items))))


def _explode_symbols(table: RawTable) -> tuple[RawTable, Mask]:
    cells = table.read_text("symbol", limits.MAX_FIELD_LENGTH)
    strings, codes = arrow.factorize(arrow.fill_blanks(cells, table.settings.symbol or ""))
    strings = [unicodedata.normalize("NFC", cell) for cell in strings]
    lists = [split_list(re.sub(r"(^|\s)\$(?=[A-Za-z])", "|" if "|" in cell else ",", cell)) or [""] for cell in strings]
    counts = np.array([len(symbols) for symbols in lists], dtype=np.int64)[codes]
    is_over_limit = counts > limits.MAX_SYMBOLS_PER_STORY
    table.reject_rows(is_over_limit, "symbol", f"names more than the limit of {limits.MAX_SYMBOLS_PER_STORY} symbols.")
    counts = np.where(is_over_limit, 1, counts)
    if has_several := bool((counts > 1).any()):
        table = table.repeat_rows(counts, "symbol")
    lists = [symbols if len(symbols) <= limits.MAX_SYMBOLS_PER_STORY else [""] for symbols in lists]
    symbols = arrow.unify_case(pa.array(lists, pa.large_list(TEXT)).take(codes).flatten())
    heading = table.fields.get("symbol", "(symbol)")
    if has_several:
        # A vendor's details for each ticker come as lists beside the list of tickers.
        for detail in [name for name in table.columns if name.startswith(f"{heading}.")]:
            columns = symbols, table.get_cells("symbol"), table.columns[detail]
            cells = zip(*(arrow.as_text(column).to_pylist() for column in columns), strict=True)
            table.columns[detail] = arrow.to_text_array(
                dict(zip(tickers.split("|"), values.split("|"), strict=False)).get(symbol, "")
                for symbol, tickers, values in cells
            )
    table.set_field("symbol", symbols, heading)
    return table, np.repeat(counts > 1, counts)


def _read_topics(table: RawTable) -> Cells:
    topics = read_lists(table, "topics")
    if "topics" not in table.fields:
        return topics
    encoded = pc.dictionary_encode(topics)
    lists = pc.split_pattern(encoded.dictionary, "|")
    is_over_limit = pc.list_value_length(lists).to_numpy() > limits.MAX_TOPICS_PER_STORY
    cause = f"names more than the limit of {limits.MAX_TOPICS_PER_STORY} topics."
    table.reject_rows(is_over_limit[encoded.indices.to_numpy()], "topics", cause)
    topic_count = len(pc.unique(lists.filter(~is_over_limit).flatten()))
    if topic_count > limits.MAX_TOPICS:
        raise table.context.create_error(
            f"the column {table.get_heading('topics')!r} names {topic_count:,} topics, which is over the limit of "
            f"{limits.MAX_TOPICS:,}. Set --columns topics= to keep it as metadata.",
            "columns",
        )
    return topics


def read_lists(table: RawTable, name: str) -> Cells:
    """Return the field `name`, whose cells are lists, with the items joined by `|`."""
    strings, codes = arrow.factorize(table.read_text(name, limits.MAX_FIELD_LENGTH))
    # A lone item with a comma would split on the next import, so no item keeps one.
    lists = ([" ".join(re.sub("[,;]", " ", item).split()) for item in split_list(cell)] for cell in strings)
    return arrow.to_text_array("|".join(dict.fromkeys(filter(None, items))) for items in lists).take(codes)


def clean_companies(table: RawTable) -> pd.DataFrame:
    """Validate `table`, and return the companies frame."""
    symbols = table.read_required("symbol")
    names, aliases = table.read_required("name"), read_lists(table, "aliases")
    values = {"name": names, "aliases": aliases, "exchange": table.read_text("exchange")}
    drop_duplicates(table, [symbols], values, "the same symbol")
    return table.to_frame({"symbol": symbols, **values})
