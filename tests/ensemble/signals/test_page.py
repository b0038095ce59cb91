import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from plotly.graph_objects import Figure

from newsjury_ensemble import InputError, backtest, study
from newsjury_ensemble.signals.analysis import analyze_signals
from newsjury_ensemble.signals.data import SignalData
from newsjury_ensemble.signals.factor import analyze_factor
from newsjury_ensemble.signals.portfolio import compute_holdings
from newsjury_ensemble.simulate import newsroom
from newsjury_ensemble.simulate.signals import simulate_signal_market

NO_MODELS = {"models": "none", "panel": False}


def analyze_voter(results, voter, target="1d"):
    return next(analyze_signals(SignalData(results.run), results.leaderboard, target, [voter]))


def get_answers(results, voter, target="1d"):
    return [section["answer"] for section in study.signal_page(results.run, results.leaderboard, target, voter)]


@pytest.mark.parametrize("voter", ["scorer", "labeller", "forecaster", "jury"])
def test_ic_equals_the_leaderboards(results, voter):
    analysis = analyze_voter(results, voter)
    assert analysis.ic == pytest.approx([analysis.scores[name] for name in ("ic", "ic_low", "ic_high", "n")])


def test_page_leads_with_the_finding(results):
    assert get_answers(results, "scorer")[0].startswith("scorer is reliably wrong at 1d: IC -0.")
    assert "That holds beyond" in get_answers(results, "scorer")[0]
    assert get_answers(results, "forecaster")[0].startswith("forecaster shows no skill at 1d")
    finding = get_answers(results, "contrarian")[0]
    assert finding.startswith("contrarian shows skill") and "is not shown to hold beyond" in finding


def test_ic_decays_and_quantiles_are_ordered(results):
    analysis = analyze_voter(results, "scorer")
    assert list(analysis.decay) == ["session", "1d", "2d", "5d", "10d"]
    assert analysis.decay["1d"].value < analysis.decay["10d"].value - 0.1
    assert list(analysis.quantile_returns) == ["Q1", "Q2", "Q3", "Q4", "Q5"]
    lowest, *_, highest = analysis.quantile_returns.values()
    assert analysis.spread.value == pytest.approx(highest.value - lowest.value) and analysis.spread.high < 0
    # Every score is above 50, but the threshold is the voter's own median.
    assert abs(analysis.portfolio.net_exposure) < 0.2 and analysis.portfolio.break_even_cost < 0


def test_daily_ic_is_that_of_the_export_and_of_the_next_session():
    market = simulate_signal_market(0, 900, 15, 12, planted_ic=1)
    results = backtest(**market, **NO_MODELS, half_life=0)
    closes = market["prices"].pivot(index="timestamp", columns="symbol", values="close").rename(index=pd.Timestamp)
    returns = closes.pct_change().shift(-1).stack().to_frame("1d")
    expected = analyze_factor(results.signals["scorer"], returns).ic["1d"]
    actual = analyze_voter(results, "scorer").analyze_daily_factor(half_life=0).ic["1d"].dropna()
    assert len(actual) == 15 and actual.mean() > 0.9
    assert actual.tolist() == pytest.approx(expected.tolist())


def test_event_study_separates_the_move_before_the_story_from_the_move_after(results):
    before, after = analyze_voter(results, "contrarian").event_differences
    assert before.high < 0 < after.value
    assert analyze_voter(results, "contrarian").event_paths["up"][5].value == 0


def test_session_event_study_starts_at_the_open(results):
    returns = SignalData(results.run).build_story_returns("session")
    expected = results.run.evidence.targets["session"].returns
    assert returns.event_returns[:, 6] == pytest.approx(expected, nan_ok=True) and returns.event_offsets[6] == 1


def test_dominant_symbol_is_reported(market, results):
    stories = market["stories"].assign(symbol=lambda rows: rows["symbol"].mask(rows["symbol"] < "S05", "S00"))
    assert "S00 has 4" in get_answers(backtest(**market | {"stories": stories, "horizons": "1d"}), "scorer")[0]
    assert analyze_voter(results, "scorer").dominant_asset is None


def test_neutral_votes_take_no_position(market):
    votes = market["votes"].query("voter == 'labeller'")[["story", "voter", "label"]]
    results = backtest(**market | {"votes": votes})
    labels = votes.set_index("story")["label"][results.run.evidence.stories["id"]].to_numpy()
    for voter in ("labeller", "majority", "jury"):
        signal = analyze_voter(results, voter).signal
        assert not signal.position[labels[signal.story_index] == "neutral"].any() and signal.position.any()
    standing = study.Standing.of(results.run, results.leaderboard, "1d")
    (trading,) = (section for section in study.voter_page(standing, "labeller") if "Following" in section["title"])
    assert trading["answer"].startswith(f"{(standing.answers.is_scored & (labels != 'neutral')).sum()} trades")


def test_zero_on_a_signed_scale_takes_no_position(market):
    votes = market["votes"].query("voter == 'contrarian'")[["story", "voter", "score"]]
    signal = analyze_voter(
        backtest(**market | {"votes": votes.assign(score=votes["score"].round() + 1)}), "contrarian"
    ).signal
    assert (signal.value == 0).sum() > 50 and not signal.position[signal.value == 0].any()


@pytest.mark.parametrize("target", ["session", "1d", "5m"])
def test_each_story_alone_earns_its_outcome(results, target):
    if target == "5m":
        tables = newsroom(60, days=2).tables
        results = backtest(**tables, horizons="5m", benchmark=tables["prices"]["symbol"][0], **NO_MODELS)
    path, returns = SignalData(results.run).build_path(target), results.run.evidence.targets[target].returns
    stories = np.flatnonzero(~np.isnan(returns))[:50]
    earned = [compute_holdings(path, np.array([story]), np.ones(1))[:-1] @ path.step_return[1:] for story in stories]
    assert len(stories) == 50 and earned == pytest.approx(returns[stories], abs=1e-5)


def test_market_without_skill_gives_no_claim():
    results = backtest(**simulate_signal_market(1, 600, 120), **NO_MODELS)
    analyses = list(analyze_signals(SignalData(results.run), results.leaderboard, "1d", results.leaderboard["voter"]))
    assert len(analyses) > 5
    assert not any(each.has_skill or each.is_reliably_wrong or each.adds_information for each in analyses)


def test_learner_is_not_called_wrong_for_a_level_that_all_stories_of_a_day_share(results):
    analysis = analyze_voter(results, "jury")
    stories = analysis.signal.story_index
    returns = pd.Series(analysis.target_returns["1d"].returns[stories])
    level = -returns.groupby(analysis.daily.story_session[stories]).transform("mean").fillna(0).to_numpy()
    signal, scores = replace(analysis.signal, value=level), analysis.scores | {"skill": "no"}
    assert not replace(analysis, signal=signal, scores=scores).is_reliably_wrong
    assert replace(analysis, signal=signal, scores=scores | {"kind": "program"}).is_reliably_wrong


def test_sealed_prices_change_nothing_on_the_page(market):
    prices = market["prices"].copy()
    is_sealed = prices["timestamp"] >= "2021-05-01"
    prices.loc[is_sealed, ["open", "close"]] *= np.random.default_rng(0).uniform(0.9, 1.1, (is_sealed.sum(), 2))
    first, second = (
        backtest(**market | {"prices": table}, seal_from="2021-05-01") for table in (market["prices"], prices)
    )
    for target in ("session", "1d"):
        assert study.signal_page(first.run, first.leaderboard, target, "jury") == study.signal_page(
            second.run, second.leaderboard, target, "jury"
        )


def test_report_has_the_jury_and_the_strongest_voters_with_valid_charts(results):
    (page,) = (page for page in study.pages(results.run, results.leaderboard) if page["key"] == "signals")
    sections = json.loads(json.dumps(page["sections"], allow_nan=False))
    voters = {section["title"].partition(",")[0] for section in sections if section.get("opens")}
    assert voters >= {"jury", "scorer", "contrarian"} and len(sections) == 6 * len(voters)
    assert all(Figure(chart["figure"]).data for section in sections[:6] for chart in section["charts"])


def test_uploaded_returns_without_prices_give_ic_and_quantiles(market, results):
    outcomes = results.outcomes.query("target == '1d'").assign(source="upload")
    uploaded = backtest(**market | {"prices": None, "outcomes": outcomes, "horizons": "1d"})
    assert [answer[:24] for answer in get_answers(uploaded, "scorer")] == [
        "scorer is reliably wrong",
        "The spread, Q5 less Q1, ",
    ]
    pd.testing.assert_index_equal(uploaded.signals.index, results.signals.index[:0])


@pytest.mark.parametrize(("target", "voter"), [("label", "jury"), ("1d", "nobody")])
def test_unknown_target_or_voter_is_rejected(results, target, voter):
    with pytest.raises(InputError):
        study.signal_page(results.run, results.leaderboard, target, voter)


def test_session_portfolio_of_a_reaction_starts_after_the_story(market, results):
    reaction = backtest(**market | {"horizons": "session"}, reaction=True)
    actual, expected = (analyze_voter(run, "labeller", "session") for run in (reaction, results))
    assert actual.ic.value != expected.ic.value
    np.testing.assert_array_equal(actual.portfolio.gross_return, expected.portfolio.gross_return)
    np.testing.assert_array_equal(actual.story_returns.event_returns, expected.story_returns.event_returns)
