"""Mean pleasantness, activation and imagery of all words, and separately of verbs, adverbs, adjectives and nouns."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import Floats
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.batch import Extractor, ParsedText, StoryBatch
from newsjury_ensemble.text.encoder import embed_texts
from newsjury_ensemble.text.families import FeatureFamily
from newsjury_ensemble.text.families.lexicon import load_vader
from newsjury_ensemble.text.scaling import BlockScaler

SCALES = ("pleasantness", "activation", "imagery")
_POS_TAGS = {"all words": "", "verbs": "VERB", "adverbs": "ADV", "adjectives": "ADJ", "nouns": "NOUN"}
_SEED_WORDS = {
    "pleasantness": (
        "joy love wonderful delight peace kindness beautiful success friend laughter comfort paradise gift healthy "
        "sunshine freedom",
        "misery hate horrible agony war cruelty disgusting failure enemy grief torture disease poverty murder filth "
        "betrayal",
    ),
    "activation": (
        "thrilling excitement passion ecstatic adventure explosive energetic intense triumph desire adrenaline frenzy "
        "spectacular daring rage electrifying",
        "dull boring sleepy tedious bland idle routine drab weary plain ordinary monotonous sluggish dreary mundane "
        "paperwork",
    ),
    "imagery": (
        "apple elephant hammer mountain bicycle candle shirt river kitchen tiger umbrella face truck flower "
        "spoon beach",
        "concept although notion extent whether relevance somewhat principle thereby assumption aspect tendency "
        "implicit ought reason vague",
    ),
}


def build_affect_family(settings: ModelSettings) -> FeatureFamily:
    scaler = BlockScaler([f"{scale} of {part}" for part in _POS_TAGS for scale in SCALES])
    return FeatureFamily(_extract_ratings, scaler, 0.4, extractor=_TAG_EXTRACTOR)


def _extract_ratings(batch: StoryBatch) -> Any:
    rows = [row.decode().split() for row in batch.run_extractor(_TAG_EXTRACTOR)]
    vocabulary = pd.Index(sorted({word for row in rows for word in (*row[0::3], *row[1::3])}))
    ratings = rate_words(vocabulary.tolist(), batch.settings)
    values = np.full((len(rows), len(_POS_TAGS), len(SCALES)), np.nan, dtype=np.float32)
    for story_index, row in enumerate(rows):
        word_rows, lemma_rows = (vocabulary.get_indexer(pd.Index(row[start::3], dtype="str")) for start in (0, 1))
        word_ratings, lemma_ratings = ratings[word_rows], ratings[lemma_rows]
        rated, tags = np.where(np.isnan(word_ratings), lemma_ratings, word_ratings), np.array(row[2::3], dtype=str)
        for pos_index, tag in enumerate(_POS_TAGS.values()):
            selected = rated[~np.isnan(rated).any(axis=1) & ((tags == tag) | (not tag))]
            if len(selected):
                values[story_index, pos_index] = selected.mean(axis=0)
    return values.reshape(len(rows), -1)


def _serialize_tags(parsed: ParsedText) -> bytes:
    drop_stops = parsed.settings.stop_words == "list"
    tokens = (token for token in parsed.doc if token.is_alpha and not (drop_stops and token.is_stop))
    triples = (f"{t.lower_} {''.join(t.lemma_.lower().split()) or t.lower_} {t.pos_ or 'X'}" for t in tokens)
    return " ".join(triples).encode()


_TAG_EXTRACTOR = Extractor("tagged", "parse", _serialize_tags, ("stop_words",))


def rate_words(words: Sequence[str], settings: ModelSettings) -> Floats:
    """Return ratings of shape (`words`, `SCALES`), from `settings.affect_table` (NaN if absent) or else estimated.

    The estimate projects a word's embedding on the axis between high and low seed words, and adds VADER's valence.
    """
    if not words:
        return np.empty((0, len(SCALES)))
    if path := settings.affect_table:
        try:
            return _load_affect_table(path, Path(path).stat().st_mtime_ns).reindex(list(words)).to_numpy(np.float64)
        except (OSError, ValueError) as error:
            message = f"should be a CSV file with the columns word, {', '.join(SCALES)}, and numbers in the last three"
            raise InputError.for_field("affect_table", f"{path} {message}.") from error
    vectors, axes = embed_texts(words, settings.encoder), _compute_axes(settings.encoder)
    ratings = np.column_stack([(vectors * axis).sum(axis=1) for axis in axes]).astype(np.float64)
    valences = np.array([load_vader().lexicon.get(word, 0.0) for word in words])
    ratings[:, 0] += 0.05 * valences
    ratings[:, 1] += 0.03 * np.abs(valences)
    return ratings


@lru_cache(maxsize=2)
def _load_affect_table(path: str, mtime_ns: int) -> pd.DataFrame:
    table = pd.read_csv(path, usecols=["word", *SCALES], converters={"word": str.lower})
    return table.set_index("word")[list(SCALES)].astype(float).groupby(level=0).mean()


@cache
def _compute_axes(encoder: str) -> list[Any]:
    means = ([embed_texts(words.split(), encoder).mean(0) for words in seeds] for seeds in _SEED_WORDS.values())
    axes = [high - low for high, low in means]
    return [axis / np.sqrt(np.square(axis).sum()) for axis in axes]
