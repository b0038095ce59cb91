"""A simulated daily market with voters of known skill, for checking signal pages and the signals table."""

import numpy as np
import pandas as pd

from newsjury_ensemble.simulate.projects import BacktestArguments

_VOLATILITY = 0.015
_LOOKBACK_DAYS = 25


def simulate_signal_market(
    seed: int,
    story_count: int = 1500,
    day_count: int = 200,
    symbol_count: int = 20,
    *,
    planted_ic: float = 0,
    reversal: float = 0,
) -> BacktestArguments:
    """Return a project of `story_count` stories on `symbol_count` correlated stocks that rise for `day_count` days.

    Stories fall at any hour. `scorer` gives scores from 0 to 100 that correlate about `planted_ic` with the return at
    1d. `contrarian` scores against the last day's return, of which the next day undoes the fraction `reversal`.
    `labeller` (three labels) and `forecaster` (probabilities) guess, with a bias that lasts for weeks.
    """
    rng = np.random.default_rng(seed)
    closes = pd.date_range("2021-01-02", periods=_LOOKBACK_DAYS + day_count + 12, tz="UTC")
    moves = 0.8 * rng.standard_t(5, (len(closes), symbol_count)) / 1.3 + 0.6 * rng.normal(size=(len(closes), 1))
    for index in range(1, len(closes)):
        moves[index] -= reversal * moves[index - 1]
    levels = 50 * np.exp(np.cumsum(0.0005 + _VOLATILITY * moves, axis=0))
    day = _LOOKBACK_DAYS + np.sort(rng.integers(day_count, size=story_count))
    symbol, ids = rng.integers(symbol_count, size=story_count), [f"s{index}" for index in range(story_count)]
    bias = np.repeat(rng.normal(0, 0.5, (len(closes) // 15 + 1, 2)), 15, axis=0)[day].T
    noise = rng.normal(size=(4, story_count))
    signal = planted_ic * moves[day + 1, symbol] + np.sqrt(1 - planted_ic**2) * noise[0]
    labels = np.array(["negative", "neutral", "positive"])[np.digitize(noise[1] + bias[0], [-0.8, 0])]
    probabilities = 1 / (1 + np.exp(-noise[2] - bias[1]))
    votes = [
        {"voter": "scorer", "score": (75 + 8 * signal).round(1)},
        {"voter": "labeller", "label": labels},
        {"voter": "forecaster", "p_positive": probabilities, "p_negative": 1 - probabilities},
        {"voter": "contrarian", "score": (0.5 * noise[3] - moves[day, symbol]).round(3)},
    ]
    names = np.array([f"S{index:02d}" for index in range(symbol_count)])
    published_at = closes[day] - pd.to_timedelta(rng.integers(1, 1440, story_count), "min")
    prices = {
        "symbol": np.tile(names, len(closes)),
        "timestamp": (closes - pd.Timedelta(days=1)).strftime("%F").repeat(symbol_count),
    }
    opens = np.roll(levels, 1, axis=0) * np.exp(0.3 * _VOLATILITY * (moves + 1.5 * rng.normal(size=moves.shape)))
    opens[0] = levels[0]
    return {
        "stories": pd.DataFrame({"id": ids, "text": "-", "symbol": names[symbol], "published_at": published_at}),
        "votes": pd.concat([pd.DataFrame({"story": ids, **columns}) for columns in votes], ignore_index=True),
        "prices": pd.DataFrame({**prices, "open": opens.ravel(), "close": levels.ravel()}),
        "labels": ("positive", "neutral", "negative"),
        "exchange": "24/7",
        "horizons": "1d",
    }
