"""Convert wide tables, with a column per voter or per symbol, to long format."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from newsjury_ensemble.settings.project import MAX_LABELS
from newsjury_ensemble.tables import arrow
from newsjury_ensemble.tables.arrow import NULL_TOKENS, Cells
from newsjury_ensemble.tables.base import RawTable, ReadContext, quote_value, quote_values
from newsjury_ensemble.tables.columns import get_missing_fields, infer_fields, normalize_heading
from newsjury_ensemble.tables.labels import match_label
from newsjury_ensemble.tables.numbers import parse_numbers

SHARED_VOTE_FIELDS = ("story", "group", "kind")
"""The fields of a wide table that apply to the votes in all of its voter columns."""
_NON_VOTER_HEADING = re.compile(
    r"(?i)majority|consensus|final|agree|adjudicat|gold|truth|(hard|soft).?label|^unnamed|^(label|count|votes|total)$"
)
_PROGRAM_HEADING = re.compile(r"(?i)sentiment|score|model|gpt|bert|llm|vader")
_BAR_FIELDS = {"open", "high", "low", "volume", "vol", "vwap", "bid", "ask", "change", "o", "h", "l"}


def is_program_heading(heading: str) -> bool:
    """Return whether `heading` suggests that a program cast the column's votes."""
    return bool(_PROGRAM_HEADING.search(heading))


def find_overlapping_columns(answers: dict[str, set[str]]) -> list[str]:
    """Return the headings whose sets of `answers` could be labels, and overlap with those of another column."""
    answers = {heading: values for heading, values in answers.items() if len(values) <= MAX_LABELS}
    column_counts = Counter(value for values in answers.values() for value in values)
    return [heading for heading, values in answers.items() if any(column_counts[value] > 1 for value in values)]


def find_voters(table: RawTable, assigned: set[str]) -> dict[str, str]:
    """Return, by voter name, the two or more columns of `table` outside `assigned` that share a few labels."""
    labels = table.settings.labels
    answers = {}
    for heading, cells in table.columns.items():
        if heading in assigned or heading in table.hidden or _NON_VOTER_HEADING.search(heading):
            continue
        values = {value.casefold() for value in arrow.factorize(arrow.as_text(cells))[0]} - set(NULL_TOKENS)
        if labels and len(values) <= 5 * MAX_LABELS:
            values = {"a label" for value in values if match_label(value, labels, is_signed=True)}
        answers[heading] = values
    if headings := find_overlapping_columns(answers):
        table.context.add_note(f"The columns {quote_values(headings)} were read as voters. See --voter-columns.")
    return {heading: heading for heading in headings}


def extract_voter_votes(table: RawTable, voter: str, heading: str) -> RawTable:
    """Return the non-blank cells under `heading` of a wide `table` as the votes of `voter`."""
    fields = {name: column for name, column in table.fields.items() if name in SHARED_VOTE_FIELDS}
    votes = table.with_fields(fields | {"label": heading})
    votes.columns = {column: table.columns[column] for column in votes.fields.values()}
    votes = votes.take(np.flatnonzero(~arrow.is_blank(table.get_column_text(heading))))
    votes.set_field("voter", arrow.repeat_text(voter, len(votes)), "(voter)")
    if is_program_heading(heading):
        votes.set_field("kind", arrow.repeat_text("program", len(votes)), "(kind)")
        votes.set_field("group", arrow.repeat_text("vendor", len(votes)), "(group)")
    numbers, is_invalid = parse_numbers(votes, "label")
    is_probability = not is_invalid.any() and (numbers % 1 > 0).any() and not ((numbers < 0) | (numbers > 1)).any()
    if is_probability and len(table.settings.labels) <= 2:
        votes.fields["probability"] = votes.fields.pop("label")
        table.context.add_note(f"The numbers in {heading!r} were read as probabilities of the positive label.")
    votes.header = list(votes.fields.values())
    return votes


def stack_symbols(table: RawTable) -> RawTable:
    """Return prices in long format if `table` has `Close|AAPL` columns, or a column of closes per symbol."""
    fields = infer_fields(table.context, "prices", table.header) | table.fields
    fields.pop("open", None)  # `O` and `OPEN` are also tickers.
    other_headings = [heading for heading in table.columns if heading not in fields.values()]
    wide: dict[str, dict[str, Cells]] = {}
    if stacked := [heading for heading in table.columns if "|" in heading]:
        for heading in stacked:
            name, _, symbol = heading.partition("|")
            wide.setdefault(symbol, {})[name] = table.columns[heading]
    elif "timestamp" in fields and not {"close", "adj_close", "symbol"} & set(fields) and _are_symbols(other_headings):
        stacked, wide = other_headings, {symbol: {"Close": table.columns[symbol]} for symbol in other_headings}
        table.context.add_note(f"The columns {quote_values(other_headings)} were read as each symbol's closes.")
    else:
        return table
    for heading in stacked:
        name = heading.partition("|")[0] if "|" in heading else "Close"
        table.context.source_headings.setdefault(name, []).append(heading)
    shared = {heading: cells for heading, cells in table.columns.items() if heading not in stacked}
    long_table = RawTable(table.context, [], shared, table.lines, separator=table.separator, parts=table.parts)
    long_table.stamped = table.stamped
    long_table = long_table.take(np.tile(np.arange(len(table)), len(wide)))
    long_table.columns["Ticker"] = arrow.to_text_array(wide).take(np.repeat(np.arange(len(wide)), len(table)))
    for name in dict.fromkeys(name for columns in wide.values() for name in columns):
        parts: list[Cells] = [columns.get(name, arrow.repeat_text("", len(table))) for columns in wide.values()]
        long_table.columns[name] = arrow.concatenate_cells(parts)
    long_table.header = list(long_table.columns)
    return long_table


def _are_symbols(headings: list[str]) -> bool:
    pattern = r"[A-Z0-9^][A-Z0-9.:=/^ -]{0,19}"
    has_bar_field = not _BAR_FIELDS.isdisjoint(map(normalize_heading, headings))
    return bool(headings) and not has_bar_field and all(re.fullmatch(pattern, heading) for heading in headings)


def get_voter_columns(context: ReadContext, header: Sequence[str]) -> dict[str, str]:
    """Return each voter's heading in `header`, from `--voter-columns` entries such as `Ann` and `vendor=Sentiment`."""
    voters = {}
    for entry in context.settings.voter_columns:
        voter, _, heading = (part.strip() for part in entry.rpartition("="))
        matches = [name for name in header if heading.casefold() in (name.casefold(), name.casefold().split(".")[-1])]
        if matches:
            voters[voter or heading] = matches[0]
        elif context.kind == "stories":
            context.add_note(f"{context.name} has no column {quote_value(heading)}, so that voter has no votes.")
        # One setting serves all of a backtest's files, and a long table of votes has no voters' columns.
        elif header and get_missing_fields("votes", infer_fields(context, "votes", header)):
            cause = f"--voter-columns names {quote_value(heading)}, but the columns are {quote_values(header)}."
            raise context.create_error(cause, "voter_columns")
    return voters
