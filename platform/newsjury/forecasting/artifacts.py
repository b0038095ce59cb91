"""A training's files. They go through Django's storage, so that workers and the site need no shared disk."""

import io
import json
import secrets
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from django.core.files import File
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from newsjury.core.errors import DamagedResultsError
from newsjury.core.storage import delete_directory, iter_files, list_directory
from newsjury.forecasting.models import Training
from newsjury.forecasting.selectors.trainings import get_current_training
from newsjury.jobs.models import Job
from newsjury.jobs.services import enqueue_job
from newsjury_annotation.models import Project

if TYPE_CHECKING:
    import pandas as pd

# A request may still be reading the second newest training.
RETAINED_TRAINING_COUNT = 2
_SIZES_FILENAME = "sizes.json"


def save_file(training: Training, name: str, content: bytes) -> None:
    """Store `content` as the artifact `name` of `training`."""
    default_storage.save(training.get_path(name), ContentFile(content))


def load_file(training: Training, name: str) -> bytes:
    """Return the content of the artifact `name` of `training`."""
    with open_checked_file(training.get_path(name)) as file:
        return bytes(file.read())


def save_table(training: Training, name: str, table: "pd.DataFrame") -> None:
    """Store `table` as the Parquet artifact `name` of `training`."""
    save_file(training, f"{name}.parquet", table.to_parquet(index=False))


def load_table(training: Training, name: str, filters: list[tuple[str, str, Any]] | None = None) -> "pd.DataFrame":
    """Return the rows of the Parquet artifact `name` of `training` that match Arrow's `filters`."""
    import pandas as pd

    return pd.read_parquet(io.BytesIO(load_file(training, f"{name}.parquet")), filters=filters)


def save_file_sizes(training: Training) -> None:
    """Record the size of each artifact of `training`, so that truncation is detected. Call after the last is saved."""
    sizes = {path: default_storage.size(path) for path in iter_files(training.storage_prefix)}
    save_file(training, _SIZES_FILENAME, json.dumps(sizes).encode())


@lru_cache(maxsize=32)
def _load_file_sizes(storage_prefix: str) -> dict[str, int]:
    with default_storage.open(f"{storage_prefix}/{_SIZES_FILENAME}") as file:
        return dict(json.load(file))


def _has_expected_size(path: str, storage_prefix: str) -> bool:
    try:
        expected_size = _load_file_sizes(storage_prefix).get(path)
    except FileNotFoundError:
        # The training is not finished, or is from a version that recorded no sizes.
        return True
    except ValueError:
        return False
    return expected_size is None or expected_size == default_storage.size(path)


def open_checked_file(path: str) -> "File[Any]":
    """Open the artifact at `path`. If its size has changed, enqueue a retraining and raise `DamagedResultsError`."""
    storage_prefix = path.rpartition("/")[0]
    if _has_expected_size(path, storage_prefix):
        return default_storage.open(path)
    for training in Training.objects.filter(storage_prefix=storage_prefix):
        enqueue_retraining(training.project)
    raise DamagedResultsError("A file of these results is damaged. A retraining is queued: try again when it is done.")


def enqueue_retraining(project: Project) -> None:
    """Enqueue a training of `project`, unless one is queued or running."""
    if not project.jobs.filter(kind="train", finished_at=None).exists():
        enqueue_job("train", project)


def _get_trainings_prefix(project: Project) -> str:
    return f"projects/{project.pk}/trainings"


def build_storage_prefix(job: Job) -> str:
    """Return a unique prefix for the artifacts of `job`. It identifies the attempt until a `Training` row exists."""
    return f"{_get_trainings_prefix(job.project)}/{job.pk}-{job.attempts}-{secrets.token_hex(4)}"


def delete_old_artifacts(project: Project, retained_count: int = RETAINED_TRAINING_COUNT) -> None:
    """Delete the artifacts of failed attempts, and of all but the newest `retained_count` trainings of `project`."""
    # With the reads in this order, a training that is published concurrently is seen as running or as a row.
    prefixes, _ = list_directory(_get_trainings_prefix(project))
    running = project.jobs.filter(state=Job.State.RUNNING).values_list("id", "attempts")
    running_prefixes = tuple(f"{_get_trainings_prefix(project)}/{job_id}-{attempt}-" for job_id, attempt in running)
    rows = list(project.trainings.exclude(storage_prefix="").values_list("id", "storage_prefix"))
    Training.objects.filter(pk__in=[pk for pk, _ in rows[retained_count:]]).update(storage_prefix="")
    for prefix in set(prefixes) - {prefix for _, prefix in rows[:retained_count]}:
        if not prefix.startswith(running_prefixes):
            delete_directory(prefix)


def discard_results(project: Project) -> None:
    """Delete all stored results of `project`, and enqueue a retraining."""
    if get_current_training(project):
        delete_old_artifacts(project, retained_count=0)
        enqueue_job("train", project)
