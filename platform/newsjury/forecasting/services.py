"""Storing and loading a training's pickled models, and predicting on new text with its final models."""

import io
from contextlib import suppress
from functools import lru_cache
from typing import TypeVar

import pandas as pd
from django.core.files.storage import default_storage
from django.utils import timezone

from newsjury.forecasting import artifacts
from newsjury.forecasting.models import Training
from newsjury.forecasting.selectors.trainings import get_current_training, require_training
from newsjury_annotation.models import Project
from newsjury_annotation.selectors import dataframes
from newsjury_ensemble.durations import get_decision_time
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.learners.fit_cache import FitCache
from newsjury_ensemble.learners.persistence import StaleModels, VersionedPickleMixin
from newsjury_ensemble.learners.trained import TrainedModels

Pickled = TypeVar("Pickled", bound=VersionedPickleMixin)
PRICE_LOOKBACK = pd.Timedelta(days=45)
"""The `returns` family looks back 20 closes."""
STALE_MODELS_MESSAGE = "The models predate an upgrade, so they are being trained again. Retry when that is done."


def save_pickle(training: Training, artifact: VersionedPickleMixin) -> None:
    """Store `artifact` with `training`, under its `FILE_NAME`."""
    artifact.save(file := io.BytesIO())
    artifacts.save_file(training, artifact.FILE_NAME, file.getvalue())


def load_pickle(storage_prefix: str, artifact_class: type[Pickled]) -> Pickled:
    """Return the `artifact_class` stored under `storage_prefix`. Raise `StaleModels` if it is missing or outdated."""
    try:
        with default_storage.open(f"{storage_prefix}/{artifact_class.FILE_NAME}") as file:
            return artifact_class.load(io.BytesIO(file.read()))
    except FileNotFoundError:
        raise StaleModels("This version's models are no longer kept.") from None


def load_fit_cache(project: Project) -> FitCache | None:
    """Return the fit cache of the current training of `project`, or None if it is missing or stale."""
    with suppress(StaleModels):
        if training := get_current_training(project):
            return load_pickle(training.storage_prefix, FitCache)
    return None


def get_current_models(project: Project) -> tuple[Training, TrainedModels] | None:
    """Return the current training of `project` and its final models, or None. Stale models enqueue a retraining."""
    training = get_current_training(project)
    models = training and _load_final_models(training.storage_prefix, project)
    return (training, models) if training and models else None


@lru_cache(maxsize=8)
def _load_final_models(storage_prefix: str, project: Project) -> TrainedModels | None:
    try:
        return load_pickle(storage_prefix, TrainedModels)
    except StaleModels:
        artifacts.enqueue_retraining(project)
        return None


def require_unsealed(project: Project) -> None:
    """Raise `InputError` while `project` has a sealed period, since its final models were fitted on that period."""
    if project.settings.sealed:
        raise InputError("The final models have learned from the sealed test period. Unseal it to use them.")


def require_final_models(project: Project) -> tuple[Training, TrainedModels]:
    """Return the current training of `project` and its models. Raise `InputError` if sealed, untrained or stale."""
    require_unsealed(project)
    require_training(project)
    if (current := get_current_models(project)) is None:
        raise InputError(STALE_MODELS_MESSAGE)
    return current


def build_story_table(texts: list[str], symbol: str = "") -> pd.DataFrame:
    """Return `texts` about `symbol` as a validated stories table whose decision time is now."""
    now = pd.Timestamp(timezone.now()).as_unit("us")
    return pd.DataFrame({"text": texts}, dtype="str").assign(symbol=symbol.upper(), decision_at=now, line=0)


def load_feature_prices(project: Project, models: TrainedModels, stories: pd.DataFrame) -> pd.DataFrame | None:
    """Return the prices that `models` need as features for `stories`, or None if they use no prices."""
    if "returns" not in models.settings.families:
        return None
    first_time = stories["decision_at" if "decision_at" in stories else "published_at"].min()
    window = [] if pd.isna(first_time) else [first_time - PRICE_LOOKBACK]
    return dataframes.load_prices(project, list(set(stories["symbol"])), *window).assign(line=0)


def predict_stories(project: Project, models: TrainedModels, stories: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return the votes of `models` on `stories`, and notes for the user."""
    if not models.voters:
        raise InputError(f"The latest training of {project.slug} left no model. Its notes on the Models page say why.")
    votes, notes = models.predict(stories, load_feature_prices(project, models, stories)), []
    if abstention_count := len(stories) - votes["story"].nunique():
        notes.append(f"The models abstain on stories without English text: {abstention_count:,} of {len(stories):,}.")
    if "published_at" in stories and models.known_until is not None:
        decision_at = get_decision_time(stories["published_at"], models.settings.delay)
        if count := int((decision_at <= models.known_until).sum()):
            notes.append(f"Stories decided before the training's data ended, whose votes are hindsight: {count:,}.")
    return votes, notes
