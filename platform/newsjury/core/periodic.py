"""Periodic calls on a background thread."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import Error, connection

logger = logging.getLogger(__name__)


@contextmanager
def run_periodically(function: Callable[[], object], interval_seconds: float) -> Iterator[None]:
    """Call `function` every `interval_seconds` during the block. Database and disk errors are logged and retried."""
    stop_event = threading.Event()

    def run_loop() -> None:
        while not stop_event.wait(interval_seconds):
            try:
                function()
            except (Error, OSError) as error:
                logger.warning("A periodic call failed, and will be retried: %s", error)
                connection.close()
        connection.close()

    thread = threading.Thread(target=run_loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
