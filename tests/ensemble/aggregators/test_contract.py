"""One set of properties, run against every aggregator."""

import copy
import math
import pickle
from functools import partial

import numpy as np
import pytest

from newsjury_ensemble.aggregators import AGGREGATORS, Panel, _vote_history
from newsjury_ensemble.exceptions import InputError

AB, ABC = ["a", "b"], ["a", "b", "c"]
for_each_aggregator = pytest.mark.parametrize(
    "aggregator_class", [*AGGREGATORS.values(), Panel], ids=[*AGGREGATORS, "panel"]
)


def generate_stories(labels, story_count, seed=0):
    """Yield label and probability votes from voters who join late, abstain or copy, and models that may abstain."""
    rng = np.random.default_rng(seed)
    for story_index in range(story_count):
        true_label = rng.integers(len(labels))
        predicted_labels = np.where(
            rng.random(14) < np.linspace(0.9, 0, 14), true_label, rng.integers(len(labels), size=14)
        )
        predicted_labels[5] = predicted_labels[6] = predicted_labels[7]
        opinions = [labels[label] for label in predicted_labels]
        for voter in 1, 8, 12, 13:
            probabilities = rng.dirichlet(0.05 + 2 * np.eye(len(labels))[predicted_labels[voter]])
            opinions[voter] = dict(zip(labels, probabilities.tolist(), strict=True))
        present = [voter for voter in range(min(12, 2 + story_index // 5)) if rng.random() < 0.7 and story_index % 17]
        models = {
            f"model:{index}": opinions[12 + index]
            for index in range(2)
            if story_index > 20 * index and rng.random() < 0.9
        }
        yield {f"v{voter}": opinions[voter] for voter in present}, models, labels[true_label], rng.normal(0, 0.01)


def run_stories(aggregator, stories, reload=lambda state: state):
    """Return the predictions for `stories`. Outcomes arrive late and out of order, and a fifth of them never."""
    rng, delayed_outcomes, predictions = np.random.default_rng(1), {}, []
    for story_index, (votes, models, outcome, return_value) in enumerate(stories):
        for arguments in delayed_outcomes.pop(story_index, []):
            aggregator.learn(*arguments)
        prediction = aggregator.predict(votes, models)
        predictions.append((prediction.label, prediction.probabilities))
        delay = int(rng.integers(1, 30))
        if rng.random() < 0.8:
            delayed_outcomes.setdefault(story_index + delay, []).append((reload(prediction), outcome, return_value))
        if story_index % 40 == 0:
            aggregator = reload(aggregator)
    return predictions


@for_each_aggregator
@pytest.mark.parametrize("count", [2, 3, 20])
def test_probabilities_are_valid_and_invariant_to_voter_order_and_names(aggregator_class, count):
    labels = [f"l{index}" for index in range(count)]
    stories, rng = list(generate_stories(labels, 300, seed=count)), np.random.default_rng(2)
    predictions = run_stories(aggregator_class(labels), stories)
    assert sum(label is not None for label, _ in predictions) > 200
    for label, probabilities in predictions:
        if label is not None:
            assert min(probabilities.values()) >= 0 and sum(probabilities.values()) == pytest.approx(1)
            assert probabilities[label] == pytest.approx(max(probabilities.values()))

    def shuffle_and_rename(votes):
        return {f"other {name}"[::-1]: votes[name] for name in rng.permutation(list(votes))}

    assert (
        run_stories(
            aggregator_class(labels),
            [(shuffle_and_rename(votes), shuffle_and_rename(models), *rest) for votes, models, *rest in stories],
        )
        == predictions
    )


@for_each_aggregator
def test_later_stories_and_outcomes_change_no_forecast(aggregator_class):
    stories = list(generate_stories("abc", 200))
    changed = [*stories[:120], (*stories[120][:2], "a", 5.0), *generate_stories("abc", 79, seed=9)]
    assert run_stories(aggregator_class(ABC), changed)[:121] == run_stories(aggregator_class(ABC), stories)[:121]


@for_each_aggregator
def test_pickled_copy_gives_identical_predictions(aggregator_class):
    stories = list(generate_stories("ab", 200))
    assert run_stories(aggregator_class(AB), stories, lambda state: pickle.loads(pickle.dumps(state))) == run_stories(
        aggregator_class(AB), stories
    )


@for_each_aggregator
def test_preview_and_explain_do_not_change_state(aggregator_class):
    inspected, control = aggregator_class(ABC), aggregator_class(ABC)
    for votes, models, outcome, _ in generate_stories("abc", 80):
        inspected.preview({"stranger": "a", **votes})
        reasons = inspected.explain(votes, models)
        prediction, expected = inspected.predict(votes, models), control.predict(votes, models)
        assert prediction.probabilities == expected.probabilities
        assert {reason.voter for reason in reasons} == ({*votes, *models} if prediction.label else set())
        assert not reasons or sum(reason.weight for reason in reasons) == pytest.approx(1)
        inspected.learn(prediction, outcome)
        control.learn(expected, outcome)


@for_each_aggregator
def test_long_one_sided_stream_has_bounded_size_and_finite_output(aggregator_class, monkeypatch):
    monkeypatch.setattr(_vote_history, "MAX_STORIES", 100)
    aggregator, sizes = aggregator_class(["yes", "no"]), []
    for story in range(8000):
        correct, wrong = ("yes", "no") if story % 3 else ("no", "yes")
        prediction = aggregator.predict(
            {"a": correct, "b": float(correct == "yes"), "c": wrong}, {"m": float(correct == "yes")}
        )
        aggregator.learn(prediction, correct, 1e200 if story == 50 else 1e-200)
        if story in (1010, 7910):
            sizes.append(len(pickle.dumps(aggregator)))
    assert sizes[1] < 1.5 * sizes[0]
    prediction = aggregator.predict({"a": "no", "c": "yes", "new": "no"})
    assert all(map(math.isfinite, prediction.probabilities.values()))
    assert prediction.label == "no" or aggregator_class is AGGREGATORS["best-crowd"]


@for_each_aggregator
def test_outcome_is_learned_after_story_leaves_history_window(aggregator_class, monkeypatch):
    monkeypatch.setattr(_vote_history, "MAX_STORIES", 10)
    aggregator = aggregator_class(AB)
    predictions = [aggregator.predict({"good": a, "fair": a, "bad": b, "worse": b}) for a, b in ["ab", "ba"] * 40]
    for prediction, outcome in zip(predictions, "ab" * 40, strict=True):
        aggregator.learn(prediction, outcome)
    assert aggregator.predict({"good": "b", "bad": "a"}).label == (
        "a" if aggregator_class is AGGREGATORS["majority"] else "b"
    )


@for_each_aggregator
def test_learn_rejects_repeated_foreign_and_preview_predictions(aggregator_class):
    aggregator = aggregator_class(AB)
    stale = copy.deepcopy(aggregator)
    prediction = aggregator.predict({"ann": "a"})
    attempts = [partial(other.learn, prediction) for other in (stale, aggregator_class(AB))]
    attempts.append(partial(aggregator.learn, aggregator.preview({"ann": "a"})))
    for attempt in attempts:
        with pytest.raises(InputError, match="awaits no outcome"):
            attempt("a")
    aggregator.learn(prediction, "a")
    with pytest.raises(InputError, match="awaits no outcome"):
        aggregator.learn(prediction, "a")


@pytest.mark.parametrize("vote", ["maybe", 1.2, -0.1, math.nan, {"yes": 0.2}, {"maybe": 1}, {"yes": "1"}, ["yes"]])
def test_invalid_vote_raises_input_error(vote):
    with pytest.raises(InputError):
        Panel(["yes", "no"]).predict({"ann": vote})


@pytest.mark.parametrize("labels", [[], ["one"], ["a", "A"], [str(index) for index in range(21)]])
def test_invalid_labels_raise_input_error(labels):
    with pytest.raises(InputError):
        Panel(labels)
