"""The families of word and character n-grams: `bow`, `hashing`, `chars` and `keywords`."""

import re
from collections import Counter
from functools import lru_cache
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import normalize

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.batch import AnnotationLevel, Extractor, ParsedText, StoryBatch
from newsjury_ensemble.text.families import FeatureFamily, build_term_family
from newsjury_ensemble.text.normalization import WORD_SETTINGS, build_ngrams, needs_parse, normalize_words
from newsjury_ensemble.text.parser import load_blank_pipeline
from newsjury_ensemble.text.terms import TermCounts, Vocabulary, hash_terms

_BUCKET_COUNT = 2**14
_MAX_CHARACTERS = 250
_CHARACTER_NGRAM_SIZE = 4
_DIGITS = re.compile(r"\d+")
_STEM_SETTINGS = ModelSettings(numbers="keep", skip_steps=("ends", "currencies"))


def build_bow_family(settings: ModelSettings) -> FeatureFamily:
    """Word n-grams, with a fitted vocabulary."""
    vocabulary = Vocabulary(settings.weighting, settings.min_stories)
    if settings.cut_rare or settings.cut_common != 100:
        transformer = PrunedVocabulary(vocabulary, settings)
        return FeatureFamily(extract_word_strings, transformer, extractor=_build_word_extractor(settings))
    return build_ngram_family(settings, vocabulary)


def build_ngram_family(settings: ModelSettings, transformer: Any) -> FeatureFamily:
    """Return the family that applies `transformer` to word n-gram counts."""
    depends_on = (*WORD_SETTINGS, "ngrams")
    return build_term_family("bow", _get_level(settings), _extract_ngrams, transformer, depends_on=depends_on)


def _get_level(settings: ModelSettings) -> AnnotationLevel:
    return "parse" if needs_parse(settings) else "tokens"


def _extract_ngrams(parsed: ParsedText) -> list[str]:
    return build_ngrams(normalize_words(parsed.doc, parsed.settings), parsed.settings.ngrams)


def extract_word_strings(batch: StoryBatch) -> Any:
    """Return the normalised words of each story in `batch` as one space-separated string."""
    return np.array([row.decode() for row in batch.run_extractor(_build_word_extractor(batch.settings))], dtype=object)


def _build_word_extractor(settings: ModelSettings) -> Extractor:
    def join_words(parsed: ParsedText) -> bytes:
        return " ".join(normalize_words(parsed.doc, settings)).encode()

    return Extractor("words", _get_level(settings), join_words, WORD_SETTINGS)


class PrunedVocabulary(TransformerMixin, BaseEstimator):
    """Drops the most and least frequent words of the training rows before it forms n-grams."""

    def __init__(self, vocabulary: Vocabulary, settings: ModelSettings) -> None:
        self.vocabulary = vocabulary
        self.settings = settings

    def fit(self, texts: Any, y: object = None) -> Self:
        counts = Counter(chain(*map(str.split, texts)))
        percentiles = [self.settings.cut_rare or 0, self.settings.cut_common or 100]
        low, high = np.percentile(list(counts.values()) or [0], percentiles)
        self.words_ = {word for word, count in counts.items() if low <= count <= high}
        terms = self._extract_ngrams(texts)
        self.vocabulary.fit(TermCounts.from_keys(list(map(hash_terms, terms))))
        terms_by_key = dict(zip(hash_terms(chain(*terms)).tolist(), chain(*terms), strict=True))
        self.names_ = [terms_by_key[key] for key in self.vocabulary.get_feature_names_out().tolist()]
        return self

    def transform(self, texts: Any) -> Any:
        return self.vocabulary.transform(TermCounts.from_keys(list(map(hash_terms, self._extract_ngrams(texts)))))

    def _extract_ngrams(self, texts: Any) -> list[list[str]]:
        word_lists = ([word for word in text.split() if word in self.words_] for text in texts)
        return [build_ngrams(words, self.settings.ngrams) for words in word_lists]

    def get_feature_names_out(self, input_features: Any = None) -> list[str]:
        return self.names_


def build_hashing_family(settings: ModelSettings) -> FeatureFamily:
    """Word n-grams hashed into a fixed number of signed buckets, with no vocabulary."""
    return build_ngram_family(settings, TermHasher())


class TermHasher(TransformerMixin, BaseEstimator):
    """Sums term counts into signed hash buckets, and normalises each row."""

    def fit(self, terms: TermCounts, y: object = None) -> Self:
        return self

    def transform(self, terms: TermCounts) -> csr_matrix:
        counts, keys = terms.counts, terms.keys[terms.counts.indices]
        signed = np.where(keys >> np.uint64(63), -counts.data, counts.data)
        columns = (keys % np.uint64(_BUCKET_COUNT)).astype(np.int32)
        buckets = csr_matrix((signed, columns, counts.indptr.copy()), shape=(counts.shape[0], _BUCKET_COUNT))
        buckets.sum_duplicates()
        return normalize(buckets)

    def get_feature_names_out(self, input_features: Any = None) -> list[str]:
        return [f"bucket {index}" for index in range(_BUCKET_COUNT)]


def build_chars_family(settings: ModelSettings) -> FeatureFamily:
    """Character n-grams of the start of a story, which are robust to inflections, typos and compound hashtags."""
    return build_term_family("chars", "tokens", _extract_chars, Vocabulary("tf-idf", settings.min_stories), 0.6)


def _extract_chars(parsed: ParsedText) -> list[str]:
    text = parsed.text[:_MAX_CHARACTERS]
    text = f" {_DIGITS.sub('0', text.lower())} "
    return [text[start : start + _CHARACTER_NGRAM_SIZE] for start in range(len(text) - _CHARACTER_NGRAM_SIZE + 1)]


def build_keywords_family(settings: ModelSettings) -> FeatureFamily:
    """Indicators of the words and phrases in `settings.keywords`, in any inflection."""
    if not settings.keywords:
        raise InputError("The keywords family needs words. Give them with --keywords, such as merger,profit warning.")
    return build_term_family("keywords", "tokens", _extract_keywords, Vocabulary("flags", 1), 0.5, ("keywords",))


def _extract_keywords(parsed: ParsedText) -> list[str]:
    text = f" {' '.join(normalize_words(parsed.doc, _STEM_SETTINGS))} "
    return [keyword for keyword in parsed.settings.keywords if _stem_keyword(keyword) in text]


@lru_cache(maxsize=10_000)
def _stem_keyword(keyword: str) -> str:
    return f" {' '.join(normalize_words(load_blank_pipeline().make_doc(keyword), _STEM_SETTINGS))} "
