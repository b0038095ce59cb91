"""RSS and Atom."""

import io
import re
from collections import Counter
from html.entities import html5
from typing import Any

from newsjury_ensemble.market.symbols import strip_exchange_prefix
from newsjury_ensemble.tables import limits
from newsjury_ensemble.tables.base import RawTable, ReadContext
from newsjury_ensemble.tables.formats.compression import check_size
from newsjury_ensemble.tables.formats.grid import table_from_rows
from newsjury_ensemble.tables.metadata import get_export_heading

_HEADER = ["id", "headline", "text", "published_at", "symbol", "topics"]
_USED_KEYS = {"id", "title", "summary", "published", "updated"}
_SYMBOL_KEY = re.compile(r"(^|_)(tickers?|symbols?)$")
_BARE_AMPERSAND = re.compile(rb"&(?!#\d+;|#[xX][0-9a-fA-F]+;)([A-Za-z][A-Za-z0-9]{0,31};)?")


def read_feed(context: ReadContext, data: bytes) -> RawTable:
    """Read the RSS or Atom document `data`, with one row per entry."""
    import feedparser

    check_size(context, len(data), limits.MAX_FEED_BYTES, "the feed")
    if b"<!ENTITY" in data:
        raise context.create_error("the feed declares XML entities, which can expand without limit. Remove them.")
    # Given bytes, feedparser would try them as a file name. The header overrides the encoding that the XML declares.
    feed = feedparser.parse(
        io.BytesIO(_escape_bare_ampersands(data.lstrip())),
        response_headers={"content-type": "application/xml; charset=utf-8"},
        sanitize_html=False,
        resolve_relative_uris=False,
    )
    if not feed.get("version"):
        raise context.create_error("this is a web page or other XML, not an RSS or Atom feed.")
    if feed.bozo and not re.search(rb"(?i)</(\w+:)?(rss|feed|rdf)\s*>", data):
        raise context.create_error("the feed is cut short. Download it again.")
    context.unit = "item"
    # Without feedparser's deprecated fallbacks from one key to another.
    entries = [dict(entry) for entry in feed.entries]
    for entry in entries:
        if entry.get("guidislink") and "://" not in entry.get("link", ""):
            entry.pop("link", None)  # feedparser has copied it from a guid that is no URL.
    titles_by_link = Counter(link for link, _ in {(entry.get("link"), entry.get("title")) for entry in entries})
    keys = (key for entry in entries for key, value in entry.items() if isinstance(value, str))
    other_keys = [key for key in dict.fromkeys(keys) if key not in _USED_KEYS and not _SYMBOL_KEY.search(key)]
    other_keys = other_keys[: limits.MAX_METADATA_COLUMNS]
    rows = (
        [*_read_item(context, entry, titles_by_link[entry.get("link")] > 1), *(entry.get(key) for key in other_keys)]
        for entry in entries
    )
    return table_from_rows(context, _HEADER + [get_export_heading(key) for key in other_keys], enumerate(rows, 1))


def _escape_bare_ampersands(data: bytes) -> bytes:
    """feedparser's fallback for invalid XML would take the `&D` of `R&D` for an entity, and add a semicolon."""
    parts = data.split(b"<![CDATA[")
    for index, part in enumerate(parts):
        start = part.find(b"]]>") % (len(part) + 1) if index else 0
        parts[index] = part[:start] + _BARE_AMPERSAND.sub(_escape_unless_entity, part[start:])
    return b"<![CDATA[".join(parts)


def _escape_unless_entity(match: re.Match[bytes]) -> bytes:
    return match[0] if match[1] and match[1].decode() in html5 else b"&amp;" + match[0][1:]


def _read_item(context: ReadContext, entry: dict[str, Any], has_shared_link: bool) -> list[Any]:
    tags = [tag for tag in entry.get("tags", []) if tag.get("term")]
    # Press-release wires give tickers as categories, such as <category domain=".../stock">Nasdaq:ACME</category>.
    stocks = [tag for tag in tags if re.search("(?i)stock|ticker|symbol", tag.get("scheme") or "")]
    symbol_values = [value for key, value in entry.items() if _SYMBOL_KEY.search(key)]
    story_id = entry.get("id") or ("" if has_shared_link else entry.get("link", ""))
    content = max((part.get("value", "") for part in entry.get("content", [])), key=len, default="")
    symbols = [strip_exchange_prefix(tag["term"], context.settings.exchange) for tag in stocks] or symbol_values[:1]
    topics = [tag["term"] for tag in tags if tag not in stocks]
    story_id = story_id if len(story_id) <= limits.MAX_NAME_LENGTH - 30 else ""
    published_at = entry.get("published") or entry.get("updated")
    return [story_id, entry.get("title"), content or entry.get("summary"), published_at, symbols, topics]
