from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble import InputError, Settings
from newsjury_ensemble.estimation import Goal, create_empty_sample, draw_wave, fit_estimator, plan_sample
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.evidence.target import NO_LABEL
from newsjury_ensemble.study.sections.sentiment import correct_sentiment

GOAL = Goal(0.06, "outlet")


@pytest.fixture(scope="module")
def evidence(corpus):
    stories = corpus["stories"].assign(date=np.where(corpus["stories"]["outlet"] == "B", "2024-02-01", "2024-01-01"))
    return read_evidence(stories, corpus["votes"], None, corpus["outcomes"], Settings(models="none"))


def keep_labels(evidence, story_ids):
    target = evidence.targets["label"]
    labels = np.where(evidence.stories["id"].isin(story_ids), target.training_labels, NO_LABEL)
    return replace(evidence, targets={"label": replace(target, training_labels=labels, true_labels=labels)})


def get_drawn_ids(sample):
    return sample["story"][sample["wave"] > 0]


def fit_labelled(evidence, sample):
    return fit_estimator(keep_labels(evidence, get_drawn_ids(sample)), sample)


@pytest.fixture(scope="module")
def unlabelled(evidence):
    return fit_labelled(evidence, create_empty_sample())


@pytest.fixture(scope="module")
def first_wave(unlabelled):
    return draw_wave(unlabelled, GOAL, seed=0)


def test_first_plan_matches_textbook_sample_size(unlabelled):
    plan = plan_sample(unlabelled, Goal(0.05))
    assert (plan.status, plan.wave_size) == ("draw", 100)
    assert plan.required_count == pytest.approx(1 / (1 / 384 + 1 / 2000), rel=0.06)


def test_waves_reach_goal_with_fewer_labels(evidence, unlabelled, true_shares):
    estimator, previous_chances = unlabelled, 0
    while (plan := plan_sample(estimator, GOAL)).status == "draw":
        sample = draw_wave(estimator, GOAL, seed=estimator.sampled_count)
        assert len(get_drawn_ids(sample)) == estimator.sampled_count + plan.wave_size
        assert (sample["chance"] >= previous_chances).all()
        estimator, previous_chances = fit_labelled(evidence, sample), sample["chance"]
    shares = estimator.estimate_shares("outlet").query("label == 'yes'").set_index("group")
    assert plan.margin <= GOAL.margin
    assert plan.required_count == estimator.labelled_count < plan.people_only_count
    assert true_shares.between(shares["low"], shares["high"]).all()


def test_recorded_chances_are_inclusion_frequencies(evidence, first_wave):
    estimator = fit_labelled(evidence, first_wave)
    samples = [draw_wave(estimator, GOAL, 600, seed=seed) for seed in range(40)]
    is_candidate = first_wave["wave"] == 0
    expected = ((samples[0]["chance"] - first_wave["chance"]) / (1 - first_wave["chance"]))[is_candidate]
    frequencies = pd.Series(np.mean([sample["wave"] == 2 for sample in samples], axis=0))[is_candidate]
    errors = (frequencies - expected).groupby(expected.round(1)).agg(["mean", "size"])
    assert (errors["mean"].abs() < 2 / np.sqrt(40 * errors["size"])).all()


def test_uncertain_stories_and_small_groups_have_higher_chances(evidence, first_wave):
    assert first_wave["chance"].groupby(evidence.stories["meta:outlet"]).mean().is_monotonic_increasing
    estimator = fit_labelled(evidence, first_wave)
    chances = draw_wave(estimator, Goal(0.02), 400, seed=1)["chance"]
    is_uncertain = estimator.all_predictions.max(axis=1) < 0.9
    assert chances[is_uncertain].median() > 1.2 * chances[~is_uncertain].median()


def test_wave_goes_to_groups_that_miss_goal(evidence, unlabelled):
    sample = draw_wave(unlabelled, Goal(0.01), 500, seed=0)
    estimator, outlets = fit_labelled(evidence, sample), evidence.stories["meta:outlet"]
    remaining_count = ((outlets == "C") & (sample["wave"] == 0)).sum()
    sample = draw_wave(estimator, Goal(0.1, "outlet"), remaining_count, seed=1)
    assert list(outlets[sample["wave"] == 2]) == ["C"] * remaining_count


def test_plan_waits_for_labels_and_stops_if_many_are_skipped(evidence, first_wave):
    estimator = fit_estimator(keep_labels(evidence, get_drawn_ids(first_wave)[::2]), first_wave)
    assert plan_sample(estimator, GOAL).status == "wait"
    plan = plan_sample(estimator, Goal(0.06), is_wave_closed=True)
    assert plan.status == "stop"
    assert "would not reach" in plan.message


def test_labels_outside_sample_do_not_correct(evidence, first_wave):
    positive_ids = evidence.stories["id"][evidence.targets["label"].training_labels == 0][:400]
    estimator = fit_estimator(keep_labels(evidence, [*get_drawn_ids(first_wave), *positive_ids]), first_wave)
    columns = ["labelled_count", "people_estimate"]
    expected = fit_labelled(evidence, first_wave).estimate_shares()[columns]
    pd.testing.assert_frame_equal(estimator.estimate_shares()[columns], expected)


def test_new_stories_are_left_out_until_next_wave(evidence, first_wave):
    estimator = fit_labelled(evidence, first_wave.iloc[:1500].iloc[::-1])
    assert (estimator.estimate_shares()["story_count"][0], estimator.unsampled_count) == (1500, 500)
    assert fit_labelled(evidence, draw_wave(estimator, GOAL, seed=1)).unsampled_count == 0


@pytest.mark.parametrize("margin", [0, 5, float("nan")])
def test_invalid_margin_is_refused(margin):
    with pytest.raises(InputError, match="margin"):
        Goal(margin)


def test_sentiment_index_is_corrected_only_with_known_chances(evidence, unlabelled, true_shares):
    sample = draw_wave(unlabelled, GOAL, 300, seed=0)
    evidence = keep_labels(evidence, get_drawn_ids(sample))
    is_positive = pd.Series(evidence.votes.probabilities[:, 0] > 0.5)
    assert correct_sentiment(evidence, is_positive)[1] is None
    corrected, shares = correct_sentiment(replace(evidence, sample=sample), is_positive)
    row = shares.set_index("period").loc["2024-02-01"]
    assert row["low"] < true_shares["B"] < row["high"] < row["uncorrected"]
    assert corrected[evidence.stories["meta:outlet"] == "B"].mean() == pytest.approx(row["estimate"])
