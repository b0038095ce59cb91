"""A Prolific worker's entry page, and the admin's page that matches a submissions file."""

from django.contrib.auth import login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from newsjury_annotation.db import write_transaction
from newsjury_annotation.forms import SubmissionsFileForm
from newsjury_annotation.models import Invitation, Member, Role
from newsjury_annotation.permissions import require_role
from newsjury_annotation.prolific import links, matching, workers
from newsjury_annotation.services.exclusion import exclude_voters
from newsjury_annotation.views.responses import get_post_data, handle_input_errors, log_action, redirect_with_success

WORKER_COOKIE_SECONDS = 180 * 86_400
VERIFIED_LINK_SESSION_KEY = "prolific_verified_link"


def _get_cookie_name(invitation: Invitation) -> str:
    return f"prolific_worker_{invitation.group.project_id}"


def _identify_visitor(request: HttpRequest, invitation: Invitation) -> workers.Visitor:
    ids, project = links.parse_link_ids(request.GET), invitation.group.project
    previous_name = request.get_signed_cookie(_get_cookie_name(invitation), None, salt=project.alias_key)
    # The token expires within minutes, so the session remembers it while the worker reads the page.
    link = [invitation.pk, *ids]
    is_verified = request.session.get(VERIFIED_LINK_SESSION_KEY) == link
    visitor = workers.Visitor(ids, request.user.pk, previous_name, is_verified)
    if visitor.is_verified or not (token := request.GET.get(links.TOKEN_PARAMETER)):
        return visitor
    try:
        workspace_id = links.verify_token(token, ids, request.build_absolute_uri(request.path))
    except links.LinkError:
        # A worker who returns through the browser's history sends an expired token.
        worker = workers.find_worker(project, ids.participant_id)
        is_resuming = worker is not None and worker.submissions.filter(session=ids.submission_id).exists()
        if is_resuming and workers.is_same_browser(visitor, worker):
            return visitor
        raise
    workers.check_workspace(invitation, workspace_id)
    request.session[VERIFIED_LINK_SESSION_KEY] = link
    return visitor._replace(is_verified=True)


def enter_study(request: HttpRequest, invitation: Invitation) -> HttpResponse:
    """Show the start page on GET, and sign the worker in on POST. Raises `LinkError`."""
    project, visitor = invitation.group.project, _identify_visitor(request, invitation)
    if request.method != "POST":
        context = {"invitation": invitation, "project": project, "submission": workers.check_entry(invitation, visitor)}
        return render(request, "annotation/join.html", context)
    with write_transaction():
        worker = workers.open_submission(invitation, visitor)
    login(request, worker.user)
    request.session.set_expiry(WORKER_COOKIE_SECONDS)
    response = redirect("label", project.slug)
    # Unlike the session, this cookie survives signing out.
    response.set_signed_cookie(
        _get_cookie_name(invitation),
        worker.voter.name,
        salt=project.alias_key,
        max_age=WORKER_COOKIE_SECONDS,
        path="/join/",
        secure=request.is_secure(),
        httponly=True,
        samesite="Lax",
    )
    return response


@require_role(Role.ADMIN)
def match_submissions(request: HttpRequest, member: Member) -> HttpResponse:
    """Match an uploaded submissions file, or exclude the voters that it does not list."""
    project = member.project
    if get_post_data(request, "exclude") is not None:
        voter_ids = [value for value in request.POST.getlist("voter") if value.isdecimal()]
        voters = list(project.voters.filter(pk__in=voter_ids))
        vote_count = exclude_voters(project, voters)
        message = f"Excluded {vote_count:,} votes of {len(voters):,} ids that Prolific does not list."
        return redirect_with_success(request, project, message)
    data = get_post_data(request, "match")
    form = SubmissionsFileForm(data, None if data is None else request.FILES)
    context: dict[str, object] = {"form": form}
    if form.is_valid():
        with handle_input_errors(request, form):
            upload = form.cleaned_data["file"]
            report = matching.match_submissions(project, matching.read_submissions_file(upload, upload.size))
            log_action(request, project, f"Matched {len(report.matches):,} submissions of Prolific.")
            matches = {
                str(decision): [match for match in report.matches if match.decision is decision]
                for decision in matching.Decision
            }
            unlisted = [submission for submission in report.unlisted if not submission.member.voter.excluded]
            context |= {"matches": matches, "unlisted": unlisted, "study_ids": report.study_ids}
    return render(request, "annotation/prolific.html", context)
