"""Simulated projects in which an artefact makes guessing look like skill. Each returns arguments for `backtest`.

A positive `planted_mcc` adds the voter `planted`, whose labels have about that MCC.
"""

from typing import Any

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import Flags
from newsjury_ensemble.simulate.projects import BacktestArguments

_LABELS = np.array(["non-positive", "positive"])
_START = pd.Timestamp("2022-01-03T12:00Z")


def _make_votes(story_ids: Any, voter: str, is_positive: Flags) -> pd.DataFrame:
    return pd.DataFrame({"story": story_ids, "voter": voter, "label": _LABELS[is_positive.astype(int)]})


def _combine_votes(
    rng: np.random.Generator, votes: list[pd.DataFrame], is_positive: Flags, planted_mcc: float
) -> pd.DataFrame:
    is_correct = rng.random(len(is_positive)) < (1 + planted_mcc) / 2
    planted_votes = (
        [_make_votes(_make_ids(len(is_positive)), "planted", is_positive == is_correct)] if planted_mcc else []
    )
    return pd.concat([*votes, *planted_votes], ignore_index=True)


def _make_ids(story_count: int) -> list[str]:
    return [f"s{index:05d}" for index in range(story_count)]


def _make_outcomes(is_positive: Flags) -> pd.DataFrame:
    return pd.DataFrame({"story": _make_ids(len(is_positive)), "label": _LABELS[is_positive.astype(int)]})


def _make_stories(published_at: Any, symbols: Any = "") -> pd.DataFrame:
    ids = _make_ids(len(published_at))
    return pd.DataFrame({"id": ids, "headline": ids, "symbol": symbols, "published_at": published_at})


def _make_prices(timestamps: pd.DatetimeIndex, closes: Any) -> pd.DataFrame:
    frames = (pd.DataFrame({"symbol": f"S{k}", "timestamp": timestamps, "close": row}) for k, row in enumerate(closes))
    return pd.concat(frames, ignore_index=True)


def simulate_sorted_outcomes(seed: int, story_count: int = 1000, planted_mcc: float = 0) -> BacktestArguments:
    """Undated stories sorted by outcome, and ten voters who guess."""
    rng = np.random.default_rng(seed)
    is_positive = np.sort(rng.random(story_count) < 0.5)
    votes = [_make_votes(_make_ids(story_count), f"w{k}", rng.random(story_count) < 0.5) for k in range(10)]
    return {"votes": _combine_votes(rng, votes, is_positive, planted_mcc), "outcomes": _make_outcomes(is_positive)}


def simulate_excluded_guessers(seed: int, story_count: int = 300, voter_count: int = 40) -> BacktestArguments:
    """A crowd of guessers, whose less accurate half has been excluded."""
    rng = np.random.default_rng(seed)
    is_positive, guesses = rng.random(story_count) < 0.5, rng.random((voter_count, story_count)) < 0.5
    is_excluded = (guesses == is_positive).mean(axis=1).argsort().argsort() < voter_count // 2
    votes = pd.concat(
        _make_votes(_make_ids(story_count), f"w{k}", guesses[k]).assign(
            status="excluded" if is_excluded[k] else "counted"
        )
        for k in range(voter_count)
    )
    return {"votes": votes, "outcomes": _make_outcomes(is_positive)}


def simulate_daily_mood(
    seed: int,
    day_count: int = 60,
    mood_days: int = 1,
    mood_fraction: float = 1,
    has_known_at: bool = True,
    planted_mcc: float = 0,
) -> BacktestArguments:
    """25 stories a day, of which `mood_fraction` share one label for `mood_days`. Voters guess once per mood."""
    rng = np.random.default_rng(seed)
    day_index = np.arange(25 * day_count) // 25
    stories = _make_stories(_START + pd.to_timedelta(day_index, "D"))
    moods = (rng.random((6, day_count)) < 0.5)[:, day_index // mood_days]
    is_positive = np.where(rng.random(len(stories)) < mood_fraction, moods[0], rng.random(len(stories)) < 0.5)
    votes = [_make_votes(stories["id"], f"mood{k}", mood) for k, mood in enumerate(moods[1:])]
    outcomes = _make_outcomes(is_positive)
    if has_known_at:
        outcomes["known_at"] = stories["published_at"] + pd.Timedelta(hours=10)
    return {"stories": stories, "votes": _combine_votes(rng, votes, is_positive, planted_mcc), "outcomes": outcomes}


def simulate_stale_prices(seed: int, story_count: int = 1000, planted_mcc: float = 0) -> BacktestArguments:
    """Random walks, of which every second one often repeats its close. `habit` calls only the others up."""
    rng = np.random.default_rng(seed)
    symbol_index, day_index = rng.integers(10, size=story_count), np.sort(rng.integers(2, 395, size=story_count))
    log_returns = rng.normal(0, 0.02, (10, 400))
    log_returns[1::2] *= rng.random((5, 400)) < 0.5
    stories = _make_stories(_START + pd.to_timedelta(day_index, "D"), [f"S{k}" for k in symbol_index])
    votes = [_make_votes(stories["id"], "habit", symbol_index % 2 == 0)]
    return {
        "stories": stories,
        "votes": _combine_votes(rng, votes, log_returns[symbol_index, day_index + 1] > 0, planted_mcc),
        "prices": _make_prices(pd.date_range(_START.normalize(), periods=400), 50 * np.exp(log_returns.cumsum(axis=1))),
        "exchange": "24/7",
        "horizons": "1d",
    }


def simulate_bid_ask_bounce(seed: int, story_count: int = 1000, planted_mcc: float = 0) -> BacktestArguments:
    """Trades at the bid or the ask of a random walk, rounded to cents. Three voters bet against the last move.

    `contrarian` reads the last move, `tick-rule` the last non-zero one, and `graded` gives a probability by its size.
    """
    rng = np.random.default_rng(seed)
    day_count, bars_per_day = 40, 200
    minutes = (1440 * np.arange(day_count)[:, None] + np.arange(bars_per_day)).ravel()
    timestamps = pd.DatetimeIndex(_START + pd.to_timedelta(minutes, "min"))
    midpoints = 100 + rng.normal(0, 0.01, len(minutes)).cumsum()
    closes = (midpoints + rng.choice([-0.02, 0.02], len(minutes))).round(2)
    inner_bars = np.flatnonzero(np.isin(minutes % 1440, range(10, bars_per_day - 1)))
    bar_index = np.sort(rng.choice(inner_bars, story_count, replace=False))
    moves = pd.Series(closes).diff()
    last_moves, last_ticks = moves.to_numpy()[bar_index], moves.mask(moves == 0).ffill().to_numpy()[bar_index]
    stories = _make_stories(timestamps[bar_index], "S0")
    votes = [
        _make_votes(stories["id"], "contrarian", last_moves < 0),
        _make_votes(stories["id"], "tick-rule", last_ticks < 0),
        pd.DataFrame({"story": stories["id"], "voter": "graded", "probability": 0.5 - np.tanh(20 * last_moves) / 2}),
    ]
    return {
        "stories": stories,
        "votes": _combine_votes(rng, votes, closes[bar_index + 1] > closes[bar_index], planted_mcc),
        "prices": _make_prices(timestamps, [closes]),
        "stamped": "end",
        "horizons": "1m",
    }


def simulate_rare_events(seed: int, story_count: int = 1000, has_skill: bool = True) -> BacktestArguments:
    """Events with probabilities under 0.5, which `calibrated` states and `alarmist` inflates.

    Without `has_skill`, the outcomes ignore those probabilities.
    """
    rng = np.random.default_rng(seed)
    probabilities = rng.beta(0.5, 1.6, story_count) * 0.48
    inflated = np.clip(0.3 + 1.3 * probabilities + rng.normal(0, 0.1, story_count), 0.01, 0.99)
    votes = pd.concat(
        pd.DataFrame({"story": _make_ids(story_count), "voter": voter, "probability": values.round(3)})
        for voter, values in {"calibrated": probabilities, "alarmist": inflated}.items()
    )
    is_positive = rng.random(story_count) < (probabilities if has_skill else probabilities.mean())
    return {"votes": votes, "outcomes": _make_outcomes(is_positive)}
