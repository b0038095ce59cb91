"""The operations other than labelling, and the helpers that they share."""

from typing import Any

from django.http import HttpRequest

from newsjury.api.throttling import MemberThrottle
from newsjury.transfer.services import log_action
from newsjury_annotation.models import Project, Role
from newsjury_annotation.permissions import build_api_auth, get_api_member


def build_operation_options(role: Role, tag: str) -> dict[str, Any]:
    """Return the decorator keywords of a rate-limited operation that requires `role`, listed under `tag`."""
    return {"auth": build_api_auth(role), "throttle": MemberThrottle(), "tags": [tag]}


def get_project(request: HttpRequest) -> Project:
    """Return the project of the member that `request` authenticated."""
    return get_api_member(request).project


def log_request(request: HttpRequest, text: str) -> str:
    """Add `text` to the audit log under the member of `request`, and return it."""
    return log_action(get_project(request), get_api_member(request).user.username, text)
