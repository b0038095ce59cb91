"""Build the result of an estimate, as the JSON that the page, the downloads and the API read."""

import json
from dataclasses import asdict
from typing import Any

import pandas as pd

from newsjury.estimates import selectors
from newsjury.estimates.models import Estimate
from newsjury.estimates.sample import get_missing_keys
from newsjury_annotation.selectors.labels import get_current_label
from newsjury_ensemble import estimation
from newsjury_ensemble.estimation import Estimator, Goal
from newsjury_ensemble.exceptions import InputError

_COUNT_NAMES = ("story_count", "sampled_count", "labelled_count", "missing_count", "unsampled_count")
_DECIMAL_DIGITS = 6


def build_goal(estimate: Estimate) -> Goal:
    """Return the library's goal for `estimate`, following a label that has been renamed or merged."""
    label = get_current_label(estimate.project, estimate.label) if estimate.label else None
    return Goal(estimate.margin, estimate.by or None, label)


def build_result(estimate: Estimate, estimator: Estimator) -> dict[str, Any]:
    """Return the counts, the plan and, once a drawn story has a label, the tables and texts of `estimate`."""
    project, goal = estimate.project, build_goal(estimate)
    result: dict[str, Any] = {"columns": estimation.list_grouping_columns(estimator.stories), "notes": estimator.notes}
    skipped_count = len(get_missing_keys(estimator) & selectors.get_skipped_keys(project))
    is_closed = selectors.get_wave_state(project).is_closed or skipped_count == estimator.missing_count
    try:
        plan = estimation.plan_sample(estimator, goal, is_wave_closed=is_closed)
    except InputError as error:
        # Stored rather than raised, so that the page still lists the columns from which to choose another.
        return result | {"error": str(error)}
    result |= {name: getattr(estimator, name) for name in _COUNT_NAMES}
    result |= {"skipped_count": skipped_count, "plan": asdict(plan)}
    return result | _build_answer(estimate, estimator, goal) if estimator.labelled_count else result


def _build_answer(estimate: Estimate, estimator: Estimator, goal: Goal) -> dict[str, Any]:
    label, shares = estimator.labels[estimator.get_label_index(goal.label)], estimator.estimate_shares(goal.by)
    answer = {
        "label": label,
        "answer": estimation.describe_answer(shares, label),
        "methods": estimation.describe_methods(estimator, goal.by),
        "chart": estimation.render_chart(shares, label),
        "shares": _serialize_table(shares),
    }
    problems = {}
    try:
        if goal.by:
            answer["differences"] = _serialize_table(
                estimator.estimate_differences(goal.by, estimate.reference or None)
            )
    except InputError as error:
        problems["differences"] = error.detail or str(error)
    try:
        if estimate.regression:
            answer["regression"] = _serialize_table(estimator.estimate_regression(estimate.regression, label))
    except InputError as error:
        problems["regression"] = error.detail or str(error)
    return answer | {"problems": problems}


def _serialize_table(table: pd.DataFrame) -> Any:
    """Return `table` as JSON in pandas' `split` layout. PostgreSQL would reorder the keys of one object per row."""
    return json.loads(table.to_json(orient="split", index=False, double_precision=_DECIMAL_DIGITS))
