"""Imports the items of an RSS or Atom feed as stories."""

import codecs
import io
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pandas as pd
from django.db.models import Q

from newsjury.feeds.http import FeedResponse, fetch_feed
from newsjury.feeds.models import Feed
from newsjury_annotation.imports import import_table
from newsjury_annotation.imports.matching import MAX_LOOKUP_KEYS
from newsjury_annotation.models import Story
from newsjury_annotation.records import to_records
from newsjury_ensemble import tables
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.progress import Progress

_MIN_UNIQUE_ID_LENGTH = 20


def poll_news(feed: Feed, progress: Progress) -> None:
    """Import the new items of `feed`, and set its `summary`, `notes` and `validators`. Stored stories never change."""
    response = fetch_feed(feed.address, feed.validators)
    if response.status == 304:
        feed.summary = "Unchanged."
        return
    body = _transcode_body(response)
    if not re.match(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff\0)?\s*<", body):
        raise InputError("The address gives no RSS or Atom feed.")
    settings = feed.project.settings.with_overrides(skip_bad_rows=True)
    read_result = tables.read_all("stories", io.BytesIO(body), settings, name=str(feed))
    items = _qualify_item_ids(feed.host, feed.symbol, read_result.tables["stories"])
    ids = items["id"].tolist()
    is_stored = items["id"].isin(list(_get_stored_headlines(feed, ids)))
    for host, symbol in feed.get_former_id_formats().values_list("host", "symbol"):
        former_ids = _qualify_item_ids(host, symbol, read_result.tables["stories"])["id"]
        headlines = _get_stored_headlines(feed, former_ids[~is_stored].tolist())
        # Another site may use the same short id for another item.
        has_same_headline = (former_ids.map(headlines) == items["headline"]) & (items["headline"] != "")
        is_stored |= former_ids.isin(list(headlines)) & (has_same_headline | (host == feed.host))
    is_stored |= items.index.isin(_find_reidentified_items(feed, items[~is_stored]))
    # Feeds list the newest first, and stories without a time are taken in the order of their import.
    new_items, added_count, notes = items[~is_stored].iloc[::-1], 0, read_result.notes
    if len(new_items):
        added_count = import_table(
            feed.project, "stories", new_items, progress=progress, arriving=True, skip_bad_rows=True, from_feed=True
        ).added
    stories = Story.objects.for_project(feed.project).filter(key__in=ids[:MAX_LOOKUP_KEYS])
    if no_symbol_count := stories.filter(symbol="").count():
        notes.append(f"Stories without a symbol, which get no return: {no_symbol_count:,} of {len(items):,}.")
    feed.summary = f"Stories: {added_count:,} added, {len(items) - added_count:,} already there."
    feed.notes, feed.validators = notes, response.validators


def _get_stored_headlines(feed: Feed, ids: list[str]) -> dict[str, str]:
    """Return the headlines of the project's stories that have one of `ids`, by id."""
    stored = Story.objects.for_project(feed.project).values_list("key", "headline")
    chunks = (ids[start : start + MAX_LOOKUP_KEYS] for start in range(0, len(ids), MAX_LOOKUP_KEYS))
    return dict(row for chunk in chunks for row in stored.filter(key__in=chunk))


def _find_reidentified_items(feed: Feed, items: pd.DataFrame) -> list[Any]:
    """Return the indexes of the `items` that are stored under another id that this feed could have given them.

    An item without a guid is identified by its link, or by a hash while other items share that link. Version 0.2.0
    also hashed `R&D` as `R&D;`, and dropped every exchange prefix from the symbol in an id.
    """
    hash_id = re.compile(rf"{re.escape(feed.host)}:[0-9a-f]{{16}}(:|$)")
    candidates = {}
    for index, item in zip(items.index, to_records(items), strict=True):
        link = item.get(f"{tables.METADATA_PREFIX}link") or ""
        stem = item["id"].removesuffix(f":{item['symbol']}")
        if hash_id.match(stem) or stem.removeprefix(f"{feed.host}:") == link or ":" in item["symbol"]:
            candidates[index] = item, (f"{stem}:", f"{link}:", f"{feed.host}:{link}:")
    if not candidates:
        return []
    times = items.loc[list(candidates), "published_at"]
    has_same_time = Q(published_at__range=(times.min(), times.max())) if times.notna().any() else Q(pk__in=[])
    if times.isna().any():
        headlines = items["headline"][times.index[times.isna()]].tolist()
        has_same_time |= Q(published_at=None, headline__in=headlines[:MAX_LOOKUP_KEYS])
    stored = defaultdict(list)
    fields = ("key", "symbol", "headline", "text", "published_at")
    for story in Story.objects.for_project(feed.project).filter(has_same_time).values(*fields).iterator():
        stored[_get_content_key(story)].append((story["key"], story["symbol"]))
    return [
        index
        for index, (item, prefixes) in candidates.items()
        if any(
            (hash_id.match(key) or f"{key}:".startswith(prefixes)) and _has_symbol(key, symbol, item["symbol"])
            for key, symbol in stored.get(_get_content_key(item), ())
        )
    ]


def _get_content_key(story: Mapping[str, Any]) -> tuple[Any, str]:
    return story["published_at"], re.sub(r"\W", "", story["headline"] + story["text"])


def _has_symbol(key: str, stored_symbol: str, symbol: str) -> bool:
    """A story may have got `stored_symbol` from the list of companies, which leaves its `key` without it."""
    if not symbol:
        return not (stored_symbol and key.endswith(f":{stored_symbol}"))
    return stored_symbol.casefold() in (symbol.casefold(), symbol.rpartition(":")[2].casefold())


def _transcode_body(response: FeedResponse) -> bytes:
    """Return the body of `response` as UTF-8. The table reader would take any other declared encoding for cp1252."""
    with suppress(UnicodeDecodeError):
        response.body.decode()
        return response.body
    xml_declaration = response.body[:200].partition(b"?>")[0].decode("latin-1")
    declarations = f"{response.headers.get('Content-Type', '')} {xml_declaration}"
    for encoding in re.findall(r"""(?i)(?:charset|encoding)\s*=\s*["']?([\w.:-]+)""", declarations):
        with suppress(LookupError, UnicodeError):
            # Feeds that declare Latin-1 actually use Windows-1252.
            if codecs.lookup(encoding).name != "iso8859-1":
                return response.body.decode(encoding).encode()
    return response.body


def _qualify_item_ids(host: str, symbol: str, items: pd.DataFrame) -> pd.DataFrame:
    """Return `items` with ids that are unique across feeds, by `host` and `symbol`.

    Two sites may both count from 1, and the feeds of two symbols may share an item.
    """
    ids, has_no_symbol = items["id"], items["symbol"] == ""
    needs_host = (ids.str.len() < _MIN_UNIQUE_ID_LENGTH) | ids.str.fullmatch(r"\d+(:.*)?")
    ids = ids.mask(needs_host, f"{host}:" + ids)
    if symbol:
        ids = ids.mask(has_no_symbol, ids + f":{symbol}")
        items = items.assign(symbol=items["symbol"].mask(has_no_symbol, symbol))
    return items.assign(id=ids)
