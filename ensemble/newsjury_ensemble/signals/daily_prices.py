"""The closes of the stories' symbols on one grid of sessions, and the session at which each story can be traded."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from newsjury_ensemble.arrays import NO_TIME, Floats, Ints, to_micros
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.market.bars import EMPTY_BARS, MISSING, Bars, group_bars_by_symbol
from newsjury_ensemble.market.sessions import Sessions
from newsjury_ensemble.market.symbols import match_symbols
from newsjury_ensemble.scoring.blocks import to_local_days

# Sessions before the first story, for its recent returns.
_LOOKBACK_MICROS = 45 * 86_400_000_000


@dataclass(frozen=True)
class DailyPrices:
    """Log price levels by session and asset. Levels start at 0, and a suspected split counts as no move."""

    days: NDArray[np.datetime64]
    assets: NDArray[np.str_]
    """The stories' symbols that have prices, sorted and spelled as in the prices table."""
    levels: Floats
    """Sessions by assets; NaN where the close is missing."""
    benchmark_levels: Floats
    """Per session; all 0 without a benchmark."""
    story_asset: Ints
    """Per story, an index into `assets`, or `MISSING`."""
    story_session: Ints
    """Per story, the first session that closes at or after its decision time, or `MISSING`."""

    def compute_returns(self, asset: Ints, start: Ints, end: Ints) -> Floats:
        """Return each `asset`'s return less the benchmark's from the sessions `start` to `end`; NaN if unknown."""
        is_valid = (asset != MISSING) & (np.minimum(start, end) >= 0) & (np.maximum(start, end) < len(self.days))
        asset, start, end = asset[is_valid], start[is_valid], end[is_valid]
        returns = np.full(len(is_valid), np.nan)
        benchmark_ratios = np.exp(self.benchmark_levels[end] - self.benchmark_levels[start])
        returns[is_valid] = np.exp(self.levels[end, asset] - self.levels[start, asset]) - benchmark_ratios
        return returns

    def compute_story_returns(self, start_offset: int | Ints, end_offset: int | Ints) -> Floats:
        """Return each story's return between the closes `start_offset` and `end_offset` sessions from its own."""
        asset = np.where(self.story_session == MISSING, MISSING, self.story_asset)
        return self.compute_returns(asset, self.story_session + start_offset, self.story_session + end_offset)


def compute_log_levels(bars: Bars) -> Floats:
    """Return the cumulative log return at each of `bars`, followed by the NaN that `MISSING` selects."""
    indexes = np.arange(len(bars))
    return np.append(np.nan_to_num(np.log1p(bars.compute_returns(indexes - 1, indexes))).cumsum(), np.nan)


def build_daily_prices(evidence: Evidence) -> DailyPrices:
    """Return the daily prices of the stories in `evidence`, from daily bars, else from each day's closing bar."""
    settings, stories, prices = evidence.settings, evidence.stories, evidence.prices
    times = to_micros(stories["decision_at"])
    asset_by_symbol = match_symbols(stories["symbol"][times != NO_TIME].unique(), prices["symbol"].unique())
    assets = sorted(set(asset_by_symbol.values()))
    asset_indexes = pd.Index(assets, dtype=object).get_indexer(pd.Index(stories["symbol"].map(asset_by_symbol)))
    story_asset, story_session = np.where(times == NO_TIME, MISSING, asset_indexes), np.full(len(stories), MISSING)
    if not assets:
        days, names = np.empty(0, "datetime64[D]"), np.empty(0, np.str_)
        return DailyPrices(days, names, np.empty((0, 0)), np.empty(0), story_asset, story_session)

    grid = _SessionGrid(evidence, int(times[times != NO_TIME].min()) - _LOOKBACK_MICROS)
    levels = np.empty((len(grid.days), len(assets)))
    rows_by_asset = pd.Series(story_asset).groupby(story_asset).indices
    for index, asset in enumerate(assets):
        levels[:, index], close_times = grid.find_closes(asset)
        sessions = np.searchsorted(close_times, times[rows_by_asset[index]])
        story_session[rows_by_asset[index]] = np.where(sessions < len(grid.days), sessions, MISSING)
    benchmark_levels = grid.find_closes(settings.benchmark)[0] if settings.benchmark else np.zeros(len(grid.days))
    return DailyPrices(grid.days, np.array(assets), levels, benchmark_levels, story_asset, story_session)


class _SessionGrid:
    """The sessions from `first_time` to the last price of `evidence`, and each symbol's bar at their closes."""

    def __init__(self, evidence: Evidence, first_time: int) -> None:
        settings, prices = evidence.settings, evidence.prices
        symbols, last_time = [settings.benchmark or ""], int(to_micros(prices["timestamp"]).max())
        if settings.exchange:
            self._sessions = Sessions.from_exchange(settings.exchange, min(first_time, last_time), last_time)
            self._intraday = group_bars_by_symbol(prices, "intraday", symbols)
        else:
            prices, self._intraday = _select_closing_rows(prices, settings.timezone), {}
            self._sessions = Sessions.from_bars(to_micros(prices["timestamp"]), settings.timezone, last_time)
        self._daily = group_bars_by_symbol(prices, "daily", symbols)
        is_dated = self._sessions.day != NO_TIME
        self._is_kept = is_dated & (self._sessions.close >= first_time) & (self._sessions.close <= last_time)
        self.days = self._sessions.day[self._is_kept].view("datetime64[D]")

    def find_closes(self, symbol: str) -> tuple[Floats, Ints]:
        """Return the log level of `symbol` at each session's close, and the time of that close."""
        sessions, is_daily = self._sessions, symbol in self._daily
        bars = self._daily[symbol] if is_daily else self._intraday.get(symbol, EMPTY_BARS)
        bar_indexes = (sessions.find_daily_bars if is_daily else sessions.find_closing_bars)(bars)[self._is_kept]
        close_times = sessions.close[self._is_kept]
        if not sessions.is_official:
            close_times = np.where(bar_indexes == MISSING, close_times, bars.time[bar_indexes])
        return compute_log_levels(bars)[bar_indexes], close_times


def _select_closing_rows(prices: pd.DataFrame, timezone: str) -> pd.DataFrame:
    """Return the daily rows of `prices`, and for a symbol that has none, each day's last bar as a daily row."""
    is_daily = prices["series"] == "daily"
    intraday = prices[~prices["symbol"].isin(prices["symbol"][is_daily].unique())]
    days = to_local_days(intraday["timestamp"], timezone)
    is_last = intraday["timestamp"] == intraday.groupby([intraday["symbol"], days])["timestamp"].transform("max")
    return pd.concat([prices[is_daily], intraday[is_last].assign(series="daily")], ignore_index=True)
