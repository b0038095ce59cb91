from pathlib import Path

import joblib
import pandas as pd
import pytest

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.learners import persistence, trained, vote_models
from newsjury_ensemble.learners.fit_cache import FitCache
from newsjury_ensemble.learners.past import PastFits
from newsjury_ensemble.settings.models import LEARNERS


@pytest.fixture(scope="module")
def models(make_evidence):
    rows = [
        {"text": f"{name} {quantity} {verb} in {month}", "label": label}
        for name in ("Acme", "Borea", "Corda")
        for month in ("May", "June", "July")
        for quantity in ("sales", "orders")
        for verb, label in (("soared", "positive"), ("collapsed", "negative"))
    ]
    return vote_models(make_evidence(pd.DataFrame(rows), features="bow+lengths")).trained


def test_predict_labels_new_texts(models):
    table = models.predict(["Dynex sales soared in March", "", "Dynex sales collapsed in March"])
    assert list(table.columns[:4]) == ["story", "target", "voter", "label"]
    assert table.groupby("story")["label"].agg(set).to_dict() == {"1": {"positive"}, "3": {"negative"}}
    assert models.predict([]).empty


@pytest.mark.parametrize("learner", ["lr", "nb", "svm", "forest"])
def test_explanation_ranks_decisive_word_first(learner, models):
    explanation = models.explain("Acme sales collapsed in May", "label", f"model:{learner}")
    assert explanation.label == "negative"
    assert explanation.words.sort_values("effect")["word"].iloc[-1] == "collapsed"
    assert "collaps" in explanation.features["feature"][0]
    assert explanation.families.sort_values("effect")["family"].iloc[-1] == "bow"


@pytest.mark.parametrize("learner", LEARNERS)
def test_explanation_matches_prediction(learner, models):
    explanation = models.explain("Soared", "label", f"model:{learner}")
    vote = models.predict("Soared").set_index("voter").loc[f"model:{learner}"]
    assert (explanation.label, explanation.probability) == (vote["label"], vote[f"p_{explanation.label}"])


def test_explain_rejects_unknown_voter_and_empty_text(models):
    with pytest.raises(InputError, match="no trained model:lr for the target 5m"):
        models.explain("News", "5m", "model:lr")
    with pytest.raises(InputError, match="abstain"):
        models.explain("", "label", "model:lr")


def test_load_rejects_other_library_version(models, tmp_path, monkeypatch):
    models.save(tmp_path / "models.joblib")
    upgraded = persistence.get_versions() | {"scikit-learn": "99"}
    monkeypatch.setattr(persistence, "get_versions", lambda: upgraded)
    with pytest.raises(trained.StaleModels, match="scikit-learn"):
        trained.TrainedModels.load(tmp_path / "models.joblib")


@pytest.mark.parametrize("saved_class", [trained.TrainedModels, PastFits, FitCache])
def test_file_of_older_version_is_stale_before_its_classes_are_imported(saved_class, tmp_path):
    pickle_of_removed_class = b"cnewsjury_ensemble.learners.memory\nMemory\n."
    stamp = persistence.get_versions() | {"code": "0123456789abcdef"}
    joblib.dump((stamp, pickle_of_removed_class), tmp_path / "old.joblib")
    with pytest.raises(trained.StaleModels, match=r"saved before an upgrade \(code\)"):
        saved_class.load(tmp_path / "old.joblib")


@pytest.mark.parametrize("module", ["learners/base.py", "text/terms.py", "settings/models.py", "evidence/target.py"])
def test_source_hash_covers_every_package_with_pickled_classes(module, monkeypatch):
    original, read_bytes = persistence.get_versions()["code"], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read_bytes(path) + b"#" * path.match(module))
    assert persistence.get_versions.__wrapped__()["code"] != original


def test_full_stop_has_its_own_effect_and_adds_nothing_to_the_last_word(make_evidence):
    rows = [
        {"text": f"{name} reports results in {month}{mark}", "label": label}
        for name in ("Acme", "Borea", "Corda", "Dynex")
        for month in ("May", "June", "July")
        for mark, label in ((".", "positive"), ("", "negative"))
    ]
    models = vote_models(make_evidence(pd.DataFrame(rows), features="bow", models="lr")).trained
    words = models.explain("Acme reports results today.", "label", "model:lr").words.set_index("word")["effect"]
    assert words.idxmax() == "."
    assert words["today"] == pytest.approx(0)


def test_punctuation_is_explained_separately(models):
    words = models.explain("Acme Inc. won't buy (long-term) at 5%, says “Bo”.", "label", "model:lr").words["word"]
    assert "|".join(words) == "Acme|Inc.|won't|buy|(|long-term|)|at|5|%|,|says|“|Bo|”|."
