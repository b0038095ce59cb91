"""The parameters of a study link, and the JWT with which Prolific signs them if the study has a secure external URL."""

import re
import ssl
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import jwt
import truststore
from django.conf import settings

from newsjury_ensemble.exceptions import InputError

ID_PARAMETERS = ("PROLIFIC_PID", "STUDY_ID", "SESSION_ID")
TOKEN_PARAMETER = "prolific_token"
USERNAME_PREFIX = "prolific-"
COMPLETION_URL = "https://app.prolific.com/submissions/complete?cc={code}"
CLOCK_SKEW_SECONDS = 60
KEY_CACHE_SECONDS = 3600
KEY_FETCH_TIMEOUT_SECONDS = 10


class LinkError(InputError):
    """The link must not be followed. `status_code` is the HTTP status to answer with."""

    def __init__(self, message: str, status_code: int = 403) -> None:
        super().__init__(message)
        self.status_code = status_code


class LinkIds(NamedTuple):
    """The values of `ID_PARAMETERS` in a study link."""

    participant_id: str
    study_id: str
    submission_id: str


def get_voter_name(participant_id: str) -> str:
    """Return the voter name of the Prolific worker `participant_id`."""
    return USERNAME_PREFIX + participant_id.lower()


def parse_link_ids(query: Mapping[str, Any]) -> LinkIds:
    """Return the ids in `query`. Raise `LinkError` if one is missing or malformed."""
    ids = LinkIds(*(query.get(name, "") for name in ID_PARAMETERS))
    if not all(re.fullmatch(r"[A-Za-z0-9_-]{1,100}", value) for value in ids):
        raise LinkError(f"Open this link from Prolific, which adds {', '.join(ID_PARAMETERS)} to it.", 400)
    return ids


@cache
def _get_key_client(jwks_url: str) -> jwt.PyJWKClient:
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return jwt.PyJWKClient(jwks_url, lifespan=KEY_CACHE_SECONDS, timeout=KEY_FETCH_TIMEOUT_SECONDS, ssl_context=context)


def _matches_audience(audience: object, url: str) -> bool:
    """Prolific documents `aud` as the tool's domain. If it is a whole URL, its path must match too."""
    actual, expected = urlsplit(str(audience) if "//" in str(audience) else f"//{audience}"), urlsplit(url)
    return actual.hostname == expected.hostname and actual.path.rstrip("/") in ("", expected.path.rstrip("/"))


def verify_token(token: str, ids: LinkIds, url: str) -> str:
    """Check the token's signature, `exp`, `aud` against `url` and `prolific` against `ids`. Return its workspace id."""
    try:
        key = _get_key_client(settings.PROLIFIC_JWKS_URL).get_signing_key_from_jwt(token)
        options: Any = {"require": ["exp", "aud", "prolific"], "verify_aud": False}
        claims = jwt.decode(token, key, algorithms=["RS256"], leeway=CLOCK_SKEW_SECONDS, options=options)
    except (jwt.PyJWKClientConnectionError, jwt.PyJWKSetError, OSError, ValueError):
        raise LinkError("Prolific's signing keys could not be fetched. Reload this page in a moment.", 503) from None
    except jwt.PyJWTError:
        raise LinkError(f"Its {TOKEN_PARAMETER} is invalid or expired. Open the study again from Prolific.") from None
    audiences = claims["aud"] if isinstance(claims["aud"], list) else [claims["aud"]]
    payload = claims["prolific"]
    if (
        not any(_matches_audience(audience, url) for audience in audiences)
        or tuple(payload.get(name) for name in ID_PARAMETERS) != ids
        or not payload.get("workspace_id")
    ):
        raise LinkError(f"Its {TOKEN_PARAMETER} was issued for another link. Open the study again from Prolific.")
    return str(payload["workspace_id"])
