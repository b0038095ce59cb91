"""Classification of error responses: one story's abstention, or a failure that stops the run."""

import re

import httpx2

from newsjury_ensemble.llm.provider import ProviderError
from newsjury_ensemble.llm.reply import Abstention
from newsjury_ensemble.llm.transport import MAX_RETRY_AFTER, parse_retry_after
from newsjury_ensemble.llm.voter import Voter

_MAX_MESSAGE_LENGTH = 300
_WRONG_KEY = re.compile(r"(?i)api.key.(not valid|invalid|expired)|(invalid|incorrect|valid) api.key")
_NO_CREDIT = re.compile(r"(?i)insufficient_quota|credit balance is too low|billing_hard_limit")
_TOO_LONG = re.compile(r"(?i)context.(length|window|size)|too long|exceeds the maximum number of tokens")
_FILTERED = re.compile(r"(?i)content.(filter|policy|management)|flagged|invalid_prompt")


def clean_text(text: str, voter: Voter, max_length: int = _MAX_MESSAGE_LENGTH) -> str:
    """Return a server's `text` as one printable line of at most `max_length` characters, without `voter`'s key."""
    line = " ".join(text.split())
    if not line.isprintable():
        line = "".join(filter(str.isprintable, line))
    line = voter.provider.redact_key(line)
    return line if len(line) <= max_length else line[: max_length - 1] + "…"


def classify_failure(response: httpx2.Response, voter: Voter) -> tuple[Abstention, str]:
    """Return the abstention and detail for the error `response`. Raise ProviderError if any story would get it."""
    status, text, host = response.status_code, response.text, voter.provider.host
    detail = f"HTTP {status}: {clean_text(_get_error_message(response), voter)}"
    if status == 401 or (status in (400, 403) and _WRONG_KEY.search(text)):
        # The server's message is left out, since it may quote part of the key.
        cause = "rejected the API key" if voter.provider.api_key else "needs an API key, and none is set"
        raise ProviderError(f"{host} {cause} (HTTP {status}). Set a valid key, and run again.")
    if status == 402 or _NO_CREDIT.search(text):
        raise ProviderError(f"The account at {host} has no credit left. Add credit, and run again. {detail}")
    if status in (400, 403) and _FILTERED.search(text):
        return "refusal", detail
    if status == 413 or (status in (400, 422) and _TOO_LONG.search(text)):
        return "rejected", detail
    if status == 403:
        raise ProviderError(f"{host} denied access. Check that the API key is valid for {voter.model}. {detail}")
    if status in (404, 405):
        raise ProviderError(
            f"{voter.provider.url} has no model {voter.model}, or is not the API's base URL, which for an "
            f"OpenAI-compatible server usually ends in /v1. {detail}"
        )
    if 300 <= status < 400:
        raise ProviderError(f"{voter.provider.url} redirects (HTTP {status}). Set the base URL to the final address.")
    if (delay := parse_retry_after(response)) > MAX_RETRY_AFTER:
        raise ProviderError(f"{host} is limiting requests. Wait {delay:,.0f} seconds, and run again. {detail}")
    return "rate_limit" if status == 429 else "server_error", detail


def _get_error_message(response: httpx2.Response) -> str:
    try:
        body = response.json()
        # Gemini wraps the error in a list.
        return str((body[0] if isinstance(body, list) else body)["error"]["message"])
    except (ValueError, LookupError, TypeError):
        return response.text
