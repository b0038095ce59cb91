"""Detect whether intraday timestamps mark the start or the end of their bars, and convert starts to ends.

A `group` is the row indices of one symbol's intraday bars, in time order.
"""

from typing import Literal

import numpy as np
import pandas as pd

from newsjury_ensemble.market.calendar import get_exchange_timezone, get_session_schedule
from newsjury_ensemble.tables.arrow import Indices, Mask
from newsjury_ensemble.tables.base import RawTable
from newsjury_ensemble.tables.columns import normalize_heading
from newsjury_ensemble.tables.datetimes import DAY, NO_TIME, Timestamps

Side = Literal["start", "end"]

MIN_DAILY_GAP = np.timedelta64(18, "h")
"""From one session's close to an early close on the next day."""
_MINUTE = np.timedelta64(1, "m")
_ZERO = np.timedelta64(0, "us")
_HALF_HOUR = 30 * _MINUTE
_MIN_SESSION_GAP, _MIN_SESSION_LENGTH = 240 * _MINUTE, 120 * _MINUTE
# US extended hours, 04:00 to 20:00, relative to the regular open and close.
_US_EXTENSION = (330 * _MINUTE, 240 * _MINUTE)
_HEADING_SIDES: dict[str, Side] = {"opentime": "start", "starttime": "start", "closetime": "end", "endtime": "end"}
_EXPORT_HEADINGS = {"symbol", "timestamp", "close", "adjclose", "series", "line"}
_QUOTE_HEADINGS = {"price", "last", "lastprice", "pxlast"}
_BAR_HEADINGS = {"open", "high", "low", "o", "h", "l"}


def is_stamped_at_start(table: RawTable, stamps: Timestamps, groups: list[Indices], *, has_series: bool) -> bool:
    """Decide from the setting, the layout or the session hours. Raises if none decides or two disagree."""
    heading, headings = normalize_heading(table.get_heading("timestamp")), set(map(normalize_heading, table.header))
    if side := table.settings.stamped or _HEADING_SIDES.get(heading):
        return side == "start"
    expected_side = table.stamped
    if expected_side is None:
        close_heading = normalize_heading(table.get_heading("close"))
        is_quote = close_heading in _QUOTE_HEADINGS and headings.isdisjoint(_BAR_HEADINGS)
        is_pushed = table.context.is_pushed and heading == "timestamp"
        if is_quote or is_pushed or has_series or _is_off_grid(stamps, groups):
            return False
        if heading == "timestamp" and all(name in _EXPORT_HEADINGS or name.startswith("unnamed") for name in headings):
            expected_side = "end"
    observed_side = _detect_side_from_sessions(table, stamps, groups)
    sides = {expected_side, observed_side} - {None}
    if len(sides) != 1:
        cause = "may mark the start or the end of its bar"
        if sides:
            cause += f": the columns suggest the {expected_side}, and the sessions' hours the {observed_side}"
        hint = "" if table.settings.exchange else " For whole sessions, --exchange settles it too."
        cause += f". Set --stamped start, or --stamped end if the price was known at that time.{hint}"
        is_intraday = table.mask_rows(np.concatenate(groups))
        table.require_option(is_intraday, "timestamp", cause, "stamped", ("start", "end"), "exchange")
    if observed_side == "end" and expected_side is None:
        table.context.add_note("The sessions' first and last times show that the bars are stamped at their end.")
    return sides == {"start"}


def _is_off_grid(stamps: Timestamps, groups: list[Indices]) -> bool:
    """Trades, polled quotes and closing times such as 09:30:59.999 lie off the grid on which bars start."""
    sample = stamps[max(groups, key=len)[:10_000]]
    bar_length = _get_modal_gap(sample)
    is_sub_minute = bar_length is not None and bar_length < _MINUTE
    return bool((sample != sample.astype("M8[s]" if is_sub_minute else "M8[m]")).mean() > 0.5)


def _get_modal_gap(stamps: Timestamps) -> np.timedelta64 | None:
    gaps = np.diff(stamps)
    lengths, counts = np.unique(gaps[(gaps > _ZERO) & (gaps < MIN_DAILY_GAP)], return_counts=True)
    return lengths[counts.argmax()] if len(lengths) else None


def _detect_side_from_sessions(table: RawTable, stamps: Timestamps, groups: list[Indices]) -> Side | None:
    """One-minute bars from 09:30 to 15:59 are stamped at their start, and from 09:31 to 16:00 at their end."""
    parts = []
    for rows in groups:
        group_stamps = stamps[rows]
        if (bar_length := _get_modal_gap(group_stamps)) is not None:
            is_boundary = np.diff(group_stamps) > max(_MIN_SESSION_GAP, bar_length)
            first, last = group_stamps[np.append(True, is_boundary)], group_stamps[np.append(is_boundary, True)]
            parts.append((first, last, np.full(len(first), bar_length)))
    if not parts:
        return None
    first, last, length = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    # Sessions open and close on the half hour. That shows end stamps even without a calendar. It cannot show start
    # stamps, because quotes taken from 15:00 to 18:55 look the same.
    is_end = (length < _HALF_HOUR) & (last - first >= _MIN_SESSION_LENGTH)
    is_end &= _is_on_half_hour(first - length) & _is_on_half_hour(last)
    is_start = np.zeros(len(first), dtype=bool)
    for opens, closes in _get_session_hours(table, first, last):
        is_start |= (first <= opens) & (opens < first + length) & (last < closes) & (closes <= last + length)
        is_end |= (opens < first) & (first <= opens + length) & (closes <= last) & (last < closes + length)
    start_count, end_count = int(is_start.sum()), int(is_end.sum())
    if 4 * max(start_count, end_count) < len(first) or 10 * min(start_count, end_count) > max(start_count, end_count):
        return None
    return "start" if start_count > end_count else "end"


def _is_on_half_hour(stamps: Timestamps) -> Mask:
    return np.asarray((stamps - np.datetime64(0, "us")) % _HALF_HOUR == _ZERO)


def _get_session_hours(table: RawTable, first: Timestamps, last: Timestamps) -> list[tuple[Timestamps, Timestamps]]:
    """Return the open and close of the session at or after each of `first`: regular hours, and any extended ones."""
    if not (exchange := table.settings.exchange):
        return []

    opens, _, closes = _load_schedule(exchange, first.min(), last.max())
    if not len(opens) or (closes - opens >= DAY).any():
        return []
    session_index = np.minimum(np.searchsorted(closes, first, side="right"), len(closes) - 1)
    opens, closes = opens[session_index], closes[session_index]
    if get_exchange_timezone(exchange) != "America/New_York":
        return [(opens, closes)]
    return [(opens, closes), (opens - _US_EXTENSION[0], closes + _US_EXTENSION[1])]


def _load_schedule(exchange: str, first: np.datetime64, last: np.datetime64) -> list[Timestamps]:

    schedule = get_session_schedule(exchange, pd.Timestamp(first - DAY).date(), pd.Timestamp(last + DAY).date())
    return [schedule[name].to_numpy("M8[us]") for name in ("open", "break_start", "close")]


def compute_bar_ends(table: RawTable, stamps: Timestamps, groups: list[Indices]) -> None:
    """Move `stamps` in place from each bar's start to its end: at most to the next bar, a lunch break or the close."""
    settings = table.settings
    boundaries = np.array([NO_TIME])
    if settings.exchange:
        first, last = min(stamps[rows[0]] for rows in groups), max(stamps[rows[-1]] for rows in groups)
        _, breaks, closes = _load_schedule(settings.exchange, first, last)
        boundaries = np.sort(np.concatenate([breaks, closes, boundaries]))
    for rows in groups:
        starts = stamps[rows]
        bar_length = np.timedelta64(settings.bar_length) if settings.bar_length else _get_modal_gap(starts)
        if bar_length is None:
            cause = "starts a bar whose length the file does not show. Set --bar-length, such as 1m."
            table.require_option(table.mask_rows(rows), "timestamp", cause, "bar_length")
            continue
        if not settings.exchange and bar_length > _HALF_HOUR and _has_midday_breaks(starts, bar_length):
            cause = "starts a bar in a series with daily breaks, which end a bar early. Set --exchange, such as XTKS."
            table.require_option(table.mask_rows(rows), "timestamp", cause, "exchange")
        next_starts = np.append(starts, NO_TIME)[np.searchsorted(starts, starts, side="right")]
        next_boundaries = boundaries[np.searchsorted(boundaries, starts, side="right")]
        stamps[rows] = np.fmin(starts + bar_length, np.fmin(next_starts, next_boundaries))
    table.context.add_note("Bars stamped at their start were moved to their end. Set --stamped end if that is wrong.")


def _has_midday_breaks(starts: Timestamps, bar_length: np.timedelta64) -> bool:
    gaps = np.diff(starts)
    break_count = int(((gaps > bar_length) & (gaps < _MIN_SESSION_GAP)).sum())
    return break_count > 0 and 2 * break_count >= len(np.unique(starts.astype("M8[D]")))
