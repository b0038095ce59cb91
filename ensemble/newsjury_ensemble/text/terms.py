"""Hashed term counts, and the vocabulary that is fitted on them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, hstack
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.sparsefuncs_fast import inplace_csr_row_normalize_l2

from newsjury_ensemble.arrays import Floats, Ints

TermKeys = NDArray[np.uint64]


def hash_terms(terms: Iterable[str]) -> TermKeys:
    """Return the 64-bit hash of each of `terms`."""
    from spacy.strings import hash_string  # type: ignore[attr-defined]

    return np.fromiter(map(hash_string, terms), dtype=np.uint64)


@dataclass(frozen=True)
class TermCounts:
    """A (stories, terms) count matrix. Columns are sorted by term hash, so other stories cannot reorder them."""

    keys: TermKeys
    counts: csr_matrix

    @classmethod
    def from_keys(cls, stories: Sequence[TermKeys]) -> "TermCounts":
        """Return the counts of `stories`, each an array of term hashes."""
        columns, keys = pd.factorize(np.concatenate([np.empty(0, np.uint64), *stories]), sort=True)
        starts = np.cumsum([0, *map(len, stories)])
        counts = csr_matrix((np.ones(len(columns), np.float32), columns, starts), shape=(len(stories), len(keys)))
        counts.sum_duplicates()
        return cls(np.asarray(keys), counts)

    def __getitem__(self, rows: Ints) -> "TermCounts":
        return TermCounts(self.keys, self.counts[rows])

    def find_rows_containing(self, keys: TermKeys) -> Ints:
        """Return rows that together contain every one of `keys` that occurs in this matrix."""
        columns = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.unique(self._row_by_column[columns[self.keys[columns] == keys]]) if len(self.keys) else columns[:0]

    @cached_property
    def _row_by_column(self) -> Ints:
        rows, sizes = np.zeros(len(self.keys), np.int64), np.diff(self.counts.indptr)
        rows[self.counts.indices] = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        return rows

    @property
    def checksums(self) -> Floats:
        """The sum of each story's term hashes, which identifies its terms."""
        return np.asarray(self.counts @ self.keys.astype(np.float64))


class Vocabulary(TransformerMixin, BaseEstimator):
    """Keeps terms in at least `min_stories` training rows, weighted as `tf`, `tf-idf`, `both`, `counts` or `flags`."""

    def __init__(self, weighting: str | None = "tf-idf", min_stories: int = 2, max_features: int = 100_000) -> None:
        self.weighting = weighting
        self.min_stories = min_stories
        self.max_features = max_features

    def fit(self, terms: TermCounts, y: object = None) -> Self:
        story_counts = np.bincount(terms.counts.indices, minlength=len(terms.keys))
        columns = np.flatnonzero(story_counts >= self.min_stories)
        if len(columns) > self.max_features:
            columns = np.sort(columns[np.argsort(-story_counts[columns], kind="stable")[: self.max_features]])
        self.keys_ = terms.keys[columns]
        self.idf_ = (np.log((1 + terms.counts.shape[0]) / (1 + story_counts[columns])) + 1).astype(np.float32)
        return self

    def transform(self, terms: TermCounts) -> csr_matrix:
        counts = self._align_columns(terms)
        if self.weighting in ("counts", "flags"):
            return counts.sign() if self.weighting == "flags" else counts
        parts = []
        if self.weighting in ("tf", "both"):
            parts.append(counts.copy())
        if self.weighting != "tf":
            counts.data = (1 + np.log(counts.data)) * self.idf_[counts.indices]
            parts.append(counts)
        for part in parts:
            inplace_csr_row_normalize_l2(part)
        return parts[0] if len(parts) == 1 else hstack(parts, format="csr") * np.float32(0.5**0.5)

    def _align_columns(self, terms: TermCounts) -> csr_matrix:
        shape = (terms.counts.shape[0], len(self.keys_))
        if not len(terms.keys):
            return csr_matrix(shape, dtype=np.float32)
        sources = np.minimum(np.searchsorted(terms.keys, self.keys_), len(terms.keys) - 1)
        targets = np.flatnonzero(terms.keys[sources] == self.keys_).astype(np.int32)
        shared = terms.counts[:, sources[targets]]
        return csr_matrix((shared.data, targets[shared.indices], shared.indptr), shape=shape)

    def get_feature_names_out(self, input_features: Any = None) -> TermKeys:
        """Return the term hashes. `FeatureTransformer.describe_columns` resolves them to strings."""
        return np.tile(self.keys_, 2 if self.weighting == "both" else 1)
