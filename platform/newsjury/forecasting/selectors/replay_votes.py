"""The text models' out-of-sample votes, as stored by the current training."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from newsjury.forecasting import artifacts
from newsjury.forecasting.models import Training
from newsjury.forecasting.selectors.trainings import get_current_training
from newsjury_annotation.models import Project, Story
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.target import NO_LABEL, Target
from newsjury_ensemble.predictions import Forecast


@lru_cache(maxsize=2)
def _read_model_votes(training: Training, storage_prefix: str, target: str) -> dict[str, pd.DataFrame]:
    table = artifacts.load_table(training, f"forecasts-{target}")
    rows = table[table["voter"].str.startswith("model:")].dropna(axis=1, how="all")
    groups = rows.groupby("voter", sort=False) if len(rows) else ()
    return {str(voter): voter_rows.set_index("story") for voter, voter_rows in groups}


def _get_model_votes(project: Project, target: str) -> dict[str, pd.DataFrame]:
    training = get_current_training(project)
    if training is None or target not in training.targets:
        return {}
    return _read_model_votes(training, training.storage_prefix, target)


def get_model_entries(project: Project, target: str, stories: list[Story]) -> dict[int, list[Any]]:
    """Return the models' votes on `stories` for `target` by story id, in the format of the ledger's entries."""
    pks, entries = {story.key: story.pk for story in stories}, dict[int, list[Any]]()
    for voter, rows in _get_model_votes(project, target).items():
        rows = rows.reindex(list(pks)).dropna(subset="label")
        probabilities = rows.filter(regex="^p_").rename(columns=lambda name: name.removeprefix("p_")).to_dict("records")
        for key, label, values in zip(rows.index, rows["label"], probabilities, strict=True):
            entries.setdefault(pks[key], []).append([voter, "model", label, values, 0, False])
    return entries


def load_model_forecasts(project: Project, evidence: Evidence, target: Target) -> list[Forecast]:
    """Return the models' forecasts for `target` in the order of `evidence`. They abstain on newer stories."""
    forecasts = []
    for voter, rows in _get_model_votes(project, target.name).items():
        rows = rows.reindex(index=evidence.stories["id"], columns=["label", *(f"p_{name}" for name in target.labels)])
        labels = pd.Index(target.labels).get_indexer(pd.Index(rows.pop("label")))
        probabilities = rows.to_numpy(np.float64)
        labels[np.isnan(probabilities).any(axis=1)] = NO_LABEL
        forecasts.append(Forecast(voter, "model", probabilities, labels, np.zeros(len(rows), np.int64)))
    return forecasts
