"""A ridge regression on text features, fitted once per fold."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.settings import Settings

FOLD_COUNT = 10
_PENALTY = 1.0
_LEAD_LENGTH = 600
_HASH_BITS = 18
_CHUNK_SIZE = 20_000

FeatureExtractor = Callable[[Ints], sparse.csr_array]
"""Maps story indexes to one row of about unit norm per story."""


def _get_leads(stories: pd.DataFrame) -> "pa.Array[Any]":
    """Return the beginning of the headline and of the text of each of `stories`."""
    parts = [pc.utf8_slice_codeunits(pa.chunked_array(stories[name]), 0, _LEAD_LENGTH) for name in ("headline", "text")]
    return pc.binary_join_element_wise(*parts, pa.scalar(" ", parts[0].type)).combine_chunks()


def _hash_words(texts: "pa.Array[Any]") -> sparse.csr_array:
    """Return the count of each hashed word in each of `texts`."""
    tokens = pc.utf8_split_whitespace(texts)
    encoded = pc.dictionary_encode(tokens.flatten())
    # Normalizing the distinct tokens is much faster than normalizing the texts.
    words = pc.replace_substring_regex(pc.utf8_lower(encoded.dictionary), r"^\pP+|\pP+$", "")
    hashes = np.fromiter(map(crc32, words.cast(pa.large_binary()).to_pylist()), np.int64) % 2**_HASH_BITS
    columns, offsets = hashes[encoded.indices.to_numpy()], np.array(tokens.offsets)
    counts = sparse.csr_array((np.ones(len(columns)), columns, offsets), shape=(len(texts), 2**_HASH_BITS))
    counts.sum_duplicates()
    return counts


@lru_cache(maxsize=1)
def _hash_corpus_words(texts: tuple[str, ...]) -> sparse.csr_array:
    """Cached, since each wave and each new label refits the model on the same texts."""
    return _hash_words(pa.array(texts, pa.large_string()))


def fit_word_features(stories: pd.DataFrame, training_rows: Ints) -> FeatureExtractor:
    """Return the extractor of the words of `stories`, weighted by inverse document frequency in `training_rows`."""
    texts = stories[["headline", "text"]]
    all_counts = _hash_corpus_words(tuple(_get_leads(texts).to_pylist())) if len(texts) <= _CHUNK_SIZE else None

    def count_words(rows: Ints) -> sparse.csr_array:
        return _hash_words(_get_leads(texts.take(rows))) if all_counts is None else all_counts[rows]

    vocabulary, story_counts = np.unique(count_words(training_rows).indices, return_counts=True)
    # Column 0 takes the unseen words. They weigh as a word of one story, so that norms are equal outside the sample.
    column_by_hash = np.zeros(2**_HASH_BITS, np.int32)
    column_by_hash[vocabulary] = np.arange(1, len(vocabulary) + 1)
    idf = np.log((1 + len(training_rows)) / (1 + np.append(1, story_counts))) + 1

    def extract_features(rows: Ints) -> sparse.csr_array:
        counts = count_words(rows)
        columns, row_indexes = column_by_hash[counts.indices], np.repeat(np.arange(len(rows)), np.diff(counts.indptr))
        weights = idf[columns]
        weights /= np.sqrt(np.bincount(row_indexes, weights**2))[row_indexes]
        return sparse.csr_array((weights, columns, counts.indptr), shape=(len(rows), len(idf)))

    return extract_features


def fit_full_features(stories: pd.DataFrame, training_rows: Ints, settings: Settings) -> FeatureExtractor:
    """Return the extractor of the feature families in `settings`, fitted on `training_rows` without their labels."""
    from newsjury_ensemble.text.features import text_pipeline  # Imports spaCy and scikit-learn.

    pipeline = text_pipeline(settings).fit(stories.take(training_rows))
    return lambda rows: sparse.csr_array(pipeline.transform(stories.take(rows)))


@dataclass(frozen=True)
class TextModel:
    """One linear model per fold, each fitted on the stories of the other folds."""

    extract_features: FeatureExtractor
    coefficients: Floats
    """Features by folds by labels."""

    @classmethod
    def fit(cls, extract_features: FeatureExtractor, rows: Ints, labels: Floats, folds: Ints) -> "TextModel":
        """Fit the one-hot `labels` of the stories `rows`, each of which is in one of `folds`."""
        features = extract_features(rows)
        transposed = sparse.csr_array(features.T)
        is_training = (folds[:, None] != np.arange(FOLD_COUNT))[:, :, None]
        means = (labels[:, None] * is_training).sum(axis=0) / np.maximum(is_training.sum(axis=0), 1)
        targets = (labels[:, None] - means) * is_training

        def multiply_system(vector: Floats) -> Floats:
            product = features @ (transposed @ vector.reshape(len(labels), -1))
            return np.asarray((product.reshape(targets.shape) * is_training).ravel() + _PENALTY * vector)

        # The dual problems of all folds and labels, as one block-diagonal system.
        system = LinearOperator((targets.size, targets.size), multiply_system, dtype=np.float64)
        duals, _ = cg(system, targets.ravel(), rtol=0.01, maxiter=30)
        return cls(extract_features, (transposed @ duals.reshape(len(labels), -1)).reshape(-1, *means.shape))

    def predict_scores(self, rows: Ints, folds: Ints) -> Floats:
        """Return a score around zero per label for the stories `rows`, from the models that left out their `folds`."""
        scores = np.zeros((len(rows), self.coefficients.shape[2]))
        for start in range(0, len(rows), _CHUNK_SIZE):
            chunk = slice(start, start + _CHUNK_SIZE)
            features = self.extract_features(rows[chunk])
            scores[chunk] = apply_fold_coefficients(features, self.coefficients, folds[chunk])
        return scores


def apply_fold_coefficients(features: sparse.csr_array, coefficients: Floats, folds: Ints) -> Floats:
    """Return `features[i] @ coefficients[:, folds[i]]` for each row `i`."""
    columns = features.indices.astype(np.int64) * FOLD_COUNT + np.repeat(folds, np.diff(features.indptr))
    shape = features.shape[0], features.shape[1] * FOLD_COUNT
    by_fold = sparse.csr_array((features.data, columns, features.indptr), shape=shape)
    return np.asarray(by_fold @ coefficients.reshape(shape[1], coefficients.shape[2]))
