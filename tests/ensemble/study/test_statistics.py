from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.feature_selection import mutual_info_classif
from sklearn.metrics import matthews_corrcoef
from statsmodels.formula.api import logit
from statsmodels.stats.anova import AnovaRM

from newsjury_ensemble.study.sections import block_evaluation, crowd, sentiment
from newsjury_ensemble.study.sections.ceiling import compute_ceilings
from newsjury_ensemble.study.sections.corpus import compute_term_scores
from newsjury_ensemble.study.sections.slices import build_stress_section


def test_block_evaluation_matches_scipy(standing):
    scores = block_evaluation.compute_block_scores(standing.answers.select_names("expert-1", "majority"))
    record = standing.record("expert-1")
    block_index = np.arange(len(record)) * 10 // len(record)
    expected = [matthews_corrcoef(rows["outcome"], rows["label"]) for _, rows in record.groupby(block_index)]
    assert scores["mcc"][:10].tolist() == pytest.approx(expected)
    row = (
        block_evaluation.run_t_tests(scores.replace("majority", block_evaluation.BASELINE))
        .set_index("voter")
        .loc["expert-1"]
    )
    test = stats.ttest_rel(expected, scores["mcc"][10:])
    assert row[["standard_error", "t", "p_value"]].tolist() == pytest.approx([stats.sem(expected), *test])


def test_anova_matches_repeated_measures_anova(standing):
    scores = block_evaluation.compute_block_scores(
        standing.answers.select_names("expert-1", "careful-1", "majority", "ew")
    )
    expected = AnovaRM(scores, "mcc", "block", ["kind"], aggregate_func="mean").fit().anova_table.iloc[0]
    assert block_evaluation.run_anova(scores, "kind") == pytest.approx(
        tuple(expected[["Num DF", "Den DF", "F Value", "Pr > F"]])
    )


def test_stress_test_selects_the_largest_absolute_returns(standing, read_table_csv):
    record = standing.record("expert-1")
    top = record.loc[record["return"].abs().nlargest(len(record) * 30 // 100).index]
    row = read_table_csv(build_stress_section(standing)).set_index(["top_percent", "voter"]).loc[(30, "expert-1")]
    assert row[["n", "mcc"]].tolist() == pytest.approx([len(top), matthews_corrcoef(top["outcome"], top["label"])])


def test_error_regression_matches_statsmodels_on_a_planted_trait():
    rng = np.random.default_rng(0)
    traits = pd.DataFrame({"expert": ["no", "no", "yes"] * 10, "age": rng.integers(20, 70, 30)}).rename(index=str)
    votes = pd.DataFrame({"voter": traits.index.repeat(100), "group": "crowd", "seconds": np.nan, "ordinal": 1})
    votes["story"] = np.arange(3000) % 100
    joined = votes.join(traits, on="voter")
    votes["is_error"] = rng.random(3000) < np.where(joined["expert"] == "yes", 0.15, 0.4)
    estimates = crowd.fit_error_regression(votes, traits).set_index("term")
    fit = logit("is_error ~ expert + age", joined.assign(is_error=votes["is_error"].astype(int))).fit(disp=0)
    assert estimates["odds_ratio"].tolist() == pytest.approx(np.exp(fit.params[1:]).tolist())
    assert (estimates["p_adjusted"] < 0.05).to_dict() == {"expert: yes (against no)": True, "age": False}


def test_small_correlated_group_gives_few_false_positives():
    rng, false_positive_count = np.random.default_rng(0), 0
    votes = pd.DataFrame({"voter": np.arange(15).repeat(200).astype(str), "story": np.tile(np.arange(200), 15)})
    votes = votes.assign(group=np.where(votes.index < 600, "trained", "crowd"), seconds=np.nan, ordinal=1)
    for _ in range(40):
        is_error = rng.random((15, 200)) < 0.5
        is_error[1:3] = is_error[0] ^ (rng.random((2, 200)) < 0.1)
        false_positive_count += (
            crowd.fit_error_regression(votes.assign(is_error=is_error.ravel()))["p_value"].item() < 0.05
        )
    assert false_positive_count <= 4


def test_t_tests_accept_a_constant_baseline(standing):
    predictions = standing.answers.select_names("expert-1", "model:lr")
    scores = block_evaluation.compute_block_scores(
        replace(predictions, predicted_labels=np.where(predictions.voter_index == 1, 0, predictions.predicted_labels))
    )
    tests = block_evaluation.run_t_tests(scores).set_index("voter")
    expert_scores = scores["mcc"][scores["voter"] == "expert-1"]
    assert tests["mean_mcc"]["model:lr"] == 0
    assert tests["p_value"]["expert-1"] == pytest.approx(stats.ttest_1samp(expert_scores, 0).pvalue)


def test_sentiment_leading_by_one_day_peaks_at_lag_one():
    rng = np.random.default_rng(0)
    closes = pd.Series(pd.bdate_range("2024-01-01", periods=80, tz="UTC") + pd.Timedelta(hours=21))
    moves = rng.normal(0, 0.01, 80)
    prices = pd.DataFrame(
        {"symbol": "X", "timestamp": closes, "close": np.cumprod(1 + moves), "adj_close": np.nan, "series": "daily"}
    )
    days = sentiment.compute_daily_closes(prices, "UTC")
    is_next_day_up = pd.Series(np.roll(moves, -1) > 0)
    before, after = (
        sentiment.compute_lagged_correlations(
            sentiment.compute_daily_index(days, closes + pd.Timedelta(hours=hours), is_next_day_up), "UTC"
        )
        .query("period == 'all'")
        .set_index("lag")
        for hours in (-1, 1)
    )
    assert before["correlation"][1] == pytest.approx(stats.pearsonr(is_next_day_up[1:-1], moves[2:]).statistic)
    # The same stories after the close are part of the move that they report.
    assert (before["correlation"].idxmax(), after["correlation"].idxmax()) == (1, 0)


def test_mutual_information_matches_scikit_learn():
    rng = np.random.default_rng(0)
    present, true_labels = rng.random((200, 4)) < 0.3, rng.integers(3, size=200)
    present[:, 0] |= true_labels == 2
    ranked = compute_term_scores([list(np.array(list("abcd"))[row]) for row in present], true_labels)
    assert ranked["mutual_information"].tolist() == pytest.approx(
        mutual_info_classif(present, true_labels, discrete_features=True)
    )
    assert ranked.loc[ranked["chi_square"].idxmax(), ["term", "leans"]].tolist() == ["a", 2]


def test_true_story_labels_raise_the_ceiling_on_returns(standing):
    scores = compute_ceilings(standing, "model:lr").set_index("perfect_stage")["mcc"]
    assert scores["as it is"] == pytest.approx(standing.rows.set_index("voter")["mcc"]["model:lr"])
    assert scores["reading of the story"] > 0.9 > scores["threshold"] >= scores["as it is"]
