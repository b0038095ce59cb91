"""The whole pipeline: no forecast depends on later data."""

import doctest

import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble import Settings, backtest, engine
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.progress import null_progress
from newsjury_ensemble.simulate import Voter, newsroom

FAST_SETTINGS = {"features": "bow", "horizons": "5m,1h", "models": "lr,nb,svm,cart", "study": "board"}


@pytest.fixture(scope="module")
def tables():
    dataset = newsroom(150, days=4, seed=3).tables
    delays = pd.to_timedelta(np.random.default_rng(0).integers(0, 300, 150), unit="m")
    dataset["outcomes"]["known_at"] = dataset["stories"]["published_at"] + delays
    return dataset


@pytest.fixture(scope="module")
def baseline(tables):
    return backtest(**tables, **FAST_SETTINGS)


def get_forecasts(results, story_ids):
    rows = results.forecasts[results.forecasts["story"].isin(story_ids)]
    return rows.sort_values(["story", "target", "voter"], ignore_index=True)


@pytest.mark.parametrize("seed", range(3))
def test_changing_future_data_changes_no_forecast(tables, baseline, seed):
    rng = np.random.default_rng(seed)
    stories, prices, outcomes = tables["stories"], tables["prices"].copy(), tables["outcomes"].copy()
    story_index = rng.integers(80, 140)
    decision_at = stories["published_at"][story_index]
    is_later = prices["timestamp"] >= decision_at
    prices.loc[is_later, "close"] *= rng.uniform(0.5, 2, is_later.sum())
    is_unknown = outcomes["known_at"] >= decision_at
    outcomes.loc[is_unknown, "label"] = rng.choice(["positive", "non-positive"], is_unknown.sum())
    prices, outcomes = (
        prices[~is_later | (rng.random(len(prices)) < 0.5)],
        outcomes[~is_unknown | (rng.random(150) < 0.7)],
    )

    changed = backtest(stories, tables["votes"], prices, outcomes, **FAST_SETTINGS)

    earlier_ids = stories["id"][: story_index + 1]
    assert {"model:svm", "ew", "jury", "best-crowd"} <= set(
        get_forecasts(changed, [stories["id"][story_index]])["voter"]
    )
    pd.testing.assert_frame_equal(
        get_forecasts(changed, earlier_ids), get_forecasts(baseline, earlier_ids), check_exact=True
    )
    assert not changed.forecasts.equals(baseline.forecasts)


@pytest.mark.parametrize("seed", range(3))
def test_deleting_later_stories_changes_no_forecast(tables, baseline, seed):
    stories = tables["stories"][: np.random.default_rng(seed).integers(20, 140)]
    votes, outcomes = (tables[name][tables[name]["story"].isin(stories["id"])] for name in ("votes", "outcomes"))
    truncated = backtest(stories, votes, tables["prices"], outcomes, **FAST_SETTINGS)
    pd.testing.assert_frame_equal(
        *(get_forecasts(run, stories["id"]) for run in (truncated, baseline)), check_exact=True
    )


def test_output_files_are_deterministic(tables, baseline, tmp_path):
    baseline.save(tmp_path / "first")
    backtest(**tables, **FAST_SETTINGS).save(tmp_path / "second")
    for name in ("outcomes.csv", "forecasts.csv", "leaderboard.csv", "report.html"):
        assert (tmp_path / "first" / name).read_bytes() == (tmp_path / "second" / name).read_bytes()


def test_stages_run_separately_match_backtest(tables, baseline):
    evidence = read_evidence(**tables, settings=Settings(**FAST_SETTINGS))
    models = engine.fit_models(evidence, null_progress)
    # A later stage can be repeated on the stored output of an earlier one.
    for _ in range(2):
        results = engine.score_run(engine.aggregate_votes(evidence, models))
        pd.testing.assert_frame_equal(results.forecasts, baseline.forecasts, check_exact=True)
        pd.testing.assert_frame_equal(results.leaderboard, baseline.leaderboard, check_exact=True)


def test_leaderboard_lists_every_voter_kind(baseline):
    kinds = baseline.leaderboard.set_index("voter")["kind"].to_dict()
    assert [kinds[name] for name in ("expert-1", "group:crowd", "model:cart", "ew-humans")] == [
        "person",
        "group",
        "model",
        "ensemble",
    ]
    assert list(baseline.forecasts.columns) == [
        "story",
        "target",
        "voter",
        "label",
        "p_positive",
        "p_non-positive",
        "votes",
        "symbol",
        "decision_at",
    ]


def test_exponential_weights_converge_to_best_voter():
    results = backtest(**newsroom(400, seed=1).tables, models="none", horizons="5m")
    for _, weights in results.weights[results.weights["ensemble"] == "ew"].groupby("target"):
        final = weights[weights["position"] == weights["position"].max()].set_index("expert")["weight"]
        assert final["group:expert"] > 0.6


def test_twenty_labels_with_label_and_probability_votes():
    labels = [f"kind-{index}" for index in range(20)]
    voters = [
        Voter("sure", "crowd", 0.8),
        Voter("hedging", "crowd", 0.6, probabilities=True),
        Voter("lost", "trained", 0.05),
    ]
    dataset = newsroom(300, labels=labels, voters=voters, days=2)
    results = backtest(dataset.stories, dataset.votes, outcomes=dataset.outcomes, features="bow", models="nb")
    assert np.allclose(results.forecasts.filter(like="p_").sum(axis=1), 1)
    leaderboard = results.leaderboard.set_index("voter")
    assert leaderboard.loc[["sure", "hedging", "model:nb", "lost"], "skill"].tolist() == ["yes", "yes", "yes", "no"]


def test_docstring_example_passes():
    assert doctest.testmod(engine) == (0, 3)
