"""The fitted half of the text pipeline: transformers that learn from the training rows."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, hstack, issparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline

from newsjury_ensemble.arrays import Ints
from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.corpus import Corpus, CorpusBuilder
from newsjury_ensemble.text.families import load_family
from newsjury_ensemble.text.terms import hash_terms


def text_pipeline(settings: ModelSettings, prices: pd.DataFrame | None = None) -> Pipeline:
    """Return an unfitted pipeline from stories or texts to a sparse matrix, for any scikit-learn estimator.

    `settings` selects the feature families. Only the `returns` family needs `prices`.
    """
    return Pipeline([("read", CorpusBuilder(settings, prices)), ("features", FeatureTransformer())])


class FeatureTransformer(TransformerMixin, BaseEstimator):
    """Concatenates the features of all families. A story's row does not depend on the other rows transformed."""

    def fit(self, corpus: Corpus, y: object = None, rows: Ints | None = None) -> Self:
        rows = np.arange(len(corpus)) if rows is None else rows
        families = {name: load_family(name, corpus.settings) for name in corpus.settings.families}
        self.steps_ = {name: family.transformer.fit(corpus.blocks[name][rows]) for name, family in families.items()}
        # The weights are relative: a whole row has a norm of about one for any number of families.
        norm = sum(family.weight**2 for family in families.values()) ** 0.5
        self.weights_ = {name: np.float32(family.weight / norm) for name, family in families.items()}
        self.column_ends_ = np.cumsum([len(step.get_feature_names_out()) for step in self.steps_.values()])
        return self

    def transform(self, corpus: Corpus, rows: Ints | None = None) -> csr_matrix:
        rows = np.arange(len(corpus)) if rows is None else rows
        parts = [_to_csr(step.transform(corpus.blocks[name][rows])) for name, step in self.steps_.items()]
        for part, weight in zip(parts, self.weights_.values(), strict=True):
            part.data *= weight
        matrix = hstack(parts, format="csr", dtype=np.float32)
        # SciPy would otherwise do this in place later, while another thread's learner reads the matrix.
        matrix.sum_duplicates()
        return matrix

    def describe_columns(self, columns: Sequence[int] | Ints, corpus: Corpus) -> pd.DataFrame:
        """Return the `family` and `feature` name of each of `columns`. Term hashes are resolved from `corpus`."""
        described = np.empty((len(columns), 2), dtype=object)
        family_indexes = np.searchsorted(self.column_ends_, columns, side="right")
        for family_index, (name, step) in enumerate(self.steps_.items()):
            if len(indexes := np.flatnonzero(family_indexes == family_index)):
                offsets = np.asarray(columns)[indexes] - self.column_ends_[family_index]
                names = np.asarray(step.get_feature_names_out())[offsets]
                described[indexes, 0] = name
                described[indexes, 1] = _resolve_term_names(name, names, corpus) if names.dtype == np.uint64 else names
        return pd.DataFrame(described, columns=["family", "feature"], dtype="str")


def _to_csr(values: Any) -> csr_matrix:
    if issparse(values):
        return csr_matrix(values)
    # Built directly, since looking for zeros in dense vectors takes longer than the rest of the transform.
    row_count, column_count = values.shape
    columns = np.tile(np.arange(column_count, dtype=np.int32), row_count)
    return csr_matrix((values.ravel(), columns, np.arange(row_count + 1) * column_count), shape=values.shape)


def _resolve_term_names(name: str, keys: Any, corpus: Corpus) -> list[str]:
    """Return the terms with the hashes `keys`. Only hashes are stored, so one story per term is extracted again."""
    block, get_term_names = corpus.blocks[name], load_family(name, corpus.settings).get_term_names
    terms = list(get_term_names(corpus.get_batch(block.find_rows_containing(keys)))) if get_term_names else []
    terms_by_key = dict(zip(hash_terms(terms).tolist(), terms, strict=True))
    return [terms_by_key.get(key, "") for key in keys.tolist()]
