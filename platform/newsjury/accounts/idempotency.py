"""Middleware that makes every HTML form safe to submit twice.

Django masks the CSRF token differently on each rendered page, so the token and the form's content identify a
submission, and templates need no field of their own. A repeated submission receives the first one's response. The API,
which takes all votes, is not handled here.
"""

import hashlib
import json
import logging
import time
from base64 import b64decode, b64encode, urlsafe_b64encode
from datetime import datetime, timedelta
from typing import NamedTuple

from cryptography.fernet import Fernet
from django.conf import settings
from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.utils import timezone
from django.utils.crypto import salted_hmac

from newsjury.accounts.models import IdempotencyRecord
from newsjury.core.middleware import RequestHandler, build_error_response

WAIT_TIMEOUT = timedelta(seconds=60)
POLL_INTERVAL_SECONDS = 0.05
logger = logging.getLogger(__name__)


class FormKeys(NamedTuple):
    """The identifiers of one submission, and the cipher of its stored response."""

    page_digest: str
    request_digest: str
    cipher: Fernet
    """Keyed by the request's content, which is not stored: a response may hold a session cookie or an API token."""


def _compute_hmac(purpose: str, value: str) -> bytes:
    return salted_hmac(f"newsjury.idempotency.{purpose}", value, algorithm="sha256").digest()


def _derive_keys(request: HttpRequest, csrf_token: str) -> FormKeys:
    file_digests = []
    for field_name, uploads in request.FILES.lists():
        for upload in uploads:
            digest = hashlib.sha256()
            for chunk in upload.chunks():
                digest.update(chunk)
            upload.seek(0)
            file_digests.append((field_name, upload.name, digest.hexdigest()))
    content = json.dumps([request.get_full_path(), list(request.POST.lists()), file_digests])
    return FormKeys(
        _compute_hmac("page", csrf_token).hex(),
        _compute_hmac("request", content).hex(),
        Fernet(urlsafe_b64encode(_compute_hmac("response", content))),
    )


def _get_credentials(cookies: dict[str, str]) -> list[str]:
    return [cookies.get(name, "") for name in (settings.SESSION_COOKIE_NAME, settings.CSRF_COOKIE_NAME)]


def _serialize_response(request: HttpRequest, response: HttpResponse) -> bytes:
    updated_cookies = request.COOKIES | {name: cookie.value for name, cookie in response.cookies.items()}
    fields = {
        # Signing in replaces both cookies, and the browser may or may not have received the new ones.
        "credentials": [_get_credentials(request.COOKIES), _get_credentials(updated_cookies)],
        "status": response.status_code,
        "headers": dict(response.headers),
        "cookies": {name: (cookie.value, dict(cookie)) for name, cookie in response.cookies.items()},
        "content": b64encode(response.content).decode(),
    }
    return json.dumps(fields).encode()


def _deserialize_response(request: HttpRequest, serialized: bytes) -> HttpResponse | None:
    """Return the stored response, or None if `request` comes from another browser or session than the original."""
    fields = json.loads(serialized)
    if _get_credentials(request.COOKIES) not in fields["credentials"]:
        return None
    response = HttpResponse(b64decode(fields["content"]), status=fields["status"], headers=fields["headers"])
    for name, (value, attributes) in fields["cookies"].items():
        response.cookies[name] = value
        response.cookies[name].update(attributes)
    return response


def _store_response(request: HttpRequest, response: HttpResponseBase, keys: FormKeys) -> None:
    """An error or a download is not stored, so that repeating the request runs the view again."""
    record = IdempotencyRecord.objects.filter(pk=keys.request_digest)
    if not isinstance(response, HttpResponse) or response.status_code >= 400 or "Content-Disposition" in response:
        record.delete()
        return
    record.update(encrypted_response=keys.cipher.encrypt(_serialize_response(request, response)))
    # Only a page's latest submission is replayed: "pause, clear, pause" from one page is three actions.
    same_page = IdempotencyRecord.objects.filter(page_digest=keys.page_digest, encrypted_response__isnull=False)
    same_page.exclude(pk=keys.request_digest).delete()


class IdempotencyMiddleware:
    """List it before the session, CSRF and message middleware, so that it stores the cookies that they set."""

    def __init__(self, get_response: RequestHandler) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        response = self.get_response(request)
        if keys := vars(request).get("form_keys"):
            try:
                _store_response(request, response, keys)
            except DatabaseError as error:
                # The view's own work is committed, so its response is still the right one.
                logger.error("A form's response could not be stored: %s", error)
        return response

    def process_view(self, request: HttpRequest, *_: object) -> HttpResponse | None:
        if request.method != "POST" or request.path.startswith("/api/"):
            return None
        # An unmasked token is the cookie's value, which a script sends with every request.
        if len(csrf_token := request.POST.get("csrfmiddlewaretoken", "")) != CSRF_TOKEN_LENGTH:
            return None
        keys = _derive_keys(request, csrf_token)
        while True:
            record, created = IdempotencyRecord.objects.get_or_create(
                pk=keys.request_digest, defaults={"page_digest": keys.page_digest, "created_at": timezone.now()}
            )
            if created:
                vars(request)["form_keys"] = keys
                return None
            if record.encrypted_response is not None:
                return _deserialize_response(request, keys.cipher.decrypt(bytes(record.encrypted_response)))
            if timezone.now() > record.created_at + WAIT_TIMEOUT:
                text = "Its first submission has not finished. Open the page again to see whether it took effect."
                return build_error_response(request, 409, "This form was already submitted", text)
            time.sleep(POLL_INTERVAL_SECONDS)


def delete_expired_records(now: datetime) -> None:
    """Delete the records that are older at `now` than a session, which limits how long a page can be reloaded."""
    expired = IdempotencyRecord.objects.filter(created_at__lt=now - timedelta(seconds=settings.SESSION_COOKIE_AGE))
    if expired.exists():
        expired.delete()
