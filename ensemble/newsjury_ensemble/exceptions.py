"""The exception for invalid user input."""

from collections.abc import Sequence
from typing import Literal

ErrorCode = Literal["invalid", "invalid_rows", "option_required"]
"""`invalid_rows`: `skip_bad_rows` would skip the rows. `option_required`: the input is ambiguous without `field`."""


class InputError(ValueError):
    """The user's input is invalid. The message says what to change, and is shown without a traceback.

    `field` names the setting or form field that resolves the error, and `options` its values if they are few.
    `related_fields` are other settings that may resolve it. Code reads these and `code`, never the message.
    """

    def __init__(
        self,
        message: str,
        *,
        field: str | None = None,
        code: ErrorCode = "invalid",
        options: Sequence[str] = (),
        related_fields: Sequence[str] = (),
    ) -> None:
        super().__init__(message)
        self.field, self.code, self.options, self.related_fields = field, code, tuple(options), tuple(related_fields)
        self.detail = message
        """The message to show beside the form field, which needs no prefix that names the field."""

    @staticmethod
    def for_field(field: str, detail: str) -> "InputError":
        """Return an error about the value of `field`, with the message `field: detail`."""
        error = InputError(f"{field}: {detail}", field=field)
        error.detail = detail
        return error

    @property
    def fields(self) -> list[str]:
        """`field`, followed by `related_fields`."""
        return list(dict.fromkeys(filter(None, (self.field, *self.related_fields))))

    def prepend_message(self, message: str, related_fields: Sequence[str] = ()) -> "InputError":
        """Return a copy whose message starts with the earlier error `message`, and that has its `related_fields`."""
        related = (*self.related_fields, *related_fields)
        message = f"{message}\n{self}"
        return InputError(message, field=self.field, code=self.code, options=self.options, related_fields=related)
