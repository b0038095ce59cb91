"""Which end of a bar is stamped, in which zone, and whether its time is plausible."""

import io
from datetime import UTC, datetime

import pandas as pd
import pytest

from newsjury_ensemble import Settings, tables
from newsjury_ensemble.exceptions import InputError

BAR_HEADER = "timestamp,open,high,low,close,volume"


def make_bars(first, last, frequency="5min", header=BAR_HEADER, zone="America/New_York"):
    days = ("2024-03-07", "2024-03-08", "2024-03-11")
    stamps = [
        stamp for day in days for stamp in pd.date_range(f"{day} {first}", f"{day} {last}", freq=frequency, tz=zone)
    ]
    return "\n".join([header, *(stamp.isoformat() + ",10" * header.count(",") for stamp in stamps)])


def get_first_day_times(table, zone="America/New_York"):
    local = table["timestamp"].dt.tz_convert(zone)
    return local[local.dt.day == 7].dt.strftime("%H:%M").tolist()


@pytest.mark.parametrize(
    ("first", "last", "frequency", "exchange", "expected"),
    [
        ("09:30", "15:55", "5min", "XNYS", ["09:35", "16:00"]),
        ("09:35", "16:00", "5min", "XNYS", ["09:35", "16:00"]),
        ("09:35", "16:00", "5min", None, ["09:35", "16:00"]),
        ("04:00", "19:55", "5min", "XNYS", ["04:05", "20:00"]),
        ("09:30", "15:30", "1h", "XNYS", ["10:30", "16:00"]),
        ("10:00", "16:00", "30min", "XNYS", ["10:00", "16:00"]),
    ],
)
def test_session_hours_determine_stamped_side(read_table, first, last, frequency, exchange, expected):
    times = get_first_day_times(read_table("prices", make_bars(first, last, frequency), symbol="A", exchange=exchange))
    assert [times[0], times[-1]] == expected


@pytest.mark.parametrize(
    ("content", "exchange"),
    [
        (make_bars("09:30", "15:55"), None),
        (make_bars("09:30", "16:00"), "XNYS"),
        (make_bars("11:00", "13:55"), "XNYS"),
        (make_bars("11:00", "13:55", header="Datetime,Close"), "XNYS"),
        (make_bars("09:35", "16:00", header="Datetime,Open,High,Low,Close,Volume"), "XNYS"),
        (make_bars("09:30", "15:55", header="timestamp,close"), "XNYS"),
    ],
    ids=["no calendar", "both ends", "part of a session", "one heading", "against yfinance", "against own layout"],
)
def test_ambiguous_side_requires_option(read_table, content, exchange):
    with pytest.raises(InputError, match="--stamped start") as exc_info:
        read_table("prices", content, symbol="A", exchange=exchange)
    assert (exc_info.value.field, exc_info.value.options) == ("stamped", ("start", "end"))


@pytest.mark.parametrize(
    ("header", "first", "expected"),
    [
        ("Datetime,Price", "11:00", "11:00"),
        ("timestamp,close", "11:00", "11:00"),
        ("close_time,open,close", "11:00", "11:00"),
        ("time,open,close", "11:00:07", "11:00"),
        ("open_time,open,close", "11:00", "11:05"),
        ("Datetime,Open,High,Low,Close,Volume", "11:00", "11:05"),
        ("t,o,h,l,c,v", "11:00", "11:05"),
    ],
)
def test_layout_determines_stamped_side(read_table, header, first, expected):
    assert (
        get_first_day_times(read_table("prices", make_bars(first, "13:55", header=header), symbol="A"))[0] == expected
    )


def test_pushed_timestamp_is_the_end_of_its_bar():
    source = io.BytesIO(make_bars("11:00", "11:10").encode())
    table = tables.read_all("prices", source, Settings(symbol="A"), is_pushed=True).tables["prices"]
    assert get_first_day_times(table) == ["11:00", "11:05", "11:10"]


def test_bar_ends_at_the_lunch_break(read_table):
    starts = ("09:00", "10:00", "11:00", "12:30", "13:30", "14:30")
    content = "open_time,close\n" + "".join(f"2024-03-07T{start}+09:00,10\n" for start in starts)
    ends = get_first_day_times(read_table("prices", content, symbol="A", exchange="XTKS"), "Asia/Tokyo")
    assert ends == ["10:00", "11:00", "11:30", "13:30", "14:30", "15:00"]
    with pytest.raises(InputError, match="--exchange"):
        read_table("prices", content, symbol="A")


def test_bar_ends_at_a_close_on_the_next_utc_day(read_table):
    content = "open_time,close\n2024-03-07T10:30+11:00,10\n"
    table = read_table("prices", content, symbol="A", exchange="XASX", bar_length="6h")
    assert get_first_day_times(table, "Australia/Sydney") == ["16:00"]


def test_zoneless_price_times_require_a_zone(read_table, to_iso):
    content = "symbol,timestamp,close\nA,2024-03-07 10:01,1\nA,2024-03-07 10:02,1\n"
    with pytest.raises(InputError, match=r"line 2.*--timezone"):
        read_table("prices", content, exchange="XNYS")
    assert to_iso(read_table("prices", content, timezone="UTC")["timestamp"])[0] == "2024-03-07T10:01:00"
    assert (
        to_iso(read_table("prices", content.replace("timestamp", "Time (ET)"), stamped="end")["timestamp"])[0][11:]
        == "15:01:00"
    )


def read_at_noon(rows, **settings):
    source = io.BytesIO(f"timestamp,close\n{rows}".encode())
    now = datetime(2024, 3, 7, 17, 0, 20, tzinfo=UTC)
    return tables.read_all("prices", source, Settings(symbol="A", exchange="XNYS", **settings), now=now)


@pytest.mark.parametrize("rows", ["2024-03-07,1\n2024-03-08,1", "2024-03-07T17:00Z,1\n2024-03-07T17:01Z,1"])
def test_future_price_is_rejected(rows):
    with pytest.raises(InputError, match=r"line 3.*is in the future"):
        read_at_noon(rows)


@pytest.mark.parametrize("rows", ["2024-03-06,1\n2024-03-07,2", "2024-03-07T16:59Z,1\n2024-03-07T17:00Z,2"])
def test_unfinished_bar_is_dropped(rows):
    result = read_at_noon(rows, stamped="start")
    assert result.tables["prices"]["close"].tolist() == [1]
    assert "Left out 1 row whose bar has not ended yet." in result.notes


def test_monthly_bars_require_confirmation(read_table):
    content = "date,close\n2024-02-01,1\n2024-03-01,1\n2024-04-01,1\n2024-05-01,1\n2024-05-03,1\n"
    with pytest.raises(InputError, match="a month apart"):
        read_table("prices", content, symbol="A", exchange="XNYS")
    assert len(read_table("prices", content, symbol="A", exchange="XNYS", stamped="end")) == 5


def test_crsp_adjustment_factor_removes_splits(read_table):
    content = "PERMNO,date,PRC,CFACPR\n1,20240603,40,4\n1,20240604,-10.5,1\n1,20240605,0,1\n"
    assert read_table("prices", content, exchange="XNYS")[["close", "adj_close"]].to_numpy().tolist() == [
        [40, 10],
        [10.5] * 2,
    ]
