"""The operator's providers. They are read from the environment on each use, so that no key is stored anywhere."""

import os
import re
from urllib.parse import unquote, urlsplit

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.llm import Provider
from newsjury_ensemble.llm.provider import ProviderKind

PROVIDERS_VARIABLE = "NEWSJURY_LLM_PROVIDERS"
_MAKER_KINDS: tuple[ProviderKind, ...] = ("openai", "anthropic")
_ENTRY_PATTERN = re.compile(r"(?P<name>[\w-]{1,50})=(?P<anthropic>anthropic\+)?(?P<url>https?://[^,]+)", re.ASCII)


def get_providers() -> dict[str, Provider]:
    """Return the providers by name. Raise InputError, which quotes no value, if a variable is invalid."""
    providers: dict[str, Provider] = {}
    for kind in _MAKER_KINDS:
        # The makers' clients read the same pair of variables, so a key goes to the address that it was set for.
        key_variable, url_variable = f"{kind.upper()}_API_KEY", f"{kind.upper()}_BASE_URL"
        api_key, base_url = (os.environ.get(name, "").strip() for name in (key_variable, url_variable))
        try:
            providers |= {kind: Provider(kind, base_url, api_key)} if api_key or base_url else {}
        except InputError as error:
            raise InputError.for_field(
                key_variable if error.field == "api_key" else url_variable, error.detail
            ) from None
    for position, entry in enumerate(os.environ.get(PROVIDERS_VARIABLE, "").split(), 1):
        try:
            name, provider = _parse_entry(entry)
        except ValueError:
            raise InputError(
                f"Entry {position} of {PROVIDERS_VARIABLE} should look like NAME=https://KEY@HOST/v1, with any special "
                "character of the key as %XX. Separate entries with spaces."
            ) from None
        if name in providers:
            raise InputError(f"Entry {position} of {PROVIDERS_VARIABLE} has the name of another provider.")
        providers[name] = provider
    return providers


def _parse_entry(entry: str) -> tuple[str, Provider]:
    if (match := _ENTRY_PATTERN.fullmatch(entry)) is None:
        raise ValueError
    parts = urlsplit(match["url"])
    api_key, _, host = parts.netloc.rpartition("@")
    # An unescaped slash in a key would make the rest of it part of the URL, which pages show.
    if "@" in parts.path:
        raise ValueError
    kind: ProviderKind = "anthropic" if match["anthropic"] else "openai"
    return match["name"], Provider(kind, parts._replace(netloc=host).geturl(), unquote(api_key))


def get_provider(name: str) -> Provider:
    """Return the provider `name`, or raise an InputError that lists the names."""
    providers = get_providers()
    if name not in providers:
        # The message omits `name`, in case a key or an address with a key was given as the name.
        advice = f"The operator has defined: {', '.join(providers) or 'none yet'}."
        detail = f"name one of the site's providers. {advice} See {PROVIDERS_VARIABLE} in docs/language-models.md."
        raise InputError.for_field("provider", detail)
    return providers[name]
