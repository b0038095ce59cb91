"""The operations on model voters. They spend the operator's keys, so all require an admin."""

from typing import Any

from django.db.models import F
from django.http import HttpRequest
from ninja import Query, Status
from ninja.errors import HttpError

from newsjury.api.endpoints import build_operation_options, get_project, log_request
from newsjury.api.llm_schemas import (
    ComparisonOut,
    JobBudget,
    ModelVoterIn,
    ModelVoterOut,
    ModelVoterPage,
    ProviderPage,
    ReplyPage,
)
from newsjury.api.schemas import After, Correction, JobOut
from newsjury.llm.models import VoterVersion
from newsjury.llm.providers import get_providers
from newsjury.llm.selectors import comparison
from newsjury.llm.selectors import versions as selectors
from newsjury.llm.services.jobs import start_job, stop_version
from newsjury.llm.services.versions import remove_version, save_voter
from newsjury_annotation.api import router
from newsjury_annotation.models import Role

ADMIN_ACCESS = build_operation_options(Role.ADMIN, "language models")
PATH = "/projects/{slug}/llm/voters"


def _get_version(request: HttpRequest, pk: int) -> VoterVersion:
    if version := selectors.get_versions(get_project(request)).filter(pk=pk).first():
        return version
    raise HttpError(404, "The project has no such model voter.")


def _describe_version(version: VoterVersion) -> dict[str, Any]:
    totals = selectors.compute_totals(version)
    derived = {"voter": version.voter.name, "knowledge_cutoff": version.voter.knowledge_cutoff}
    derived |= {"prompt_version": version.prompt.version}
    return vars(version) | vars(totals) | derived | {"version": version.number, "remaining_cost": totals.remaining_cost}


def _start_job(request: HttpRequest, pk: int, kind: str, values: JobBudget | None) -> Any:
    version = _get_version(request, pk)
    budget = values.budget if values and "budget" in values.model_fields_set else version.budget
    job, summary = start_job(version, kind, budget)
    log_request(request, summary)
    return Status(202, job)


@router.get("/projects/{slug}/llm/providers", response=ProviderPage, summary="List providers", **ADMIN_ACCESS)
def list_providers(request: HttpRequest, slug: str) -> Any:
    """Only the site's operator defines them."""
    return {"items": [{"name": name, "host": provider.host} for name, provider in get_providers().items()]}


@router.get(PATH, response=ModelVoterPage, summary="List model voters", **ADMIN_ACCESS)
def list_model_voters(request: HttpRequest, slug: str) -> Any:
    """One item for each version."""
    return {"items": list(map(_describe_version, selectors.get_versions(get_project(request))))}


@router.post(PATH, response=ModelVoterOut, summary="Add or change a model voter", **ADMIN_ACCESS)
def save_model_voter(request: HttpRequest, slug: str, values: ModelVoterIn) -> Any:
    """Sends nothing, and is safe to repeat. If `name` exists, absent fields keep the values of its latest version."""
    version, summary = save_voter(get_project(request), **values.model_dump(exclude_none=True))
    log_request(request, summary)
    return _describe_version(version)


@router.get(PATH + "/{pk}", response=ModelVoterOut, summary="Read a model voter", **ADMIN_ACCESS)
def get_model_voter(request: HttpRequest, slug: str, pk: int) -> Any:
    return _describe_version(_get_version(request, pk))


@router.delete(PATH + "/{pk}", response={204: None}, summary="Remove a version without votes", **ADMIN_ACCESS)
def remove_model_voter(request: HttpRequest, slug: str, pk: int) -> Any:
    log_request(request, remove_version(_get_version(request, pk)))
    return Status(204, None)


@router.post(PATH + "/{pk}/try", response={202: JobOut}, summary="Try a model voter", **ADMIN_ACCESS)
def try_model_voter(request: HttpRequest, slug: str, pk: int, values: JobBudget | None = None) -> Any:
    """Stores its replies to 20 stories, and casts no vote."""
    return _start_job(request, pk, selectors.TRIAL_KIND, values)


@router.post(PATH + "/{pk}/run", response={202: JobOut}, summary="Run or resume a model voter", **ADMIN_ACCESS)
def run_model_voter(request: HttpRequest, slug: str, pk: int, values: JobBudget | None = None) -> Any:
    """Votes on every story that it has not answered. In a live project, it also votes on arrival from now on."""
    return _start_job(request, pk, selectors.RUN_KIND, values)


@router.post(PATH + "/{pk}/stop", response=Correction, summary="Stop a model voter", **ADMIN_ACCESS)
def stop_model_voter(request: HttpRequest, slug: str, pk: int) -> Any:
    """Cancels its jobs, and ends its votes on arrival."""
    return {"detail": log_request(request, stop_version(_get_version(request, pk)))}


@router.get(PATH + "/{pk}/comparison", response=ComparisonOut, summary="Compare with people", **ADMIN_ACCESS)
def compare_model_voter(request: HttpRequest, slug: str, pk: int) -> Any:
    """The latest trial beside people's votes, and all versions of this name on the same stories."""
    version = _get_version(request, pk)
    trial = [
        {**vars(row), "story": row.story.key, "rationale": row.reply.rationale, "abstention": row.reply.abstention}
        for row in comparison.compare_sample(version)
    ]
    versions = [{**vars(row), "voter": str(row.version)} for row in comparison.compare_versions(version)]
    return {"trial": trial, "versions": versions}


@router.get(PATH + "/{pk}/replies", response=ReplyPage, summary="List a model voter's replies", **ADMIN_ACCESS)
def list_replies(request: HttpRequest, slug: str, pk: int, paging: Query[After]) -> Any:
    """Labels have their current names. A story that is sent again keeps its position."""
    version = _get_version(request, pk)
    replies = version.replies.filter(pk__gt=paging.after).annotate(story_key=F("story__key")).order_by("pk")
    rows = list(replies[: paging.limit + 1])
    items = [
        vars(reply)
        | {"story": reply.story_key, "label": version.translate_label(reply.label)}
        | {"probabilities": version.translate_probabilities(reply.probabilities)}
        for reply in rows[: paging.limit]
    ]
    has_next = len(rows) > paging.limit
    return {"items": items, "next": f"{request.path}?after={rows[-2].pk}&limit={paging.limit}" if has_next else None}
