"""Trading calendars: session dates, hours and time zones of exchanges."""

from datetime import date
from functools import cache, lru_cache
from typing import Any

import pandas as pd

from newsjury_ensemble.exceptions import InputError


def check_exchange(exchange: str) -> str:
    """Return `exchange` as exchange_calendars spells it. Raises `InputError` if it has no calendar."""
    import exchange_calendars

    for name in exchange_calendars.get_calendar_names():
        if name.upper() == exchange.upper():
            return str(name)
    raise InputError.for_field(
        "exchange",
        f"{exchange!r} has no trading calendar. Use a market identifier code such as XNYS (New York), "
        "XNAS (Nasdaq), XLON (London), XETR (Xetra) or XTKS (Tokyo), or 24/7 for a market that never shuts.",
    )


@lru_cache(maxsize=16)
def _load_calendar(exchange: str, first_day: date, last_day: date) -> Any:
    import exchange_calendars

    name = check_exchange(exchange)
    try:
        return exchange_calendars.get_calendar(name, start=first_day.isoformat(), end=last_day.isoformat())
    except ValueError as error:
        raise InputError(f"The calendar of {exchange} does not cover {first_day} to {last_day}: {error}") from None


@cache
def _load_sample_calendar(exchange: str) -> Any:
    """Return a one-month calendar that every exchange covers, for attributes that do not depend on dates."""
    return _load_calendar(exchange, date(2024, 3, 1), date(2024, 3, 31))


def get_exchange_timezone(exchange: str) -> str:
    """Return the name of the time zone in which `exchange` dates its sessions."""
    return str(_load_sample_calendar(exchange).tz)


def get_calendar_bounds(exchange: str) -> tuple[date, date]:
    """Return the first and last day of the calendar of `exchange`. Some list holidays only for certain years."""
    first_day, last_day = _load_sample_calendar(exchange).bound_min(), _load_sample_calendar(exchange).bound_max()
    return first_day.date() if first_day else date.min, last_day.date() if last_day else date.max


def get_session_closes(exchange: str, first_day: date, last_day: date) -> "pd.Series[pd.Timestamp]":
    """Return each session's close in UTC from `first_day` to `last_day`, indexed by date."""
    earliest, latest = get_calendar_bounds(exchange)
    if first_day < earliest or last_day > latest:
        raise InputError(f"The calendar of {exchange} covers {earliest} to {latest}, not {first_day} to {last_day}.")
    closes: pd.Series[pd.Timestamp] = _get_calendar_of_years(exchange, first_day, last_day).closes
    return closes.loc[pd.Timestamp(first_day) : pd.Timestamp(last_day)].dt.as_unit("us")


def get_session_schedule(exchange: str, first_day: date, last_day: date) -> pd.DataFrame:
    """Return `open`, `break_start` (NaT if none) and `close` of each covered session in the range of days."""
    earliest, latest = get_calendar_bounds(exchange)
    first_day, last_day = (min(max(day, earliest), latest) for day in (first_day, last_day))
    schedule: pd.DataFrame = _get_calendar_of_years(exchange, first_day, last_day).schedule
    return schedule.loc[pd.Timestamp(first_day) : pd.Timestamp(last_day), ["open", "break_start", "close"]]


def _get_calendar_of_years(exchange: str, first_day: date, last_day: date) -> Any:
    """Return a calendar of whole years, so that most calls share a cache entry."""
    earliest, latest = get_calendar_bounds(exchange)
    return _load_calendar(exchange, max(date(first_day.year, 1, 1), earliest), min(date(last_day.year, 12, 31), latest))
