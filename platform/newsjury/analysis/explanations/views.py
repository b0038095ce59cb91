"""The pages that explain the jury's forecast on a story, and the text models' votes on a story or a typed text."""

from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone

from newsjury.analysis.explanations.selectors import get_live_model_votes
from newsjury.forecasting.forms import MAX_TEXT_LENGTH, TextPredictionForm
from newsjury.forecasting.models import JobResult, Training
from newsjury.forecasting.selectors.trainings import get_current_training
from newsjury.jobs.models import Job
from newsjury.jobs.services import enqueue_job
from newsjury.live.models import ClosedStory, ContributionRecord, Explanation, ForecastEntry
from newsjury.live.selectors import targets
from newsjury.live.selectors.changes import get_story_version
from newsjury.live.selectors.labels import translate_forecasts
from newsjury.live.selectors.outcomes import get_visible_outcomes, is_unscored
from newsjury.live.tasks.periodic import enqueue_once
from newsjury_annotation.models import Member, Project, Role, Story
from newsjury_annotation.permissions import require_role
from newsjury_annotation.selectors.adjudication import get_pending_blind_stories
from newsjury_annotation.selectors.sealing import is_story_sealed
from newsjury_annotation.views.responses import get_post_data
from newsjury_ensemble.targets import sort_targets

Context = dict[str, Any]
# In log-odds. The thresholds are absolute, so that a model without skill shows no strong effects.
_SHADE_THRESHOLDS = (0.05, 0.2, 0.6)


def _get_unavailable_reason(story: Story, training: Training | None, targets: list[str]) -> str:
    if training is None:
        return "The project has not been trained yet."
    if not targets:
        return "No model has voted on this story."
    if is_story_sealed(story):
        return "This story is in the sealed test period, from which the models that voted on it may have learned."
    if story.project.settings.sealed and training.settings["protocol"] in ("cv", "textbook"):
        return "These models have learned from the sealed test period, so their reasons wait until it is unsealed."
    return ""


@require_role(Role.ANALYST)
def explain_model_votes(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the explanation of the text models' votes on the story `id`."""
    project = member.project
    story = get_object_or_404(Story.objects.for_project(project), key=request.GET.get("id", "").replace("\0", ""))
    if story.blind and get_pending_blind_stories(project).filter(pk=story.pk).exists():
        return redirect("story", project.slug, story.pk)
    story.project, training = project, get_current_training(project)
    training_id, targets = (training.pk, training.targets) if training else (None, [])
    if story.decision_at:
        training_id, entries_by_target = get_live_model_votes(story)
        targets = list(entries_by_target)
    if (reason := _get_unavailable_reason(story, training, targets)) or training is None:
        return render(request, "analysis/model_explanation.html", {"story": story, "unavailable_reason": reason})
    # While a period is sealed, only the models that voted may be explained, so `sealed` is part of the job's key.
    arguments = {"story": story.pk, "training": training_id, "sealed": project.settings.sealed}
    return _render_job_result(request, training, "model-reasons", arguments, targets, {"story": story})


@require_role(Role.ANALYST)
def explain_text(request: HttpRequest, member: Member) -> HttpResponse:
    """Score and explain a typed text. The URL names the job that holds the text, which may be too long for a URL."""
    project, form = member.project, TextPredictionForm(get_post_data(request, "try"))
    training = get_current_training(project)
    if training is None or project.settings.sealed:
        return redirect("models", project.slug)
    if form.is_valid():
        job = enqueue_job("try-text", project, **form.cleaned_data, training=training.pk, target=training.targets[0])
        return redirect(f"{reverse('model-text', args=[project.slug])}?text={job.pk}")
    if form.is_bound:
        messages.error(request, f"Type a text of at most {MAX_TEXT_LENGTH:,} characters.")
        return redirect("models", project.slug)
    if not (job_id := request.GET.get("text", "")).isdecimal() or len(job_id) > 18:
        raise Http404
    stored_arguments = get_object_or_404(project.jobs, kind="try-text", pk=job_id).arguments
    arguments = {name: stored_arguments[name] for name in form.fields}
    context = {"text": arguments["text"], "form": TextPredictionForm(initial=arguments)}
    return _render_job_result(request, training, "try-text", arguments, training.targets, context)


def _render_job_result(
    request: HttpRequest, training: Training, kind: str, arguments: Context, targets: list[str], context: Context
) -> HttpResponse:
    """Render the result of the `kind` job with `arguments`, and enqueue that job if there is none."""
    project, requested_target = training.project, request.GET.get("target")
    target = requested_target if requested_target in targets else targets[0]
    arguments = {"training": training.pk, **arguments, "target": target}
    if get_post_data(request, "again"):
        enqueue_job(kind, project, **arguments)
        return redirect(request.get_full_path())
    job = next((job for job in project.jobs.filter(kind=kind) if job.arguments == arguments), None)
    job = job or enqueue_job(kind, project, **arguments)
    context |= {"job": job, "targets": targets, "target": target, "protocol": training.settings["protocol"]}
    if job.state == Job.State.DONE:
        context["result"] = result = JobResult.objects.get(job=job).content
        if votes := result["votes"]:
            selected_vote = next((vote for vote in votes if vote["voter"] == request.GET.get("voter")), votes[0])
            context["selected_vote"] = selected_vote
            for word in selected_vote["words"]:
                word["shade"] = sum(abs(word["effect"]) >= threshold for threshold in _SHADE_THRESHOLDS)
            context["top_words"] = sorted(selected_vote["words"], key=lambda word: -abs(word["effect"]))[:10]
    return render(request, "analysis/model_explanation.html", context)


@require_role(Role.ANALYST)
def explain_jury_forecast(request: HttpRequest, member: Member, pk: int) -> HttpResponse:
    """Show the jury's forecast on story `pk`, with each vote and its weight."""
    project, requested_target = member.project, request.GET.get("target", "")
    story = get_object_or_404(Story.objects.for_project(project), pk=pk, gold=None)
    context: Context = {"story": story, "sealed": is_story_sealed(story)}
    if story.excluded:
        context["excluded"] = True
    elif get_pending_blind_stories(project).filter(pk=pk).exists():
        context["blind"] = True
    elif closed_story := ClosedStory.objects.filter(story=story).first():
        context |= _build_ledger_context(project, story, closed_story, requested_target)
    elif story.decision_at is None:
        context |= _build_replay_context(project, story, requested_target)
    if (rows := context.get("contributions")) is not None:
        context["contributions"] = None if context["sealed"] else _resolve_voter_names(project, rows)
    return render(request, "analysis/jury_explanation.html", context)


def _build_ledger_context(project: Project, story: Story, closed_story: ClosedStory, requested_target: str) -> Context:
    from newsjury.live.selectors.missing_reasons import get_missing_forecast_reason, get_missing_outcome_reasons

    forecasts = {row.target: row for row in closed_story.forecasts.all()}
    active_targets = targets.get_current_targets(project)
    names = sort_targets([*active_targets, *(name for name, row in forecasts.items() if not row.is_provisional)])
    target = requested_target if requested_target in names else next(filter(forecasts.__contains__, names), names[0])
    context = {"closed_story": closed_story, "targets": names, "target": target}
    if (forecast := forecasts.get(target)) is None:
        return context | {"no_forecast_reason": get_missing_forecast_reason(story, target)}
    outcome = get_visible_outcomes(project, [story.pk]).get((story.pk, target))
    *other_entries, jury = translate_forecasts(project, target, forecast.entries)
    return context | {
        "jury": jury,
        "contributions": forecast.contributions,
        "other_entries": other_entries,
        "outcome_count": forecast.outcome_count,
        "outcome": outcome,
        "unscored": is_unscored(closed_story, outcome),
        "no_outcome_reason": None if outcome else get_missing_outcome_reasons(project, [story], target)[story.pk],
    }


def _build_replay_context(project: Project, story: Story, requested_target: str) -> Context:
    explanation = Explanation.objects.filter(story=story, version=get_story_version(story)).first()
    if explanation is None:
        return {"job": enqueue_once("explain", project, timezone.now(), story=story.pk)}
    contexts = {name: {"jury": ForecastEntry(*jury), "contributions": rows} for name, jury, rows in explanation.targets}
    target = requested_target if requested_target in contexts else next(iter(contexts))
    return {"targets": list(contexts), "target": target, **contexts[target]}


def _resolve_voter_names(project: Project, rows: list[list[Any]]) -> list[ContributionRecord]:
    records = [ContributionRecord(*row) for row in rows]
    voters = project.voters.filter(pk__in=[record.voter for record in records if record.voter.isdecimal()])
    names = {str(pk): name for pk, name in voters.values_list("id", "name")}
    return [record._replace(voter=names.get(record.voter, record.voter)) for record in records]
