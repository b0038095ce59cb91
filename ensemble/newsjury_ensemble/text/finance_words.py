"""Word class lookup in `finance_words.toml`."""

import tomllib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spacy.tokens import Doc

_NO_CLASSES: frozenset[str] = frozenset()


def classify_tokens(doc: "Doc") -> list[frozenset[str]]:
    """Return the word classes of each token of `doc`. A phrase's classes go to its first token."""
    table = _load_table()
    strings = doc.vocab.strings
    words, lemmas = ([strings[key] for key in doc.to_array(name).tolist()] for name in ("LOWER", "LEMMA"))
    pairs = zip(words, lemmas, strict=True)
    classes = [table.get(word) or table.get(lemma.lower(), _NO_CLASSES) for word, lemma in pairs]
    for index, word in enumerate(words[:-1]):
        last = index + 2 if words[index + 1] == "-" and index + 2 < len(words) else index + 1
        if phrase := table.get(f"{word}_{words[last]}"):
            classes[index], classes[last] = phrase, _NO_CLASSES
    return classes


def classify_word(word: str) -> frozenset[str]:
    """Return the word classes of the lower-case `word`."""
    return _load_table().get(word, _NO_CLASSES)


@cache
def _load_table() -> dict[str, frozenset[str]]:
    lists = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    listed: dict[str, frozenset[str]] = {}
    for name, entries in lists.items():
        for entry in entries.split():
            listed[entry] = listed.get(entry, _NO_CLASSES) | {name}
    # Taggers mistake many headline words for names and leave them inflected, so the regular forms are listed too.
    return {form: classes for entry, classes in listed.items() for form in _inflect_entry(entry)} | listed


def _inflect_entry(entry: str) -> list[str]:
    word, separator, rest = entry.partition("_")
    if len(word) < 3:
        return []
    stem = word.removesuffix("e")
    forms = [f"{word}s", f"{stem}es", f"{stem}ed", f"{stem}ing", f"{word}{word[-1]}ed", f"{word}{word[-1]}ing"]
    if word.endswith("y"):
        forms += [f"{word[:-1]}ies", f"{word[:-1]}ied"]
    return [form + separator + rest for form in forms]
