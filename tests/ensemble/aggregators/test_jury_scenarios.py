"""The jury and routing on simulated crowds in which one label dominates, or programs vote."""

import numpy as np
import pandas as pd
import pytest
from tests.fixtures import crowds

from newsjury_ensemble import Settings, backtest
from newsjury_ensemble.aggregators import Jury, Panel, Vote, combine
from newsjury_ensemble.evidence.reading import read_evidence

for_each_seed = pytest.mark.parametrize("seed", [701, 702, 703])


def get_forecasts(votes, outcomes=None, stories=None, **settings):
    evidence = read_evidence(stories, votes, None, outcomes, Settings(**settings))
    forecasts = combine(evidence, evidence.targets["label"], []).forecasts
    labels = np.array(evidence.targets["label"].labels)
    return {
        forecast.voter: pd.DataFrame(
            {"story": evidence.stories["id"], "label": labels[forecast.labels], "votes": forecast.vote_counts}
        )
        for forecast in forecasts
    }


@for_each_seed
def test_jury_matches_the_majority_through_a_label_shift(seed):
    true_labels = np.arange(3000) >= 1500
    published_at = pd.Timestamp("2022-01-01T12:01Z") + pd.to_timedelta(np.arange(3000), "h")
    stories = pd.DataFrame({"id": crowds.make_ids(3000), "headline": "news", "published_at": published_at})
    votes = crowds.make_crowd(np.random.default_rng(seed), true_labels, 0.85)
    forecasts = get_forecasts(votes, crowds.make_outcomes(true_labels).assign(known_at="2023-01-01T12:00Z"), stories)
    assert crowds.get_accuracy(forecasts["jury"], true_labels) >= crowds.get_accuracy(
        forecasts["majority"], true_labels
    )


@for_each_seed
@pytest.mark.parametrize("outcome_count", [0, 50, 1500])
def test_programs_that_share_errors_do_not_outvote_people(seed, outcome_count):
    votes, true_labels = crowds.make_correlated_programs(np.random.default_rng(seed))
    forecasts = get_forecasts(votes, crowds.make_outcomes(true_labels[:outcome_count]) if outcome_count else None)
    assert (
        crowds.get_accuracy(forecasts["jury"], true_labels) >= crowds.get_majority_accuracy(votes, true_labels) - 0.005
    )


def test_outcomes_let_good_programs_outweigh_guessing_people():
    rng = np.random.default_rng(704)
    true_labels = rng.random(1500) < 0.5
    votes = crowds.make_mixed_crowd(rng, true_labels, 0.5, true_labels == (rng.random(1500) < 0.9))
    assert crowds.get_accuracy(get_forecasts(votes, crowds.make_outcomes(true_labels))["jury"], true_labels) > 0.86


def test_confident_uninformative_program_does_not_stop_routing():
    rng = np.random.default_rng(705)
    true_labels = rng.random(1000) < 0.5
    probabilities = np.where(rng.random(1000) < 0.5, 0.9, 0.1)
    program = pd.DataFrame({"story": crowds.make_ids(1000), "voter": "bot", "kind": "program"})
    votes = pd.concat([program.assign(probability=probabilities), crowds.make_crowd(rng, true_labels, 0.85)])
    jury = get_forecasts(votes, route=True)["jury"]
    assert (jury["votes"] > 1).all()
    assert crowds.get_accuracy(jury, true_labels) > 0.9


def test_a_program_that_predicts_people_saves_their_votes():
    rng = np.random.default_rng(706)
    true_labels = rng.random(1000) < 0.5
    program = crowds.make_votes("bot", true_labels == (rng.random(1000) < 0.97), "program")
    jury = get_forecasts(pd.concat([program, crowds.make_crowd(rng, true_labels, 0.85)]), route=True)["jury"]
    assert (jury["votes"][:30] > 1).all() and (jury["votes"][500:] == 1).mean() > 0.5
    assert crowds.get_accuracy(jury, true_labels) > 0.95


def test_program_votes_in_any_order_give_the_same_forecasts():
    rng, juries = np.random.default_rng(0), [Jury(["a", "b", "c"]), Jury(["a", "b", "c"])]
    for index in range(150):
        votes = [(f"v{voter}", Vote("abc"[rng.integers(3)], program=voter > 2)) for voter in range(7)]
        predictions = [jury.predict(dict(votes[::step])) for jury, step in zip(juries, (1, -1), strict=True)]
        assert predictions[0].probabilities == predictions[1].probabilities
        for jury, prediction in zip(juries, predictions, strict=True) if index % 3 else ():
            jury.learn(prediction, votes[0][1].opinion)


def test_base_rate_forecast_is_marked_unsure():
    panel = Panel(["yes", "no"])
    inputs = [({}, None), ({"ann": "yes"}, None), ({}, {"model:lr": 0.6})]
    assert [panel.entries(panel.predict(*arguments))[-1].unsure for arguments in inputs] == [True, False, False]
    stories = pd.DataFrame({"id": crowds.make_ids(2), "headline": "news"})
    forecasts = backtest(stories, crowds.make_votes("ann", np.ones(1)), models="none").forecasts
    abstains = forecasts[forecasts["voter"] == "jury"].set_index("story")["abstains"]
    assert abstains.to_dict() == {"s00000": "no", "s00001": "yes"}


@pytest.mark.parametrize("team_size", [1, 2, 3])
def test_teams_with_different_base_rates_are_not_treated_as_biased(team_size):
    rng = np.random.default_rng(707)
    in_first_team = np.arange(800) < 400
    true_labels = rng.random(800) < np.where(in_first_team, 0.05, 0.9)
    votes = pd.concat(
        crowds.make_votes(f"{team}{index}", true_labels == (rng.random(800) < 0.88))[is_assigned]
        for team, is_assigned in (("a", in_first_team), ("b", ~in_first_team))
        for index in range(team_size)
    )
    forecasts = get_forecasts(votes)
    assert (
        crowds.get_accuracy(forecasts["jury"], true_labels)
        >= crowds.get_accuracy(forecasts["majority"], true_labels) - 0.01
    )
