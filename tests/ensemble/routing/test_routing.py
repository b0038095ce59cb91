from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble.aggregators import combine
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.routing import Audit, Router, Savings
from newsjury_ensemble.routing.planner import plan
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.simulate import Voter, newsroom

QUOTAS = {"crowd": 3, "trained": 2, "expert": 1}


@pytest.fixture(scope="module")
def dataset():
    crowd = [Voter(f"worker-{index}", "crowd", 0.85 if index % 2 else 0.6) for index in range(9)]
    return newsroom(800, voters=[*crowd, Voter("eve", "expert", 0.97)], days=2)


def run_routed_replay(dataset, votes, models=()):
    # Distinct times keep the forecasts in the order of `dataset.stories`.
    stories = dataset.stories.assign(published_at=pd.date_range("2024-06-03", periods=800, freq="min", tz="UTC"))
    evidence = read_evidence(stories, votes, None, dataset.outcomes, Settings(route=True))
    combined = combine(evidence, evidence.targets["label"], list(models))
    return {forecast.voter: forecast for forecast in combined.forecasts}, combined.savings, evidence.targets["label"]


@pytest.mark.parametrize(
    ("confidence", "cast", "expected"),
    [
        (0.99, {}, {"crowd": 2}),
        (0.99, {"crowd": 2}, {}),
        (0.6, {"crowd": 2}, {"crowd": 1}),
        (0.6, {"crowd": 3}, {"trained": 1}),
        (0.6, {"crowd": 5, "trained": 2}, {"expert": 1}),
        (0.6, QUOTAS, {}),
    ],
)
def test_request_fills_minimum_then_escalates_through_groups(confidence, cast, expected):
    request = Router(Settings(route_minimum=2, audit_share=0)).request("s", confidence, cast, QUOTAS)
    assert (request.votes, request.priority) == (expected, pytest.approx(1 - confidence))


def test_audit_sample_has_expected_size_and_gets_all_votes():
    router = Router()
    audited = [story for story in map(str, range(10_000)) if router.is_audited(story)]
    assert 430 < len(audited) < 570
    assert router.request(audited[0], 1.0, {"crowd": 1}, QUOTAS).votes == {"crowd": 2, "trained": 2, "expert": 1}


def test_routing_matches_majority_with_half_the_votes(dataset):
    forecasts, savings, target = run_routed_replay(dataset, dataset.votes)
    accuracies = {name: (forecasts[name].labels == target.true_labels).mean() for name in ("jury", "majority")}
    assert accuracies["jury"] > accuracies["majority"] - 0.03
    assert sum(savings.taken.values()) == forecasts["jury"].vote_counts.sum() < len(dataset.votes) / 2
    audited = dataset.stories["id"].map(Router().is_audited)
    assert np.all(forecasts["jury"].vote_counts[audited] == 10) and len(savings.audits) == audited.sum()


def test_routing_ignores_unused_votes(dataset):
    jury = run_routed_replay(dataset, dataset.votes)[0]["jury"]
    is_used = dataset.votes.groupby("story").cumcount() < np.repeat(jury.vote_counts, 10)
    for votes in dataset.votes[is_used], dataset.votes.assign(label=dataset.votes["label"].where(is_used, "positive")):
        actual = run_routed_replay(dataset, votes)[0]["jury"]
        assert np.array_equal(actual.probabilities, jury.probabilities)
        assert np.array_equal(actual.vote_counts, jury.vote_counts)


def test_routed_jury_ignores_panel_model(dataset):
    forecasts = run_routed_replay(dataset, dataset.votes)[0]
    panel_model = replace(forecasts["majority"], voter="model:panel", kind="model")
    assert np.array_equal(
        run_routed_replay(dataset, dataset.votes, [panel_model])[0]["jury"].probabilities,
        forecasts["jury"].probabilities,
    )


def test_savings_totals_and_audit_rates():
    audits = [Audit("a", "a", "a"), Audit("a", "b", "b"), Audit("a", "a", None), Audit("b", "b", None)]
    savings = Savings({"crowd": 30}, {"crowd": 90, "expert": 10}, audits)
    assert savings.money({"crowd": 0.5, "expert": 4}) == 70
    assert (savings.agreement, savings.accuracy) == (0.75, (0.5, 1))
    assert str(Savings({}, {}, [])) == "Routing took 0 of 0 votes (0%)."


@pytest.mark.parametrize("outcomes", [True, False])
def test_planner_prices_each_mix_and_marks_efficient_ones(dataset, outcomes):
    evidence = read_evidence(None, dataset.votes, None, dataset.outcomes if outcomes else None, Settings())
    target = evidence.targets["label"]
    table = plan(evidence, target, {"crowd": 1, "expert": 2.5}).set_index(["votes:crowd", "votes:expert"])
    assert set(table["against"]) == {"outcomes" if outcomes else "all votes"}
    assert table.loc[(3, 1), ["votes", "cost"]].tolist() == [4, 5.5]
    assert table.loc[(1, 0), "jury"] < table.loc[(5, 0), "jury"] < table.loc[(0, 1), "jury"]
    assert table.loc[(0, 1), "efficient"] and not table.loc[(5, 0), "efficient"]
    with pytest.raises(InputError, match="no votes from 'interns'"):
        plan(evidence, target, mixes=[{"interns": 1}])
