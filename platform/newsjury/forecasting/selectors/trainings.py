"""Queries about trainings: the current one, whether a seal hides it, and what has changed since it ran."""

from django.db import connection

from newsjury.forecasting.models import Training
from newsjury_annotation.models import Project
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings import Settings

SEAL_SETTINGS = {"seal_from", "primary_target", "primary_voter", "unsealings"}
# Raw SQL: every results page runs this, and building three ORM queries took a third of its time.
_NEW_DATA_SQL = """
SELECT kind FROM (
    SELECT kind, touched_at FROM annotation_upload WHERE project_id = %(project)s AND done AND added + corrected > 0
    ORDER BY id DESC LIMIT 30
) AS imports WHERE touched_at > %(since)s
UNION SELECT 'votes' FROM (
    SELECT upload_id, voted_at FROM annotation_vote WHERE project_id = %(project)s ORDER BY id DESC LIMIT 1
) AS vote WHERE upload_id IS NULL AND voted_at > %(since)s
UNION SELECT 'outcomes' FROM (
    SELECT upload_id, arrived_at FROM annotation_outcome WHERE project_id = %(project)s ORDER BY id DESC LIMIT 1
) AS outcome WHERE upload_id IS NULL AND arrived_at > %(since)s
"""
# A training infers these settings when they are unset.
_INFERRED_SETTINGS = ("horizons", "labels", "mode")
_DEFAULT_SETTINGS = Settings().model_dump(mode="json")


def get_changes_since(project: Project, training: Training) -> list[str]:
    """Return what has changed in `project` since `training` read it, such as `votes` and `settings`.

    Reads only a few of the newest rows, so the cost is independent of the project's size.
    """
    since = connection.ops.adapt_datetimefield_value(training.started_at)
    with connection.cursor() as cursor:
        cursor.execute(_NEW_DATA_SQL, {"project": project.pk, "since": since})
        changes = {kind for (kind,) in cursor.fetchall()}
    if project.revised_at and project.revised_at > training.started_at:
        changes.add("changes to what is counted")
    settings = project.settings.model_dump(mode="json", exclude={"study", "labels"})
    # A setting that was added after the training had its default value then.
    previous = _DEFAULT_SETTINGS | training.settings
    if any(previous[name] != value for name, value in settings.items() if value or name not in _INFERRED_SETTINGS):
        changes.add("settings")
    return sorted(changes)


def get_current_training(project: Project) -> Training | None:
    """Return the training of `project` that read the newest data and still has its artifacts."""
    return project.trainings.exclude(storage_prefix="").first()


def require_training(project: Project) -> Training:
    """Return the current training of `project`, or raise `InputError`."""
    if training := get_current_training(project):
        return training
    raise InputError(f"{project.slug} has no results yet. Retrain it first: newsjury train {project.slug}")


def get_seal_settings(training: Training) -> Settings:
    """Return the seal settings under which `training` ran."""
    return Settings(**{name: training.settings[name] for name in SEAL_SETTINGS})


def exposes_sealed_period(project: Project, training: Training) -> bool:
    """Return whether the results of `training` cover days that `project` sealed after it began."""
    if not project.stored_settings.get("seal_from") or not project.settings.sealed:
        return False
    training_seal = get_seal_settings(training)
    return not training_seal.sealed or str(training_seal.seal_from) > project.stored_settings["seal_from"]


def get_visible_training(project: Project) -> Training | None:
    """Return the current training of `project`, unless its results expose a sealed period."""
    training = get_current_training(project)
    return None if training is None or exposes_sealed_period(project, training) else training
