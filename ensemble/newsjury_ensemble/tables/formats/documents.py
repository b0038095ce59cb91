"""Locate a table's records in a JSON document of any structure, and flatten them to one level of dotted keys."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from newsjury_ensemble.tables import limits
from newsjury_ensemble.tables.adapters import expand_record
from newsjury_ensemble.tables.base import ReadContext, deduplicate_header, quote_value, quote_values
from newsjury_ensemble.tables.columns import FIELDS, get_missing_fields, infer_fields, normalize_heading

Record = dict[str, Any]
DEPTH_ERROR = f"the JSON is nested more deeply than the limit of {limits.MAX_DEPTH} levels."
_MAX_SEARCHED_KEYS = 50
_TICKER = re.compile(r"[A-Z0-9^][A-Z0-9.:=/^-]{0,14}")
_ENVELOPE_KEYS = {"DATA", "ITEMS", "ROWS", "NEWS", "BARS", "RESULT", "RESULTS", "FEED", "TRAIN", "TEST", "VALUES"}


def is_nested(value: Any) -> bool:
    """Return whether `value` is a JSON list or object."""
    return isinstance(value, list | dict)


def flatten_record(context: ReadContext, line: int, record: Record, prefix: str = "", depth: int = 1) -> Record:
    """Return `record` with dotted keys. A list of ticker objects also gives one list per attribute."""
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict) and depth < limits.MAX_DEPTH:
            flat.update(flatten_record(context, line, value, f"{prefix}{key}.", depth + 1))
            continue
        if is_nested(value) and _get_depth(value) + depth > limits.MAX_DEPTH:
            raise context.create_line_error(line, DEPTH_ERROR)
        flat[prefix + key] = value
        if isinstance(value, list) and value and all(isinstance(item, dict) and "ticker" in item for item in value):
            details = [name for name in value[0] if name != "ticker"]
            flat.update({f"{prefix}{key}.{name}": [item.get(name) for item in value] for name in details})
    return flat


def _get_depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if is_nested(item)]:
        depth += 1
        level = [inner for item in level for inner in (item.values() if isinstance(item, dict) else item)]
    return depth


class Candidate(NamedTuple):
    """A list of records that may be the table."""

    path: tuple[str, ...]
    """The keys that lead to the records."""
    records: list[Any]
    is_single_object: bool = False

    @property
    def name(self) -> str:
        return ".".join(self.path)


def find_records(context: ReadContext, document: Any) -> list[Any]:
    """Return the list in `document` that best fits the table, and record the others as omitted."""
    if isinstance(document, dict) and expand_record(context, document) is not None:
        return [document]
    candidates = list(_iter_candidates(context, document, ()))
    scores = [_score_candidate(context, candidate, document) for candidate in candidates]
    best = candidates[scores.index(max(scores))]
    others = {
        candidate.name: (candidate, score)
        for score, candidate in sorted(zip(scores, candidates, strict=True), key=lambda pair: pair[0])
        if candidate.records and not candidate.is_single_object and not _are_nested(candidate.path, best.path)
    }
    if alternatives := [candidate for candidate, score in others.values() if score[0] == 0]:
        best, previous_best = _choose_candidate(context, [best, *alternatives]), best
        others[previous_best.name] = (previous_best, max(scores))
    context.omission_causes.update({name: "another list" for name in others if name != best.name})
    if context.kind == "prices" and isinstance(document, dict):
        _add_envelope(document, best.records)
    return best.records


def _are_nested(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    return first[: len(second)] == second or second[: len(first)] == first


def _score_candidate(context: ReadContext, candidate: Candidate, document: Any) -> tuple[int, int, bool]:
    """Return minus the number of missing required fields, and then how well `candidate` fits. Greater is better."""
    records = candidate.records
    first = records[0] if records and isinstance(records[0], dict) else {}
    fields = infer_fields(context, context.kind, list(flatten_record(context, 1, first)))
    missing_count = len(get_missing_fields(context.kind, fields))
    if missing_count < len(get_missing_fields(context.kind, {})):
        return -missing_count, len(fields), len(records) > 1
    # No field matches. An empty list is then a response without results, unless another list has records.
    return -missing_count, -1 if first is document else len(records), False


def _choose_candidate(context: ReadContext, candidates: list[Candidate]) -> Candidate:
    """Return the one of `candidates` that `--sheet` or the table's kind names. Raises unless there is exactly one."""
    sheet = context.settings.sheet
    requested = (sheet or context.kind).casefold()
    matches = [item for item in candidates if requested in map(str.casefold, (item.name, *item.path))]
    if len(matches) == 1:
        return matches[0]
    names = sorted(candidate.name for candidate in candidates)
    prefix = f"--sheet {quote_value(sheet)} does not select exactly one list, and " if sheet else ""
    cause = f"{prefix}the lists {quote_values(names)} could each hold the {context.kind}. Choose one with --sheet NAME."
    raise context.create_error(cause, "sheet", names)


def _iter_candidates(context: ReadContext, node: Any, path: tuple[str, ...]) -> Iterator[Candidate]:
    if len(path) > limits.MAX_DEPTH:
        raise context.create_error(DEPTH_ERROR)
    if isinstance(node, list):
        if node and all(isinstance(row, list) for row in node):
            yield Candidate(path, _create_records(node[0], node[1:]))
        elif not path or (node and isinstance(node[0], dict)) or (not node and len(path) == 1):
            yield Candidate(path, node)
    elif isinstance(node, dict) and _is_keyed_by_ticker(context, node):
        yield Candidate(path, [_add_symbol(context, row, key) for key, rows in node.items() for row in rows])
    elif isinstance(node, dict):
        yield from (Candidate(path, records) for records in _iter_tabular_layouts(context, node))
        nested_items = ((key, value) for key, value in node.items() if _may_contain_records(value))
        for key, value in islice(nested_items, _MAX_SEARCHED_KEYS):
            yield from _iter_candidates(context, value, (*path, key))
        yield Candidate(path, [node], is_single_object=True)


def _may_contain_records(value: Any) -> bool:
    return isinstance(value, list) or (isinstance(value, dict) and any(map(is_nested, value.values())))


def _iter_tabular_layouts(context: ReadContext, node: Record) -> Iterator[list[Any]]:
    """Yield the records of `node` if it is a pandas layout, has a list per column, or is keyed by time or id."""
    lists = {key: value for key, value in node.items() if isinstance(value, list)}
    if {"columns", "data"} <= set(lists) and all(isinstance(row, list) for row in node["data"]):
        yield _create_records(node["columns"], node["data"])
    elif len(lists) > 1 and len({len(value) for value in lists.values()}) == 1:
        yield [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    if node and all(isinstance(value, dict) for value in node.values()):
        key = "timestamp" if context.kind == "prices" else "id"
        fields = infer_fields(context, context.kind, [key, *islice(node, limits.MAX_COLUMNS)])
        if not get_missing_fields(context.kind, fields):
            rows = next(iter(node.values()))
            yield [{key: row} | {name: cells.get(row) for name, cells in node.items()} for row in rows]
        yield [{key: name} | row for name, row in node.items()]


def _is_keyed_by_ticker(context: ReadContext, node: Record) -> bool:
    """Return whether each key of `node` is a ticker with a list of records. Digits alone may be a year or a page."""
    return (
        context.kind in ("stories", "prices")
        and all(isinstance(rows, list) and all(isinstance(row, dict) for row in rows[:1]) for rows in node.values())
        and all(_TICKER.fullmatch(key) and key not in _ENVELOPE_KEYS for key in node)
        and any(re.search("[A-Z]", key) and not re.match(r"\d{4}-", key) for key in node)
    )


def _add_symbol(context: ReadContext, record: Any, symbol: str) -> Any:
    """Return `record`, with `symbol` unless it already has one."""
    if isinstance(record, dict):
        key = next((key for key in record if key.lower() in FIELDS[context.kind]["symbol"]), "symbol")
        record[key] = record.get(key) or symbol
    return record


def _create_records(header: list[Any], rows: list[list[Any]]) -> list[Record]:
    names = deduplicate_header([name.get("name", "") if isinstance(name, dict) else str(name) for name in header])
    return [dict(zip(names, row, strict=False)) for row in rows]


def _add_envelope(document: Record, records: list[Any]) -> None:
    """Copy the symbol and the time zone, which price vendors state once in `document`, to its `records`."""
    parts = [document, *(value for value in islice(document.values(), _MAX_SEARCHED_KEYS) if isinstance(value, dict))]
    items = (item for part in parts for item in islice(part.items(), _MAX_SEARCHED_KEYS))
    values_by_key: dict[str, set[str]] = {}
    for key, value in items:
        if isinstance(value, str):
            values_by_key.setdefault(normalize_heading(key), set()).add(value)
    # With several values, the document has an envelope for each symbol.
    unique_values = {key: min(values) for key, values in values_by_key.items() if len(values) == 1}
    symbol, zone = unique_values.get("symbol") or unique_values.get("ticker"), unique_values.get("timezone")
    for record in records:
        if isinstance(record, dict):
            if symbol and not any(key.lower() in FIELDS["prices"]["symbol"] for key in record):
                record["symbol"] = symbol
            if zone and re.search(r":\d\d$", stamp := str(record.get("timestamp"))) and len(stamp) <= 19:
                record["timestamp"] = f"{stamp} {zone}"
