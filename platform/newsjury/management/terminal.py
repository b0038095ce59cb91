"""Terminal output. Results go to standard output, and everything else to standard error."""

import sys
import time
from collections.abc import Iterable

from newsjury_ensemble.progress import Progress


def print_message(text: str) -> None:
    """Print `text` to standard error."""
    print(text, file=sys.stderr, flush=True)


def print_notes(notes: Iterable[str]) -> None:
    """Print each of `notes` to standard error."""
    for note in notes:
        print_message(f"Note: {note}")


def make_progress_printer(delay_seconds: float = 0.0) -> Progress:
    """Return a progress callback that prints at most one line a second, and none in the first `delay_seconds`."""
    next_print_time, last_line = time.monotonic() + delay_seconds, ""

    def print_progress(fraction: float, step: str) -> None:
        nonlocal next_print_time, last_line
        line = f"{fraction:4.0%} {step}"
        if time.monotonic() >= next_print_time and line != last_line:
            next_print_time, last_line = time.monotonic() + 1, line
            print_message(line)

    return print_progress
