"""The API's HTML pages: the token page, and the public reference, which contains no project data."""

import json
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.template import Context, loader
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt
from ninja.responses import Response

from newsjury.api.forms import ProgramForm
from newsjury.api.root import api
from newsjury_annotation.models import Member, Project, Role, Token, User, Voter
from newsjury_annotation.permissions import allow_anonymous, require_role
from newsjury_annotation.services.members import add_member, find_voter, issue_token
from newsjury_annotation.views.responses import get_post_data, handle_input_errors, report_success
from newsjury_ensemble.exceptions import InputError


class ProgramPreset(NamedTuple):
    """The role, default name suffix and page texts of one kind of API client."""

    role: Role
    name: str
    title: str
    description: str
    instructions: str


PROGRAM_PRESETS = {
    "push": ProgramPreset(
        Role.ADMIN,
        "source",
        "Push stories and prices",
        "It may also add outcomes, and read everything.",
        "Put in your own rows, and run this in a terminal. A price's timestamp is the end of its bar.",
    ),
    "vote": ProgramPreset(
        Role.ANNOTATOR,
        "voter",
        "Vote",
        "It sees what annotators see, and joins the leaderboard.",
        "Save this as vote.py, and run: python3 vote.py",
    ),
    "read": ProgramPreset(
        Role.ANALYST,
        "reader",
        "Read results",
        "It gets forecasts, outcomes and scores, and changes nothing.",
        "Run this in a terminal.",
    ),
}


@require_role(Role.ADMIN)
def connect_program(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the project's tokens, and issue one to a program together with a runnable example."""
    project, cards = member.project, []
    context: dict[str, Any] = {}
    for action, preset in PROGRAM_PRESETS.items():
        initial = {"name": f"{project.slug}-{preset.name}"}
        form = ProgramForm(get_post_data(request, action), prefix=action, initial=initial)
        if form.is_valid():
            with handle_input_errors(request, form):
                program = _get_or_create_program(project, form.cleaned_data["name"], preset.role)
                token = issue_token(program, member.user)
                report_success(request, project, f"Made a token for {program}, a program with the role {program.role}.")
                context = {"program": program, "token": token, "preset": preset}
                context["example"] = _render_example(request, project, action, token)
        cards.append((action, preset, form))
    tokens = Token.objects.filter(member__project=project).select_related("member__voter", "created_by").order_by("-id")
    return render(request, "api/connect.html", context | {"cards": cards, "tokens": tokens[:100]})


def _get_or_create_program(project: Project, name: str, required_role: Role) -> Member:
    """Return the program `name`. Reject the name of a human voter, or of an account that would gain a role here."""
    voter = find_voter(project, name)
    if existing := project.members.filter(voter=voter, voter__kind=Voter.Kind.PROGRAM, role=required_role).first():
        return existing
    if User.objects.filter(username__iexact=name).exists() or (voter and voter.kind != Voter.Kind.PROGRAM):
        raise InputError.for_field("name", "That name is taken. Choose another.")
    return add_member(project, name, required_role, program=True)


def _render_example(request: HttpRequest, project: Project, action: str, token: str) -> str:
    labels = sorted(project.labels, key=lambda label: label != project.settings.positive_label)
    values = {
        "project": project,
        "api": request.build_absolute_uri(f"/api/v1/projects/{project.slug}"),
        "token": token,
        "now": f"{timezone.now():%Y-%m-%dT%H:%M:%SZ}",
        "first": json.dumps(labels[0], ensure_ascii=False),
        "last": json.dumps(labels[-1], ensure_ascii=False),
    }
    # Plain text, which the page escapes as a whole.
    template: Any = loader.get_template(f"api/examples/{action}.txt")
    return str(template.template.render(Context(values, autoescape=False))).strip()


@allow_anonymous
def get_openapi_document(request: HttpRequest) -> HttpResponse:
    """Return the OpenAPI document."""
    return Response(api.get_openapi_schema())


@allow_anonymous
def show_reference(request: HttpRequest) -> HttpResponse:
    """Render Swagger UI, whose scripts come from django-ninja's package."""
    return render(request, "api/reference.html")


@allow_anonymous
@csrf_exempt
def reject_unknown_path(request: HttpRequest) -> HttpResponse:
    """Return a JSON 404 for a path that no operation serves."""
    return Response({"detail": "There is no such operation. None ends with a slash; see /api/v1/docs."}, status=404)
