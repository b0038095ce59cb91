"""The trading days that the horizons `Nd` and `session` count."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import NO_TIME, Ints, from_micros, to_micros
from newsjury_ensemble.market.bars import MISSING, Bars
from newsjury_ensemble.market.calendar import (
    get_calendar_bounds,
    get_exchange_timezone,
    get_session_closes,
    get_session_schedule,
)

# Without a calendar, up to this many consecutive weekdays without a bar count as a holiday, and more as missing closes.
MAX_HOLIDAY_DAYS = 2
_NO_DAY = np.iinfo(np.int64).min


def _to_local_days(times: Ints, zone: str) -> Ints:
    days: Ints = from_micros(times).tz_convert(zone).tz_localize(None).to_numpy().astype("datetime64[D]").view(np.int64)
    return days


@dataclass(frozen=True)
class Sessions:
    """Trading sessions in time order, as parallel arrays of days and closing times."""

    day: Ints
    """Days since 1970, in `zone`."""
    close: Ints
    zone: str
    is_official: bool
    open: Ints | None = None
    """None without a calendar."""

    @classmethod
    def from_exchange(cls, exchange: str, first: int, last: int) -> "Sessions":
        """Return the sessions of `exchange` around the timestamps `first` to `last`, in microseconds."""
        (start, end), (earliest, latest) = from_micros(np.array([first, last])), get_calendar_bounds(exchange)
        requested_days = (start - timedelta(days=14)).date(), (end + timedelta(days=1)).date()
        closes = get_session_closes(exchange, *(min(max(day, earliest), latest) for day in requested_days))
        day, close = closes.index.to_numpy().astype("datetime64[D]").view(np.int64), to_micros(closes)
        zone = get_exchange_timezone(exchange)
        opens = to_micros(get_session_schedule(exchange, *requested_days)["open"].dt.as_unit("us"))
        if requested_days[0] < earliest:
            # A sentinel session without bars covers the time before the calendar, or earlier stories would start here.
            sentinel_close = pd.Timestamp(earliest, tz=zone).value // 1000 - 1
            day, close = np.append(_NO_DAY, day), np.append(sentinel_close, close)
            opens = np.append(sentinel_close, opens)
        return cls(day, close, zone, is_official=True, open=opens)

    @classmethod
    def from_bars(cls, times: Ints, zone: str, first: int) -> "Sessions":
        """Infer sessions from the `times` of all daily bars: the days with a bar, and weekday gaps beyond a holiday."""
        latest = pd.Series(times).groupby(_to_local_days(times, zone)).max()
        traded_days = latest.index.to_numpy()
        days = np.arange(min(traded_days[0], _to_local_days(np.array([first]), zone)[0]), traded_days[-1])
        idle_days = np.setdiff1d(days[np.is_busday(days.view("datetime64[D]"))], traded_days)
        gap = np.searchsorted(traded_days, idle_days)
        missing_days = idle_days[(gap == 0) | (np.bincount(gap, minlength=1)[gap] > MAX_HOLIDAY_DAYS)]
        # A day with no bar closes at the same time of day as the next one that has one.
        next_indices = np.searchsorted(traded_days, missing_days)
        inferred_closes = latest.to_numpy()[next_indices] - (traded_days[next_indices] - missing_days) * 86_400_000_000
        closes = pd.concat([latest, pd.Series(inferred_closes, index=missing_days)]).sort_index()
        return cls(closes.index.to_numpy(), closes.to_numpy(), zone, is_official=False)

    def _get_days(self, times: Ints) -> Ints:
        """Return the session day of each daily bar. A 24-hour market closes at midnight, on the next calendar day."""
        indices = np.searchsorted(self.close, times)
        is_close = np.append(self.close, NO_TIME)[indices] == times
        return np.where(is_close, np.append(self.day, _NO_DAY)[indices], _to_local_days(times, self.zone))

    def get_known_at(self, times: Ints) -> Ints:
        """Return the `times` of daily bars, each raised to at least its session's close."""
        session_indices = pd.Index(self.day).get_indexer(pd.Index(self._get_days(times)))
        known_at: Ints = np.maximum(times, np.append(self.close, NO_TIME)[session_indices])
        return known_at

    def find_daily_bars(self, bars: Bars) -> Ints:
        """Return each session's index in the daily `bars`, else `MISSING`. Of two bars on one day, the first counts."""
        days, first = np.unique(self._get_days(bars.time[:-1]), return_index=True)
        indices: Ints = np.append(first, MISSING)[pd.Index(days).get_indexer(pd.Index(self.day))]
        return indices

    def find_closing_bars(self, bars: Bars) -> Ints:
        """Return the index in the intraday `bars` of the bar stamped exactly at each close, else `MISSING`."""
        return bars.find_next(self.close, tolerance=0)
