"""Concurrent requests in a background event loop, behind a synchronous interface."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from queue import Empty, SimpleQueue
from typing import NamedTuple

import anyio
from anyio.from_thread import BlockingPortal, start_blocking_portal

from newsjury_ensemble.llm.budget import Budget
from newsjury_ensemble.llm.prompt import Story
from newsjury_ensemble.llm.protocols.base import ChatProtocol
from newsjury_ensemble.llm.provider import ProviderError
from newsjury_ensemble.llm.reply import ABSTENTION_DESCRIPTIONS, Reply
from newsjury_ensemble.llm.session import Session

MIN_FAILURE_LIMIT = 20
"""A run stops after this many consecutive stories without a finished reply, or twice its concurrency if greater."""


class _Retry(NamedTuple):
    """A further attempt at `story`, for which the amount `reserved` is held. It is sent once `recorded` is set."""

    story: Story
    reserved: float
    recorded: anyio.Event


class RequestPool:
    """Runs `session`'s requests through `portal` until the Unix time `deadline`."""

    def __init__(self, portal: BlockingPortal, session: Session, concurrency: int, deadline: float | None) -> None:
        self._portal, self._session, self._deadline = portal, session, deadline
        self.budget = session.budget
        self._pending: set[Future[Reply]] = set()
        # One queue for both, so that a story's retry is never taken after its reply.
        self._events: SimpleQueue[Future[Reply] | _Retry] = SimpleQueue()
        self._failure_count, self._failure_limit = 0, max(MIN_FAILURE_LIMIT, 2 * concurrency)
        # The first request goes alone, to find a wrong key or rejected options, unless that could miss the deadline.
        self._is_probing = deadline is None

    @property
    def pending_count(self) -> int:
        """The number of submitted stories whose reply has not been taken."""
        return len(self._pending)

    @property
    def has_capacity(self) -> bool:
        """Whether to submit a story now. Replies that have arrived go first, so that they are stored without delay."""
        limit = 1 if self._is_probing else int(self._session.http_client.concurrency)
        return self.pending_count < limit and self._events.empty()

    @property
    def error(self) -> ProviderError | None:
        """The failure that stops the run, if there is one."""
        return self._session.error

    def submit_story(self, story: Story, reserved: float) -> None:
        """Start the request for `story`, for which the amount `reserved` is held in the budget."""
        record_retry = partial(self._wait_until_recorded, story)
        future = self._portal.start_task_soon(
            self._session.request_reply, story, reserved, self._deadline, record_retry
        )
        self._pending.add(future)
        future.add_done_callback(self._events.put)

    async def _wait_until_recorded(self, story: Story, reserved: float) -> None:
        self._events.put(retry := _Retry(story, reserved, anyio.Event()))
        await retry.recorded.wait()

    def take_reply(self, timeout: float, on_retry: Callable[[Story, float], None] | None) -> Reply | None:
        """Return the next reply, or None if none is pending or none arrives within `timeout` seconds.

        If a retry is next, pass its story and its reserved amount to `on_retry`, let it be sent, and return None.
        """
        try:
            event = self._events.get(block=bool(self._pending), timeout=timeout)
        except Empty:
            return None
        if isinstance(event, _Retry):
            if on_retry:
                on_retry(event.story, event.reserved)
            self._portal.call(event.recorded.set)
            return None
        self._pending.remove(event)
        self._is_probing = False
        reply = event.result()
        self._count_failure(reply)
        return reply

    def stop_sending(self) -> None:
        """End the requests that are not at the server."""
        self._portal.call(self._session.stop_sending)

    def _count_failure(self, reply: Reply) -> None:
        if not reply.abstention or not reply.is_retryable:
            self._failure_count = 0
        elif reply.abstention != "interrupted" and (self._deadline is None or time.time() < self._deadline - 1):
            self._failure_count += 1
            if self._failure_count >= self._failure_limit and not self.error:
                self._session.error = ProviderError(
                    f"{self._session.voter.provider.host} gave no reply for {self._failure_count} stories in a row. "
                    f"{ABSTENTION_DESCRIPTIONS[reply.abstention]}. {reply.detail}".strip()
                )


@contextmanager
def open_pool(
    protocol: ChatProtocol, budget: Budget, concurrency: int, timeout: float, max_retries: int, deadline: float | None
) -> Iterator[RequestPool]:
    """Yield a pool for `protocol`, with the limits of `collect_replies`. An exception aborts its requests."""
    session = Session(protocol, budget, concurrency, timeout, max_retries)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(session.http_client):
        try:
            yield RequestPool(portal, session, concurrency, deadline)
        finally:
            portal.call(session.abort_calls)
