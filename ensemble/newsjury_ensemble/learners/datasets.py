"""Training sets, and the feature views that learners share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import xlogy

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.corpus import Corpus
from newsjury_ensemble.text.features import FeatureTransformer

View = Literal["all", "presence", "best", "texts"]
"""A learner's input: all features, binary presence, the top features as a dense array, or raw text."""

_MAX_DENSE_FEATURES = 300


@dataclass(frozen=True)
class ModelInputs:
    """The feature matrix and the texts of some stories."""

    matrix: csr_matrix
    texts: Any
    """An array of strings."""

    @classmethod
    def from_corpus(cls, corpus: Corpus, features: FeatureTransformer, rows: Ints) -> "ModelInputs":
        """Return the stories `rows` of `corpus` under the fitted `features`."""
        return cls(features.transform(corpus, rows), corpus.text_array[rows])

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: Ints) -> "ModelInputs":
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(self))):
            return self
        return ModelInputs(self.matrix[rows], self.texts[rows])

    def get_view(self, view: View, columns: Ints | None) -> Any:
        """Return the inputs in the representation `view`, restricted to `columns` unless that is None."""
        if view == "texts":
            return self.texts
        matrix = self.matrix if columns is None else self.matrix[:, columns]
        if view == "presence":
            return csr_matrix(((matrix.data > 0).astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)
        return matrix.toarray() if view == "best" else matrix


@dataclass(frozen=True)
class TrainingSet:
    """Labelled inputs. Caches views and the feature ranking, which all learners share."""

    inputs: ModelInputs
    labels: Ints
    label_count: int
    settings: ModelSettings
    is_return_target: bool
    """Returns are barely predictable from text, so learners regularise more strongly on them."""

    def __len__(self) -> int:
        return len(self.labels)

    def select_rows(self, rows: Ints) -> "TrainingSet":
        """Return the subset `rows`."""
        return TrainingSet(self.inputs[rows], self.labels[rows], self.label_count, self.settings, self.is_return_target)

    @cached_property
    def label_counts(self) -> Ints:
        return np.bincount(self.labels, minlength=self.label_count)

    @property
    def balanced(self) -> "TrainingSet":
        """The set resampled to equal label counts if `settings.balance` asks for that, else the set itself."""
        # Not cached: a reference cycle would keep the matrices alive until the next garbage collection.
        return self._resampled if self.settings.balance in ("oversample", "undersample") else self

    @cached_property
    def _resampled(self) -> "TrainingSet":
        present = np.flatnonzero(self.label_counts)
        size = self.label_counts.max() if self.settings.balance == "oversample" else self.label_counts[present].min()
        rng = np.random.default_rng(0)
        rows = [np.resize(rng.permutation(np.flatnonzero(self.labels == label)), size) for label in present]
        return self.select_rows(np.sort(np.concatenate(rows)))

    @property
    def sample_weights(self) -> Floats | None:
        if self.settings.balance != "weights":
            return None
        return np.asarray(len(self) / np.count_nonzero(self.label_counts) / self.label_counts[self.labels])

    def select_columns(self, view: View) -> Ints | None:
        """Return the feature indexes that `view` uses, or None for all."""
        max_count = self.settings.select_count if self.settings.select != "none" else None
        if view == "best":
            max_count = min(max_count or _MAX_DENSE_FEATURES, _MAX_DENSE_FEATURES)
        return None if max_count is None or view == "texts" else np.sort(self._ranking[:max_count])

    def get_view(self, view: View) -> Any:
        """Return the selected features in the representation `view`. The result is cached."""
        if view not in self._views:
            self._views[view] = self.inputs.get_view(view, self.select_columns(view))
        return self._views[view]

    @cached_property
    def _views(self) -> dict[View, Any]:
        return {}

    @cached_property
    def _ranking(self) -> Ints:
        """Feature indexes in descending order of chi-square or mutual information between presence and label."""
        sizes = self.label_counts[self.label_counts > 0]
        one_hot = (self.labels[:, None] == np.flatnonzero(self.label_counts)).astype(np.float32)
        present = (self.inputs.get_view("presence", None).T @ one_hot).astype(np.float64)
        observed = np.stack([present, sizes - present])
        expected = np.maximum(observed.sum(axis=2, keepdims=True) * sizes / len(self), 1e-12)
        if self.settings.select == "mutual-information":
            cells = xlogy(observed, observed / expected)
        else:
            cells = np.square(observed - expected) / expected
        return np.argsort(-cells.sum(axis=(0, 2)), kind="stable")
