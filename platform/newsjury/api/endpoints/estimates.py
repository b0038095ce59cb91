"""The operations that set a goal, draw the sample and read an estimate."""

from typing import Any

from django.http import HttpRequest
from ninja import Status
from ninja.errors import HttpError

from newsjury.api.endpoints import build_operation_options, get_project, log_request
from newsjury.api.schemas import EstimateIn, EstimateOut, EstimatePage, JobOut, WaveIn
from newsjury.estimates import selectors, services
from newsjury.estimates.models import Estimate
from newsjury_annotation.api import router
from newsjury_annotation.models import Role

ANALYST_ACCESS = build_operation_options(Role.ANALYST, "estimates")
ADMIN_ACCESS = build_operation_options(Role.ADMIN, "estimates")
PATH = "/projects/{slug}/estimates"


def _get_estimate(request: HttpRequest, pk: int) -> Estimate:
    if estimate := get_project(request).estimates.filter(pk=pk).first():
        return estimate
    raise HttpError(404, "The project has no such estimate.")


def _serialize_estimate(estimate: Estimate) -> dict[str, Any]:
    project, state = estimate.project, services.refresh_estimate(estimate)
    values = vars(estimate) | {"state": state, "job": selectors.get_latest_job(estimate), "result": None}
    if state != "pending" and (result := estimate.result):
        tables = {name: selectors.get_rows(result, name) for name in selectors.TABLE_NAMES}
        cost = selectors.compute_remaining_cost(project, result) if "plan" in result else None
        values["result"] = result | tables | {"cost": cost, "history": estimate.history}
    return values | {"next_wave": selectors.get_wave_state(project).wave_count + 1}


@router.get(PATH, response=EstimatePage, summary="List estimates", **ANALYST_ACCESS)
def list_estimates(request: HttpRequest, slug: str) -> Any:
    return {"items": list(get_project(request).estimates.defer("result"))}


@router.post(PATH, response=EstimateOut, summary="Say what to estimate", **ANALYST_ACCESS)
def set_estimate_goal(request: HttpRequest, slug: str, values: EstimateIn) -> Any:
    """A project has one estimate for each `by`, so this is safe to repeat. A job computes the result."""
    return _serialize_estimate(services.set_goal(get_project(request), **values.model_dump()))


@router.get(PATH + "/{pk}", response=EstimateOut, summary="Read an estimate", **ANALYST_ACCESS)
def get_estimate(request: HttpRequest, slug: str, pk: int) -> Any:
    """Reading a result that is not `current` starts its job, at most every 15 seconds. Poll until it is."""
    return _serialize_estimate(_get_estimate(request, pk))


@router.delete(PATH + "/{pk}", response={204: None}, summary="Remove an estimate", **ANALYST_ACCESS)
def remove_estimate(request: HttpRequest, slug: str, pk: int) -> Any:
    """The sample and its labels are kept."""
    log_request(request, services.remove_estimate(_get_estimate(request, pk)))
    return Status(204, None)


@router.post(PATH + "/{pk}/waves", response={202: JobOut}, summary="Draw a wave of the sample", **ADMIN_ACCESS)
def draw_wave(request: HttpRequest, slug: str, pk: int, values: WaveIn) -> Any:
    """Annotators get the drawn stories before any other. Each wave is drawn once, however often it is requested."""
    job = services.enqueue_wave(_get_estimate(request, pk), values.wave, values.size)
    log_request(request, f"Asked for wave {values.wave} of the sample.")
    return Status(202, job)


@router.post(PATH + "/{pk}/waves/close", response=EstimateOut, summary="Stop waiting for labels", **ADMIN_ACCESS)
def close_wave(request: HttpRequest, slug: str, pk: int) -> Any:
    """The plan then says `draw` or `stop`. Drawn stories without a label widen the intervals."""
    estimate = _get_estimate(request, pk)
    log_request(request, services.close_wave(estimate.project))
    return _serialize_estimate(estimate)
