"""User-facing messages for database and disk errors."""

import errno

from django.db import DatabaseError, InterfaceError, OperationalError

from newsjury_ensemble.exceptions import InputError

_SQLITE_CORRUPTION_MESSAGES = ("disk image is malformed", "malformed database schema", "file is not a database")
_FULL_DISK_MESSAGES = ("disk is full", "no space left", "disk i/o error", "quota exceeded")


class DamagedResultsError(InputError):
    """A stored file of a training is truncated."""


def describe_storage_error(error: BaseException) -> str | None:
    """Return a message for the user if `error` is a database or disk failure, otherwise None."""
    if isinstance(error, DamagedResultsError):
        return str(error)
    is_connection_error = isinstance(error, OperationalError | InterfaceError)
    message = str(error).lower()
    mentions_full_disk = any(fragment in message for fragment in _FULL_DISK_MESSAGES)
    is_out_of_space = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
    if (is_connection_error and mentions_full_disk) or is_out_of_space:
        return "The server's disk is full or failing, so this was not saved. Free some space and try again."
    if isinstance(error, DatabaseError) and any(fragment in message for fragment in _SQLITE_CORRUPTION_MESSAGES):
        return "The database is damaged. Stop the site, and restore a backup: newsjury restore --overwrite FILE"
    if is_connection_error:
        # A commit can succeed although its acknowledgement is lost.
        return "The database is busy or cannot be reached, so this may not have been saved. Try again in a moment."
    return None
