"""The operations that manage alert rules and list their messages. A rule holds a secret, so all require an admin."""

from typing import Any

from django.http import HttpRequest
from ninja import Query, Status
from ninja.errors import HttpError

from newsjury.alerts import services
from newsjury.alerts.models import Delivery, Rule
from newsjury.api.alert_schemas import AlertChanges, AlertIn, AlertOut, AlertPage, DeliveryOut, DeliveryPage
from newsjury.api.endpoints import build_operation_options, get_project, log_request
from newsjury.api.schemas import MAX_ID, JobId
from newsjury_annotation.api import router
from newsjury_annotation.models import Role
from newsjury_annotation.permissions import get_api_member

ADMIN_ACCESS = build_operation_options(Role.ADMIN, "alerts")
PAGE_SIZE = 100


def _get_rule(request: HttpRequest, pk: int) -> Rule:
    if rule := get_project(request).alert_rules.filter(pk=pk).first():
        return rule
    raise HttpError(404, "The project has no such alert rule.")


@router.get("/projects/{slug}/alerts", response=AlertPage, summary="List alert rules", **ADMIN_ACCESS)
def list_rules(request: HttpRequest, slug: str) -> Any:
    return {"items": list(get_project(request).alert_rules.all())}


@router.post("/projects/{slug}/alerts", response=AlertOut, summary="Add an alert rule", **ADMIN_ACCESS)
def add_rule(request: HttpRequest, slug: str, values: AlertIn) -> Rule:
    """Live projects only. Safe to repeat: an equal rule is returned. A mail address must confirm a mailed link."""
    rule, summary = services.add_rule(get_project(request), created_by=get_api_member(request).voter, **values.dict())
    log_request(request, summary)
    return rule


@router.patch("/projects/{slug}/alerts/{pk}", response=AlertOut, summary="Edit or pause a rule", **ADMIN_ACCESS)
def edit_rule(request: HttpRequest, slug: str, pk: int, values: AlertChanges) -> Rule:
    """Only the given fields change."""
    rule = _get_rule(request, pk)
    if filters := values.dict(exclude={"paused"}, exclude_none=True):
        log_request(request, services.edit_rule(rule, **filters))
    if values.paused is not None:
        log_request(request, services.set_rule_paused(rule, values.paused))
    return rule


@router.delete("/projects/{slug}/alerts/{pk}", response={204: None}, summary="Remove a rule", **ADMIN_ACCESS)
def remove_rule(request: HttpRequest, slug: str, pk: int) -> Any:
    log_request(request, services.remove_rule(_get_rule(request, pk)))
    return Status(204, None)


@router.post("/projects/{slug}/alerts/{pk}/test", response=DeliveryOut, summary="Send a test", **ADMIN_ACCESS)
def send_test(request: HttpRequest, slug: str, pk: int) -> Delivery:
    """It is sent at once and not retried. `state` and `error` give the result."""
    return services.send_test(_get_rule(request, pk))


@router.get("/projects/{slug}/alert-log", response=DeliveryPage, summary="List messages, newest first", **ADMIN_ACCESS)
def list_deliveries(request: HttpRequest, slug: str, before: Query[JobId | None] = None) -> Any:
    deliveries = get_project(request).alert_deliveries.filter(pk__lt=MAX_ID if before is None else before)
    rows = list(deliveries[: PAGE_SIZE + 1])
    next_path = f"{request.path}?before={rows[-2].pk}" if len(rows) > PAGE_SIZE else None
    return {"items": rows[:PAGE_SIZE], "next": next_path}
