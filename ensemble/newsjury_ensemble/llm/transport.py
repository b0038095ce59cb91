"""The HTTP client beneath the makers' clients. They decide when to retry; it sees every attempt that they make."""

import math
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import anyio
import httpx2
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from newsjury_ensemble.llm.budget import Budget

MAX_RETRY_AFTER = 120
"""The longest `Retry-After` that is waited for, in seconds. OpenAI's client has the same limit."""
_GATEWAY_TIMEOUTS = (504, 524)
_UNSENT_ERRORS = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)


@dataclass(eq=False)
class Call:
    """The state of all attempts for one story."""

    max_cost: float
    reserved: float
    record_retry: Callable[[float], Awaitable[None]]
    """Returns once the caller has stored the amount reserved for a further attempt."""
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    unanswered_count: int = 0
    """Attempts that the server may have processed and billed without a usable response."""
    reservation_count: int = 1
    is_interruptible: bool = True
    """False while a cancellation would lose a reply that is paid for."""
    is_interrupted: bool = False
    is_unreachable: bool = False
    response: httpx2.Response | None = None
    """The latest attempt's."""

    def interrupt_waiting(self) -> None:
        """Cancel the call, unless that would lose a reply."""
        if self.is_interruptible and not self.scope.cancel_called:
            self.is_interrupted = True
            self.scope.cancel()


current_call: ContextVar[Call] = ContextVar("current_call")


def parse_retry_after(response: httpx2.Response) -> float:
    """Return the seconds that `response` asks to wait, given as a number or a date, or 0."""
    value = response.headers.get("retry-after", "0")
    try:
        return max(0.0, float(value))
    except ValueError:
        try:
            return Retry().parse_retry_after(value)
        except (InvalidHeader, ValueError, OverflowError):
            return 0.0


class MeteredClient(httpx2.AsyncClient):
    """Applies `timeout` and `budget` to each attempt, and one request's rate limit to all requests.

    It follows no redirects, which would take the key and the story to another address.
    """

    def __init__(self, budget: Budget, concurrency: int, timeout: float) -> None:
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=concurrency)
        super().__init__(limits=limits, follow_redirects=False)
        self._budget, self._max_concurrency, self._attempt_timeout = budget, concurrency, timeout
        self._paused_until = self._reduced_at = -math.inf
        self._backoff = 0.0
        self.concurrency = float(concurrency)
        """Halves at a rate limit, and grows by one with each round of successful requests."""
        self.is_stopping = False

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        call = current_call.get()
        while anyio.current_time() < self._paused_until:
            await anyio.sleep_until(self._paused_until)
        if self.is_stopping or not await self._reserve_attempt(call):
            call.interrupt_waiting()
        await anyio.lowlevel.checkpoint_if_cancelled()
        sent_at, deadline = anyio.current_time(), call.scope.deadline
        # A timeout ends the call, since a retry would pay again for a reply that the server may have finished.
        call.scope.deadline = min(deadline, sent_at + self._attempt_timeout)
        call.response, call.is_interruptible, call.is_unreachable = None, False, False
        call.unanswered_count += 1
        options["stream"] = False
        try:
            call.response = response = await super().send(request, **options)
        except httpx2.HTTPError as error:
            call.is_unreachable = isinstance(error, _UNSENT_ERRORS)
            call.unanswered_count -= call.is_unreachable
            call.scope.deadline, call.is_interruptible = deadline, True
            raise
        call.unanswered_count -= response.status_code not in _GATEWAY_TIMEOUTS
        call.is_interruptible = not response.is_success
        call.scope.deadline = math.inf if response.is_success else deadline
        self._update_rate_limit(response, sent_at)
        return response

    async def _reserve_attempt(self, call: Call) -> bool:
        if call.unanswered_count == call.reservation_count:
            if (amount := self._budget.reserve_cost(call.max_cost)) is None:
                return False
            call.reserved += amount
            call.reservation_count += 1
            await call.record_retry(amount)
        return True

    def _update_rate_limit(self, response: httpx2.Response, sent_at: float) -> None:
        if response.is_success:
            self.concurrency = min(self._max_concurrency, self.concurrency + 1 / self.concurrency)
            self._backoff = 0.0
            return
        now, is_new_limit = anyio.current_time(), response.status_code in (429, 529) and sent_at > self._reduced_at
        if response.status_code == 429 and not {"retry-after", "retry-after-ms"} & response.headers.keys():
            # The clients' own backoff ends after seconds, and a quota usually lasts for a minute.
            self._backoff = max(1.0, self._backoff * (2 if is_new_limit else 1))
            response.headers["retry-after"] = f"{self._backoff:g}"
        delay = parse_retry_after(response)
        if delay > MAX_RETRY_AFTER or b"insufficient_quota" in response.content:
            # Both makers' clients obey this header.
            response.headers["x-should-retry"] = "false"
            return
        self._paused_until = max(self._paused_until, now + delay)
        if is_new_limit:
            self.concurrency, self._reduced_at = max(1.0, self.concurrency / 2), now
