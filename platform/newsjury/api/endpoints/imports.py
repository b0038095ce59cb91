"""The operations that add stories, prices and outcomes, and files of any table."""

import io
import json
import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo

from django.http import HttpRequest, JsonResponse
from django.utils import timezone
from ninja import File, Query, Schema, Status, UploadedFile

from newsjury.api.endpoints import build_operation_options, get_project, log_request
from newsjury.api.schemas import Imported, JobOut, Options
from newsjury.transfer.models import ImportFile, get_read_settings
from newsjury.transfer.services import describe_import, enqueue_file_job
from newsjury_annotation.api import router
from newsjury_annotation.models import Project, Role
from newsjury_ensemble.exceptions import InputError

ADMIN_ACCESS = build_operation_options(Role.ADMIN, "adding")
IMPORT_TIMEOUT = timedelta(seconds=3)
"""A request that waits for another import holds a thread that votes need."""
RECENT_BAR_WINDOW = timedelta(hours=1)
EXAMPLE_ROWS = {
    "stories": {
        "id": "n-1",
        "headline": "Acme raises its outlook",
        "published_at": "2025-03-18T14:05:00Z",
        "symbol": "ACME",
    },
    "prices": {"symbol": "ACME", "timestamp": "2025-03-18T14:06:00Z", "close": 41.25},
    "outcomes": {"story": "n-1", "label": "positive"},
}
Table = Literal["stories", "votes", "prices", "outcomes", "companies"]


def _build_push_options(kind: str) -> dict[str, Any]:
    """Return the decorator keywords of an operation whose body is a list of rows of the table `kind`."""
    schema = {"type": "array", "items": {"type": "object", "additionalProperties": True}}
    content = {"application/json": {"schema": schema, "example": [EXAMPLE_ROWS[kind]]}}
    options = {"response": Imported, "openapi_extra": {"requestBody": {"required": True, "content": content}}}
    return options | ADMIN_ACCESS


def _mark_recent_bars_intraday(body: bytes, project: Project) -> bytes:
    """Return `body` with `series` set on bars that have just ended. At midnight they would be read as daily bars."""
    if not re.search(rb"[T ]00:00", body):
        return body
    now, zone = timezone.now(), ZoneInfo(project.settings.timezone)
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        rows = json.loads(body)
        for row in (rows := rows if isinstance(rows, list) else [rows]):
            timestamp = datetime.fromisoformat(row["timestamp"])
            is_recent = abs(now - timestamp.replace(tzinfo=timestamp.tzinfo or zone)) < RECENT_BAR_WINDOW
            if is_recent and len(row["timestamp"]) > len("2025-03-18"):
                row.setdefault("series", "intraday")
        return json.dumps(rows).encode()
    return body


def _import_request_body(request: HttpRequest, kind: str, options: Schema) -> Any:
    from newsjury_annotation.imports import import_table
    from newsjury_annotation.imports.staging import PendingRows
    from newsjury_annotation.services.import_locks import ImportLockedError

    # A small archive can decompress to a gigabyte, so files are imported by a job.
    if not request.body.lstrip().startswith((b"[", b"{")):
        raise InputError(f"Send a JSON list of rows. A file goes to imports/{kind}.")
    project, values = get_project(request), options.dict(exclude_none=True)
    body = _mark_recent_bars_intraday(request.body, project) if kind == "prices" else request.body
    pending = PendingRows() if values.pop("dry_run", False) else None
    values |= {"name": "request", "arriving": True, "timeout": IMPORT_TIMEOUT, "pending": pending}
    try:
        summary = import_table(project, kind, io.BytesIO(body), **values)
    except ImportLockedError as error:
        return JsonResponse({"detail": str(error)}, status=503, headers={"Retry-After": "5"})
    if values.get("replace") and summary.corrected and not pending:
        log_request(request, describe_import("a request", summary))
    return summary


@router.post("/projects/{slug}/stories", summary="Add stories", **_build_push_options("stories"))
def add_stories(request: HttpRequest, slug: str, options: Query[Options]) -> Any:
    """All or nothing, and safe to repeat. In a live project a story's clock starts now, however old it is."""
    return _import_request_body(request, "stories", options)


@router.post("/projects/{slug}/prices", summary="Add prices", **_build_push_options("prices"))
def add_prices(request: HttpRequest, slug: str, options: Query[Options]) -> Any:
    """`timestamp` is when the price was known: the end of its bar. Another price for a stored bar corrects it."""
    return _import_request_body(request, "prices", options)


@router.post("/projects/{slug}/outcomes", summary="Add outcomes", **_build_push_options("outcomes"))
def add_outcomes(request: HttpRequest, slug: str, options: Query[Options]) -> Any:
    return _import_request_body(request, "outcomes", options)


@router.post("/projects/{slug}/imports/{table}", response={202: JobOut}, summary="Import a file", **ADMIN_ACCESS)
def add_file(request: HttpRequest, slug: str, table: Table, file: File[UploadedFile], options: Query[Options]) -> Any:
    """Any file that the import page takes. Follow the job to get the summary."""
    project, values = get_project(request), options.dict(exclude_none=True)
    dry_run = values.pop("dry_run", False)
    get_read_settings(project, values)  # Validates the options before the file is stored.
    import_file = ImportFile.create_from_upload(project, file, kind=table, options=values)
    if dry_run:
        return Status(202, enqueue_file_job("import", project, [import_file], dry_run=True))
    log_request(request, f"Asked to import {import_file.name}.")
    return Status(202, enqueue_file_job("import", project, [import_file]))
