"""A project's final labels, from its current votes and outcomes and the latest training's text models."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from django.core.files.storage import default_storage

from newsjury.forecasting import artifacts
from newsjury.forecasting.models import Training
from newsjury.forecasting.selectors.trainings import get_current_training
from newsjury_annotation.models import Project, Story
from newsjury_annotation.selectors import dataframes
from newsjury_annotation.selectors.evidence import load_evidence
from newsjury_annotation.selectors.labels import get_current_label
from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.final_labels import build_labels
from newsjury_ensemble.learners import ModelRun
from newsjury_ensemble.predictions import Forecast, argmax_rows

MODEL_VOTES_TABLE = "final-votes"
_STORY_FIELDS = ["id", "headline", "text", "published_at", "symbol", "topics"]
_INTERNAL_STORY_COLUMNS = ["pk", "sampled", "repeat_of", "roundup", "received_at", "label"]


def save_model_votes(training: Training, run: ModelRun) -> None:
    """Store the final probabilities of the text models of `run` with `training`, as one row per model and story."""
    ids, columns = run.evidence.stories["id"], [f"p_{label}" for label in run.evidence.settings.labels]
    tables = [
        pd.DataFrame(votes.probabilities, columns=columns).assign(story=ids, voter=votes.voter)
        for votes in run.final_votes
    ]
    if tables:
        artifacts.save_table(training, MODEL_VOTES_TABLE, pd.concat(tables).dropna())


def _load_model_votes(project: Project, evidence: Evidence) -> list[Forecast]:
    """Return the stored votes in the story order of `evidence`. Models abstain on stories newer than the training."""
    training, target = get_current_training(project), evidence.targets.get(LABEL_TARGET)
    if not (training and target and default_storage.exists(training.get_path(f"{MODEL_VOTES_TABLE}.parquet"))):
        return []
    table = artifacts.load_table(training, MODEL_VOTES_TABLE).set_index("story")
    voters = table.pop("voter")
    # Labels may have been renamed, merged or added since the training.
    current_labels = [get_current_label(project, column.removeprefix("p_")) for column in table.columns]
    is_same_label = np.equal.outer(current_labels, target.labels)
    table = pd.DataFrame(table.to_numpy(np.float64) @ is_same_label, index=table.index)
    forecasts = []
    for voter, rows in table.groupby(voters):
        probabilities = rows.reindex(evidence.stories["id"]).to_numpy(np.float64)
        labels = argmax_rows(probabilities, target.positive_index)
        forecasts.append(Forecast(str(voter), "model", probabilities, labels, np.zeros_like(labels)))
    return forecasts


def load_labels(project: Project) -> pd.DataFrame:
    """Return the `labels` table of `project`. A live project's stories enter it when their voting closes."""
    stories = Story.objects.for_project(project).included()
    if not stories.exclude(decision_at__isnull=False, closed_story=None).exists():
        label_columns = (f"p_{label}" for label in project.labels)
        columns = ["story", "target", "label", "confidence", "source", *label_columns, "votes"]
        return pd.DataFrame(columns=columns, dtype="str")
    evidence = load_evidence(project)
    return build_labels(evidence, _load_model_votes(project, evidence))


def iter_labels(project: Project) -> Iterator[pd.DataFrame]:
    """Yield the `labels` table of `project`."""
    yield load_labels(project)


def get_main_labels(labels: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `labels` for the target `label`, or every row if the project has only returns."""
    is_label_target = labels["target"] == LABEL_TARGET
    return labels[is_label_target] if is_label_target.any() else labels


def iter_training_set(project: Project) -> Iterator[pd.DataFrame]:
    """Yield each story's columns with its final label. `outcome` repeats a label that is an outcome or a ruling."""
    labels = get_main_labels(load_labels(project))
    labels = labels.assign(outcome=labels["label"].where(labels["source"].isin(["outcome", "ruling"]), ""))
    first_columns = [*_STORY_FIELDS, "label", "confidence", "votes", "target", "outcome", "source"]
    for page in dataframes.iter_stories(project):
        stories = page.drop(columns=_INTERNAL_STORY_COLUMNS)
        rows = stories.merge(dataframes.filter_by_stories(stories, labels).rename(columns={"story": "id"}), on="id")
        columns = [*first_columns, *rows.columns.difference(first_columns, sort=False)]
        yield dataframes.rename_metadata_columns(rows[columns])
