"""Final bars from yfinance, stamped with the time at which their price was known."""

import re
from datetime import date, datetime, timedelta
from typing import Any

import pandas as pd

from newsjury_ensemble.durations import parse_duration
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.market.calendar import get_exchange_timezone, get_session_closes

SETTLEMENT_DELAY = timedelta(minutes=30)
"""Yahoo delays some exchanges. yfinance itself takes bars as final after this long."""
MAX_AGE_BY_INTERVAL = {"1m": timedelta(days=29), "5m": timedelta(days=59)}
"""Yahoo's retention period for each bar interval, minus one day."""
MAX_DAYS_PER_REQUEST = 7


class MissingPricesError(Exception):
    """Yahoo has no such prices. Other symbols may still have some."""


class SymbolRequestError(InputError):
    """One request failed. The cause may be specific to its symbol, so other requests should still be made."""


def _fetch_history(symbol: str, **options: Any) -> pd.DataFrame:
    import yfinance
    from yfinance.exceptions import YFRateLimitError, YFTickerMissingError, YFTzMissingError

    # yfinance puts the symbol into the URL unescaped.
    if not re.fullmatch(r"[A-Za-z0-9^][A-Za-z0-9.=&-]{0,19}", symbol):
        raise MissingPricesError("Yahoo has no symbol that is spelled like this")
    # Otherwise a failure comes back as an empty frame, like a day without trades.
    yfinance.config.debug.hide_exceptions = False
    # yfinance caches every response about the past, failures too, for the lifetime of the process.
    yfinance.data.YfData.cache_get.cache_clear()
    try:
        bars: pd.DataFrame = yfinance.Ticker(symbol).history(auto_adjust=False, actions=False, timeout=10, **options)
    except YFTzMissingError:
        raise MissingPricesError("Yahoo does not know the symbol") from None
    except YFTickerMissingError as error:
        raise MissingPricesError(error.rationale[:200]) from None
    except YFRateLimitError:
        raise InputError("Yahoo refuses more requests for now.") from None
    except Exception as error:
        # What a failed request raises depends on the HTTP library that yfinance finds.
        raise SymbolRequestError(f"Yahoo gave no usable answer for {symbol} ({type(error).__name__}).") from None
    return bars[bars["Close"] > 0]


def fetch_intraday_bars(symbol: str, start: datetime, end: datetime, interval: str, now: datetime) -> pd.DataFrame:
    """Return the final `interval` bars of `symbol` from `start` to `end`, stamped with their end.

    Yahoo stamps a bar's start, and appends the latest trade as a row between two bars.
    """
    bars = _fetch_history(symbol, start=start, end=min(end, now), interval=interval, prepost=True)
    bar_duration = pd.Timedelta(parse_duration(interval))
    starts = pd.DatetimeIndex(pd.to_datetime(bars.index, utc=True))
    ends = starts + bar_duration
    is_final = (ends <= starts.max()) | (ends <= pd.Timestamp(now - SETTLEMENT_DELAY))
    # Its intraday "Adj Close" is a copy of the close.
    rows = pd.DataFrame({"symbol": symbol, "timestamp": ends, "close": bars["Close"].to_numpy(), "series": "intraday"})
    return rows[is_final & (starts == starts.floor(bar_duration))]


def fetch_daily_bars(symbol: str, first_day: date, last_day: date, exchange: str, now: datetime) -> pd.DataFrame:
    """Return the final daily bars of `symbol` from `first_day` to `last_day`, stamped with the close of `exchange`.

    Yahoo stamps a bar with the exchange's midnight, and has the current day's bar from the open on.
    """
    bars = _fetch_history(symbol, start=str(first_day), end=str(last_day + timedelta(days=1)), interval="1d")
    if bars.empty:
        raise MissingPricesError("Yahoo has no bars")
    days = pd.DatetimeIndex(bars.index)
    if (days.tz_convert(get_exchange_timezone(exchange)).hour != 0).any():
        raise MissingPricesError(
            f"it trades in the zone {days.tz}, not on {exchange}. Name its exchange in the list of companies"
        )
    closes = get_session_closes(exchange, first_day, last_day).reindex(days.tz_localize(None))
    prices = {"close": bars["Close"].to_numpy(), "adj_close": bars["Adj Close"].to_numpy()}
    rows = pd.DataFrame({"symbol": symbol, "timestamp": closes.array, **prices, "series": "daily"})
    rows["open"] = bars["Open"].to_numpy()
    return rows[rows["timestamp"] <= now - SETTLEMENT_DELAY]
