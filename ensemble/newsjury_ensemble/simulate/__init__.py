"""A simulated newsroom with planted skill. Every company, story, price and voter in it is invented."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import Ints
from newsjury_ensemble.settings.project import DEFAULT_LABELS
from newsjury_ensemble.simulate.headlines import COMPANIES, generate_stories
from newsjury_ensemble.simulate.prices import get_trading_minutes, simulate_minute_bars
from newsjury_ensemble.simulate.voters import DEFAULT_VOTERS, Voter, add_label_noise, simulate_votes

__all__ = ["DEFAULT_VOTERS", "Newsroom", "Voter", "newsroom"]


@dataclass(frozen=True)
class Newsroom:
    """The four input tables, with the columns of their files, and the simulated `voters`."""

    stories: pd.DataFrame
    votes: pd.DataFrame
    prices: pd.DataFrame
    outcomes: pd.DataFrame
    voters: Sequence[Voter]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {"stories": self.stories, "votes": self.votes, "prices": self.prices, "outcomes": self.outcomes}


def newsroom(
    stories: int = 600,
    *,
    seed: int = 0,
    labels: Sequence[str] = DEFAULT_LABELS,
    voters: Sequence[Voter] = DEFAULT_VOTERS,
    days: int = 30,
    text_skill: float = 0.75,
    impact: float = 0.004,
) -> Newsroom:
    """Return `stories` simulated stories over `days` weekdays, with votes, prices and outcomes.

    Each story has a true label among `labels`, which is its outcome for the target `label`. Its text indicates that
    label with probability `text_skill`, and each of `voters` with their own accuracy. In the minutes after the story
    its stock moves by about `impact`: up for the first label, down for any other. `seed` fixes all draws.
    """
    rng = np.random.default_rng(seed)
    minutes = get_trading_minutes(days)
    bar_index: Ints = np.sort(rng.integers(len(minutes), size=stories))
    company_index = rng.integers(len(COMPANIES), size=stories)
    true_labels = rng.integers(len(labels), size=stories)
    table = generate_stories(rng, company_index, add_label_noise(rng, true_labels, text_skill, len(labels)))
    table.insert(0, "id", [f"sim-{index:05d}" for index in range(1, stories + 1)])
    table["published_at"] = minutes[bar_index] - timedelta(seconds=30)
    impacts = np.where(true_labels == 0, impact, -impact)
    return Newsroom(
        stories=table,
        votes=simulate_votes(rng, table["id"], true_labels, labels, voters),
        prices=simulate_minute_bars(rng, minutes, company_index, bar_index, impacts),
        outcomes=pd.DataFrame({"story": table["id"], "label": np.array(labels)[true_labels]}),
        voters=voters,
    )
