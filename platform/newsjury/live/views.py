"""The ledger page: the latest forecasts of a live project."""

from collections import Counter
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from newsjury.jobs.models import Job
from newsjury.live.models import ClosedStory, Forecast, Ledger
from newsjury.live.selectors import targets
from newsjury.live.selectors.changes import get_ledger, get_open_stories
from newsjury.live.selectors.labels import translate_forecasts
from newsjury.live.selectors.outcomes import get_visible_outcomes, is_unscored
from newsjury_annotation.models import Member, Project, Role, Vote
from newsjury_annotation.permissions import require_role
from newsjury_annotation.selectors.adjudication import get_pending_blind_stories
from newsjury_annotation.services.exposure import record_story_exposure
from newsjury_annotation.views.responses import get_page, get_post_data, report_success
from newsjury_ensemble.durations import format_duration

PAGE_SIZE, UPCOMING_COUNT = 50, 5
MONITORED_JOB_KINDS = ("model-votes", "resolve", "relearn", "rescore", "route")


class RetrainingForm(forms.Form):
    """The number of new outcomes that starts a training."""

    retrain_after = forms.IntegerField(
        label="Retrain after this many new outcomes",
        min_value=0,
        max_value=10**9,
        help_text="A story has one outcome for each horizon. 0 turns this off.",
    )


@require_role(Role.ANALYST)
def show_ledger(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the latest forecasts and the open stories. An admin can set the retraining threshold."""
    project = member.project
    if not project.live:
        return redirect("routing", project.slug)
    ledger = get_ledger(project)
    form = RetrainingForm(get_post_data(request) if member.has_role(Role.ADMIN) else None, initial=vars(ledger))
    if form.is_valid():
        count = form.cleaned_data["retrain_after"]
        Ledger.objects.filter(pk=ledger.pk).update(retrain_after=count)
        schedule = f"after every {count:,} new outcomes" if count else "no longer by the number of outcomes"
        report_success(request, project, f"The project retrains {schedule}.")
        return redirect(request.path)
    target_names = targets.get_current_targets(project, ledger)
    target = request.GET["target"] if request.GET.get("target") in target_names else target_names[0]
    # Closed stories are numbered without gaps, so a page costs the same at any length of history.
    page = get_page(request, range(ledger.closed_count, 0, -1), PAGE_SIZE)
    closed_stories = project.closed_stories.filter(number__in=list(page)).select_related("story").defer("votes")
    finished_jobs = (project.jobs.filter(kind=kind).exclude(finished_at=None).first() for kind in MONITORED_JOB_KINDS)
    open_stories = get_open_stories(project, timezone.now())
    upcoming = list(open_stories.order_by("decision_at", "id")[:UPCOMING_COUNT])
    vote_counts = Counter(Vote.objects.counted().filter(story__in=upcoming).values_list("story", flat=True))
    rows = _build_rows(project, list(closed_stories.order_by("-number")), target)
    context = {
        "form": form,
        "ledger": ledger,
        "delay": format_duration(project.settings.delay),
        "failures": [job for job in finished_jobs if job and job.state == Job.State.FAILED],
        "open_count": open_stories.count(),
        "upcoming": [(story, vote_counts[story.pk]) for story in upcoming],
        "targets": target_names,
        "target": target,
        "page": page,
        "rows": rows,
    }
    record_story_exposure(member.voter_id, [row["closed_story"].story_id for row in rows if not row["blind"]])
    return render(request, "live/ledger.html", context)


def _build_rows(project: Project, closed_stories: list[ClosedStory], target: str) -> list[dict[str, Any]]:
    if not closed_stories:
        return []
    from newsjury.live.selectors.missing_reasons import get_missing_forecast_reason, get_missing_outcome_reasons

    story_ids = [closed_story.story_id for closed_story in closed_stories]
    forecasts = Forecast.objects.filter(closed_story__in=closed_stories, target=target).defer("contributions")
    entries = {row.closed_story_id: translate_forecasts(project, target, [row.jury])[0] for row in forecasts}
    outcomes = get_visible_outcomes(project, story_ids)
    blind_ids = set(get_pending_blind_stories(project).filter(pk__in=story_ids).values_list("id", flat=True))
    unresolved = [row.story for row in closed_stories if (row.story_id, target) not in outcomes]
    reasons, rows = get_missing_outcome_reasons(project, unresolved, target), []
    for closed_story in closed_stories:
        story, outcome = closed_story.story, outcomes.get((closed_story.story_id, target))
        row: dict[str, Any] = {"closed_story": closed_story, "blind": story.pk in blind_ids}
        if not row["blind"]:
            row["jury"], row["no_forecast"] = entries.get(closed_story.pk), get_missing_forecast_reason(story, target)
            row["outcome"], row["no_outcome"] = outcome, reasons.get(story.pk)
            row["unscored"] = is_unscored(closed_story, outcome)
        rows.append(row)
    return rows
