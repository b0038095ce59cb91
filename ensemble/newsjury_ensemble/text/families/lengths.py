"""Length statistics and the slope of Zipf's law."""

from collections import Counter

import numpy as np

from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.batch import ParsedText
from newsjury_ensemble.text.families import FeatureFamily, build_value_family

_NAMES = ("characters", "words", "sentences", "word length", "distinct words", "capitals", "numbers", "zipf slope")


def build_lengths_family(settings: ModelSettings) -> FeatureFamily:
    return build_value_family("lengths", _extract_values, _NAMES, 0.3)


def _extract_values(parsed: ParsedText) -> list[float]:
    tokens = [token.text for token in parsed.doc]
    words = [token for token in tokens if token[0].isalnum()] or [""]
    counts = sorted(Counter(map(str.lower, words)).values(), reverse=True)
    sentence_count = sum(token in (".", "!", "?") for token in tokens)
    return [
        *np.log1p([sum(map(len, tokens)), len(words), max(sentence_count, 1)]),
        sum(map(len, words)) / len(words),
        len(counts) / len(words),
        sum(map(str.isupper, words)) / len(words),
        sum(word[:1].isdigit() for word in words) / len(words),
        compute_zipf_slope(counts),
    ]


def compute_zipf_slope(counts: list[int]) -> float:
    """Return the slope of log frequency on log rank for `counts` in descending order; NaN for fewer than two."""
    if len(counts) < 2:
        return float("nan")
    return float(np.polyfit(np.log(np.arange(1, len(counts) + 1)), np.log(counts), 1)[0])
