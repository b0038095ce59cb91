"""The operations that start, monitor and cancel background jobs."""

from typing import Any

from django.http import HttpRequest
from ninja import Query, Status
from ninja.errors import HttpError

from newsjury.api.endpoints import build_operation_options, get_project, log_request
from newsjury.api.schemas import MAX_ID, JobId, JobOut, JobPage
from newsjury.jobs.models import Job
from newsjury.jobs.services import cancel_job, enqueue_job
from newsjury_annotation.api import router
from newsjury_annotation.models import Role
from newsjury_ensemble.exceptions import InputError

ANALYST_ACCESS = build_operation_options(Role.ANALYST, "jobs")
ADMIN_ACCESS = build_operation_options(Role.ADMIN, "jobs")
PAGE_SIZE = 100


@router.get("/projects/{slug}/jobs", response=JobPage, summary="List jobs, newest first", **ANALYST_ACCESS)
def list_jobs(request: HttpRequest, slug: str, before: Query[JobId | None] = None) -> Any:
    jobs = list(get_project(request).jobs.filter(pk__lt=MAX_ID if before is None else before)[: PAGE_SIZE + 1])
    next_path = f"{request.path}?before={jobs[-2].pk}" if len(jobs) > PAGE_SIZE else None
    return {"items": jobs[:PAGE_SIZE], "next": next_path}


@router.get("/projects/{slug}/jobs/{pk}", response=JobOut, summary="Follow a job", **ANALYST_ACCESS)
def get_job(request: HttpRequest, slug: str, pk: int) -> Job:
    if job := get_project(request).jobs.filter(pk=pk).first():
        return job
    raise HttpError(404, "The project has no such job.")


@router.post("/projects/{slug}/jobs", response={202: JobOut}, summary="Retrain", **ADMIN_ACCESS)
def enqueue_retraining(request: HttpRequest, slug: str) -> Any:
    """If a retraining is already waiting, that one is given."""
    log_request(request, "Asked for a retraining.")
    return Status(202, enqueue_job("train", get_project(request)))


@router.post("/projects/{slug}/jobs/{pk}/cancel", response=JobOut, summary="Cancel a job", **ADMIN_ACCESS)
def request_cancellation(request: HttpRequest, slug: str, pk: int) -> Job:
    """A queued job ends at once, and a running one after its current step. Safe to repeat; 409 if it has finished."""
    job = get_job(request, slug, pk)
    try:
        summary = cancel_job(job)
    except InputError as error:
        raise HttpError(409, str(error)) from None
    if summary:
        log_request(request, summary)
    return job
