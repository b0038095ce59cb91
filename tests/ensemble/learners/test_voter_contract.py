"""The contract of `ModelVoter`, for every type in the registry and for one that is added to it."""

from importlib.util import find_spec
from io import BytesIO
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble.cache import ModelUnavailableError, use_store_directory
from newsjury_ensemble.learners import list_model_voters, pretrained, vote_models
from newsjury_ensemble.learners.base import ModelVoter, VoterInputs
from newsjury_ensemble.learners.past import PastFits
from newsjury_ensemble.learners.registry import VOTER_TYPES, VoterType, is_pretrained_voter
from newsjury_ensemble.learners.trained import TrainedModels
from newsjury_ensemble.settings.models import LEARNERS
from newsjury_ensemble.text.corpus import Corpus

STORIES = pd.DataFrame(
    {"id": f"{name}-{quantity}-{word}", "text": f"{name} reports {word} {quantity}", "label": label}
    for name in ("Acme", "Borea", "Corda", "Dynex", "Elka", "Fenix", "Gamma", "Helio")
    for quantity in ("results", "sales", "earnings")
    for word, label in (("wonderful", "positive"), ("terrible", "non-positive"))
)
VOTES = pd.DataFrame({"story": STORIES["id"], "voter": "ann", "label": STORIES["label"]})
NEW_TEXTS = ["Ionia reports wonderful sales", "", "Ionia reports terrible sales"]
SETTINGS = {"protocol": "holdout", "train_share": 0.8, "classifiers": "stub/classifier", "zero_shot": "stub/entailment"}
FINE_TUNED = pytest.param(
    "fine-tuned",
    marks=[pytest.mark.download, pytest.mark.skipif(not find_spec("torch"), reason="needs the transformers extra")],
)
PRETRAINED_NAMES = ["hf:stub/classifier", "zero-shot", "keyword:wonderful"]


class KeywordVoter(ModelVoter):
    def predict_proba(self, inputs):
        positive = np.array([0.9 if self.model_name in inputs.corpus.texts[row] else 0.1 for row in inputs.rows])
        return np.column_stack([positive if label == "positive" else 1 - positive for label in self.mapping.labels])


class StubPipeline:
    """The part of a `transformers` pipeline that the voters use."""

    tokenizer = SimpleNamespace(model_max_length=512)
    model = SimpleNamespace(config=SimpleNamespace(id2label={0: "NEGATIVE", 1: "POSITIVE"}), parameters=list)

    def __call__(self, text, candidate_labels=None, **options):
        positive = 0.9 if "wonderful" in text else 0.1
        if candidate_labels:
            return {"labels": ["negative", "positive"], "scores": [1 - positive, positive]}
        return [{"label": "NEGATIVE", "score": 1 - positive}, {"label": "POSITIVE", "score": positive}]


@pytest.fixture(autouse=True)
def stub_models(monkeypatch):
    monkeypatch.setattr(pretrained, "_load_classifier", lambda name: StubPipeline())
    monkeypatch.setattr(pretrained, "_load_zero_shot", lambda name: StubPipeline())
    monkeypatch.setattr(pretrained, "KeywordVoter", KeywordVoter, raising=False)
    keyword_type = VoterType("pretrained:KeywordVoter", lambda settings: {"keyword:wonderful": "wonderful"})
    monkeypatch.setitem(VOTER_TYPES, "keyword", keyword_type)
    with use_store_directory(None):
        yield


def test_contract_settings_enable_every_voter_type(make_evidence):
    settings = make_evidence(STORIES, **SETTINGS).settings
    assert all(voter_type.list_models(settings) for voter_type in VOTER_TYPES.values())
    assert list_model_voters(settings) == [*LEARNERS, "panel", *PRETRAINED_NAMES]


@pytest.mark.parametrize("name", [*LEARNERS, "panel", FINE_TUNED, *PRETRAINED_NAMES])
def test_voter_fits_predicts_explains_and_survives_saving(name, make_evidence):
    evidence = make_evidence(STORIES, VOTES, fine_tune="sentence-transformers/all-MiniLM-L6-v2", **SETTINGS)
    run = vote_models(evidence, voters=[name])
    [forecast], is_scored = run.forecasts["label"], evidence.is_scored
    assert forecast.voter == f"model:{name}"
    assert is_pretrained_voter(forecast.voter) == (name in PRETRAINED_NAMES)
    assert forecast.is_answered.tolist() == is_scored.tolist()
    assert forecast.labels[is_scored].tolist() == evidence.targets["label"].true_labels[is_scored].tolist()

    run.trained.save(file := BytesIO())
    models = TrainedModels.load(BytesIO(file.getvalue()))
    [voter] = models.voters.values()
    corpus = Corpus.from_stories(NEW_TEXTS, evidence.settings)
    probabilities = voter.predict_proba(VoterInputs(corpus, np.array([0, 2])))
    assert probabilities.sum(axis=1) == pytest.approx([1, 1])
    np.testing.assert_array_equal(voter.predict_proba(VoterInputs(corpus, np.array([2]))), probabilities[1:])
    assert models.predict(NEW_TEXTS).equals(run.trained.predict(NEW_TEXTS))
    assert (
        models.predict(NEW_TEXTS)[["story", "label"]].to_numpy().tolist()
        == [
            ["1", "positive"],
            ["3", "non-positive"],
        ]
        * 2
    )

    explanation = models.explain(NEW_TEXTS[0], "label", forecast.voter)
    assert (explanation.label, explanation.probability) == ("positive", probabilities[0].max())
    assert explanation.words["word"].tolist() == NEW_TEXTS[0].split()
    assert explanation.families.empty == (name in (*PRETRAINED_NAMES, "fine-tuned"))
    [past_vote] = PastFits.of(run).explain(evidence.stories["id"].iloc[-1], "label").values()
    assert past_vote.explanation.probability == pytest.approx(forecast.probabilities[-1].max(), abs=1e-6)


def test_unavailable_voter_abstains_and_is_not_saved(make_evidence, monkeypatch):
    def raise_unavailable(self, inputs):
        raise ModelUnavailableError("The server is down.")

    monkeypatch.setattr(KeywordVoter, "predict_proba", raise_unavailable)
    run = vote_models(make_evidence(STORIES, **SETTINGS), voters=["keyword:wonderful", "zero-shot"])
    assert run.notes == ["model:keyword:wonderful abstains. The server is down."]
    assert list(run.trained.voters) == [("label", "model:zero-shot")]
