"""Sentiment from two lexicons: VADER and `finance_words.toml`."""

from functools import cache
from typing import Any

import numpy as np
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.batch import ParsedText
from newsjury_ensemble.text.families import FeatureFamily, build_value_family
from newsjury_ensemble.text.finance_words import classify_tokens

_CLASSES = ("good", "bad", "up", "down")
_NAMES = ("vader positive", "vader negative", "vader overall", *(f"{name} words" for name in _CLASSES))
# VADER takes quadratic time.
_MAX_TOKENS = 150


def build_lexicon_family(settings: ModelSettings) -> FeatureFamily:
    return build_value_family("lexicon", _extract_values, _NAMES, 0.2)


@cache
def load_vader() -> Any:
    """Return the process's shared VADER analyser."""
    return SentimentIntensityAnalyzer()


def _extract_values(parsed: ParsedText) -> list[float]:
    scores = load_vader().polarity_scores(parsed.doc[:_MAX_TOKENS].text)
    classes = classify_tokens(parsed.doc)
    counts = [sum(name in token_classes for token_classes in classes) for name in _CLASSES]
    return [scores["pos"], scores["neg"], scores["compound"], *np.log1p(counts)]
