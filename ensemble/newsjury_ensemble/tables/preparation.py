"""Story preparation: find each story's company, and flag duplicates and round-ups."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from newsjury_ensemble.progress import Progress, null_progress, scale_progress
from newsjury_ensemble.tables.arrow import to_mask, to_text_array

_ROUNDUP_SIZE = 4
"""A story about this many companies is a round-up."""
_LEAD_CHARACTERS = 3000
_CHUNK_SIZE = 20_000
_ROUND_UP = (
    r"\bstocks? (to watch|on the move|in focus|in the news|making the biggest moves|(that )?(are )?moving the most)|"
    r"\b(market|stock|stocks|earnings|news|weekly|morning|midday|evening) (wrap|round-?up|recap|briefing|movers)\b|"
    r"\b(biggest|top|premarket|pre-market|after-hours) (movers|gainers|losers)\b|\bwinners and losers\b|"
    r"\b(stock market today|week ahead|what to watch|before the bell|closing bell|opening bell)\b|^round-?up\b|"
    r"^(wall street|(us|u\.s\.|european|asian|global|world) (stocks|shares|markets)|stocks) "
    r"(open|close|end|rise|fall|slip|gain|rally|edge|drop|slide|climb|mixed)"
)
_CASHTAG = re.compile(r"\$[A-Za-z]{1,6}\b")
_TOKEN = re.compile(r"\w+|&")
_LEGAL_AFFIX = re.compile(
    r"^the\s+|([\s,]+(&\s*co|inc|incorporated|corp|corporation|co|company|ltd|limited|plc|llc|lp|ag|se|s\.?a|n\.?v|ab|"
    r"asa|oyj|s\.?p\.?a|holdings?|group|class [a-c]|common stock)\b\.?)+$|\.com\b",
    re.IGNORECASE,
)
# $ACME, (ACME), NYSE:ACME and Reuters' <ACME.N>.
_TICKER = re.compile(r"(?:\$|[(<]\s*(?=[\w.-]+\s*[)>])|\b(?:[A-Z]{3,8}|Nasdaq)\s?:\s?)([A-Za-z0-9][\w.-]{0,11})")
_COMMON_WORD = re.compile("ALL|ARE|BIG|CEO|CFO|EPS|ETF|FOR|GDP|HAS|IPO|NEW|NOW|ONE|SEC|USA")
_BROKER = re.compile(
    r"(?i)bank|banc|securities|capital|goldman|morgan|citi|barclays|ubs|suisse|jefferies|fargo|hsbc|nomura|mizuho|bnp|"
    r"stifel|raymond james|piper|evercore|oppenheimer|macquarie|moody|s&p"
)
_QUOTED_BEFORE = re.compile(
    r"(?i)((analyst|strategist|economist)s? (at|from|with|of)|according to|(up|down)graded? (\w+ ){0,3}(by|at|from)|"
    r"(buy|sell|hold|neutral|weight|perform)['\"]? (at|by))\s+$"
)
_QUOTED_AFTER = re.compile(
    r"(?i)(['’]s)?(\s+\w+)?\s+(analyst|strategist|economist)|"
    r"\s+((up|down)grade[sd]|initiate[sd] (\w+ ){0,3}(coverage|at|with))"
)
_OPINION = re.compile(
    r"(?i)\s*:|\s+(says?|said|sees|raise[sd]|cuts?|lifts|lowers|ups|hikes|trims|boosts|reiterates|maintains|"
    r"rates|names|likes|expects|warns|calls|starts|keeps|picks|(turns|is|stays) (bull|bear)ish)\b"
)


def _is_common_noun(token: str, words: list[str], index: int) -> bool:
    return token.islower() or words[index - 1 : index + 1] == ["price", "target"]


class CompanyMatcher:
    """Matches the tickers, names and aliases of a companies table in text."""

    def __init__(self, companies: pd.DataFrame) -> None:
        self._symbols = {symbol.upper(): symbol for symbol in companies["symbol"]}
        self._brokers = set(companies["symbol"][companies["name"].map(lambda name: bool(_BROKER.search(name)))])
        self._names: dict[tuple[str, ...], tuple[str, bool]] = {}
        self._max_word_counts: dict[str, int] = {}
        rows = zip(companies["symbol"], companies["name"], companies["aliases"], strict=True)
        for symbol, name, aliases in rows:
            for spelling in (name, _LEGAL_AFFIX.sub("", name), *aliases.split("|")):
                if words := tuple(word.casefold() for word in _TOKEN.findall(spelling)):
                    # A one-word name must be capitalised, or every "apple" and "target" would match.
                    self._names.setdefault(words, (symbol, len(words) == 1 and spelling[0].isupper()))
                    self._max_word_counts[words[0]] = max(len(words), self._max_word_counts.get(words[0], 0))

    def find_symbols(self, text: str) -> list[str]:
        """Return the symbol of each mention in `text` in order, without firms that are only cited as a source."""
        mentions = sorted([*self._match_tickers(text), *self._match_names(text)])
        quoted, commenting = set(), set()
        for start, end, symbol in mentions:
            if symbol not in self._brokers:
                continue
            if _QUOTED_BEFORE.search(text[max(0, start - 40) : start]) or _QUOTED_AFTER.match(text, end):
                quoted.add(symbol)
            elif _OPINION.match(text, end) or text.endswith(("says ", ": "), 0, start):
                commenting.add(symbol)
        symbols = [symbol for _, _, symbol in mentions if symbol not in quoted]
        return [symbol for symbol in symbols if symbol not in commenting] or symbols

    def _match_tickers(self, text: str) -> Iterator[tuple[int, int, str]]:
        for match in _TICKER.finditer(text):
            ticker = match[1].rstrip(".-")
            if match[0][0] == "$":
                ticker = ticker.upper() if not ticker[0].isdigit() else ""
            if symbol := self._symbols.get(ticker) or (match[0][0] == "<" and self._symbols.get(ticker.split(".")[0])):
                yield match.start(1), match.end(), symbol

    def _match_names(self, text: str) -> Iterator[tuple[int, int, str]]:
        tokens = list(_TOKEN.finditer(text))
        words = [token[0].casefold() for token in tokens]
        is_all_caps, next_index = text.isupper(), 0
        for index, token in enumerate(tokens):
            if index < next_index:
                continue
            for length in range(min(self._max_word_counts.get(words[index], 0), len(words) - index), 0, -1):
                symbol, needs_capital = self._names.get(tuple(words[index : index + length]), ("", False))
                if symbol and not (needs_capital and _is_common_noun(token[0], words, index)):
                    yield token.start(), tokens[index + length - 1].end(), symbol
                    next_index = index + length
                    break
            else:
                word = token[0]
                is_ticker = word in self._symbols and len(word) > 2 and word.isalpha()
                if is_ticker and not is_all_caps and not _COMMON_WORD.fullmatch(word):
                    yield token.start(), token.end(), self._symbols[word]


def prepare_stories(
    stories: pd.DataFrame, companies: pd.DataFrame | None = None, progress: Progress = null_progress
) -> pd.DataFrame:
    """Return validated `stories` with missing symbols filled in from `companies`, plus `roundup` and `repeat_of`.

    Ids do not change, and no story's flags depend on a later story. `progress` receives the completed fraction.
    """
    stories = find_companies(stories, companies, scale_progress(progress, 0, 0.7))
    return stories.assign(repeat_of=find_duplicates(stories, scale_progress(progress, 0.7, 1)))


def find_companies(
    stories: pd.DataFrame, companies: pd.DataFrame | None, progress: Progress = null_progress
) -> pd.DataFrame:
    """Return `stories` with missing symbols filled in, and with `roundup`: a market summary, or many companies."""
    headlines = stories["headline"]
    leads = headlines.mask(headlines == "", stories["text"].str[:300])
    is_roundup = to_mask(pc.match_substring_regex(to_text_array(leads), _ROUND_UP, ignore_case=True)).copy()
    # Whole texts are slow to compare, and few stories share their lead and their time.
    is_candidate = pd.DataFrame({"lead": leads, "time": stories["published_at"]}).duplicated(keep=False).to_numpy()
    siblings = stories[is_candidate].groupby(["headline", "text", "published_at"], dropna=False, sort=False)["symbol"]
    is_roundup[is_candidate] |= (siblings.transform("nunique") >= _ROUNDUP_SIZE).to_numpy()
    tagged = np.flatnonzero(~is_roundup & (pc.count_substring(to_text_array(leads), "$").to_numpy() >= _ROUNDUP_SIZE))
    is_roundup[tagged] = [len(set(_CASHTAG.findall(lead.upper()))) >= _ROUNDUP_SIZE for lead in leads.iloc[tagged]]
    if companies is None or companies.empty:
        return stories.assign(roundup=is_roundup)
    matcher, symbols = CompanyMatcher(companies), stories["symbol"].tolist()
    for row, (headline, text) in enumerate(zip(headlines, stories["text"], strict=True)):
        if not row % 1000:
            progress(row / len(stories), "Finding companies")
        if not is_roundup[row]:
            subject = _find_subject(matcher, headline, text[:_LEAD_CHARACTERS])
            is_roundup[row], symbols[row] = subject is None, symbols[row] or subject or ""
    return stories.assign(symbol=pd.array(symbols, dtype="str"), roundup=is_roundup)


def find_duplicates(stories: pd.DataFrame, progress: Progress = null_progress) -> "pd.Series[str]":
    """Return for each of `stories` the id of the earliest near-duplicate with the same symbol, or a blank."""
    from newsjury_ensemble.text.duplicates import find_duplicate_groups

    order = stories["published_at"].reset_index(drop=True).sort_values(kind="stable").index.to_numpy()

    def iter_texts() -> Iterator[str]:
        for start in range(0, len(order), _CHUNK_SIZE):
            progress(start / len(order), "Finding repeats")
            chunk = stories[["headline", "text"]].iloc[order[start : start + _CHUNK_SIZE]]
            yield from (chunk["headline"] + " " + chunk["text"]).tolist()

    groups = [find_duplicate_groups(iter_texts()), pd.factorize(stories["symbol"])[0][order]]
    earliest = np.empty_like(order)
    earliest[order] = pd.Series(order).groupby(groups).transform("first")
    return stories["id"].iloc[earliest].mask(earliest == np.arange(len(stories)), "").set_axis(stories.index)


def _find_subject(matcher: CompanyMatcher, headline: str, text: str) -> str | None:
    """Return the first company in `headline`, else the most frequent in `text`; "" for none, None for many."""
    if symbols := matcher.find_symbols(headline):
        return symbols[0] if len(set(symbols)) < _ROUNDUP_SIZE else None
    counts = Counter(matcher.find_symbols(text))
    if not counts:
        return ""
    symbol, max_count = counts.most_common(1)[0]
    return symbol if len(counts) < _ROUNDUP_SIZE or 2 * max_count > counts.total() else None
