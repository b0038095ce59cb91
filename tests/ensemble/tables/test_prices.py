import json

import pandas as pd
import pytest

from newsjury_ensemble.exceptions import InputError

US = {"symbol": "ACME", "exchange": "XNYS"}
# The second day closes early.
CLOSES = ["2024-11-27T21:00:00", "2024-11-29T18:00:00"]
YFINANCE = """Price,Close,Close,Open,Open
Ticker,ACME,NA,ACME,NA
Datetime,,,,
2024-03-08 14:30:00+00:00,1,3,9,9
2024-03-08 14:31:00+00:00,2,,9,
2024-03-08 14:32:00+00:00,2.5,4,9,9
2024-03-08 14:33:00+00:00,2.5,5,9,9
"""


@pytest.mark.parametrize(
    "content",
    [
        "Date,Open,Close\n2024-11-27,1,1200.5\n2024-11-28,null,null\n2024-11-29,1,1300\n",
        "Date, Close/Last, Volume\n11/29/2024, $1300, 5\n11/27/2024, $1200.50, 5\n",
        '\ufeff"Date","Price","Change %"\n"11/29/2024","1,300.00","1%"\n"11/27/2024","1,200.50","1%"',
        "Datum;Schlusskurs\n27.11.2024;1.200,50\n29.11.2024;1.300,00\n",
        "<TICKER>,<PER>,<DATE>,<TIME>,<CLOSE>\nACME,D,20241127,000000,1200.5\nACME,D,20241129,000000,1300\n",
        "Date,Close\n2024-11-27 00:00:00-05:00,1200.5\n2024-11-29 00:00:00-05:00,1300\n",
        "2024.11.27,00:00,1,1,1,1200.5,7\n2024.11.29,00:00,1,1,1,1300,7\n",
        "Date,ACME\n2024-11-27,1200.5\n2024-11-29,1300\n",
        json.dumps({"ticker": "ACME", "results": [{"t": 1732683600000, "c": 1200.5}, {"t": 1732856400000, "c": 1300}]}),
        json.dumps({"s": "ok", "t": [1732665600, 1732838400], "c": [1200.5, 1300]}),
        json.dumps(
            {
                "Meta Data": {"2. Symbol": "ACME", "5. Time Zone": "US/Eastern"},
                "Time Series (Daily)": {"2024-11-29": {"4. close": "1300"}, "2024-11-27": {"4. close": "1200.5"}},
            }
        ),
        pd.DataFrame({"Close": [1200.5, 1300]}, index=pd.to_datetime(["2024-11-27", "2024-11-29"])),
    ],
)
def test_daily_bars_are_stamped_with_the_close(read_table, to_iso, content):
    table = read_table("prices", content, **US)
    assert to_iso(table["timestamp"]) == CLOSES
    assert table[["symbol", "close", "series"]].to_numpy().tolist() == [
        ["ACME", 1200.5, "daily"],
        ["ACME", 1300, "daily"],
    ]


def test_yfinance_bars_move_to_their_end(read_table, to_iso):
    table = read_table("prices", YFINANCE)
    assert table["symbol"].tolist() == ["ACME"] * 4 + ["NA"] * 3
    assert [stamp[11:16] for stamp in to_iso(table["timestamp"])] == [
        "14:31",
        "14:32",
        "14:33",
        "14:34",
        "14:31",
        "14:33",
        "14:34",
    ]
    assert to_iso(read_table("prices", YFINANCE, stamped="end")["timestamp"])[0] == "2024-03-08T14:30:00"


def test_yfinance_frame_equals_its_file(read_table, tmp_path):
    (tmp_path / "bars.csv").write_text(YFINANCE)
    frame = pd.read_csv(tmp_path / "bars.csv", header=[0, 1], index_col=0, parse_dates=True)
    expected = read_table("prices", YFINANCE).drop(columns="line")
    for source in (frame, frame.swaplevel(axis="columns"), frame.to_parquet()):
        pd.testing.assert_frame_equal(read_table("prices", source).drop(columns="line"), expected)


def test_validated_table_is_not_shifted_again(read_table):
    table = read_table("prices", YFINANCE, stamped="start")
    pd.testing.assert_frame_equal(read_table("prices", table, stamped="start"), table)


def test_last_hourly_bar_ends_at_close(read_table, to_iso):
    content = "timestamp,close\n2024-03-08T19:30Z,1\n2024-03-08T20:30Z,2\n"
    ends = to_iso(read_table("prices", content, stamped="start", **US)["timestamp"])
    assert ends == ["2024-03-08T20:30:00", "2024-03-08T21:00:00"]


def test_series_is_decided_for_each_symbol(read_table):
    table = read_table(
        "prices",
        "symbol,timestamp,close\n"
        "DAY,2024-03-08T16:00-05:00,1\nDAY,2024-03-11T16:00-04:00,1\n"
        "MIN,2024-03-08T23:59Z,1\nMIN,2024-03-09T00:00Z,1\n"
        "RARE,2024-03-08T15:59-05:00,1\nRARE,2024-03-11T09:31-04:00,1\n",
    )
    assert table["series"].tolist() == ["daily"] * 2 + ["intraday"] * 4


def test_both_series_may_share_a_timestamp(read_table):
    content = "symbol,timestamp,close,series\nA,2024-03-08T21:00Z,1,intraday\nA,2024-03-08T21:00Z,2,daily\n"
    assert read_table("prices", content)["close"].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("2024-11-27,1", {"symbol": "A"}, "line 2.*--exchange"),
        ("2024-11-27,1", {"exchange": "XNYS"}, "--symbol"),
        ("2024-11-27,1\n2024-11-28,1", US, "line 3.*not a trading day on XNYS"),
        ("2024-11-27,0", US, "line 2, column 'close'.*not above zero"),
        ("2024-11-27,1\n2024-11-27,2", US, "line 3, column 'close': line 2 has a price"),
        (",1", US, "line 2.*time is missing"),
        ("2024-11-27T15:00Z,1", {"stamped": "start", **US}, "--bar-length"),
    ],
)
def test_invalid_price_is_rejected(read_table, rows, options, message):
    with pytest.raises(InputError, match=message):
        read_table("prices", f"date,close\n{rows}\n", **options)


def test_upper_case_wins_symbol_spelling_tie(read_table):
    table = read_table("prices", "symbol,timestamp,close\nacme,2024-03-18T14:01Z,1\nACME,2024-03-18T14:02Z,2\n")
    assert table["symbol"].tolist() == ["ACME", "ACME"]
