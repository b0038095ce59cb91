"""Compute return outcomes from prices."""

from functools import cached_property

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import NO_TIME, Ints, from_micros, to_micros
from newsjury_ensemble.durations import Horizon
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.market import windows
from newsjury_ensemble.market.bars import EMPTY_BARS, Bars, group_bars_by_symbol
from newsjury_ensemble.market.sessions import Sessions
from newsjury_ensemble.market.windows import (
    Returns,
    compute_intraday_returns,
    compute_open_to_close_returns,
    compute_session_returns,
)
from newsjury_ensemble.settings.project import ProjectSettings
from newsjury_ensemble.targets import RETURN_LABELS


def infers_sessions_from_bars(settings: ProjectSettings) -> bool:
    """Return whether `settings` has an `Nd` horizon but no exchange, so that all daily bars define the sessions."""
    return not settings.exchange and any(Horizon.parse(name).session_count for name in settings.horizons)


def _create_unresolved(count: int, reason: int) -> Returns:
    return Returns(np.full(count, np.nan), np.full(count, NO_TIME), np.full(count, reason))


class Market:
    """Computes returns from a prices table for stories that have `symbol`, `published_at` and `decision_at`."""

    def __init__(self, prices: pd.DataFrame, stories: pd.DataFrame, settings: ProjectSettings) -> None:
        self._settings, self._stories, self._prices = settings, stories, prices
        symbols = [*stories["symbol"].unique(), settings.benchmark or ""]
        self._daily = group_bars_by_symbol(prices, "daily", symbols)
        self._intraday = group_bars_by_symbol(prices, "intraday", symbols)
        self._times = to_micros(stories["published_at" if settings.reaction else "decision_at"])
        self._price_times = to_micros(prices["timestamp"])
        name = settings.benchmark
        if name and len(prices) and name not in self._daily and name not in self._intraday:
            raise InputError(f"The benchmark {name!r} has no prices. Add its bars, or name another symbol.")

    def compute_returns(self, horizon: Horizon) -> Returns:
        """Return each story's return over `horizon` and its `known_at`, or the reason why it is unresolved."""
        returns = _create_unresolved(len(self._stories), windows.NO_DATE)
        for symbol, rows in self._rows_by_symbol.items():
            part = self._compute_symbol_returns(symbol, self._times[rows], horizon)
            returns.value[rows], returns.known_at[rows], returns.reason[rows] = part.value, part.known_at, part.reason
        return returns

    def compute_outcomes(self, horizon: Horizon) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the outcome rows for `horizon`, and the unresolved stories with their `reason`."""
        returns = self.compute_returns(horizon)
        is_resolved = returns.reason == windows.RESOLVED
        rows = pd.DataFrame({"story": self._stories["id"], "target": horizon.name})
        outcomes = rows.assign(label=np.where(returns.value > 0, *RETURN_LABELS), **{"return": returns.value})
        outcomes = outcomes.assign(known_at=from_micros(returns.known_at), source="prices")
        unresolved = rows.assign(reason=np.array(windows.REASONS, dtype=object)[returns.reason])
        return outcomes[is_resolved], unresolved[~is_resolved]

    def get_known_prices(self) -> pd.DataFrame:
        """Return the prices table with no daily bar stamped before its close. Some vendors stamp the open."""
        is_daily = (self._prices["series"] == "daily").to_numpy()
        if not (self._settings.exchange and is_daily.any() and self._rows_by_symbol):
            return self._prices
        known_at = self._price_times.copy()
        known_at[is_daily] = self._sessions.get_known_at(known_at[is_daily])
        is_unchanged = (known_at == self._price_times).all()
        return self._prices if is_unchanged else self._prices.assign(timestamp=from_micros(known_at))

    @cached_property
    def _rows_by_symbol(self) -> dict[str, Ints]:
        dated_rows = np.flatnonzero(self._times != NO_TIME)
        symbols = self._stories["symbol"].iloc[dated_rows]
        return {str(symbol): dated_rows[rows] for symbol, rows in symbols.groupby(symbols).indices.items()}

    @cached_property
    def _sessions(self) -> Sessions:
        first = int(self._times[self._times != NO_TIME].min())
        if self._settings.exchange:
            last = int(self._price_times.max())
            return Sessions.from_exchange(self._settings.exchange, min(first, last), last)
        times = np.concatenate([bars.time[:-1] for bars in self._daily.values()])
        return Sessions.from_bars(times, self._settings.timezone, first)

    def _get_benchmark_bars(self, series: dict[str, Bars]) -> Bars | None:
        return series.get(self._settings.benchmark, EMPTY_BARS) if self._settings.benchmark else None

    def _compute_symbol_returns(self, symbol: str, times: Ints, horizon: Horizon) -> Returns:
        settings, daily, intraday = self._settings, self._daily.get(symbol), self._intraday.get(symbol)
        if daily is None and intraday is None:
            return _create_unresolved(len(times), windows.NO_PRICES if symbol else windows.NO_SYMBOL)
        if not horizon.session_count:
            if intraday is None:
                return _create_unresolved(len(times), windows.NO_INTRADAY)
            benchmark = self._get_benchmark_bars(self._intraday)
            return compute_intraday_returns(intraday, benchmark, times, horizon.duration, settings.reaction)
        if horizon.starts_at_open:
            if not settings.exchange:
                raise InputError(
                    "The horizon session starts when the market opens. Set the exchange, such as --exchange XNYS."
                )
            bars, benchmark = self._daily.get(symbol, EMPTY_BARS), self._get_benchmark_bars(self._daily)
            return compute_open_to_close_returns(bars, benchmark, times, self._sessions, reaction=settings.reaction)
        if daily is None and not settings.exchange:
            raise InputError(
                f"The horizon {horizon.name} runs from close to close, but {symbol} has only intraday prices. "
                "Set the exchange (such as --exchange XNYS), so that the closing bars can be found, or add daily bars."
            )
        candidates = []
        for series in (self._daily, self._intraday) if settings.exchange else (self._daily,):
            if symbol in series:
                bars, benchmark, is_daily = series[symbol], self._get_benchmark_bars(series), series is self._daily
                arguments = bars, benchmark, times, self._sessions, horizon.session_count
                candidates.append(compute_session_returns(*arguments, daily=is_daily, reaction=settings.reaction))
        return candidates[0].fill_unresolved(candidates[-1])
