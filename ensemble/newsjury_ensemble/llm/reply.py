"""The result of asking a model about one story."""

from dataclasses import dataclass
from typing import Literal

Abstention = Literal[
    "refusal", "invalid_reply", "truncated", "rejected", "timeout", "rate_limit", "server_error", "interrupted"
]
ABSTENTION_DESCRIPTIONS: dict[Abstention, str] = {
    "refusal": "The model or its content filter refused to answer",
    "invalid_reply": "The reply had no valid answer",
    "truncated": "The reply reached the limit of output tokens",
    "rejected": "The story is too long for the model",
    "timeout": "No reply arrived in time",
    "rate_limit": "The provider's rate limit outlasted the retries",
    "server_error": "The server failed or could not be reached",
    "interrupted": "The run stopped before a reply arrived",
}
RETRYABLE_ABSTENTIONS = frozenset({"timeout", "rate_limit", "server_error", "interrupted"})


@dataclass(frozen=True, slots=True)
class Reply:
    """A vote (`label` or `score`), or an `abstention` with its `detail`."""

    story_id: str
    label: str = ""
    probabilities: dict[str, float] | None = None
    """By label, if the server gives token probabilities."""
    score: float | None = None
    rationale: str = ""
    abstention: Abstention | None = None
    detail: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    """An attempt whose token counts are unknown, as after a timeout, is charged its upper bound."""
    model: str = ""
    """As the server reports it, which may be a dated version of the requested model."""
    prompt_version: str = ""
    seconds: float = 0.0

    @property
    def is_retryable(self) -> bool:
        """Whether no finished reply arrived, so that a resumed run should ask again."""
        return self.abstention in RETRYABLE_ABSTENTIONS
