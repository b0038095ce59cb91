"""Returns, checked against fixed examples and a reference loop."""

import io
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newsjury_ensemble import InputError, Settings, tables
from newsjury_ensemble.durations import Horizon
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.market.outcomes import Market


def make_evidence(published, bars, *, columns="symbol,timestamp,close", **options):
    stories = pd.DataFrame({"id": ["s"], "text": "News", "symbol": "A", "published_at": published})
    prices = io.BytesIO("\n".join([columns, *bars]).encode())
    return read_evidence(stories, None, prices, None, Settings(**options))


def get_outcome(*args, **options):
    """The story's return and when it was known, or the reason why it has none."""
    evidence = make_evidence(*args, **options)
    if evidence.outcomes.empty:
        return evidence.unresolved["reason"].item()
    return pytest.approx(evidence.outcomes["return"].item()), f"{evidence.outcomes['known_at'].item():%m-%d %H:%M}"


def make_minute_bars(symbol="A", **closes):
    return [f"{symbol},2024-03-08T15:{minute[1:]}:00Z,{close}" for minute, close in closes.items()]


def make_daily_bars(symbol="A", **days):
    return [f"{symbol},2024-03-{day[1:]}T16:00:00-0{5 if day < 'd10' else 4}:00,{close}" for day, close in days.items()]


PUBLISHED_AT = "2024-03-08T15:00:30Z"


def test_return_excludes_move_before_story():
    assert get_outcome(PUBLISHED_AT, make_minute_bars(m00=50, m01=100, m06=101), horizons="5m") == (0.01, "03-08 15:06")


def test_price_at_decision_time_starts_return():
    assert get_outcome("2024-03-08T15:00:00Z", make_minute_bars(m00=50, m01=100, m05=55), horizons="5m") == (
        0.1,
        "03-08 15:05",
    )


def test_horizon_is_measured_from_start_price():
    assert get_outcome(PUBLISHED_AT, make_minute_bars(m04=100, m06=1, m09=90), horizons="5m") == (-0.1, "03-08 15:09")


def test_delay_shifts_window_start():
    assert get_outcome(PUBLISHED_AT, make_minute_bars(m01=1, m11=100, m12=102), horizons="1m", delay="10m") == (
        0.02,
        "03-08 15:12",
    )


def test_price_tolerance_is_five_minutes():
    assert get_outcome("2024-03-08T15:00:00Z", make_minute_bars(m05=100, m11=110), horizons="1m") == (
        0.1,
        "03-08 15:11",
    )
    assert "of the start" in get_outcome("2024-03-08T14:59:59Z", make_minute_bars(m05=100, m06=110), horizons="1m")
    assert "of the end" in get_outcome(PUBLISHED_AT, make_minute_bars(m01=100, m08=110), horizons="1m")


def test_zero_return_is_non_positive():
    assert (
        make_evidence(PUBLISHED_AT, make_minute_bars(m01=100, m02=100), horizons="1m").outcomes["label"].item()
        == "non-positive"
    )


def test_benchmark_is_subtracted_and_delays_known_at():
    bars = make_minute_bars(m01=100, m06=102) + make_minute_bars("SPY", m01=100, m08=105)
    assert get_outcome(PUBLISHED_AT, bars, horizons="5m", benchmark="SPY") == (-0.03, "03-08 15:08")
    assert "benchmark" in get_outcome(
        PUBLISHED_AT, bars[:2] + make_minute_bars("SPY", m01=100, m20=1), horizons="5m", benchmark="SPY"
    )
    with pytest.raises(InputError, match="benchmark 'QQQ' has no prices"):
        get_outcome(PUBLISHED_AT, bars, benchmark="QQQ")


def test_reaction_window_starts_before_story():
    assert get_outcome(PUBLISHED_AT, make_minute_bars(m00=50, m01=100, m05=75), horizons="5m", reaction=True) == (
        0.5,
        "03-08 15:05",
    )


@pytest.mark.parametrize("exchange", [None, "XNYS"])
class TestSessionHorizons:
    BARS = make_daily_bars(d07=1, d08=100, d11=110, d12=99, d13=120)

    def test_story_before_close_starts_at_that_close(self, exchange):
        assert get_outcome("2024-03-08T15:59-05:00", self.BARS, exchange=exchange) == (0.1, "03-11 20:00")

    def test_story_after_close_starts_at_next_close(self, exchange):
        assert get_outcome("2024-03-08T16:05-05:00", self.BARS, exchange=exchange) == (-0.1, "03-12 20:00")

    def test_date_only_story_is_published_at_end_of_day(self, exchange):
        assert get_outcome("2024-03-08", self.BARS, exchange=exchange, timezone="America/New_York") == (
            -0.1,
            "03-12 20:00",
        )

    def test_sessions_are_counted(self, exchange):
        assert get_outcome(PUBLISHED_AT, self.BARS, exchange=exchange, horizons="3d") == (0.2, "03-13 20:00")

    def test_missing_close_gives_no_outcome(self, exchange):
        bars = make_daily_bars(d08=100, d12=99) + make_daily_bars("B", d08=1, d11=1, d12=1)
        assert get_outcome(PUBLISHED_AT, bars, exchange=exchange) == "the last session's close is missing"

    def test_story_before_first_price_has_no_outcome(self, exchange):
        assert get_outcome("2024-03-05T12:00Z", self.BARS, exchange=exchange) == "the first session's close is missing"

    def test_adjusted_closes_remove_split(self, exchange):
        bars = [
            f"{bar},{adjusted}" for bar, adjusted in zip(make_daily_bars(d08=400, d11=101), (100, 101), strict=True)
        ]
        assert get_outcome(PUBLISHED_AT, bars, columns="symbol,timestamp,close,adj_close", exchange=exchange)[0] == 0.01

    def test_holiday_is_not_counted_as_session(self, exchange):
        bars = [*make_daily_bars(d27=1, d28=100), "A,2024-04-01T16:00:00-04:00,105"]
        assert get_outcome("2024-03-28T12:00Z", bars, exchange=exchange) == (0.05, "04-01 20:00")


def test_session_horizon_uses_closing_intraday_bars():
    bars = [*make_minute_bars(m01=1, m02=1), *make_daily_bars(d08=100, d11=103), "A,2024-03-11T16:01:00-04:00,500"]
    assert get_outcome(PUBLISHED_AT, bars, horizons="1d", exchange="XNYS") == (0.03, "03-11 20:00")
    with pytest.raises(InputError, match="--exchange"):
        get_outcome(PUBLISHED_AT, bars, horizons="1d")


def test_daily_bars_give_no_intraday_return():
    assert "no intraday prices" in get_outcome("2024-03-08T20:59Z", make_daily_bars(d08=1, d11=2), horizons="24h")


@settings(max_examples=40)
@given(st.sets(st.integers(0, 59), min_size=2), st.integers(0, 3000), st.integers(1, 20))
def test_intraday_returns_match_reference_loop(stamps, second, horizon):
    prices = dict(zip(sorted(stamps), np.random.default_rng(0).uniform(1, 2, 60).tolist(), strict=False))
    start = next((minute for minute in prices if 0 <= 60 * minute - second <= 300), None)
    end = next((minute for minute in prices if start is not None and 0 <= minute - start - horizon <= 5), None)
    published = pd.Timestamp("2024-03-08T15:00Z") + pd.Timedelta(seconds=second)
    evidence = make_evidence(
        published,
        make_minute_bars(**{f"m{minute:02}": close for minute, close in prices.items()}),
        horizons=f"{horizon}m",
    )
    assert evidence.outcomes["return"].tolist() == ([] if end is None else [prices[end] / prices[start] - 1])


@pytest.mark.parametrize("exchange", ["24/7", "24/5"])
def test_midnight_close_belongs_to_preceding_day(exchange):
    bars = [f"A,2024-03-0{day},{close}" for day, close in {4: 1, 5: 100, 6: 110, 7: 1}.items()]
    assert get_outcome("2024-03-05T12:00Z", bars, exchange=exchange) == (0.1, "03-07 00:00")


def test_early_close_ends_session():
    bars = ["A,2024-11-27,1", "A,2024-11-29,100", "A,2024-12-02,110", "A,2024-12-03,99"]
    assert get_outcome("2024-11-29T12:59-05:00", bars, exchange="XNYS") == (0.1, "12-02 21:00")
    assert get_outcome("2024-11-29T13:01-05:00", bars, exchange="nasdaq") == (-0.1, "12-03 21:00")


def test_session_opening_on_previous_utc_day_keeps_local_date():
    bars = ["A,2024-03-04,1", "A,2024-03-05,100", "A,2024-03-06,110"]
    assert get_outcome("2024-03-04T22:00Z", bars, exchange="XNZE") == (0.1, "03-06 03:45")
    assert get_outcome("2024-03-04T23:30Z", bars, exchange="us_futures") == (0.1, "03-06 23:00")


def test_calendar_lower_bound_is_enforced():
    bars = ["A,2022-01-03,100", "A,2022-01-04,110"]
    assert get_outcome("2022-01-03T06:00Z", bars, exchange="XDFM") == (0.1, "01-04 11:00")
    assert get_outcome("2021-06-01T06:00Z", bars, exchange="XDFM") == "the first session's close is missing"
    with pytest.raises(InputError, match="XDFM covers 2022-01-03 to"):
        get_outcome("2022-01-03T06:00Z", ["A,2021-12-30,1", *bars], exchange="XDFM")


def test_calendar_is_usable_until_upper_bound():
    bars = io.BytesIO(b"symbol,date,close\nA,2049-12-29,90\nA,2049-12-30,100\nA,2049-12-31,110")
    options = Settings(exchange="XHKG")
    prices = tables.read_all("prices", bars, options, now=datetime(2050, 1, 1, tzinfo=UTC)).tables["prices"]
    stories = pd.DataFrame({"symbol": ["A"], "decision_at": pd.to_datetime(["2049-12-30T02:00Z"])})
    assert Market(prices, stories, options).compute_returns(Horizon.parse("1d")).value == pytest.approx([0.1])


def test_daily_bar_is_not_known_before_close():
    # As some vendors stamp them, at the opening.
    bars = [f"A,2024-03-0{day}T09:30-05:00,{day}" for day in (6, 7, 8)]
    prices = make_evidence(PUBLISHED_AT, bars, exchange="XNYS").prices
    assert prices["timestamp"].dt.strftime("%d %H:%M").tolist() == ["06 21:00", "07 21:00", "08 21:00"]
