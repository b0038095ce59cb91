import pickle

import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble.aggregators import Panel, Vote, combine, combine_targets, contributions, explain, replay
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.predictions import Forecast, argmax_rows
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.simulate import DEFAULT_VOTERS, Voter, newsroom

VOTERS = [
    *DEFAULT_VOTERS,
    *(Voter(f"analyst-{index}", "desk", 0.6 + index / 30, 0.7, probabilities=True) for index in range(4)),
]


@pytest.fixture(scope="module")
def dataset():
    return newsroom(400, voters=VOTERS, days=5)


def read_dataset(dataset, votes=None, story_count=None, **settings):
    stories, votes = dataset.stories[:story_count], dataset.votes if votes is None else votes
    votes, outcomes = (table[table["story"].isin(stories["id"])] for table in (votes, dataset.outcomes))
    return read_evidence(stories, votes, dataset.prices, outcomes, Settings(horizons="1h", **settings))


def make_model_forecast(story_count):
    positive = np.random.default_rng(0).random(story_count)
    positive[:30] = np.nan
    probabilities = np.column_stack([positive, 1 - positive])
    return Forecast(
        "model:lr", "model", probabilities, argmax_rows(probabilities, 0), np.zeros(story_count, dtype=np.int64)
    )


def get_exact_forecasts(evidence, story_count=None):
    """Return the bytes of every forecast on the first `story_count` stories."""
    return {
        (name, forecast.voter, story): (forecast.probabilities[story].tobytes(), forecast.vote_counts[story])
        for name, target in evidence.targets.items()
        for forecast in combine(evidence, target, [make_model_forecast(len(target.true_labels))]).forecasts
        for story in np.flatnonzero(forecast.is_answered[:story_count])
    }


def get_forecast_bytes(combined):
    return {
        forecast.voter: (forecast.probabilities.tobytes(), forecast.vote_counts.tobytes())
        for forecast in combined.forecasts
    }


def test_ew_weight_converges_to_best_voter():
    evidence = read_evidence(**newsroom(600).tables, settings=Settings(horizons="5m"))
    for target in evidence.targets.values():
        weights = combine(evidence, target, []).weights.query("ensemble == 'ew' and expert == 'group:expert'")["weight"]
        assert weights.iloc[0] < 0.6
        assert np.all(weights.iloc[-20:] > 0.8)


@pytest.mark.parametrize("route", [False, True])
def test_deleting_later_stories_voters_and_groups_changes_no_forecast(dataset, route):
    votes = dataset.votes.copy()
    late = votes["story"] > dataset.stories["id"][249]
    votes.loc[late, ["voter", "group"]] += "-late"
    assert get_exact_forecasts(read_dataset(dataset, votes, 250, route=route)) == get_exact_forecasts(
        read_dataset(dataset, votes, route=route), 250
    )


def test_vote_order_and_voter_names_change_no_forecast(dataset):
    votes = dataset.votes.sample(frac=1, random_state=0)
    assert get_exact_forecasts(
        read_dataset(dataset, votes.assign(voter=votes["voter"].str[::-1]))
    ) == get_exact_forecasts(read_dataset(dataset))


def test_panel_matches_replay_and_continues_from_its_state(dataset):
    evidence, early = read_dataset(dataset), read_dataset(dataset, story_count=300)
    target, model_forecast, ids = evidence.targets["1h"], make_model_forecast(400), evidence.stories["id"]
    expected = combine(evidence, target, [model_forecast]).forecasts
    partial_result = combine(early, early.targets["1h"], [make_model_forecast(300)])
    columns = [f"p_{label}" for label in target.labels]
    votes_by_story = {
        story: {
            row["voter"]: Vote(row["label"] or row[columns[0]], row["group"], seconds=row["seconds"])
            for row in rows.to_dict("records")
        }
        for story, rows in dataset.votes.groupby("story")
    }
    for start, panel, pending in (
        (0, Panel(target.labels), {}),
        (300, *pickle.loads(pickle.dumps((partial_result.panel, partial_result.pending)))),
    ):
        for story, arrived in list(target.iter_stories())[start:]:
            for earlier in arrived:
                panel.learn(
                    pending.pop(ids[earlier]), target.labels[target.true_labels[earlier]], target.returns[earlier]
                )
            models = {"model:lr": model_forecast.probabilities[story, 0] if model_forecast.is_answered[story] else None}
            pending[ids[story]] = prediction = panel.predict(votes_by_story[ids[story]], models)
            actual = {
                entry.voter: (entry.kind, entry.label, entry.votes, list(entry.probabilities.values()))
                for entry in panel.entries(prediction)
            }
            assert actual == {
                forecast.voter: (
                    forecast.kind,
                    target.labels[forecast.labels[story]],
                    forecast.vote_counts[story],
                    pytest.approx(forecast.probabilities[story]),
                )
                for forecast in expected
                if forecast.is_answered[story]
            }


def test_only_jury_forecasts_without_votes_or_models(dataset):
    evidence = read_evidence(dataset.stories, None, None, dataset.outcomes, Settings())
    (jury,) = combine(evidence, evidence.targets["label"], []).forecasts
    assert jury.voter == "jury" and jury.is_answered.all() and not jury.vote_counts.any()
    assert jury.unsure.all()


def test_forecasts_below_confidence_setting_are_unsure(dataset):
    evidence = read_evidence(dataset.stories, dataset.votes, None, dataset.outcomes, Settings(confidence=0.8))
    jury = combine(evidence, evidence.targets["label"], []).forecasts[-1]
    assert np.array_equal(jury.unsure, jury.probabilities.max(axis=1) < 0.8) and jury.unsure.any()


def test_holdout_freezes_best_crowd_after_training_period(dataset):
    evidence = read_dataset(dataset, protocol="holdout", train_share=0.1)
    target, is_member = evidence.targets["label"], {}
    for story in evidence.stories["id"][40::30]:
        for reason in explain(evidence, target, [], story, "best-crowd"):
            assert is_member.setdefault(reason.voter, reason.weight > 0) == (reason.weight > 0)
    assert 0 < sum(is_member.values()) <= 5


def test_best_voter_has_highest_weight_and_gain(dataset):
    evidence = read_dataset(dataset)
    target = evidence.targets["label"]
    assert explain(evidence, target, [], evidence.stories["id"].iloc[-1])[0].voter == "expert-1"
    gains = contributions(evidence, target, [make_model_forecast(400)]).groupby("voter")["gain"].mean()
    assert gains.idxmax() == "expert-1"
    assert abs(gains["model:lr"]) < gains.max() / 5
    with pytest.raises(InputError, match="no story"):
        explain(evidence, target, [], "missing")


@pytest.mark.parametrize("settings", [{}, {"route": True}, {"protocol": "holdout"}])
def test_long_replay_collects_contributions(dataset, monkeypatch, settings):
    monkeypatch.setattr(replay, "LONG_REPLAY_STORIES", 0)
    evidence, models = read_dataset(dataset, **settings), [make_model_forecast(400)]
    target, result = evidence.targets["label"], combine_targets(evidence, {"label": models})["label"]
    pd.testing.assert_frame_equal(result.gains, contributions(evidence, target, models), check_exact=True)
    assert get_forecast_bytes(result) == get_forecast_bytes(combine(evidence, target, models))


def test_unused_contributions_are_not_collected(dataset, monkeypatch):
    monkeypatch.setattr(replay, "LONG_REPLAY_STORIES", 0)
    assert combine_targets(read_dataset(dataset), {})["1h"].gains is None
    day = str(dataset.stories["published_at"].max().date())
    for evidence in (read_dataset(dataset, study="board"), read_dataset(dataset, seal_from=day)):
        assert combine_targets(evidence, {})["label"].gains is None


def test_combine_targets_gives_same_result_in_subprocesses(dataset, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(replay, "MIN_PARALLEL_FORECASTS", 0)
    evidence = read_dataset(dataset)
    for name, actual in combine_targets(evidence, {"1h": [make_model_forecast(400)]}).items():
        expected = combine(evidence, evidence.targets[name], [make_model_forecast(400)] * (name == "1h"))
        assert get_forecast_bytes(actual) == get_forecast_bytes(expected)
        for result in (actual, expected):
            result.panel.learn(result.pending[max(expected.pending)], "positive")
        assert actual.panel.weights() == expected.panel.weights()
