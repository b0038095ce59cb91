"""The symbol's returns up to the last price known before the decision time."""

from datetime import timedelta
from typing import Any

import numpy as np

from newsjury_ensemble.arrays import NO_TIME, Floats, Ints, duration_to_micros, to_micros
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.market.bars import MISSING, Bars, group_bars_by_symbol
from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.batch import StoryBatch
from newsjury_ensemble.text.families import FeatureFamily
from newsjury_ensemble.text.scaling import BlockScaler

_MINUTES = (5, 60, 1440)
_CLOSES = (1, 5, 20)
_MAX_PRICE_AGE = duration_to_micros(timedelta(days=5))
_NAMES = [f"return over {count} minutes" for count in _MINUTES] + [f"return over {count} closes" for count in _CLOSES]


def build_returns_family(settings: ModelSettings) -> FeatureFamily:
    return FeatureFamily(_extract_returns, BlockScaler(_NAMES), 0.5, needs_text=False)


def _extract_returns(batch: StoryBatch) -> Any:
    if batch.prices is None or "decision_at" not in batch.stories:
        raise InputError("The returns family needs prices, and stories with a time and a symbol.")
    values = np.full((len(batch.texts), len(_NAMES)), np.nan, dtype=np.float32)
    times = to_micros(batch.stories["decision_at"])
    symbols = batch.stories["symbol"].unique()
    intraday, daily = (group_bars_by_symbol(batch.prices, series, symbols) for series in ("intraday", "daily"))
    for symbol, rows in batch.stories.groupby("symbol").indices.items():
        dated = np.asarray(rows)[times[rows] != NO_TIME]
        if bars := intraday.get(str(symbol)):
            values[dated, : len(_MINUTES)] = _compute_intraday_returns(bars, times[dated])
        if bars := daily.get(str(symbol)):
            values[dated, len(_MINUTES) :] = _compute_daily_returns(bars, times[dated])
    return values


def _compute_intraday_returns(bars: Bars, times: Ints) -> Floats:
    end = bars.find_previous(times, _MAX_PRICE_AGE)
    offsets = (duration_to_micros(timedelta(minutes=window)) for window in _MINUTES)
    starts = (bars.find_previous(times - offset, _MAX_PRICE_AGE) for offset in offsets)
    return np.column_stack([bars.compute_returns(start, end) for start in starts])


def _compute_daily_returns(bars: Bars, times: Ints) -> Floats:
    end = bars.find_previous(times, _MAX_PRICE_AGE)
    return np.column_stack([bars.compute_returns(np.maximum(end - window, MISSING), end) for window in _CLOSES])
