"""The providers' wire protocols. Each module imports its maker's client, so it is loaded only when it is used."""

from importlib import import_module

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.llm.protocols.base import ChatProtocol
from newsjury_ensemble.llm.voter import Voter

_CLASS_NAMES = {"openai": "OpenAIProtocol", "anthropic": "AnthropicProtocol"}


def load_protocol(voter: Voter) -> ChatProtocol:
    """Return the protocol of `voter`'s provider. Raise InputError if the maker's client is not installed."""
    kind = voter.provider.kind
    try:
        module = import_module(f"{__name__}.{kind}")
    except ImportError as error:
        raise InputError(
            f'Language models need the package {kind}. In newsjury\'s source directory, run: pip install ".[llm]"'
        ) from error
    protocol: ChatProtocol = getattr(module, _CLASS_NAMES[kind])(voter)
    return protocol
