"""The story's symbol and topics, one-hot."""

from itertools import chain

from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.batch import StoryBatch
from newsjury_ensemble.text.families import FeatureFamily
from newsjury_ensemble.text.terms import TermCounts, Vocabulary, hash_terms


def build_categories_family(settings: ModelSettings) -> FeatureFamily:
    return FeatureFamily(
        extract=_extract_terms,
        transformer=Vocabulary("flags", settings.min_stories),
        weight=0.5,
        concatenate=lambda batches: TermCounts.from_keys(list(map(hash_terms, chain(*batches)))),
        get_term_names=lambda batch: chain(*_extract_terms(batch)),
        needs_text=False,
    )


def _extract_terms(batch: StoryBatch) -> list[list[str]]:
    return [
        [*([f"symbol {symbol}"] if symbol else []), *(f"topic {name}" for name in topics.split("|") if name)]
        for symbol, topics in zip(batch.stories["symbol"], batch.stories["topics"], strict=True)
    ]
