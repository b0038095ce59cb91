"""Validation of the outcomes table."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from newsjury_ensemble.durations import LABEL_TARGET, Horizon
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings.project import MAX_HORIZONS
from newsjury_ensemble.tables.arrow import factorize, is_blank, is_in, to_mask, to_text_array
from newsjury_ensemble.tables.base import RawTable
from newsjury_ensemble.tables.datetimes import read_times
from newsjury_ensemble.tables.duplicates import drop_duplicates
from newsjury_ensemble.tables.labels import read_labels
from newsjury_ensemble.tables.numbers import read_numbers
from newsjury_ensemble.targets import RETURN_LABELS, is_return_target

_SOURCES = ("upload", "prices", "ruling", "blind")


def clean_outcomes(table: RawTable) -> pd.DataFrame:
    """Validate `table`, and return the outcomes frame."""
    strings, codes = factorize(table.read_text("target"))
    names = [_normalize_target(text) for text in strings]
    targets = to_text_array(names).take(codes)
    table.reject_rows(is_blank(targets), "target", "is neither 'label' nor a horizon such as 5m, 1h or 1d.")
    if (horizon_count := len(set(filter(is_return_target, names)))) > MAX_HORIZONS:
        raise table.context.create_error(f"the file has {horizon_count:,} horizons, over the limit of {MAX_HORIZONS}.")
    is_question = is_in(targets, [name for name in names if name and not is_return_target(name)])
    returns = read_numbers(table, "return")
    answers = read_labels(table, "label", table.settings.labels, is_question)
    labels = pc.if_else(is_question, answers, read_labels(table, "label", RETURN_LABELS, ~is_question))
    signs = to_text_array(RETURN_LABELS).take(np.where(returns > 0, 0, 1))
    has_return = ~np.isnan(returns)
    cause = "is a return without a horizon. Add a target column that holds one, such as 1d."
    if table.settings.labels and set(table.settings.labels) != set(RETURN_LABELS):
        table.reject_rows(has_return & is_question & is_blank(labels), "return", cause)
    labels = pc.if_else(has_return & is_blank(labels), signs, labels)
    is_contradiction = has_return & ~is_question & to_mask(pc.not_equal(labels, signs))
    table.reject_rows(is_contradiction, "label", "contradicts the row's return.")
    table.drop_rows(is_blank(labels), "without an outcome")

    strings, codes = factorize(pc.utf8_lower(table.read_text("source")))
    columns = {
        "story": table.read_required("story"),
        "target": targets,
        "label": labels,
        "return": returns,
        "known_at": read_times(table, "known_at").utc,
        "source": to_text_array(source if source in _SOURCES else "upload" for source in strings).take(codes),
    }
    table.context.unanswered_stories.append(columns["story"].filter(is_blank(labels) & is_question))
    values = {name: columns[name] for name in ("label", "return", "known_at")}
    keys = [columns["story"], targets, columns["source"]]
    drop_duplicates(table, keys, values, "an outcome for the same story and target")
    return table.to_frame(columns)


def _normalize_target(text: str) -> str:
    if text.lower() in ("", LABEL_TARGET):
        return LABEL_TARGET
    with suppress(InputError):  # A horizon may also be too long.
        return Horizon.parse(text).name
    return ""
