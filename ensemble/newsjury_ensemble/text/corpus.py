"""The stateless half of the text pipeline: feature extraction from each story independently. Nothing is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from newsjury_ensemble.arrays import Flags, Ints
from newsjury_ensemble.parallel import Executor, LocalExecutor, get_core_count
from newsjury_ensemble.progress import Progress, null_progress
from newsjury_ensemble.sampling import sample_indexes
from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.batch import Extractor, StoryBatch
from newsjury_ensemble.text.families import load_family
from newsjury_ensemble.text.preprocessing import clean_text, get_story_texts, is_english
from newsjury_ensemble.text.terms import TermCounts, TermKeys

Stories = pd.DataFrame | Sequence[str]
"""A stories table, or bare texts."""

# Costs are in parsed characters. An unparsed character costs about 1/30, and each story 100 more.
_MIN_BATCH_COST, _MAX_BATCH_COST = 10_000, 100_000
_MIN_PARALLEL_COST = 200_000
"""About 1,000 sentences. Below it, starting processes and loading their models takes longer than it saves."""
_CACHE_PROBE_SIZE = 200


def to_story_table(stories: Stories) -> pd.DataFrame:
    """Return `stories` as a table with at least the columns that feature families use."""
    if not isinstance(stories, pd.DataFrame):
        stories = pd.DataFrame({"text": [stories] if isinstance(stories, str) else list(stories)}, dtype="str")
    table = stories.reset_index(drop=True)
    blank = pd.Series("", index=table.index, dtype="str")
    return table.assign(
        id=table.get("id", pd.Series(table.index + 1)).astype("str"),
        **{name: table.get(name, blank).fillna("").astype("str") for name in ("symbol", "topics")},
    )


@dataclass(frozen=True)
class Corpus:
    """Stories and each family's raw features, which are extracted on first use."""

    stories: pd.DataFrame
    settings: ModelSettings
    prices: pd.DataFrame | None = None
    _blocks: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_stories(cls, stories: Stories, settings: ModelSettings, prices: pd.DataFrame | None = None) -> "Corpus":
        """Return the corpus of `stories`, with the preset of `settings` applied."""
        return cls(to_story_table(stories), settings.with_preset(), prices)

    def __len__(self) -> int:
        return len(self.stories)

    @cached_property
    def texts(self) -> list[str]:
        markup = "markup" not in self.settings.skip_steps
        return [clean_text(text, markup) for text in get_story_texts(self.stories)]

    @cached_property
    def text_array(self) -> Any:
        return np.array(self.texts, dtype=object)

    @cached_property
    def is_empty(self) -> Flags:
        return np.array([not any(map(str.isalnum, text)) for text in self.texts], dtype=bool)

    @cached_property
    def is_foreign(self) -> Flags:
        return np.array([self.settings.english_only and not is_english(text) for text in self.texts], dtype=bool)

    @cached_property
    def readable(self) -> Flags:
        """A mask of the stories that models are trained on and vote on."""
        usable = ~self.is_empty & ~self.is_foreign
        if usable.all() or any(load_family(name, self.settings).needs_text for name in self.settings.families):
            return usable
        return np.ones(len(self), dtype=bool)

    def get_batch(self, rows: Ints) -> StoryBatch:
        """Return the stories `rows` as a batch. Unreadable stories have an empty text."""
        texts = [self.texts[row] if self.readable[row] else "" for row in rows]
        return StoryBatch(texts, self._metadata.iloc[rows], self.settings, self.prices)

    @cached_property
    def _metadata(self) -> pd.DataFrame:
        return self.stories.drop(columns=["headline", "text"], errors="ignore")

    def get_batch_ranges(self, batch_count: int = 1) -> list[Ints]:
        """Return about `batch_count` row ranges of equal cost. The cost is bounded: a batch holds all its tokens."""
        lengths = np.fromiter(map(len, self.texts), np.int64)
        costs = np.cumsum(100 + np.minimum(lengths, self.settings.lead) + lengths // 30)
        if not len(costs):
            return []
        batch_indexes = costs // np.clip(costs[-1] // batch_count + 1, _MIN_BATCH_COST, _MAX_BATCH_COST)
        return np.split(np.arange(len(self)), np.flatnonzero(np.diff(batch_indexes)) + 1)

    @property
    def is_extracted(self) -> bool:
        return bool(self._blocks)

    @property
    def blocks(self) -> dict[str, Any]:
        """The raw features by family, with one row per story."""
        if not self.is_extracted:
            self.extract_features()
        return self._blocks

    @cached_property
    def hashes(self) -> TermKeys:
        """One hash per story, which changes with any model input of that story."""
        tables = [pd.DataFrame({"text": pd.Series(self.texts, dtype=object), "readable": self.readable})]
        for block in self.blocks.values():
            tables.append(pd.DataFrame(block.checksums if isinstance(block, TermCounts) else block))
        return np.asarray(pd.util.hash_pandas_object(pd.concat(tables, axis=1), index=False, categorize=False))

    def extract_features(self, progress: Progress = null_progress, executor: Executor | None = None) -> None:
        """Compute `blocks` on `executor`. By default, use every core if much is uncached, and else this process."""
        families = {name: load_family(name, self.settings) for name in self.settings.families}
        if executor is None:
            is_large = self._has_large_backlog([family.extractor for family in families.values() if family.extractor])
            executor = LocalExecutor(get_core_count() if is_large else 1)
        # Many batches per worker, so that a worker that starts late does not delay the others.
        ranges = self.get_batch_ranges(24 * executor.worker_count)
        batches = [replace(self.get_batch(rows), prices=None) for rows in ranges]

        def report_progress(fraction: float, message: str) -> None:
            progress(fraction, f"Reading story {min(int(fraction * len(self)) + 1, len(self)):,} of {len(self):,}")

        text_families = [name for name, family in families.items() if family.needs_text]
        results = executor.map(_extract_text_features, text_families, batches, report_progress)
        blocks = {}
        for name, family in families.items():
            if family.needs_text:
                blocks[name] = family.concatenate([result.pop(name) for result in results])
            else:
                blocks[name] = family.concatenate([family.extract(self.get_batch(np.arange(len(self))))])
        self._blocks.update(blocks)

    def _has_large_backlog(self, extractors: list[Extractor]) -> bool:
        """Return whether one of `extractors` has `_MIN_PARALLEL_COST` of uncached work, estimated from a sample."""
        lengths = np.fromiter(map(len, self.texts), np.int64)
        token_cost, parse_cost = lengths.sum() // 30, np.minimum(lengths, self.settings.lead).sum()
        if max(token_cost, parse_cost) < _MIN_PARALLEL_COST:
            return False
        sample = self.get_batch(sample_indexes(len(self), _CACHE_PROBE_SIZE, seed=0))
        for extractor in extractors:
            cost = token_cost if extractor.level == "tokens" else parse_cost
            if cost * sample.count_uncached(extractor) / len(sample.texts) >= _MIN_PARALLEL_COST:
                return True
        return False


def _extract_text_features(families: list[str], batch: StoryBatch, progress: Progress) -> dict[str, Any]:
    """Return the raw features of `batch` for `families`. Works on a copy, so that its parses are freed afterwards."""
    progress(0, "")
    batch = replace(batch)
    return {name: load_family(name, batch.settings).extract(batch) for name in families}


class CorpusBuilder(TransformerMixin, BaseEstimator):
    """A scikit-learn transformer from stories to a `Corpus`."""

    def __init__(self, settings: ModelSettings, prices: pd.DataFrame | None = None) -> None:
        self.settings = settings
        self.prices = prices

    def fit(self, stories: Stories, y: object = None) -> Self:
        return self

    def transform(self, stories: Stories) -> Corpus:
        return Corpus.from_stories(stories, self.settings, self.prices)
