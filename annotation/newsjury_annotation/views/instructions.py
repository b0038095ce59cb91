"""Views for the question, guidelines, gold stories and quality checks."""

from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from newsjury_annotation.forms import GoldForm, GuidelinesForm, QualityChecksForm, QuestionForm
from newsjury_annotation.models import Batch, Gold, Member, Role, Vote
from newsjury_annotation.permissions import require_role
from newsjury_annotation.selectors import assignment
from newsjury_annotation.services import exclusion
from newsjury_annotation.services.gold import create_gold_story
from newsjury_annotation.services.projects import save_guidelines
from newsjury_annotation.views.responses import get_page, get_post_data, handle_input_errors, redirect_with_success


@require_role(Role.ADMIN)
def edit_instructions(request: HttpRequest, member: Member) -> HttpResponse:
    """Edit the question and guidelines, or mark a version's votes as a pilot and restore them."""
    project = member.project
    question_form = QuestionForm(get_post_data(request, "asking"), instance=project)
    form = GuidelinesForm(get_post_data(request, "guidelines"), initial={"text": project.guidelines.all()[0].text})
    if question_form.is_valid():
        question_form.save()
        return redirect_with_success(request, project, "Saved what annotators are asked.")
    if form.is_valid():
        guideline = save_guidelines(project, form.cleaned_data["text"])
        return redirect_with_success(request, project, f"The guidelines are at version {guideline.version}.")
    if (version := request.POST.get("version", "")).isdecimal():
        guideline = get_object_or_404(project.guidelines, version=version)
        if request.POST.get("action") == "aside":
            count = exclusion.mark_as_pilot(guideline)
            message = f"Set aside the {count:,} votes of version {version}. Their places are open."
        else:
            message = f"{exclusion.restore_pilot_votes(guideline):,} votes of version {version} count again."
        return redirect_with_success(request, project, message)
    batch_votes = Vote.objects.filter(batch__in=Batch.objects.filter(group__project=project), batch__isnull=False)
    vote_counts = dict(batch_votes.values_list("guideline").annotate(Count("id")))
    versions = [(guideline, vote_counts.get(guideline.pk, 0)) for guideline in project.guidelines.all()]
    context = {"question_form": question_form, "guidelines_form": form, "versions": versions}
    return render(request, "annotation/instructions.html", context)


@require_role(Role.ADMIN)
def manage_gold(request: HttpRequest, member: Member) -> HttpResponse:
    """List and create gold stories, and edit the quality checks."""
    project = member.project
    checks_form = QualityChecksForm(get_post_data(request, "checks"), instance=project)
    form = GoldForm(get_post_data(request, "write"))
    form.fields["label"].choices = [(label, label) for label in project.labels]  # type: ignore[attr-defined]
    if checks_form.is_valid():
        checks_form.save()
        return redirect_with_success(request, project, "Saved how annotators are checked.")
    if form.is_valid():
        with handle_input_errors(request, form):
            story = create_gold_story(project, **form.cleaned_data)
            kind = "practice" if story.gold.practice else "gold"
            return redirect_with_success(request, project, f"Added the {kind} story {story.key}.")
    page = get_page(request, Gold.objects.filter(story__project=project).select_related("story").order_by("-story"))
    size = project.entry_test
    if size > (count := assignment.count_entry_test_stories(project)):
        messages.warning(request, f"The entry test has only {count} stories that a newcomer can be shown. Add more.")
    elif size and project.gold_percent and assignment.count_gold_stories(project) - size < assignment.MIN_GOLD_ANSWERS:
        text = f"Checking batches takes {assignment.MIN_GOLD_ANSWERS} gold stories beyond the entry test's {size}. "
        messages.warning(request, f"{text}Add more. Until then the test has {assignment.get_entry_test_size(project)}.")
    is_time_ordered = assignment.requires_time_order(project)
    context = {"checks_form": checks_form, "form": form, "page": page, "is_time_ordered": is_time_ordered}
    return render(request, "annotation/gold.html", context)
