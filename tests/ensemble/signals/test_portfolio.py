import numpy as np
import pytest

from newsjury_ensemble.signals.daily_prices import DailyPrices
from newsjury_ensemble.signals.portfolio import compute_holdings, simulate_portfolio
from newsjury_ensemble.signals.windows import build_daily_path

DAYS = np.busday_offset("2024-01-01", np.arange(6))


def make_path(closes, story_sessions, session_count, benchmark=(1,) * 6):
    """Return the path of one asset with `closes`, and stories in `story_sessions`."""
    levels, sessions = np.log(np.array(closes, dtype=float))[:, None], np.array(story_sessions)
    daily = DailyPrices(DAYS, np.array(["ACME"]), levels, np.log(benchmark), 0 * sessions, sessions)
    return build_daily_path(daily, session_count)


def test_overlapping_stories_are_netted_into_one_stake():
    path = make_path([100] * 6, [0, 0, 1, 1, 2, 3], 2)
    holdings = compute_holdings(path, np.arange(6), np.array([1.0, 1, -1, -1, -1, 0]))
    assert holdings.tolist() == [1, 0, -1, -1, 0, 0]


def test_performance_matches_a_manual_calculation():
    path = make_path([100, 110, 99, 99, 89.1, 50], [0, 1, 3], 1)
    portfolio = simulate_portfolio(path, np.arange(3), np.array([1.0, 1, -1]), DAYS)
    assert portfolio.gross_return == pytest.approx([0, 0.1, -0.1, 0, 0.1])
    assert portfolio.turnover == pytest.approx([0.5, 0, 0.5, 0.5, 0.5])
    assert portfolio.break_even_cost == pytest.approx(500)
    assert portfolio.compute_net_returns(500).sum() == pytest.approx(0)
    assert portfolio.compute_drawdowns(100).max() == pytest.approx(0.11)
    assert portfolio.compute_sharpe(0) == pytest.approx(0.02 / np.sqrt(0.007) * np.sqrt(252))


def test_benchmark_is_subtracted_and_a_missing_close_delays_the_exit():
    path = make_path([100, np.nan, 120, 120, 120, 120], [0, 1], 1, benchmark=[1, 1, 1.05, 1, 1, 1])
    portfolio = simulate_portfolio(path, np.arange(2), np.array([1.0, -1]), DAYS)
    assert portfolio.gross_return == pytest.approx([0, 0, 0.15])


def test_portfolio_that_always_buys_earns_nothing_net_of_exposure():
    portfolio = simulate_portfolio(make_path([100, 110, 99, 104, 108, 111], [0], 5), np.arange(1), np.ones(1), DAYS)
    assert portfolio.break_even_cost > 0
    assert portfolio.remove_exposure(portfolio).gross_return == pytest.approx(np.zeros(6), abs=1e-12)


def test_neutral_positions_give_no_portfolio():
    assert simulate_portfolio(make_path([100] * 6, [0, 1], 1), np.arange(2), np.zeros(2), DAYS) is None
