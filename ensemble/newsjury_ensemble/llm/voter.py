"""A language model with its provider, prompt and prices."""

import json
from dataclasses import dataclass
from functools import cached_property

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.llm.budget import Pricing
from newsjury_ensemble.llm.prompt import Prompt, Story
from newsjury_ensemble.llm.provider import Provider

DEFAULT_MAX_OUTPUT_TOKENS = 1000
MAX_OUTPUT_TOKENS = 100_000
_TEMPLATE_TOKENS = 1000
"""An allowance for what a server adds: the chat template, and its own instructions for structured output."""


@dataclass(frozen=True)
class Voter:
    """`model` at `provider`, asked with `prompt`. `max_output_tokens` includes a reasoning model's hidden tokens."""

    provider: Provider
    model: str
    prompt: Prompt
    pricing: Pricing | None = None
    max_output_tokens: int = DEFAULT_MAX_OUTPUT_TOKENS

    def __post_init__(self) -> None:
        if not self.model.strip():
            raise InputError.for_field("model", "give the model's name, as the provider lists it.")
        if not 1 <= self.max_output_tokens <= MAX_OUTPUT_TOKENS:
            raise InputError.for_field("max_output_tokens", f"give a number from 1 to {MAX_OUTPUT_TOKENS:,}.")

    def compute_max_cost(self, story: Story) -> float:
        """Return an upper bound on the cost of one request for `story`, or 0 without prices."""
        if self.pricing is None:
            return 0.0
        # A token is at least one byte, whatever the tokenizer.
        input_tokens = self._max_prompt_tokens + len(self.prompt.format_story(story).encode())
        return self.pricing.compute_cost(input_tokens, self.max_output_tokens)

    @cached_property
    def _max_prompt_tokens(self) -> int:
        # The JSON syntax around each example allows for the template's tokens between messages.
        parts = [self.prompt.system_message, self.prompt.example_messages, self.prompt.schema]
        return len(json.dumps(parts, ensure_ascii=False).encode()) + _TEMPLATE_TOKENS
