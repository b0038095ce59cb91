"""What the providers' protocols have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from newsjury_ensemble.llm.logprobs import Token
from newsjury_ensemble.llm.voter import Voter

PLACEHOLDER_KEY = "none"
"""Sent to a server without a key. Given no key, a client would send one from the environment."""


@dataclass(frozen=True, slots=True)
class Completion:
    """A successful response, in terms that do not depend on the provider."""

    text: str
    model: str
    token_counts: tuple[int, int] | None
    """Input and output, if the server reports them."""
    is_refusal: bool
    is_truncated: bool
    tokens: Sequence[Token] = ()


class ChatProtocol(ABC):
    """Builds requests for `voter` and parses their responses."""

    path: ClassVar[str]
    client_class: ClassVar[Any]
    """The maker's asynchronous client. Both makers' clients have the same constructor and `post` method."""
    client_error: ClassVar[type[Exception]]

    def __init__(self, voter: Voter) -> None:
        self.voter = voter
        self.options: dict[str, object] = {}
        """The request's parameters that the server has not rejected so far."""

    @abstractmethod
    def build_body(self, user_message: str) -> dict[str, object]:
        """Return the request for `user_message`, with the current `options`."""

    @abstractmethod
    def adapt_options(self, error_message: str) -> None:
        """Replace or remove the option that the server rejected with `error_message`, if it names one."""

    @abstractmethod
    def parse_response(self, content: bytes) -> Completion:
        """Return the completion in the response body `content`. Raise ValueError if it is not one."""
