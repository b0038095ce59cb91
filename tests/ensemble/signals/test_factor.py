import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newsjury_ensemble import InputError
from newsjury_ensemble.signals.factor import analyze_factor


def make_factor(seed, digits):
    """Return a shuffled factor with missing rows, and its returns. Few `digits` give ties."""
    rng = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product([pd.bdate_range("2024-01-01", periods=4), list("ABCDEFGHIJKLMNOP")])
    table = pd.DataFrame(rng.normal(size=(len(index), 2)).round(digits), index, ["factor", "1d"])
    return table.rename_axis(["date", "asset"]).sample(frac=0.8, random_state=seed)


def assign_quantiles(values):
    try:
        return pd.qcut(values, 3, labels=False) + 1
    except ValueError:
        return values * np.nan


@settings(max_examples=12, deadline=None)
@given(st.integers(0, 10_000), st.integers(0, 3))
def test_statistics_match_pandas(seed, digits):
    table = make_factor(seed, digits)
    actual = analyze_factor(table["factor"], table[["1d"]], 3)
    by_date = table.groupby("date")
    expected_ic = by_date.apply(lambda rows: rows.corr("spearman").iloc[0, 1])
    np.testing.assert_allclose(actual.ic["1d"], expected_ic, atol=1e-12)
    table["quantile"] = by_date["factor"].transform(assign_quantiles)
    table["excess"] = table["1d"] - by_date["1d"].transform("mean")
    expected_returns = table.groupby(["quantile", "date"])["excess"].mean().groupby("quantile").mean()
    np.testing.assert_allclose(actual.quantile_returns["1d"], expected_returns.reindex([1, 2, 3]), atol=1e-12)


def test_turnover_is_fraction_of_new_assets():
    index = pd.MultiIndex.from_product([pd.bdate_range("2024-01-01", periods=3), list("ABCD")])
    factor = pd.Series([1, 2, 3, 4, 1, 3, 2, 4, 4, 2, 3, 1], index, dtype=float)
    turnover = analyze_factor(factor, factor.to_frame("1d"), 2).turnover
    np.testing.assert_array_equal(turnover[2], [np.nan, 0.5, 1])


def test_factor_without_date_and_asset_index_is_rejected():
    with pytest.raises(InputError, match="date and asset"):
        analyze_factor(pd.Series([1.0]), pd.DataFrame({"1d": [0.1]}))
