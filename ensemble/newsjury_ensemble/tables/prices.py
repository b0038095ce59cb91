"""Validation of the prices table: symbols, when each price was known, and whether its bar is daily or intraday."""

import unicodedata
from datetime import UTC
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from newsjury_ensemble.arrays import Floats
from newsjury_ensemble.market.calendar import get_exchange_timezone, get_session_closes
from newsjury_ensemble.tables import arrow
from newsjury_ensemble.tables.arrow import Indices, Mask
from newsjury_ensemble.tables.bar_stamps import MIN_DAILY_GAP, compute_bar_ends, is_stamped_at_start
from newsjury_ensemble.tables.base import RawTable, quote_value, quote_values
from newsjury_ensemble.tables.datetimes import DAY, NO_TIME, ParsedTimes, Timestamps, read_times, to_wall_times
from newsjury_ensemble.tables.duplicates import drop_duplicates
from newsjury_ensemble.tables.numbers import parse_numbers, read_numbers

SERIES = ("daily", "intraday")
_FUTURE_CAUSE = "is in the future. Check the date, --date-order and --timezone."
_HOUR = np.timedelta64(1, "h")
_MAX_CLOCK_SKEW = np.timedelta64(10, "s")
# The range of days between consecutive bars, which holidays shift, by the name of the period.
_LONG_PERIODS = {"a week": (4, 10), "a month": (24, 38), "a quarter": (85, 98), "a year": (360, 372)}


def clean_prices(table: RawTable) -> pd.DataFrame:
    """Validate `table`, and return the prices frame, sorted by symbol, series and time."""
    close, adjusted = read_numbers(table, "close"), read_numbers(table, "adj_close")
    table.drop_rows(np.isnan(close) & np.isnan(adjusted), "without a price")
    cause = "is not above zero, so no return can be computed from it."
    table.reject_rows(close <= 0, "close", cause)
    table.reject_rows((adjusted <= 0) & np.isnan(close), "adj_close", cause)
    has_close = ~np.isnan(close)
    close = np.where(has_close, close, adjusted)
    names, symbols = _read_symbols(table)
    _discard_invalid_adjustments(table, adjusted, names, symbols)
    stamps, is_daily = read_price_times(table, symbols)
    prices = {"close": close, "adj_close": adjusted}
    opens = {"open": _read_opens(table, is_daily, has_close)}
    order = drop_duplicates(table, [symbols, ~is_daily, stamps], prices | opens, "a price for the same symbol and time")
    table.columns.clear()  # The raw cells of a large file take more memory than its frame.
    arrow.release_memory()
    symbol = pa.DictionaryArray.from_arrays(symbols, arrow.to_text_array(names))
    series = pa.DictionaryArray.from_arrays((~is_daily).astype(np.int8), arrow.to_text_array(SERIES))
    return table.to_frame({"symbol": symbol, "timestamp": stamps, **prices, "series": series, **opens}, order)


def _read_opens(table: RawTable, is_daily: Mask, has_close: Mask) -> Floats:
    """Return each daily bar's open, or NaN. A bad open costs only the bar's `session` return, so no row is rejected."""
    if "open" not in table.fields or not (is_daily := is_daily & ~table.is_dropped).any():
        table.fields.pop("open", None)
        return np.full(len(table), np.nan)
    opens, is_invalid = parse_numbers(table, "open")
    causes = {
        "that are not a number above zero": is_invalid | (opens <= 0),
        "without a close, whose adjustment is therefore unknown": ~has_close & ~np.isnan(opens),
    }
    for cause, is_unusable in causes.items():
        if count := int((is_unusable & is_daily).sum()):
            table.context.add_note(f"Opens {cause} were left out of {table.context.name}: {count:,}.")
        is_daily = is_daily & ~is_unusable
    return np.where(is_daily, opens, np.nan)


def _discard_invalid_adjustments(table: RawTable, adjusted: Floats, names: list[str], symbols: Indices) -> None:
    """Set a symbol's adjusted closes to NaN if one is not above zero.

    Such a series had its dividends subtracted, not divided out, so ratios of its positive values are wrong too.
    """
    invalid_symbols = np.unique(symbols[(adjusted <= 0) & ~table.is_dropped])
    if len(invalid_symbols):
        adjusted[np.isin(symbols, invalid_symbols)] = np.nan
        heading = quote_value(table.get_heading("adj_close"))
        affected = quote_values([names[index] for index in invalid_symbols])
        table.context.add_note(f"{heading} is not above zero for {affected}, so only the unadjusted closes were read.")


def _reject_mistyped_symbols(table: RawTable, names: list[str], codes: Indices) -> None:
    """`ACME.` or full-width letters among more rows of `ACME` would start a second series, and leave a gap."""
    row_counts = dict(zip(names, np.bincount(codes, minlength=len(names)).tolist(), strict=True))
    normalized = [unicodedata.normalize("NFKC", name).rstrip(".") for name in names]
    is_mistyped = [row_counts.get(key, 0) >= 2 * row_counts[name] for name, key in zip(names, normalized, strict=True)]
    if any(is_mistyped):
        cause = "differs from a more frequent symbol only by a full stop or by full-width letters. Correct it."
        table.reject_rows(np.array(is_mistyped)[codes], "symbol", cause)


def _read_symbols(table: RawTable) -> tuple[list[str], Indices]:
    """Return the sorted symbols, and each row's index into them."""
    default_symbol = table.settings.symbol
    if "symbol" not in table.fields and not default_symbol and len(table):
        raise table.context.create_error("no column names the symbol. Set --symbol, or add a symbol column.", "symbol")
    if default_symbol:
        table.set_field("symbol", arrow.fill_blanks(table.read_text("symbol"), default_symbol))
    names, codes = arrow.factorize(arrow.unify_case(table.read_required("symbol")))
    _reject_mistyped_symbols(table, names, codes)
    if default_symbol and names and names != [default_symbol]:
        table.context.add_note(f"The file has its own symbols, so --symbol {default_symbol} only fills in blanks.")
    indices = {name: index for index, name in enumerate(sorted(names))}
    return list(indices), np.array([indices[name] for name in names], dtype=np.int32)[codes]


def read_price_times(table: RawTable, symbols: Indices) -> tuple[Timestamps, Mask]:
    """Return each row's time of availability in UTC, and whether its bar is daily. `symbols` are integer codes."""
    times = read_times(table, "timestamp")
    table.reject_rows(np.isnat(times.utc), "timestamp", lambda _: "the time is missing.")
    values, codes = arrow.factorize(pc.utf8_lower(table.read_text("series")))
    arrow.release_memory()
    # Other files use the heading for other things, such as a share class.
    is_daily, is_intraday = (np.array([value == name for value in values], dtype=bool)[codes] for name in SERIES)
    has_series = is_daily | is_intraday
    stamps, days = times.utc, np.where(times.is_date_only, times.wall_times, NO_TIME)
    intraday_groups = []
    for rows in _group_rows(symbols * 2 + is_intraday, stamps, ~(table.is_dropped | times.is_date_only)):
        if not has_series[rows[0]]:
            days[rows], is_daily[rows] = _detect_daily_bars(table, times, rows)
        if not is_daily[rows[0]]:
            intraday_groups.append(rows)
        elif np.isnat(days[rows]).all() and (table.settings.stamped or table.stamped) == "start":
            days[rows] = times.wall_times[rows].astype("M8[D]")
    is_dated = ~np.isnat(days) & ~table.is_dropped
    is_daily |= is_dated
    if times.is_zoneless is not None:
        cause = "has no time zone. Set --timezone to the zone of the file's times, such as America/New_York or UTC."
        table.require_option(times.is_zoneless & np.isnat(days), "timestamp", cause, "timezone")
    if table.settings.stamped != "end":
        _check_daily_spacing(table, symbols, np.where(is_dated, days, stamps), is_daily & ~has_series)
    now = np.datetime64(table.context.now.astimezone(UTC).replace(tzinfo=None), "us") + _MAX_CLOCK_SKEW
    table.reject_rows(~is_dated & (stamps > now), "timestamp", _FUTURE_CAUSE, "date_order", "timezone")
    if intraday_groups and is_stamped_at_start(table, stamps, intraday_groups, has_series=bool(has_series.all())):
        compute_bar_ends(table, stamps, intraday_groups)
    if is_dated.any():
        _stamp_with_closes(table, stamps, days, is_dated, now)
    table.drop_rows(stamps > now, "whose bar has not ended yet")
    return stamps, is_daily


def _group_rows(keys: Indices, stamps: Timestamps, is_selected: Mask) -> list[Indices]:
    """Return the `is_selected` row indices of each of `keys`, in time order."""
    order = np.lexsort((stamps, keys))
    order = order[is_selected[order]]
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else []


def _detect_daily_bars(table: RawTable, times: ParsedTimes, rows: Indices) -> tuple[Timestamps, bool]:
    """Return the dates of one symbol's `rows` if they are at midnight, else NaT, and whether the bars are daily."""
    stamps = times.utc[rows]
    gaps = np.diff(stamps)
    gaps = gaps[gaps > np.timedelta64(0)]
    no_days = np.full(len(rows), NO_TIME)
    if len(gaps) > 1 and np.median(gaps) < MIN_DAILY_GAP:
        return no_days, False
    # Vendors of US prices give New York's midnight in UTC.
    for zone in (None, "UTC", table.settings.timezone, "America/New_York"):
        local = to_wall_times(stamps, zone) if zone else times.wall_times[rows]
        is_midnight = local == local.astype("M8[D]")
        if is_midnight.all() and (zone is None or len(rows) > 1):
            return local, True
        if 2 * len(np.unique(local[is_midnight])) > len(rows) > 1:
            cause = "has a time of day, unlike the symbol's daily bars. Remove a live quote, or set --skip-bad-rows."
            table.reject_rows(table.mask_rows(rows[~is_midnight]), "timestamp", cause)
            return local, True
    # Closes are whole days apart, give or take the change to summer time.
    is_daily = len(gaps) and gaps.min() >= MIN_DAILY_GAP and np.median((gaps + _HOUR) % DAY) <= 2 * _HOUR
    return no_days, bool(is_daily)


def _check_daily_spacing(table: RawTable, symbols: Indices, days: Timestamps, is_daily: Mask) -> None:
    """Raise for weekly and longer bars, which vendors date by their first day although the price is the last day's."""
    if not is_daily.any():
        return
    groups = _group_rows(symbols, days, is_daily & ~table.is_dropped)
    # The last row of such a file is often the current day.
    gaps = [np.diff(np.unique(days[rows]))[: max(len(rows) - 2, 2)] / DAY for rows in groups if len(rows) > 2]
    gap_days = np.concatenate([np.empty(0), *gaps])
    for period, (min_days, max_days) in _LONG_PERIODS.items():
        if len(gap_days) > 1 and ((gap_days >= min_days) & (gap_days <= max_days)).mean() >= 0.9:
            raise table.context.create_error(
                f"the bars are {period} apart, and such a bar is often dated before the day of its close. "
                "Import daily bars, or set --stamped end if each price is the close of the date beside it.",
                "stamped",
                ("end",),
            )


def _stamp_with_closes(table: RawTable, stamps: Timestamps, days: Timestamps, is_dated: Mask, now: Any) -> None:
    """Set the `stamps` of the dated rows to their session's close."""

    exchange = table.settings.exchange or ""
    cause = "is a daily bar without its closing time. Set --exchange, such as XNYS, to stamp it with that close."
    table.require_option(is_dated & (not exchange), "timestamp", cause, "exchange")
    is_future = is_dated & (days > to_wall_times(np.array([now]), get_exchange_timezone(exchange)))
    table.reject_rows(is_future, "timestamp", _FUTURE_CAUSE, "date_order", "timezone")
    if not (is_dated := is_dated & ~table.is_dropped).any():
        return
    dates = pd.DatetimeIndex(days[is_dated])
    closes = get_session_closes(exchange, dates.min().date(), dates.max().date())
    close_times = pd.DatetimeIndex(pd.to_datetime(closes, utc=True)).tz_convert(None).as_unit("us").to_numpy()
    stamps[is_dated] = np.append(close_times, NO_TIME)[pd.DatetimeIndex(closes.index).as_unit("us").get_indexer(dates)]
    cause = f"is not a trading day on {exchange}. Check --exchange, or set --skip-bad-rows."
    table.reject_rows(np.isnat(stamps), "timestamp", cause, "exchange")
    table.context.add_note(f"Daily bars were stamped with the close of {exchange}.")
