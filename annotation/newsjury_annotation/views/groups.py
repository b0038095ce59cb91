"""Views for groups and their invitations."""

import ipaddress
from datetime import timedelta
from urllib.parse import urlsplit

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.utils import timezone

from newsjury_annotation.forms import GroupForm, InvitationForm
from newsjury_annotation.models import Group, Invitation, Member, Role
from newsjury_annotation.permissions import require_role
from newsjury_annotation.prolific.links import ID_PARAMETERS
from newsjury_annotation.selectors.progress import get_group_progress
from newsjury_annotation.services.projects import save_group
from newsjury_annotation.views.responses import get_post_data, handle_input_errors, redirect_with_success
from newsjury_ensemble.exceptions import InputError


def is_local_url(url: str) -> bool:
    """Return whether the host of `url` is a loopback or unspecified address, which other machines cannot reach."""
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback or ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def _build_invitation_url(request: HttpRequest, invitation: Invitation) -> str:
    link = request.build_absolute_uri(reverse("join", args=[invitation.secret]))
    placeholders = "&".join(f"{name}={{{{%{name}%}}}}" for name in ID_PARAMETERS)
    return f"{link}?{placeholders}" if invitation.completion_code else link


@require_role(Role.ADMIN)
def list_groups(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the progress of each group."""
    return render(request, "annotation/groups.html", {"rows": map(get_group_progress, member.project.groups.all())})


@require_role(Role.ADMIN)
def edit_group(request: HttpRequest, member: Member, pk: int | None = None) -> HttpResponse:
    """Edit the group `pk` and its invitations, or create a group if `pk` is None."""
    project = member.project
    group = get_object_or_404(project.groups, pk=pk) if pk else Group()
    initial = {name: getattr(group, name) for name in GroupForm.base_fields}
    form = GroupForm(get_post_data(request, "save"), initial=initial)
    form.fields["name"].disabled = bool(pk)
    invitation_form = InvitationForm(get_post_data(request, "invite"))
    if form.is_valid():
        with handle_input_errors(request, form):
            if not pk and project.groups.filter(name__iexact=form.cleaned_data["name"]).exists():
                raise InputError.for_field("name", "the project has a group of that name.")
            saved = save_group(project, **form.cleaned_data)
            return redirect_with_success(request, project, f"Saved the group {saved.name}.", "groups", project.slug)
    if pk and invitation_form.is_valid():
        expires_at = timezone.now() + timedelta(days=invitation_form.cleaned_data.pop("days"))
        group.invitations.create(expires_at=expires_at, created_by=member.user, **invitation_form.cleaned_data)
        return redirect_with_success(request, project, f"Made an invitation to {group.name}.")
    if pk and (revoked_id := request.POST.get("revoke", "")).isdecimal():
        group.invitations.filter(pk=revoked_id).update(revoked=True)
        return redirect_with_success(request, project, f"Revoked an invitation to {group.name}.")
    invitations = group.invitations.filter(revoked=False, expires_at__gt=timezone.now()) if pk else []
    context = {
        "group": group,
        "form": form,
        "invitation_form": invitation_form,
        "invitations": [(invitation, _build_invitation_url(request, invitation)) for invitation in invitations],
        "is_local_url": is_local_url(request.build_absolute_uri()),
    }
    return render(request, "annotation/group.html", context)
