"""The horizon `session`, from a daily bar's open to its close."""

import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble import InputError, Settings, backtest, tables
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.market import windows

# 3 July closes early and 4 July is a holiday. The stock splits in two before 8 July.
PRICES = pd.DataFrame(
    {
        "symbol": "ACME",
        "date": ["2024-07-01", "2024-07-02", "2024-07-03", "2024-07-05", "2024-07-08"],
        "open": [100, 110, 100, 100, 50],
        "close": [101, 112.2, 103, 104, 52.5],
        "adj_close": [50.5, 56.1, 51.5, 52, 52.5],
    }
)


def resolve(times, prices=PRICES, outcomes=None, **settings):
    ids = [f"s{index}" for index in range(len(times))]
    stories = pd.DataFrame({"id": ids, "headline": ids, "symbol": "ACME", "published_at": times})
    settings = Settings(**{"exchange": "XNYS", "timezone": "America/New_York", "horizons": "session", **settings})
    return read_evidence(stories, None, prices, outcomes, settings)


@pytest.mark.parametrize(
    ("published_at", "expected", "known_at"),
    [
        ("2024-07-01 09:30:00", 0.01, "2024-07-01T20:00Z"),
        ("2024-07-01 09:30:01", 0.02, "2024-07-02T20:00Z"),
        ("2024-07-01 22:00", 0.02, "2024-07-02T20:00Z"),
        ("2024-07-02", 0.03, "2024-07-03T17:00Z"),
        ("2024-07-04 08:00", 0.04, "2024-07-05T20:00Z"),
        ("2024-07-06 12:00", 0.05, "2024-07-08T20:00Z"),
    ],
)
def test_return_starts_at_first_open(published_at, expected, known_at):
    [row] = resolve([published_at]).outcomes.to_dict("records")
    assert (row["return"], row["known_at"]) == (pytest.approx(expected), pd.Timestamp(known_at))


def test_is_default_only_with_opens_and_exchange():
    times = ["2024-07-01 08:00"]
    assert list(resolve(times, horizons="").targets) == ["session", "1d"]
    assert list(resolve(times, PRICES.drop(columns="open"), horizons="").targets) == ["1d"]
    stamped = PRICES.assign(date=PRICES["date"] + "T20:00Z")
    assert list(resolve(times, stamped, horizons="", exchange=None).targets) == ["1d"]
    with pytest.raises(InputError, match="--exchange"):
        resolve(times, stamped, exchange=None)


@pytest.mark.parametrize(
    ("prices", "reason"),
    [
        (PRICES.assign(open=[0, 110, 100, 100, 50]), windows.NO_OPEN),
        (PRICES.drop(columns="close"), windows.NO_OPEN),
        (PRICES[1:], windows.NO_SESSION_BAR),
        (PRICES.assign(close=PRICES["adj_close"]), windows.PRICE_JUMP),
    ],
)
def test_unusable_open_gives_no_outcome(prices, reason):
    assert resolve(["2024-07-01 08:00"], prices).unresolved["reason"].tolist() == [windows.REASONS[reason]]


def test_benchmark_is_subtracted_over_same_session():
    prices = pd.concat([PRICES, PRICES.assign(symbol="SPY", open=200, close=201, adj_close=190)])
    assert resolve(["2024-07-01 17:00"], prices, benchmark="SPY").outcomes["return"].item() == pytest.approx(0.015)


def test_reaction_starts_at_last_open_or_close():
    returns = resolve(["2024-07-01 12:00", "2024-07-01 17:00"], reaction=True).outcomes["return"]
    assert returns.tolist() == pytest.approx([0.01, 112.2 / 101 - 1])


def test_bar_of_earlier_market_does_not_start_before_story():
    london = PRICES.assign(date=PRICES["date"] + "T15:30Z", series="daily")
    assert resolve(["2024-07-01T12:00Z"], london, stamped="end").outcomes["return"].item() == pytest.approx(0.02)


def test_uploaded_return_is_known_at_session_close():
    outcomes = pd.DataFrame({"story": ["s0"], "target": "session", "return": 0.01})
    times = ["2024-07-01 12:00", "2024-07-02 15:59", "2024-07-02 16:01"]
    assert resolve(times, None, outcomes).targets["session"].known_from[0] == 2


def test_ticker_column_is_not_read_as_open():
    with pytest.raises(InputError, match="no close"):
        tables.read("prices", pd.DataFrame({"date": ["2024-07-01"], "AAPL": 1, "O": 2}), Settings(exchange="XNYS"))


def test_voter_who_knows_next_session_scores_mcc_1():
    rng, days = np.random.default_rng(0), pd.bdate_range("2024-07-08", "2024-08-30").strftime("%F")
    opens, closes = rng.uniform(98, 102, (2, len(days)))
    ids = [f"s{index}" for index in range(len(days) - 1)]
    stories = pd.DataFrame({"id": ids, "text": "-", "symbol": "ACME", "published_at": days[:-1] + "T23:00Z"})
    labels = np.where(closes > opens, "positive", "non-positive")[1:]
    votes = pd.DataFrame({"story": ids, "voter": "oracle", "label": labels})
    prices = pd.DataFrame({"symbol": "ACME", "date": days, "open": opens, "close": closes})
    board = backtest(stories, votes, prices, exchange="XNYS", models="none", panel=False).leaderboard
    mcc = board[board["voter"] == "oracle"].set_index("target")["mcc"]
    assert mcc["session"] == 1 and mcc["1d"] < 0.5
