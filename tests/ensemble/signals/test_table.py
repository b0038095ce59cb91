import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newsjury_ensemble import InputError, backtest
from newsjury_ensemble.signals import table
from newsjury_ensemble.signals.data import SignalData
from newsjury_ensemble.signals.portfolio import compute_holdings
from newsjury_ensemble.signals.table import build_signal_table
from newsjury_ensemble.simulate import newsroom

NO_MODELS = {"models": "none", "panel": False, "study": "board"}


def run_on_acme(published_at, labels, voter="ann", **settings):
    """Return the results of one vote per story, on closes from Thursday 2024-06-27 to 2024-07-09."""
    days = pd.bdate_range("2024-06-27", "2024-07-09").drop("2024-07-04")
    prices = pd.DataFrame({"symbol": "ACME", "date": days.strftime("%F"), "close": 100.0 + np.arange(len(days))})
    ids = [f"s{index}" for index in range(len(labels))]
    stories = pd.DataFrame({"id": ids, "text": ids, "symbol": "acme", "published_at": published_at})
    votes = pd.DataFrame({"story": ids, "voter": voter, "label": labels})
    return backtest(
        stories, votes, prices, exchange="XNYS", labels="positive,neutral,negative", **NO_MODELS, **settings
    )


def test_story_enters_at_the_first_close_after_it_and_decays_by_session():
    times = ["2024-06-28T15:59-04:00", "2024-06-28T16:01-04:00", "2024-06-30T12:00-04:00", "2024-07-03T13:30-04:00"]
    values = run_on_acme(times, ["positive", "negative", "neutral", "positive"], half_life=1).signals["ann"]
    assert values.index.names == ["date", "asset"]
    # 2024-07-03 closes at 13:00, and 2024-07-04 is a holiday.
    expected = {"06-28": 1, "07-01": 0, "07-02": 0, "07-03": 0, "07-05": 1, "07-08": 0.5}
    expected["07-09"] = 0.25 - 0.5**6  # The first story has expired, and no longer cancels the second.
    assert values.to_dict() == {(pd.Timestamp(f"2024-{day}"), "ACME"): value for day, value in expected.items()}


def test_half_life_of_zero_carries_nothing_over_and_index_names_are_reserved():
    results = run_on_acme(["2024-06-28T12:00Z"], ["negative"], voter="date")
    assert build_signal_table(results.run, half_life=0, voters=["date"])["voter:date"].tolist() == [-1]


@pytest.mark.parametrize("options", [{"target": "label"}, {"voters": ["nobody"]}, {"half_life": -1}])
def test_invalid_options_are_rejected(results, options):
    with pytest.raises(InputError, match=next(iter(options))):
        build_signal_table(results.run, **options)


def test_oversized_table_keeps_fewer_voters(results, monkeypatch):
    monkeypatch.setattr(table, "MAX_CELL_COUNT", 3 * len(results.signals))
    assert build_signal_table(results.run).shape == (len(results.signals), 3)


def test_signals_file_is_written_only_with_prices(tmp_path):
    tables = newsroom(40, days=3).tables
    results = backtest(**tables, horizons="5m", **NO_MODELS)
    results.save(tmp_path)
    assert len(results.signals) and "jury" in results.signals
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "signals.parquet"), results.signals)
    backtest(**tables | {"prices": None}, **NO_MODELS).save(tmp_path / "no-prices")
    assert not (tmp_path / "no-prices/signals.parquet").exists()


def test_sealed_dates_are_omitted(market, results):
    sealed = backtest(**market, seal_from="2021-04-01").signals
    assert sealed.index.get_level_values("date").max() <= pd.Timestamp("2021-03-31")
    pd.testing.assert_frame_equal(sealed, results.signals.loc[sealed.index])


def list_holdings(run, target, last_day):
    """Return every voter's non-zero holdings by voter, asset and day, up to `last_day`."""
    data = SignalData(run)
    signals, path, holdings = data.build_signals(target), data.build_path(target), {}
    for voter in signals.voters:
        signal = signals.get_signal(voter)
        values = compute_holdings(path, signal.story_index, signal.position)
        nodes = np.flatnonzero((values != 0) & (path.day <= np.datetime64(last_day)))
        holdings[voter] = list(zip(data.daily.assets[path.asset[nodes]], path.day[nodes], values[nodes], strict=True))
    return holdings


@settings(max_examples=3, deadline=None)
@given(day_count=st.integers(30, 70), seed=st.integers(0, 1000))
def test_later_stories_votes_and_prices_change_no_earlier_signal_or_position(market, results, day_count, seed):
    rng, last_day = np.random.default_rng(seed), pd.Timestamp("2021-01-10") + pd.Timedelta(days=day_count)
    stories, votes, prices = market["stories"], market["votes"].copy(), market["prices"].copy()
    is_later = stories["published_at"] > last_day.tz_localize("UTC") + pd.Timedelta(days=1)
    stories = stories[~is_later | (rng.random(len(stories)) < 0.1)]
    votes.loc[votes["story"].isin(market["stories"]["id"][is_later]), "score"] *= -10
    is_later_price = prices["timestamp"] > f"{last_day:%F}"
    prices.loc[is_later_price, ["open", "close"]] *= rng.uniform(0.9, 1.1, (is_later_price.sum(), 2))
    tables = {"stories": stories, "votes": votes[votes["story"].isin(stories["id"])], "prices": prices}
    changed = backtest(**market | tables)
    assert len(changed.signals.loc[:last_day]) > 50
    pd.testing.assert_frame_equal(changed.signals.loc[:last_day], results.signals.loc[:last_day], check_exact=True)
    for target in ("session", "1d"):
        actual, expected = (list_holdings(each.run, target, last_day) for each in (changed, results))
        assert actual == expected and actual["scorer"]


def test_truncated_data_gives_the_same_intraday_signals_and_positions():
    tables, cutoff = newsroom(120, days=5).tables | {"outcomes": None}, pd.Timestamp("2024-06-05T23:00Z")
    stories = tables["stories"][tables["stories"]["published_at"] < cutoff]
    votes, prices = tables["votes"], tables["prices"]
    earlier = stories, votes[votes["story"].isin(stories["id"])], prices[prices["timestamp"] < cutoff]
    full, truncated = backtest(**tables, horizons="1h", **NO_MODELS), backtest(*earlier, horizons="1h", **NO_MODELS)
    pd.testing.assert_frame_equal(truncated.signals, full.signals.loc[:"2024-06-05"], check_exact=True)
    assert list_holdings(truncated.run, "1h", "2024-06-05") == list_holdings(full.run, "1h", "2024-06-05")
