"""Match the labels in a file to the project's labels."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import product

import numpy as np

from newsjury_ensemble.settings.project import MAX_LABEL_LENGTH
from newsjury_ensemble.tables.arrow import NULL_TOKENS, Cells, Mask, factorize, to_text_array, unify_case
from newsjury_ensemble.tables.base import RawTable, quote_value, quote_values
from newsjury_ensemble.votes import NEUTRAL_LABELS

_UP = {"positive", "pos", "+", "up", "bullish", "somewhatbullish", "good", "buy", "rise", "positiv", "positif"}
_DOWN = {"negative", "neg", "down", "bearish", "somewhatbearish", "bad", "sell", "fall", "negativ", "négatif"}
_YES = {"yes", "y", "true", "t"}
_NO = {"no", "n", "false", "f"}
_NOT_UP = {"nonpositive", "notpositive", "nonpos"}
_LIST = re.compile(r"\||^\[.*\]$|^\{.*\}$", re.DOTALL)
_MAX_SPELLING_COUNT = 100
_MIN_FREQUENCY_RATIO = 5
_MIN_SIMILARITY = 0.8


def _normalize_label(label: str) -> str:
    """Return `label` without case, spaces, hyphens or a final full stop; +1 and 1.0 become 1."""
    label = unicodedata.normalize("NFKC", label).removesuffix(".")
    if number := re.fullmatch(r"\+?(-?\d+)(?:[.,]0+)?", label.replace("−", "-")):
        return number[1]
    return re.sub(r"(?<=\w)[\s_\-‐-―]+(?=\w)", "", label.casefold())


def _get_synonym_sets(key: str, is_binary: bool, is_signed: bool) -> list[set[str]]:
    """Return the synonym sets that `key` may belong to, closest first. `is_signed`: the column contains -1."""
    if key in _UP or key == "1":
        return [_UP, _YES | {"1"}] if is_binary else [_UP] if is_signed or key != "1" else []
    if key in _DOWN or key == "-1":
        return [_DOWN, _NOT_UP, {"-1"}]
    if key in NEUTRAL_LABELS or (key == "0" and is_signed):
        return [NEUTRAL_LABELS, _NOT_UP]
    if key in _YES:
        return [_YES, _UP | {"1"}] if is_binary else [_YES]
    if key in _NO or key == "0":
        return [_NO, _NOT_UP | _DOWN | {"0"}] if is_binary else [_NO] if key != "0" else []
    return [_NOT_UP] if key in _NOT_UP else []


def match_label(value: str, labels: Sequence[str], is_signed: bool = False) -> str | None:
    """Return the one of `labels` that `value` denotes, or None. `is_signed`: the column contains -1."""
    key = _normalize_label(value)
    if exact := [label for label in labels if label.casefold() == value.casefold()]:
        return exact[0]
    for synonyms in [{key}, *_get_synonym_sets(key, len(labels) == 2, is_signed)]:
        if matches := [label for label in labels if _normalize_label(label) in synonyms]:
            return matches[0] if len(matches) == 1 else None
    return None


def apply_label_map(table: RawTable, values: Sequence[str]) -> list[str]:
    """Return `values` with the `label_map` setting applied."""
    pairs = (pair.rpartition("=") for pair in table.settings.label_map)
    renamed = {_normalize_label(old.strip()): new.strip() for old, _, new in pairs}
    return [renamed.get(_normalize_label(value), value) for value in values]


def contains_labels(table: RawTable, heading: str, *, require_all: bool = True) -> bool:
    """Return whether all (or any) values under `heading` are project labels, or by default sentiment labels."""
    values = [value for value in factorize(table.get_column_text(heading))[0] if value.lower() not in NULL_TOKENS]
    labels = table.settings.labels or ("positive", "negative", "neutral")
    if not 0 < len(values) <= _MAX_SPELLING_COUNT:
        return False
    matches = (match_label(value, labels, is_signed=True) for value in apply_label_map(table, values))
    return all(matches) if require_all else any(matches)


def _check_rare_spellings(table: RawTable, name: str, cells: Cells, is_selected: Mask) -> None:
    """Require `label_map` before a typo or a synonym of a frequent label becomes a separate label."""
    values, codes = factorize(cells)
    if len(values) > _MAX_SPELLING_COUNT:
        return
    counts = np.bincount(codes[is_selected], minlength=len(values))
    confirmed = {_normalize_label(pair.rpartition("=")[2].strip()) for pair in table.settings.label_map}
    for rare_index, frequent_index in product(np.flatnonzero(counts), np.argsort(-counts)):
        rare, frequent = values[rare_index], values[frequent_index]
        if not rare or not frequent or rare_index == frequent_index or _normalize_label(rare) in confirmed:
            continue
        is_rare = counts[rare_index] * _MIN_FREQUENCY_RATIO <= counts[frequent_index]
        if is_rare and _is_variant_spelling(_normalize_label(rare), _normalize_label(frequent)):
            options = (f"{rare}={frequent}", f"{rare}={rare}")
            ratio = f"{counts[rare_index]:,} against {counts[frequent_index]:,}"
            cause = (
                f"may be a misspelling of {quote_value(frequent)} (rows: {ratio}). "
                f"Set --label-map {quote_value(options[0])}, or {quote_value(options[1])} to keep both."
            )
            table.require_option((codes == rare_index) & is_selected, name, cause, "label_map", options)


def _is_variant_spelling(rare: str, frequent: str) -> bool:
    """Compare two normalised labels. `unlikely` and `class2` are distinct from `likely` and `class1`."""
    if rare == frequent:
        return True
    if synonyms := next((words for words in (_UP, _DOWN, NEUTRAL_LABELS, _YES, _NO, _NOT_UP) if rare in words), None):
        # "Somewhat bullish" is a grade of its own.
        return frequent in synonyms and "somewhat" not in rare + frequent
    if re.findall(r"\d+", rare) != re.findall(r"\d+", frequent) or len(frequent) < 3:
        return False
    if sorted(rare) == sorted(frequent) or (len(rare) >= 3 and frequent.startswith(rare)):
        return True
    return abs(len(rare) - len(frequent)) < 2 and SequenceMatcher(None, rare, frequent).ratio() >= _MIN_SIMILARITY


def read_labels(table: RawTable, name: str, labels: Sequence[str], is_selected: Mask | None = None) -> Cells:
    """Return the field `name` in the spelling of `labels`, or without `labels` in its most frequent spelling."""
    values, codes = factorize(table.read_text(name, MAX_LABEL_LENGTH))
    is_selected = np.ones(len(table), dtype=bool) if is_selected is None else is_selected
    counts = np.bincount(codes[is_selected], minlength=len(values))
    mapped = apply_label_map(table, values)
    if not labels:
        is_list = np.array([bool(_LIST.search(label)) for label in mapped], dtype=bool)
        cause = "is a list or an object, not one label. If it is a label, name the labels with --labels."
        table.reject_rows(is_list[codes] & is_selected, name, cause)
        # "none" and "-" may be labels, and no label list rules that out.
        null_tokens = {*NULL_TOKENS} - {"none", "-"}
        cells = unify_case(to_text_array("" if label.lower() in null_tokens else label for label in mapped).take(codes))
        if not table.context.is_reread:
            _check_rare_spellings(table, name, cells, is_selected & ~table.is_dropped)
        return cells

    is_signed = any(_normalize_label(label) == "-1" for label, count in zip(mapped, counts, strict=True) if count)
    matched = [match_label(label, labels, is_signed) for label in mapped]
    is_null = np.array([label.lower() in NULL_TOKENS for label in mapped], dtype=bool)
    is_unknown = np.array([label is None for label in matched], dtype=bool) & ~is_null
    cause = f"is not one of the labels {quote_values(labels)}. Correct it, or say what it means with --label-map."
    table.reject_rows(is_unknown[codes] & is_selected, name, cause, "label_map")
    for old, new, count in zip(values, matched, counts, strict=True):
        if count and new and _normalize_label(old) != _normalize_label(new):
            table.context.add_note(f"The label {quote_value(old)} was read as {quote_value(new)}.")
    return to_text_array(label or "" for label in matched).take(codes)
