"""The estimates page and its downloads. Jobs do all the computing."""

import math
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.http import content_disposition_header

from newsjury.estimates import selectors, services
from newsjury.estimates.forms import GoalForm, WaveForm
from newsjury.estimates.models import Estimate
from newsjury.jobs.models import Job
from newsjury_annotation.models import Member, Role
from newsjury_annotation.permissions import require_role
from newsjury_annotation.selectors.assignment import requires_time_order
from newsjury_annotation.views.responses import get_post_data, handle_input_errors, log_action, report_success
from newsjury_ensemble.exceptions import InputError

MAX_TABLE_ROWS = 200
MAX_HISTORY_ROWS = 8
_ADMIN_ACTIONS = ("draw", "close")
_TEXT_DOWNLOADS = {"chart.svg": ("chart", "image/svg+xml"), "methods.txt": ("methods", "text/plain; charset=utf-8")}


def _get_url(estimate: Estimate) -> str:
    return reverse("estimate", args=[estimate.project.slug, estimate.pk])


@require_role(Role.ANALYST)
def open_estimates(request: HttpRequest, member: Member) -> HttpResponse:
    """Redirect to the newest estimate. The first visit creates one, of all stories together."""
    project = member.project
    if not selectors.get_population(project).exists():
        return render(request, "estimates/empty.html")
    return redirect(_get_url(project.estimates.last() or services.set_goal(project)))


@require_role(Role.ANALYST)
def show_estimate(request: HttpRequest, member: Member, pk: int) -> HttpResponse:
    """Show the estimate `pk` and its plan. An analyst can change the goal, and an admin can draw stories."""
    project = member.project
    estimate, action = get_object_or_404(project.estimates, pk=pk), request.POST.get("action")
    if action in _ADMIN_ACTIONS and not member.has_role(Role.ADMIN):
        raise PermissionDenied("Only the project's admins can change the sample.")
    columns = selectors.get_grouping_columns(project)
    goal_form = GoalForm(get_post_data(request, "goal"), estimate, columns or [])
    if goal_form.is_valid():
        with handle_input_errors(request, goal_form):
            return redirect(_get_url(services.set_goal(project, **goal_form.get_goal())))
    elif action and action != "goal":
        with handle_input_errors(request):
            _apply_action(request, estimate, action)
        return redirect(request.path) if estimate.pk else redirect("estimates", project.slug)
    state = services.refresh_estimate(estimate)
    result, job = None if state == "pending" else estimate.result, selectors.get_latest_job(estimate)
    context = {
        "estimate": estimate,
        "estimates": project.estimates.only("project", "by"),
        "goal_form": None if columns is None else goal_form,
        "state": state,
        "result": result,
        "job": job if job and job.state != Job.State.DONE else None,
    }
    if result and "plan" in result:
        context |= _build_plan_context(estimate, result) | _build_table_context(result)
    return render(request, "estimates/estimate.html", context)


def _apply_action(request: HttpRequest, estimate: Estimate, action: str) -> None:
    project = estimate.project
    if action == "draw":
        form = WaveForm(request.POST)
        if not form.is_valid():
            raise InputError(f"Draw between 1 and {services.MAX_WAVE_SIZE:,} stories.")
        services.enqueue_wave(estimate, **form.cleaned_data)
        log_action(
            request, project, "Asked for wave {wave} of the sample, of size {size:,}.".format(**form.cleaned_data)
        )
    elif action == "close":
        report_success(request, project, services.close_wave(project))
    elif action == "update":
        services.enqueue_estimate(estimate)
    elif action == "remove":
        report_success(request, project, services.remove_estimate(estimate))


def _build_plan_context(estimate: Estimate, result: dict[str, Any]) -> dict[str, Any]:
    project, plan, history = estimate.project, result["plan"], estimate.history
    wave, size = selectors.get_wave_state(project).wave_count + 1, selectors.get_due_wave_size(result)
    step = max(1, math.ceil(len(history) / MAX_HISTORY_ROWS))
    return {
        "plan": plan,
        "cost": selectors.compute_remaining_cost(project, result),
        "wave": wave,
        "wave_form": WaveForm(initial={"wave": wave, "size": size or None}),
        "is_draw_due": size > 0,
        "has_undrawn_stories": result["sampled_count"] < result["story_count"] + result["unsampled_count"],
        "has_annotators": project.members.exclude(group=None).exists(),
        "requires_time_order": requires_time_order(project),
        "history": history[::-step][::-1],
        "max_margin": max((margin for _, margin in history), default=0),
    }


def _build_table_context(result: dict[str, Any]) -> dict[str, Any]:
    shares, differences, regression = (selectors.get_rows(result, name) for name in selectors.TABLE_NAMES)
    label_shares, differences = (
        [row for row in rows if row["label"] == result["label"]] for rows in (shares, differences)
    )
    return {
        "overall": label_shares[0] if shares else None,
        "shares": shares[:MAX_TABLE_ROWS] if len(label_shares) < 2 else label_shares[:MAX_TABLE_ROWS],
        "omitted_count": max(0, len(label_shares) - MAX_TABLE_ROWS),
        "differences": differences[:MAX_TABLE_ROWS],
        "regression": regression,
    }


@require_role(Role.ANALYST)
def download_estimate(request: HttpRequest, member: Member, pk: int, name: str) -> HttpResponse:
    """Return the file `name` of the estimate `pk`: a table or the sample as CSV, the chart, or the methods."""
    import pandas as pd

    from newsjury_ensemble.tables import FORMATS, write

    estimate = get_object_or_404(member.project.estimates, pk=pk)
    if selectors.get_result_state(estimate) == "pending":
        messages.error(request, "The estimate is being recomputed. Download it when that is done.")
        return redirect(_get_url(estimate))
    result, media_type = estimate.result or {}, FORMATS["csv"].media_type
    if name in _TEXT_DOWNLOADS and "answer" in result:
        key, media_type = _TEXT_DOWNLOADS[name]
        content = result[key].encode()
    elif name == "sample.csv":
        from newsjury.estimates.sample import get_drawn_rows, load_sample

        content = b"".join(write([get_drawn_rows(load_sample(member.project))]))
    elif name in (f"{table}.csv" for table in selectors.TABLE_NAMES if table in result):
        content = b"".join(write([pd.DataFrame(**result[name.removesuffix(".csv")])]))
    else:
        raise Http404
    disposition = content_disposition_header(as_attachment=True, filename=f"{member.project.slug}-{name}")
    return HttpResponse(content, media_type, headers={"Content-Disposition": disposition})
