"""The families that count terms of a spaCy analysis: `pos`, `pairs`, `entities` and `patterns`."""

from collections.abc import Iterator
from itertools import groupby

from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.batch import ParsedText
from newsjury_ensemble.text.families import FeatureFamily, build_term_family
from newsjury_ensemble.text.finance_words import classify_tokens
from newsjury_ensemble.text.normalization import build_ngrams
from newsjury_ensemble.text.terms import Vocabulary

_IGNORED_RELATIONS = frozenset({"punct", "det", "nummod", "case", "cc", "dep"})
_NUMERIC_ENTITY_TYPES = frozenset({"DATE", "TIME", "PERCENT", "MONEY", "QUANTITY", "ORDINAL", "CARDINAL"})
_PATTERN_CLASSES = ("up", "down", "good", "bad", "bad_quantity", "good_quantity", "negation", "flat")
_MAX_PATTERN_SIZE = 3


def build_pos_family(settings: ModelSettings) -> FeatureFamily:
    """N-grams of part-of-speech tags."""
    vocabulary = Vocabulary(settings.weighting, settings.min_stories)
    return build_term_family("pos", "parse", _extract_pos, vocabulary, 0.5, depends_on=("ngrams", "stop_words"))


def _extract_pos(parsed: ParsedText) -> list[str]:
    drop_stops = parsed.settings.stop_words == "list"
    tags = [token.tag_ for token in parsed.doc if not (drop_stops and token.is_stop)]
    return build_ngrams(tags, parsed.settings.ngrams)


def build_pairs_family(settings: ModelSettings) -> FeatureFamily:
    """Dependency pairs: each word with the word that governs it."""
    return build_term_family("pairs", "parse", _extract_pairs, Vocabulary("tf-idf", settings.min_stories), 0.5)


def _extract_pairs(parsed: ParsedText) -> Iterator[str]:
    for token in parsed.doc:
        relation, word = token.dep_, token.lemma_.lower()
        if relation == "ROOT":
            yield f"main {word}"
        elif relation not in _IGNORED_RELATIONS:
            yield f"{token.head.lemma_.lower()} > {'number' if token.like_num else word}"


def build_entities_family(settings: ModelSettings) -> FeatureFamily:
    """Named entities and their kinds."""
    return build_term_family("entities", "entities", _extract_entities, Vocabulary("tf-idf", settings.min_stories), 0.5)


def _extract_entities(parsed: ParsedText) -> Iterator[str]:
    for entity in parsed.doc.ents:
        yield entity.label_
        if entity.label_ not in _NUMERIC_ENTITY_TYPES:
            yield f"{entity.label_} {entity.text.lower()}"


def build_patterns_family(settings: ModelSettings) -> FeatureFamily:
    """N-grams of a story's word classes, such as "GOOD_QUANTITY UP despite _", which generalise across words."""
    return build_term_family("patterns", "parse", _extract_patterns, Vocabulary("tf-idf", settings.min_stories), 0.6)


def _extract_patterns(parsed: ParsedText) -> Iterator[str]:
    tags = []
    for token, classes in zip(parsed.doc, classify_tokens(parsed.doc), strict=True):
        is_function_word = token.is_stop or token.pos_ in ("PUNCT", "SYM", "ADP")
        fallback = "0" if token.pos_ == "NUM" else token.lemma_.lower() if is_function_word else "_"
        tags.append(next((name.upper() for name in _PATTERN_CLASSES if name in classes), fallback))
    pattern = [tag for tag, _ in groupby(tags)]
    yield from build_ngrams(["^", *pattern, "$"], _MAX_PATTERN_SIZE)
    yield from (f"[{gram}]" for gram in build_ngrams(["^", *filter(str.isupper, pattern), "$"], _MAX_PATTERN_SIZE))
