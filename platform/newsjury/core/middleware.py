"""Middleware for request logs, storage failures and request size limits."""

import logging
import sys
import time
from collections.abc import Callable

from django.conf import settings
from django.core.signals import got_request_exception
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.http.response import HttpResponseBase
from django.template.loader import render_to_string

from newsjury.core.errors import describe_storage_error
from newsjury.core.log import get_route_pattern

RequestHandler = Callable[[HttpRequest], HttpResponseBase]
MAX_FILE_SIZE = 2**30
MAX_REQUEST_SIZE = MAX_FILE_SIZE + 2**20
logger = logging.getLogger("newsjury.requests")


def build_error_response(request: HttpRequest, status: int, title: str, text: str) -> HttpResponse:
    """Return a response with `status`: JSON with `text` for the API, otherwise a page with `title` and `text`."""
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": text}, status=status)
    # Rendered without the request, because the base template would query the database for the user.
    return HttpResponse(render_to_string("error.html", {"title": title, "text": text}), status=status)


def log_requests(get_response: RequestHandler) -> RequestHandler:
    """Return middleware that logs each request's method, route, status and duration at the INFO level."""

    def handle_request(request: HttpRequest) -> HttpResponseBase:
        start_time = time.monotonic()
        response = get_response(request)
        if logger.isEnabledFor(logging.INFO):
            route, seconds = get_route_pattern(request), round(time.monotonic() - start_time, 4)
            fields = {"method": request.method, "route": route, "status_code": response.status_code}
            logger.info("%s %s %s", *fields.values(), extra={**fields, "seconds": seconds})
        return response

    return handle_request


def _store_request_exception(request: HttpRequest | None, **_: object) -> None:
    if request is not None:
        vars(request)["failure"] = sys.exception()


class StorageFailureMiddleware:
    """Turns database and disk errors into a 503 response with an explanation."""

    def __init__(self, get_response: RequestHandler) -> None:
        self.get_response = get_response
        got_request_exception.connect(_store_request_exception)

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        response = self.get_response(request)
        # Uploads are spooled and sessions are saved in middleware, whose errors do not reach `process_exception`.
        error = vars(request).pop("failure", None)
        return (error and self.process_exception(request, error)) or response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if (text := describe_storage_error(error)) is None:
            return None
        logger.error("%s (%s)", text, error)
        response = build_error_response(request, 503, "Try again", text)
        response["Retry-After"] = 5
        return response


def limit_request_size(get_response: RequestHandler) -> RequestHandler:
    """Return middleware that rejects an oversized request before Django spools its body to disk."""

    def handle_request(request: HttpRequest) -> HttpResponseBase:
        content_length = request.headers.get("Content-Length", "")
        size = int(content_length[:20]) if content_length.isdecimal() else 0
        if size > MAX_REQUEST_SIZE:
            return build_error_response(request, 413, "Too large", "The limit is 1 GB. Split the file, or gzip it.")
        # The CSRF check reads a form's body before the view checks permissions. The API checks them first.
        is_large_form = size > settings.DATA_UPLOAD_MAX_MEMORY_SIZE and not request.path.startswith("/api/")
        if is_large_form and not request.user.is_authenticated:
            return build_error_response(request, 413, "Too large", "Sign in before you upload a file.")
        return get_response(request)

    return handle_request
