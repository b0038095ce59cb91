from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.regression.linear_model import OLS
from statsmodels.stats.multitest import multipletests

from newsjury_ensemble import InputError, backtest
from newsjury_ensemble.predictions import Forecast
from newsjury_ensemble.scoring.blocks import build_blocks
from newsjury_ensemble.scoring.compare import compare
from newsjury_ensemble.scoring.inference import adjust_holm, compute_cluster_se
from newsjury_ensemble.scoring.power import compute_min_detectable_mcc, stories_needed
from newsjury_ensemble.scoring.predictions import collect_predictions
from newsjury_ensemble.scoring.ranking import build_leaderboard
from newsjury_ensemble.simulate import newsroom, projects
from newsjury_ensemble.simulate.voters import add_label_noise


@pytest.mark.parametrize("simulate", [projects.simulate_market, projects.simulate_labelling])
def test_false_positive_rate_is_controlled(make_run, simulate):
    false_positive_count = sum(
        (build_leaderboard(make_run(**simulate(seed, story_count=800)))["skill"] == "yes").any() for seed in range(20)
    )
    assert false_positive_count <= 2


@pytest.mark.parametrize(
    ("simulate", "target"), [(projects.simulate_market, "5d"), (projects.simulate_labelling, "label")]
)
def test_planted_skill_is_detected(make_run, simulate, target):
    leaderboard = build_leaderboard(make_run(**simulate(1, planted_mcc=0.25)))
    assert leaderboard[leaderboard["target"] == target].iloc[0][["voter", "skill"]].tolist() == ["planted", "yes"]


def test_skill_requires_twenty_blocks(make_run):
    leaderboard = build_leaderboard(make_run(**projects.simulate_market(0, day_count=390, planted_mcc=0.9))).set_index(
        ["target", "voter"]
    )
    assert leaderboard.loc[("5d", "planted"), ["blocks", "skill"]].tolist() == [19, "no"]
    assert leaderboard.loc[("1d", "planted"), ["blocks", "skill"]].tolist() == [97, "yes"]


def test_block_length_excludes_non_trading_days(make_run):
    project = projects.simulate_market(0, day_count=40)
    closed_day = project["prices"]["timestamp"].unique()[1]
    project["prices"] = project["prices"][project["prices"]["timestamp"] != closed_day]
    evidence = make_run(**project).evidence
    blocks = build_blocks(evidence, evidence.targets["1d"], evidence.is_scored)
    assert evidence.stories["decision_at"].dt.date[blocks.block_index == 0].nunique() == 5


def test_perfect_voter_with_six_votes_ranks_last(make_labelled_run):
    rng = np.random.default_rng(0)
    true_labels = np.arange(200) % 2
    leaderboard = build_leaderboard(
        make_labelled_run(true_labels, {"lucky": true_labels[:6], "guesser": rng.integers(2, size=200)})
    )
    assert leaderboard["voter"].tolist() == ["guesser", "lucky"]
    assert leaderboard.iloc[1][["mcc", "skill"]].tolist() == [1, "no"]
    assert leaderboard.iloc[1]["mcc_low"] < 0


def test_duplicate_stories_share_a_block(make_labelled_run):
    true_labels = np.arange(400) % 2
    voter_labels = {"voter": np.where(np.arange(400) % 25 < 9, 1 - true_labels, true_labels)}
    distinct, repeated = (
        build_leaderboard(
            make_labelled_run(true_labels, voter_labels, [f"story {index % size}" for index in range(400)])
        ).iloc[0]
        for size in (400, 50)
    )
    assert (distinct["skill"], repeated["skill"], repeated["blocks"]) == ("yes", "no", 50)


def test_memorizing_duplicate_outcomes_is_not_skill(make_labelled_run):
    rng = np.random.default_rng(0)
    true_labels = np.tile(rng.integers(2, size=100), 4)
    run = make_labelled_run(true_labels, {"voter": true_labels}, [f"story {index % 100}" for index in range(400)])
    true_labels, is_repeat = (
        true_labels[run.evidence.input_index],
        pd.Series(run.evidence.input_index % 100).duplicated(),
    )
    voter_labels = {
        "model:memorizer": np.where(is_repeat, true_labels, rng.integers(2, size=400)),
        "model:reader": true_labels,
    }
    forecasts = [
        Forecast(name, "model", np.eye(2)[values], values, np.zeros_like(values))
        for name, values in voter_labels.items()
    ]
    leaderboard = build_leaderboard(replace(run, forecasts={"label": forecasts})).set_index("voter")
    assert leaderboard["mcc_low"]["model:memorizer"] > 0.5
    assert leaderboard["skill"].to_dict() == {"model:reader": "yes", "voter": "yes", "model:memorizer": "no"}


def test_leaderboard_is_invariant_to_vote_order(make_run):
    project = projects.simulate_market(0, story_count=500)
    shuffled = project | {"votes": project["votes"].sample(frac=1, random_state=0)}
    pd.testing.assert_frame_equal(
        build_leaderboard(make_run(**project)), build_leaderboard(make_run(**shuffled)), check_exact=True
    )


def test_holdout_scores_only_the_test_period(make_labelled_run):
    run = make_labelled_run([0, 1] * 5, {"voter": [1, 0] * 3 + [0, 1] * 2}, protocol="holdout", train_share=0.6)
    row = build_leaderboard(run).iloc[0]
    assert row[["n", "coverage", "mcc"]].tolist() == [4, 1, 1]


@pytest.mark.parametrize("label_count", [2, 3])
def test_interval_and_p_value_match_scipy_on_independent_stories(make_labelled_run, label_count):
    rng = np.random.default_rng(1)
    true_labels = rng.integers(label_count, size=1500)
    predicted_labels = add_label_noise(rng, true_labels, 1 / label_count + 0.025, label_count)
    row = build_leaderboard(make_labelled_run(true_labels, {"voter": predicted_labels})).iloc[0]
    shuffled = stats.permutation_test(
        (predicted_labels,),
        lambda values, axis: (values == true_labels).sum(axis),
        permutation_type="pairings",
        alternative="greater",
        n_resamples=4000,
        rng=0,
    )
    assert row["p_value"] == pytest.approx(shuffled.pvalue, abs=0.012)
    if label_count == 2:
        assert row["p_value"] == pytest.approx(
            stats.fisher_exact(pd.crosstab(true_labels, predicted_labels), alternative="greater").pvalue, abs=0.012
        )
        assert row[["mcc_low", "mcc_high"]].tolist() == pytest.approx(
            stats.pearsonr(true_labels, predicted_labels).confidence_interval(), abs=0.01
        )


def test_cluster_error_and_holm_match_statsmodels():
    rng = np.random.default_rng(0)
    values, block = rng.normal(size=300), rng.integers(25, size=300)
    fit = OLS(values, np.ones(300)).fit(cov_type="cluster", cov_kwds={"groups": block})
    error = compute_cluster_se(
        np.bincount(block, values)[None], np.bincount(block)[None].astype(float), is_consecutive=False
    )
    assert error / 300 == pytest.approx(fit.bse)
    p_values = rng.random(30) ** 4
    np.testing.assert_allclose(
        adjust_holm(np.append(p_values, np.nan)), [*multipletests(p_values, method="holm")[1], np.nan]
    )


def test_compare_uses_only_shared_stories(make_labelled_run):
    rng = np.random.default_rng(0)
    true_labels = rng.integers(2, size=900)
    is_easy = np.arange(900) < 600
    picky = np.where(is_easy, add_label_noise(rng, true_labels, 0.85, 2), -1)
    busy = np.where(is_easy, add_label_noise(rng, true_labels, 0.97, 2), add_label_noise(rng, true_labels, 0.4, 2))
    run = make_labelled_run(true_labels, {"picky": picky, "busy": busy})
    predictions = collect_predictions(run, "label")
    comparison = compare(
        predictions, build_blocks(run.evidence, predictions.target, predictions.is_scored), "busy", "picky"
    )
    assert build_leaderboard(run)["voter"][0] == "picky"
    assert comparison.shared == 600
    assert 0 < comparison.lead_low < comparison.lead < comparison.lead_high


def test_stories_needed_gives_the_stated_power():
    rng, n = np.random.default_rng(0), stories_needed(0.2, tests=10)
    correct_counts = rng.binomial(n, 0.6, size=4000)
    assert (stats.binom.sf(correct_counts - 1, n, 0.5) <= 0.005).mean() == pytest.approx(0.8, abs=0.04)
    assert compute_min_detectable_mcc(n, tests=10) == pytest.approx(0.2, abs=0.001)
    with pytest.raises(InputError, match="between 0 and 1"):
        stories_needed(0)


def test_textbook_protocol_scores_all_voters_on_the_test_split():
    dataset = newsroom(200, days=1)
    results = backtest(dataset.stories, dataset.votes, outcomes=dataset.outcomes, protocol="textbook", models="lr")
    n = results.leaderboard.set_index("voter")["n"]
    assert 30 <= n["model:lr"] == n["jury"] == n.max() <= 60
