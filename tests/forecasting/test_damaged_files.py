import io

import pandas as pd
import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from newsjury.core.storage import iter_files
from newsjury.forecasting.selectors.trainings import require_training
from newsjury.forecasting.services import get_current_models
from newsjury.jobs.models import Job
from newsjury.jobs.services import run_job
from newsjury.transfer.exports import get_table
from newsjury_ensemble.learners.fit_cache import FitCache
from newsjury_ensemble.learners.persistence import StaleModels


def truncate_training_files(project, suffixes=""):
    for path in [path for path in iter_files(require_training(project).storage_prefix) if path.endswith(suffixes)]:
        with default_storage.open(path) as file:
            content = file.read()
        default_storage.delete(path)
        default_storage.save(path, ContentFile(content[: len(content) // 2]))


def test_truncated_training_files_are_replaced_by_retraining(project):
    project.run_training()
    expected = pd.concat(get_table(project.project, "forecasts"))
    truncate_training_files(project.project)
    assert get_current_models(project.project) is None
    job = Job.objects.get(state="queued", kind="train")
    run_job(job.pk)
    job.refresh_from_db()
    assert (job.state, job.error) == ("done", "")
    pd.testing.assert_frame_equal(pd.concat(get_table(project.project, "forecasts")), expected)
    assert get_current_models(project.project)[1].voters


def test_truncated_results_give_clear_error_and_queue_one_retraining(project):
    project.run_training()
    truncate_training_files(project.project, (".html", ".parquet"))
    client = project.create_client()
    for page in ("leaderboard/", "report.html", "voter/?name=jury", "export/forecasts.csv"):
        response = client.get(f"/p/news/{page}", follow=True)
        assert "results is damaged" in response.getvalue().decode(), page
    run_job(Job.objects.get(state="queued", kind="train").pk)
    assert client.get("/p/news/leaderboard/").status_code == 200


def test_every_truncation_and_payload_bit_flip_raises_stale_models():
    FitCache({"fit": {}}).save(file := io.BytesIO())
    content = file.getvalue()
    assert FitCache.load(io.BytesIO(content)).results == {"fit": {}}
    damaged_contents = [content[:size] for size in range(len(content))]
    damaged_contents += [content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :] for index in (-12, -30)]
    for damaged_content in damaged_contents:
        with pytest.raises(StaleModels, match="damaged"):
            FitCache.load(io.BytesIO(damaged_content))
