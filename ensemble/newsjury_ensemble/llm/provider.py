"""The address and key of a server that runs language models."""

from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from newsjury_ensemble.exceptions import InputError

ProviderKind = Literal["openai", "anthropic"]
DEFAULT_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_MIN_SECRET_LENGTH = 8
"""A shorter key is a placeholder for a local server, such as `none`, and also occurs in ordinary text."""


class ProviderError(InputError):
    """A failure that every further request would repeat, such as a wrong key. The message contains no key."""


@dataclass(frozen=True)
class Provider:
    """A server that speaks the protocol `kind` at `base_url` (default: the maker's). `api_key` may be empty."""

    kind: ProviderKind = "openai"
    base_url: str = ""
    api_key: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if self.kind not in DEFAULT_URLS:
            raise InputError.for_field("provider", f"choose one of: {', '.join(DEFAULT_URLS)}.")
        # Neither message quotes the value, which may contain a key.
        if not _is_valid_url(self.url):
            detail = "write an address such as http://localhost:11434/v1, without a user name, password or query."
            raise InputError.for_field("base_url", detail)
        object.__setattr__(self, "api_key", self.api_key.strip())
        if not all("!" <= character <= "~" for character in self.api_key):
            raise InputError.for_field("api_key", "the key contains a space, a line break or a non-ASCII character.")

    @property
    def url(self) -> str:
        """The base URL of all requests."""
        url = (self.base_url or DEFAULT_URLS[self.kind]).rstrip("/")
        # Anthropic's paths include the version, which OpenAI's leave to the base URL.
        return url.removesuffix("/v1") if self.kind == "anthropic" else url

    @property
    def host(self) -> str:
        """The host that receives the stories, with its port if the URL has one."""
        return urlsplit(self.url).netloc

    def redact_key(self, text: str) -> str:
        """Return `text` without the key, which a server may repeat in a response."""
        return text.replace(self.api_key, "[key]") if len(self.api_key) >= _MIN_SECRET_LENGTH else text


def _is_valid_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_address = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return has_address and url.isprintable() and "@" not in parts.netloc and not set(url) & set("?# ")
