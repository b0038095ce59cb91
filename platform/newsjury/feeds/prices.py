"""Determines which prices a project's stories need, and fetches the missing ones from Yahoo."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

import pandas as pd
from django.utils import timezone

from newsjury.feeds import yahoo
from newsjury.feeds.models import Feed, PriceFetch
from newsjury_annotation.imports import import_table
from newsjury_annotation.models import Project, Story
from newsjury_annotation.selectors import dataframes
from newsjury_ensemble.durations import Horizon, get_decision_time, get_default_horizons
from newsjury_ensemble.market.calendar import get_calendar_bounds, get_exchange_timezone, get_session_closes
from newsjury_ensemble.progress import Progress

TIME_SLICE_SECONDS = 20
"""A poll that runs longer stops and is rescheduled, so that queued imports and feeds can run."""
MAX_GAP_NOTES = 200
ONE_DAY = timedelta(days=1)
_PRICE_DELAY = timedelta(minutes=15)
"""The margin for the start and end prices of a return, which may both be late."""
_HOLIDAY_MARGIN = timedelta(days=14)


class PriceRequirement(NamedTuple):
    """The prices of one symbol that a project's stories need. Days are in the time zone `zone`."""

    symbol: str
    exchange: str
    zone: str
    intraday_days: list[date]
    daily_range: tuple[date, date] | None
    """The first and last day of the daily bars."""


class PriceRequest(NamedTuple):
    """One request to Yahoo, which covers the `periods` (days, or one range of days) of `symbol`."""

    symbol: str
    periods: list[str]
    fetch_bars: Callable[[], pd.DataFrame]
    zone: str


def _get_horizons(project: Project) -> list[Horizon]:
    return [Horizon.parse(name) for name in project.settings.horizons or get_default_horizons()]


def _get_local_days(timestamps: "pd.Series[pd.Timestamp]", zone: str) -> list[date]:
    return [day.date() for day in timestamps.dt.tz_convert(zone).dt.tz_localize(None).dt.floor("D").unique()]


def _get_midnight(day: date, zone: str) -> datetime:
    return pd.Timestamp(day).tz_localize(zone, ambiguous=True, nonexistent="shift_forward").to_pydatetime()


def iter_price_requirements(project: Project, now: datetime) -> Iterator[PriceRequirement]:
    """Yield a requirement for each symbol of `project` with a story decided before `now`, and for the benchmark."""
    import exchange_calendars

    settings, horizons = project.settings, _get_horizons(project)
    durations = [horizon.duration for horizon in horizons if not horizon.session_count]
    session_count = max(horizon.session_count for horizon in horizons)
    # An event study starts at the last price before the story.
    shifts = [-settings.delay - _PRICE_DELAY] * settings.reaction + [timedelta(0), _PRICE_DELAY]
    shifts = [*shifts, *durations, *(duration + _PRICE_DELAY for duration in durations)] if durations else []
    rows = Story.objects.for_project(project).included().exclude(symbol="")
    columns = {name: name for name in ("symbol", "published_at", "decision_at")}
    stories = pd.concat(dataframes.iter_frames(rows, columns))
    stories["decision_at"] = stories["decision_at"].fillna(get_decision_time(stories["published_at"], settings.delay))
    stories = stories[stories["decision_at"] < now]
    times_by_symbol = {str(symbol): times for symbol, times in stories.groupby("symbol")["decision_at"]}
    if settings.benchmark and len(stories):
        times_by_symbol[settings.benchmark] = stories["decision_at"]
    calendars = exchange_calendars.get_calendar_names()
    exchanges = dict(project.companies.values_list("symbol", "exchange"))
    for symbol, times in times_by_symbol.items():
        if (exchange := exchanges.get(symbol, "").upper()) not in calendars:
            exchange = settings.exchange or ""
        zone = get_exchange_timezone(exchange) if exchange else settings.timezone
        local_days = {day for shift in shifts for day in _get_local_days(times + shift, zone)}
        days = sorted(day for day in local_days if day <= pd.Timestamp(now).tz_convert(zone).date())
        first_day = (times.min() - _HOLIDAY_MARGIN).date()
        last_day = (times.max() + timedelta(days=2 * session_count) + _HOLIDAY_MARGIN).date()
        yield PriceRequirement(symbol, exchange, zone, days, (first_day, last_day) if session_count else None)


class FetchPlan:
    """The `requests` that are due, and the `gaps` that no request can fill: their periods, by symbol and cause."""

    def __init__(self, feed: Feed, now: datetime, requirements: list[PriceRequirement]) -> None:
        self.now, self.last_fetches = now, {(fetch.symbol, fetch.period): fetch for fetch in feed.fetches.all()}
        self.gaps: dict[tuple[str, str], list[str]] = defaultdict(list)
        durations = [horizon.duration for horizon in _get_horizons(feed.project) if not horizon.session_count]
        self.intervals = ["1m", "5m"] if min(durations, default=ONE_DAY) >= timedelta(minutes=5) else ["1m"]
        self.requests: list[PriceRequest] = []
        for symbol, exchange, zone, intraday_days, daily_range in requirements:
            if daily_range:
                self._plan_daily_request(symbol, exchange, zone, *daily_range)
            self._plan_intraday_requests(symbol, exchange, zone, intraday_days)
        # Least recently fetched first, so that a poll that exceeds its time slice starves no symbol.
        fetch_times = {key: fetch.fetched_at.timestamp() for key, fetch in self.last_fetches.items()}
        self.requests.sort(key=lambda request: fetch_times.get((request.symbol, request.periods[0]), 0))

    def _is_due(self, symbol: str, period: str, final_at: datetime) -> bool:
        if (fetch := self.last_fetches.get((symbol, period))) is None:
            return True
        if fetch.gap:
            self.gaps[symbol, fetch.gap].append(period)
        is_retry_due = bool(fetch.gap) and fetch.fetched_at < self.now - ONE_DAY
        return is_retry_due or fetch.fetched_at < final_at + yahoo.SETTLEMENT_DELAY

    def _plan_daily_request(self, symbol: str, exchange: str, zone: str, start: date, end: date) -> None:
        """Request the whole range each time, because every dividend and split rescales all earlier adjusted closes."""
        if not exchange:
            self.gaps[symbol, "daily bars need the project's exchange, or the company's"] = []
            return
        earliest, latest = get_calendar_bounds(exchange)
        first, last = max(start, earliest), min(end, latest)
        if start < earliest or latest < min(end, self.now.date()):
            bounds = [f"starts on {earliest}"] * (start < earliest) + [f"ends on {latest}"] * (last == latest)
            self.gaps[symbol, f"daily bars need the calendar of {exchange}, which {' and '.join(bounds)}"] = []
        if first > last:
            return
        closes = get_session_closes(exchange, first, last)
        closes = closes[closes <= self.now - yahoo.SETTLEMENT_DELAY]
        if len(closes) and self._is_due(symbol, period := f"{first} to {last}", closes.iloc[-1]):
            fetch_bars = partial(yahoo.fetch_daily_bars, symbol, first, closes.index[-1].date(), exchange, self.now)
            self.requests.append(PriceRequest(symbol, [period], fetch_bars, zone))

    def _plan_intraday_requests(self, symbol: str, exchange: str, zone: str, days: list[date]) -> None:
        """Request whole days each time, so that a split never rescales part of a day."""
        if exchange and days:
            # A day outside the calendar may be a session, so it is requested.
            earliest, latest = get_calendar_bounds(exchange)
            if covered := [day for day in days if earliest <= day <= latest]:
                sessions = pd.DatetimeIndex(get_session_closes(exchange, covered[0], covered[-1]).index).date
                days = sorted({*days} - ({*covered} - {*sessions}))
        runs: list[tuple[str, list[date]]] = []
        for day in days:
            age = self.now - _get_midnight(day, zone)
            interval = next((name for name in self.intervals if age <= yahoo.MAX_AGE_BY_INTERVAL[name]), None)
            if interval is None:
                if (fetch := self.last_fetches.get((symbol, str(day)))) is None or fetch.gap:
                    day_count = yahoo.MAX_AGE_BY_INTERVAL[self.intervals[-1]].days + 1
                    self.gaps[symbol, f"Yahoo keeps {self.intervals[-1]} bars for {day_count} days"].append(str(day))
            elif self._is_due(symbol, str(day), _get_midnight(day + ONE_DAY, zone)):
                if not runs or runs[-1][0] != interval or (day - runs[-1][1][0]).days >= yahoo.MAX_DAYS_PER_REQUEST:
                    runs.append((interval, []))
                runs[-1][1].append(day)
        for interval, run in runs:
            start, end = _get_midnight(run[0], zone), _get_midnight(run[-1] + ONE_DAY, zone)
            fetch_bars = partial(yahoo.fetch_intraday_bars, symbol, start, end, interval, self.now)
            self.requests.append(PriceRequest(symbol, [str(day) for day in run], fetch_bars, zone))

    def describe_gaps(self) -> list[str]:
        """Return one sentence per symbol and cause of missing prices, up to `MAX_GAP_NOTES`."""
        notes = []
        for (symbol, cause), periods in sorted(self.gaps.items()):
            period_text = f" for {', '.join(periods)}" if periods else ""
            if len(periods) > 3:
                period_text = f" on {len(periods):,} days from {periods[0]} to {periods[-1]}"
            notes.append(f"{symbol} has no prices{period_text}: {cause.rstrip('.')}.")
        return notes[:MAX_GAP_NOTES] + [f"And {len(notes) - MAX_GAP_NOTES:,} more gaps."] * (len(notes) > MAX_GAP_NOTES)


def poll_prices(feed: Feed, progress: Progress) -> None:
    """Import the due prices of `feed`, and set its `summary` and `notes`. Bars fetched before a failure are kept."""
    now = timezone.now()
    requirements = list(iter_price_requirements(feed.project, now))
    requests, start_time = FetchPlan(feed, now, requirements).requests, time.monotonic()
    bar_tables, fetches, failures = list[pd.DataFrame](), list[PriceFetch](), dict[str, yahoo.SymbolRequestError]()
    feed.summary = "Prices: nothing new."
    try:
        for index, request in enumerate(requests):
            if index and time.monotonic() - start_time > TIME_SLICE_SECONDS:
                feed.next_at = now
                break
            progress(index / len(requests), f"Asking Yahoo for {request.symbol}")
            try:
                gaps = {} if request.symbol in failures else _run_request(request, bar_tables)
            except yahoo.SymbolRequestError as failure:
                failures[request.symbol] = failure
                continue
            for period, gap in gaps.items():
                fetches.append(PriceFetch(feed=feed, symbol=request.symbol, period=period, fetched_at=now, gap=gap))
        # An error delays the next poll, so one symbol's failure is raised only if no other symbol succeeded.
        if failures and not fetches:
            raise next(iter(failures.values()))
    finally:
        if bar_tables:
            bars = pd.concat(bar_tables, ignore_index=True)
            options: dict[str, Any] = {"stamped": "end", "skip_bad_rows": True, "from_feed": True}
            feed.summary = str(import_table(feed.project, "prices", bars, name=str(feed), **options))
        key, values = ["feed", "symbol", "period"], ["fetched_at", "gap"]
        PriceFetch.objects.bulk_create(fetches, update_conflicts=True, unique_fields=key, update_fields=values)
        gap_notes = FetchPlan(feed, now, requirements).describe_gaps()
        feed.notes = [*map(str, failures.values() if fetches else ()), *gap_notes]


def _run_request(request: PriceRequest, bar_tables: list[pd.DataFrame]) -> dict[str, str]:
    """Append the bars of `request` to `bar_tables`, and return the cause of each period's gap, or a blank."""
    try:
        bars = request.fetch_bars()
    except yahoo.MissingPricesError as gap:
        return dict.fromkeys(request.periods, str(gap))
    if len(bars):
        bar_tables.append(bars)
    days = set(bars["timestamp"].dt.tz_convert(request.zone).dt.strftime("%Y-%m-%d"))
    fetched_periods = {period for period in request.periods if period in days or (days and " to " in period)}
    return {period: "" if period in fetched_periods else "Yahoo has no bars" for period in request.periods}
