from datetime import datetime

from newsjury_ensemble.exceptions import InputError


class RetryLaterError(InputError):
    """A host rejected a request, and sent a Retry-After header."""

    def __init__(self, message: str, retry_at: datetime) -> None:
        super().__init__(message)
        self.retry_at = retry_at
