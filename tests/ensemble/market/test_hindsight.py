"""Simulated prices and stories on which a naive reader gives false skill or false returns."""

import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble import InputError, Settings, tables
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.market.windows import BENCHMARK_JUMP, PRICE_JUMP, REASONS

MAX_CHANCE_CORRELATION = 0.25


def make_stories(times, symbols="ACME"):
    ids = [f"s{index}" for index in range(len(times))]
    return pd.DataFrame({"id": ids, "headline": ids, "symbol": symbols, "published_at": times})


def correlate_with_returns(stories, prices, is_up, **settings):
    outcomes = read_evidence(stories, None, prices, None, Settings(**settings)).outcomes
    assert len(outcomes) > 0.9 * len(stories)
    return np.corrcoef(pd.Series(is_up, index=stories["id"])[outcomes["story"]], outcomes["return"] > 0)[0, 1]


def test_naive_story_times_require_timezone_with_prices():
    """Stories at 16:30 in New York report the move that the next close shows."""
    rng = np.random.default_rng(0)
    holidays = ["01-16", "02-20", "04-07", "05-29", "06-19", "07-04", "09-04", "11-23"]
    days = pd.bdate_range("2023-01-03", "2023-12-22").difference(pd.to_datetime([f"2023-{day}" for day in holidays]))
    is_up, log_returns = rng.random(len(days)) < 0.5, rng.normal(0, 0.01, len(days))
    log_returns[1:] += np.where(is_up[:-1], 0.02, -0.02)
    stories = make_stories(days.strftime("%Y-%m-%d 16:30"))
    prices = pd.DataFrame({"symbol": "ACME", "date": days.strftime("%F"), "close": 100 * np.exp(log_returns.cumsum())})
    for source in (stories, tables.read("stories", stories, Settings())):
        with pytest.raises(InputError, match=r"row 1.*--timezone"):
            read_evidence(source, None, prices, None, Settings(exchange="XNYS"))
    assert len(read_evidence(stories, None, None, None, Settings()).stories) == len(days)
    correlation = correlate_with_returns(stories, prices, is_up, exchange="XNYS", timezone="America/New_York")
    assert abs(correlation) < MAX_CHANCE_CORRELATION
    assert correlate_with_returns(stories, prices, is_up, exchange="XNYS", timezone="UTC") > 0.8


def test_price_snapshots_are_not_shifted():
    """Each story reports a jump that the first snapshot after it already shows."""
    rng = np.random.default_rng(0)
    days = pd.bdate_range("2023-01-03", periods=100, tz="UTC")
    timestamps = days.repeat(48) + pd.to_timedelta(np.tile(900 + 5 * np.arange(48), 100), "min")
    bar_indices = np.array([day * 48 + offset for day in range(100) for offset in (5, 20, 35)])
    is_up, log_returns = rng.random(300) < 0.5, rng.normal(0, 0.001, len(timestamps))
    log_returns[bar_indices + 1] += np.where(is_up, 0.003, -0.003)
    stories = make_stories(timestamps[bar_indices] + pd.Timedelta("2min"))
    prices = pd.DataFrame({"Datetime": timestamps, "Symbol": "ACME", "Price": 100 * np.exp(log_returns.cumsum())})
    assert abs(correlate_with_returns(stories, prices, is_up, horizons="5m")) < MAX_CHANCE_CORRELATION
    assert correlate_with_returns(stories, prices, is_up, horizons="5m", stamped="start") > 0.8


def resolve_daily(closes, story_days=(0,), symbol="ACME", settings=None, **columns):
    days = pd.date_range("2022-01-01", periods=len(closes))
    prices = pd.DataFrame({"symbol": "ACME", "date": days.strftime("%F"), "close": closes, **columns})
    stories = make_stories(days[list(story_days)].strftime("%FT12:00Z"), symbol)
    return read_evidence(stories, None, prices, None, Settings(exchange="24/7", **(settings or {})))


@pytest.mark.parametrize("ratio", [1 / 2, 1 / 3, 1 / 4, 1 / 10, 1 / 20, 1 / 100, 2, 8, 100])
def test_unadjusted_split_gives_no_outcome(ratio):
    log_returns = np.random.default_rng(0).normal(0, 0.02, 60)
    split_days = [10, 30, 50]
    log_returns[np.add(split_days, 1)] += np.log(ratio)
    evidence = resolve_daily(400 * np.exp(log_returns.cumsum()), range(59))
    assert evidence.unresolved["story"].tolist() == [f"s{day}" for day in split_days]
    assert set(evidence.unresolved["reason"]) == {REASONS[PRICE_JUMP]}
    assert evidence.outcomes["return"].abs().max() < 0.1


@pytest.mark.parametrize(
    ("closes", "adjusted", "expected"),
    [
        ([100, 25.25], [25, 25.25], [0.01]),
        ([100, 50], [100, 50], [-0.5]),
        ([100, 60], None, [-0.4]),
        ([100, 67], None, []),
        ([100, 10.1], [100, 10.1], []),
        ([100, 50], [100, np.nan], []),
    ],
)
def test_adjusted_closes_confirm_only_moderate_jumps(closes, adjusted, expected):
    assert resolve_daily(closes, adj_close=adjusted).outcomes["return"].tolist() == pytest.approx(expected)


def test_cancelling_jumps_keep_return_valid():
    assert resolve_daily([1850, 18.6, 1887], settings={"horizons": "2d"}).outcomes["return"].item() == pytest.approx(
        0.02
    )


def test_benchmark_split_gives_no_outcome():
    prices = pd.DataFrame({"date": ["2022-01-01", "2022-01-02"], "ACME": [100, 101], "INDEX": [400, 100]})
    settings = Settings(exchange="24/7", benchmark="index")
    evidence = read_evidence(make_stories(["2022-01-01T12:00Z"]), None, prices, None, settings)
    assert evidence.unresolved["reason"].tolist() == [REASONS[BENCHMARK_JUMP]]


def test_symbol_matches_prices_in_another_case():
    assert resolve_daily([100, 101], symbol="acme").outcomes["return"].item() == pytest.approx(0.01)
