"""Asking a model about one story, from the request to the validated reply."""

import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

import anyio
import httpx2

from newsjury_ensemble.llm.answers import parse_answer
from newsjury_ensemble.llm.budget import Budget
from newsjury_ensemble.llm.failures import classify_failure, clean_text
from newsjury_ensemble.llm.logprobs import compute_probabilities
from newsjury_ensemble.llm.prompt import Story
from newsjury_ensemble.llm.protocols.base import PLACEHOLDER_KEY, ChatProtocol, Completion
from newsjury_ensemble.llm.provider import ProviderError
from newsjury_ensemble.llm.reply import Reply
from newsjury_ensemble.llm.transport import Call, MeteredClient, current_call

MAX_RATIONALE_LENGTH = 500
_MAX_MODEL_LENGTH = 200
_CONNECT_TIMEOUT = 10.0


class Session:
    """The connections and shared state of one run. Its methods run in one event loop."""

    def __init__(
        self, protocol: ChatProtocol, budget: Budget, concurrency: int, timeout: float, max_retries: int
    ) -> None:
        self._protocol, self.voter, self.budget = protocol, protocol.voter, budget
        self.http_client = MeteredClient(budget, concurrency, timeout)
        self._client = protocol.client_class(
            api_key=self.voter.provider.api_key or PLACEHOLDER_KEY,
            base_url=self.voter.provider.url,
            max_retries=max_retries,
            timeout=httpx2.Timeout(None, connect=min(_CONNECT_TIMEOUT, timeout / 2)),
            http_client=self.http_client,
        )
        self._calls: set[Call] = set()
        self._has_connected = False
        self.error: ProviderError | None = None
        """The first failure that stops the run."""

    def stop_sending(self) -> None:
        """Send no further attempt, and end the calls that are waiting for one."""
        self.http_client.is_stopping = True
        for call in self._calls:
            call.interrupt_waiting()

    def abort_calls(self) -> None:
        """End every call, even one that is at the server."""
        self.stop_sending()
        for call in self._calls:
            call.scope.cancel()

    async def request_reply(
        self, story: Story, reserved: float, deadline: float | None, record_retry: Callable[[float], Awaitable[None]]
    ) -> Reply:
        """Return the reply for `story` by the Unix time `deadline`, and settle the amount `reserved` for it.

        `record_retry` is awaited with the amount reserved for each further attempt, before that is sent.
        """
        voter, started_at = self.voter, anyio.current_time()
        call = Call(voter.compute_max_cost(story), reserved, record_retry)
        call.scope.deadline = math.inf if deadline is None else started_at + deadline - time.time()
        current_call.set(call)
        self._calls.add(call)
        try:
            with call.scope:
                await self._post_story(story, call)
            reply = self._build_reply(story, call)
        except ProviderError as error:
            self.error = self.error or error
            self.stop_sending()
            reply = Reply(story.id, abstention="interrupted", detail=str(error))
        finally:
            self._calls.remove(call)
        cost = reply.cost + call.unanswered_count * call.max_cost
        self.budget.settle_cost(call.reserved, cost, call.max_cost)
        return replace(
            reply,
            cost=cost,
            model=reply.model or voter.model,
            prompt_version=voter.prompt.version,
            seconds=anyio.current_time() - started_at,
        )

    async def _post_story(self, story: Story, call: Call) -> None:
        """Send `story`, and again without each option that the server rejects. The result is `call.response`."""
        protocol, user_message = self._protocol, self.voter.prompt.format_story(story)
        while True:
            body = protocol.build_body(user_message)
            with suppress(protocol.client_error):
                await self._client.post(protocol.path, body=body, cast_to=httpx2.Response)
            if call.response is None or call.response.status_code not in (400, 403, 422):
                return
            # Otherwise a concurrent call has already adapted the options.
            if body == protocol.build_body(user_message):
                protocol.adapt_options(call.response.text)
            if body == protocol.build_body(user_message):
                return

    def _build_reply(self, story: Story, call: Call) -> Reply:
        voter, response = self.voter, call.response
        self._has_connected |= response is not None
        if response is not None and response.is_success:
            try:
                return self._validate_completion(story, self._protocol.parse_response(response.content), call)
            except ValueError:
                call.unanswered_count += 1
                detail = f"The response is not a completion: {clean_text(response.text, voter)}"
                return Reply(story.id, abstention="server_error", detail=detail)
        if call.scope.cancelled_caught:
            return Reply(story.id, abstention="interrupted" if call.is_interrupted else "timeout")
        if response is not None:
            abstention, detail = classify_failure(response, voter)
            return Reply(story.id, abstention=abstention, detail=detail)
        if call.is_unreachable and not self._has_connected:
            raise ProviderError(f"Cannot connect to {voter.provider.url}. Check the address, and that the server runs.")
        return Reply(story.id, abstention="server_error", detail="The connection failed.")

    def _validate_completion(self, story: Story, completion: Completion, call: Call) -> Reply:
        voter = self.voter
        input_tokens, output_tokens = completion.token_counts or (0, 0)
        cost = call.max_cost
        if voter.pricing and completion.token_counts:
            cost = voter.pricing.compute_cost(input_tokens, output_tokens)
        reply = Reply(
            story.id,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cost=cost,
            model=clean_text(completion.model, voter, _MAX_MODEL_LENGTH),
        )
        if completion.is_refusal:
            return replace(reply, abstention="refusal", detail=clean_text(completion.text, voter))
        if (parsed := parse_answer(completion.text, voter.prompt, is_truncated=completion.is_truncated)) is None:
            detail = clean_text(completion.text, voter)
            return replace(reply, abstention="truncated" if completion.is_truncated else "invalid_reply", detail=detail)
        answer, rationale = parsed[0], clean_text(parsed[1], voter, MAX_RATIONALE_LENGTH)
        if not isinstance(answer, str):
            return replace(reply, score=answer, rationale=rationale)
        probabilities = compute_probabilities(completion.tokens, voter.prompt.labels, answer)
        return replace(reply, label=answer, probabilities=probabilities, rationale=rationale)
