"""The leaderboards and the study, the voter, signal and story pages, the seal, the report and the bundle."""

import json
from collections.abc import Callable
from typing import Any

from csp.decorators import csp_update
from django.contrib import messages
from django.core.files.storage import default_storage
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.text import slugify

from newsjury.analysis import services
from newsjury.analysis.forms import SealForm, StoryQueryForm, VoterQueryForm
from newsjury.forecasting.artifacts import load_file, open_checked_file
from newsjury.forecasting.models import Training
from newsjury.forecasting.selectors import trainings
from newsjury.jobs.services import enqueue_job
from newsjury_annotation.models import Member, Project, Role, Story
from newsjury_annotation.permissions import View, require_role
from newsjury_annotation.selectors.adjudication import get_pending_blind_stories
from newsjury_annotation.views.responses import get_post_data, handle_input_errors, report_success

_CHART_CSP = {"style-src": ["'self'", "'unsafe-inline'"], "img-src": ["blob:"]}
allow_chart_styles: Callable[[View], View] = csp_update(_CHART_CSP)


def _build_base_context(project: Project) -> tuple[Training | None, dict[str, Any]]:
    """Return the training of `project` that may be shown, and the context of the shared page header."""
    training = trainings.get_current_training(project)
    is_sealed = training is not None and trainings.exposes_sealed_period(project, training)
    jobs = project.jobs.filter(finished_at=None, kind__in=["train", "study", "bundle"])
    context = {"results_sealed": is_sealed, "jobs": list(jobs[:2])}
    if training is None or is_sealed:
        return None, context
    contents = json.loads(load_file(training, "contents.json"))
    changes = trainings.get_changes_since(project, training)
    return training, {**context, **contents, "training": training, "changes": changes}


@require_role(Role.ANALYST)
@allow_chart_styles
def show_results(request: HttpRequest, member: Member, key: str = "overview") -> HttpResponse:
    """Show the stored results page `key` of the current training."""
    training, context = _build_base_context(member.project)
    if training:
        key = next(iter(context["pages"])) if key == "overview" else key
        if key not in context["pages"]:
            raise Http404
        context |= {"key": key, "body": load_file(training, f"page-{key}.html").decode()}
    is_first_page = not training or key == next(iter(context["pages"]))
    return render(request, "analysis/results.html", context | {"is_first_page": is_first_page})


@require_role(Role.ANALYST)
@allow_chart_styles
def show_voter(request: HttpRequest, member: Member) -> HttpResponse:
    """Show one voter's page, or download one of its tables."""
    from newsjury.analysis.rendering import voters

    project, form = member.project, VoterQueryForm(request.GET)
    training, context = _build_base_context(project)
    form.is_valid()
    query = form.cleaned_data
    if training is None or "name" not in query:
        return redirect("leaderboard", project.slug)
    cost = project.settings.cost if query.get("cost") is None else query["cost"]
    name, target = query["name"], query.get("target", "")
    if caption := request.GET.get("download"):
        if (content := voters.export_voter_table(training, name, target, cost, caption)) is None:
            raise Http404
        return _build_csv_response(caption, content)
    if not (voter_page := voters.render_voter_page(training, name, target, cost)):
        messages.error(request, f"The latest results have no voter {name[:100]} there.")
        return redirect("leaderboard", project.slug)
    return render(
        request, "analysis/voter.html", context | voter_page | {"name": name, "cost": f"{cost:g}", "form": form}
    )


@require_role(Role.ANALYST)
@allow_chart_styles
def show_signal(request: HttpRequest, member: Member) -> HttpResponse:
    """Show one voter's signal page."""
    from newsjury.analysis.rendering.signals import render_signal_page

    project, form = member.project, VoterQueryForm(request.GET)
    training, context = _build_base_context(project)
    form.is_valid()
    query = form.cleaned_data
    if training is None or "name" not in query:
        return redirect("leaderboard", project.slug)
    name, cost = query["name"], project.settings.cost if query.get("cost") is None else query["cost"]
    with handle_input_errors(request):
        context |= render_signal_page(training, name, query.get("target", ""), cost)
        return render(request, "analysis/signal.html", context | {"name": name, "cost": f"{cost:g}", "form": form})
    return redirect("leaderboard", project.slug)


@require_role(Role.ANALYST)
@allow_chart_styles
def show_story(request: HttpRequest, member: Member) -> HttpResponse:
    """Show one story's page, or download one of its tables."""
    from newsjury.analysis.rendering import stories

    project, form = member.project, StoryQueryForm(request.GET)
    if not form.is_valid():
        raise Http404
    story = get_object_or_404(Story, stories.COMMITTED_FILTER, project=project, key=form.cleaned_data["id"])
    if story.blind and get_pending_blind_stories(project).filter(pk=story.pk).exists():
        return redirect("story", project.slug, story.pk)
    story.project = project
    training, context = _build_base_context(project)
    if (name := request.GET.get("download", "")) in stories.TABLE_LOADERS:
        return _build_csv_response(f"story {name}", stories.export_story_table(story, training, name))
    context |= {"story": story, "body": stories.render_story_page(story, training)}
    return render(request, "analysis/story.html", context)


def _build_csv_response(name: str, content: str | bytes) -> HttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{slugify(name)}.csv"'}
    return HttpResponse(content, "text/csv; charset=utf-8", headers=headers)


@require_role(Role.ANALYST)
def manage_seal(request: HttpRequest, member: Member) -> HttpResponse:
    """Seal or unseal the test period."""
    project, settings, username = member.project, member.project.settings, member.user.username
    if get_post_data(request, "unseal"):
        with handle_input_errors(request):
            report_success(request, project, services.unseal_period(project, username))
        return redirect(request.path)
    form = SealForm(get_post_data(request, "seal"), initial=settings.model_dump(include=trainings.SEAL_SETTINGS))
    if form.is_valid():
        with handle_input_errors(request, form):
            day, target, voter = form.cleaned_data.values()
            summary = services.seal_period(project, username, day.isoformat(), target or None, voter or None)
            report_success(request, project, summary)
            return redirect(request.path)
    return render(request, "analysis/seal.html", _build_base_context(project)[1] | {"form": form, "settings": settings})


@require_role(Role.ANALYST)
def show_report(request: HttpRequest, member: Member) -> HttpResponse:
    """Offer the report and the bundle, and enqueue the full study or the bundle on request."""
    project = member.project
    for kind, message in {"study": "Asked for the full study.", "bundle": "Asked for the bundle."}.items():
        if get_post_data(request, kind):
            enqueue_job(kind, project)
            report_success(request, project, message)
            return redirect(request.path)
    training, context = _build_base_context(project)
    context["sealed"] = project.settings.sealed
    if training and default_storage.exists(path := training.get_path("bundle.zip")):
        context["bundled_at"] = default_storage.get_modified_time(path)
    context["latest_job"] = project.jobs.filter(kind__in=["study", "bundle"]).first()
    return render(request, "analysis/report.html", context)


@require_role(Role.ANALYST)
def download_artifact(request: HttpRequest, member: Member, name: str) -> HttpResponseBase:
    """Download the artifact `name` of the current training. The URL patterns fix `name`."""
    training = trainings.get_visible_training(member.project)
    if training is None or not default_storage.exists(path := training.get_path(name)):
        raise Http404
    return FileResponse(open_checked_file(path), as_attachment=True, filename=f"{member.project.slug}-{name}")
