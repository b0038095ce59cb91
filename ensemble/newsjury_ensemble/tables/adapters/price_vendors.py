"""Adapters for the layouts of price vendors."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsjury_ensemble.tables.arrow import as_text, repeat_text
from newsjury_ensemble.tables.base import RawTable
from newsjury_ensemble.tables.columns import infer_fields, normalize_heading
from newsjury_ensemble.tables.numbers import read_numbers

_BAR_HEADINGS = {"Open", "High", "Low", "Close", "Volume"}
_YFINANCE_HEADINGS = {"Datetime", "Adj Close", "Dividends", "Stock Splits", "Capital Gains", "Repaired?"}
_SYMBOL_HEADINGS = {"Ticker", "Symbol", "ticker", "symbol"}
METATRADER_HEADER = ["<DATE>", "<TIME>", "<OPEN>", "<HIGH>", "<LOW>", "<CLOSE>", "<TICKVOL>"]
_ALPACA_HEADINGS = {"timestamp", "open", "high", "low", "close", "volume", "tradecount", "vwap"}
_CRYPTO_HEADINGS = {"date", "symbol", "open", "high", "low", "close"}


def adapt_yfinance(table: RawTable) -> RawTable | None:
    """yfinance's intraday bars: an index named `Datetime` that holds each bar's start, with a UTC offset."""
    headings = {heading.partition("|")[0] for heading in table.header if not heading.startswith("Unnamed")}
    if "Datetime" not in table.columns or not headings <= _BAR_HEADINGS | _YFINANCE_HEADINGS | _SYMBOL_HEADINGS:
        return None
    has_ticker_level = any("|" in heading for heading in table.header)
    has_offset = pc.any(pc.match_substring_regex(as_text(table.columns["Datetime"][:1]), r":\d\d.*[Z+-]")).as_py()
    if not (has_ticker_level or (has_offset and headings >= _BAR_HEADINGS)):
        return None
    table.stamped = "start"
    return table


def adapt_metatrader(table: RawTable) -> RawTable | None:
    """MetaTrader's exported bars, stamped at their start in the broker's zone, which the file does not name."""
    if not set(METATRADER_HEADER) - {"<TIME>"} <= {heading.upper() for heading in table.header}:
        return None
    table.stamped = "start"
    return table


def adapt_alpaca(table: RawTable) -> RawTable | None:
    """Bars from Alpaca's Python client, whose `timestamp` is the opening time of the bar."""
    if not set(map(normalize_heading, table.header)) >= _ALPACA_HEADINGS:
        return None
    table.stamped = "start"
    return table


def adapt_one_letter_bars(table: RawTable) -> RawTable | None:
    """Bars with one-letter keys, as the REST APIs of Polygon and Alpaca give them. `t` is the start of the bar.

    In Polygon's grouped daily bars, which name the ticker in `T`, `t` is the end of the day's session.
    """
    if not set(table.header) >= set("tohlc"):
        return None
    table.fields["timestamp"] = "t"
    table.stamped = "start"
    # Alpaca's stream has a `T` too, for the message type, beside the symbol in `S`.
    if symbol_heading := next((heading for heading in ("S", "T") if heading in table.columns), None):
        table.fields["symbol"] = symbol_heading
    if symbol_heading == "T":
        table.stamped = "end"
        table.set_field("series", repeat_text("daily", len(table)), "(series)")
    return table


def adapt_crypto_data_download(table: RawTable) -> RawTable | None:
    """CryptoDataDownload's files, with a volume in each currency of the pair. Times are each bar's start, in UTC."""
    volume_headings = [heading for heading in table.header if re.fullmatch(r"(?i)volume[ _]?[a-z]{2,5}", heading)]
    if len(volume_headings) != 2 or not set(map(normalize_heading, table.header)) >= _CRYPTO_HEADINGS:
        return None
    table.stamped = "start"
    table.utc_headings.update(heading for heading in table.header if normalize_heading(heading) == "date")
    return table


def adapt_crsp(table: RawTable) -> RawTable | None:
    """CRSP's daily stock file. A negative `PRC` is a bid-ask midpoint, and zero means no price.

    Dividing by `CFACPR`, the cumulative price adjustment factor, removes splits.
    """
    headings = {normalize_heading(heading): heading for heading in table.columns}
    if "prc" not in headings or "permno" not in map(normalize_heading, table.header):
        return None
    if "symbol" not in infer_fields(table.context, "prices", table.header):
        table.fields["symbol"] = headings["permno"]
    table.fields["close"] = headings["prc"]
    prices = read_numbers(table, "close")
    if midpoint_count := int((prices < 0).sum()):
        table.context.add_note(f"Negative prices (CRSP's bid-ask midpoints) were read as positive: {midpoint_count:,}.")
    prices = np.where(prices == 0, np.nan, np.abs(prices))
    table.set_field("close", pa.array(prices, from_pandas=True))
    if "cfacpr" in headings:
        table.fields["adj_close"] = headings["cfacpr"]
        factors = read_numbers(table, "adj_close")
        table.set_field("adj_close", pa.array(prices / np.where(factors > 0, factors, np.nan), from_pandas=True))
    return table
