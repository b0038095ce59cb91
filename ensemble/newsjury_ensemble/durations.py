"""Durations, return horizons and decision times. Light to import."""

import re
from collections.abc import Container
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from newsjury_ensemble.exceptions import InputError

LABEL_TARGET = "label"
SESSION = "session"
"""The horizon from a session's open to its close."""
OPENS = "opens"
"""The opens of daily bars, which count as a series of their own in `SERIES_HORIZONS`."""
SERIES_HORIZONS = {"intraday": ("1m", "5m", "15m", "1h", "2h", "3h"), OPENS: (SESSION,), "daily": ("1d",)}

_UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_COMPONENT = r"(\d{1,7})\s*(?:(d)(?:ays?)?|(h)(?:ours?|rs?)?|(m)(?:inutes?|ins?)?|(s)(?:econds?|ecs?)?)\s*"
_NOMINAL_SESSION_DURATION = timedelta(hours=6, minutes=30)
_MAX_DURATION = timedelta(days=3650)


def get_default_horizons(series: Container[str] = SERIES_HORIZONS, *, has_exchange: bool = True) -> tuple[str, ...]:
    """Return the horizons of a project that configures none and has the price `series`.

    Only a project that `has_exchange` knows when a session opens.
    """
    horizons = (name for series_name, names in SERIES_HORIZONS.items() if series_name in series for name in names)
    return tuple(name for name in horizons if has_exchange or name != SESSION)


def parse_duration(text: str) -> timedelta:
    """Parse `text` such as `0`, `90s`, `15m`, `1h30m` or `2 days`. Raises `InputError` if it is invalid."""
    normalized = text.strip().lower()
    if normalized != "0" and not re.fullmatch(f"(?:{_COMPONENT})+", normalized):
        raise InputError(f"{text!r} is not a duration. Write a number and a unit, such as 30s, 15m, 1h or 2d, or 0.")
    components = re.findall(_COMPONENT, normalized)
    duration = timedelta(seconds=sum(int(count) * _UNIT_SECONDS["".join(unit)] for count, *unit in components))
    if duration > _MAX_DURATION:
        raise InputError(f"{text!r} is longer than ten years.")
    return duration


def format_duration(duration: timedelta) -> str:
    """Return the shortest single-unit text for `duration` that `parse_duration` accepts."""
    if not (seconds := int(duration.total_seconds())):
        return "0"
    return next(f"{seconds // size}{unit}" for unit, size in _UNIT_SECONDS.items() if seconds % size == 0)


def get_decision_time(published_at: Any, delay: timedelta, received_at: Any = None) -> Any:
    """Return the later of `published_at` and `received_at`, plus `delay`. Pass `received_at` only in live mode.

    The times are datetimes or pandas series. The result is None, or NaT, for a story that has neither time.
    """
    if published_at is None or isinstance(published_at, datetime):
        start = max(filter(None, (published_at, received_at)), default=None)
        return start and start + delay
    if received_at is None:
        return published_at + delay
    return published_at.to_frame().assign(received_at=received_at).max(axis=1) + delay


@dataclass(frozen=True)
class Horizon:
    """The length of a return window: a clock duration, or for `Nd` and `session` a number of trading sessions."""

    name: str
    duration: timedelta
    session_count: int

    @property
    def starts_at_open(self) -> bool:
        return self.name == SESSION

    @staticmethod
    def is_valid(text: str) -> bool:
        """Return whether `text` has the form of a horizon: `session`, or one count above zero and a unit."""
        normalized = text.strip().lower()
        return normalized == SESSION or bool((match := re.fullmatch(_COMPONENT, normalized)) and int(match[1]))

    @classmethod
    def parse(cls, text: str) -> "Horizon":
        """Parse `text` such as `5m`, `1h`, `session` or `1d`. Raises `InputError` if it is invalid."""
        if not cls.is_valid(text):
            raise InputError(
                f"{text!r} is not a horizon. Write session, or minutes, hours or trading days: 5m, 1h, 1d."
            )
        if text.strip().lower() == SESSION:
            return cls(SESSION, _NOMINAL_SESSION_DURATION, 1)
        [(digits, *units)] = re.findall(_COMPONENT, text.strip().lower())
        count, unit = int(digits), "".join(units)
        return cls(f"{count}{unit}", parse_duration(text), count if unit == "d" else 0)
