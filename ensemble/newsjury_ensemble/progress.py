"""Progress reporting for long-running operations."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""A callback that takes the completed fraction (0 to 1) and a short description of the current step."""


def null_progress(fraction: float, message: str) -> None:
    """Discard `fraction` and `message`: the default progress callback."""


def scale_progress(progress: Progress, start: float, end: float) -> Progress:
    """Return a callback that maps fractions from [0, 1] to [`start`, `end`] and forwards them to `progress`."""
    return lambda fraction, message: progress(start + (end - start) * fraction, message)
