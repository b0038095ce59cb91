import sys
from importlib.util import find_spec
from io import BytesIO

import pandas as pd
import pytest

from newsjury_ensemble.learners import vote_models
from newsjury_ensemble.learners.trained import TrainedModels

CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
STORIES = pd.DataFrame(
    {"text": f"{name} reports {word} {what}", "label": label}
    for name in ("Acme", "Borea", "Corda", "Dynex", "Elka")
    for what in ("results", "sales", "earnings")
    for word, label in (("wonderful", "positive"), ("terrible", "non-positive"))
)


def require_torch(test):
    return pytest.mark.download(pytest.mark.skipif(not find_spec("torch"), reason="needs the transformers extra")(test))


def test_only_transformer_voters_abstain_without_pytorch(make_evidence, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    run = vote_models(make_evidence(STORIES, models="lr", classifiers="a/b", zero_shot="c/d", fine_tune="e/f"))
    assert [forecast.voter for forecast in run.forecasts["label"]] == ["model:lr"]
    assert ["newsjury[transformers]" in note for note in run.notes] == [True] * 3


@require_torch
@pytest.mark.parametrize(
    "settings",
    [
        {"classifiers": CLASSIFIER},
        {"zero_shot": "facebook/bart-large-mnli"},
        {"fine_tune": "sentence-transformers/all-MiniLM-L6-v2"},
        {"fine_tune": "sentence-transformers/all-MiniLM-L6-v2", "tuned_layers": 0},
    ],
)
def test_transformer_voters_predict_and_explain(settings, make_evidence, serialize_forecasts):
    evidence = make_evidence(STORIES, models="none", protocol="holdout", train_share=0.8, **settings)
    run = vote_models(evidence)
    [forecast] = run.forecasts["label"]
    assert forecast.labels[24:].tolist() == evidence.targets["label"].true_labels[24:].tolist()
    assert serialize_forecasts(vote_models(evidence)) == serialize_forecasts(run)
    run.trained.save(file := BytesIO())
    explanation = TrainedModels.load(BytesIO(file.getvalue())).explain(
        "Fenix has wonderful news", "label", forecast.voter
    )
    assert explanation.label == "positive"
    assert explanation.words.set_index("word")["effect"].idxmax() == "wonderful"


@require_torch
def test_classifier_with_mismatched_labels_or_missing_files_abstains(make_evidence, tmp_path):
    stories = STORIES.replace({"positive": "oil", "non-positive": "gas"})
    run = vote_models(make_evidence(stories, models="none", classifiers=[CLASSIFIER, str(tmp_path)]))
    assert run.forecasts == {"label": []}
    assert "do not match" in run.notes[0]
    assert "could not be fetched" in run.notes[1]
