"""Return windows: the start and end bar of each story's return."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from newsjury_ensemble.arrays import Flags, Floats, Ints, duration_to_micros
from newsjury_ensemble.market.bars import MISSING, Bars
from newsjury_ensemble.market.sessions import Sessions

PRICE_TOLERANCE = duration_to_micros(timedelta(minutes=5))

RESOLVED, NO_START, NO_END, NO_START_CLOSE, NO_END_CLOSE, NO_BENCHMARK = range(6)
NO_DATE, NO_SYMBOL, NO_PRICES, NO_INTRADAY, PRICE_JUMP, BENCHMARK_JUMP = range(6, 12)
NO_OPEN, NO_SESSION_BAR = range(12, 14)
_MAX_SESSION_LENGTH = duration_to_micros(timedelta(hours=9))
REASONS = (
    "",
    "no price within 5 minutes of the start",
    "no price within 5 minutes of the end",
    "the first session's close is missing",
    "the last session's close is missing",
    "the benchmark has no prices for the window",
    "the story has no time",
    "the story has no symbol",
    "no prices for the symbol",
    "no intraday prices for the symbol",
    "the price jumps by a split ratio or a hundredfold, and nothing confirms it",
    "the benchmark's price jumps by a split ratio or a hundredfold, and nothing confirms it",
    "the session's daily bar has no open",
    "the session's daily bar is missing",
)


@dataclass(frozen=True)
class Returns:
    """One entry per story. `value` and `known_at` are valid only where `reason` is `RESOLVED`."""

    value: Floats
    known_at: Ints
    reason: Ints

    def fill_unresolved(self, other: "Returns") -> "Returns":
        """Return these returns, with unresolved entries taken from `other` where it resolves them."""
        return self.replace_where((self.reason != RESOLVED) & (other.reason == RESOLVED), other)

    def replace_where(self, use_other: Flags, other: "Returns") -> "Returns":
        """Return these returns, with the entries in the mask `use_other` taken from `other`."""
        value = np.where(use_other, other.value, self.value)
        known_at = np.where(use_other, other.known_at, self.known_at)
        return Returns(value, known_at, np.where(use_other, other.reason, self.reason))

    def subtract_benchmark(self, benchmark: Bars, start: Ints, end: Ints) -> "Returns":
        """Return these returns minus the return of `benchmark` between its bars `start` and `end`."""
        values, has_jump = benchmark.compute_returns(start, end), benchmark.has_jump(start, end)
        return self.subtract_returns(values, has_jump, benchmark.time[end])

    def subtract_returns(self, benchmark_returns: Floats, has_jump: Flags, known_at: Ints) -> "Returns":
        """Return these returns minus `benchmark_returns`, which are known at `known_at` unless one `has_jump`."""
        conditions = [self.reason != RESOLVED, has_jump, np.isnan(benchmark_returns)]
        reason = np.select(conditions, [self.reason, BENCHMARK_JUMP, NO_BENCHMARK], RESOLVED)
        return Returns(self.value - benchmark_returns, np.maximum(self.known_at, known_at), reason)


def _build_returns(bars: Bars, start: Ints, end: Ints, known_at: Ints, missing_reasons: tuple[int, int]) -> Returns:
    conditions = [start == MISSING, end == MISSING, bars.has_jump(start, end)]
    reason = np.select(conditions, [*missing_reasons, PRICE_JUMP], RESOLVED)
    return Returns(bars.compute_returns(start, end), known_at, reason)


def compute_intraday_returns(
    bars: Bars, benchmark: Bars | None, times: Ints, duration: timedelta, reaction: bool
) -> Returns:
    """Compute returns over `duration` from the first bar at or after each of `times` (`reaction`: the last before)."""
    start = bars.find_previous(times, PRICE_TOLERANCE) if reaction else bars.find_next(times, PRICE_TOLERANCE)
    end = bars.find_next(bars.time[start] + duration_to_micros(duration), PRICE_TOLERANCE)
    returns = _build_returns(bars, start, end, bars.time[end], (NO_START, NO_END))
    if benchmark is None:
        return returns
    first, last = (benchmark.find_next(bars.time[indices], PRICE_TOLERANCE) for indices in (start, end))
    return returns.subtract_benchmark(benchmark, first, last)


def compute_session_returns(
    bars: Bars, benchmark: Bars | None, times: Ints, sessions: Sessions, count: int, *, daily: bool, reaction: bool
) -> Returns:
    """Compute returns over `count` sessions from the first close at or after `times` (`reaction`: the last before)."""
    find_bars = sessions.find_daily_bars if daily else sessions.find_closing_bars
    bar_indices = find_bars(bars)
    closes = sessions.close
    if not sessions.is_official:
        closes = np.where(bar_indices == MISSING, closes, bars.time[bar_indices])
    # Both -1 and len(bar_indices) select the MISSING that is appended below.
    first = np.searchsorted(closes, times) - reaction
    last = np.minimum(first + count, len(bar_indices))
    start, end = np.append(bar_indices, MISSING)[[first, last]]
    # A daily bar that is stamped before its close was not known until the close.
    known_at = np.maximum(bars.time[end], np.append(closes, 0)[last])
    returns = _build_returns(bars, start, end, known_at, (NO_START_CLOSE, NO_END_CLOSE))
    if benchmark is None:
        return returns
    start, end = np.append(find_bars(benchmark), MISSING)[[first, last]]
    return returns.subtract_benchmark(benchmark, start, end)


def compute_open_to_close_returns(
    bars: Bars, benchmark: Bars | None, times: Ints, sessions: Sessions, *, reaction: bool
) -> Returns:
    """Compute returns on daily `bars` from the first open at or after each of `times` to that session's close.

    With `reaction` a return starts at the last open or close before its time, and ends at the next close.
    """
    assert sessions.open is not None
    bar_indices = sessions.find_daily_bars(bars)
    # A bar that is stamped at neither end of the session, and before its close, is from a market that opens earlier.
    stamps = bars.time[bar_indices]
    is_early = (bar_indices != MISSING) & (stamps < sessions.close) & (stamps != sessions.open)
    opens = np.where(is_early, np.minimum(sessions.open, stamps - _MAX_SESSION_LENGTH), sessions.open)
    # len(bar_indices) selects the MISSING that is appended below.
    session = np.searchsorted(sessions.close if reaction else opens, times)
    index = np.append(bar_indices, MISSING)[session]
    value, has_jump = bars.compute_open_returns(index)
    reason = np.select([index == MISSING, np.isnan(value), has_jump], [NO_SESSION_BAR, NO_OPEN, PRICE_JUMP], RESOLVED)
    returns = Returns(value, np.maximum(bars.time[index], np.append(sessions.close, 0)[session]), reason)
    if benchmark is not None:
        index = np.append(sessions.find_daily_bars(benchmark), MISSING)[session]
        returns = returns.subtract_returns(*benchmark.compute_open_returns(index), benchmark.time[index])
    if not reaction:
        return returns
    overnight = compute_session_returns(bars, benchmark, times, sessions, 1, daily=True, reaction=True)
    return returns.replace_where(np.append(opens, 0)[session] >= times, overnight)
