import pytest

from newsjury_ensemble import backtest
from newsjury_ensemble.simulate.signals import simulate_signal_market


@pytest.fixture(scope="module")
def market():
    """`scorer` is reliably wrong, and `contrarian` has skill that the last day's return explains."""
    arguments = simulate_signal_market(0, 900, 120, 12, planted_ic=-0.3, reversal=0.3)
    return arguments | {"models": "none", "panel": False, "horizons": "session,1d"}


@pytest.fixture(scope="module")
def results(market):
    return backtest(**market)
