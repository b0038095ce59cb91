import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import brier_score_loss, matthews_corrcoef

from newsjury_ensemble import backtest, study
from newsjury_ensemble.scoring.ranking import LEADERBOARD_COLUMNS, add_missing_columns, build_leaderboard
from newsjury_ensemble.simulate import artefacts, newsroom
from newsjury_ensemble.study.sections.ranking import summarize_leaderboard


@pytest.mark.parametrize("seed", [101, 102, 103])
def test_true_probabilities_of_rare_events_have_skill_and_rank_above_an_alarmist(seed):
    leaderboard = backtest(**artefacts.simulate_rare_events(seed), models="none").leaderboard
    people = leaderboard[leaderboard["kind"] == "person"]
    assert people["voter"].tolist() == ["calibrated", "alarmist"]
    assert people.iloc[0][["skill", "tested_by", "ranked_by"]].tolist() == ["yes", "auc", "brier_skill"]


def test_report_leads_with_brier_skill_for_probabilities():
    results = backtest(**artefacts.simulate_rare_events(101), models="none")
    section = study.pages(results.run, results.leaderboard)[0]["sections"][0]
    assert "leads, with Brier skill 0." in section["answer"]
    columns = section["tables"][0]["columns"]
    assert columns[:4] == ["voter", "skill", "brier_skill", "peer_score"] and {"mcc", "f1", "auc"} < set(columns)


def test_brier_skill_and_auc_test_match_scikit_learn_and_scipy(make_run):
    project = artefacts.simulate_rare_events(5, 600, has_skill=False)
    row = build_leaderboard(make_run(**project)).set_index("voter").loc["alarmist"]
    true_labels = (project["outcomes"]["label"] == "positive").to_numpy()
    probabilities = project["votes"].query("voter == 'alarmist'")["probability"].to_numpy()
    assert row["brier_skill"] == pytest.approx(1 - brier_score_loss(true_labels, probabilities) / true_labels.var())
    expected = stats.mannwhitneyu(probabilities[true_labels], probabilities[~true_labels], alternative="greater").pvalue
    assert row["p_value"] == pytest.approx(expected, abs=0.03)


def test_peer_score_compares_with_other_voters_on_the_same_stories(make_run):
    rows = [("a", "ann", 0.9), ("a", "bo", 0.5), ("a", "cy", 0.3), ("b", "ann", 0.2), ("c", "dee", 0.5)]
    votes = pd.DataFrame(rows, columns=["story", "voter", "probability"])
    outcomes = pd.DataFrame({"story": list("abc"), "label": ["positive", "non-positive", "positive"]})
    peer_scores = build_leaderboard(make_run(votes=votes, outcomes=outcomes)).set_index("voter")["peer_score"]
    assert peer_scores[["ann", "bo", "cy"]].tolist() == pytest.approx([0.37 - 0.01, 0.25 - 0.25, 0.13 - 0.49])
    assert np.isnan(peer_scores["dee"])


def test_ic_matches_spearman_and_finds_skill_in_probabilities_that_never_cross_one_half(make_run):
    rng = np.random.default_rng(0)
    returns, story_ids = rng.normal(0, 0.01, 600), np.arange(600).astype(str)
    times = pd.date_range("2024-01-01T12:01Z", periods=600, freq="3h")
    probabilities = {"optimist": 0.75 + 2 * returns + rng.normal(0, 0.05, 600), "noise": rng.random(600)}
    votes = pd.concat(
        pd.DataFrame({"story": story_ids, "voter": voter, "probability": values.round(2)})
        for voter, values in probabilities.items()
    )
    stories = pd.DataFrame({"id": story_ids, "text": "-", "published_at": times})
    outcomes = pd.DataFrame({"story": story_ids, "target": "1h", "return": returns})
    leaderboard = build_leaderboard(make_run(stories, votes, outcomes=outcomes)).set_index("voter")
    row, expected = leaderboard.loc["optimist"], stats.spearmanr(probabilities["optimist"].round(2), returns).statistic
    assert row["ic"] == pytest.approx(expected)
    assert [row["ic_low"], row["ic_high"]] == pytest.approx([expected - 0.07, expected + 0.07], abs=0.02)
    assert leaderboard["skill"].to_dict() == {"optimist": "yes", "noise": "no"} and row["tested_by"] == "ic"


def test_probabilities_over_three_labels_are_tested_by_rank(make_run):
    rng, labels = np.random.default_rng(0), ["a", "b", "c"]
    true_probabilities = [0.6, 0, 0] + 0.4 * rng.dirichlet([0.3] * 3, 800)
    true_labels = (rng.random((800, 1)) > true_probabilities.cumsum(axis=1)).sum(axis=1)
    votes = pd.concat(
        pd.DataFrame(values, columns=["p_a", "p_b", "p_c"]).assign(story=range(800), voter=voter)
        for voter, values in {"calibrated": true_probabilities, "noise": rng.permutation(true_probabilities)}.items()
    )
    outcomes = pd.DataFrame({"story": range(800), "label": np.array(labels)[true_labels]})
    leaderboard = build_leaderboard(make_run(votes=votes, outcomes=outcomes))
    assert leaderboard[["voter", "skill"]].to_numpy().tolist() == [["calibrated", "yes"], ["noise", "no"]]


def test_duplicate_voters_are_not_counted_as_tests():
    dataset = newsroom(200, days=1)
    results = backtest(None, dataset.votes[dataset.votes["voter"] == "expert-1"], None, dataset.outcomes)
    leaderboard = results.leaderboard
    assert leaderboard["voter"][0] == "expert-1" and set(leaderboard["same_as"][1:]) == {"expert-1"}
    assert leaderboard["p_adjusted"][0] == leaderboard["p_value"][0]
    assert summarize_leaderboard(study.Standing.of(results.run, leaderboard, "label")).startswith(
        "1 of 1 voter shows skill"
    )


@pytest.mark.parametrize("models", ["none", "lr"])
def test_computed_voters_are_ranked_on_the_same_stories(models):
    dataset = newsroom(300, days=1)
    votes = dataset.votes[dataset.votes["story"].isin(dataset.stories["id"][:200])]
    results = backtest(dataset.stories, votes, None, dataset.outcomes, models=models, panel=False, features="bow")
    leaderboard = results.leaderboard.set_index("voter")
    assert leaderboard.loc["jury", "n"] == {"none": 200, "lr": 300}[models]
    computed = leaderboard[leaderboard["kind"] != "person"]
    assert computed["rank_n"].nunique() == 1
    labels = results.forecasts.pivot(index="story", columns="voter", values="label").dropna()
    true_labels = dataset.outcomes.set_index("story")["label"][labels.index]
    for voter in ("jury", "dawid-skene"):
        assert leaderboard.loc[voter, "rank_score"] == pytest.approx(matthews_corrcoef(true_labels, labels[voter]))
    assert leaderboard.index.get_loc("jury") < leaderboard.index.get_loc("majority")
    headline = summarize_leaderboard(study.Standing.of(results.run, results.leaderboard, "label"))
    assert headline.endswith("that computed voters share.") == (models == "lr" and leaderboard.index[0] == "jury")


def test_leaderboard_stored_by_an_earlier_version_gets_the_new_columns(make_labelled_run):
    leaderboard = build_leaderboard(make_labelled_run([0, 1] * 20, {"ann": [0, 1] * 20}))
    upgraded = add_missing_columns(leaderboard.loc[:, :"p_adjusted"])
    assert tuple(upgraded.columns) == LEADERBOARD_COLUMNS
    assert upgraded.loc[0, ["ranked_by", "rank_score", "rank_n"]].tolist() == ["mcc", 1, 40]
