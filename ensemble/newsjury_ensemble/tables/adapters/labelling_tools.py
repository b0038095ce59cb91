"""Adapters for the exports of labelling tools."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from newsjury_ensemble.tables import arrow
from newsjury_ensemble.tables.adapters.base import (
    assign_vote_fields,
    choose_answer_column,
    expand_lists,
    index_headings,
    strip_heading_prefix,
)
from newsjury_ensemble.tables.arrow import TEXT, Cells, Mask
from newsjury_ensemble.tables.base import RawTable, ReadContext
from newsjury_ensemble.tables.columns import infer_fields
from newsjury_ensemble.tables.labels import apply_label_map, match_label

_ANSWER_PREFIX = "Answer."
_LABEL_STUDIO_FIELDS = {"voter": "annotator", "voted_at": "createdat", "seconds": "leadtime"}
_ANSWERS = {"accept", "reject", "ignore", ""}
_RESOLVED_LABEL_HEADING = "label and answer"
_RESPONSE_KEYS = {"": "value", ".users": "user_id", ".status": "status"}
_ARGILLA_HEADING = re.compile(
    r"^(status|_server_id|(insert|updat)ed_at)$|^(suggestions|vectors)\.|\.responses|\.suggestion"
)


def expand_label_studio_task(context: ReadContext, task: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Return a `task` of the full JSON export as rows of the flat export, or None for another layout."""
    if not isinstance(task.get("data"), dict) or not isinstance(task["annotations"], list):
        return None
    context.omission_causes.update({key: "no person's vote" for key in ("predictions", "drafts") if task.get(key)})
    story = {"data": task["data"], "annotation_id": None, "annotator": None}
    rows = []
    for annotation in task["annotations"]:
        if not isinstance(annotation, dict) or annotation.get("was_cancelled"):
            continue
        person = annotation.get("completed_by")
        name = person.get("email") or person.get("id") if isinstance(person, dict) else person
        row = story | {"annotator": name} | {key: annotation.get(key) for key in ("created_at", "lead_time")}
        results = annotation.get("result")
        for result in results if isinstance(results, list) else []:
            if isinstance(result, dict) and isinstance(value := result.get("value"), dict):
                heading = _ANSWER_PREFIX + str(result.get("from_name")).strip().lower()
                if (answer := value.get("choices", value.get("rating"))) is None:
                    context.omission_causes[heading] = "neither a choice nor a rating"
                else:
                    row[heading] = answer
        rows.append(row)
    return rows or [story]


def expand_label_studio_annotation(context: ReadContext, annotation: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Return the rows of an `annotation` that embeds its task, as in a target storage."""
    if not isinstance(annotation.get("task"), dict):
        return None
    return expand_label_studio_task(context, {"data": annotation["task"].get("data"), "annotations": [annotation]})


def adapt_label_studio(table: RawTable) -> RawTable | None:
    """Label Studio: the full JSON export, JSON-MIN, CSV, and the file for each annotation in a target storage."""
    headings = index_headings(table)
    if not {"annotationid", "annotator"} <= set(headings):
        return None
    tool_headings = [headings[name] for name in ("id", "annotationid", "updatedat", "agreement") if name in headings]
    fields = {name: headings.get(key) for name, key in _LABEL_STUDIO_FIELDS.items()}
    answer_headings = [heading for heading in table.columns if heading.startswith(_ANSWER_PREFIX)]
    return assign_vote_fields(table, tool_headings, fields, answer_headings)


def adapt_doccano(table: RawTable) -> RawTable | None:
    """doccano's export: one file for each member, whose name is the only record of the voter."""
    headings = index_headings(table)
    if not {"id", "text", "label"} <= set(headings) or "Comments" not in table.columns:
        return None
    assign_vote_fields(table, [headings["id"], "Comments"], {"label": headings["label"]})
    if table.context.kind == "stories" and (table.parts is None or len(pc.unique(table.parts)) < 2):
        # One member's file has one label for each story.
        table.hidden.discard(headings["label"])
    return table


def adapt_prodigy(table: RawTable) -> RawTable | None:
    """Prodigy's `db-out`. `answer` accepts, rejects or ignores the task's `label`, or the options in `accept`."""
    headings = index_headings(table)
    label_heading = headings.get("accept") or headings.get("label")
    if "answer" not in headings or label_heading is None:
        return None
    answers = pc.utf8_lower(table.get_column_text(headings["answer"]))
    values = set(arrow.factorize(answers)[0])
    if not values <= _ANSWERS or values <= {""}:
        return None
    strip_heading_prefix(table, "meta.")
    suggested = table.get_column_text(label_heading)
    labels = pc.if_else(pc.equal(answers, "accept"), suggested, pa.scalar("", TEXT))
    # Rejecting a multiple-choice task discards the task, not the chosen option.
    is_rejected = arrow.to_mask(pc.equal(answers, "reject")) & ~arrow.is_blank(suggested) & ("accept" not in headings)
    if is_rejected.any():
        labels = pc.if_else(is_rejected, _get_opposite_labels(table, label_heading, is_rejected), labels)
    table.derive_column(_RESOLVED_LABEL_HEADING, labels, [label_heading, headings["answer"]])
    voter_heading = headings.get("annotatorid") or headings.get("sessionid")
    tool_headings = [heading for heading in table.columns if heading.startswith(("_", "config."))]
    tool_headings += [headings[name] for name in ("label", "accept", "answer", "options", "score") if name in headings]
    time_heading = "_timestamp" if "_timestamp" in table.columns else None
    fields = {"label": _RESOLVED_LABEL_HEADING, "voter": voter_heading, "voted_at": time_heading}
    assign_vote_fields(table, tool_headings, fields)
    has_several_voters = voter_heading is not None and len(pc.unique(table.columns[voter_heading])) > 1
    if table.context.kind == "stories" and not has_several_voters:
        table.fields["label"] = _RESOLVED_LABEL_HEADING
    return table


def _get_opposite_labels(table: RawTable, heading: str, is_rejected: Mask) -> Cells:
    """Return the other of two labels. With more labels, a rejection is an invalid vote, or a story without a label."""
    labels = table.settings.labels
    values, codes = arrow.factorize(table.get_column_text(heading))
    matches = [match_label(value, labels) for value in apply_label_map(table, values)] if len(labels) == 2 else []
    opposites = [labels[1 - labels.index(match)] if match else "" for match in matches] or [""] * len(values)
    # "negative" is read as `non-positive`, but so is "neutral": rejecting one of them does not imply `positive`.
    for index, match in enumerate(matches):
        if match == "non-positive" and match_label(values[index], ("negative", "neutral")):
            opposites[index] = ""
    is_undetermined = is_rejected & np.array([not label for label in opposites], dtype=bool)[codes]
    if table.context.kind == "votes":
        cause = "was rejected, which is a vote only if it is one of exactly two labels. Set --labels or --label-map."
        table.reject_rows(is_undetermined, heading, lambda row: f"{values[codes[row]]!r} {cause}", "label_map")
    elif is_undetermined.any():
        table.context.add_note(f"Stories whose label was rejected, and which have none: {is_undetermined.sum():,}.")
    return arrow.to_text_array(opposites).take(codes)


def expand_argilla_record(context: ReadContext, record: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Return a nested `record` as the one row of the flattened export, or None for another layout."""
    if not isinstance(record["responses"], dict) or not isinstance(record.get("fields"), dict):
        return None
    row = {key: value for key, value in record.items() if key != "responses"}
    for question, responses in record["responses"].items():
        if not isinstance(responses, list) or not all(isinstance(response, dict) for response in responses):
            return None
        for suffix, key in _RESPONSE_KEYS.items():
            row[f"{question}.responses{suffix}"] = [response.get(key) for response in responses]
    return [row]


def adapt_argilla(table: RawTable) -> RawTable | None:
    """Argilla 2's exported records, nested or flattened. A question's responses are parallel lists."""
    answer_headings = [heading for heading in table.columns if f"{heading}.users" in table.columns]
    if not (answer_headings := [heading for heading in answer_headings if heading.endswith(".responses")]):
        return None
    strip_heading_prefix(table, "metadata.")
    table.hidden.update(filter(_ARGILLA_HEADING.search, table.columns))
    if table.context.kind != "votes":
        return table
    label_heading = choose_answer_column(table, answer_headings)
    fields = {"label": label_heading, "voter": f"{label_heading}.users", "status": f"{label_heading}.status"}
    fields = {name: heading for name, heading in fields.items() if heading in table.columns}
    if "status" in fields and arrow.is_blank(table.get_column_text(fields["status"])).all():
        del fields["status"]
    return assign_vote_fields(expand_lists(table, list(fields.values()), r"\|"), (), {**fields})


def adapt_potato(table: RawTable) -> RawTable | None:
    """Potato's CSV and TSV output: a column `SCHEME:::LABEL` for each label, which is filled where it was chosen."""
    headings = index_headings(table)
    label_headings = [heading for heading in table.columns if ":::" in heading]
    if not label_headings or not {"user", "instanceid"} <= set(headings):
        return None
    schemes: dict[str, list[str]] = {}
    for heading in label_headings:
        if not heading.startswith("span_annotation:::"):
            schemes.setdefault(heading.partition(":::")[0], []).append(heading)
    for scheme, scheme_headings in schemes.items():
        labels = arrow.repeat_text("", len(table))
        for heading in scheme_headings:
            is_unselected = arrow.is_in(pc.utf8_lower(table.get_column_text(heading)), ["", "false"])
            labels = pc.if_else(is_unselected, labels, arrow.join_text("|", labels, heading.partition(":::")[2]))
        table.derive_column(scheme, pc.utf8_ltrim(labels, "|"), scheme_headings)
    if "displayedtext" in headings and "text" not in infer_fields(table.context, "stories", table.header):
        table.derive_column("text", table.columns[headings["displayedtext"]], [headings["displayedtext"]])
    assign_vote_fields(table, label_headings, {"voter": headings["user"]}, list(schemes))
    table.fields["story" if table.context.kind == "votes" else "id"] = headings["instanceid"]
    return table
