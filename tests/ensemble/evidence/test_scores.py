"""Scores as votes: reading, strengths, calibration, ranking and hindsight."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from newsjury_ensemble import InputError, Settings, backtest, tables
from newsjury_ensemble.estimation import read_estimator
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.evidence.scores import WINDOW_SIZE, ScoreModel, ScoreScale, compute_strengths
from newsjury_ensemble.evidence.signals import get_positions
from newsjury_ensemble.scoring.predictions import collect_predictions
from newsjury_ensemble.simulate.projects import simulate_scores

WITHOUT_MODELS = {"models": "none", "panel": False}


def read_votes(content, **options):
    return tables.read_all("votes", io.BytesIO(content.encode()), Settings(**options))


def get_strengths(scores):
    return compute_strengths(np.zeros(len(scores), np.int64), np.array(scores, dtype=float))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("story,voter,score\na,v,-0.5\nb,v,\nc,v,100\n", [-0.5, 100]),
        ("story;voter;Sentiment Score\na;v;-0,5\nb;v;0\n", [-0.5, 0]),
        ("story,voter,sentiment\na,v,0.25\nb,v,-1\n", [0.25, -1]),
        ("story,voter,label,score\na,v,,3\nb,w,positive,0.9\nc,w,,0\n", [3, np.nan]),
    ],
)
def test_scores_are_read_as_given(content, expected):
    np.testing.assert_array_equal(read_votes(content).tables["votes"]["score"], expected)


def test_score_beside_every_label_is_left_out_until_requested():
    content = "story,voter,label,score\na,v,negative,0.99\n"
    result = read_votes(content)
    assert "score" not in result.tables["votes"] and "--columns votes.label=" in result.notes[0]
    assert read_votes(content, columns="votes.label=").tables["votes"]["score"].tolist() == [0.99]


def test_confidence_of_an_abstention_is_not_a_score():
    votes = read_votes("story,voter,label,score\na,v,cat,0.9\nb,v,,0\n", labels="cat,dog").tables["votes"]
    assert votes["story"].tolist() == ["a"] and "score" not in votes


def test_estimate_does_not_read_peoples_scores_as_labels():
    ids = [f"s{index}" for index in range(60)]
    stories, labels = pd.DataFrame({"id": ids, "text": ids}), pd.DataFrame({"story": ids[:30], "label": "positive"})
    # Half of these scores are below their median, although all are near the top of the scale.
    scores = pd.DataFrame({"story": ids, "voter": "ann", "score": 90 + np.arange(60) % 10})
    estimator = read_estimator(stories, scores, labels, random_sample=True, **WITHOUT_MODELS)
    assert estimator.observations.is_labelled.sum() == 30
    assert "People's scores are not labels, and are left out: 60." in estimator.notes


@pytest.mark.parametrize(
    ("content", "expected"),
    [(b"id,user,score,title\n1,ann,57,Acme rises\n", "stories"), (b"id,user,score\n1,ann,57\n", "votes")],
)
def test_forum_posts_are_not_guessed_to_be_votes(content, expected):
    assert tables.guess_kind(io.BytesIO(content), Settings(), name="data.csv") == expected


@pytest.mark.parametrize("rows", ["a,v,high,", "a,v,inf,", "a,v,1,\na,v,2,", "a,v,1," + "x" * 2001])
def test_invalid_score_or_rationale_is_rejected(rows):
    with pytest.raises(InputError, match=r"line \d, column '(score|rationale)'"):
        read_votes(f"story,voter,score,rationale\n{rows}\n")


@settings(max_examples=50, deadline=None)
@given(st.lists(st.integers(-5, 5), min_size=1, max_size=60), st.integers(1, 60))
def test_strength_depends_only_on_order_of_earlier_scores(scores, count):
    strengths = get_strengths(scores)
    np.testing.assert_array_equal(get_strengths(scores[:count]), strengths[:count])
    np.testing.assert_array_equal(get_strengths([score**3 for score in scores]), strengths)
    np.testing.assert_array_equal(np.sign(get_strengths([-1, *scores]))[1:], np.sign(scores))


def test_unsigned_scale_is_neutral_at_its_median():
    assert np.sign(get_strengths([70, 75, 80] * 10 + [74, 75, 76, 0]))[-4:].tolist() == [-1, 0, 1, -1]


def test_scale_from_history_continues_beyond_window():
    scores = [-1, *np.random.default_rng(0).random(WINDOW_SIZE + 50).tolist()]
    assert ScoreScale(scores[:-1]).get_strength(scores[-1]) == get_strengths(scores)[-1]


def test_calibration_approaches_logistic_regression():
    rng, model = np.random.default_rng(0), ScoreModel(["yes", "no"], "yes")
    strengths = rng.normal(size=3000)
    is_yes = rng.logistic(size=3000) < 0.8 - 0.6 * strengths
    for strength, outcome in zip(strengths.tolist(), is_yes.tolist(), strict=True):
        model.learn_outcome(strength, 1 - outcome)
    expected = LogisticRegression().fit(strengths[:, None], is_yes).predict_proba([[-2], [0], [2]])[:, 1]
    assert [model.predict(strength)[0] for strength in (-2, 0, 2)] == pytest.approx(expected, abs=0.02)


def test_neutral_label_or_score_takes_no_position():
    votes = "story,voter,label,score\na,v,,0.4\nb,v,,0\nc,v,,-0.1\na,w,positive,\nb,w,neutral,\nc,w,negative,\n"
    stories = pd.DataFrame({"id": list("abc"), "text": "-", "published_at": pd.date_range("2024", periods=3, tz="UTC")})
    outcomes = pd.DataFrame({"story": list("abc"), "target": "1d", "return": [0.01, -0.02, -0.01]})
    run = backtest(stories, io.BytesIO(votes.encode()), None, outcomes, **WITHOUT_MODELS).run
    assert get_positions(run.evidence.votes, run.evidence.settings).tolist() == [1, 1, 0, 0, -1, -1]
    preds = collect_predictions(run, "1d")
    assert preds.select_names("v", "w", "majority").positions.tolist() == [1, 0, -1] * 3
    assert not preds.positions[preds.story_index == 1].any()


def test_votes_pickled_without_scores_load():
    votes = read_evidence(None, io.BytesIO(b"story,voter,label\na,v,yes\n"), None, None, Settings()).votes
    for name in ("scores", "strengths"):
        del vars(votes)[name]
    assert pickle.loads(pickle.dumps(votes)).take(np.array([0])).is_score.tolist() == [False]


@pytest.fixture(scope="module")
def market():
    return simulate_scores(0, story_count=600, day_count=150, voter_count=3, planted_ic=0.4)


@pytest.fixture(scope="module")
def baseline(market):
    return backtest(**market, **WITHOUT_MODELS)


def test_board_ranks_scores_by_ic(market, baseline):
    board = baseline.leaderboard.query("target == 'session'").set_index("voter")
    rows = market["votes"].query("voter == 'planted'").merge(baseline.outcomes.query("target == 'session'"), on="story")
    assert board.loc["planted", "ic"] == pytest.approx(spearmanr(rows["score"], rows["return"])[0])
    assert board.loc["planted", "auc"] == pytest.approx(roc_auc_score(rows["return"] > 0, rows["score"]))
    assert set(board["ranked_by"]) == {"ic"} and board.loc[["planted", "jury"], "skill"].tolist() == ["yes", "yes"]
    assert set(board.filter(like="voter-", axis=0)["skill"]) == {"no"}
    assert "planted" in baseline.report()


@pytest.mark.parametrize("labels", [["negative", "positive"], ["negative", "neutral", "positive"]])
def test_board_ranks_scores_on_question_by_auc(labels):
    rng, ids = np.random.default_rng(0), np.arange(300).astype(str)
    truth = rng.integers(len(labels), size=300)
    scores = {"good": 50 + 10 * truth + rng.normal(0, 4, 300), "noise": np.zeros(300)}
    for label_index in range(len(labels)):
        # The same distribution for every label, so that chance cannot give it skill.
        scores["noise"][truth == label_index] = rng.permutation(np.linspace(-1, 1, (truth == label_index).sum()))
    votes = pd.concat(pd.DataFrame({"story": ids, "voter": name, "score": values}) for name, values in scores.items())
    outcomes = pd.DataFrame({"story": ids, "label": np.array(labels)[truth]})
    results = backtest(votes=votes, outcomes=outcomes, **WITHOUT_MODELS)
    board = results.leaderboard.set_index("voter")
    assert board.loc[["good", "noise", "jury"], "skill"].tolist() == ["yes", "no", "yes"]
    assert set(board["ranked_by"]) == {"auc"}
    assert board.loc["good", "rank_score"] == pytest.approx(board.loc["good", "auc"])
    assert board.loc["noise", "rank_low"] < 0.5 < board.loc["noise", "rank_high"] < board.loc["good", "rank_low"]
    assert board.loc["jury", "accuracy"] > 0.7 and "Chance is 0.5" in results.report()


@pytest.mark.parametrize("seed", range(2))
def test_future_scores_and_prices_change_no_forecast(market, baseline, seed):
    rng, stories, votes, prices = (
        np.random.default_rng(seed),
        *(market[name].copy() for name in ("stories", "votes", "prices")),
    )
    cutoff = stories["published_at"][rng.integers(100, 300)]
    earlier_ids = stories["id"][stories["published_at"] <= cutoff]
    is_later = ~votes["story"].isin(earlier_ids)
    votes.loc[is_later, "score"] = rng.normal(0, 1000, is_later.sum())
    # The bar of the cutoff's own day has opened, but is known only at its close.
    is_unknown = prices["date"] >= f"{cutoff:%Y-%m-%d}"
    prices.loc[is_unknown, ["open", "close"]] *= rng.uniform(0.9, 1.1, (is_unknown.sum(), 2))
    if seed:
        stories, votes = stories[stories["id"].isin(earlier_ids)], votes[~is_later]
    changed = backtest(stories, votes, prices, exchange="24/7", **WITHOUT_MODELS)
    actual, expected = (
        run.forecasts[run.forecasts["story"].isin(earlier_ids)].reset_index(drop=True) for run in (changed, baseline)
    )
    assert set(actual["target"]) == {"session", "1d"} and actual["decision_at"].max() == cutoff
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)
