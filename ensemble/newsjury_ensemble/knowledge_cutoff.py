"""A language model's knowledge cutoff: the last day whose events it may have been trained on. Light to import."""

import calendar
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

from newsjury_ensemble.exceptions import InputError

UNKNOWN_CUTOFF = "unknown"
CUTOFF_FORMAT_HINT = f"Write it as 2024-06-30, 2024-06 or {UNKNOWN_CUTOFF}."
# A spreadsheet or Parquet file stores a date as a time at midnight.
_CUTOFF_PATTERN = re.compile(r"(\d{4})(?:-(\d\d?)(?:-(\d\d?)(?:[ T]00:00[0:.+Z]*)?)?)?", re.ASCII)
_MAX_UTC_LAG = timedelta(hours=12)


def parse_knowledge_cutoff(value: str | date | None) -> str:
    """Return `value` as an ISO date, or `UNKNOWN_CUTOFF` if it is blank. A month or a year gives its last day.

    Raises `InputError` if `value` is neither.

    >>> parse_knowledge_cutoff("2024-02"), parse_knowledge_cutoff("")
    ('2024-02-29', 'unknown')
    """
    text = str(value or "").strip()
    if text.casefold() in ("", UNKNOWN_CUTOFF):
        return UNKNOWN_CUTOFF
    if match := _CUTOFF_PATTERN.fullmatch(text):
        with suppress(ValueError):
            year, month = int(match[1]), int(match[2] or 12)
            return date(year, month, int(match[3] or calendar.monthrange(year, month)[1])).isoformat()
    raise InputError.for_field("knowledge_cutoff", f"{text[:100]!r} is not a date. {CUTOFF_FORMAT_HINT}")


def get_cutoff_time(cutoff: str) -> datetime:
    """Return the time at which the day `cutoff`, an ISO date, has ended in every time zone."""
    day = min(date.fromisoformat(cutoff), date.max - timedelta(days=2))
    return datetime.combine(day + timedelta(days=1), time(), UTC) + _MAX_UTC_LAG
