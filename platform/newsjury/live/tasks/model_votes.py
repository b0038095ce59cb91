"""The job that stores the text models' votes on open stories."""

import pandas as pd
from django.utils import timezone

from newsjury.forecasting.services import get_current_models, load_feature_prices
from newsjury.jobs.attempt import Attempt
from newsjury.live.models import ForecastEntry, ModelVotes
from newsjury.live.selectors.changes import get_open_stories
from newsjury_annotation.db import write_transaction
from newsjury_annotation.models import Project, Story
from newsjury_annotation.selectors.evidence import load_stories
from newsjury_ensemble.learners.trained import TrainedModels

CHUNK_SIZE = 200


def store_model_votes(attempt: Attempt) -> str:
    """Vote on open stories, earliest deadline first. With none, load the models for the next story."""
    project, count = attempt.project, 0
    training, models = get_current_models(project) or (None, None)
    unvoted = get_open_stories(project, timezone.now()).filter(model_votes=None).order_by("decision_at", "id")
    if story_ids := list(unvoted.values_list("id", flat=True)[:CHUNK_SIZE]):
        stories = load_stories(project, Story.objects.filter(pk__in=story_ids))
        entries_by_story = _predict_entries(project, models, stories)
        with write_transaction():
            fields = {"training": training and training.pk, "voted_at": timezone.now()}
            rows = [ModelVotes(story_id=pk, entries=entries, **fields) for pk, entries in entries_by_story.items()]
            count = len(ModelVotes.objects.bulk_create(rows, ignore_conflicts=True))
    elif len(sample := load_stories(project, Story.objects.filter(pk__in=_get_latest_story_ids(project)))):
        _predict_entries(project, models, sample)
    return f"The models voted on {count:,} stories."


def _get_latest_story_ids(project: Project) -> list[int]:
    return list(Story.objects.for_project(project).order_by("-id").values_list("id", flat=True)[:1])


def _predict_entries(
    project: Project, models: TrainedModels | None, stories: pd.DataFrame
) -> dict[int, dict[str, list[ForecastEntry]]]:
    entries_by_story: dict[int, dict[str, list[ForecastEntry]]] = {pk: {} for pk in stories["pk"].tolist()}
    if models is None or not models.voters:
        return entries_by_story
    # An outcome's `known_at` may be in the future. Models that learned it must not vote on stories decided before then.
    is_out_of_sample = (~(stories["decision_at"] <= (models.known_until or pd.NaT))).to_numpy()
    for target, forecasts in models.predict_forecasts(stories, load_feature_prices(project, models, stories)).items():
        for forecast in forecasts:
            labels, rows = models.voters[target, forecast.voter].mapping.labels, forecast.is_answered & is_out_of_sample
            columns = stories["pk"][rows].tolist(), forecast.labels[rows], forecast.probabilities[rows].tolist()
            for pk, label, probabilities in zip(*columns, strict=True):
                by_label = dict(zip(labels, probabilities, strict=True))
                entry = ForecastEntry(forecast.voter, "model", labels[label], by_label, 0, False)
                entries_by_story[pk].setdefault(target, []).append(entry)
    return entries_by_story
