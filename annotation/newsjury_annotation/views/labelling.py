"""The annotator's views, in order: consent and profile, guidelines and practice, then labelling."""

from typing import Any

from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone

from newsjury_annotation.forms import WelcomeForm
from newsjury_annotation.models import Lease, Member, Role
from newsjury_annotation.permissions import require_role
from newsjury_annotation.prolific.links import ID_PARAMETERS, USERNAME_PREFIX
from newsjury_annotation.selectors import assignment
from newsjury_annotation.selectors.cards import build_cards
from newsjury_annotation.selectors.progress import get_current_submission
from newsjury_annotation.services import batches
from newsjury_annotation.services.selection import record_shown_stories
from newsjury_annotation.views.responses import get_post_data


def _needs_profile(member: Member) -> bool:
    return member.project.asks_profile and member.voter.profile is None


def _build_practice_cards(member: Member) -> list[dict[str, Any]]:
    if member.group is None:
        return []
    now = timezone.now()
    stories = assignment.get_gold_stories(member, member.group, now, practice=True).order_by("position", "id")
    record_shown_stories(member, stories)
    answers = stories.values(answer=F("gold__label"), reason=F("gold__reason"))
    return [{**card, **answer} for card, answer in zip(build_cards(member.project, stories, now), answers, strict=True)]


def _get_login_url(request: HttpRequest, member: Member) -> str:
    """Return the login page's URL, or the study link for a Prolific worker, who has no password."""
    submission = get_current_submission(member)
    if submission is None or member.user.has_usable_password():
        return f"{reverse('login')}?next={request.path}"
    ids = (member.voter.name.removeprefix(USERNAME_PREFIX), submission.study, submission.session)
    return reverse("join", args=[submission.invitation.secret], query=dict(zip(ID_PARAMETERS, ids, strict=True)))


@require_role(Role.ANNOTATOR)
def show_labelling(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the labelling page, or redirect to a step that `member` must complete first."""
    project = member.project
    if member.group_id is None:
        return render(request, "annotation/no_group.html")
    if batches.needs_consent(member) or _needs_profile(member):
        return redirect("welcome", project.slug)
    guideline = project.guidelines.all()[0]
    if member.guideline_read_id != guideline.pk and (guideline.text or _build_practice_cards(member)):
        return redirect("guidelines", project.slug)
    positive = project.settings.positive_label if len(project.labels) == 2 else None
    config = {
        "api": f"/api/v1/projects/{project.slug}",
        "member": member.pk,
        "store": f"newsjury:{project.created_at.timestamp()}:{member.pk}:",
        "labels": project.labels,
        "voteType": "label" if not project.asks_probability else "probability" if positive else "probabilities",
        "live": project.live,
        "timeOrdered": assignment.requires_time_order(project),
        "guidelines": guideline.version,
        "login": _get_login_url(request, member),
    }
    context = {"config": config, "positive": positive, "reasons": Lease.Reason.choices, "guideline": guideline}
    return render(request, "annotation/label.html", context | {"is_prolific_worker": member.submissions.exists()})


@require_role(Role.ANNOTATOR)
def show_welcome(request: HttpRequest, member: Member) -> HttpResponse:
    """Collect the consent and profile that `member` has not yet given."""
    form = WelcomeForm(get_post_data(request))
    asks_consent, asks_profile = batches.needs_consent(member), _needs_profile(member)
    form.fields = {
        name: field for name, field in form.fields.items() if (asks_consent if name == "consent" else asks_profile)
    }
    if form.fields and not form.is_valid():
        context = {"form": form, "asks_profile": asks_profile, "is_prolific_worker": member.submissions.exists()}
        return render(request, "annotation/welcome.html", context)
    if asks_consent:
        member.consented_to, member.consented_at = member.project.consent, timezone.now()
        member.save(update_fields=["consented_to", "consented_at"])
    if asks_profile:
        member.voter.profile = {name: value for name, value in form.cleaned_data.items() if value and name != "consent"}
        member.voter.save(update_fields=["profile"])
    return redirect("label", member.project.slug)


@require_role(Role.ANNOTATOR)
def show_guidelines(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the guidelines and practice stories, and record that `member` has read them."""
    project = member.project
    if batches.needs_consent(member) and member.group_id:
        return redirect("welcome", project.slug)
    guideline = project.guidelines.all()[0]
    if request.POST.get("version") == str(guideline.version):
        member.guideline_read = guideline
        member.save(update_fields=["guideline_read"])
        return redirect("label", project.slug)
    previous = member.guideline_read if member.guideline_read_id != guideline.pk else None
    context = {"guideline": guideline, "practice": _build_practice_cards(member), "previous": previous}
    return render(request, "annotation/guidelines.html", context)
