"""Cleanses and normalises spaCy tokens into the words that are counted."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import snowballstemmer

from newsjury_ensemble.settings.models import ModelSettings

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

WORD_SETTINGS = ("skip_steps", "numbers", "letter_case", "word_form", "stop_words")
CURRENCIES = frozenset({"usd", "eur", "gbp", "jpy", "chf", "cny", "inr", "rs", "sek", "nok", "dkk", "cad", "aud"})

_MAX_CACHED_TOKENS = 300_000
_CURRENCY_WORDS = CURRENCIES | {"euro", "euros", "dollar", "dollars", "yen"}
_ABBREVIATIONS = {"mn": "million", "mln": "million", "bn": "billion", "bln": "billion"}
_MARKS = {"%": "percentsign", "?": "questionmark"} | dict.fromkeys("$€£¥₹", "currencysign")
_PIECE = re.compile(r"(\d+(?:[.,]\d+)*)|([^\W\d_]+)|(\S)")


def normalize_words(doc: "Doc", settings: ModelSettings) -> list[str]:
    """Return the words of `doc` after the cleansing and normalisation steps in `settings`."""
    token_cache = _get_token_cache(tuple(getattr(settings, name) for name in WORD_SETTINGS))
    if len(token_cache) > _MAX_CACHED_TOKENS:
        token_cache.clear()
    # Keyed by token hash, since creating a Python object per token would take most of the time.
    keys = doc.to_array("ORTH").tolist()
    if needs_parse(settings):
        keys = list(zip(keys, doc.to_array("LEMMA").tolist(), doc.to_array("POS").tolist(), strict=True))
    words: list[str] = []
    for index, key in enumerate(keys):
        if (cleaned := token_cache.get(key)) is None:
            cleaned = token_cache[key] = _normalize_token(doc[index], settings)
        words += cleaned
    return words


@lru_cache(maxsize=4)
def _get_token_cache(options: tuple[object, ...]) -> dict[object, tuple[str, ...]]:
    """Return the cache of normalised words by token key, for the setting values `options`."""
    return {}


def _normalize_token(token: "Token", settings: ModelSettings) -> tuple[str, ...]:
    if settings.stop_words == "list" and token.is_stop:
        return ()
    text, case = token.lemma_ if settings.word_form == "lemma" else token.text, settings.letter_case
    keep_case = case == "keep" or (case == "names" and token.pos_ == "PROPN")
    text = text if keep_case else text.lower()
    return _clean_token(text, settings.skip_steps, settings.numbers, settings.word_form == "stem")


def needs_parse(settings: ModelSettings) -> bool:
    """Return whether normalisation under `settings` needs lemmas or part-of-speech tags."""
    return settings.word_form == "lemma" or settings.letter_case == "names"


def _clean_token(token: str, skipped: tuple[str, ...], numbers: str | None, stem: bool) -> tuple[str, ...]:
    if token in (".", "!") and "ends" not in skipped:
        return ("endsentence",)
    words = []
    for number, word, mark in _PIECE.findall("not" if token in ("n't", "n’t") else token):
        lower = word.lower()
        if number:
            words.append(_normalize_number(number, numbers))
        elif mark in _MARKS and "marks" not in skipped:
            words.append(mark if _MARKS[mark] == "currencysign" and "currencies" in skipped else _MARKS[mark])
        elif mark:
            words.append(mark if "punctuation" in skipped else "")
        elif lower in _ABBREVIATIONS and "abbreviations" not in skipped:
            words.append(_ABBREVIATIONS[lower])
        elif lower in _CURRENCY_WORDS and "currencies" not in skipped:
            words.append("currencysign")
        else:
            # A stemmer keeps state while it works, so threads cannot share one.
            words.append(snowballstemmer.stemmer("english").stemWord(word) if stem else word)
    return tuple(filter(None, words))


def _normalize_number(digits: str, rule: str | None) -> str:
    if rule == "length":
        return "yearnumber" if len(digits) == 4 and digits.isdigit() else f"number{sum(map(str.isdigit, digits))}"
    return {"keep": digits, "drop": ""}.get(rule or "", "number")


def build_ngrams(items: Sequence[str], max_n: int | None) -> list[str]:
    """Return all n-grams of `items` with 1 to `max_n` items, joined by spaces."""
    ngrams = list(items)
    for size in range(2, (max_n or 1) + 1):
        ngrams += map(" ".join, zip(*(items[start:] for start in range(size)), strict=False))
    return ngrams
