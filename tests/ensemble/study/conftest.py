import io

import pandas as pd
import pytest

from newsjury_ensemble import backtest
from newsjury_ensemble.simulate import newsroom
from newsjury_ensemble.study import Standing


@pytest.fixture(scope="session")
def results():
    return backtest(**newsroom(600).tables, horizons="5m", models="lr,nb", features="bow")


@pytest.fixture(scope="session")
def standing(results):
    return Standing.of(results.run, results.leaderboard, "5m")


@pytest.fixture(scope="session")
def make_standing():
    def build_standing(**project):
        results = backtest(**project, models="none")
        return Standing.of(results.run, results.leaderboard, "label")

    return build_standing


@pytest.fixture(scope="session")
def read_table_csv():
    """Return a function that parses the CSV download of a section's table."""
    return lambda section, index=0: pd.read_csv(io.StringIO(section["tables"][index]["csv"]))
