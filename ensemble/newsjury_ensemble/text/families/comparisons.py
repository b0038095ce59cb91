"""Numeric comparisons: "4.0 mn against 4.9 mn" is down, whether or not a word says so."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.batch import ParsedText
from newsjury_ensemble.text.families import FeatureFamily, build_term_family
from newsjury_ensemble.text.normalization import CURRENCIES
from newsjury_ensemble.text.preprocessing import truncate_text
from newsjury_ensemble.text.terms import Vocabulary

_SCALES = {"k": 1e3, "thousand": 1e3, "lakh": 1e5, "m": 1e6, "mn": 1e6, "mln": 1e6, "million": 1e6, "cr": 1e7}
_SCALES |= {"crore": 1e7, "b": 1e9, "bn": 1e9, "bln": 1e9, "billion": 1e9, "trillion": 1e12, "cents": 0.01}
_MONEY = rf"[$€£¥₹]|(?<![a-z])(?:{'|'.join(sorted(CURRENCIES))}|euros?|dollars?)(?![a-z])"
_AMOUNT = re.compile(
    rf"(?:(?P<before>{_MONEY})\.? ?|(?<![\w.,/-]))(?P<minus>[-+−])?(?P<number>\d{{1,15}}(?:[.,]\d{{1,15}}){{0,5}})"
    rf"(?: ?(?P<scale>{'|'.join(_SCALES)})\b)?(?: ?(?P<share>%|per ?cent|pct)| ?(?P<after>{_MONEY}))?(?![\w-])"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|tember|ober|ember)?\b"
_DATE = re.compile(rf"\b\d\d? {_MONTH}|\b{_MONTH} \d\d?\b(?![.,]\d)")
_SPLIT_NUMBER = re.compile(r"(?<=\d) (?=[.,]\d)")
_BASELINE_CUE = re.compile(r"\b(?:from|compared?|comparison|against|versus|vs|than)\b")
_RESULT_CUE = re.compile(r"(?<!compared)(?<!comparison) (?:to|by) $")
_LOSS = re.compile(r"\b(?:(loss|losses|deficit)|profit|profits|income|earnings|sales|revenue|revenues)\b")
_COST = re.compile(r"\b(?:costs?|expenses?|debt|unemployment|inflation|emissions)\b")


class Amount(NamedTuple):
    """A number and its character span in a sentence."""

    start: int
    end: int
    value: float
    unit: str
    is_baseline: bool
    """Whether it follows a cue such as `from` or `against`."""


def build_comparisons_family(settings: ModelSettings) -> FeatureFamily:
    vocabulary = Vocabulary("flags", settings.min_stories)
    return build_term_family("comparisons", "tokens", _extract_terms, vocabulary, 0.4, depends_on=("lead",))


def _extract_terms(parsed: ParsedText) -> Iterator[str]:
    return extract_comparisons(truncate_text(parsed.text, parsed.settings.lead))


def extract_comparisons(text: str) -> Iterator[str]:
    """Yield `better`, `worse` or `same` for each comparison in `text`, and `plus` or `minus` for signed numbers."""
    for sentence in re.split(r"(?<=[a-z%)])\. (?=[A-Z])", text):
        sentence = _DATE.sub("", _SPLIT_NUMBER.sub("", sentence.lower()))
        amounts = list(_iter_amounts(sentence))
        for old in (amount for amount in amounts if amount.is_baseline):
            candidates = [new for new in amounts if not new.is_baseline and new.unit == old.unit]
            if new := _find_current_amount(sentence, old, candidates):
                is_cost = _COST.search(sentence[: min(old.start, new.start)]) and not _LOSS.search(sentence)
                is_better = (new.value > old.value) != bool(is_cost)
                yield "same" if new.value == old.value else "better" if is_better else "worse"
        for sign in re.findall(r"(?<![\w%-])([-+−])[$€£]?\d", sentence):
            yield "plus" if sign == "+" else "minus"


def _find_current_amount(sentence: str, old: Amount, candidates: list[Amount]) -> Amount | None:
    """Return the candidate that `old` is compared with: the one after "from ... to", else the last before it."""
    later = next((new for new in candidates if new.start > old.end), None)
    if later and re.fullmatch(r"[^,;]{0,60}\bto (?:\w+ ){0,4}", sentence[old.end : later.start]):
        return later
    return next((new for new in reversed(candidates) if new.end <= old.start), None)


def _iter_amounts(sentence: str) -> Iterator[Amount]:
    previous_end, is_loss = 0, False
    for match in _AMOUNT.finditer(sentence):
        unit = "share" if match["share"] else "money" if match["before"] or match["after"] or match["scale"] else ""
        if not unit and re.fullmatch(r"(19|20)\d\d", match["number"]):
            continue
        gap = sentence[previous_end : match.start()]
        # A number is a loss if the last quantity mentioned before it, anywhere in the sentence, is one.
        is_loss = bool(mentions[-1]) if (mentions := _LOSS.findall(gap)) else is_loss
        digits = re.sub(r",(?=\d{3}\b|\d\d,)", "", match["number"]).replace(",", ".")
        if digits.count(".") < 2:
            value = float(digits) * _SCALES.get(match["scale"], 1)
            is_negative = is_loss or match["minus"] in ("-", "−") or "negative" in gap
            is_baseline = bool(_BASELINE_CUE.search(gap)) and not _RESULT_CUE.search(gap)
            yield Amount(match.start(), match.end(), -value if is_negative else value, unit, is_baseline)
        previous_end = match.end()
