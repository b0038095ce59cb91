"""The project list, and a project's overview, settings and audit log."""

import math
from typing import Any

from django.db.models import Exists, OuterRef, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from newsjury.core.forms import SettingsForm
from newsjury.core.setting_fields import SETTING_GROUP_TITLES
from newsjury.forecasting.artifacts import load_table
from newsjury.forecasting.selectors.trainings import get_current_training, get_visible_training
from newsjury.projects import services
from newsjury.projects.forms import NewProjectForm
from newsjury.transfer.forms import ProjectNameForm
from newsjury.transfer.services import IMPORT_JOB_KINDS, receive_files, validate_uploads
from newsjury_annotation.models import Lease, Member, Outcome, PriceBlock, Project, Role, Story, Vote
from newsjury_annotation.models.uploads import get_committed_filter
from newsjury_annotation.permissions import get_user, require_login, require_role, require_site_admin
from newsjury_annotation.records import to_records
from newsjury_annotation.selectors.progress import get_voter_statistics
from newsjury_annotation.services.batches import get_rest_seconds, try_reveal_scores
from newsjury_annotation.services.projects import configure_project
from newsjury_annotation.views.responses import get_page, get_post_data, handle_input_errors, report_success

# Live and routed projects run other jobs every few seconds, and each would reload the page.
DISPLAYED_JOB_KINDS = (*IMPORT_JOB_KINDS, "train", "study", "bundle")


@require_login
def list_projects(request: HttpRequest) -> HttpResponse:
    """List the user's projects, or redirect a member of only one project to it."""
    user = get_user(request)
    projects = Project.objects.all() if user.is_superuser else Project.objects.filter(members__user=user)
    if len(projects) == 1 and not user.is_superuser:
        return redirect("project", projects[0].slug)
    return render(request, "projects/home.html", {"projects": projects})


@require_site_admin
def create_project(request: HttpRequest) -> HttpResponse:
    """Show and process the form for a new project."""
    form = NewProjectForm(get_post_data(request))
    if form.is_valid():
        with handle_input_errors(request, form):
            project = form.save()
            report_success(request, project, f"Created the project {project.slug}.")
            return redirect("project", project.slug)
    return render(request, "projects/new.html", {"form": form})


@require_site_admin
def create_project_from_files(request: HttpRequest) -> HttpResponse:
    """Create a project from uploaded files, and redirect to their previews."""
    if request.method == "POST":
        with handle_input_errors(request):
            files = validate_uploads(request.FILES.getlist("files"))
            project = services.create_named_project("My project")
            message = f"Created the project {project.slug}. Check how its files were read, then import."
            report_success(request, project, message)
            receive_files(project, files)
            return redirect("import", project.slug)
    return redirect("home")


@require_role(Role.ANNOTATOR)
def show_overview(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the project's row counts, running jobs and next steps. An annotator is redirected to labelling."""
    project = member.project
    if not member.has_role(Role.ANALYST):
        return redirect("label", project.slug)
    stories = Story.objects.for_project(project).included()
    votes = Vote.objects.counted().filter(get_committed_filter(project))
    hidden_votes = votes.filter(story__in=Story.objects.filter(project=project).omitted())
    outcomes = Outcome.objects.for_project(project)
    context = {
        "story_count": stories.count(),
        "voted_count": stories.filter(Exists(votes.filter(story=OuterRef("pk")))).count(),
        "vote_count": votes.filter(project=project).count() - hidden_votes.count(),
        "skip_count": Lease.objects.filter(voter__project=project, state=Lease.State.SKIPPED).count(),
        "outcome_count": outcomes.values("story", "target").distinct().count(),
        "bar_count": PriceBlock.objects.for_project(project).aggregate(bars=Sum("count"))["bars"] or 0,
        "training": get_current_training(project),
        "jobs": project.jobs.filter(finished_at=None, kind__in=DISPLAYED_JOB_KINDS)[:5],
    }
    return render(request, "projects/overview.html", context)


def _get_member_scores(member: Member) -> list[Any]:
    from newsjury.live.services.scoring import get_cached_leaderboard

    project = member.project
    if project.live:
        leaderboard = get_cached_leaderboard(project)
    else:
        training = get_visible_training(project)
        leaderboard = load_table(training, "leaderboard") if training else None
    return [] if leaderboard is None else to_records(leaderboard[leaderboard["voter"] == member.voter.name])


@require_role(Role.ANNOTATOR)
def show_member_record(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the member's own work, and their scores once no story is left for them."""
    now = timezone.now()
    is_revealed = try_reveal_scores(member, now)
    scores = _get_member_scores(member) if is_revealed else []
    work = get_voter_statistics(member.project, [member.voter])[0]
    rest_minutes = math.ceil(get_rest_seconds(member, now) / 60)
    context = {"work": work, "is_revealed": is_revealed, "scores": scores, "rest_minutes": rest_minutes}
    return render(request, "projects/record.html", context)


@require_role(Role.ADMIN)
def edit_settings(request: HttpRequest, member: Member) -> HttpResponse:
    """Show and process the forms that configure, rename and delete the project."""
    project, sections = member.project, []
    if get_post_data(request, "delete"):
        with handle_input_errors(request):
            report_success(request, None, services.delete_project(project, request.POST.get("confirmation", "")))
            return redirect("home")
    name_form = ProjectNameForm(get_post_data(request, "name"), initial={"name": project.name})
    if name_form.is_valid():
        name_form.save(project)
        report_success(request, project, f"Named the project {name_form.cleaned_data['name']}.")
        return redirect(request.path)
    for group in services.SETTINGS_GROUPS:
        names = [name for name in group.model_fields if name not in services.HIDDEN_SETTINGS]
        if not get_user(request).is_superuser:
            names = [name for name in names if name not in services.SITE_ADMIN_SETTINGS]
        form = SettingsForm(get_post_data(request, group.__name__), names, project.settings)
        if form.is_valid():
            with handle_input_errors(request, form):
                report_success(request, project, configure_project(project, form.get_settings()))
                return redirect(request.path)
        sections.append((SETTING_GROUP_TITLES[group], group.__name__, form))
    return render(request, "projects/settings.html", {"sections": sections, "name_form": name_form})


@require_role(Role.ADMIN)
def show_audit_log(request: HttpRequest, member: Member) -> HttpResponse:
    """List the actions of the project's admins."""
    return render(request, "projects/log.html", {"page": get_page(request, member.project.audit_log.all())})
