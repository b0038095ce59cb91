"""Validation of the votes table, and of the statuses that mark a vote as not counting."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from newsjury_ensemble.arrays import Floats
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.knowledge_cutoff import CUTOFF_FORMAT_HINT, UNKNOWN_CUTOFF, parse_knowledge_cutoff
from newsjury_ensemble.settings.project import MAX_LABELS
from newsjury_ensemble.tables import arrow
from newsjury_ensemble.tables.arrow import NULL_TOKENS, TEXT, Cells, Mask
from newsjury_ensemble.tables.base import RawTable, quote_value, quote_values
from newsjury_ensemble.tables.columns import normalize_heading
from newsjury_ensemble.tables.datetimes import read_times
from newsjury_ensemble.tables.duplicates import drop_duplicates
from newsjury_ensemble.tables.labels import match_label, read_labels
from newsjury_ensemble.tables.numbers import parse_numbers, read_numbers
from newsjury_ensemble.voter_names import is_computed_voter
from newsjury_ensemble.votes import MAX_RATIONALE_LENGTH, is_invalid_sum

_KINDS = dict.fromkeys(("", "person", "human"), "person")
_KINDS |= dict.fromkeys(("program", "machine", "model", "bot"), "program")
_LANGUAGE_MODEL_KINDS = ("llm", "language model")
_KINDS |= dict.fromkeys(_LANGUAGE_MODEL_KINDS, "program")
_COUNTED = {"", "counted", "approved", "accepted", "submitted", "completed", "complete", "done", "ok", "valid"}
_NOT_COUNTED = {
    *("gold", "surplus", "late", "pilot", "excluded", "replaced", "merged"),
    *("rejected", "discarded", "draft", "skipped", "expired", "cancelled", "canceled", "returned", "timedout"),
    *("invalid", "spam", "deleted"),
}
_SAMPLE_SIZE = 1000
# Boolean columns whose true value voids the row's vote.
_VOID_FLAGS = {"storyexcluded", "storygold", "tainted", "wascancelled", "rejected", "isrejected", "isspam", "excluded"}


def clean_votes(table: RawTable) -> pd.DataFrame:
    """Validate `table`, and return the votes frame."""
    if _has_scores_as_labels(table):
        table.fields["score"] = table.fields.pop("label")
        table.context.add_note(f"The numbers in {quote_value(table.fields['score'])} were read as scores.")
    labels = read_labels(table, "label", table.settings.labels)
    probabilities = _read_probabilities(table, labels)
    has_probability = np.any([~np.isnan(values) for values in probabilities.values()], axis=0)
    is_unanswered = arrow.is_blank(labels) & ~has_probability
    scores = _read_scores(table, is_unanswered)
    table.drop_rows(is_unanswered if scores is None else is_unanswered & np.isnan(scores), "without a vote")
    stories, voters = table.read_required("story"), _read_voters(table)
    names, codes = arrow.factorize(voters)
    is_reserved = np.array([is_computed_voter(name) for name in names], dtype=bool)[codes]
    table.reject_rows(is_reserved, "voter", "is the name of a voter that newsjury computes. Rename it.")
    seconds = read_numbers(table, "seconds")
    table.reject_rows(seconds < 0, "seconds", "is negative.")
    kinds, cutoffs = _read_kinds(table, voters)
    if table.is_dropped.any():
        table.context.unanswered_stories.append(stories.filter(table.is_dropped & ~arrow.is_in(kinds, ["program"])))
    answers = {"label": pc.if_else(has_probability, pa.scalar("", TEXT), labels), **probabilities}
    answers |= {} if scores is None else {"score": scores}
    columns = {
        "story": stories,
        "voter": voters,
        **answers,
        "group": _read_groups(table, kinds),
        "kind": kinds,
        "voted_at": read_times(table, "voted_at").utc,
        "seconds": seconds,
    }
    if cutoffs is not None:
        columns["knowledge_cutoff"] = cutoffs
        if "cost" in table.fields:
            columns["cost"] = read_numbers(table, "cost")
            table.reject_rows(columns["cost"] < 0, "cost", "is negative.")
    else:
        table.fields.pop("cost", None)
    if "rationale" in table.fields:
        columns["rationale"] = table.read_text("rationale", MAX_RATIONALE_LENGTH)
    if (statuses := read_excluded_status(table)) is not None:
        columns["status"] = statuses
    drop_duplicates(table, [stories, voters], answers, "a vote by the same voter on the same story")
    return table.to_frame(columns)


def _has_scores_as_labels(table: RawTable) -> bool:
    """Return whether the `label` field holds numbers that are too many to be labels, or are fractions and no labels."""
    if "label" not in table.fields or "score" in table.fields or table.settings.label_map:
        return False
    if not arrow.match_regex(arrow.as_text(table.get_cells("label")[:_SAMPLE_SIZE]), r"\d").any():
        return False
    numbers, is_invalid = parse_numbers(table, "label")
    values = np.unique(numbers[~np.isnan(numbers)])
    if is_invalid.any() or len(values) > MAX_LABELS:
        return not is_invalid.any()
    labels = table.settings.labels
    return any(value % 1 and not match_label(f"{value:g}", labels) for value in values.tolist())


def _read_scores(table: RawTable, is_unanswered: Mask) -> Floats | None:
    """Return the `score` of each row that `is_unanswered` otherwise, or None if the table has no use for that field."""
    if "score" not in table.fields:
        return None
    heading, settings = table.fields["score"], table.settings
    is_filled = ~table.is_dropped & ~arrow.is_in(pc.utf8_lower(table.get_column_text(heading)), ["", *NULL_TOKENS])
    # Beside a label, a score is often the confidence in that label. It remains one where that voter abstains.
    if (is_beside_label := is_filled & ~is_unanswered).any():
        _, voter_codes = arrow.factorize(arrow.as_text(table.get_cells("voter")))
        is_unanswered = is_unanswered & ~np.isin(voter_codes, voter_codes[is_beside_label])
        is_unused = is_filled & ~is_unanswered
        cause = "a row's label or probability counts instead; to read the scores, set --columns votes.label="
        if not (is_filled & is_unanswered).any():
            table.context.omission_causes[table.fields.pop("score")] = cause
            return None
        table.context.add_note(f"Scores left out of {table.context.name} ({cause}): {is_unused.sum():,}.")
    scores = np.where(is_unanswered, read_numbers(table, "score"), np.nan)
    if settings.labels and settings.positive_label is None:
        cause = "is a score, so one label must be the positive one. Set positive in the settings."
        table.reject_rows(~np.isnan(scores), "score", cause)
    return scores


def _read_voters(table: RawTable) -> Cells:
    """Names that differ only in letter case may be one person or two, which `voter_case` settles."""
    voters, voter_case = table.read_required("voter"), table.settings.voter_case
    if voter_case == "keep" or table.context.is_reread:
        return voters
    merged = arrow.unify_case(voters)
    if voter_case is None and (is_respelled := arrow.to_mask(pc.not_equal(voters, merged)) & ~table.is_dropped).any():
        cause = (
            f"differs from the voter {quote_value(merged[int(is_respelled.argmax())].as_py())} only in letter case. "
            "Set --voter-case merge if they are one voter, or --voter-case keep if they are two."
        )
        table.require_option(is_respelled, "voter", cause, "voter_case", ("merge", "keep"))
    return merged


def _read_groups(table: RawTable, kinds: Cells) -> Cells:
    """Without a group, a person is in `crowd` and a program in `programs`."""
    groups = table.read_text("group")
    defaults = arrow.to_text_array(["crowd", "programs"]).take(pc.equal(kinds, "program").cast(pa.int8()))
    return pc.if_else(arrow.is_blank(groups), defaults, groups)


def _read_kinds(table: RawTable, voters: Cells) -> tuple[Cells, Cells | None]:
    """Return each row's kind, and its voter's knowledge cutoff unless no voter is a language model."""
    names = pc.utf8_lower(table.read_text("kind"))
    strings, codes = arrow.factorize(names)
    kinds = arrow.to_text_array(_KINDS.get(kind, "") for kind in strings).take(codes)
    cause = "is neither person nor program. If it means something else, set --columns kind="
    table.reject_rows(arrow.is_blank(kinds), "kind", cause, "columns")
    is_marked = np.isin(np.array(strings, dtype=str), _LANGUAGE_MODEL_KINDS)[codes]
    if ("knowledge_cutoff" not in table.fields and not is_marked.any()) or (
        cutoffs := _read_cutoffs(table, voters, is_marked)
    ) is None:
        return kinds, None
    is_model = ~arrow.is_blank(cutoffs)
    is_person = arrow.is_in(kinds, ["person"]) & ~arrow.is_blank(names)
    table.reject_rows(is_model & is_person, "kind", "contradicts the voter's knowledge cutoff. Write program.")
    return pc.if_else(is_model, pa.scalar("program", TEXT), kinds), cutoffs


def _read_cutoffs(table: RawTable, voters: Cells, is_marked: Mask) -> Cells | None:
    """A cutoff on any row holds for all rows of its voter. One whose kind `is_marked` defaults to `UNKNOWN_CUTOFF`."""
    strings, codes = arrow.factorize(table.read_text("knowledge_cutoff"))
    parsed = np.full(len(strings), "", dtype=object)
    for index, text in enumerate(strings):
        with suppress(InputError):
            parsed[index] = text and parse_knowledge_cutoff(text)
    cutoffs, is_filled = parsed[codes], np.array(list(map(bool, strings)), dtype=bool)[codes]
    table.reject_rows(is_filled & (cutoffs == ""), "knowledge_cutoff", f"is not a date. {CUTOFF_FORMAT_HINT}")
    names, voter_codes = arrow.factorize(voters)
    by_voter = np.full(len(names), "", dtype=object)
    by_voter[voter_codes[is_marked]] = UNKNOWN_CUTOFF
    rows = np.flatnonzero(cutoffs != "")
    voter_indexes, first_rows = np.unique(voter_codes[rows], return_index=True)
    by_voter[voter_indexes] = cutoffs[rows[first_rows]]
    is_conflict = (cutoffs != "") & (cutoffs != by_voter[voter_codes])
    table.reject_rows(is_conflict, "knowledge_cutoff", "differs from this voter's cutoff on an earlier row.")
    return arrow.to_text_array(by_voter.tolist()).take(voter_codes) if any(by_voter) else None


def _read_probabilities(table: RawTable, labels: Cells) -> dict[str, Floats]:
    """Return the `probability` column and any `p_<label>` columns, by name."""
    settings = table.settings
    probabilities = {name: read_numbers(table, name) for name in ["probability", *_map_probability_columns(table)]}
    for name, values in probabilities.items():
        table.reject_rows((values < 0) | (values > 1), name, "is not between 0 and 1. Write a percentage as 70%.")
    scalar, *per_label = probabilities.values()
    if len(settings.labels) > 2:
        table.reject_rows(~np.isnan(scalar), "probability", "needs exactly two labels. Use p_<label> columns.")
    if positive := settings.positive_label or match_label("positive", arrow.factorize(labels)[0]):
        # Beside a label, a probability is often the confidence in that label, which would invert the vote.
        is_contradiction = np.where(arrow.is_in(labels, [positive]), scalar < 0.5, scalar > 0.5)
        cause = f"contradicts the row's label. It is the probability of {quote_value(positive)}."
        table.reject_rows(is_contradiction & ~arrow.is_blank(labels), "probability", cause)
    if per_label:
        has_distribution = ~np.isnan(per_label).all(axis=0)
        for values in per_label:
            values[has_distribution & np.isnan(values)] = 0
        total = np.sum(per_label, axis=0)
        name = list(probabilities)[1]
        table.reject_rows(is_invalid_sum(total), name, lambda row: f"the probabilities sum to {total[row]:g}, not 1.")
    return probabilities


def _map_probability_columns(table: RawTable) -> list[str]:
    labels = table.settings.labels
    headings = [heading for heading in table.header if heading.lower().startswith("p_")]
    names = []
    for heading in headings:
        label = match_label(heading[2:], labels) if labels else heading[2:]
        if label is None or f"p_{label}" in names:
            cause = f"the column {quote_value(heading)} has no label of its own among {quote_values(labels)}."
            raise table.context.create_error(cause)
        names.append(f"p_{label}")
    if len(headings) == 1 and "probability" not in table.fields and len(labels) <= 2:
        positive = table.settings.positive_label or table.settings.positive
        if names[0].lower() in ([f"p_{positive}".lower()] if positive else ["p_positive", "p_yes"]):
            table.fields["probability"] = headings[0]
            return []
    table.fields.update(zip(names, headings, strict=True))
    return [f"p_{label}" for label in labels] if labels and names else names


def mark_uncounted_votes(table: RawTable) -> None:
    """Set `table.is_voided` for the rows that do not count, with a note. Raise for an unknown status.

    The status `excluded` stays, except in an `all-votes` export: a backtest scores such votes, final labels do not.
    """
    flags = [heading for heading in table.columns if normalize_heading(heading) in _VOID_FLAGS]
    is_all_votes_export = "storyexcluded" in map(normalize_heading, flags)
    table.is_voided = np.zeros(len(table), dtype=bool)
    if "status" in table.fields:
        values, codes = arrow.factorize(pc.utf8_lower(arrow.as_text(table.get_cells("status"))))
        is_unknown = np.array([normalize_heading(value) not in _COUNTED | _NOT_COUNTED for value in values], dtype=bool)
        cause = "is not a known status. Write counted or rejected, or set --columns status= to count every row."
        table.require_option(is_unknown[codes], "status", cause, "columns")
        void_values = [value for value in values if normalize_heading(value) in _NOT_COUNTED]
        void_values = [value for value in void_values if is_all_votes_export or value != "excluded"]
        is_void = np.array([value in void_values for value in values], dtype=bool)[codes]
        _void_votes(table, is_void, f"whose status is {quote_values(void_values)}")
    for heading in flags:
        table.fields[f"status ({heading})"] = heading
        is_true = arrow.is_in(pc.utf8_lower(table.get_column_text(heading)), ["true", "t", "yes", "y", "1"])
        _void_votes(table, is_true, f"marked {heading!r}")
    if is_all_votes_export:
        table.hidden.update(("guidelines", "earlier_text"))


def _void_votes(table: RawTable, is_void: Mask, description: str) -> None:
    assert table.is_voided is not None
    if count := int((is_void & ~table.is_voided).sum()):
        table.context.add_note(f"Left out {count:,} {'vote' if count == 1 else 'votes'} {description}.")
    table.is_voided |= is_void


def read_excluded_status(table: RawTable) -> Cells | None:
    """Return `excluded` or `counted` for each row of `table`, or None if no remaining row is excluded."""
    if "status" not in table.fields:
        return None
    is_excluded = arrow.is_in(pc.utf8_lower(arrow.as_text(table.get_cells("status"))), ["excluded"]) & ~table.is_dropped
    return arrow.to_text_array(["counted", "excluded"]).take(is_excluded.astype(np.int8)) if is_excluded.any() else None
