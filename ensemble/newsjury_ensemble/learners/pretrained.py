"""Hugging Face models that vote without training: text classifiers and zero-shot labels. Needs PyTorch."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np

from newsjury_ensemble.arrays import Floats
from newsjury_ensemble.cache import CachedLoader, ModelUnavailableError, compute_digest, get_or_compute
from newsjury_ensemble.learners.base import ModelVoter, VoterInputs
from newsjury_ensemble.text.encoder import use_transformers
from newsjury_ensemble.text.preprocessing import truncate_text

_CHUNK_SIZE = 200
"""Scores are written to the cache after this many texts."""
_MAX_TOKENS = 512


class PipelineVoter(ModelVoter):
    """A voter that runs a `transformers` pipeline on each story's lead, and caches the scores."""

    @abstractmethod
    def _load_model(self) -> tuple[Any, list[str], list[list[int]]]:
        """Return the pipeline, its lower-case labels, and for each target label the indexes of those that count."""

    @abstractmethod
    def _score_text(self, pipeline: Any, text: str, labels: list[str]) -> dict[str, float]:
        """Return the score of `text` by label. One text per call: padding to a batch would change the rounding."""

    def predict_proba(self, inputs: VoterInputs) -> Floats:
        pipeline, labels, sources = self._load_model()
        # A few of the last weights distinguish a retrained local model from its predecessor.
        weights = [value for layer in list(pipeline.model.parameters())[-2:] for value in layer.flatten()[:8].tolist()]
        store = f"pretrained-{compute_digest(self.model_name, isinstance(self, ZeroShotVoter), labels, weights)}"

        def serialize_scores(text: str) -> bytes:
            by_label = self._score_text(pipeline, text, labels)
            return np.array([by_label[label] for label in labels], dtype=np.float64).tobytes()

        def score_chunk(texts: list[str]) -> bytes:
            return b"".join(get_or_compute(store, texts, lambda rows: (serialize_scores(texts[row]) for row in rows)))

        leads = [truncate_text(inputs.corpus.texts[row], inputs.corpus.settings.lead) for row in inputs.rows]
        chunks = (score_chunk(leads[start : start + _CHUNK_SIZE]) for start in range(0, len(leads), _CHUNK_SIZE))
        scores = np.frombuffer(b"".join(chunks)).reshape(-1, len(labels))
        totals = np.column_stack([scores[:, source].sum(axis=1) for source in sources]) + 1e-9
        return np.asarray(totals / totals.sum(axis=1, keepdims=True))


class ClassifierVoter(PipelineVoter):
    """A text classifier whose label names match two of the target's, or the positive one of a binary target."""

    def _load_model(self) -> tuple[Any, list[str], list[list[int]]]:
        pipeline = _load_classifier(self.model_name)
        target_labels, positive = self.mapping.labels, self.mapping.positive
        labels = [label.lower() for label in pipeline.model.config.id2label.values()]
        matches = [[index for index, label in enumerate(labels) if label == name.lower()] for name in target_labels]
        if sum(map(bool, matches)) >= 2:
            return pipeline, labels, matches
        if len(target_labels) == 2 and positive is not None and matches[positive]:
            matches[1 - positive] = [index for index in range(len(labels)) if index not in matches[positive]]
            return pipeline, labels, matches
        message = f"answers {', '.join(labels[:10])}, which do not match the labels {', '.join(target_labels)}"
        raise ModelUnavailableError(f"{self.model_name} {message}.")

    def _score_text(self, pipeline: Any, text: str, labels: list[str]) -> dict[str, float]:
        max_length = min(_MAX_TOKENS, pipeline.tokenizer.model_max_length)
        output = pipeline(text, top_k=None, truncation=True, max_length=max_length)
        return {entry["label"].lower(): entry["score"] for entry in output}


class ZeroShotVoter(PipelineVoter):
    """An entailment model that scores the hypothesis "This news is LABEL." for each label."""

    def _load_model(self) -> tuple[Any, list[str], list[list[int]]]:
        labels = ["negative" if label == "non-positive" else label for label in map(str.lower, self.mapping.labels)]
        return _load_zero_shot(self.model_name), labels, [[index] for index in range(len(labels))]

    def _score_text(self, pipeline: Any, text: str, labels: list[str]) -> dict[str, float]:
        output = pipeline(text, candidate_labels=labels, hypothesis_template="This news is {}.")
        return dict(zip(output["labels"], output["scores"], strict=True))


def _load_pipeline(task: str, name: str) -> Any:
    with use_transformers(name) as transformers:
        return transformers.pipeline(task, model=name, device="cpu", trust_remote_code=False)


_load_zero_shot = CachedLoader(partial(_load_pipeline, "zero-shot-classification"))
_load_classifier = CachedLoader(partial(_load_pipeline, "text-classification"))
