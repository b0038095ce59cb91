"""Accepting an invitation as a new user, an authenticated user or a Prolific worker."""

from django.contrib.auth import login
from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from newsjury_annotation.db import lock_row
from newsjury_annotation.forms import AccountForm
from newsjury_annotation.models import Invitation, User
from newsjury_annotation.permissions import allow_anonymous, get_user
from newsjury_annotation.prolific.links import LinkError
from newsjury_annotation.services.members import add_invited_member
from newsjury_annotation.views.prolific import enter_study
from newsjury_annotation.views.responses import get_post_data, handle_input_errors
from newsjury_ensemble.exceptions import InputError


def _accept_invitation(request: HttpRequest, invitation: Invitation, form: AccountForm | None) -> User:
    try:
        with transaction.atomic():
            lock_row(Invitation, invitation.pk)
            user = form.save() if form else get_user(request)
            add_invited_member(invitation, user.username)
    except IntegrityError:
        # A concurrent request took the name after the form was validated.
        raise InputError.for_field("username", "A user with that username already exists.") from None
    return user


def render_invalid_link(request: HttpRequest, text: str, status: int = 404) -> HttpResponse:
    """Return an error page with `text` and `status` for a link that cannot be used."""
    return render(request, "error.html", {"title": "This link does not work", "text": text}, status=status)


@allow_anonymous
@never_cache
def join_project(request: HttpRequest, secret: str) -> HttpResponse:
    """Show and accept the invitation `secret`."""
    invitation = Invitation.objects.select_related("group__project").filter(secret=secret).first()
    if invitation and invitation.completion_code:
        try:
            return enter_study(request, invitation)
        except LinkError as error:
            return render_invalid_link(request, str(error), error.status_code)
    if invitation is None or not invitation.is_active:
        if invitation and invitation.group.project.members.filter(user=request.user.pk).exists():
            return redirect("label", invitation.group.project.slug)
        text = "The invitation has expired or was withdrawn. Sign in, or ask for a new link."
        return render_invalid_link(request, text)
    project = invitation.group.project
    form = None if request.user.is_authenticated else AccountForm(get_post_data(request))
    if request.method == "POST" and (form is None or form.is_valid()):
        with handle_input_errors(request, form):
            login(request, _accept_invitation(request, invitation, form))
            return redirect("label", project.slug)
    return render(request, "annotation/join.html", {"invitation": invitation, "project": project, "form": form})
