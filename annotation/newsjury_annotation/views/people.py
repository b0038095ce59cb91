"""Views for members and imported voters: their work, pay, flags and credentials."""

from decimal import Decimal
from typing import Any

from django import forms
from django.db.models import F, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.template.defaultfilters import pluralize

from newsjury_annotation.forms import MemberForm
from newsjury_annotation.models import Member, Role, Submission, User, Voter
from newsjury_annotation.permissions import get_user, require_role
from newsjury_annotation.selectors.progress import get_submissions, get_voter_statistics
from newsjury_annotation.services import exclusion, members
from newsjury_annotation.services.credentials import get_created_invitations, get_created_tokens
from newsjury_annotation.views import responses
from newsjury_annotation.views.groups import is_local_url
from newsjury_annotation.views.responses import get_page, get_post_data, handle_input_errors, redirect_with_success
from newsjury_ensemble.exceptions import InputError


@require_role(Role.ADMIN)
def list_people(request: HttpRequest, member: Member) -> HttpResponse:
    """List the voters, or add a member."""
    project = member.project
    form = MemberForm(project, get_post_data(request))
    if form.is_valid():
        with handle_input_errors(request, form):
            name = form.cleaned_data["name"]
            if existing := project.members.filter(user__username__iexact=name).first():
                raise InputError.for_field(
                    "name", f"{existing} is already {existing.role} here. Change a role on their page."
                )
            account = "the existing account " if User.objects.filter(username__iexact=name).exists() else ""
            new_member = form.save(project)
            message = f"Added {account}{new_member} as {new_member.role}."
            return redirect_with_success(request, project, message, "person", project.slug, new_member.voter_id)
    voters = project.voters.select_related("member__group")
    if search := request.GET.get("q", "").replace("\0", "").strip():
        voters = voters.filter(name__icontains=search)
    if request.GET.get("flagged"):
        is_blocked = Q(excluded=True) | Q(member__paused=True) | Q(member__passed_test=False)
        voters = voters.filter(is_blocked | Q(member__flag__gt=""))
    page = get_page(request, voters.order_by(F("member__role").asc(nulls_last=True), "name"))
    statistics = get_voter_statistics(project, list(page))
    context: dict[str, Any] = {"form": form, "page": page, "search": search, "rows": zip(page, statistics, strict=True)}
    context["nonempty_columns"] = {name for row in statistics for name, value in row.items() if value}
    context["has_submissions"] = Submission.objects.filter(member__project=project).exists()
    return render(request, "annotation/people.html", context)


def _describe_created_credentials(subject: Member) -> str:
    """Return a phrase such as "2 tokens and 1 invitation", or an empty string if there are none."""
    counts = {"token": get_created_tokens(subject).count(), "invitation": get_created_invitations(subject).count()}
    return " and ".join(f"{count} {noun}{pluralize(count)}" for noun, count in counts.items() if count)


def _apply_action(request: HttpRequest, voter: Voter, subject: Member | None, action: str) -> str | None:
    """Apply `action` to `voter` or their membership `subject`. Return a message, or None for an unknown action."""
    if action == "exclude":
        count = exclusion.exclude_voters(voter.project, [voter])
        return f"Excluded {voter}'s {count:,} votes. Their places are open again."
    if action == "include":
        return f"{exclusion.include_voter(voter):,} of {voter}'s votes count again: those whose place was free."
    if action == "paid":
        try:
            # Store the total that the page showed: later votes remain owed, and the request is idempotent.
            voter.paid = forms.DecimalField(min_value=Decimal(0), max_digits=14).clean(request.POST.get("earned")) or 0
        except forms.ValidationError:
            raise InputError("Reload the page, and try again.") from None
        voter.save(update_fields=["paid"])
        return f"Recorded that {voter} has been paid {voter.paid:.2f} in all."
    if subject is None:
        return None
    if action == "pause":
        exclusion.pause_member(subject)
        return f"Paused {subject}."
    if action == "clear":
        exclusion.clear_flags(subject)
        if Voter.objects.filter(pk=subject.voter_id, excluded=True).exists():
            return f"Cleared {subject}. They cannot label while their votes are excluded."
        return f"{subject} may label again."
    if action == "revoke":
        subject.tokens.filter(hint=request.POST.get("hint")).delete()
        return f"Revoked a token of {subject}."
    if action == "remove":
        if subject.user == request.user:
            raise InputError("You cannot remove yourself. Ask another admin.")
        revoked = _describe_created_credentials(subject)
        members.remove_member(subject)
        return f"Removed {subject}. Their votes stay." + (f" Revoked what they made: {revoked}." if revoked else "")
    return None


@require_role(Role.ADMIN)
def manage_person(request: HttpRequest, member: Member, pk: int) -> HttpResponse:
    """Show the voter `pk`, or apply the submitted action to them."""
    project, action = member.project, request.POST.get("action", "")
    voter = get_object_or_404(project.voters, pk=pk)
    subject = Member.objects.filter(voter=voter).first()
    context: dict[str, Any] = {"voter": voter, "subject": subject, "work": get_voter_statistics(project, [voter])[0]}
    with handle_input_errors(request):
        if action == "anonymise" and request.POST.get("sure") and subject != member:
            members.anonymise_voter(voter)
            text = "Removed a person and anonymised their votes."
            return redirect_with_success(request, project, text, "people", project.slug)
        if message := _apply_action(request, voter, subject, action):
            return redirect_with_success(request, project, message)
    if subject is None:
        return render(request, "annotation/person.html", context)
    is_program = voter.kind == Voter.Kind.PROGRAM
    initial = {"name": subject.user.username, "role": subject.role, "group": subject.group, "program": is_program}
    form = context["form"] = MemberForm(project, get_post_data(request, "save"), initial=initial)
    form.fields["name"].disabled = form.fields["program"].disabled = True
    form.fields["role"].disabled = subject == member
    if form.is_valid():
        with handle_input_errors(request, form):
            saved = form.save(project)
            message = f"{saved} is now {saved.role}, in {saved.group or 'no group'}."
            return redirect_with_success(request, project, message)
    context["submissions"] = get_submissions(project).filter(member=subject)
    context["can_reset_password"] = members.can_reset_password(get_user(request), subject.user)
    context["can_issue_token"] = members.can_issue_token(member.user, subject)
    context["tokens"] = subject.tokens.select_related("created_by").order_by("id")
    context["created_credentials"] = _describe_created_credentials(subject)
    if action == "token":
        with handle_input_errors(request):
            context["token"] = members.issue_token(subject, member.user)
            responses.report_success(request, project, f"Made a token for {subject}.")
    if action == "link" and context["can_reset_password"]:
        context["link"] = request.build_absolute_uri(members.create_password_link(subject.user, member.user))
        context["is_local_url"] = is_local_url(context["link"])
        responses.report_success(request, project, f"Made a password link for {subject}.")
    return render(request, "annotation/person.html", context)
