"""Simulated projects with known skill, for measuring the error rates of the significance test."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.settings.project import DEFAULT_LABELS
from newsjury_ensemble.simulate.voters import add_label_noise

BacktestArguments = dict[str, Any]
"""Arguments for `backtest`."""

_SYMBOL_COUNT = 5


def _simulate_ar1(rng: Generator, day_count: int, series_count: int, autocorrelation: float) -> Floats:
    """Return `day_count` by `series_count` values of unit-variance AR(1) processes with `autocorrelation`."""
    values = rng.normal(size=(day_count, series_count))
    for day in range(1, day_count):
        values[day] = autocorrelation * values[day - 1] + np.sqrt(1 - autocorrelation**2) * values[day]
    return values


def _build_votes(rng: Generator, votes: dict[str, Ints], labels: tuple[str, ...], is_sparse: bool) -> pd.DataFrame:
    """Return the table of each voter's label indexes in `votes`. `is_sparse` lowers turnout from 100% to 0.3%."""
    parts, names = list[pd.DataFrame](), [name for name in votes if name != "planted"]
    turnout = dict(zip(names, np.geomspace(1, 0.003, len(names)), strict=True)) if is_sparse else {}
    for name, indexes in votes.items():
        frame = pd.DataFrame({"story": np.arange(len(indexes)), "voter": name, "label": np.array(labels)[indexes]})
        parts.append(frame[rng.random(len(indexes)) < turnout.get(name, 1)])
    return pd.concat(parts).sort_values("story", kind="stable").astype({"story": "str"})


def simulate_market(
    seed: int, story_count: int = 2000, day_count: int = 500, voter_count: int = 20, planted_mcc: float = 0
) -> BacktestArguments:
    """Return a project with overlapping 1d and 5d windows on correlated stocks whose drift varies by month.

    Voters have no skill, but have individual and shared biases that persist for weeks. `planted_mcc` adds the voter
    `planted`, with about that MCC at 5d.
    """
    rng = np.random.default_rng(seed)
    closes = pd.bdate_range("2020-01-06", periods=day_count + 6, tz="UTC") + pd.Timedelta(hours=21)
    market_returns = 0.001 + 0.001 * _simulate_ar1(rng, len(closes), 1, 0.97) + rng.normal(0, 0.01, (len(closes), 1))
    prices = 100 * np.exp(np.cumsum(market_returns + rng.normal(0, 0.007, (len(closes), _SYMBOL_COUNT)), axis=0))
    day, symbol = np.sort(rng.integers(day_count, size=story_count)), rng.integers(_SYMBOL_COUNT, size=story_count)
    bias = _simulate_ar1(rng, day_count, voter_count, 0.9) + 0.5 * _simulate_ar1(rng, day_count, 1, 0.9)
    bias += rng.uniform(-0.3, 1.5, voter_count)
    votes = {f"voter-{k}": (bias[day, k] < rng.normal(size=story_count)).astype(np.int64) for k in range(voter_count)}
    if planted_mcc:
        is_down = (prices[day + 5, symbol] <= prices[day, symbol]).astype(np.int64)
        votes["planted"] = add_label_noise(rng, is_down, (1 + planted_mcc) / 2, 2)
    names = np.array([f"S{index}" for index in range(_SYMBOL_COUNT)])
    columns = {"id": np.arange(story_count).astype(str), "text": "-", "symbol": names[symbol]}
    return {
        "stories": pd.DataFrame({**columns, "published_at": closes[day] - pd.Timedelta(hours=3)}),
        "prices": pd.DataFrame(
            {"symbol": np.tile(names, len(closes)), "timestamp": closes.repeat(_SYMBOL_COUNT), "close": prices.ravel()}
        ),
        "votes": _build_votes(rng, votes, DEFAULT_LABELS, is_sparse=True),
        "horizons": "1d,5d",
    }


def simulate_labelling(
    seed: int, story_count: int = 2000, label_count: int = 2, voter_count: int = 20, planted_mcc: float = 0
) -> BacktestArguments:
    """Return a project whose stories occur about four times, with imbalanced labels and one guess per original."""
    rng = np.random.default_rng(seed)
    names = DEFAULT_LABELS if label_count == 2 else tuple(f"label-{index}" for index in range(label_count))
    original = rng.integers(story_count // 4, size=story_count)
    label_rates = rng.dirichlet(np.full(label_count, 20.0 if planted_mcc else 2.0))
    true_labels = rng.choice(label_count, story_count, p=label_rates)[original]
    votes = {
        f"voter-{index}": rng.choice(label_count, story_count, p=rng.dirichlet(np.ones(label_count)))[original]
        for index in range(voter_count)
    }
    if planted_mcc:
        votes["planted"] = add_label_noise(rng, true_labels, planted_mcc + (1 - planted_mcc) / label_count, label_count)
    columns = {"id": np.arange(story_count).astype(str), "text": [f"item {index}" for index in original]}
    return {
        "stories": pd.DataFrame({**columns, "label": np.array(names)[true_labels]}),
        "votes": _build_votes(rng, votes, names, is_sparse=True),
        "labels": names,
    }


def simulate_specialists(
    seed: int, story_count: int = 2000, topic_count: int = 12, team_count: int = 3, team_size: int = 3
) -> BacktestArguments:
    """Return a project with voters `team-T-N`, who are 90% accurate on their team's two topics and 55% elsewhere."""
    rng = np.random.default_rng(seed)
    topic, true_labels = rng.integers(topic_count, size=story_count), rng.integers(2, size=story_count)
    votes = {
        f"team-{team}-{member}": np.where(
            topic // 2 == team, add_label_noise(rng, true_labels, 0.9, 2), add_label_noise(rng, true_labels, 0.55, 2)
        )
        for team in range(team_count)
        for member in range(team_size)
    }
    columns = {"id": np.arange(story_count).astype(str), "text": "-", "topics": [f"topic-{index}" for index in topic]}
    return {
        "stories": pd.DataFrame({**columns, "label": np.array(DEFAULT_LABELS)[true_labels]}),
        "votes": _build_votes(rng, votes, DEFAULT_LABELS, is_sparse=False),
    }


def simulate_scores(
    seed: int, story_count: int = 2000, day_count: int = 500, voter_count: int = 6, planted_ic: float = 0
) -> BacktestArguments:
    """Return a project whose voters give scores, on correlated stocks that have opens and whose drift varies by month.

    Voters have no skill. They use three scales, are mostly optimistic, and have biases that persist for weeks.
    `planted_ic` adds the voter `planted`, whose scores have about that rank correlation with the `session` return.
    """
    rng = np.random.default_rng(seed)
    days = pd.date_range("2020-01-06", periods=day_count + 2, tz="UTC")
    # Each day has two steps: into the open, and from the open to the close.
    drift = 0.0005 + 0.0005 * _simulate_ar1(rng, len(days), 1, 0.97).repeat(2, axis=0)
    steps = drift + rng.normal(0, 0.007, drift.shape) + rng.normal(0, 0.007, (len(drift), _SYMBOL_COUNT))
    levels = 100 * np.exp(steps.cumsum(axis=0))
    day, symbol = np.sort(rng.integers(day_count, size=story_count)), rng.integers(_SYMBOL_COUNT, size=story_count)
    bias = _simulate_ar1(rng, day_count, voter_count, 0.9) + 0.5 * _simulate_ar1(rng, day_count, 1, 0.9)
    opinions = {f"voter-{k}": 0.7 * bias[day, k] + rng.normal(size=story_count) for k in range(voter_count)}
    if planted_ic:
        opinions["planted"] = planted_ic * steps[2 * day + 3, symbol] / 0.01 + rng.normal(size=story_count)
    ids, names = np.arange(story_count).astype(str), np.array([f"S{index}" for index in range(_SYMBOL_COUNT)])
    votes = []
    for index, (voter, values) in enumerate(opinions.items()):
        scales = (
            (75 + 8 * values).round(1),
            np.tanh(values + 0.3) * (abs(values) > 0.5),
            (values + 4).round().clip(1, 5),
        )
        votes.append(pd.DataFrame({"story": ids, "voter": voter, "score": scales[index % 3], "kind": "program"}))
    bars = {"symbol": np.tile(names, len(days)), "date": days.strftime("%Y-%m-%d").repeat(_SYMBOL_COUNT)}
    published_at = days[day] + pd.Timedelta(hours=12)
    return {
        "stories": pd.DataFrame({"id": ids, "text": "-", "symbol": names[symbol], "published_at": published_at}),
        "prices": pd.DataFrame({**bars, "open": levels[::2].ravel(), "close": levels[1::2].ravel()}),
        "votes": pd.concat(votes, ignore_index=True),
        "exchange": "24/7",
    }
