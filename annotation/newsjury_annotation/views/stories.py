"""Views for the story table, one story with its votes, and the labelling sample."""

from typing import Any

from django import forms
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from newsjury_annotation.forms import SampleForm, StoryEditForm, StoryFilterForm
from newsjury_annotation.models import Lease, Member, Outcome, Role, Story, Vote
from newsjury_annotation.models.uploads import get_committed_filter
from newsjury_annotation.permissions import require_role
from newsjury_annotation.selectors import stories as selectors
from newsjury_annotation.selectors.adjudication import get_blind_queue, get_pending_blind_stories, has_external_outcome
from newsjury_annotation.services import exclusion, gold, rulings
from newsjury_annotation.services.projects import update_settings
from newsjury_annotation.services.story_edits import edit_story, set_stories_excluded
from newsjury_annotation.views.responses import get_page, get_post_data, handle_input_errors, redirect_with_success
from newsjury_ensemble.exceptions import InputError

_REVISION_FIELDS = {"headline", "text", "published_at", "symbol", "topics", "metadata", "numbers"}


@require_role(Role.ANALYST)
def list_stories(request: HttpRequest, member: Member) -> HttpResponse:
    """List the stories that match the filter, or exclude or include them all."""
    project, selection = member.project, Story.objects.none()
    form = StoryFilterForm(request.GET, project)
    if form.is_valid():
        with handle_input_errors(request, form):
            action = request.POST.get("action")
            if action in ("exclude", "include") and member.has_role(Role.ADMIN):
                message = set_stories_excluded(project, form.get_conditions(), excluded=action == "exclude")
                return redirect_with_success(request, project, message)
            selection = selectors.filter_stories(project, form.get_conditions())
    page = get_page(request, selection.select_related("gold").order_by("id"))
    story_ids = [story.pk for story in page]
    counted = Vote.objects.counted().filter(get_committed_filter(member.project), story__in=story_ids)
    vote_counts = dict(counted.values_list("story").annotate(Count("id")))
    skips = Lease.objects.filter(story__in=story_ids, state=Lease.State.SKIPPED)
    skip_counts = dict(skips.values_list("story").annotate(Count("id")))
    stories, hidden_states = Story.objects.for_project(project), selectors.HIDDEN_STATE_FILTERS
    context = {
        "form": form,
        "is_filtered": not form.errors and form.get_conditions().format_conditions(),
        "page": page,
        "rows": [(story, vote_counts.get(story.pk, 0), skip_counts.get(story.pk, 0)) for story in page],
        "omitted_counts": {name: stories.filter(condition).count() for name, condition in hidden_states.items()},
        "has_symbols": any(story.symbol for story in page),
        "has_times": any(story.published_at for story in page),
    }
    return render(request, "annotation/stories.html", context)


def _apply_story_action(member: Member, story: Story, data: Any) -> str | None:
    action, text_field = data.get("action"), forms.CharField(required=False, max_length=2000)
    if action in ("exclude", "include"):
        exclusion.review_story(story, excluded=action == "exclude", withdrawn_at=None)
        return f"{action.capitalize()}d the story {story.key}."
    if action == "keep":
        exclusion.review_story(story, excluded=story.excluded)
        return f"Kept the story {story.key} as it is."
    try:
        symbol, reason = text_field.clean(data.get("symbol"))[:255], text_field.clean(data.get("reason"))
    except forms.ValidationError as error:
        raise InputError(error.messages[0]) from None
    if action == "company":
        edit_story(story, symbol=symbol)
        exclusion.review_story(story, excluded=story.excluded)
        return f"The story {story.key} is now about {symbol or 'no company'}."
    if action in ("gold", "practice"):
        return gold.mark_as_gold(story, data.get("label", ""), reason, practice=action == "practice")
    if action == "ordinary":
        return gold.unmark_gold(story)
    if "rule" in data:
        return rulings.describe_ruling(rulings.record_ruling(story, data["rule"], member.voter))
    return None


@require_role(Role.ANALYST)
def show_story(request: HttpRequest, member: Member, pk: int) -> HttpResponse:
    """Show the story `pk`, or apply an admin's edit, ruling or other action to it."""
    project = member.project
    story = get_object_or_404(Story.objects.for_project(project), pk=pk)
    edit_form = StoryEditForm(get_post_data(request, "edit") if member.has_role(Role.ADMIN) else None, story)
    if edit_form.is_valid():
        with handle_input_errors(request, edit_form):
            return redirect_with_success(request, project, edit_story(story, **edit_form.cleaned_data))
    elif request.method == "POST" and member.has_role(Role.ADMIN):
        with handle_input_errors(request):
            if message := _apply_story_action(member, story, request.POST):
                queue = request.GET.get("queue")
                next_route = ("next-ruling", project.slug, queue) if queue in ("blind", "disputed") else ()
                return redirect_with_success(request, project, message, *next_route)
    votes = story.votes.filter(get_committed_filter(project)).order_by("id")
    displayed_fields = _REVISION_FIELDS - {"metadata"} if project.settings.sealed else _REVISION_FIELDS
    earlier_votes = selectors.get_earlier_versions(project).filter(vote_id__in=votes.values("pk"))
    revisions = [
        (revision, previous)
        for revision in story.revisions.select_related("upload").order_by("-id")
        if (previous := [pair for pair in revision.previous.items() if pair[0] in displayed_fields])
    ]
    context = {
        "story": story,
        "metadata": [pair for pair in selectors.drop_sealed_metadata(project, story.metadata or {}).items() if pair[1]],
        "edit_form": edit_form,
        "revisions": revisions,
        "earlier_votes": earlier_votes.order_by("id"),
        "is_blind_pending": get_pending_blind_stories(project).filter(pk=pk).exists(),
        "can_rule_blind": get_blind_queue(project, member.voter).filter(pk=pk).exists(),
        "votes": selectors.mark_earlier_text(votes.select_related("voter", "group", "guideline")),
        "skips": story.leases.filter(state=Lease.State.SKIPPED).select_related("voter"),
        "ruling": story.outcomes.filter(source__in=[Outcome.Source.RULING, Outcome.Source.BLIND]).order_by("id").last(),
        "rulings": story.outcomes.filter(upload=None).order_by("id"),
        "has_outcome": has_external_outcome(story),
    }
    return render(request, "annotation/story.html", context)


@require_role(Role.ADMIN)
def manage_sample(request: HttpRequest, member: Member) -> HttpResponse:
    """Show, extend or discard the labelling sample."""
    from newsjury_annotation.services import sampling

    project = member.project
    if get_post_data(request, "everything"):
        sampling.clear_sample(project)
        return redirect_with_success(request, project, "Every story is on offer again.")
    scorable_counts: dict[str, int] = {}
    if story_count := (stories := Story.objects.for_project(project).included()).count():
        with handle_input_errors(request):
            scorable_counts = sampling.count_scorable_stories(project)
    initial = {"target": sampling.ANY_TARGET, "sample_only": project.settings.sample_only}
    form = SampleForm(get_post_data(request, "draw"), initial=initial)
    choices = [(sampling.ANY_TARGET, "any target"), *((name, name) for name in scorable_counts)]
    form.fields["target"].choices = [*choices, ("", "(draw from all stories)")]  # type: ignore[attr-defined]
    if form.is_valid():
        with handle_input_errors(request, form):
            data = form.cleaned_data
            drawn_count = sampling.draw_sample(project, data["size"], data["target"] or None, repeats=data["repeats"])
            update_settings(project, sample_only=data["sample_only"])
            message = f"Drew {drawn_count:,} stories. Only sampled stories are on offer."
            return redirect_with_success(request, project, message)
    context = {
        "form": form,
        "scorable": scorable_counts if any(scorable_counts.values()) else {},
        "story_count": story_count,
        "sampled_count": stories.filter(sampled=True).count() if project.sampled else 0,
    }
    return render(request, "annotation/sample.html", context)
