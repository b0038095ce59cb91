"""Random-walk prices with a drift after each story."""

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.simulate.headlines import COMPANIES

MINUTE_VOLATILITY = 0.0006
"""Standard deviation of a minute's return."""


def get_trading_minutes(day_count: int) -> pd.DatetimeIndex:
    """Return the ends of the one-minute bars in New York's regular hours on `day_count` weekdays from 2024-06-03."""
    opens = pd.bdate_range("2024-06-03", periods=day_count) + pd.Timedelta(hours=9, minutes=30)
    ends = opens.to_numpy()[:, None] + np.arange(1, 391) * np.timedelta64(1, "m")
    return pd.DatetimeIndex(ends.ravel()).tz_localize("America/New_York").tz_convert("UTC").as_unit("us")


def simulate_minute_bars(
    rng: np.random.Generator, minutes: pd.DatetimeIndex, company_index: Ints, bar_index: Ints, impacts: Floats
) -> pd.DataFrame:
    """Return bars at `minutes`, with each of `impacts` distributed over the ten bars after its `bar_index`."""
    weights = 0.7 ** np.arange(10)
    log_returns = rng.normal(0, MINUTE_VOLATILITY, (len(COMPANIES), len(minutes) + len(weights)))
    for lag, weight in enumerate(weights / weights.sum(), start=1):
        np.add.at(log_returns, (company_index, bar_index + lag), impacts * weight)
    closes = 100 * np.exp(log_returns[:, : len(minutes)].cumsum(axis=1))
    symbols, timestamps = np.repeat(list(COMPANIES), len(minutes)), minutes[np.tile(range(len(minutes)), len(closes))]
    return pd.DataFrame({"symbol": symbols, "timestamp": timestamps, "close": closes.ravel().round(4)})
