"""The interface of a model that votes on stories. `registry` lists the implementations."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.cache import ModelUnavailableError
from newsjury_ensemble.evidence.target import Target
from newsjury_ensemble.learners.datasets import ModelInputs
from newsjury_ensemble.learners.inspection import Explanation, compute_effects
from newsjury_ensemble.learners.training import CHUNK_SIZE, Trainer
from newsjury_ensemble.learners.training_tasks import TargetMapping
from newsjury_ensemble.predictions import Forecast, argmax_rows
from newsjury_ensemble.progress import Progress
from newsjury_ensemble.text.corpus import Corpus
from newsjury_ensemble.text.features import FeatureTransformer


@dataclass(frozen=True)
class VoterInputs:
    """The readable stories `rows` of `corpus`. Voters that share a transformer share its output."""

    corpus: Corpus
    rows: Ints
    _transformed: dict[FeatureTransformer, ModelInputs] = field(default_factory=dict)

    def transform(self, features: FeatureTransformer) -> ModelInputs:
        """Return these stories under the fitted `features`."""
        if features not in self._transformed:
            self._transformed[features] = ModelInputs.from_corpus(self.corpus, features, self.rows)
        return self._transformed[features]


@dataclass(frozen=True)
class ModelVoter(ABC):
    """One model's votes on one target. Instances are pickled with `TrainedModels`.

    A pretrained voter only implements `predict_proba`. One that learns from the project's labels also overrides `fit`
    and `predict_out_of_sample`. Both are class methods, because the voters of one type may share their features.
    """

    name: str
    """The voter's name, without `model:`."""
    model_name: str
    mapping: TargetMapping

    @classmethod
    def fit(cls, trainer: Trainer, models: dict[str, str], targets: list[Target]) -> list[Self]:
        """Return the voters of `models` (model name by voter name) on `targets`, fitted on all known labels."""
        mappings = list(map(TargetMapping.from_target, targets))
        return [cls(name, model_name, mapping) for name, model_name in models.items() for mapping in mappings]

    @classmethod
    def predict_out_of_sample(
        cls, trainer: Trainer, models: dict[str, str], targets: list[Target], progress: Progress
    ) -> Iterator[tuple[str, Forecast]]:
        """Yield (target name, forecast) for the stories of `trainer`, and add reasons for abstaining to its notes."""
        corpus = trainer.splitter.corpus
        inputs = VoterInputs(corpus, np.flatnonzero(corpus.readable & trainer.splitter.evidence.is_scored))
        for voter in cls.fit(trainer, models, targets):
            progress(1, f"Asking {voter.name}")
            try:
                yield voter.mapping.target, voter.predict(inputs)
            except ModelUnavailableError as error:
                trainer.notes.append(f"model:{voter.name} abstains. {error}")

    @property
    def label_count(self) -> int:
        return len(self.mapping.labels)

    @abstractmethod
    def predict_proba(self, inputs: VoterInputs) -> Floats:
        """Return probabilities of shape (`inputs.rows`, `label_count`). No row may depend on the other rows.

        Raise ModelUnavailableError if the model cannot be loaded.
        """

    def to_forecast(self, probabilities: Floats) -> Forecast:
        """Return the forecast on the target that `probabilities`, from `predict_proba` or NaN, amount to."""
        return self.mapping.to_forecast(self.name, probabilities, argmax_rows(probabilities, self.mapping.positive))

    def predict(self, inputs: VoterInputs) -> Forecast:
        """Return the forecast for all of `inputs.corpus`, which abstains outside `inputs.rows`."""
        return _predict_chunks([self], inputs.corpus, [inputs] if len(inputs.rows) else [])[0]

    def explain(self, story: VoterInputs, words: list[str], variants: VoterInputs) -> Explanation:
        """Return the explanation of the vote on one `story`. `words` and `variants` are its `build_word_occlusions`."""
        vote = self.predict(story)
        label = int(vote.labels[0])
        effects = compute_effects(self.predict(variants).probabilities[:, label])
        word_effects = pd.DataFrame({"word": words, "effect": effects})
        return Explanation(self.mapping.labels[label], float(vote.probabilities[0, label]), word_effects)


def predict_forecasts(voters: Sequence[ModelVoter], corpus: Corpus) -> list[Forecast]:
    """Return the forecast of each of `voters` for `corpus`. Works in chunks, to bound the memory for features."""
    rows = np.flatnonzero(corpus.readable)
    chunks = (VoterInputs(corpus, rows[start : start + CHUNK_SIZE]) for start in range(0, len(rows), CHUNK_SIZE))
    return _predict_chunks(voters, corpus, chunks)


def _predict_chunks(voters: Sequence[ModelVoter], corpus: Corpus, chunks: Iterable[VoterInputs]) -> list[Forecast]:
    results = [(voter, np.full((len(corpus), voter.label_count), np.nan)) for voter in voters]
    for inputs in chunks:
        for voter, probabilities in results:
            probabilities[inputs.rows] = voter.predict_proba(inputs)
    return [voter.to_forecast(probabilities) for voter, probabilities in results]
