"""Simulated voters of known skill."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import Ints


@dataclass(frozen=True)
class Voter:
    """The parameters of a simulated voter."""

    name: str
    group: str
    accuracy: float
    """The probability of voting for a story's true label."""
    turnout: float = 1.0
    """The fraction of stories voted on."""
    seconds: float = 12.0
    """The median response time."""
    probabilities: bool = False
    """Vote with calibrated probabilities instead of labels."""


DEFAULT_VOTERS = (
    *(Voter(f"careful-{index}", "crowd", 0.72, turnout=0.7) for index in range(1, 6)),
    *(Voter(f"careless-{index}", "crowd", 0.5, turnout=0.7, seconds=2.0) for index in range(1, 6)),
    *(Voter(f"trained-{index}", "trained", 0.7, seconds=20.0) for index in range(1, 4)),
    Voter("expert-1", "expert", 0.92, seconds=30.0),
)


def add_label_noise(rng: np.random.Generator, true_labels: Ints, accuracy: float, label_count: int) -> Ints:
    """Return each of `true_labels` with probability `accuracy`, else a uniformly drawn other label."""
    wrong_labels = (true_labels + rng.integers(1, label_count, size=len(true_labels))) % label_count
    return np.where(rng.random(len(true_labels)) < accuracy, true_labels, wrong_labels)


def simulate_votes(
    rng: np.random.Generator, ids: "pd.Series[str]", true_labels: Ints, labels: Sequence[str], voters: Sequence[Voter]
) -> pd.DataFrame:
    """Return the votes of `voters` on the stories `ids` as a votes table, sorted by story."""
    parts = []
    for voter in voters:
        indexes = add_label_noise(rng, true_labels, voter.accuracy, len(labels))
        votes = pd.DataFrame(
            {"story": ids, "voter": voter.name, "label": np.array(labels)[indexes], "group": voter.group}
        )
        votes["seconds"] = (voter.seconds * rng.lognormal(0, 0.4, len(true_labels))).round(1)
        if voter.probabilities:
            votes["label"] = ""
            for index, label in enumerate(labels):
                votes[f"p_{label}"] = np.where(
                    indexes == index, voter.accuracy, (1 - voter.accuracy) / (len(labels) - 1)
                )
        parts.append(votes[rng.random(len(true_labels)) < voter.turnout])
    if not parts:
        return pd.DataFrame(columns=["story", "voter", "label", "group", "seconds"])
    return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)
