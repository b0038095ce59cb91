"""Collecting a model's replies to a stream of stories. All callbacks run in the caller's thread."""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.llm.budget import Budget
from newsjury_ensemble.llm.prompt import Story
from newsjury_ensemble.llm.protocols import load_protocol
from newsjury_ensemble.llm.reply import Reply
from newsjury_ensemble.llm.voter import Voter

DEFAULT_CONCURRENCY = 8
MAX_CONCURRENCY = 256
DEFAULT_TIMEOUT = 120.0
DEFAULT_MAX_RETRIES = 5
_POLL_SECONDS = 0.25


@dataclass
class Summary:
    """Why a run ended, and its totals."""

    stop_reason: Literal["finished", "budget", "cancelled"] = "finished"
    vote_count: int = 0
    abstention_count: int = 0
    cost: float = 0.0


def collect_replies(
    voter: Voter,
    stories: Iterable[Story],
    on_reply: Callable[[Reply], None],
    *,
    concurrency: int = DEFAULT_CONCURRENCY,
    budget: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    deadline: float | None = None,
    max_retries: int = DEFAULT_MAX_RETRIES,
    is_cancelled: Callable[[], bool] = lambda: False,
    on_request: Callable[[Story, float], None] | None = None,
) -> Summary:
    """Ask `voter` about `stories`, which are read lazily, and pass each reply to `on_reply` as it arrives.

    `budget` limits the cost of this call. `timeout` is the seconds that one attempt may take, and at the Unix time
    `deadline` every unanswered story abstains. `on_request` receives each story and its reserved cost before it is
    sent, and a further amount before each retry of an attempt that may have been billed. Once `is_cancelled` returns
    true, no request starts, and those at the server are still delivered.

    Raises `ProviderError`, also after delivering them, for a failure that further requests would repeat.
    """
    check_limits(voter, concurrency, budget, timeout, max_retries)
    protocol = load_protocol(voter)
    # This module needs the `llm` extra, which `load_protocol` has checked.
    from newsjury_ensemble.llm.pool import open_pool

    summary, remaining = Summary(), iter(stories)
    story, next_poll_time = next(remaining, None), 0.0
    with open_pool(protocol, Budget(budget), concurrency, timeout, max_retries, deadline) as pool:
        while story or pool.pending_count:
            if time.monotonic() >= next_poll_time:
                next_poll_time = time.monotonic() + _POLL_SECONDS
                if is_cancelled():
                    summary.stop_reason = "cancelled"
            if summary.stop_reason == "cancelled" or pool.error:
                story = None
                pool.stop_sending()
            if story and pool.has_capacity:
                if (reserved := pool.budget.reserve_cost(voter.compute_max_cost(story))) is not None:
                    if on_request:
                        on_request(story, reserved)
                    pool.submit_story(story, reserved)
                    story = next(remaining, None)
                    continue
                if not pool.pending_count:
                    summary.stop_reason, story = "budget", None
            if reply := pool.take_reply(_POLL_SECONDS, on_request):
                summary.vote_count += reply.abstention is None
                summary.abstention_count += reply.abstention is not None
                summary.cost += reply.cost
                on_reply(reply)
    if pool.error:
        raise pool.error
    return summary


def check_limits(voter: Voter, concurrency: int, budget: float | None, timeout: float, max_retries: int) -> None:
    """Raise InputError if an argument of `collect_replies` is out of range, or `budget` lacks `voter`'s prices."""
    if not 1 <= concurrency <= MAX_CONCURRENCY:
        raise InputError.for_field("concurrency", f"give a number from 1 to {MAX_CONCURRENCY}.")
    if not 0 < timeout < math.inf:
        raise InputError.for_field("timeout", "give a number of seconds above 0.")
    if max_retries < 0:
        raise InputError.for_field("max_retries", "give a number of at least 0.")
    if budget is not None and not budget >= 0:
        raise InputError.for_field("budget", "give an amount of at least 0.")
    if budget is not None and voter.pricing is None:
        raise InputError.for_field("budget", "it needs the model's input and output prices per million tokens.")
