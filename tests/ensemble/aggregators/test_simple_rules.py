"""Majority, best crowd and exponential weights, against values computed from their definitions."""

import math

import numpy as np
import pytest

from newsjury_ensemble.aggregators import BestCrowd, ExponentialWeights, Majority, Panel, Vote
from newsjury_ensemble.settings.jury import JurySettings
from newsjury_ensemble.simulate.crowds import simulate_crowd

YES_NO = ["yes", "no"]


def get_vote_weights(aggregator, votes, *arguments):
    return {reason.voter: reason.weight for reason in aggregator.explain(votes, *arguments)}


def test_tie_goes_to_positive_label_else_first():
    assert Majority(["no", "yes"]).predict({"a": "no", "b": "yes"}).label == "yes"
    assert Majority(["x", "y", "z"]).predict({"a": "z", "b": "y"}).label == "y"
    assert Majority(YES_NO).predict({"a": None}).label is None


def test_best_crowd_excludes_inaccurate_new_and_fast_voters():
    best = BestCrowd(YES_NO)
    error_counts = {"a": 0, "b": 1, "c": 2, "d": 3, "e": 4}
    for story in range(4):
        votes = {name: "no" if story < error_count else "yes" for name, error_count in error_counts.items()}
        votes |= {"fast": Vote("yes", seconds=0.3), "eve": Vote("yes", "expert"), "bot": Vote("yes", program=True)}
        best.learn(best.predict(votes | ({} if story else {"once": "yes"})), "yes")
    members = {name for name, weight in get_vote_weights(best, votes | {"once": "yes"}).items() if weight}
    assert members == {"a", "b"}
    assert best.predict({"c": "yes"}).label is None


def test_ew_weights_match_formula_and_new_voter_gets_mean():
    ew = ExponentialWeights(YES_NO, rate=0.5)
    for votes in [{"a": "yes", "b": "no"}, *[{"a": "yes"}] * 3]:
        ew.learn(ew.predict(votes), "yes")
    a, b = math.exp(0.5 * 4 / 2), math.exp(-0.5)
    expected = {"a": a / (1.5 * (a + b)), "b": b / (1.5 * (a + b)), "new": 1 / 3}
    assert get_vote_weights(ew, {"a": "yes", "b": "no", "new": "no"}) == pytest.approx(expected)


@pytest.mark.parametrize("rate", [0.2, 1, 5])
@pytest.mark.parametrize("name", ["uneven", "turncoat", "adversary"])
def test_ew_meets_regret_bound(name, rate):
    crowd = simulate_crowd("uneven" if name == "adversary" else name, 2000, label_count=2)
    ew, count = ExponentialWeights(crowd.labels, rate=rate), len(crowd.predicted_labels)
    expected, error_counts = 0.0, np.zeros(count)
    for story_count, (predicted, true_label) in enumerate(
        zip(np.maximum(crowd.predicted_labels, 0).T, crowd.true_labels, strict=True), 1
    ):
        prediction = ew.predict({str(voter): crowd.labels[vote] for voter, vote in enumerate(predicted)})
        outcome = prediction.state.probabilities.argmin() if name == "adversary" else true_label
        ew.learn(prediction, crowd.labels[outcome])
        expected, error_counts = (
            expected + 1 - prediction.state.probabilities[outcome],
            error_counts + (predicted != outcome),
        )
        assert expected - error_counts.min() <= (math.log(count) / (2 * rate) + rate / 2) * math.sqrt(story_count) + 1


def test_returns_are_scaled_by_past_volatility():
    ew = ExponentialWeights(YES_NO)
    ew.learn(ew.predict({"big": "yes", "small": "no"}), "yes", 0.04)
    ew.learn(ew.predict({"big": "yes", "small": "no"}), "no", -0.01)
    reward = 0.03 / math.sqrt((0.04**2 + 0.01**2) / 2) / math.sqrt(2)
    assert ew.predict({"big": "yes", "small": "no"}).probabilities["yes"] == pytest.approx(
        1 / (1 + math.exp(-2 * reward))
    )


def test_ew_abstains_within_its_margin():
    ew = ExponentialWeights(YES_NO, margin=0.1)
    assert [ew.predict({"a": probability}).label for probability in (0.39, 0.41, 0.59, 0.61)] == [
        "no",
        None,
        None,
        "yes",
    ]


def test_panel_ew_uses_group_majorities_and_machines():
    panel = Panel(YES_NO, settings=JurySettings(confidence=0.99))
    votes = {name: Vote(predicted, "trained") for name, predicted in [("a", "yes"), ("b", "yes"), ("c", "no")]}
    votes |= {"worker": "no", "bot": Vote(0.2, "outside", program=True)}
    entries = {entry.voter: entry for entry in panel.entries(panel.preview(votes, {"model:lr": 0.6}))}
    actual = {
        name: (entries[name].probabilities["yes"], entries[name].votes) for name in ("ew", "ew-humans", "ew-machines")
    }
    assert actual == {"ew": (pytest.approx(0.6), 4), "ew-humans": (1, 3), "ew-machines": (pytest.approx(0.4), 1)}
    assert "best-crowd" not in entries
    assert [name for name, entry in entries.items() if entry.unsure] == ["jury"]
    assert get_vote_weights(panel, votes, {"model:lr": 0.6}, "ew-machines") == {"bot": 0.5, "model:lr": 0.5}
    assert set(get_vote_weights(panel, votes, None, "group:trained")) == {"a", "b", "c"}
