"""Converts a stories table to clean plain texts, and detects non-English text."""

import html
import re

import pandas as pd

MAX_TEXT_LENGTH = 200_000

_SCRIPT_OR_STYLE = re.compile(r"<(script|style)\b[^<]*</\1\s*>", re.IGNORECASE)
_TAG = re.compile(r"</?[a-zA-Z!][^<>]*>|https?://\S+|\bwww\.\S+")
_SIGIL = re.compile(r"[$#](?<!\w.)(?=[A-Za-z])")
# The tokenizer takes quadratic time on an unbroken run.
_MAX_WORD_LENGTH = 60
_LETTERS = re.compile(r"[^\W\d_]+")
_NOT_LATIN = re.compile(r"[^\W\d_a-z\u00c0-\u024f\u1e00-\u1eff]")

# Function words that English news does not use. `die`, `per`, `la` and `van` are left out for that reason.
_FOREIGN_WORDS = frozenset(
    """der das und ist nicht von mit für auf ein eine einen dem den im zu zum zur sich wird nach bei um aus über auch
    le les des du et est une dans pour sur au aux qui que pas avec sont ses ce cette son en de
    el los las del una por con para sus se y más como fue il di che della dei nel gli è alla sono
    os da não em uma ao dos na het een voor niet zijn naar met och att är för på av til og ikke ja ei että
    się nie jest oraz ve bir için yang dan untuk dengan""".split()  # noqa: SIM905
) - {"son", "met", "dan", "jest"}
_ENGLISH_WORDS = frozenset(
    """the of to and for is are was were on at by with from that this it its as be has have had will not after over up
    down says said an or but in""".split()  # noqa: SIM905
)


def get_story_texts(stories: pd.DataFrame) -> list[str]:
    """Return the headline and text of each of `stories` as one string."""
    blank = pd.Series("", index=stories.index)
    headlines, texts = (stories.get(name, blank).fillna("").astype("str").tolist() for name in ("headline", "text"))
    return [_join_headline(headline.strip(), text.strip()) for headline, text in zip(headlines, texts, strict=True)]


def _join_headline(headline: str, text: str) -> str:
    if not text or text.startswith(headline):
        return text or headline
    return f"{headline}{'' if headline[-1] in '.!?' else '.'} {text}"


def clean_text(text: str, strip_markup: bool = True) -> str:
    """Return `text` with whitespace collapsed and, if `strip_markup`, without tags, links and `$` or `#` prefixes."""
    text = text[:MAX_TEXT_LENGTH]
    # Most stories have no markup, and looking for a substring is far quicker than trying a pattern.
    if strip_markup and ("<" in text or "://" in text or "www." in text):
        text = _TAG.sub(" ", _SCRIPT_OR_STYLE.sub(" ", text))
    if strip_markup and "&" in text:
        text = html.unescape(_collapse_whitespace(text))
    return _collapse_whitespace(_SIGIL.sub("", text) if strip_markup else text)


def _collapse_whitespace(text: str) -> str:
    words = text.split()
    too_long = max(map(len, words), default=0) > _MAX_WORD_LENGTH
    return " ".join([word[:_MAX_WORD_LENGTH] for word in words] if too_long else words)


def truncate_text(text: str, max_length: int) -> str:
    """Return at most the first `max_length` characters of `text`, cut at a word boundary if there is one."""
    return text if len(text) <= max_length else text[: max_length + 1].rpartition(" ")[0] or text[:max_length]


def is_english(text: str) -> bool:
    """Return False if `text` is mostly in another script, or its function words are mostly another language's."""
    text = text[:1000]
    words = _LETTERS.findall(text)
    if not text.isascii() and 2 * len(_NOT_LATIN.findall(text.lower())) > sum(map(len, words)):
        return False
    # Only lower-case words count as foreign, since tickers and names such as DE, ET and Los Angeles are not.
    foreign_count = len(_FOREIGN_WORDS.intersection(words))
    return foreign_count < 2 or foreign_count <= len(_ENGLISH_WORDS.intersection(map(str.lower, words)))
