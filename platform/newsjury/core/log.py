"""Structured logs that contain no secrets."""

import json
import logging
from datetime import UTC, datetime

from django.http import HttpRequest

EXTRA_FIELDS = ("job", "kind", "project", "attempt", "method", "route", "status_code", "seconds")


class JsonFormatter(logging.Formatter):
    """Formats a record as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
            **{name: getattr(record, name) for name in EXTRA_FIELDS if hasattr(record, name)},
        }
        if record.exc_info:
            line["error"] = self.formatException(record.exc_info)
        return json.dumps(line)


def get_route_pattern(request: HttpRequest) -> str:
    """Return the URL pattern of `request`. The path of an invitation or a password link contains a secret."""
    return f"/{request.resolver_match.route}" if request.resolver_match else "(no route)"


class RedactPathFilter(logging.Filter):
    """Replaces the request path in Django's error messages with the URL pattern."""

    def filter(self, record: logging.LogRecord) -> bool:
        request = getattr(record, "request", None)
        if isinstance(request, HttpRequest) and len(request.path) > 1:
            record.msg, record.args = record.getMessage().replace(request.path, get_route_pattern(request)), ()
        return True
