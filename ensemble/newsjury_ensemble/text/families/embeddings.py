"""A sentence embedding of the story's lead, in which event words weigh more than names."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from newsjury_ensemble.cache import compute_digest
from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text import finance_words
from newsjury_ensemble.text.encoder import TokenWeighting, embed_texts
from newsjury_ensemble.text.families import FeatureFamily
from newsjury_ensemble.text.scaling import BlockScaler

_WORD = re.compile(r"[^\W\d_]+")
# Increment whenever `_compute_token_weights` changes.
_VERSION = 1


def build_embeddings_family(settings: ModelSettings) -> FeatureFamily:
    version = compute_digest(_VERSION, Path(finance_words.__file__).with_suffix(".toml").read_bytes())
    weighting, scaler = TokenWeighting(_compute_token_weights, version), BlockScaler(per_column=False)
    return FeatureFamily(lambda batch: embed_texts(batch.leads, settings.encoder, weighting), scaler)


def _compute_token_weights(text: str) -> NDArray[np.float32]:
    """Return a weight per character of `text`. Names and numbers get little: they dominate an unweighted mean."""
    from spacy.lang.en.stop_words import STOP_WORDS

    weights = np.full(len(text), 0.03, dtype=np.float32)
    matches = list(_WORD.finditer(text))
    capitals = [not word[0].islower() for word in matches if word[0].lower() not in STOP_WORDS]
    title_case = sum(capitals) > 0.8 * len(capitals)
    for word in matches:
        lower = word[0].lower()
        if finance_words.classify_word(lower) - {"good_quantity"}:
            weights[word.start() : word.end()] = 1
        elif title_case or word[0] == lower:
            weights[word.start() : word.end()] = 0.2 if lower in STOP_WORDS else 0.6
    return weights
