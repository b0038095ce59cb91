"""Artefacts must not pass for skill, and must not hide real skill. `benchmarks/skill.py` measures the rates."""

import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble import backtest
from newsjury_ensemble.simulate import artefacts, newsroom

SEEDS = (101, 102, 103)


def compute_leaderboard(project, **settings):
    return backtest(**project, **{"models": "none", "panel": False, **settings}).leaderboard.set_index("voter")


@pytest.mark.parametrize(
    ("simulate", "options"),
    [
        (artefacts.simulate_sorted_outcomes, {"story_count": 500}),
        (artefacts.simulate_excluded_guessers, {}),
        (artefacts.simulate_daily_mood, {"day_count": 30}),
        (artefacts.simulate_daily_mood, {"day_count": 10}),
        (artefacts.simulate_daily_mood, {"day_count": 30, "has_known_at": False}),
        (artefacts.simulate_stale_prices, {"story_count": 600}),
        (artefacts.simulate_bid_ask_bounce, {"story_count": 600}),
        (artefacts.simulate_rare_events, {"story_count": 400, "has_skill": False}),
    ],
)
def test_artefact_gives_no_skill(simulate, options):
    # Each seed gives a false positive with probability 0.05, so one in three is tolerated.
    assert sum((compute_leaderboard(simulate(seed, **options))["skill"] == "yes").any() for seed in SEEDS) <= 1


@pytest.mark.parametrize(
    ("simulate", "options"),
    [
        (artefacts.simulate_sorted_outcomes, {"story_count": 500}),
        (artefacts.simulate_daily_mood, {"day_count": 30}),
        (artefacts.simulate_daily_mood, {"day_count": 10, "mood_fraction": 0.5}),
        (artefacts.simulate_stale_prices, {"story_count": 600}),
        (artefacts.simulate_bid_ask_bounce, {"story_count": 600}),
    ],
)
def test_planted_skill_is_detected_despite_artefact(simulate, options):
    assert compute_leaderboard(simulate(SEEDS[0], planted_mcc=0.5, **options)).loc["planted", "skill"] == "yes"


def test_bid_ask_bounce_has_high_scores_but_no_skill():
    leaderboard = compute_leaderboard(artefacts.simulate_bid_ask_bounce(SEEDS[0])).loc[
        ["contrarian", "tick-rule", "graded"]
    ]
    assert (leaderboard["mcc_low"] > 0.1).all() and (leaderboard["skill"] == "no").all()


def test_paper_preset_scores_zero_returns():
    project = artefacts.simulate_stale_prices(SEEDS[0], 600)
    default, paper = (compute_leaderboard(project, preset=preset).loc["habit"] for preset in ("default", "paper"))
    assert default["n"] < paper["n"] == 600
    assert abs(default["mcc"]) < 0.15 < paper["mcc"]


def test_exclusion_changes_no_score():
    project = artefacts.simulate_excluded_guessers(SEEDS[0])
    votes = project["votes"]
    pd.testing.assert_frame_equal(
        compute_leaderboard(project),
        compute_leaderboard(project | {"votes": votes.drop(columns="status")}),
        check_exact=True,
    )
    with_hindsight = compute_leaderboard(project | {"votes": votes[votes["status"] == "counted"]})
    assert with_hindsight.loc["majority", "mcc"] > compute_leaderboard(project).loc["majority", "mcc"] + 0.05


@pytest.mark.parametrize("protocol", ["online", "cv"])
def test_leaderboard_is_invariant_to_row_order_of_undated_files(protocol):
    dataset, rng = newsroom(120, seed=7, days=1), np.random.default_rng(0)
    project = {"stories": dataset.stories.drop(columns="published_at"), "outcomes": dataset.outcomes}
    project["votes"] = dataset.votes[["story", "voter", "label", "group"]]
    settings = {"models": "lr", "features": "bow", "protocol": protocol}
    expected = compute_leaderboard(project, **settings)
    shuffled = {name: table.iloc[rng.permutation(len(table))] for name, table in project.items()}
    sorted_by_label = shuffled | {"stories": project["stories"].iloc[dataset.outcomes["label"].argsort()]}
    for reordered in (shuffled, sorted_by_label):
        pd.testing.assert_frame_equal(compute_leaderboard(reordered, **settings), expected)
