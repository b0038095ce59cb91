"""Exceptions raised by the labelling services."""

from newsjury_ensemble.exceptions import InputError


class LabellingForbiddenError(InputError):
    """The member may not label now."""


class AnswerConflictError(InputError):
    """The answer conflicts with the stored state, so a retry cannot succeed."""


class RestPeriodError(InputError):
    """The member's rest period ends in `seconds`."""

    def __init__(self, seconds: int) -> None:
        super().__init__(f"Time for a rest. The next batch opens in {seconds} seconds.")
        self.seconds = seconds
