from datetime import UTC, datetime, timedelta, timezone

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newsjury_ensemble.exceptions import InputError

NEW_YORK = "America/New_York"


@pytest.fixture(scope="module")
def parse_times(read_table, to_iso):
    def parse_cells(*cells, **options):
        rows = "".join(f'{index},a,"{cell}"\n' for index, cell in enumerate(cells))
        return to_iso(read_table("stories", "id,text,date\n" + rows, **options)["published_at"])

    return parse_cells


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-18T16:05-04:00",
        "2024-03-18 20:05:00Z",
        "2024-03-18 16:05",
        "2024-03-18 16:05:00 -0400",
        "2024-03-19 01:35 UTC+5:30",
        "2024-03-18 20:05 Europe/London",
        "2024/3/18 4:05 PM",
        "3/18/24 4:05 p.m. ET",
        "18.03.2024 16:05",
        "18. März 2024, 21:05 CET",
        "March 18th, 2024 at 4:05\u202fpm",
        "18-Mar-24 16:05",
        "Mon, 18 Mar 2024 20:05 GMT",
        "Mon Mar 18 13:05:00 PDT 2024",
        "Mon Mar 18 20:05:00 +0000 2024",
        "Mon Mar 18 2024 16:05:00 GMT-0400 (Eastern Daylight Time)",
        "20240318T160500",
        "20240318T1605",
        "20240318160500",
        "202403181605",
        "1710792300",
        "1710792300000",
        "1710792300000000000",
        "45369.670138889",
    ],
)
def test_time_formats_parse_to_same_timestamp(parse_times, cell):
    assert parse_times(cell, timezone=NEW_YORK) == ["2024-03-18T20:05:00"]


FORMATS = {
    "%Y-%m-%dT%H:%M:%S%z": None,
    "%a, %d %b %Y %H:%M:%S %z": None,
    "%d/%m/%Y %H:%M:%S %z": "dmy",
    "%m/%d/%y %I:%M:%S %p %z": "mdy",
    "%B %d, %Y %H:%M:%S %z": None,
}


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.lists(st.tuples(st.integers(0, 3 * 10**9), st.integers(-48, 56)), min_size=1, max_size=8),
    st.sampled_from(list(FORMATS)),
)
def test_formatted_timestamps_round_trip(parse_times, instants, time_format):
    local = [datetime.fromtimestamp(second, timezone(quarter * timedelta(minutes=15))) for second, quarter in instants]
    expected = [timestamp.astimezone(UTC).replace(tzinfo=None).isoformat() for timestamp in local]
    assert (
        parse_times(*(timestamp.strftime(time_format) for timestamp in local), date_order=FORMATS[time_format])
        == expected
    )


@pytest.mark.parametrize("cell", ["2024-03-10", "10 Mar 2024", "20240310", "2024-03-10 00:00:00", "45361"])
def test_date_parses_to_end_of_local_day(parse_times, cell):
    assert parse_times(cell, timezone=NEW_YORK) == ["2024-03-11T03:59:59.999999"]


def test_midnight_with_offset_is_not_date_only(parse_times):
    assert parse_times("2024-03-10T00:00:00Z") == ["2024-03-10T00:00:00"]


def test_column_or_option_determines_date_order(parse_times):
    assert parse_times("03/04/2025 10:00", "13/04/2025 10:00")[0] == "2025-04-03T10:00:00"
    assert parse_times("03/04/2025 10:00", "03/14/2025 10:00")[0] == "2025-03-04T10:00:00"
    assert parse_times("25-03-04 10:00", date_order="ymd") == ["2025-03-04T10:00:00"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["03/04/2025"], "line 2, column 'date'.*--date-order"),
        (["13/04/2025", "04/13/2025"], "--date-order"),
        (["25-03-04"], "--date-order"),
        (["2024-11-03 01:30"], "occurs twice.*--repeated-hour"),
        (["2024-03-10 02:30"], "does not exist in America/New_York"),
        (["2024-01-01", "2024-02-30"], "line 3.*not a date"),
        (["2024-01-01 25:00"], "not a date"),
        (["2024-01-01 10:00 IST"], "unknown time zone"),
        (["9999-12-31"], "between the years"),
        (["2024"], "not a date"),
    ],
)
def test_ambiguous_or_invalid_time_is_rejected(parse_times, cells, message):
    with pytest.raises(InputError, match=message):
        parse_times(*cells, timezone=NEW_YORK)


def test_skip_bad_rows_does_not_skip_ambiguous_dates(parse_times):
    with pytest.raises(InputError, match="--date-order"):
        parse_times("03/04/2025", "2025-01-01", skip_bad_rows=True)


def test_repeated_hour_option_selects_offset(parse_times):
    assert parse_times("2024-11-03 01:30", timezone=NEW_YORK, repeated_hour="first") == ["2024-11-03T05:30:00"]
    assert parse_times("2024-11-03 01:30", timezone=NEW_YORK, repeated_hour="second") == ["2024-11-03T06:30:00"]


def test_project_timezone_resolves_abbreviation(parse_times):
    assert parse_times("2024-01-01 10:00 CST", timezone="Asia/Shanghai") == ["2024-01-01T02:00:00"]


@pytest.mark.parametrize("clock", ["09:30", "9:30 AM", "093000", "93000", "0930", "2024-03-18 09:30:00"])
def test_date_and_time_columns_are_combined(read_table, to_iso, clock):
    table = read_table("stories", f"Date,Time (ET),text\n2024-03-18,{clock},a\n")
    assert to_iso(table["published_at"]) == ["2024-03-18T13:30:00"]


def test_note_names_assumed_timezone(read_table):
    table = read_table("stories", "text,date\na,2024-03-18 10:00\nb,\n", timezone=NEW_YORK)
    assert NEW_YORK in table.attrs["notes"][0]
    assert table["published_at"][1] is pd.NaT
