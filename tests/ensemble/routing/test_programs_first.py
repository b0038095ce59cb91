"""Routing and the planner with simulated programs."""

import numpy as np
import pandas as pd
import pytest
from tests.fixtures import crowds

from newsjury_ensemble import Settings, backtest
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.routing.planner import plan
from newsjury_ensemble.stopping import PILOT_STORY_COUNT

STORY_COUNT = 500


def route_votes(votes):
    """Return the jury's forecasts in replay order, with the `people_count` of each."""
    jury = backtest(votes=votes, route=True).forecasts.query("voter == 'jury'")
    return jury.assign(people_count=jury["votes"] - votes["voter"][votes["kind"] == "program"].nunique())


def test_accurate_programs_replace_people_after_the_pilot():
    rng = np.random.default_rng(1)
    true_labels = rng.random(STORY_COUNT) < 0.4
    jury = route_votes(crowds.make_mixed_crowd(rng, true_labels, 0.88, true_labels))
    assert jury["people_count"][:PILOT_STORY_COUNT].min() == 2
    assert 0.02 < (jury["people_count"][PILOT_STORY_COUNT:] > 0).mean() < 0.2
    assert crowds.get_accuracy(jury, true_labels) > 0.95


@pytest.mark.parametrize("shared_accuracy", [0.5, 0.75])
def test_programs_that_share_errors_do_not_replace_better_people(shared_accuracy):
    rng = np.random.default_rng(2)
    true_labels = rng.random(STORY_COUNT) < 0.4
    shared_answers = true_labels == (rng.random(STORY_COUNT) < shared_accuracy)
    jury = route_votes(crowds.make_mixed_crowd(rng, true_labels, 0.95, shared_answers))
    assert (jury["people_count"] > 0).mean() > 0.9 and crowds.get_accuracy(jury, true_labels) > 0.93


def test_planner_prices_each_language_model():
    rng = np.random.default_rng(3)
    true_labels = rng.random(120) < 0.5
    models = [
        crowds.make_votes(name, true_labels == (rng.random(120) < accuracy), "llm").assign(cost=cost)
        for name, accuracy, cost in [("small", 0.6, 0.001), ("large", 0.95, 0.01)]
    ]
    votes = pd.concat([crowds.make_votes("ann", true_labels == (rng.random(120) < 0.8)), *models])
    evidence = read_evidence(None, votes, None, crowds.make_outcomes(true_labels), Settings())
    table = plan(evidence, evidence.targets["label"], {"crowd": 0.1})
    table = table.set_index(["votes:crowd", "votes:small", "votes:large"])
    assert table["cost"][[(0, 1, 0), (0, 0, 1), (1, 1, 1)]].tolist() == pytest.approx([0.001, 0.01, 0.111])
    assert table.loc[(0, 0, 1), "efficient"] and not table.loc[(1, 0, 0), "efficient"]
