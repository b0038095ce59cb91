"""The pages of final labels, the alternative annotator test, each training's models, and model selection."""

from collections.abc import Container
from typing import Any, NamedTuple

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from newsjury.forecasting import forms
from newsjury.forecasting.models import Training
from newsjury.forecasting.selectors.trainings import exposes_sealed_period, get_changes_since, get_current_training
from newsjury.jobs.services import enqueue_job
from newsjury_annotation.models import Member, Project, Role, Story
from newsjury_annotation.permissions import require_role
from newsjury_annotation.records import to_records
from newsjury_annotation.selectors.adjudication import get_pending_blind_stories
from newsjury_annotation.services.exposure import record_story_exposure
from newsjury_annotation.services.projects import configure_project
from newsjury_annotation.views.responses import get_page, get_post_data, handle_input_errors, report_success
from newsjury_ensemble.settings.models import ModelSettings


@require_role(Role.ANALYST)
def show_final_labels(request: HttpRequest, member: Member) -> HttpResponse:
    """List the final labels, least confident first. Stories that await a blind ruling are counted, not listed."""
    from newsjury.forecasting.final_labels import get_main_labels, load_labels

    project = member.project
    labels = get_main_labels(load_labels(project))
    form = forms.LabelFilterForm(request, sorted(labels["label"].unique()))
    listed = labels[~labels["story"].isin(list(get_pending_blind_stories(project).values_list("key", flat=True)))]
    for column, value in form.cleaned_data.items() if form.is_valid() else ():
        listed = listed[listed[column] == value] if value else listed
    listed = listed.sort_values("confidence", kind="stable", na_position="first")
    page = get_page(request, range(len(listed)))
    rows = to_records(listed.iloc[list(page)])
    listed_stories = Story.objects.for_project(project).filter(key__in=[row["story"] for row in rows])
    stories, source_names = {story.key: story for story in listed_stories}, forms.SOURCE_NAMES
    record_story_exposure(member.voter_id, [story.pk for story in stories.values()])
    source_counts = labels["source"].value_counts()
    inferred = labels["confidence"][labels["source"].isin(["votes", "models"])].astype(float)
    context = {
        "form": form,
        "page": page,
        "rows": [(stories[row["story"]], source_names[row["source"]], row) for row in rows if row["story"] in stories],
        "labelled_count": labels["story"].nunique(),
        "story_count": Story.objects.for_project(project).included().count(),
        "sources": [(name, source_counts[source]) for source, name in source_names.items() if source in source_counts],
        "mean_confidence": inferred.mean() if inferred.notna().any() else None,
        "unchecked_count": int(inferred.isna().sum()),
        "has_targets": labels["target"].nunique() > 1,
        "training": get_current_training(project),
    }
    return render(request, "forecasting/final_labels.html", context)


@require_role(Role.ANALYST)
def show_alt_test(request: HttpRequest, member: Member) -> HttpResponse:
    """Show whether each program and text model may replace people, with the best first."""
    from newsjury.forecasting.selectors.alt_test import get_alt_test_results
    from newsjury_ensemble.scoring.alt_test_text import describe_result, write_methods_paragraph

    form, results = forms.EpsilonForm(request.GET), []
    if form.is_valid():
        with handle_input_errors(request, form):
            results = get_alt_test_results(member.project, form.cleaned_data["epsilon"])
    rows = [
        {
            "result": result,
            "verdict": describe_result(result),
            "paragraph": write_methods_paragraph(result),
            "people": to_records(result.people.sort_values("story_count", ascending=False, kind="stable").head(50)),
        }
        for result in results
    ]
    return render(request, "forecasting/alt_test.html", {"form": form, "rows": rows})


class ModelVersion(NamedTuple):
    """A training as the Models page presents it."""

    training: Training
    is_sealed: bool
    """Whether its scores cover days that were sealed after it ran."""
    changed_settings: dict[str, str]
    """The settings that differ from the previous version."""

    @property
    def best_score(self) -> dict[str, Any] | None:
        scored = [] if self.is_sealed else [row for row in self.training.scores if row["mcc_low"] is not None]
        return max(scored, key=lambda row: (row["skill"] == "yes", row["mcc_low"]), default=None)

    @property
    def score_grid(self) -> list[tuple[str, list[dict[str, Any] | None]]]:
        """Each model, with its scores on each target."""
        scores = {} if self.is_sealed else {(row["voter"], row["target"]): row for row in self.training.scores}
        voters = sorted({voter for voter, _ in scores})
        return [(voter, [scores.get((voter, target)) for target in self.training.targets]) for voter in voters]

    @property
    def has_undefined_mcc(self) -> bool:
        return any(row["n"] and row["mcc"] is None for row in self.training.scores)

    @property
    def model_settings(self) -> dict[str, str]:
        """The models' settings, with the preset filled in."""
        values = {name: value for name, value in self.training.settings.items() if name in ModelSettings.model_fields}
        return _format_settings(ModelSettings(**values).with_preset().model_dump())

    @property
    def other_settings(self) -> dict[str, str]:
        return _format_settings(self.training.settings, exclude=ModelSettings.model_fields)


def _format_settings(settings: dict[str, Any], exclude: Container[str] = ()) -> dict[str, str]:
    return {name: _format_setting(value) for name, value in settings.items() if name not in exclude}


def _format_setting(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    text = ", ".join(value) if isinstance(value, list | tuple) else "" if value is None else str(value)
    return text.replace("+", " + ") or "none"


def _build_versions(project: Project, trainings: list[Training]) -> list[ModelVersion]:
    previous_trainings = project.trainings.filter(number__in=[training.number - 1 for training in trainings])
    settings_by_number, versions = dict(previous_trainings.values_list("number", "settings")), []
    for training in trainings:
        previous = settings_by_number.get(training.number - 1, training.settings)
        changes = {name: value for name, value in training.settings.items() if previous.get(name, value) != value}
        changed = _format_settings(changes, exclude={"unsealings"})
        versions.append(ModelVersion(training, exposes_sealed_period(project, training), changed))
    return versions


def _get_requested_training(request: HttpRequest, project: Project) -> Training | None:
    if (number := request.GET.get("version")) is None:
        return get_current_training(project) or project.trainings.first()
    if number.isdecimal() and len(number) < 10 and (training := project.trainings.filter(number=number).first()):
        return training
    raise Http404


@require_role(Role.ANALYST)
def show_models(request: HttpRequest, member: Member) -> HttpResponse:
    """Show one version of the models, and a page of all versions."""
    project = member.project
    page = get_page(request, project.trainings.order_by("-number"), 15)
    training, current = _get_requested_training(request, project), get_current_training(project)
    context = {
        "page": page,
        "versions": _build_versions(project, list(page)),
        "version": training and _build_versions(project, [training])[0],
        "current": current,
        "changes": get_changes_since(project, current) if current else [],
        "jobs": project.jobs.filter(finished_at=None, kind__in=["train", "study"])[:2],
        "form": forms.TextPredictionForm(),
    }
    return render(request, "forecasting/models.html", context)


@require_role(Role.ADMIN)
def select_models(request: HttpRequest, member: Member) -> HttpResponse:
    """Change the learners and features, from the form or from a preset button."""
    project = member.project
    preset = forms.SETTINGS_PRESETS.get(request.POST.get("action", ""))
    form = forms.ModelSelectionForm(None if preset else get_post_data(request), project.settings)
    if preset or form.is_valid():
        with handle_input_errors(request):
            report_success(request, project, configure_project(project, preset or form.get_changed_settings()))
            if get_post_data(request, "retrain") or get_post_data(request, "paper"):
                enqueue_job("train", project)
            return redirect("leaderboard" if get_post_data(request, "paper") else "models", project.slug)
    return render(request, "forecasting/select_models.html", {"form": form})
