"""Reject parameters that an operation would ignore, since a misspelled filter would return every row."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from django.http import HttpRequest
from ninja import NinjaAPI
from ninja.errors import HttpError


@cache
def _get_query_parameters(api: NinjaAPI) -> dict[tuple[str, str], list[str]]:
    """Return the names of each operation's query parameters, by HTTP method and Django route."""
    return {
        (method.upper(), path.lstrip("/").replace("{", "<").replace("}", ">")): [
            parameter["name"] for parameter in operation["parameters"] if parameter["in"] == "query"
        ]
        for path, operations in api.get_openapi_schema()["paths"].items()
        for method, operation in operations.items()
    }


def _check_parameters(api: NinjaAPI, request: HttpRequest) -> None:
    if request.GET and request.resolver_match:
        accepted = _get_query_parameters(api)[str(request.method), request.resolver_match.route]
        for name, values in request.GET.lists():
            if name not in accepted:
                choices = ", ".join(accepted) or "none"
                raise HttpError(422, f"{name[:100]}: unknown query parameter. This operation takes: {choices}.")
            if len(values) > 1:
                raise HttpError(422, f"{name}: given {len(values)} times. Send one value in each request.")
    if request.content_type == "multipart/form-data":
        if len(request.FILES.getlist("file")) > 1:
            raise HttpError(422, "file: given more than once. Send one file in each request.")
        if names := [*request.POST, *(name for name in request.FILES if name != "file")]:
            raise HttpError(422, f"{names[0][:100]}: unknown form field. Send options as query parameters.")


def reject_unknown_parameters(api: NinjaAPI) -> None:
    """Add the check to every operation of `api`. It runs after authentication."""

    def add_check(operation: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(operation)
        def run_checked(request: HttpRequest, *arguments: Any, **keywords: Any) -> Any:
            _check_parameters(api, request)
            return operation(request, *arguments, **keywords)

        return run_checked

    api.add_decorator(add_check, mode="operation")
