"""Strip HTML from stories, but keep text that only resembles it: `<JNJ.N>`, `a < b`, a headline `<script>`."""

import html
import html.entities
import re

import numpy as np
import pyarrow.compute as pc

from newsjury_ensemble.tables.arrow import Cells, match_regex, to_text_array

_BLOCKS = (
    "p|div|br|hr|li|ul|ol|h[1-6]|table|tbody|thead|tr|td|th|blockquote|figure|figcaption|section|article|html|body"
)
_INLINE = "a|b|i|u|em|strong|span|font|small|sub|sup|code|pre|img"
# Attributes must have values, so that "x <b and y> z" is no tag.
_TAG = r"""</?(?:{})(?:\s+[\w:-]+\s*=\s*(?:"[^"<]*"|'[^'<]*'|[^\s"'<>]+))*\s*/?>"""
_BLOCK, _SPAN = re.compile(_TAG.format(_BLOCKS), re.IGNORECASE), re.compile(_TAG.format(_INLINE), re.IGNORECASE)
_HTML_MARKER = re.compile(rf"</(?:{_BLOCKS}|{_INLINE})>|<(?:br|p|hr)\s*/?>|<img\s+[^<>]*src=[\"']", re.IGNORECASE)
_HIDDEN = re.compile(r"<(script|style|head)\b.*?(?:</\1>|$)|<!--.*?(?:-->|$)", re.IGNORECASE | re.DOTALL)
_ENTITY = re.compile(r"&(?:amp;)*(#\d{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z][A-Za-z0-9]{1,31};)")
_MAX_PASSES = 8
_CHUNK_BYTES = 2**20


def strip_markup(cells: Cells) -> Cells:
    """Return `cells` without HTML tags, and with entities unescaped."""
    # Searching the column's buffer for two bytes is several times faster than the regular expression.
    data = np.frombuffer(cells.buffers()[2] or b"", np.uint8)
    chunks = np.array_split(data, len(data) // _CHUNK_BYTES + 1)
    if not any((chunk == ord("<")).any() or (chunk == ord("&")).any() for chunk in chunks):
        return cells
    has_markup = match_regex(cells, r"</[a-zA-Z]|(?i:<(br|p|hr|img)\b)|&#?\w+;")
    if not has_markup.any():
        return cells
    texts = to_text_array(map(_html_to_text, cells.filter(has_markup).to_pylist()))
    return pc.replace_with_mask(cells, has_markup, texts)


def _unescape_entity(match: re.Match[str]) -> str:
    # html.unescape would also read the "&not" of "&notes;".
    is_known = match[1].startswith("#") or match[1] in html.entities.html5
    return html.unescape(f"&{match[1]}").replace("\r", "\n") if is_known else f"&{match[1]}"


def _html_to_text(text: str) -> str:
    """Repeat until `text` is unchanged, because feeds escape their markup once or twice."""
    for _ in range(_MAX_PASSES):
        previous = text
        if _HTML_MARKER.search(text):
            lines = _SPAN.sub("", _BLOCK.sub("\n", _HIDDEN.sub("", text))).split("\n")
            text = "\n".join(filter(None, (" ".join(line.split()) for line in lines)))
        text = _ENTITY.sub(_unescape_entity, text).strip() or previous
        if text == previous:
            break
    return text
