import math

import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble.aggregators import DawidSkene, Jury, Majority, consensus
from newsjury_ensemble.aggregators._hedge import FIXED_SHARE_RATE, Hedge
from newsjury_ensemble.aggregators._method_mixture import BLEND_PRIOR, METHODS
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.simulate.crowds import simulate_crowd

YES_NO = ["yes", "no"]


def get_accuracy(crowd, aggregator_class, start=0, **options):
    return (crowd.run_aggregator(aggregator_class(crowd.labels), **options).argmax(axis=1) == crowd.true_labels)[
        start:
    ].mean()


def get_regret_bound(prior, outcome_count):
    return 2 * math.log(1 / prior) + 2 * FIXED_SHARE_RATE * (1 + math.log(outcome_count))


@pytest.mark.parametrize("outcomes", [True, False])
@pytest.mark.parametrize("name", ["uneven", "spammers", "copiers", "turncoat"])
def test_jury_beats_majority_on_hard_crowds(name, outcomes):
    crowd = simulate_crowd(name, seed=11)
    assert get_accuracy(crowd, Jury, outcomes=outcomes) > get_accuracy(crowd, Majority) + 0.02


@pytest.mark.parametrize("seed", [11, 12, 13])
def test_jury_beats_dawid_skene_after_best_voter_drifts(seed):
    crowd = simulate_crowd("turncoat", seed=seed)
    assert get_accuracy(crowd, Jury, 1000) > get_accuracy(crowd, DawidSkene, 1000) + 0.02


@pytest.mark.parametrize("outcomes", [True, False])
def test_only_copiers_are_clustered(outcomes):
    crowd = simulate_crowd("copiers", 600)
    jury = Jury(crowd.labels)
    crowd.run_aggregator(jury, outcomes=outcomes)
    assert [set(cluster) for cluster in jury.blocs()] == [{f"v{voter}" for voter in range(4, 11)}]


def test_duplicate_models_add_no_confidence():
    rng, single, duplicated = np.random.default_rng(0), Jury(YES_NO), Jury(YES_NO)
    for probability in rng.random(300).tolist():
        predictions = (
            single.predict({}, {"m": probability}),
            duplicated.predict({}, dict.fromkeys("abcdef", probability)),
        )
        assert predictions[1].probabilities == pytest.approx(predictions[0].probabilities)
        outcome = YES_NO[rng.random() > probability]
        single.learn(predictions[0], outcome)
        duplicated.learn(predictions[1], outcome)
    assert single.predict({}, {"m": 0.9}).probabilities["yes"] == pytest.approx(0.9, abs=0.06)


def test_jury_predicts_base_rate_without_skilled_voters():
    rng, jury = np.random.default_rng(0), Jury(YES_NO)
    assert jury.predict({}).probabilities == pytest.approx({"yes": 0.5, "no": 0.5})
    probabilities = []
    for _ in range(2000):
        votes = {name: YES_NO[rng.integers(2)] for name in "abcde"} | {"f": rng.random()}
        prediction = jury.predict(votes, {"m": rng.random()})
        jury.learn(prediction, YES_NO[rng.random() > 0.2])
        probabilities.append(prediction.probabilities["yes"])
    assert np.abs(np.array(probabilities[1000:]) - 0.2).mean() < 0.03


@pytest.mark.parametrize("name", ["clueless", "turncoat", "adversary"])
def test_jury_meets_regret_bound_for_every_method(name):
    crowd = simulate_crowd("uneven" if name == "adversary" else name, 1500, label_count=3)
    jury, losses = Jury(crowd.labels), np.zeros(len(METHODS) + 2)
    bounds = np.array([*((1 - BLEND_PRIOR) * prior for prior in METHODS.values()), BLEND_PRIOR])
    for count, (predicted_labels, true_label) in enumerate(
        zip(crowd.predicted_labels.T, crowd.true_labels, strict=True), 1
    ):
        prediction = jury.predict(
            {str(voter): crowd.labels[vote] for voter, vote in enumerate(predicted_labels) if vote >= 0}
        )
        outcome = prediction.state.probabilities.argmin() if name == "adversary" else true_label
        jury.learn(prediction, crowd.labels[outcome])
        forecasts = np.vstack([prediction.state.probabilities, prediction.state.everyone.forecasts])
        losses += ((forecasts - np.eye(3)[outcome]) ** 2).sum(axis=1) / 2
        assert np.all(losses[0] - losses[1:] <= [get_regret_bound(prior, count) for prior in bounds])


@pytest.mark.parametrize("name", ["uneven", "turncoat", "adversary"])
def test_hedge_meets_regret_bound_for_every_present_voter(name):
    crowd = simulate_crowd("uneven" if name == "adversary" else name, 1500, label_count=3)
    votes, voters = np.eye(3)[np.maximum(crowd.predicted_labels, 0).T], np.arange(len(crowd.predicted_labels))
    hedge, mixed, losses = Hedge([1 / len(voters)] * len(voters)), np.empty(3), np.zeros(len(voters) + 1)
    for count, (predicted_labels, true_label) in enumerate(zip(votes, crowd.true_labels, strict=True), 1):
        hedge.mix_votes(voters, predicted_labels := predicted_labels.copy(), mixed)
        outcome = int(mixed.argmin() if name == "adversary" else true_label)
        hedge.update_weights(voters, predicted_labels, outcome)
        losses += ((np.vstack([mixed, predicted_labels]) - np.eye(3)[outcome]) ** 2).sum(axis=1) / 2
        assert losses[0] - losses[1:].min() <= get_regret_bound(1 / len(voters), count)


def test_absent_expert_keeps_its_weight():
    hedge = Hedge([1, 1, 1])
    for _ in range(50):
        hedge.update_weights(np.array([0, 1]), np.eye(2), 0)
    assert np.exp(hedge.log_weights) == pytest.approx([2, 0, 1], abs=0.01)


def test_consensus_beats_majority_with_spammers_in_shuffled_table():
    crowd = simulate_crowd("spammers")
    voter, story = np.nonzero(crowd.predicted_labels >= 0)
    votes = pd.DataFrame(
        {"story": story, "voter": voter, "label": np.array(crowd.labels)[crowd.predicted_labels[voter, story]]}
    )
    posteriors = consensus(votes.sample(frac=1, random_state=0)).sort_index()
    assert (posteriors.to_numpy().argmax(axis=1) == crowd.true_labels).mean() > get_accuracy(crowd, Majority) + 0.2
    with pytest.raises(InputError, match="needs a story"):
        consensus(votes.assign(voter=None))
