import subprocess
import sys

import pandas as pd
import pytest

from newsjury.analysis import services
from newsjury.jobs.models import Job


def test_each_training_records_settings_counts_scores_and_duration(project):
    client = project.create_client()
    assert b"No models yet" in client.get(project.get_url("models/")).content
    project.run_training()
    client.post(
        project.get_url("models/choose/"), {"models": ["svm"], "features": ["bow", "lengths"], "action": "save"}
    )
    project.project.refresh_from_db()
    project.run_training()
    leaderboard = project.export_table("leaderboard").set_index("voter")
    project.run_training()
    _, second, first = client.get(project.get_url("models/")).context["versions"]
    assert second.changed_settings == {"models": "svm", "features": "bow + lengths", "panel": "off"}
    assert second.best_score["mcc"] == pytest.approx(float(leaderboard.loc["model:svm", "mcc"]))
    old = first.training
    assert (old.storage_prefix, old.story_count, old.outcome_count, str(old.first_story_at.date())) == (
        "",
        60,
        60,
        "2024-01-01",
    )
    assert old.duration_seconds > 0
    page = client.get(project.get_url("models/?version=1")).text
    assert "model:nb" in page and "Features: bow." in page
    assert [
        client.get(project.get_url(f"models/?version={invalid_number}")).status_code
        for invalid_number in (9, "x", "9" * 30)
    ] == [404] * 3


def test_model_selection_requires_admin_and_valid_choices(project):
    url, client = project.get_url("models/choose/"), project.create_client()
    assert project.create_client("ann", "analyst").post(url, {"features": ["bow"]}).status_code == 403
    assert "at least one" in client.post(url, {"models": ["lr"]}).text
    assert "first list some" in client.post(url, {"features": ["keywords"]}).text
    assert "valid choice" in client.post(url, {"features": ["tarot"]}).text
    client.post(url, {"features": ["bow"], "action": "retrain"})
    project.project.refresh_from_db()
    assert (project.project.settings.learners, Job.objects.get().kind) == ((), "train")
    assert "models = none" in project.project.audit_log.first().text
    project.run_training()
    assert "No model has been scored" in client.get(project.get_url("models/")).text
    client.post(url, {"action": "defaults"})
    project.project.refresh_from_db()
    assert (project.project.settings.features, len(project.project.settings.learners)) == ("default", 6)
    form_values = {name: field.value() for name, field in ((f.name, f) for f in client.get(url).context["form"])}
    assert "No setting changed" in client.post(url, form_values, follow=True).text


def test_scores_from_before_seal_are_hidden_until_unsealed(project):
    project.run_training()
    services.seal_period(project.project, "admin", "2024-02-20", None, None)
    project.run_training()
    client = project.create_client()
    response = client.get(project.get_url("models/?version=1"))
    new, old = response.context["versions"]
    assert (old.best_score, old.score_grid) == (None, [])
    assert "its scores are hidden" in response.text and "Try a text" not in response.text
    assert new.best_score["n"] == old.training.scores[0]["n"] - 10
    services.unseal_period(project.project, "admin")
    assert client.get(project.get_url("models/?version=1")).context["version"].score_grid


def test_constant_model_is_reported(make_project):
    project = make_project(labels="positive,negative", protocol="holdout")
    labels = ["negative" if index % 5 == 0 else "positive" for index in range(100)]
    project.import_table("stories", pd.DataFrame({"id": range(100), "text": "Acme holds its meeting", "label": labels}))
    project.run_training()
    page = project.create_client().get(project.get_url("models/")).text
    assert ">one label<" in page and "read this as no skill" in page
    assert "leaves their MCC blank (on label, model:lr)" in project.project.trainings.get().notes[0]


def test_url_configuration_imports_no_parser_or_learner():
    script = (
        "import sys; from newsjury import startup; startup.setup_django(); import newsjury.urls;"
        "print(*{'spacy', 'sklearn', 'onnxruntime'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"
