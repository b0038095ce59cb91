"""What prices do around each story: the steps over which its position is held, and the returns before and after."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from newsjury_ensemble.arrays import Floats, Ints, duration_to_micros, from_micros, to_micros
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.market.bars import EMPTY_BARS, MISSING, group_bars_by_symbol
from newsjury_ensemble.market.windows import PRICE_TOLERANCE
from newsjury_ensemble.scoring.blocks import to_local_days
from newsjury_ensemble.signals.daily_prices import DailyPrices, compute_log_levels

_MINUTE = duration_to_micros(timedelta(minutes=1))


@dataclass(frozen=True)
class PricePath:
    """The prices at which positions may change, as nodes sorted by asset and time.

    A story is held from the node `start` to the node `end` of its asset. They are equal if it cannot be traded.
    """

    asset: Ints
    day: NDArray[np.datetime64]
    step_return: Floats
    """The return from the previous node, less the benchmark's; 0 where that is unknown."""
    start: Ints
    end: Ints


def _create_untraded(story_count: int) -> tuple[Ints, Ints]:
    return np.zeros(story_count, dtype=np.int64), np.zeros(story_count, dtype=np.int64)


def build_daily_path(daily: DailyPrices, session_count: int) -> PricePath:
    """Return the path over every close of `daily`, on which a story is held for `session_count` sessions.

    A story without a close in its first session is not traded. If its last close is missing, it exits at the next.
    """
    has_close = ~np.isnan(daily.levels + daily.benchmark_levels[:, None]).T
    asset, session = np.nonzero(has_close)
    is_step = np.append(False, asset[1:] == asset[:-1])[: len(asset)]
    step_return = np.where(is_step, daily.compute_returns(asset, np.roll(session, 1), session), 0)
    rows = np.flatnonzero(daily.story_session != MISSING)
    rows = rows[has_close[daily.story_asset[rows], daily.story_session[rows]]]
    node_keys = asset * len(daily.days) + session
    keys = daily.story_asset[rows] * len(daily.days) + daily.story_session[rows]
    start, end = _create_untraded(len(daily.story_asset))
    start[rows] = np.searchsorted(node_keys, keys)
    last_nodes = np.searchsorted(asset, daily.story_asset[rows], side="right") - 1
    end[rows] = np.minimum(np.searchsorted(node_keys, keys + session_count), last_nodes)
    return PricePath(asset, daily.days[session], step_return, start, end)


def build_session_path(daily: DailyPrices, close_session: Ints, returns: Floats) -> PricePath:
    """Return the path of the horizon `session`: an open and a close for each story's `close_session` and `returns`."""
    rows = np.flatnonzero((close_session != MISSING) & ~np.isnan(returns))
    keys = daily.story_asset[rows] * len(daily.days) + close_session[rows]
    _, first_indexes, window_index = np.unique(keys, return_index=True, return_inverse=True)
    first_rows = rows[first_indexes]
    start, end = _create_untraded(len(returns))
    start[rows], end[rows] = 2 * window_index, 2 * window_index + 1
    step_return = np.column_stack([np.zeros(len(first_rows)), returns[first_rows]]).ravel()
    days = daily.days[close_session[first_rows]].repeat(2)
    return PricePath(daily.story_asset[first_rows].repeat(2), days, step_return, start, end)


class IntradayPrices:
    """The intraday bars of the assets in `daily`, around the stories of `evidence`."""

    def __init__(self, evidence: Evidence, daily: DailyPrices) -> None:
        benchmark = evidence.settings.benchmark
        bars_by_symbol = group_bars_by_symbol(evidence.prices, "intraday", [benchmark or ""])
        self._timezone, self._story_count = evidence.settings.timezone, len(evidence.stories)
        self._bars = [bars_by_symbol.get(asset, EMPTY_BARS) for asset in daily.assets.tolist()]
        self._levels = [compute_log_levels(bars) for bars in self._bars]
        self._benchmark = bars_by_symbol.get(benchmark, EMPTY_BARS) if benchmark else None
        self._benchmark_levels = compute_log_levels(self._benchmark or EMPTY_BARS)
        self._rows_by_asset = pd.Series(daily.story_asset).groupby(daily.story_asset).indices
        self._times = to_micros(evidence.stories["decision_at"])

    def _iter_entries(self) -> Iterator[tuple[int, Ints, Ints]]:
        """Yield each asset, its stories that have a start price, and the bar of that price."""
        for asset, bars in enumerate(self._bars):
            rows = np.asarray(self._rows_by_asset[asset], dtype=np.int64)
            entry = bars.find_next(self._times[rows], PRICE_TOLERANCE)
            yield asset, rows[entry != MISSING], entry[entry != MISSING]

    def _compute_returns(self, asset: int, start: Ints, end: Ints) -> Floats:
        """Return the returns of `asset` between the bars `start` and `end`, less the benchmark's."""
        levels, times = self._levels[asset], self._bars[asset].time
        if self._benchmark is None:
            return np.asarray(np.expm1(levels[end] - levels[start]))
        first, last = (self._benchmark.find_next(times[bars], PRICE_TOLERANCE) for bars in (start, end))
        benchmark_ratios = np.exp(self._benchmark_levels[last] - self._benchmark_levels[first])
        return np.asarray(np.exp(levels[end] - levels[start]) - benchmark_ratios)

    def compute_story_returns(self, minutes: float) -> Floats:
        """Return each story's return over `minutes` after its start price, or before it if `minutes` is negative."""
        returns = np.full(self._story_count, np.nan)
        for asset, rows, entry in self._iter_entries():
            bars = self._bars[asset]
            times = bars.time[entry] + round(minutes * _MINUTE)
            if minutes < 0:
                returns[rows] = self._compute_returns(asset, bars.find_previous(times + 1, PRICE_TOLERANCE), entry)
            else:
                returns[rows] = self._compute_returns(asset, entry, bars.find_next(times, PRICE_TOLERANCE))
        return returns

    def build_path(self, duration: timedelta) -> PricePath:
        """Return the path on which a story is held for `duration`, or to the last bar if trading stops before that."""
        start, end = _create_untraded(self._story_count)
        assets, times, step_returns, node_count = [start[:0]], [start[:0]], [np.empty(0)], 0
        for asset, rows, entry in self._iter_entries():
            bars = self._bars[asset]
            exit_times = bars.time[entry] + duration_to_micros(duration)
            exit_bars = bars.find_next(exit_times, PRICE_TOLERANCE)
            exit_bars = np.where(exit_bars == MISSING, np.searchsorted(bars.time[:-1], exit_times) - 1, exit_bars)
            nodes, node_index = np.unique(np.concatenate([entry, exit_bars]), return_inverse=True)
            start[rows], end[rows] = np.split(node_count + node_index, 2)
            assets.append(np.full(len(nodes), asset))
            times.append(bars.time[nodes])
            step_returns.append(np.nan_to_num(self._compute_returns(asset, np.append(MISSING, nodes)[:-1], nodes)))
            node_count += len(nodes)
        days = to_local_days(pd.Series(from_micros(np.concatenate(times))), self._timezone)
        return PricePath(np.concatenate(assets), days, np.concatenate(step_returns), start, end)
