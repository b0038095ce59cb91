"""OpenAI's chat completions, which vLLM, Ollama, llama.cpp, OpenRouter and Gemini also serve."""

import re

import openai
from pydantic import BaseModel, Field, NonNegativeInt, OnErrorOmit

from newsjury_ensemble.llm.logprobs import Token
from newsjury_ensemble.llm.protocols.base import ChatProtocol, Completion
from newsjury_ensemble.llm.voter import Voter

_TOP_LOGPROBS = 20
"""OpenAI's and vLLM's maximum."""
_FEWER_TOP_LOGPROBS = 5


class _Logprob(BaseModel):
    token: str
    logprob: float
    utf8: list[int] | None = Field(default=None, alias="bytes")

    @property
    def content(self) -> bytes:
        return bytes(self.utf8) if self.utf8 else self.token.encode()


class _TokenLogprobs(_Logprob):
    top_logprobs: list[OnErrorOmit[_Logprob]] | None = None


class _Logprobs(BaseModel):
    content: list[OnErrorOmit[_TokenLogprobs]] | None = None


class _ContentPart(BaseModel):
    text: str = ""


class _Message(BaseModel):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message = _Message()
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None
    total_tokens: NonNegativeInt | None = None


class _Response(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    model: str | None = None
    usage: _Usage | None = None


class OpenAIProtocol(ChatProtocol):
    """Starts with every option, and gives up those that a server or a reasoning model rejects."""

    path = "/chat/completions"
    client_class = openai.AsyncOpenAI
    client_error = openai.APIError

    def __init__(self, voter: Voter) -> None:
        super().__init__(voter)
        schema = {"name": "vote", "strict": True, "schema": voter.prompt.schema}
        # Not `max_completion_tokens`: a server that does not know it ignores it, and the budget relies on the limit.
        self.options = {
            "max_tokens": voter.max_output_tokens,
            "temperature": 0,
            "response_format": {"type": "json_schema", "json_schema": schema},
        }
        if not voter.prompt.score_range:
            self.options |= {"logprobs": True, "top_logprobs": _TOP_LOGPROBS}

    def build_body(self, user_message: str) -> dict[str, object]:
        messages = [
            {"role": "system", "content": self.voter.prompt.system_message},
            *self.voter.prompt.example_messages,
            {"role": "user", "content": user_message},
        ]
        return {"model": self.voter.model, "messages": messages, **self.options}

    def adapt_options(self, error_message: str) -> None:
        options, message = self.options, error_message.lower()
        if "max_completion_tokens" in message and "max_tokens" in options:
            options["max_completion_tokens"] = options.pop("max_tokens")
        if "top_logprobs" in message and options.get("top_logprobs") == _TOP_LOGPROBS:
            options["top_logprobs"] = _FEWER_TOP_LOGPROBS
        elif "logprobs" in message:
            options.pop("logprobs", None)
            options.pop("top_logprobs", None)
        if "temperature" in message:
            options.pop("temperature", None)
        if re.search(r"response.format|json.schema|structured.output", message):
            options.pop("response_format", None)

    def parse_response(self, content: bytes) -> Completion:
        response = _Response.model_validate_json(content)
        choice, usage = response.choices[0], response.usage
        if choice.finish_reason == "error":
            raise ValueError("finish_reason is error")
        token_counts = None
        if usage and usage.prompt_tokens and usage.completion_tokens is not None:
            # Some servers count reasoning tokens only in the total.
            output_tokens = max(usage.completion_tokens, (usage.total_tokens or 0) - usage.prompt_tokens)
            token_counts = usage.prompt_tokens, output_tokens
        text = choice.message.refusal or choice.message.content or ""
        return Completion(
            text=text if isinstance(text, str) else "".join(part.text for part in text),
            model=response.model or "",
            token_counts=token_counts,
            is_refusal=bool(choice.message.refusal) or choice.finish_reason == "content_filter",
            is_truncated=choice.finish_reason == "length",
            tokens=[
                Token(entry.content, {other.content: other.logprob for other in [*(entry.top_logprobs or ()), entry]})
                for entry in (choice.logprobs and choice.logprobs.content) or ()
            ],
        )
