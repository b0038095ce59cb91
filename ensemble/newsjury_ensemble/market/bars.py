"""One symbol's price series, and returns between its bars."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import NO_TIME, Flags, Floats, Ints, duration_to_micros, to_micros
from newsjury_ensemble.durations import OPENS
from newsjury_ensemble.market.jumps import MAX_NET_LOG_JUMP, find_log_jumps, is_split_ratio, is_unit_ratio
from newsjury_ensemble.market.symbols import match_symbols

MISSING = -1
_MIN_OVERNIGHT_GAP = duration_to_micros(timedelta(hours=4))


@dataclass(frozen=True)
class Bars:
    """One price series in time order, followed by a NaN sentinel bar that the index `MISSING` selects."""

    time: Ints
    close: Floats
    adjusted: Floats
    open: Floats
    """On the scale of `close`, or NaN."""

    @classmethod
    def from_arrays(cls, time: Ints, close: Floats, adjusted: Floats, opens: Floats | None = None) -> "Bars":
        """Sort the parallel arrays `time`, `close`, `adjusted` and `opens` by time, and append the sentinel."""
        order = np.argsort(time, kind="stable")
        opens = np.broadcast_to(np.nan, len(time) + 1) if opens is None else np.append(opens[order], np.nan)
        close, adjusted = np.append(close[order], np.nan), np.append(adjusted[order], np.nan)
        return cls(np.append(time[order], NO_TIME), close, adjusted, opens)

    def __len__(self) -> int:
        return len(self.time) - 1

    def find_next(self, times: Ints, tolerance: int) -> Ints:
        """Return the first bar at or after each of `times` and at most `tolerance` later, else `MISSING`."""
        indices = np.searchsorted(self.time[:-1], times)
        return np.where((indices < len(self)) & (self.time[indices] <= times + tolerance), indices, MISSING)

    def find_previous(self, times: Ints, tolerance: int) -> Ints:
        """Return the last bar before each of `times` and at most `tolerance` earlier, else `MISSING`."""
        indices = np.searchsorted(self.time[:-1], times) - 1
        return np.where(self.time[indices] >= times - tolerance, indices, MISSING)

    def compute_returns(self, start: Ints, end: Ints) -> Floats:
        """Return `end / start - 1`, on adjusted closes if both bars have one. NaN for a `MISSING` bar or a jump."""
        adjusted = self.adjusted[end] / self.adjusted[start]
        ratio = np.where(np.isnan(adjusted), self.close[end] / self.close[start], adjusted)
        return np.where(self.has_jump(start, end), np.nan, ratio - 1)

    def compute_open_returns(self, indices: Ints) -> tuple[Floats, Flags]:
        """Return `close / open - 1` of the bars at `indices`, and whether open and close seem to differ in scale.

        The adjustment of the close applies to the open too, so it cancels.
        """
        ratio = self.close[indices] / self.open[indices]
        return ratio - 1, is_split_ratio(ratio) | is_unit_ratio(ratio)

    def has_jump(self, start: Ints, end: Ints) -> Flags:
        """Return whether an unconfirmed split or change of unit lies between the bars `start` and `end`."""
        close_sums, adjusted_sums = self._cumulative_jumps
        is_adjusted = ~np.isnan(self.adjusted[start] + self.adjusted[end])
        net_jump = np.where(is_adjusted, adjusted_sums[end] - adjusted_sums[start], close_sums[end] - close_sums[start])
        return np.asarray((np.abs(net_jump) > MAX_NET_LOG_JUMP) & (start != MISSING) & (end != MISSING))

    @cached_property
    def _cumulative_jumps(self) -> tuple[Floats, Floats]:
        is_overnight = np.append(True, np.diff(self.time) >= _MIN_OVERNIGHT_GAP)
        return (
            np.cumsum(find_log_jumps(self.close, is_overnight, is_adjusted=False)),
            np.cumsum(find_log_jumps(self.adjusted, is_overnight, is_adjusted=True)),
        )


EMPTY_BARS = Bars.from_arrays(np.empty(0, np.int64), np.empty(0), np.empty(0))


def list_series(prices: pd.DataFrame) -> set[str]:
    """Return the keys of `SERIES_HORIZONS` that the table `prices` has."""
    has_opens = "open" in prices and prices["open"].notna().any()
    return {*prices["series"].unique(), *[OPENS] * bool(has_opens)}


def group_bars_by_symbol(prices: pd.DataFrame, series: str, symbols: Iterable[str] = ()) -> dict[str, Bars]:
    """Return the bars of `series` in `prices` by symbol, also under each of `symbols` that differs only in case."""
    rows = prices[prices["series"] == series]
    time, close, adjusted = to_micros(rows["timestamp"]), rows["close"].to_numpy(), rows["adj_close"].to_numpy()
    opens = rows["open"].to_numpy() if series == "daily" and "open" in rows else None
    bars = {
        str(symbol): Bars.from_arrays(
            time[indices], close[indices], adjusted[indices], None if opens is None else opens[indices]
        )
        for symbol, indices in rows.groupby("symbol").indices.items()
    }
    return bars | {symbol: bars[known_symbol] for symbol, known_symbol in match_symbols(symbols, bars).items()}
