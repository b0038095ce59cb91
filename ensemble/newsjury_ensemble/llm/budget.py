"""Token prices, and a spending limit that holds with concurrent requests."""

import math
import threading
from collections.abc import Iterable
from dataclasses import dataclass

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.llm.reply import Reply


@dataclass(frozen=True)
class Pricing:
    """Prices per million tokens, in any one currency."""

    input_price: float
    output_price: float

    def __post_init__(self) -> None:
        for name in ("input_price", "output_price"):
            if not 0 <= getattr(self, name) < math.inf:
                raise InputError.for_field(name, "a price per million tokens is a number of at least 0.")

    def compute_cost(self, input_tokens: int, output_tokens: int) -> float:
        """Return the cost of `input_tokens` and `output_tokens`."""
        return (input_tokens * self.input_price + output_tokens * self.output_price) / 1e6


def estimate_cost(replies: Iterable[Reply], story_count: int) -> float:
    """Return the cost of `story_count` stories at the mean cost of the finished `replies`, or 0 without any."""
    costs = [reply.cost for reply in replies if not reply.is_retryable]
    return story_count * math.fsum(costs) / len(costs) if costs else 0.0


class Budget:
    """A thread-safe spending `limit`. A request reserves its highest possible cost before it is sent."""

    def __init__(self, limit: float | None) -> None:
        self._available = math.inf if limit is None else limit
        self._lock = threading.Lock()
        self._overrun_factor = 1.0

    def reserve_cost(self, max_cost: float) -> float | None:
        """Reserve and return the amount for a request of at most `max_cost`, or return None if it does not fit."""
        with self._lock:
            amount = max_cost * self._overrun_factor
            if amount > max(self._available, 0):
                return None
            self._available -= amount
            return amount

    def settle_cost(self, reserved: float, cost: float, max_cost: float) -> None:
        """Replace the amount `reserved` for a request of at most `max_cost` by its actual `cost`.

        If a server ignored the token limit, so that `cost` exceeds both, later reservations grow in proportion.
        """
        with self._lock:
            self._available += reserved - cost
            if cost > reserved > 0:
                self._overrun_factor = max(self._overrun_factor, cost / max_cost)
