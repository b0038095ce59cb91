"""The `NinjaAPI` instance of version 1, and its exception handlers."""

from importlib import import_module
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.http.multipartparser import MultiPartParserError
from ninja import NinjaAPI
from ninja.errors import ValidationError
from ninja.operation import Operation

from newsjury.api.validation import reject_unknown_parameters
from newsjury.core.errors import describe_storage_error
from newsjury_annotation.api import router
from newsjury_annotation.exceptions import AnswerConflictError, LabellingForbiddenError, RestPeriodError
from newsjury_ensemble.exceptions import InputError

DESCRIPTION = """Send a member's token as `Authorization: Bearer TOKEN`. An admin makes one on the project's API page.
Annotators may label, analysts may also read, and admins may also add. An error is `{"detail": "what to change"}`."""
_ERROR_DESCRIPTIONS = {
    "4XX": "Rejected. With 429, wait as long as Retry-After says.",
    "503": "Busy. Try again after Retry-After.",
}
_OPERATION_IDS = {
    "list_stories": "newsjury_api_reading_stories",
    "list_votes": "newsjury_api_reading_votes",
    "list_prices": "newsjury_api_reading_prices",
    "list_outcomes": "newsjury_api_reading_outcomes",
    "list_forecasts": "newsjury_api_reading_forecasts",
    "list_labels": "newsjury_api_reading_list_labels",
    "get_leaderboard": "newsjury_api_reading_leaderboard",
    "add_stories": "newsjury_api_pushing_add_stories",
    "add_prices": "newsjury_api_pushing_add_prices",
    "add_outcomes": "newsjury_api_pushing_add_outcomes",
    "add_file": "newsjury_api_pushing_add_file",
    "list_jobs": "newsjury_api_jobs_jobs",
    "get_job": "newsjury_api_jobs_job",
    "enqueue_retraining": "newsjury_api_jobs_retrain",
    "request_cancellation": "newsjury_api_jobs_cancel",
}
"""Published operation ids, by function name, that differ from the default `newsjury_api_<module>_<function>`."""


class ProjectApi(NinjaAPI):
    """Keeps the published operation ids, and documents the error responses that all operations share."""

    def get_openapi_operation_id(self, operation: Operation) -> str:
        default_id = super().get_openapi_operation_id(operation).replace("_endpoints_", "_")
        return _OPERATION_IDS.get(operation.view_func.__name__, default_id)

    def get_openapi_schema(self, **options: Any) -> Any:
        schema = super().get_openapi_schema(**options)
        detail = {"type": "object", "properties": {"detail": {"type": "string"}}, "required": ["detail"]}
        content = {"application/json": {"schema": detail}}
        responses = {status: {"description": text, "content": content} for status, text in _ERROR_DESCRIPTIONS.items()}
        for path in schema["paths"].values():
            for operation in path.values():
                operation["responses"].update(responses)
        return schema


api = ProjectApi(
    title="newsjury", version="1", description=DESCRIPTION, urls_namespace="api", docs_url=None, openapi_url=None
)
# Each module adds its operations to the annotation app's router, since two routers cannot share a path.
for module_name in ("jobs", "corrections", "estimates", "feeds", "alerts", "llm", "imports", "tables"):
    import_module(f"newsjury.api.endpoints.{module_name}")
api.add_router("", router)
reject_unknown_parameters(api)


def _render_error(request: HttpRequest, status: int, detail: str | None, delay: int | None = None) -> HttpResponse:
    response = api.create_response(request, {"detail": detail}, status=status)
    if delay is not None:
        response["Retry-After"] = delay
    return response


@api.exception_handler(InputError)
def handle_input_error(request: HttpRequest, error: InputError) -> HttpResponse:
    if isinstance(error, RestPeriodError):
        return _render_error(request, 429, str(error), error.seconds)
    status = {LabellingForbiddenError: 403, AnswerConflictError: 409}.get(type(error), 422)
    return _render_error(request, status, str(error))


@api.exception_handler(ValidationError)
def handle_validation_error(request: HttpRequest, error: ValidationError) -> HttpResponse:
    return _render_error(request, 422, " ".join(f"{item['loc'][-1]}: {item['msg']}." for item in error.errors[:5]))


@api.exception_handler(MultiPartParserError)
def handle_multipart_error(request: HttpRequest, error: MultiPartParserError) -> HttpResponse:
    return _render_error(request, 400, "The upload is not valid multipart/form-data.")


@api.exception_handler(RequestDataTooBig)
def handle_oversized_request(request: HttpRequest, error: RequestDataTooBig) -> HttpResponse:
    if request.content_type == "multipart/form-data":
        return _render_error(request, 413, "The limit is 1 GB. Split the file, or gzip it.")
    max_megabytes = settings.DATA_UPLOAD_MAX_MEMORY_SIZE / 2**20
    detail = f"The limit is {max_megabytes:g} MB. Send fewer rows at a time, or a file to imports/TABLE."
    return _render_error(request, 413, detail)


@api.exception_handler(OperationalError)
@api.exception_handler(InterfaceError)
def handle_database_error(request: HttpRequest, error: Exception) -> HttpResponse:
    return _render_error(request, 503, describe_storage_error(error), 5)
