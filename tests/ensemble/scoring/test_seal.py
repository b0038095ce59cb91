import json

import pandas as pd
import pytest

from newsjury_ensemble import InputError, Settings, backtest, study
from newsjury_ensemble.scoring.seal import unseal
from newsjury_ensemble.simulate import newsroom

SEAL = {"seal_from": "2024-06-24", "primary_target": "label", "primary_voter": "expert-1"}
FAST_SETTINGS = {"models": "none", "horizons": "1d", "exchange": "XNYS"}


@pytest.fixture(scope="module")
def dataset():
    return newsroom(200)


def test_pages_do_not_depend_on_the_sealed_period(dataset):
    is_sealed = dataset.stories["published_at"] >= pd.Timestamp(SEAL["seal_from"], tz="UTC")
    prices = dataset.prices.copy()
    prices.loc[prices["timestamp"] >= pd.Timestamp(SEAL["seal_from"], tz="UTC"), "close"] = 1.0
    changed = dataset.tables | {
        "outcomes": dataset.outcomes.assign(label=dataset.outcomes["label"].mask(is_sealed, "positive")),
        "prices": prices,
    }
    first, second = (backtest(**tables, **FAST_SETTINGS, **SEAL) for tables in (dataset.tables, changed))
    assert first.leaderboard["n"].max() == (~is_sealed).sum()
    pd.testing.assert_frame_equal(first.leaderboard, second.leaderboard)
    serialized_pages = [json.dumps(study.pages(results.run, results.leaderboard)) for results in (first, second)]
    assert serialized_pages[0] == serialized_pages[1]
    assert f"will be tested on {is_sealed.sum()} stories" in serialized_pages[0]


def test_report_logs_each_unsealing_and_primary_test_uses_only_the_test_period(dataset):
    settings = unseal(unseal(Settings(**FAST_SETTINGS, **SEAL, study="board"), "ada"), "bo")
    html = backtest(**dataset.tables, **settings.model_dump()).report()
    sealed_count = (dataset.stories["published_at"] >= pd.Timestamp(SEAL["seal_from"], tz="UTC")).sum()
    for expected_text in (
        "unsealed 2 times",
        "by ada",
        "by bo",
        "expert-1 passes on label",
        f"on {sealed_count} stories from 2024-06-24",
    ):
        assert expected_text in html


@pytest.mark.parametrize("settings", [{"seal_from": "June"}, {"unsealings": "today"}, {"primary_voter": "jury"}])
def test_invalid_seal_settings_are_rejected(settings):
    with pytest.raises(InputError):
        Settings(**settings)


def test_undated_stories_cannot_be_sealed():
    with pytest.raises(InputError, match="published_at"):
        backtest(pd.DataFrame({"text": ["a"], "label": ["positive"]}), models="none", **SEAL)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"primary_voter": "expert-9"}, "no such voter"),
        ({"primary_voter": "model:svm"}, "no such voter"),
        ({"primary_voter": "group:nobody"}, "no such voter"),
        ({"primary_target": "3h"}, "no target 3h"),
        ({"primary_target": "5m"}, "needs 20 independent blocks of days"),
        ({"seal_from": "2030-01-01"}, "gives 0"),
    ],
)
def test_infeasible_primary_test_is_rejected_while_sealed(dataset, overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        backtest(**dataset.tables, **{"models": "none", "horizons": "5m", **SEAL, **overrides})
