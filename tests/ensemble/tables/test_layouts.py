"""Synthetic files in the layouts of vendors and labelling tools, each with its expected result."""

import json
from pathlib import Path

import pytest

from newsjury_ensemble import InputError, Settings, tables
from newsjury_ensemble.evidence.reading import read_evidence

LAYOUTS = Path(__file__).parent / "layouts"
TWO_LABELS = "positive,negative"


def read_layout(name, **settings):
    (path,) = LAYOUTS.glob(f"{name}.*")
    return tables.read_all(name.split("_")[0], path, Settings(**{"labels": TWO_LABELS, **settings}))


def get_rows(table, *columns):
    return table[list(columns)].to_numpy().tolist()


def resolve_layout(stories_name, prices_name, **settings):
    paths = LAYOUTS / f"input_{stories_name}.csv", None, LAYOUTS / f"prices_{prices_name}.csv", None
    return read_evidence(*paths, Settings(**settings))


TOLOKA_COLUMNS = "story=ASSIGNMENT:task_id,voter=ASSIGNMENT:worker_id,label=OUTPUT:result"
ARGILLA_VOTES = {"u-1": "A+ B- C-", "u-2": "A+ B+ C-"}


@pytest.mark.parametrize(
    ("name", "settings", "story_count", "expected_votes"),
    [
        ("prodigy_accept_reject_ignore", {}, 3, {"news-ann": "A+ B-", "news-bo": "A+ B-"}),
        ("crowdflower_full_report", {}, 2, {"71": "A+ B-", "72": "A+ B-"}),
        ("crowdflower_full_report", {"columns": "story=_unit_id"}, 2, {"71": "A+ B-", "72": "A+ B-"}),
        ("lewidi_joined_lists", {}, 3, {"Ann1": "A+ B- C-", "Ann2": "A+ B- C+", "Ann3": "A- B- C-"}),
        ("voter_in_two_letter_cases", {"voter_case": "merge"}, 2, {"Ann": "A+ B-", "bo": "A- B-"}),
        ("voter_in_two_letter_cases", {"voter_case": "keep"}, 2, {"ann": "A+", "Ann": "B- A+", "bo": "A- B-"}),
        ("mturk_task_answers", {}, 2, {"W1": "A+ B-", "W2": "A-"}),
        ("argilla_nested", {}, 3, ARGILLA_VOTES),
        ("argilla_flat", {}, 3, ARGILLA_VOTES),
        ("potato_column_per_label", {}, 2, {"u1": "A+ B-", "u2": "A- B-"}),
        (
            "form_row_per_voter",
            {},
            3,
            {"rater1": "A+ B- C-", "rater2": "A+ B+ C-", "rater3": "A+ B- C-", "rater4": "A- B- C-"},
        ),
        ("label_studio_storage_files", {}, 2, {"u1@example.com": "S+ S-", "u2@example.com": "S-"}),
        ("toloka_with_rejected", {}, 2, {"w1": "A+ B-"}),
        ("toloka_with_rejected", {"columns": TOLOKA_COLUMNS}, 2, {"w1": "A+ B-"}),
    ],
)
def test_tool_export_gives_its_votes(name, settings, story_count, expected_votes):
    """A vote is written as the first letter of its story and the sign of its label."""
    stories, votes = read_layout(f"votes_{name}", **settings).tables.values()
    initials = votes["story"].map((stories["headline"] + stories["text"]).str[0].set_axis(stories["id"]))
    vote_codes = initials + votes["label"].map({"positive": "+", "negative": "-"})
    assert vote_codes.groupby(votes["voter"]).agg(" ".join).to_dict() == expected_votes
    assert stories["label"].tolist() == [""] * story_count


def test_crowdflower_report_uses_unit_ids_and_notes_tainted_votes():
    result = read_layout("votes_crowdflower_full_report")
    assert result.tables["stories"]["id"].tolist() == ["501", "502"]
    assert "Left out 1 vote marked '_tainted'." in result.notes


@pytest.mark.parametrize(
    ("name", "settings", "pattern"),
    [
        ("votes_prodigy_accept_reject_ignore", {"labels": "positive,neutral,negative"}, "line 2.*was rejected"),
        ("votes_voter_in_two_letter_cases", {}, "'ann'.*'Ann'.*--voter-case merge.*--voter-case keep"),
        ("votes_form_row_per_voter", {"columns": "story=Name"}, "transposed"),
        ("stories_no_header_label_first", {"labels": "positive,neutral,negative"}, "no header.*text=2,label=1"),
        ("stories_rss_zone_ist", {}, "--timezone"),
        ("prices_binance_no_header", {"symbol": "ACME"}, "no header.*positions"),
        ("prices_weekly_bars_dated_monday", {"symbol": "ACME", "exchange": "XNYS"}, "a week apart"),
        ("prices_daily_midnights_with_live_last_row", {"symbol": "ACME", "exchange": "XNYS"}, "line 6"),
    ],
)
def test_ambiguous_layout_is_rejected(name, settings, pattern):
    with pytest.raises(InputError, match=pattern):
        read_layout(name, **settings)


@pytest.mark.parametrize(
    ("name", "settings", "column", "expected"),
    [
        ("prodigy_rejected_label", {}, "label", ["positive", "negative", "negative"]),
        ("prodigy_rejected_label", {"labels": "positive,neutral,negative"}, "label", ["positive", "", ""]),
        ("gdelt_seendate", {}, "published_at", ["2024-06-05 17:00:00+00:00", "2024-06-04 03:45:00+00:00"]),
        ("rss_bare_ampersand", {}, "headline", ["Acme lifts R&D as S&P 500 and AT&T gain; M&A & more", "Second"]),
        ("tweets_ids_as_features", {}, "symbol", ["ACME", "BOLT"]),
        ("json_keyed_by_ticker", {}, "symbol", ["AAA", "AAA", "BBB", "BBB", "CCC", "CCC"]),
        ("rss_foreign_listing", {}, "symbol", ["Paris:ACM", "", "", ""]),
        ("rss_foreign_listing", {"exchange": "XNYS"}, "symbol", ["Paris:ACM", "", "", ""]),
        ("rss_foreign_listing", {"exchange": "XPAR"}, "symbol", ["ACM", "", "", ""]),
        ("rss_zone_ist", {"timezone": "Asia/Kolkata"}, "published_at", ["2024-06-04 04:30:00+00:00"]),
        ("clock_before_date", {}, "published_at", ["2024-06-04 23:51:00+00:00", "2024-09-04 13:05:00+00:00"]),
        (
            "several_headlines_a_row",
            {},
            "headline",
            ["Acme lifts its forecast", "Bolt opens a plant", "Cog misses targets", "Dyno cuts jobs"],
        ),
        (
            "no_header_label_first",
            {"labels": "", "columns": "text=2,label=1"},
            "label",
            ["neutral", "positive", "negative"],
        ),
        ("no_header_label_first", {"columns": "text=2"}, "meta:1", ["neutral", "positive", "negative"]),
    ],
)
def test_news_layout_gives_its_stories(name, settings, column, expected):
    stories = read_layout(f"stories_{name}", **settings).tables["stories"]
    assert stories[column].map(str).tolist() == expected
    assert not [name for name in stories if name.startswith("x_")]


NEW_YORK = {"exchange": "XNYS"}
CLOSES = ["06-03 20:00", "06-04 20:00", "06-05 20:00", "06-06 20:00"]
GROUPED_BARS = [["ACME", "06-04 20:00", 10], ["BOLT", "06-04 20:00", 20]]


def make_rows(symbol, stamps, closes):
    return [[symbol, stamp, close] for stamp, close in zip(stamps, closes, strict=False)]


@pytest.mark.parametrize(
    ("name", "settings", "series", "expected"),
    [
        (
            "hour_dash_am_pm",
            {},
            "intraday",
            make_rows("ACMEUSD", ["06-04 12:00", "06-04 13:00", "06-04 14:00"], [10.5, 10.7, 10.2]),
        ),
        ("polygon_grouped_T_and_t", NEW_YORK, "daily", GROUPED_BARS),
        ("polygon_grouped_T_and_t", {"columns": "symbol=T,timestamp=t", **NEW_YORK}, "daily", GROUPED_BARS),
        ("yfinance_reset_index_two_headers", NEW_YORK, "daily", make_rows("ACME", CLOSES, [10.5, 10.7])),
        ("crsp_negative_midpoint", NEW_YORK, "daily", make_rows("10001", CLOSES, [10.5, 10.75, 10.6])),
        (
            "crsp_negative_midpoint",
            {"columns": "symbol=PERMNO,close=PRC", **NEW_YORK},
            "daily",
            make_rows("10001", CLOSES, [10.5, 10.75, 10.6]),
        ),
        ("negative_adj_close", {"symbol": "A", **NEW_YORK}, "daily", make_rows("A", CLOSES, [10, 11, 12])),
        (
            "daily_midnights_with_live_last_row",
            {"symbol": "A", "skip_bad_rows": True, **NEW_YORK},
            "daily",
            make_rows("A", CLOSES, [100, 110, 90, 95]),
        ),
        (
            "binance_no_header",
            {"symbol": "A", "columns": "timestamp=7,close=5"},
            "intraday",
            make_rows("A", ["01-01 00:00", "01-01 00:01", "01-01 00:02"], [10.5] * 3),
        ),
        (
            "json_keyed_by_ticker",
            {},
            "intraday",
            [[symbol, f"03-06 15:0{minute}", close] for symbol, close in (("AAA", 2), ("BBB", 50)) for minute in "123"],
        ),
    ],
)
def test_price_layout_gives_its_bars(name, settings, series, expected):
    prices = read_layout(f"prices_{name}", **settings).tables["prices"]
    assert (
        get_rows(prices.assign(stamp=prices["timestamp"].dt.strftime("%m-%d %H:%M")), "symbol", "stamp", "close")
        == expected
    )
    assert set(prices["series"]) == {series}
    assert prices["adj_close"].isna().all()


def test_alpaca_bars_are_stamped_at_their_start():
    outcomes = resolve_layout("story_for_minute_bars", "alpaca_minute_bars", horizons="1m").outcomes
    assert get_rows(outcomes, "label", "return") == [["positive", pytest.approx(0.03)]]


def test_bar_in_pounds_among_pence_gives_no_outcome():
    evidence = resolve_layout("stories_for_daily_bars", "one_bar_in_pounds_among_pence", symbol="ACME", exchange="XLON")
    assert evidence.outcomes.empty
    assert evidence.unresolved["reason"].str.contains("hundredfold").tolist() == [True, True]


def test_label_studio_predictions_are_named_as_left_out(read_all):
    result = [{"from_name": "mood", "value": {"choices": ["up"]}}, {"from_name": "why", "value": {"text": ["hm"]}}]
    task = {"data": {"text": "a"}, "annotations": [{"completed_by": 1, "result": result}], "predictions": [{}]}
    columns = read_all("votes", json.dumps([task])).columns
    assert {"predictions", "Answer.why"} <= {column.heading for column in columns if column.status == "left_out"}


def test_argilla_draft_and_discarded_responses_are_dropped(read_table):
    record = {"id": 1, "text": "a", "q.responses": ["up"] * 3, "q.responses.users": ["u1", "u2", "u3"]}
    content = json.dumps([record | {"q.responses.status": ["draft", "submitted", "discarded"]}])
    assert read_table("votes", content)["voter"].tolist() == ["u2"]
    with pytest.raises(InputError, match="differ in length"):
        read_table("votes", json.dumps([record | {"q.responses": ["up"]}]))


def test_prodigy_choices_count_only_when_accepted(read_table):
    tasks = [
        {"text": answer, "accept": ["up"], "answer": answer, "meta": {"ticker": "A"}} for answer in ("accept", "reject")
    ]
    assert get_rows(read_table("stories", json.dumps(tasks), labels="up,down"), "label", "symbol") == [
        ["up", "A"],
        ["", "A"],
    ]


def test_mechanical_turk_radio_buttons_give_the_selected_label(read_table):
    content = 'AssignmentId,WorkerId,Input.text,Answer.taskAnswers\na,w,t,"[{""q"":{""up"":false,""down"":true}}]"\n'
    assert read_table("votes", content)["label"].tolist() == ["down"]


def test_alpha_vantage_news_is_not_detected_as_votes(read_all, tmp_path):
    item = {"title": "Acme rises", "time_published": "20240604T105709", "overall_sentiment_label": "Bullish"}
    content = json.dumps(
        {"feed": [item | {"ticker_sentiment": [{"ticker": "A", "ticker_sentiment_label": "Bullish"}]}]}
    )
    (path := tmp_path / "news.json").write_text(content)
    assert tables.guess_kind(path, Settings(labels=TWO_LABELS), name=path.name) == "stories"
    with pytest.raises(InputError, match="--voter-columns"):
        read_all("votes", content)
    assert read_all("votes", content, voter_columns="av=ticker_sentiment_label").tables["votes"]["voter"].item() == "av"


def test_feed_keeps_entities_and_cdata(read_table):
    item = "<title>R&D &amp; &euro;5 &#38; P&G; x</title><description><![CDATA[S&P &amp; co]]></description>"
    stories = read_table("stories", f'<rss version="2.0"><channel><item>{item}</item></channel></rss>')
    assert get_rows(stories, "headline", "text") == [["R&D & €5 & P&G; x", "S&P & co"]]
