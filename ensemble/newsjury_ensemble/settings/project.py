"""Settings for a project's labels, horizons and time rules."""

from collections.abc import Collection
from datetime import timedelta
from functools import cache
from typing import Literal, Self
from zoneinfo import available_timezones

from pydantic import Field, field_validator, model_validator

from newsjury_ensemble.durations import Horizon
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings.fields import Duration, SettingsModel, StringList

DEFAULT_LABELS = ("positive", "non-positive")
MAX_LABELS = 20
MAX_LABEL_LENGTH = 100
MAX_HORIZONS = 50
LIVE_DELAY = timedelta(minutes=15)


@cache
def _load_timezone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def normalize_timezone(name: str) -> str:
    """Return the IANA spelling of the time zone `name`. Raise ValueError if it is unknown."""
    if name == "UTC":
        return name
    if iana_name := _load_timezone_names().get(name.strip().lower()):
        return iana_name
    raise ValueError(f"{name!r} is not a time zone. Use a name such as UTC or America/New_York.")


def check_horizon_count(horizons: Collection[str]) -> None:
    """Raise InputError if `horizons` exceeds `MAX_HORIZONS`.

    Not a validator, so that a stored project that is over the limit still opens and can be corrected.
    """
    if len(horizons) > MAX_HORIZONS:
        raise InputError.for_field(
            "horizons", f"there are {len(horizons):,}, which is over the limit of {MAX_HORIZONS}."
        )


class ProjectSettings(SettingsModel):
    labels: StringList = Field(default=(), description="2 to 20 labels, separated by commas")
    positive: str | None = Field(default=None, description="the positive label (default: positive or yes)")
    horizons: StringList = Field(
        default=(), description="such as 5m,session,1d (default: 1m to 3h on intraday bars, session and 1d on daily)"
    )
    delay: Duration = Field(default=timedelta(0), description="from publication to decision time (default: 0)")
    timezone: str = Field(
        default="UTC", description="zone of times written without one (required where they meet prices; default: UTC)"
    )
    exchange: str | None = Field(default=None, description="trading calendar, such as XNYS")
    benchmark: str | None = Field(default=None, description="symbol whose return is subtracted from each story's")
    reaction: bool = Field(default=False, description="event study: start returns at the last price before the story")
    mode: Literal["replay", "live"] | None = Field(default=None, description="whether late votes count")
    consensus: bool = Field(default=False, description="forecast the target `label` even if only returns have outcomes")
    simulated: bool = Field(default=False, description="mark the results as coming from simulated data")

    @property
    def has_timezone(self) -> bool:
        """Whether `timezone` was set, even to UTC, rather than left at its default."""
        return "timezone" in self.model_fields_set

    @property
    def positive_label(self) -> str | None:
        """The label named as positive, else `positive` or `yes` if the project has one."""
        labels_by_key = {label.casefold(): label for label in self.labels}
        candidates = [self.positive.casefold()] if self.positive else ["positive", "yes"]
        return next((labels_by_key[name] for name in candidates if name in labels_by_key), None)

    @field_validator("labels")
    @classmethod
    def _check_labels(cls, labels: tuple[str, ...]) -> tuple[str, ...]:
        if labels and not 2 <= len(labels) <= MAX_LABELS:
            raise ValueError(f"a project has 2 to {MAX_LABELS} labels, not {len(labels)}.")
        if len({label.casefold() for label in labels}) < len(labels):
            raise ValueError("a label is named twice (letter case does not count).")
        if any(not 0 < len(label) <= MAX_LABEL_LENGTH for label in labels):
            raise ValueError(f"a label has 1 to {MAX_LABEL_LENGTH} characters.")
        return labels

    @field_validator("horizons")
    @classmethod
    def _check_horizons(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(Horizon.parse(name).name for name in names))

    @field_validator("delay")
    @classmethod
    def _check_delay(cls, delay: timedelta) -> timedelta:
        if delay < timedelta(0):
            raise ValueError("a decision cannot come before its story.")
        return delay

    @field_validator("timezone")
    @classmethod
    def _check_zone(cls, name: str) -> str:
        return normalize_timezone(name)

    @field_validator("exchange")
    @classmethod
    def _normalize_exchange(cls, name: str | None) -> str | None:
        return name.strip().upper() if name else None

    @model_validator(mode="after")
    def _check_positive(self) -> Self:
        if self.labels and self.positive and self.positive_label is None:
            raise ValueError(f"the positive label {self.positive!r} is not one of: {', '.join(self.labels)}.")
        return self
