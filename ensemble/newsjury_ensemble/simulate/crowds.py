"""Simulated crowds that are hard to aggregate, for testing aggregators."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from newsjury_ensemble.aggregators.base import Aggregator
from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.simulate.voters import add_label_noise


@dataclass(frozen=True)
class SimulatedCrowd:
    """The true label of each story, and the label that each voter gave it."""

    labels: tuple[str, ...]
    true_labels: Ints
    predicted_labels: Ints
    """Voters by stories. -1 is no vote."""

    def run_aggregator(self, aggregator: Aggregator[Any], *, outcomes: bool = True) -> Floats:
        """Return the probabilities of `aggregator` for each story. An abstention is an even split.

        With `outcomes`, it learns each story's outcome after forecasting it.
        """
        rows = []
        for predicted_labels, outcome in zip(self.predicted_labels.T.tolist(), self.true_labels.tolist(), strict=True):
            votes = {f"v{voter}": self.labels[vote] for voter, vote in enumerate(predicted_labels) if vote >= 0}
            prediction = aggregator.predict(votes)
            rows.append(prediction.state.probabilities)
            if outcomes:
                aggregator.learn(prediction, self.labels[outcome])
        return np.nan_to_num(rows, nan=1 / len(self.labels))


def simulate_crowd(name: str, story_count: int = 2000, label_count: int = 5, seed: int = 0) -> SimulatedCrowd:
    """Return the crowd `name` of `CROWDS`, in which each voter votes on 80% of `story_count` stories."""
    rng = np.random.default_rng(seed)
    true_labels = rng.integers(label_count, size=story_count)
    predicted_labels = np.array(CROWDS[name](rng, true_labels, label_count))
    predicted_labels[rng.random(predicted_labels.shape) > 0.8] = -1
    return SimulatedCrowd(tuple(f"label-{index}" for index in range(label_count)), true_labels, predicted_labels)


def _simulate_voters(rng: Generator, true_labels: Ints, label_count: int, *skills: float) -> list[Ints]:
    """Each voter knows the true label with the probability in `skills`, and otherwise guesses."""
    return [add_label_noise(rng, true_labels, skill + (1 - skill) / label_count, label_count) for skill in skills]


def _simulate_uneven(rng: Generator, true_labels: Ints, label_count: int) -> list[Ints]:
    return _simulate_voters(rng, true_labels, label_count, 0.7, 0.5, 0.4, 0.3, 0.2, 0.2, 0.1)


def _simulate_spammers(rng: Generator, true_labels: Ints, label_count: int) -> list[Ints]:
    voters = _simulate_voters(rng, true_labels, label_count, 0.6, 0.6, 0.5, 0.5, 0, 0, 0)
    return [*voters, *[np.zeros_like(true_labels)] * 3]


def _simulate_copiers(rng: Generator, true_labels: Ints, label_count: int) -> list[Ints]:
    leader, *honest = _simulate_voters(rng, true_labels, label_count, 0.35, 0.55, 0.55, 0.5, 0.5)
    return [*honest, *(add_label_noise(rng, leader, 0.95, label_count) for _ in range(7))]


def _simulate_drift(rng: Generator, true_labels: Ints, label_count: int) -> list[Ints]:
    before, after, *others = _simulate_voters(
        rng, true_labels, label_count, 0.92, 0, 0.5, 0.45, 0.4, 0.35, 0.3, 0.1, 0.1
    )
    return [np.where(np.arange(len(true_labels)) < len(true_labels) // 2, before, after), *others]


def _simulate_guessers(rng: Generator, true_labels: Ints, label_count: int) -> list[Ints]:
    return _simulate_voters(rng, true_labels, label_count, *[0] * 7)


CROWDS: dict[str, Callable[[Generator, Ints, int], list[Ints]]] = {
    "uneven": _simulate_uneven,
    "spammers": _simulate_spammers,
    "copiers": _simulate_copiers,
    "turncoat": _simulate_drift,
    "clueless": _simulate_guessers,
}
