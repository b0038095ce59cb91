"""Adapters for the results of crowdsourcing platforms, crowd data sets and survey forms."""

import json
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsjury_ensemble.tables.adapters.base import assign_vote_fields, expand_lists, index_headings
from newsjury_ensemble.tables.arrow import factorize, is_text, to_text_array
from newsjury_ensemble.tables.base import RawTable
from newsjury_ensemble.tables.cells import cells_from_values, format_value
from newsjury_ensemble.tables.columns import get_overrides, infer_fields, normalize_heading
from newsjury_ensemble.tables.labels import contains_labels
from newsjury_ensemble.tables.reshape import find_overlapping_columns

_MAX_INPUT_COUNT = 100
_MTURK_FIELDS = {"voter": "workerid", "voted_at": "submittime", "seconds": "worktimeinseconds"}
_MTURK_FIELDS["status"] = "assignmentstatus"
_VOTER_HEADINGS = ("emailaddress", "email", "username", "name", "yourname", "respondent")
_MIN_WORD_COUNT = 3


def adapt_mechanical_turk(table: RawTable) -> RawTable | None:
    """Mechanical Turk's batch results. Crowd HTML forms put all answers into `Answer.taskAnswers`, as JSON."""
    headings = index_headings(table)
    if not {"assignmentid", "workerid"} <= set(headings):
        return None
    answer_headings = [heading for heading in table.columns if re.match("(?i)answer[. _]", heading)]
    if json_heading := headings.get("answer.taskanswers"):
        answer_headings.remove(json_heading)
        answer_headings += _unpack_task_answers(table, json_heading)
    fields = {name: headings.get(key) for name, key in _MTURK_FIELDS.items()}
    tool_headings = [heading for heading in table.columns if not re.match("(?i)input[. _]", heading)]
    return assign_vote_fields(table, tool_headings, fields, answer_headings)


def _unpack_task_answers(table: RawTable, heading: str) -> list[str]:
    """Add a column `Answer.NAME` for each input of the form, and return their headings."""
    values, codes = factorize(table.get_column_text(heading))
    forms = [_parse_form(value) for value in values]
    is_invalid = np.array([form is None for form in forms], dtype=bool)[codes]
    table.reject_rows(is_invalid, heading, lambda _: "expected a JSON list with one object of answers.")
    names = list(dict.fromkeys(name for form in forms for name in form or ()))[:_MAX_INPUT_COUNT]
    for name in names:
        answers = cells_from_values(_format_answer((form or {}).get(name)) for form in forms)
        table.derive_column(f"Answer.{name}", answers.take(codes), [heading])
    return [f"Answer.{name}" for name in names]


def _parse_form(text: str) -> dict[str, Any] | None:
    try:
        forms = json.loads(text or "[{}]")
    except (ValueError, RecursionError):
        return None
    return forms[0] if isinstance(forms, list) and len(forms) == 1 and isinstance(forms[0], dict) else None


def _format_answer(answer: Any) -> str:
    """A classifier gives `{"label": "up"}`, and radio buttons `{"up": true, "down": false}`."""
    if isinstance(answer, dict) and all(isinstance(value, bool) for value in answer.values()):
        answer = [name for name, is_selected in answer.items() if is_selected]
    return format_value(answer)


def adapt_crowdflower(table: RawTable) -> RawTable | None:
    """The full report of CrowdFlower, Figure Eight and Appen. `_id` is the judgment, and `_unit_id` the story."""
    headings = {heading.lower(): heading for heading in table.columns}
    if not {"_unit_id", "_worker_id"} <= set(headings):
        return None
    # Each question has a column NAME_gold, with the answers to the test questions.
    answer_headings = [heading for name, heading in headings.items() if f"{name}_gold" in headings]
    tool_headings = [heading for name, heading in headings.items() if name.startswith("_") or name.endswith("_gold")]
    if (time_heading := headings.get("_created_at")) and is_text(table.columns[time_heading]):
        # The month always comes first.
        times = table.get_column_text(time_heading)
        table.columns[time_heading] = pc.replace_substring_regex(times, r"^(\d\d?)/(\d\d?)/(\d{4})", r"\3-\1-\2")
    fields = {"voter": headings["_worker_id"], "voted_at": time_heading}
    assign_vote_fields(table, tool_headings, fields, answer_headings)
    if "id" not in infer_fields(table.context, "stories", table.header, table.hidden):
        table.fields["story" if table.context.kind == "votes" else "id"] = headings["_unit_id"]
    return table


def adapt_toloka(table: RawTable) -> RawTable | None:
    """Toloka's TSV of results, with columns `INPUT:`, `OUTPUT:`, `GOLDEN:`, `HINT:` and `ASSIGNMENT:`."""
    headings = index_headings(table)
    if not (voter_heading := headings.get("assignment:workerid")):
        return None
    time_heading = headings.get("assignment:submitted") or headings.get("assignment:started")
    fields = {"voter": voter_heading, "status": headings.get("assignment:status"), "voted_at": time_heading}
    table.utc_headings.add(time_heading or "")
    tool_headings = [heading for name, heading in headings.items() if not name.startswith("input:")]
    answer_headings = [heading for heading in table.columns if heading.lower().startswith("output:")]
    return assign_vote_fields(table, tool_headings, fields, answer_headings)


def adapt_lewidi(table: RawTable) -> RawTable | None:
    """The Learning With Disagreements data sets: `annotators` and `annotations` are parallel lists, joined by commas.

    `hard_label` and `soft_label` are computed from those votes, so they are neither voters nor the truth.
    """
    headings = index_headings(table)
    if not {"annotators", "annotations"} <= set(headings):
        return None
    fields = {"label": headings["annotations"], "voter": headings["annotators"]}
    if table.context.kind == "votes":
        for heading in fields.values():
            # pandas writes a list to CSV in Python's notation.
            table.columns[heading] = pc.replace_substring_regex(table.get_column_text(heading), r"""[\[\]'"]""", "")
        table = expand_lists(table, list(fields.values()), "[,|]")
    derived_headings = [heading for name, heading in headings.items() if name.startswith(("hardlabel", "softlabel"))]
    return assign_vote_fields(table, derived_headings, {**fields})


def adapt_survey_form(table: RawTable) -> RawTable | None:
    """A survey's responses, as Google Forms and Microsoft Forms save them: a row per voter, a column per story."""
    context, headings = table.context, {normalize_heading(heading): heading for heading in table.columns}
    fields = infer_fields(context, "votes", table.header)
    voter_heading = fields.get("voter") or next((headings[name] for name in _VOTER_HEADINGS if name in headings), None)
    has_text = not {"text", "headline"}.isdisjoint(infer_fields(context, "stories", table.header))
    has_story = fields.get("story") not in (None, voter_heading, headings.get("id"))
    if has_text or has_story or "label" in fields or context.settings.voter_columns:
        return None
    story_headings = _find_story_headings(table, voter_heading)
    if len(story_headings) < 2 or not (voter_heading or "timestamp" in headings):
        return None
    if voter_heading is None or "story" in get_overrides(context, "votes"):
        raise context.create_error(
            "the table is transposed: each row is a voter, and each column a story. "
            "Name only the voter's column, with --columns voter=HEADING.",
            "columns",
        )
    # A grid question is headed "Question [row]".
    stories = to_text_array(re.sub(r"^.+ \[(.+)\]$", r"\1", heading) for heading in story_headings)
    voter_count, story_count = len(table), len(story_headings)
    table.check_expansion(voter_count * stories.nbytes, "voter")
    time_heading = headings.get("timestamp") or headings.get("completiontime")
    labels = pa.concat_arrays([table.get_column_text(heading) for heading in story_headings])
    table.columns = {heading: table.columns[heading] for heading in (voter_heading, time_heading) if heading}
    table.header = list(table.columns)
    table = table.take(np.tile(np.arange(voter_count), story_count))
    table.derive_column("text", stories.take(np.repeat(np.arange(story_count), voter_count)), [])
    table.derive_column("label", labels, story_headings)
    table.fields |= {"voter": voter_heading} | ({"voted_at": time_heading} if time_heading else {})
    return table


def _find_story_headings(table: RawTable, voter_heading: str | None) -> list[str]:
    """Return the sentence-like headings above labels, or without known labels above answers that columns share."""
    headings = [name for name in table.columns if name != voter_heading and len(name.split()) >= _MIN_WORD_COUNT]
    if table.settings.labels:
        return [heading for heading in headings if contains_labels(table, heading, require_all=False)]
    answers = {heading: set(factorize(table.get_column_text(heading))[0]) - {""} for heading in headings}
    return find_overlapping_columns(answers)
