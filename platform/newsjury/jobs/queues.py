"""Messages to workers. Rows hold all work, so a broker outage only delays it, and raises no error here."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

from newsjury.jobs.registry import QUEUES

logger = logging.getLogger(__name__)


def _call_broker(operation: Callable[[Any], object]) -> bool:
    """Call `operation` with the Celery app, which is slow to import, and return whether it succeeded."""
    from newsjury.jobs.celery import app

    try:
        operation(app)
    except Exception as error:
        logger.warning("The broker is unavailable: %s", error)
        return False
    return True


def send_task(task: str, queue: str, *arguments: object, expires: float | None = None) -> bool:
    """Send `task` with `arguments` to `queue`, valid for `expires` seconds. Return whether the broker accepted it."""
    return _call_broker(lambda app: app.send_task(task, arguments, queue=queue, expires=expires))


def send_group(task: str, queue: str, calls: Iterable[tuple[object, ...]]) -> bool:
    """Send a Celery group to `queue`, with one `task` for each of `calls`. Return whether the broker accepted it."""
    from celery import group

    return _call_broker(lambda app: group([app.signature(task, call) for call in calls]).apply_async(queue=queue))


def is_broker_available() -> bool:
    """Return whether the broker can be reached."""

    def declare_queues(app: Any) -> None:
        with app.connection_for_write() as broker:
            for queue in QUEUES:
                broker.default_channel.queue_declare(queue)

    return _call_broker(declare_queues)
