"""The families `lsa`, `lda` and `nmf`: low-rank decompositions of the training rows' term counts."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.decomposition import NMF, LatentDirichletAllocation, TruncatedSVD
from sklearn.exceptions import ConvergenceWarning

from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.families import FeatureFamily
from newsjury_ensemble.text.families.bow import build_ngram_family
from newsjury_ensemble.text.scaling import BlockScaler
from newsjury_ensemble.text.terms import TermCounts, Vocabulary

_MAX_STORIES = 5000
_MAX_TERMS = 5000


def build_lsa_family(settings: ModelSettings) -> FeatureFamily:
    """Latent semantic analysis."""
    model = TruncatedSVD(n_iter=3, random_state=0)
    return build_ngram_family(settings, TopicTransformer(model, settings))


def build_lda_family(settings: ModelSettings) -> FeatureFamily:
    """Latent Dirichlet allocation."""
    model = LatentDirichletAllocation(max_iter=6, max_doc_update_iter=20, random_state=0)
    return build_ngram_family(settings, TopicTransformer(model, settings, infer=True))


def build_nmf_family(settings: ModelSettings) -> FeatureFamily:
    """Non-negative matrix factorisation."""
    model = NMF(init="nndsvd", max_iter=30, random_state=0)
    return build_ngram_family(settings, TopicTransformer(model, settings))


class TopicTransformer(TransformerMixin, BaseEstimator):
    """With `infer`, `model` infers topics from raw counts; otherwise TF-IDF is projected on its components."""

    def __init__(self, model: Any, settings: ModelSettings, infer: bool = False) -> None:
        self.model = model
        self.settings = settings
        self.infer = infer

    def fit(self, terms: TermCounts, y: object = None) -> Self:
        story_count = terms.counts.shape[0]
        terms = terms[np.arange(0, story_count, -(-story_count // _MAX_STORIES))]
        weighting = "counts" if self.infer else "tf-idf"
        self.vocabulary_ = Vocabulary(weighting, self.settings.min_stories, _MAX_TERMS).fit(terms)
        matrix = self.vocabulary_.transform(terms)
        self.n_components_ = max(min(self.settings.dimensions, min(matrix.shape) - 1), 0)
        if self.n_components_:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), np.errstate(invalid="ignore"):
                self.model_ = clone(self.model).set_params(n_components=self.n_components_).fit(matrix)
        self.scale_ = BlockScaler(per_column=False).fit(self._compute_topics(terms))
        return self

    def transform(self, terms: TermCounts) -> NDArray[np.float32]:
        return self.scale_.transform(self._compute_topics(terms))

    def _compute_topics(self, terms: TermCounts) -> Any:
        matrix = self.vocabulary_.transform(terms)
        if not self.n_components_:
            return np.zeros((matrix.shape[0], 0), dtype=np.float32)
        # `NMF.transform` stops when its whole batch has converged, so one story would affect another.
        return self.model_.transform(matrix) if self.infer else matrix @ self.model_.components_.T

    def get_feature_names_out(self, input_features: Any = None) -> list[str]:
        return [f"topic {index + 1}" for index in range(self.n_components_)]
