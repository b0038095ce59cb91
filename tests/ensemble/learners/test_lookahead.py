from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble.evidence.target import NEVER, NO_LABEL
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.learners import vote_models

TUNING_SETTINGS = {
    "grid_search": True,
    "threshold": "mcc",
    "select": "chi2",
    "select_count": 40,
    "balance": "oversample",
}


@pytest.mark.parametrize("overrides", [{"features": "bow+returns+lengths"}, {"models": "lr,nb", **TUNING_SETTINGS}])
def test_future_data_does_not_change_forecasts(overrides, dataset, make_evidence, serialize_forecasts):
    settings = {"horizons": "5m,3h", **overrides}
    evidence = make_evidence(**dataset.tables, **settings)
    full_run, rng = vote_models(evidence), np.random.default_rng(0)
    for last in (49, 97):
        prefix = slice(last + 1)
        assert len(serialize_forecasts(full_run, prefix)) >= 9
        story_ids, decision_at = evidence.stories["id"][prefix], evidence.stories["decision_at"][last]
        prices = dataset.prices.copy()
        is_future = pd.to_datetime(prices["timestamp"], utc=True) >= decision_at
        prices.loc[is_future, "close"] *= rng.uniform(0.9, 1.1, is_future.sum())
        tables = (
            dataset.stories[dataset.stories["id"].isin(story_ids)],
            dataset.votes[dataset.votes["story"].isin(story_ids)],
            prices,
            dataset.outcomes[dataset.outcomes["story"].isin(story_ids[:-1])],
        )
        assert serialize_forecasts(vote_models(make_evidence(*tables, **settings)), prefix) == serialize_forecasts(
            full_run, prefix
        )


@pytest.mark.parametrize("protocol", ["online", "holdout"])
@pytest.mark.parametrize("seed", range(3))
def test_late_and_unordered_outcomes_do_not_leak(protocol, seed, labelled_stories, make_evidence, serialize_forecasts):
    evidence = make_evidence(labelled_stories, models="svm,forest", protocol=protocol, train_share=0.6)
    target, rng, last = evidence.targets["label"], np.random.default_rng(seed), 100
    target = replace(target, known_from=np.arange(150) + rng.integers(1, 60, 150))
    is_unknown = target.known_from > (last if protocol == "online" else evidence.first_scored_index)
    labels = np.where(is_unknown, rng.integers(-1, 2, 150), target.training_labels)
    changed = replace(target, training_labels=labels, known_from=np.where(labels == NO_LABEL, NEVER, target.known_from))
    first, second = (vote_models(replace(evidence, targets={"label": variant})) for variant in (target, changed))
    assert serialize_forecasts(first, slice(last + 1)) == serialize_forecasts(second, slice(last + 1)) != {}


def test_burst_of_outcomes_triggers_immediate_refit(labelled_stories, make_evidence):
    evidence = make_evidence(labelled_stories, models="nb")
    known_from = np.where(np.arange(150) < 25, 30, np.maximum(np.arange(150) + 1, 101))
    run = vote_models(replace(evidence, targets={"label": replace(evidence.targets["label"], known_from=known_from)}))
    assert run.refits[["position", "stories"]][:2].to_numpy().tolist() == [[30, 25], [101, 101]]


def test_partial_runs_equal_full_run(dataset, make_evidence, serialize_forecasts):
    evidence = make_evidence(**dataset.tables, horizons="5m,3h", models="lr,svm,cart")
    full_run, joined = vote_models(evidence), {}
    partial_runs = [
        vote_models(evidence, targets=["3h"]),
        vote_models(evidence, targets=["label", "5m"], voters=["svm"]),
    ]
    partial_runs.append(vote_models(evidence, targets=["label", "5m"], voters=["model:lr", "cart", "panel"]))
    for partial_run in partial_runs:
        joined |= serialize_forecasts(partial_run)
    assert joined == serialize_forecasts(full_run)
    models = partial_runs[0].trained | partial_runs[1].trained | partial_runs[2].trained
    tables = (
        trained.predict(["A record profit"]).sort_values(["target", "voter"]) for trained in (models, full_run.trained)
    )
    assert len({table["p_positive"].to_numpy().tobytes() for table in tables}) == 1


@pytest.mark.parametrize("protocol", ["cv", "textbook"])
def test_fold_protocols_reject_return_targets(protocol, dataset, make_evidence):
    with pytest.raises(InputError, match="cannot score a return"):
        vote_models(make_evidence(**dataset.tables, protocol=protocol, models="none"))


@pytest.mark.parametrize("protocol", ["cv", "textbook"])
def test_duplicates_are_assigned_to_one_fold(protocol, make_evidence):
    rng = np.random.default_rng(0)
    texts = [" ".join("".join(rng.choice(list("bcdfgklmp"), 6)) for _ in range(14)) for _ in range(120)]
    labels = rng.choice(["yes", "no"], 120).tolist()
    stories = pd.DataFrame({"text": texts + [f"{text} again" for text in texts] * 2, "label": labels * 3})
    evidence = make_evidence(stories.assign(id=range(360)), protocol=protocol, models="svm")
    run = vote_models(evidence)
    [forecast], splits = run.forecasts["label"], run.predict_splits("label", "model:svm")
    text_index = evidence.input_index % 120
    assert not set(text_index[splits["train"].rows]) & set(text_index[splits["test"].rows])
    assert (forecast.labels == evidence.targets["label"].true_labels)[forecast.is_answered].mean() < 0.75


def test_cv_forecast_does_not_depend_on_own_label(labelled_stories, make_evidence, serialize_forecasts):
    flipped = labelled_stories.copy()
    flipped.loc[7, "label"] = next(
        label for label in labelled_stories["label"] if label != labelled_stories.loc[7, "label"]
    )
    first, second = (
        vote_models(make_evidence(stories, protocol="cv", models="lr,cart")) for stories in (labelled_stories, flipped)
    )
    assert serialize_forecasts(first, [7]) == serialize_forecasts(second, [7])
    assert serialize_forecasts(first) != serialize_forecasts(second)


def test_worker_count_does_not_change_results(make_executor, dataset, make_evidence, serialize_forecasts):
    evidence = make_evidence(**dataset.tables, horizons="5m", models="svm,nb,cart", features="bow+lengths+returns")
    serial_run, parallel_run = vote_models(evidence), vote_models(evidence, workers=make_executor(3))
    assert serialize_forecasts(parallel_run) == serialize_forecasts(serial_run)
    assert parallel_run.refits.equals(serial_run.refits)
    first, second = (run.trained.predict(dataset.stories[-3:], dataset.prices) for run in (serial_run, parallel_run))
    assert len(first) == 3 * 2 * 5
    assert first.equals(second)


def test_integer_worker_count_uses_local_processes_with_equal_results(
    labelled_stories, make_evidence, serialize_forecasts
):
    evidence = make_evidence(labelled_stories, models="svm,nb", protocol="holdout")
    assert serialize_forecasts(vote_models(evidence, workers=2)) == serialize_forecasts(vote_models(evidence))
