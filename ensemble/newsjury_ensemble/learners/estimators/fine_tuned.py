"""A Hugging Face encoder, fine-tuned with all but its top layers frozen. Needs PyTorch."""

from importlib import import_module
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.learners.datasets import TrainingSet
from newsjury_ensemble.learners.estimators import Learner
from newsjury_ensemble.text.encoder import use_transformers

_BATCH_SIZE = 16
_MAX_TOKENS = 128
_EPOCH_COUNT = 3


class FineTunedEncoder(BaseEstimator):
    """The encoder `name` with a linear head. Its top `layers` layers are trained at the learning rate `rate`."""

    def __init__(self, name: str, layers: int, rate: float) -> None:
        self.name = name
        self.layers = layers
        self.rate = rate

    def fit(self, texts: Any, labels: Ints, sample_weight: Floats | None = None) -> Self:
        self.classes_, class_indexes = np.unique(labels, return_inverse=True)
        weights = np.ones(len(labels)) if sample_weight is None else sample_weight
        with use_transformers(self.name) as transformers:
            self.tokenizer_ = transformers.AutoTokenizer.from_pretrained(self.name, trust_remote_code=False)
            self.encoder_ = transformers.AutoModel.from_pretrained(self.name, trust_remote_code=False)
        torch = import_module("torch")
        # Dropout stays off and the head starts at zero, so the order of the stories is the only source of randomness.
        self.encoder_.eval().requires_grad_(False)
        stacks = [module for module in self.encoder_.modules() if isinstance(module, torch.nn.ModuleList)]
        tuned = torch.nn.ModuleList(list(max(stacks, key=len, default=[]))[::-1][: self.layers]).requires_grad_(True)
        self.head_ = torch.nn.Linear(self.encoder_.config.hidden_size, len(self.classes_))
        for parameter in self.head_.parameters():
            torch.nn.init.zeros_(parameter)
        groups = [{"params": self.head_.parameters(), "lr": 30 * self.rate}, {"params": tuned.parameters()}]
        optimiser, rng = torch.optim.AdamW(groups, lr=self.rate), np.random.default_rng(0)
        for _ in range(_EPOCH_COUNT):
            for rows in np.array_split(rng.permutation(len(labels)), -(-len(labels) // _BATCH_SIZE)):
                logits, targets = self._compute_logits(list(texts[rows])), torch.tensor(class_indexes[rows])
                losses = torch.nn.functional.cross_entropy(logits, targets, reduction="none")
                (losses * torch.tensor(weights[rows])).mean().backward()
                optimiser.step()
                optimiser.zero_grad()
        return self

    def decision_function(self, texts: Any) -> Floats:
        # One text per call: with padding, other texts in the batch would change the rounding.
        with import_module("torch").no_grad():
            return np.concatenate([self._compute_logits([text]).numpy() for text in texts])

    def _compute_logits(self, texts: list[str]) -> Any:
        encoded = self.tokenizer_(texts, padding=True, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt")
        mask = encoded["attention_mask"].unsqueeze(-1)
        return self.head_((self.encoder_(**encoded).last_hidden_state * mask).sum(1) / mask.sum(1))


def _build_estimator(dataset: TrainingSet) -> FineTunedEncoder:
    return FineTunedEncoder(str(dataset.settings.fine_tune), dataset.settings.tuned_layers, 1e-4)


LEARNER = Learner(_build_estimator, "texts", "rate", (3e-5, 1e-4, 3e-4), uses_global_rng=True)
