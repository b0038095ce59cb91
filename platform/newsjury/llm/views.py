"""The pages on which admins add, try, run and compare model voters."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from newsjury.llm.forms import BudgetForm, VoterForm
from newsjury.llm.models import VoterVersion
from newsjury.llm.providers import get_providers
from newsjury.llm.selectors import comparison
from newsjury.llm.selectors import versions as selectors
from newsjury.llm.selectors.stories import SAMPLE_SIZE, get_unpublished_replies
from newsjury.llm.services.jobs import start_job, stop_version
from newsjury.llm.services.versions import MUTABLE_FIELDS, VERSIONED_FIELDS, remove_version, save_voter
from newsjury_annotation.models import Member, Role
from newsjury_annotation.permissions import require_role
from newsjury_annotation.services.exposure import record_story_exposure
from newsjury_annotation.views.responses import get_page, get_post_data, handle_input_errors, redirect_with_success
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.knowledge_cutoff import UNKNOWN_CUTOFF
from newsjury_ensemble.llm import Provider


def _load_providers() -> tuple[dict[str, Provider], str]:
    """Return the providers, and the error in the operator's configuration if there is one."""
    try:
        return get_providers(), ""
    except InputError as error:
        return {}, str(error)


def _get_version(member: Member, pk: int) -> VoterVersion:
    return get_object_or_404(selectors.get_versions(member.project), pk=pk)


@require_role(Role.ADMIN)
def list_voters(request: HttpRequest, member: Member) -> HttpResponse:
    """List the versions of the project's model voters."""
    providers, error = _load_providers()
    rows = [
        {
            "version": version,
            "host": providers[version.provider].host if version.provider in providers else "",
            "vote_count": version.voter.votes.counted().count(),
            "job": selectors.get_jobs(version).filter(finished_at=None).first(),
        }
        for version in selectors.get_versions(member.project)
    ]
    return render(request, "llm/voters.html", {"rows": rows, "has_providers": bool(providers), "error": error})


@require_role(Role.ADMIN)
def edit_voter(request: HttpRequest, member: Member, pk: int | None = None) -> HttpResponse:
    """Add a model voter, or change the version `pk`, which may add a version."""
    project, base = member.project, None if pk is None else _get_version(member, pk)
    if not (providers := _load_providers()[0]):
        return redirect("llm-voters", project.slug)
    initial: dict[str, Any] = {"instructions": selectors.build_default_instructions(project)}
    if base:
        initial = {field: getattr(base, field) for field in (*VERSIONED_FIELDS, *MUTABLE_FIELDS)}
        initial["knowledge_cutoff"] = base.voter.knowledge_cutoff.replace(UNKNOWN_CUTOFF, "")
    form = VoterForm(get_post_data(request), providers, initial)
    if base:
        del form.fields["name"]
    if form.is_valid():
        with handle_input_errors(request, form):
            version, summary = save_voter(project, base=base, **form.cleaned_data)
            return redirect_with_success(request, project, summary, "llm-voter", project.slug, version.pk)
    return render(request, "llm/edit.html", {"form": form, "base": base})


@require_role(Role.ADMIN)
def manage_version(request: HttpRequest, member: Member, pk: int) -> HttpResponse:
    """Show the trial, totals and comparison of the version `pk`, or try, run, stop or remove it."""
    project, version, action = member.project, _get_version(member, pk), request.POST.get("action")
    kind = selectors.JOB_KINDS_BY_ACTION.get(action or "")
    form = BudgetForm(request.POST if kind else None, initial={"budget": version.budget})
    if kind and form.is_valid():
        with handle_input_errors(request, form):
            _, summary = start_job(version, kind, form.cleaned_data["budget"])
            return redirect_with_success(request, project, summary)
    with handle_input_errors(request):
        if action == "stop":
            return redirect_with_success(request, project, stop_version(version))
        if action == "remove":
            return redirect_with_success(request, project, remove_version(version), "llm-voters", project.slug)
    host = problem = ""
    try:
        host = selectors.build_voter(version).provider.host
    except InputError as error:
        problem = str(error)
    job = selectors.get_jobs(version).first()
    is_trial_running = job and job.kind == selectors.TRIAL_KIND and not job.finished_at
    rows = [] if is_trial_running else comparison.compare_sample(version)
    record_story_exposure(member.voter_id, [row.story.pk for row in rows])
    context = {
        "version": version,
        "host": host,
        "problem": problem,
        "form": form,
        "job": job,
        "totals": selectors.compute_totals(version),
        "has_unpublished": get_unpublished_replies(version).exists(),
        "sample_size": SAMPLE_SIZE,
        "rows": rows,
        "trial_summary": comparison.describe_sample(rows),
        "siblings": selectors.get_versions(project).filter(name=version.name),
        "comparisons": comparison.compare_versions(version),
    }
    return render(request, "llm/version.html", context)


@require_role(Role.ADMIN)
def list_abstentions(request: HttpRequest, member: Member, pk: int) -> HttpResponse:
    """List the stories on which the version `pk` abstained, each with its reason."""
    version = _get_version(member, pk)
    replies = selectors.get_abstentions(version).select_related("story").order_by("-pk")
    page = get_page(request, replies)
    # The detail of an invalid reply is the model's text, which may contain its opinion.
    record_story_exposure(member.voter_id, [reply.story_id for reply in page])
    return render(request, "llm/abstentions.html", {"version": version, "page": page})
