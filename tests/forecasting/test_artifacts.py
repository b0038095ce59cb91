import contextlib

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from newsjury.core.storage import list_directory
from newsjury.forecasting import artifacts
from newsjury.forecasting.services import get_current_models
from newsjury.jobs.attempt import Attempt
from newsjury.jobs.models import Job
from newsjury.jobs.services import run_job
from newsjury.training import tasks
from newsjury_ensemble.exceptions import InputError


def list_storage_prefixes(project):
    return set(list_directory(f"projects/{project.project.pk}/trainings")[0])


def create_partial_artifacts(project, state):
    storage_prefix = artifacts.build_storage_prefix(
        Job.objects.create(project=project.project, kind="study", state=state, attempts=1)
    )
    default_storage.save(f"{storage_prefix}/half.parquet", ContentFile(b"half"))
    return storage_prefix


def test_only_newest_and_running_trainings_keep_artifacts(project):
    failed_prefix, running_prefix = (
        create_partial_artifacts(project, "failed"),
        create_partial_artifacts(project, "running"),
    )
    for _ in range(3):
        project.run_training()
    rows = list(project.project.trainings.values_list("number", "storage_prefix"))
    assert [(number, bool(prefix)) for number, prefix in rows] == [(3, True), (2, True), (1, False)]
    assert list_storage_prefixes(project) == {rows[0][1], rows[1][1], running_prefix}
    assert failed_prefix not in list_storage_prefixes(project)


def test_failed_training_deletes_own_and_orphaned_artifacts(project, monkeypatch):
    create_partial_artifacts(project, "failed")
    monkeypatch.setattr(tasks, "render_results", lambda *_: 1 / 0)
    with pytest.raises(InputError, match="ZeroDivisionError"):
        project.run_training()
    assert (list_storage_prefixes(project), project.project.trainings.count()) == (set(), 0)


def test_unacknowledged_commit_keeps_artifacts(project, monkeypatch):
    original = Attempt.publish_results

    @contextlib.contextmanager
    def raise_after_commit(attempt, summary):
        with original(attempt, summary):
            yield
        raise ConnectionError

    monkeypatch.setattr(Attempt, "publish_results", raise_after_commit)
    project.run_training()
    assert get_current_models(project.project)[1].voters


def test_current_models_are_cached_per_training(project):
    assert get_current_models(project.project) is None
    project.run_training()
    first = get_current_models(project.project)[1]
    assert get_current_models(project.project)[1] is first
    project.run_training()
    version, second = get_current_models(project.project)
    assert (version.number, second is first) == (2, False)


def test_stale_models_enqueue_retraining(project, simulate_upgrade):
    project.run_training()
    simulate_upgrade()
    assert get_current_models(project.project) is get_current_models(project.project) is None
    run_job(Job.objects.get(state="queued", kind="train").pk)
    assert set(get_current_models(project.project)[1].voters) == {("label", "model:lr"), ("label", "model:nb")}
