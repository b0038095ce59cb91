"""Stories and prices that reach a project in separate imports, in either order."""

import json
from datetime import timedelta

import pandas as pd
import pytest
from django.utils import timezone

from newsjury_annotation.services.projects import update_settings
from newsjury_ensemble.exceptions import InputError

ZONELESS_STORY = "id,text,symbol,date\ns,Acme jumps,ACME,2024-06-03 16:30\n"
DAYS = pd.bdate_range("2024-06-03", periods=10).strftime("%F")


def make_prices(first_day_index, closes, adjusted=None, symbol="ACME"):
    days = DAYS[first_day_index : first_day_index + len(closes)]
    return pd.DataFrame({"symbol": symbol, "date": days, "close": closes, "adj_close": adjusted})


def load_daily_stories(project, story_count, symbol="ACME"):
    ids = [f"s{index}" for index in range(story_count)]
    times = DAYS[:story_count] + "T12:00Z"
    project.import_table("stories", pd.DataFrame({"id": ids, "text": ids, "symbol": symbol, "published_at": times}))


def get_returns(project):
    outcomes = project.export_table("outcomes")
    return dict(zip(outcomes["story"], outcomes["return"].astype(float).round(3), strict=True))


def test_prices_are_rejected_until_stored_stories_have_a_zone(make_project):
    project, prices = make_project(), make_prices(0, [100, 110, 99])
    project.import_table("stories", ZONELESS_STORY)
    for options in ({}, {"timezone": "UTC"}):
        with pytest.raises(InputError, match=r"no time zone.*--timezone"):
            project.import_table("prices", prices, exchange="XNYS", **options)
    project.import_table("stories", ZONELESS_STORY, timezone="America/New_York", replace=True)
    project.import_table("prices", prices, exchange="XNYS")
    assert get_returns(project) == {"s": -0.1}


def test_project_zone_of_utc_confirms_stored_stories(make_project):
    project = make_project()
    project.import_table("stories", ZONELESS_STORY)
    update_settings(project.project, timezone="UTC")
    project.import_table("prices", make_prices(0, [100, 110, 99]), exchange="XNYS")
    assert get_returns(project) == {"s": 0.1}


def test_zoneless_stories_are_rejected_after_prices(make_project):
    project = make_project()
    project.import_table("prices", make_prices(0, [100, 110, 99]), exchange="XNYS")
    with pytest.raises(InputError, match=r"line 2.*--timezone"):
        project.import_table("stories", ZONELESS_STORY)
    project.import_table("stories", ZONELESS_STORY, timezone="America/New_York")
    assert get_returns(project) == {"s": -0.1}


@pytest.mark.parametrize("overlap_count", [1, 3])
@pytest.mark.parametrize(
    ("close_factor", "adjusted_factor"),
    [(0.1, 0.1), (0.5, 0.5), (1, 0.98), (0.1, None)],
    ids=["split", "two for one", "dividend", "closes only"],
)
def test_top_up_rescales_stored_prices(make_project, overlap_count, close_factor, adjusted_factor):
    project, closes = make_project(exchange="XNYS"), 1000 * 1.01 ** pd.Series(range(7))
    load_daily_stories(project, 6)
    project.import_table(
        "prices", make_prices(0, closes[:5].round(2).array, adjusted_factor and closes[:5].round(2).array)
    )
    later = closes[5 - overlap_count :]
    adjusted = adjusted_factor and (later * adjusted_factor).round(2).array
    top_up = make_prices(5 - overlap_count, (later * close_factor).round(2).array, adjusted)
    assert any("rescaled" in note for note in project.import_table("prices", top_up).notes)
    assert get_returns(project) == {f"s{index}": 0.01 for index in range(6)}
    assert project.import_table("prices", top_up).known == len(top_up)


@pytest.mark.parametrize("factor", [0.5, 0.1])
def test_top_up_without_overlap_gives_no_outcome_across_a_split(make_project, factor):
    project, later = make_project(exchange="XNYS"), [102 * factor, 103.02 * factor]
    load_daily_stories(project, 3)
    project.import_table("prices", make_prices(0, [100, 101], [100, 101]))
    for _ in range(2):
        project.import_table("prices", make_prices(2, later, later))
        assert get_returns(project) == {"s0": 0.01, "s2": 0.01}
    project.import_table("prices", make_prices(1, [101 * factor, *later], [101 * factor, *later]))
    assert get_returns(project) == {"s0": 0.01, "s1": 0.01, "s2": 0.01}


@pytest.mark.parametrize(
    ("stored", "corrected"), [([100, 101, 1.02, 1.03], [102, 103, 104]), ([100, 101, 102, 99], [102, 103, 104])]
)
def test_correction_rescales_nothing(make_project, stored, corrected):
    project = make_project(exchange="XNYS")
    project.import_table("prices", make_prices(0, stored))
    project.import_table("prices", make_prices(2, corrected))
    assert project.export_table("prices")["close"].astype(float).tolist() == [100, 101, 102, 103, 104]


def test_symbols_match_in_any_case(make_project):
    project = make_project(exchange="XNYS")
    load_daily_stories(project, 2, "acme")
    project.import_table("prices", make_prices(0, [100, 101]))
    project.import_table("prices", make_prices(2, [102], symbol="Acme"))
    assert set(project.export_table("prices")["symbol"]) == {"ACME"}
    assert get_returns(project) == {"s0": 0.01, "s1": 0.01}


def test_pushed_prices_are_checked(make_project):
    project, now = make_project(live=True), timezone.now().replace(second=0, microsecond=0)
    client = project.create_api_client("admin", "admin")

    def push_price(timestamp):
        return client.post("prices", [{"symbol": "ACME", "timestamp": timestamp.isoformat(), "open": 1, "close": 2}])

    for timestamp, cause in (
        (now + timedelta(minutes=5), "in the future"),
        (now.replace(tzinfo=None) - timedelta(days=1), "no time zone"),
    ):
        response = push_price(timestamp.replace(minute=timestamp.minute or 1))
        assert (response.status_code, cause in json.dumps(response.json())) == (422, True)
    assert push_price(now).status_code == 200
    assert pd.to_datetime(project.export_table("prices")["timestamp"]).tolist() == [now]


def test_project_rejects_too_many_horizons(make_project):
    with pytest.raises(InputError, match="limit of 50"):
        make_project(horizons=[f"{minutes}m" for minutes in range(1, 52)])
