from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from newsjury_ensemble import InputError, Settings
from newsjury_ensemble.durations import format_duration, parse_duration


@given(st.integers(0, 9_999_999))
def test_duration_format_round_trips(seconds):
    assert parse_duration(format_duration(timedelta(seconds=seconds))).total_seconds() == seconds


def test_settings_parse_strings_and_round_trip_through_json():
    settings = Settings(labels="Up, Down", positive="up", horizons="5 min,1D", delay="1h30m", timezone="europe/paris")
    assert (settings.positive_label, settings.horizons, settings.timezone) == ("Up", ("5m", "1d"), "Europe/Paris")
    assert Settings(**settings.model_dump(mode="json")).model_dump() == settings.model_dump()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"labels": "one"}, "2 to 20 labels"),
        ({"labels": list(map(str, range(21)))}, "2 to 20 labels"),
        ({"labels": "a,A"}, "named twice"),
        ({"labels": "a,b", "positive": "c"}, "not one of: a, b"),
        ({"horizons": "0m"}, "not a horizon"),
        ({"delay": "15"}, "a number and a unit"),
        ({"timezone": "Mars"}, "not a time zone"),
        ({"horizon": "5m"}, "no such setting"),
    ],
)
def test_invalid_setting_raises_descriptive_error(values, message):
    with pytest.raises(InputError, match=message):
        Settings(**values)
