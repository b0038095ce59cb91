"""Views for reviewing annotators' work: agreement, the blind sample, disputed stories and skips."""

from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from newsjury_annotation.forms import BlindSampleForm
from newsjury_annotation.models import Lease, Member, Role, Story
from newsjury_annotation.permissions import require_role
from newsjury_annotation.records import to_records
from newsjury_annotation.selectors import adjudication
from newsjury_annotation.services import exclusion, rulings
from newsjury_annotation.views.responses import get_page, get_post_data, redirect_with_success

MAX_LISTED_STORIES = 10


@require_role(Role.ANALYST)
def show_agreement(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the agreement statistics, or exclude the submitted voters."""
    from newsjury_annotation.selectors.agreement import Agreement

    project = member.project
    if get_post_data(request, "exclude") and member.has_role(Role.ADMIN):
        # Exclude the voters that the page listed, even if the set of weak voters has changed since.
        selected_ids = set(request.POST.get("voters", "").split())
        voters = [voter for voter in project.voters.filter(excluded=False) if str(voter.pk) in selected_ids]
        vote_count = exclusion.exclude_voters(project, voters)
        return redirect_with_success(request, project, f"Excluded {vote_count:,} votes by {len(voters):,} voters.")
    agreement = Agreement.for_project(project)
    voters_table, by_outcomes = agreement.score_people()
    context = {
        "page": get_page(request, to_records(voters_table), 15),
        "weak": voters_table["pk"][voters_table["weak"]].tolist(),
        "by_outcomes": by_outcomes,
        "excluded": project.voters.filter(excluded=True).count(),
        "alphas": [row for row in to_records(agreement.compute_alphas()) if row["alpha"] is not None],
        "programs": to_records(agreement.score_programs()),
        "pairs": to_records(agreement.compute_kappas()),
    }
    return render(request, "annotation/agreement.html", context)


@require_role(Role.ADMIN)
def show_review(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the three queues, or draw a blind sample."""
    project, form = member.project, BlindSampleForm(get_post_data(request))
    if form.is_valid():
        drawn_count = rulings.draw_blind_sample(project, form.cleaned_data["size"])
        return redirect_with_success(request, project, f"Drew {drawn_count:,} stories for blind rulings.")
    disputed_ids = adjudication.get_disputed_story_ids(project)
    stories = Story.objects.in_bulk(disputed_ids[:MAX_LISTED_STORIES])
    skips = Lease.objects.filter(voter__project=project, state=Lease.State.SKIPPED, reviewed=False)
    skip_counts = skips.values_list("story", "reason").annotate(count=Count("id"))
    most_skipped = list(skip_counts.order_by("-count", "story")[:MAX_LISTED_STORIES])
    skipped = Story.objects.in_bulk([story_id for story_id, _, _ in most_skipped])
    blind_count = adjudication.get_blind_queue(project, member.voter).count()
    context = {
        "form": form,
        "blind_count": blind_count,
        "exposed_count": adjudication.get_pending_blind_stories(project).count() - blind_count,
        "disputed_count": len(disputed_ids),
        "disputed": [stories[pk] for pk in disputed_ids[:MAX_LISTED_STORIES]],
        "skipped_count": skips.values("story").distinct().count(),
        "skipped": [(skipped[story_id], Lease.Reason(reason).label, count) for story_id, reason, count in most_skipped],
    }
    return render(request, "annotation/review.html", context)


@require_role(Role.ADMIN)
def open_next_ruling(request: HttpRequest, member: Member, queue: str) -> HttpResponse:
    """Redirect to the first story in `queue`."""
    project = member.project
    blind_ids = adjudication.get_blind_queue(project, member.voter).values_list("id", flat=True)
    for pk in (blind_ids if queue == "blind" else adjudication.get_disputed_story_ids(project))[:1]:
        return redirect(f"{reverse('story', args=[project.slug, pk])}?queue={queue}")
    messages.info(request, "No story is left in that queue.")
    return redirect("review", project.slug)
