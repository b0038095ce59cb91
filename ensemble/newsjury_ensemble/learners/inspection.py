"""Occlusion explanations: how a model's probability changes when one word or feature is removed."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice, pairwise

import numpy as np
import pandas as pd
from scipy.special import logit

from newsjury_ensemble.arrays import Floats
from newsjury_ensemble.learners.datasets import ModelInputs
from newsjury_ensemble.learners.model import Scorer
from newsjury_ensemble.text import parser
from newsjury_ensemble.text.corpus import Corpus
from newsjury_ensemble.text.features import FeatureTransformer

_MAX_WORDS = 80
_MAX_SPAN_COUNT = 2 * _MAX_WORDS
_MAX_CHARACTERS = 5000
_MAX_FEATURES = 100


@dataclass(frozen=True)
class Explanation:
    """The explanation of one vote. An `effect` is a contribution to the log-odds of `label`, and may be negative."""

    label: str
    probability: float
    words: pd.DataFrame
    """`word` and `effect` for the first 80 words and the punctuation around them, in text order."""
    features: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["family", "feature", "effect"]))
    """`family`, `feature` and `effect`, largest first. Empty, like `families`, for a model of raw text."""
    families: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["family", "effect"]))
    """`family` and `effect`."""


def compute_effects(probabilities: Floats) -> Floats:
    """Return the drop in log-odds from `probabilities[0]`, the unmodified story's, to each later element."""
    log_odds = logit(np.clip(probabilities, 1e-12, 1 - 1e-12))
    return np.asarray(log_odds[0] - log_odds[1:])


def build_word_occlusions(corpus: Corpus) -> tuple[list[str], pd.DataFrame]:
    """Return the leading words and punctuation of the story in `corpus`, and a table of variants of that story.

    Row 0 is the unmodified story, and row `i + 1` omits word `i`.
    """
    text = corpus.texts[0][:_MAX_CHARACTERS]
    matches = islice(re.finditer(r"\S+", text), _MAX_WORDS)
    spans = [span for match in matches for span in _split_punctuation(match)][:_MAX_SPAN_COUNT]
    texts = [text, *(f"{text[:start]} {text[end:]}" for start, end in spans)]
    words = [text[start:end] for start, end in spans]
    return words, corpus.stories.iloc[[0] * len(texts)].assign(headline="", text=texts)


def _split_punctuation(word: re.Match[str]) -> list[tuple[int, int]]:
    """Return the spans of the punctuation before and after `word`, and the span between them.

    Models see punctuation as separate tokens. The split follows their tokenizer, so "Inc." keeps its full stop.
    """
    tokens = list(parser.load_blank_pipeline().tokenizer(word[0]))
    alphanumeric = [token.i for token in tokens if any(map(str.isalnum, token.text))]
    inner = range(alphanumeric[0] + 1, alphanumeric[-1] + 1) if alphanumeric else range(0)
    return list(pairwise([*(word.start() + token.idx for token in tokens if token.i not in inner), word.end()]))


def compute_feature_effects(
    corpus: Corpus, features: FeatureTransformer, scorer: Scorer, predict: Callable[[ModelInputs], Floats]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the effects on the probability `predict`, by feature and by family, for the one story in `corpus`."""
    row = features.transform(corpus)
    feature_weights = [np.zeros(row.shape[1]), *scorer.get_feature_weights(row.shape[1]).values()]
    contributions = np.abs(feature_weights).max(axis=0)[row.indices] * np.abs(row.data)
    top_indexes = np.argsort(-contributions, kind="stable")[: min(_MAX_FEATURES, np.count_nonzero(contributions))]
    family_indexes = np.searchsorted(features.column_ends_, row.indices, side="right")
    masks = [*top_indexes, *(family_indexes == family_index for family_index in range(len(features.steps_)))]
    variants = row[[0] * (len(masks) + 1)]
    for values, mask in zip(variants.data.reshape(len(masks) + 1, row.nnz)[1:], masks, strict=True):
        values[mask] = 0
    effects = compute_effects(predict(ModelInputs(variants, np.array(corpus.texts * (len(masks) + 1), dtype=object))))
    table = features.describe_columns(row.indices[top_indexes], corpus).assign(effect=effects[: len(top_indexes)])
    table = table[table["effect"] != 0].sort_values("effect", key=abs, ascending=False, ignore_index=True)
    return table, pd.DataFrame({"family": list(features.steps_), "effect": effects[len(top_indexes) :]})
