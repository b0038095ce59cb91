"""The embedded broker: a directory for each queue, and a file for each message.

kombu's filesystem transport exposes a file before it is written, so a polling worker loses messages (see
`benchmarks/broker.py`), and on Windows it needs pywin32.
"""

import json
import os
import secrets
import time
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any

from django.conf import settings
from kombu.transport import virtual


class Channel(virtual.Channel):
    """Stores each message as a file, which appears atomically."""

    def _new_queue(self, queue: str, **_: Any) -> Path:
        directory = Path(settings.HOME, "broker", queue)
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    def _put(self, queue: str, message: dict[str, Any], **_: Any) -> None:
        directory, name = self._new_queue(queue), f"{time.time_ns()}-{secrets.token_hex(4)}"
        temporary_path = directory.with_name(name)
        try:
            temporary_path.write_text(json.dumps(message))
            # A tick replaces one that is still queued.
            temporary_path.replace(directory / ("tick" if message["headers"].get("task") == "tick" else name))
        finally:
            temporary_path.unlink(missing_ok=True)

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        # Without pathlib, which would dominate an idle worker's CPU time.
        with suppress(FileNotFoundError):
            for name in sorted(os.listdir(directory := f"{settings.HOME}/broker/{queue}")):  # noqa: PTH208
                # The worker that deletes the file owns the message. A power failure may have left it empty.
                with suppress(FileNotFoundError, ValueError):
                    content = (file := Path(directory, name)).read_bytes()
                    file.unlink()
                    return json.loads(content)
        raise Empty


class Transport(virtual.Transport):
    """The kombu transport of `Channel`."""

    Channel = Channel
    driver_type = driver_name = "directory"
    polling_interval = 0.05
    connection_errors = (OSError,)
