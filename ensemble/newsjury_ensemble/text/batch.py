"""A batch of a few hundred stories, whose spaCy documents all feature families share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import pandas as pd

from newsjury_ensemble.cache import compute_digest, count_missing, get_or_compute
from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.parser import get_parser_version, load_blank_pipeline, parse_texts
from newsjury_ensemble.text.preprocessing import truncate_text

if TYPE_CHECKING:
    from spacy.tokens import Doc

AnnotationLevel = Literal["tokens", "parse", "entities"]
"""`tokens` covers the whole text and needs no model. The others cover its lead."""


class ParsedText(NamedTuple):
    """One story's text and spaCy document: the input of a feature family."""

    text: str
    doc: "Doc"
    company: tuple[str, ...]
    """The story's symbol, followed by its names in `settings.company_names`."""
    settings: ModelSettings


class Extractor(NamedTuple):
    """A function of one story, whose results are cached under `name`."""

    name: str
    level: AnnotationLevel
    compute: Callable[[ParsedText], bytes]
    depends_on: tuple[str, ...] = ()
    """The settings that `compute` reads, and `company` if it reads that."""


@dataclass
class StoryBatch:
    """Stories whose features are extracted together. Caches their spaCy documents."""

    texts: list[str]
    stories: pd.DataFrame
    settings: ModelSettings
    prices: pd.DataFrame | None = None
    _docs: dict[tuple[AnnotationLevel, str], "Doc"] = field(default_factory=dict, init=False)

    @cached_property
    def leads(self) -> list[str]:
        return [truncate_text(text, self.settings.lead) for text in self.texts]

    @cached_property
    def companies(self) -> list[tuple[str, ...]]:
        names: dict[str, list[str]] = {}
        for symbol, _, name in (pair.partition("=") for pair in self.settings.company_names):
            names.setdefault(symbol.strip().upper(), []).append(name.strip())
        return [(symbol, *names.get(symbol.upper(), ())) if symbol else () for symbol in self.stories["symbol"]]

    def iter_parsed(self, level: AnnotationLevel, rows: list[int]) -> Iterator[ParsedText]:
        """Yield the stories `rows`, annotated to `level`."""
        texts, companies = self.texts if level == "tokens" else self.leads, self.companies
        unparsed = list(dict.fromkeys(texts[row] for row in rows if (level, texts[row]) not in self._docs))
        if level == "tokens":
            docs = list(map(load_blank_pipeline().make_doc, unparsed))
        else:
            docs = parse_texts(unparsed, self.settings.parser, entities=level == "entities")
        self._docs.update(zip(((level, text) for text in unparsed), docs, strict=True))
        return (ParsedText(texts[row], self._docs[level, texts[row]], companies[row], self.settings) for row in rows)

    def run_extractor(self, extractor: Extractor) -> list[bytes]:
        """Return the result of `extractor` for every story, from the cache where possible."""
        store, inputs = self._get_cache_entries(extractor)
        compute, level = extractor.compute, extractor.level
        return get_or_compute(store, inputs, lambda rows: map(compute, self.iter_parsed(level, rows)))

    def count_uncached(self, extractor: Extractor) -> int:
        """Return the number of distinct stories whose result of `extractor` is not cached."""
        return count_missing(*self._get_cache_entries(extractor))

    def _get_cache_entries(self, extractor: Extractor) -> tuple[str, list[str]]:
        """Return the name of the store of `extractor`, and each story's input, by which that store is keyed."""
        name, level, _, depends_on = extractor
        inputs = self.texts if level == "tokens" else self.leads
        if "company" in depends_on:
            inputs = [f"{company}{text}" for company, text in zip(self.companies, inputs, strict=True)]
        options = [getattr(self.settings, option) for option in depends_on if option != "company"]
        parser = level != "tokens" and get_parser_version(self.settings.parser)
        return f"{name}-{compute_digest(get_code_version(), level, parser, options)}", inputs


@cache
def get_code_version() -> str:
    """Return a hash of this package's code, data and libraries, which invalidates cached features."""
    files = sorted(path for path in Path(__file__).parent.rglob("*.*") if path.suffix in (".py", ".toml", ".gz"))
    libraries = map(metadata.version, ("spacy", "snowballstemmer", "vaderSentiment"))
    return compute_digest(*(path.read_bytes() for path in files), *libraries)
