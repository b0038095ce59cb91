"""Shared by the adapters of vote layouts: find the answer column, and expand lists of votes."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsjury_ensemble.tables.arrow import TEXT, factorize, is_blank, repeat_text, to_text_array
from newsjury_ensemble.tables.base import RawTable, quote_value, quote_values
from newsjury_ensemble.tables.columns import get_overrides, infer_fields
from newsjury_ensemble.tables.labels import contains_labels


def index_headings(table: RawTable) -> dict[str, str]:
    """Return the headings of `table`, keyed by their lower-case spelling without spaces and underscores."""
    return {re.sub("[ _]", "", heading.lower()): heading for heading in reversed(table.columns)}


def assign_vote_fields(
    table: RawTable, tool_headings: Iterable[str], fields: dict[str, str | None], answer_headings: Sequence[str] = ()
) -> RawTable:
    """Hide the tool's own columns and set the vote's `fields`, so that neither is taken for part of the story.

    The label is one of `answer_headings`, or without any, a column that holds labels. Without a voter's column, the
    voter is named after the file.
    """
    present_fields = {name: heading for name, heading in fields.items() if heading}
    table.hidden.update(tool_headings, present_fields.values(), answer_headings)
    if "label" not in present_fields and (heading := _find_answer_column(table, answer_headings)):
        present_fields["label"] = heading
        table.hidden.add(heading)
    if table.context.kind != "votes":
        return table
    table.fields.update(present_fields)
    if "label" in present_fields and "label" not in get_overrides(table.context, "votes"):
        _check_single_control(table, answer_headings)
    if "voter" not in present_fields | infer_fields(table.context, "votes", table.header, table.hidden):
        names, codes = factorize(repeat_text(table.context.name, len(table)) if table.parts is None else table.parts)
        voters = to_text_array(PurePosixPath(name.removesuffix(".gz")).stem for name in names)
        table.set_field("voter", voters.take(codes))
    return table


def choose_answer_column(table: RawTable, headings: Sequence[str]) -> str:
    """Return the one of `headings` to import: the user's override, else the only one that contains labels."""
    choice = get_overrides(table.context, "votes").get("label", "").casefold()
    candidates = [heading for heading in headings if heading.casefold() == choice] or list(headings)
    if len(candidates) > 1:
        candidates = [heading for heading in headings if re.search("(?i)label|sentiment|choice|category", heading)]
    if len(candidates) != 1:
        candidates = [heading for heading in candidates or headings if contains_labels(table, heading)]
    if len(candidates) != 1:
        cause = f"several columns hold answers: {quote_values(headings)}. Choose one with --columns label=HEADING."
        raise table.context.create_error(cause, "columns", [f"label={heading}" for heading in headings])
    return candidates[0]


def _find_answer_column(table: RawTable, answer_headings: Sequence[str]) -> str | None:
    context = table.context
    if answer_headings:
        is_needed = context.kind == "votes" and not (context.is_preview or "label" in get_overrides(context, "votes"))
        return choose_answer_column(table, answer_headings) if is_needed or len(answer_headings) == 1 else None
    if heading := infer_fields(context, "votes", table.header, table.hidden).get("label"):
        return heading
    excluded = {*table.hidden, *infer_fields(context, "stories", table.header).values()}
    candidates = [heading for heading in table.columns if heading not in excluded and contains_labels(table, heading)]
    return candidates[0] if len(candidates) == 1 else None


def _check_single_control(table: RawTable, answer_headings: Sequence[str]) -> None:
    """Raise if a renamed control has left some votes in a second column, where they would be read as blanks."""
    label = table.fields["label"]
    if not (is_unanswered := is_blank(table.get_column_text(label))).any():
        return
    story_fields = infer_fields(table.context, "stories", table.header, table.hidden)
    excluded = {*table.hidden, *(heading for name, heading in story_fields.items() if name != "label")}
    for heading in [name for name in table.columns if name in answer_headings or name not in excluded]:
        is_answered = ~is_blank(table.get_column_text(heading))
        if is_answered.any() and is_unanswered[is_answered].all() and contains_labels(table, heading):
            raise table.context.create_line_error(
                int(table.lines[is_answered][0]),
                f"the vote is under {quote_value(heading)}, but others are under {quote_value(label)}. "
                "Choose one with --columns label=HEADING. If both ask the same, import the file once for each.",
                ["columns"],
            )


def expand_lists(table: RawTable, headings: Sequence[str], separator_pattern: str) -> RawTable:
    """Return `table` with one row for each item of the parallel lists in the columns `headings`."""
    lists = [pc.split_pattern_regex(table.get_column_text(heading), separator_pattern) for heading in headings]
    lengths = np.array([pc.list_value_length(cells).to_numpy() for cells in lists])
    is_uneven = (lengths != lengths[0]).any(axis=0)
    table.reject_rows(is_uneven, headings[0], lambda _: f"the lists in {quote_values(headings)} differ in length.")
    other_columns = table.with_fields(table.fields)
    other_columns.columns = {heading: cells for heading, cells in table.columns.items() if heading not in headings}
    expanded = other_columns.repeat_rows(np.where(is_uneven, 0, lengths[0]), "vote")
    for heading, cells in zip(headings, lists, strict=True):
        expanded.columns[heading] = pc.utf8_trim_whitespace(cells.filter(pa.array(~is_uneven)).flatten().cast(TEXT))
    return expanded


def strip_heading_prefix(table: RawTable, prefix: str) -> None:
    """Remove `prefix` from the headings of a tool's user-data object, such as `meta.ticker`."""
    for heading in list(table.columns):
        if (name := heading.removeprefix(prefix)) not in table.columns:
            table.derive_column(name, table.columns.pop(heading), [heading])
            table.header.remove(heading)
