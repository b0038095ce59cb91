"""Calendar periods of timestamps."""

import pandas as pd

PERIOD_UNITS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
MAX_PERIODS = 12


def name_periods(times: "pd.Series[pd.Timestamp]", timezone: str, unit: str) -> "pd.Categorical[str]":
    """Return the calendar period of each of `times` in `timezone`, missing for NaT. `unit` is in `PERIOD_UNITS`."""
    local_times = times.dt.tz_convert(timezone).dt.tz_localize(None)
    codes, periods = pd.factorize(local_times.dt.to_period(PERIOD_UNITS[unit]), sort=True)
    names = ["week of " * (unit == "week") + str(period).partition("/")[0] for period in periods]
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype="str"))


def name_finest_periods(
    times: "pd.Series[pd.Timestamp]", timezone: str, max_count: int = MAX_PERIODS
) -> "pd.Categorical[str] | None":
    """Return `name_periods` in the finest unit that gives at most `max_count` periods, or None if no unit does."""
    candidates = (name_periods(times, timezone, unit) for unit in PERIOD_UNITS)
    return next((periods for periods in candidates if len(periods.categories) <= max_count), None)
