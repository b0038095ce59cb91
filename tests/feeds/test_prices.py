"""The real yfinance, with every request redirected to a fake Yahoo server on loopback."""

import json
from functools import partial
from urllib.parse import parse_qs, urlsplit

import pandas as pd
import pytest
import requests
from django.utils import timezone

from newsjury.feeds import prices
from newsjury.feeds.services import subscribe_feed
from newsjury_ensemble.market.calendar import get_calendar_bounds

yfinance = pytest.importorskip("yfinance")
NEW_YORK, MINUTE, DAY = "America/New_York", 60, 86_400


class LoopbackAdapter(requests.adapters.HTTPAdapter):
    def __init__(self, url):
        super().__init__()
        self.url = url

    def send(self, request, **options):
        request.url = self.url + request.path_url
        return super().send(request, **options)


class FakeYahoo:
    """Weekdays trade from 9:30 to 16:00. A final bar's price is its end time in minutes; an unfinished bar's is 1."""

    def __init__(self):
        self.requests, self.scale, self.delay, self.failing = [], 1.0, 0, {}

    def __call__(self, request):
        url = urlsplit(request.path)
        query, symbol = {name: values[0] for name, values in parse_qs(url.query).items()}, url.path.split("/")[-1]
        if url.path.endswith("/quote"):
            return request.send_body(b'{"quoteResponse": {"result": []}}')
        if "/chart/" not in url.path:
            return request.send_body(b"crumb")
        zone = {"T": "Asia/Tokyo", "SS": "Asia/Shanghai"}.get(symbol.partition(".")[2], NEW_YORK)
        result = {"meta": {"exchangeTimezoneName": zone, "instrumentType": "EQUITY", "currency": "USD"}}
        if "period1" in query:
            if symbol in self.failing:
                return request.send_body(b"No", status=self.failing[symbol])
            self.requests.append((symbol, query["interval"]))
            first, last = int(query["period1"]), int(query["period2"])
            assert query["interval"] != "1m" or (
                last - first <= 8 * DAY and timezone.now().timestamp() - first < 30 * DAY
            )
            result |= (
                {"indicators": {"quote": [{}]}}
                if symbol == "QUIET"
                else self.build_bars(first, last, query["interval"], zone)
            )
        missing = {"result": None, "error": {"description": "No data found, symbol may be delisted"}}
        chart = (
            missing
            if symbol == "NONE" or (symbol == "GONE" and "period1" in query)
            else {"result": [result], "error": None}
        )
        return request.send_body(json.dumps({"chart": chart}).encode())

    def build_bars(self, first, last, interval, zone):
        now, bar_seconds = timezone.now().timestamp() - self.delay, {"1m": 1, "5m": 5, "1d": 390}[interval] * MINUTE
        days = pd.bdate_range(*(pd.Timestamp(timestamp, unit="s").date() for timestamp in (first - DAY, last + DAY)))
        opens = [int(timestamp.timestamp()) for timestamp in (days + pd.Timedelta("9h30min")).tz_localize(zone)]
        starts = [
            timestamp
            for day in opens
            for timestamp in range(day, day + 390 * MINUTE, bar_seconds)
            if first <= timestamp < min(last, now)
        ]
        closes = [(timestamp + bar_seconds) / MINUTE if timestamp + bar_seconds <= now else 1.0 for timestamp in starts]
        if closes and closes[-1] == 1:
            starts, closes = [*starts, int(now)], [*closes, 1.0]
        quote = dict.fromkeys(["open", "high", "low", "close"], closes) | {"volume": [1] * len(closes)}
        adjusted = {"adjclose": [{"adjclose": [close * self.scale for close in closes]}]} if interval == "1d" else {}
        return {"timestamp": starts, "indicators": {"quote": [quote], **adjusted}}


@pytest.fixture
def yahoo(start_server, monkeypatch, tmp_path, advance_clock):
    fake_yahoo, session = FakeYahoo(), requests.Session()
    session.trust_env = False
    for scheme in ("http://", "https://"):
        session.mount(scheme, LoopbackAdapter(start_server(fake_yahoo).url))
    yfinance.set_tz_cache_location(str(tmp_path))
    yfinance.data.YfData(session=session)
    monkeypatch.setattr(yfinance, "Ticker", partial(yfinance.Ticker, session=session))
    advance_clock(seconds=(pd.Timestamp("2024-03-20 11:00:20", tz=NEW_YORK) - timezone.now()).total_seconds())
    return fake_yahoo


def create_project_with_feed(desk, stories, **settings):
    project = desk(**{"timezone": NEW_YORK, "exchange": "XNYS", **settings})
    project.import_table("stories", pd.DataFrame(stories, columns=["symbol", "published_at"]).assign(text="Words"))
    return project, subscribe_feed(project.project, "")


def get_stored_bars(project):
    """Return the stored bars, and assert that each is final and stamped with its end."""
    bars = project.export_table("prices").astype({"close": float})
    bars["timestamp"] = pd.to_datetime(bars["timestamp"]).dt.tz_convert(NEW_YORK)
    assert [timestamp.timestamp() / MINUTE for timestamp in bars["timestamp"]] == bars["close"].tolist()
    return bars


@pytest.mark.parametrize(("delay", "latest"), [(0, "11:00"), (15, "10:45")])
def test_bars_are_stamped_at_end_and_unfinished_bar_is_dropped(make_project, yahoo, run_poll, delay, latest):
    yahoo.delay = delay * MINUTE
    project, feed = create_project_with_feed(make_project, [("ACME", "2024-03-20 10:00")])
    assert (run_poll(feed).error, feed.notes) == ("", [])
    last = get_stored_bars(project).groupby("series")["timestamp"].max().dt.strftime("%d %H:%M").to_dict()
    assert last == {"daily": "19 16:00", "intraday": f"20 {latest}"}
    assert project.export_table("outcomes")["target"].tolist() == ["1m", "5m", "15m"] + ["1h"] * (not delay)


def test_polling_stops_requesting_once_prices_are_final(make_project, yahoo, run_poll):
    project, feed = create_project_with_feed(
        make_project, [("ACME", "2024-03-20 10:00")], horizons="3h,1d", benchmark="SPY"
    )
    run_poll(feed)
    run_poll(feed, hours=3)
    assert project.export_table("outcomes")["target"].tolist() == ["3h"]
    assert yahoo.requests.count(("ACME", "1d")) == 1
    yahoo.scale = 0.5
    run_poll(feed, days=20)
    assert project.export_table("outcomes")["target"].tolist() == ["3h", "1d"]
    daily = get_stored_bars(project).query("series == 'daily'")
    assert set(daily["adj_close"].astype(float) / daily["close"]) == {0.5}
    yahoo.requests.clear()
    assert run_poll(feed, days=2).summary == "Prices: nothing new."
    assert (yahoo.requests, feed.notes) == ([], [])


def test_history_limits_are_respected_and_gaps_are_reported(make_project, yahoo, run_poll):
    days = ["2023-11-01", "2024-02-01", *pd.bdate_range("2024-03-01", "2024-03-19").strftime("%F")]
    stories = [("ACME", f"{day} 10:00") for day in days]
    stories += [(symbol, "2024-03-18 10:00") for symbol in ("GONE", "NONE", "QUIET", "A/B")]
    project, feed = create_project_with_feed(make_project, stories, horizons="15m")
    assert [note.split(": ")[0] for note in run_poll(feed).notes] == [
        "A/B has no prices for 2024-03-18",
        "ACME has no prices for 2023-11-01",
        "GONE has no prices for 2024-03-18",
        "NONE has no prices for 2024-03-18",
        "QUIET has no prices for 2024-03-18",
    ]
    assert "5m bars for 60 days" in feed.notes[1] and "delisted" in feed.notes[2]
    assert "does not know the symbol" in feed.notes[3]
    assert [interval for symbol, interval in yahoo.requests if symbol == "ACME"] == ["5m", "1m", "1m", "1m"]
    assert len(get_stored_bars(project)) == 78 + 13 * 390 and len(project.export_table("outcomes")) == 14
    assert "delisted" in project.create_client().get(project.get_url("feeds/")).text


def test_daily_bars_are_never_stamped_with_another_exchanges_close(make_project, yahoo, run_poll):
    project, feed = create_project_with_feed(
        make_project, [("ACME", "2024-03-12"), ("7203.T", "2024-03-12")], horizons="1d", exchange=None
    )
    assert "need the project's exchange" in run_poll(feed).notes[0]
    project.import_table("companies", "symbol,name,exchange\nACME,Acme,XNYS\n7203.T,Cars,XNYS\n")
    assert "trades in the zone Asia/Tokyo" in run_poll(feed, hours=1).notes[0]
    assert set(get_stored_bars(project)["symbol"]) == {"ACME"}


@pytest.mark.parametrize(("status", "message"), [(429, "refuses more requests"), (500, "no usable answer for B")])
def test_request_failure_is_reported_as_error_not_gap(make_project, yahoo, run_poll, status, message):
    project, feed = create_project_with_feed(
        make_project, [(symbol, "2024-03-18 10:00") for symbol in "AB"], horizons="5m"
    )
    yahoo.failing = {"B": status}
    run_poll(feed)
    assert message in run_poll(feed, hours=1).error
    assert (set(get_stored_bars(project)["symbol"]), feed.notes) == ({"A"}, [])
    yahoo.failing = {}
    assert run_poll(feed, hours=1).error == ""
    assert set(get_stored_bars(project)["symbol"]) == {"A", "B"}


def test_failing_symbol_does_not_block_others(make_project, yahoo, run_poll):
    project, feed = create_project_with_feed(
        make_project, [(symbol, "2024-03-20 10:00") for symbol in "AB"], horizons="5m"
    )
    yahoo.failing = {"A": 500}
    assert run_poll(feed).error == ""
    assert "no usable answer for A" in feed.notes[0]
    assert set(get_stored_bars(project)["symbol"]) == {"B"}


def test_long_backfill_is_split_into_time_slices(make_project, yahoo, run_poll, monkeypatch):
    monkeypatch.setattr(prices, "TIME_SLICE_SECONDS", 0)
    project, feed = create_project_with_feed(
        make_project, [(symbol, "2024-03-18 10:00") for symbol in "AB"], horizons="5m"
    )
    assert [set(get_stored_bars(project)["symbol"]) for _ in range(2) if run_poll(feed, seconds=2)] == [
        {"A"},
        {"A", "B"},
    ]


@pytest.mark.parametrize("days_after_end", [-10, 7])
def test_calendar_that_ends_near_a_story_fails_no_poll(make_project, yahoo, run_poll, advance_clock, days_after_end):
    last_day = get_calendar_bounds("XSHG")[1]
    story_time = pd.offsets.BDay().rollback(pd.Timestamp(last_day) + pd.Timedelta(days=days_after_end, hours=10))
    advance_clock(seconds=(story_time.tz_localize(NEW_YORK) + pd.Timedelta(days=1) - timezone.now()).total_seconds())
    project, feed = create_project_with_feed(
        make_project, [(symbol, story_time) for symbol in ("ACME", "600000.SS")], horizons="1h,1d"
    )
    project.import_table("companies", "symbol,name,exchange\n600000.SS,Bank,XSHG\n")
    assert run_poll(feed).error == ""
    assert {"ACME", "600000.SS"} == {symbol for symbol, interval in yahoo.requests if interval == "1m"}
    assert set(project.export_table("prices").query("series == 'daily'")["symbol"]) == {"ACME", "600000.SS"}
    assert any(f"XSHG, which ends on {last_day}" in note for note in feed.notes) == (days_after_end > 0)
