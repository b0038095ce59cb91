"""The routing page: its settings, savings, audit and planner."""

from django.db.models import F, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from newsjury.core.forms import SettingsForm
from newsjury.jobs.services import enqueue_job
from newsjury.live.models import Routing
from newsjury.live.tasks.periodic import enqueue_once
from newsjury.routing.programs import count_pilot_stories
from newsjury.routing.selectors import get_savings
from newsjury_annotation.models import Member, Role, StoryQuota, Vote, Voter
from newsjury_annotation.permissions import require_role
from newsjury_annotation.services.projects import configure_project
from newsjury_annotation.views.responses import get_post_data, handle_input_errors, report_success
from newsjury_ensemble.stopping import PILOT_STORY_COUNT

FORM_SETTINGS = ["route_confidence", "route_minimum", "audit_share"]
MAX_LISTED_PROGRAMS = 20


@require_role(Role.ANALYST)
def show_routing(request: HttpRequest, member: Member) -> HttpResponse:
    """Show what routing saves. An admin can change its settings, and an analyst can start the planner."""
    project = member.project
    if get_post_data(request, "plan"):
        enqueue_job("plan", project)
        return redirect(request.path)
    is_admin = member.has_role(Role.ADMIN)
    form = SettingsForm(get_post_data(request, "save") if is_admin else None, FORM_SETTINGS, project.settings)
    requested_state = request.POST.get("route") if is_admin else None
    if requested_state or form.is_valid():
        with handle_input_errors(request, None if requested_state else form):
            values = {"route": requested_state == "on"} if requested_state else form.get_settings()
            message = configure_project(project, values)
            if requested_state:
                message = f"Routing is {'on' if values['route'] else 'off'}."
            report_success(request, project, message)
            enqueue_once("route", project, timezone.now())
            if project.settings.route and Vote.objects.filter(project=project).exists():
                enqueue_job("plan", project)
            return redirect(request.path)
    settings, savings = project.settings, get_savings(project)
    pay = {name: float(pay) for name, pay in project.groups.values_list("name", "pay")}
    unfilled = StoryQuota.objects.filter(group__project=project, reserved_count__lt=F("required_count"))
    totals = unfilled.values_list("group__name").annotate(total=Sum(F("required_count") - F("reserved_count")))
    remaining_counts = {} if project.live else dict(totals)
    plan = Routing.objects.filter(project=project).values_list("plan", flat=True).first()
    programs = project.voters.filter(kind=Voter.Kind.PROGRAM, excluded=False)
    context = {
        "form": form,
        "is_enabled": settings.route,
        "savings": savings,
        "programs": [(voter, count_pilot_stories(voter)) for voter in programs.order_by("name")[:MAX_LISTED_PROGRAMS]],
        "pilot_size": PILOT_STORY_COUNT,
        "groups": [
            (name, savings.taken[name], remaining_counts.get(name, 0), votes, votes * pay[name])
            for name, votes in savings.saved.items()
        ],
        "saved_count": sum(savings.saved.values()),
        "full_count": sum(savings.full.values()),
        "money": savings.money(pay),
        "is_paid": any(pay.values()),
        "has_annotators": project.members.filter(role=Role.ANNOTATOR).exists(),
        "resolved_count": sum(audit.outcome is not None for audit in savings.audits),
        # A plan that was made before a period was sealed has scored that period's stories.
        "plan": plan if plan and not (settings.sealed and plan["seal_from"] != settings.seal_from) else None,
        "job": project.jobs.filter(kind="plan").first(),
    }
    return render(request, "routing/routing.html", context)
