"""The base model and field types of all settings. Values may be strings as typed on a command line."""

from datetime import timedelta
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, ValidationError

from newsjury_ensemble.durations import format_duration, parse_duration
from newsjury_ensemble.exceptions import InputError


def _split_on_commas(value: Any) -> Any:
    return tuple(item.strip() for item in value.split(",") if item.strip()) if isinstance(value, str) else value


StringList = Annotated[tuple[str, ...], BeforeValidator(_split_on_commas)]
"""A sequence, or one string with commas."""

Duration = Annotated[
    timedelta,
    BeforeValidator(lambda value: parse_duration(value) if isinstance(value, str) else value),
    PlainSerializer(format_duration, when_used="json"),
]


class SettingsModel(BaseModel):
    """Each field becomes a command-line flag, with its description as the help text."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            first_error = error.errors()[0]
            cause = "there is no such setting" if first_error["type"] == "extra_forbidden" else first_error["msg"]
            cause, location = cause.removeprefix("Value error, "), first_error["loc"]
            raise (InputError.for_field(str(location[0]), cause) if location else InputError(cause)) from None
