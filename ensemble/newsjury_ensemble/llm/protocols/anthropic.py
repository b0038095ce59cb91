"""Anthropic's messages, which have no token probabilities."""

import re

import anthropic
from pydantic import BaseModel, NonNegativeInt

from newsjury_ensemble.llm.protocols.base import ChatProtocol, Completion
from newsjury_ensemble.llm.voter import Voter


class _ContentBlock(BaseModel):
    text: str = ""
    """Empty in a thinking block."""


class _Usage(BaseModel):
    input_tokens: NonNegativeInt
    output_tokens: NonNegativeInt


class _Response(BaseModel):
    content: list[_ContentBlock]
    model: str | None = None
    stop_reason: str | None = None
    usage: _Usage | None = None


class AnthropicProtocol(ChatProtocol):
    """Uses structured outputs, unless the model rejects them."""

    path = "/v1/messages"
    client_class = anthropic.AsyncAnthropic
    client_error = anthropic.APIError

    def __init__(self, voter: Voter) -> None:
        super().__init__(voter)
        self.options = {"output_config": {"format": {"type": "json_schema", "schema": voter.prompt.schema}}}

    def build_body(self, user_message: str) -> dict[str, object]:
        return {
            "model": self.voter.model,
            "max_tokens": self.voter.max_output_tokens,
            "system": self.voter.prompt.system_message,
            "messages": [*self.voter.prompt.example_messages, {"role": "user", "content": user_message}],
            **self.options,
        }

    def adapt_options(self, error_message: str) -> None:
        if re.search(r"output.(config|format)|structured.output", error_message.lower()):
            self.options.pop("output_config", None)

    def parse_response(self, content: bytes) -> Completion:
        response = _Response.model_validate_json(content)
        return Completion(
            text="".join(block.text for block in response.content),
            model=response.model or "",
            token_counts=(response.usage.input_tokens, response.usage.output_tokens) if response.usage else None,
            is_refusal=response.stop_reason == "refusal",
            is_truncated=response.stop_reason in ("max_tokens", "model_context_window_exceeded"),
        )
