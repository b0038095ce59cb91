"""Symbol matching: case-insensitive, and aware of exchange prefixes."""

import re
from collections.abc import Iterable

_US_NAMES = "xnys xnas xase arcx bats nyse nasdaq nyseamerican nysemkt nysearca amex cboe nasdaqgs nasdaqgm nasdaqcm"
# Each market's codes and the names that news wires use. A ticker is unique within its market.
_MARKETS = [
    set(names.split())
    for names in (
        _US_NAMES,
        "xtse tsx toronto",
        "xlon lse lon london aim",
        "xpar paris euronextparis epa",
        "xams amsterdam euronextamsterdam ams",
        "xbru brussels euronextbrussels",
        "xetr xfra xetra frankfurt etr fra fwb",
        "xswx six swiss swx",
        "xmil milan bit",
        "xmad madrid bme",
        "xsto stockholm sto",
        "xhel helsinki hel",
        "xcse copenhagen cph",
        "xosl oslo",
        "xtks tokyo tyo",
        "xhkg hkex hkse sehk hongkong hkg",
        "xasx asx",
        "xbom bse nse",
    )
]


def strip_exchange_prefix(listing: str, exchange: str | None) -> str:
    """Remove the prefix of `listing`, such as `Paris:ACM`, if it names `exchange`. Elsewhere the ticker may differ.

    Without an `exchange`, US listings lose their prefix, since price vendors omit it.
    """
    prefix, _, ticker = listing.rpartition(":")
    market_code = (exchange or "xnys").lower()
    market_names = next((names for names in _MARKETS if market_code in names), {market_code})
    is_same_market = not prefix or re.sub(r"\W", "", prefix.lower()) in market_names
    return ticker.strip() if is_same_market else f"{prefix.strip()}:{ticker.strip()}"


def get_case_variants(symbol: str) -> list[str]:
    """Return the spellings of `symbol` to try in an indexed price lookup, `symbol` itself first."""
    return list(dict.fromkeys([symbol, symbol.upper(), symbol.lower(), symbol.capitalize()]))


def match_symbols(symbols: Iterable[str], known_symbols: Iterable[str]) -> dict[str, str]:
    """Map each of `symbols` to its spelling in `known_symbols`, if any. An exact match wins, then upper case."""
    known = set(known_symbols)
    by_folded = {symbol.casefold(): symbol for symbol in sorted(known, reverse=True)}
    matches = {symbol: symbol if symbol in known else by_folded.get(symbol.casefold()) for symbol in symbols}
    return {symbol: match for symbol, match in matches.items() if match is not None}
