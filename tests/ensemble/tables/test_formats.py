import io
import json
from datetime import date, datetime, time

import pandas as pd
import pytest
import xlsxwriter

from newsjury_ensemble.exceptions import InputError

FRAME = pd.DataFrame({"id": ["01", "2"], "text": ["a", "b"]})


def make_workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd hh:mm"}) as workbook:
        for name, rows in sheets.items():
            worksheet = workbook.add_worksheet(name)
            for line, row in rows.items() if isinstance(rows, dict) else enumerate(rows):
                worksheet.write_row(line, 0, row)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        *(FRAME.to_json(orient=orient) for orient in ("records", "columns", "split", "index", "table")),
        FRAME.to_json(orient="records", lines=True),
        FRAME.to_json(orient="records", lines=True).replace("\n", "\r").encode("utf-16"),
        json.dumps(FRAME.to_dict("list")),
        json.dumps([["id", "text"], ["01", "a"], [2, "b"]]),
        json.dumps({"status": "ok", "links": [{"rel": "next"}], "response": {"docs": FRAME.to_dict("records")}}),
        FRAME.to_parquet(),
        FRAME.set_index("id").astype("category").to_parquet(),
        make_workbook(
            cover=[["News"], ["Made by the desk"]], data=[["Export"], [], ["ID", "Text"], ["01", "a"], [], [2, "b"]]
        ),
    ],
)
def test_every_format_gives_the_same_table(read_table, content):
    assert read_table("stories", content)[["id", "text"]].to_numpy().tolist() == [["01", "a"], ["2", "b"]]


def test_json_keeps_long_ids_and_replaces_invalid_characters(read_table):
    table = read_table("stories", r'[{"id": 9223372036854775809, "text": "cut \ud83d"}, {"id": 1, "text": "a\u0000b"}]')
    assert table[["id", "text"]].to_numpy().tolist() == [["9223372036854775809", "cut \ufffd"], ["1", "ab"]]


def test_single_object_is_one_story_and_empty_list_is_empty_table(read_table):
    assert len(read_table("stories", '{"text": "a", "tags": [], "authors": [{"name": "x"}]}')) == 1
    assert read_table("stories", '{"status": "ok", "articles": []}').empty
    assert read_table("stories", "[]").empty


def test_ticker_attributes_are_split_by_symbol(read_all):
    tickers = [{"ticker": "A", "mood": "Bullish"}, {"ticker": "B", "mood": "Bearish"}]
    content = json.dumps({"feed": [{"title": "t", "ticker_sentiment": tickers, "topics": [{"topic": "Energy"}]}]})
    frames = read_all("stories", content, voter_columns="mood").tables
    assert frames["stories"][["symbol", "topics"]].to_numpy().tolist() == [["A", "Energy"], ["B", "Energy"]]
    assert frames["votes"]["label"].tolist() == ["Bullish", "Bearish"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"text": "a"},\n{"text": }]', "line 2: this is not valid JSON"),
        ('{"text": "a"}\n{"text": "b"}\n{"text": \n', "in.csv, line 3: this is not valid JSON"),
        ('[{"text": "a"}, 7]', "item 2: expected an object"),
        ("[" * 100_000, "nested more deeply"),
        ('[{"text": ' + "[" * 40 + "]" * 40 + "}]", "nested more deeply"),
        ("<!DOCTYPE html><html><body>Log in</body></html>", "not an RSS or Atom feed"),
        ('<rss version="2.0"><channel><item><title>a</title></item><item><title>b', "cut short"),
        ('<!DOCTYPE rss [<!ENTITY a "b">]><rss version="2.0"/>', "entities"),
        (FRAME.to_parquet()[:-20], "damaged"),
        (make_workbook(a=[["text"], ["x"]])[:-50], "damaged"),
        (make_workbook(a={0: ["text"], 1_000_000: [None] * 9000 + ["stray"]}), "span more than"),
        (make_workbook(a=[["id", "text"], [1234567890123456789, "x"]]), "row 2, column 'id'.*lost digits"),
        (make_workbook(a=[["text"], ["x"]], b=[["text"], ["y"]]), "--sheet"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "binary",
)
def test_invalid_file_is_rejected(read_table, content, message):
    with pytest.raises(InputError, match=message):
        read_table("stories", content)


def test_sheet_setting_selects_worksheet(read_table):
    assert read_table("stories", make_workbook(a=[["text"], ["x"]], b=[["text"], ["y"]]), sheet="B")[
        "text"
    ].tolist() == ["y"]


def test_workbook_dates_and_times_are_parsed(read_table, to_iso):
    stories = make_workbook(
        a=[["text", "date", "time"], ["a", date(2024, 3, 18), time(9, 30)], ["b", date(2024, 3, 18)]]
    )
    assert to_iso(read_table("stories", stories)["published_at"]) == [
        "2024-03-18T09:30:00",
        "2024-03-18T23:59:59.999999",
    ]
    timestamps = ["2024-03-18T23:59:00", "2024-03-19T00:00:00"]
    bars = make_workbook(
        a=[["time", "close"], *([datetime.fromisoformat(timestamp), 1.234] for timestamp in timestamps)]
    )
    table = read_table("prices", bars, symbol="A", decimal="comma", timezone="UTC", stamped="end")
    assert (to_iso(table["timestamp"]), table["close"].tolist()) == (timestamps, [1.234, 1.234])


RSS = """<?xml version="1.0" encoding="windows-1252"?><rss version="2.0"><channel><title>Wire</title><item>
<guid isPermaLink="false">7</guid><title>Société &amp; Co</title><description>&lt;p&gt;Up&lt;/p&gt;</description>
<pubDate>Fri, 08 Mar 2024 16:05 EST</pubDate><category>Energy</category>
<category domain="https://wire.example/stock">NYSE:ACME</category></item></channel></rss>"""
ATOM = """<feed xmlns="http://www.w3.org/2005/Atom"><entry><id>7</id><title>Société &amp; Co</title>
<summary>Short</summary><content type="html">&lt;p&gt;Up&lt;/p&gt;</content><category term="Energy"/>
<category scheme="urn:ticker" term="ACME"/><published>2024-03-08T21:05:00Z</published>
<updated>2024-04-01T00:00:00Z</updated></entry></feed>"""


@pytest.mark.parametrize("content", [RSS.encode("cp1252"), ATOM], ids=["rss", "atom"])
def test_rss_and_atom_give_same_story(read_table, to_iso, content):
    table = read_table("stories", content)
    assert table.loc[0, ["id", "headline", "text", "symbol", "topics"]].tolist() == [
        "7",
        "Société & Co",
        "Up",
        "ACME",
        "Energy",
    ]
    assert to_iso(table["published_at"]) == ["2024-03-08T21:05:00"]
