import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, matthews_corrcoef

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.learners import vote_feature_families, vote_models
from newsjury_ensemble.learners.calibration import THRESHOLDS, find_best_threshold
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.simulate import newsroom


def make_stories(story_count, label_count, skill=1.0, label_probabilities=None):
    """Return simulated stories in which one word gives the label with probability `skill`."""
    rng = np.random.default_rng(0)
    true_labels = rng.choice(label_count, story_count, p=label_probabilities)
    signalled_labels = np.where(rng.random(story_count) < skill, true_labels, rng.choice(label_count, story_count))
    words = [f"{first}{second}x" for first in "bcdfgh" for second in "aeiou"]
    texts = [" ".join([f"q{words[label]}", *rng.choice(words, 5)]) for label in signalled_labels]
    return pd.DataFrame({"id": range(story_count), "text": texts, "label": [f"L{label}" for label in true_labels]})


def compute_accuracy(run, forecast):
    return (forecast.labels == run.evidence.targets["label"].true_labels)[forecast.is_answered].mean()


@pytest.mark.parametrize(("label_count", "preset"), [(2, "default"), (3, "default"), (20, "default"), (2, "paper")])
def test_every_learner_finds_predictive_word(label_count, preset, make_evidence):
    run = vote_models(make_evidence(make_stories(900, label_count), protocol="holdout", preset=preset))
    accuracies = {forecast.voter: compute_accuracy(run, forecast) for forecast in run.forecasts["label"]}
    assert len(accuracies) == 6
    assert min(accuracies.values()) > 0.9, accuracies


@pytest.mark.parametrize("protocol", ["online", "holdout"])
@pytest.mark.parametrize("skill", [0, 0.6])
def test_probabilities_are_calibrated(skill, protocol, make_evidence):
    evidence = make_evidence(make_stories(2000, 2, skill), protocol=protocol, train_share=0.5, refit_growth=1)
    run = vote_models(evidence)
    for forecast in run.forecasts["label"]:
        is_correct = (forecast.labels == evidence.targets["label"].true_labels)[1000:]
        assert forecast.probabilities[1000:].max(axis=1).mean() == pytest.approx(is_correct.mean(), abs=0.06), (
            forecast.voter
        )


@pytest.mark.parametrize(
    "settings", [{"balance": "weights"}, {"balance": "oversample"}, {"balance": "undersample"}, {"threshold": "f1"}]
)
def test_balancing_raises_recall_of_rare_label(settings, make_evidence):
    def compute_recall(**overrides):
        evidence = make_evidence(
            make_stories(900, 2, 0.5, [0.88, 0.12]), protocol="holdout", positive="L1", **overrides
        )
        target = evidence.targets["label"]
        is_rare = evidence.is_scored & (target.true_labels == target.positive_index)
        return np.mean(
            [
                (forecast.labels[is_rare] == target.positive_index).mean()
                for forecast in vote_models(evidence).forecasts["label"]
            ]
        )

    assert compute_recall(**settings) > compute_recall() + 0.3


@pytest.mark.parametrize("select", ["chi2", "mutual-information"])
def test_feature_selection_keeps_predictive_words(select, make_evidence):
    run = vote_models(
        make_evidence(make_stories(200, 2), protocol="holdout", models="lr", select=select, select_count=2)
    )
    assert set(run.strongest("label", "model:lr")["feature"]) == {"qbax", "qbex"}


@pytest.mark.parametrize(("name", "score"), [("f1", f1_score), ("mcc", matthews_corrcoef)])
def test_threshold_search_matches_scikit_learn(name, score):
    rng = np.random.default_rng(0)
    probabilities = rng.random(200)
    is_positive = (rng.random(200) < probabilities**2).astype(int)
    best = max(score(is_positive, probabilities >= threshold) for threshold in THRESHOLDS)
    assert score(is_positive, probabilities >= find_best_threshold(probabilities, is_positive, name)) == pytest.approx(
        best
    )


def test_textbook_protocol_splits_stratifies_and_tunes(make_evidence):
    run = vote_models(
        make_evidence(make_stories(500, 2), protocol="textbook", features="default", models="lr", cut_common=100)
    )
    splits = run.predict_splits("label", "model:lr")
    assert [len(split.rows) for split in splits.values()] == pytest.approx([300, 100, 100], abs=5)
    assert len({row for split in splits.values() for row in split.rows}) == 500
    assert np.ptp([split.true_labels.mean() for split in splits.values()]) < 0.03
    assert np.flatnonzero(run.forecasts["label"][0].is_answered).tolist() == splits["test"].rows.tolist()
    assert run.refits["setting"][0] == run.searches.sort_values("validation_loss")["setting"].iloc[0]
    assert 0 < run.refits["threshold"][0] < 1


def add_timestamps(stories):
    """Date the stories so that their timeline order is their row order."""
    return stories.assign(published_at=pd.date_range("2024-01-01T12:01Z", periods=len(stories), freq="h"))


def test_panel_model_predicts_stories_without_votes(make_evidence):
    stories = add_timestamps(make_stories(200, 2))
    votes = pd.DataFrame({"story": range(100), "voter": "ann", "label": stories["label"][:100]})
    evidence = make_evidence(stories.drop(columns="label"), votes)
    run = vote_models(evidence)
    [panel] = run.forecasts["label"]
    assert panel.voter == "model:panel"
    assert [evidence.settings.labels[label] for label in panel.labels[100:]] == stories["label"][100:].tolist()
    assert vote_models(make_evidence(stories.drop(columns="label"), votes, panel=False)).forecasts == {"label": []}


def test_panel_positive_label_maps_to_positive_return(dataset, make_evidence):
    run = vote_models(make_evidence(**dataset.tables, horizons="5m"), voters=["panel"])
    probabilities = [
        run.forecasts[name][0].probabilities[:, target.positive_index] for name, target in run.evidence.targets.items()
    ]
    np.testing.assert_array_equal(*probabilities)


@pytest.mark.parametrize(
    ("stories", "note"),
    [
        (make_stories(10, 2), "needs 20 stories"),
        (make_stories(40, 1), "only L0"),
        (make_stories(40, 2).assign(text="Der Gewinn ist nicht gestiegen"), "English"),
        (make_stories(40, 2).assign(text="<p> ... </p>"), "no text"),
    ],
)
def test_untrainable_data_loads_no_parser(stories, note, make_evidence):
    run = vote_models(make_evidence(stories, labels="L0,L1", features="default", parser="no_such_pipeline"))
    assert run.forecasts == {"label": []}
    assert len(run.notes) == 1
    assert note in run.notes[0]
    assert run.trained.predict(["News"]).empty


@pytest.mark.parametrize(("features", "setting"), [("bow+pos", "parser"), ("bow+embeddings", "encoder")])
def test_unavailable_model_is_reported_without_fallback(features, setting, tmp_path, make_evidence):
    run = vote_models(make_evidence(make_stories(40, 2), features=features, **{setting: str(tmp_path)}))
    assert run.forecasts == {"label": []}
    assert f"--{setting}" in run.notes[0]
    assert not run.trained.voters


def test_models_abstain_only_on_unreadable_stories(make_evidence):
    stories = add_timestamps(make_stories(60, 2))
    stories.loc[[40, 50], "text"] = ["...", "株価が下落しました"]
    run = vote_models(make_evidence(stories, models="lr"))
    assert np.flatnonzero(~run.forecasts["label"][0].is_answered[20:]).tolist() == [20, 30]
    assert len(run.notes) == 2


def test_stories_without_shared_words_get_base_rates(make_evidence):
    texts = [f"{first}{second}q" for first in "bcdfgh" for second in "jklmnpqrtv"]
    run = vote_models(make_evidence(add_timestamps(pd.DataFrame({"text": texts, "label": ["yes", "yes", "no"] * 20}))))
    for forecast in run.forecasts["label"]:
        assert forecast.probabilities[-1].max() == pytest.approx(2 / 3, abs=0.05)


def test_feature_family_runs_rank_informative_family_first(make_evidence):
    runs = vote_feature_families(make_evidence(make_stories(200, 2), protocol="holdout"), ["bow", "lengths"])
    accuracies = {name: compute_accuracy(run, run.forecasts["label"][0]) for name, run in runs.items()}
    assert accuracies["bow"] > 0.95 > 0.7 > accuracies["lengths"]


@pytest.mark.parametrize(
    "settings", [{"models": "lr,tree"}, {"models": "none,lr"}, {"features": "bow+"}, {"company_names": "XOM"}]
)
def test_invalid_model_settings_are_rejected(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Settings(**settings)


def test_importing_loads_no_heavy_library():
    code = "import sys, newsjury_ensemble.learners; print({'sklearn', 'spacy', 'onnxruntime'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_naive_bayes_learns_twenty_labels_from_few_long_stories(make_evidence):
    dataset = newsroom(300, labels=[f"kind-{index}" for index in range(20)], days=2)
    run = vote_models(make_evidence(dataset.stories, outcomes=dataset.outcomes, models="nb"))
    assert compute_accuracy(run, run.forecasts["label"][0]) > 0.25
