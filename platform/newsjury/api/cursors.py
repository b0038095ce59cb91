"""The `after` cursor, which also delivers rows that were hidden when a client passed their position.

A row is hidden by a key, such as an excluded story's id or a target that has no prices yet. A cursor records the keys
that were hiding rows when it was issued. Once a key is gone, its earlier rows are delivered before any new ones.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from typing import Any, Generic, TypeVar

from django.db.models import Max
from ninja.errors import HttpError

from newsjury.api.models import CursorState
from newsjury_annotation.db import lock_row, write_transaction
from newsjury_annotation.models import Project

Row = TypeVar("Row")
Keys = dict[str, list[Any]]
"""Sorted values by field name."""

STATE_STRIDE = 10**12
"""`after` is a `CursorState.number` times this, plus a position. The number 0 stands for the empty state."""
RESTORED_GRADUALLY = ("voter", "guideline")
"""These keys are removed before their votes are restored, which ends only when `Project.revised_at` changes."""


@dataclass(frozen=True)
class VisibilityState:
    """The keys that hide rows from a client, and its progress through the rows that became visible again.

    The field names are the JSON keys of `CursorState.content`.
    """

    hidden: Keys = field(default_factory=dict)
    revised_at: str = ""
    revealed: Keys = field(default_factory=dict)
    """The keys whose rows are being delivered, up to `resume_position`."""
    resume_position: int = 0


@dataclass(frozen=True)
class CursorPage(Generic[Row]):
    """A page of rows, and the `after` value that follows it."""

    rows: list[Row]
    after: int
    has_more: bool


def read_page(
    project: Project, after: int, limit: int, hidden: Keys, read_rows: Callable[[int, Keys], Iterable[tuple[int, Row]]]
) -> CursorPage[Row]:
    """Return at most `limit` rows that the holder of `after` has not received. `hidden` has the current keys.

    `read_rows(position, keys)` yields the visible rows after `position` in order, each with its own position. If `keys`
    is not empty, it yields only rows that one of them was hiding.
    """
    number, position = divmod(after, STATE_STRIDE)
    state = _load_state(project, number)
    if state.revealed:
        state = replace(state, hidden=_merge_keys(state.hidden, hidden))
    else:
        state = _update_state(project, state, hidden, position)
        position = 0 if state.revealed else position
    rows: list[tuple[int, Row]] = []
    if state.revealed:
        end = state.resume_position
        rows = list(islice(takewhile(lambda row: row[0] <= end, read_rows(position, state.revealed)), limit + 1))
        if len(rows) > limit:
            after = _encode_cursor(project, state, rows[limit - 1][0])
            return CursorPage([row for _, row in rows[:limit]], after, has_more=True)
        state, position = VisibilityState(state.hidden, state.revised_at), end
    rows += islice(read_rows(position, {}), limit + 1 - len(rows))
    position = max([position, *(row_position for row_position, _ in rows[:limit])])
    return CursorPage([row for _, row in rows[:limit]], _encode_cursor(project, state, position), len(rows) > limit)


def _merge_keys(first: Keys, second: Keys) -> Keys:
    merged = {name: sorted({*first.get(name, ()), *second.get(name, ())}) for name in first | second}
    return {name: values for name, values in merged.items() if values}


def _update_state(project: Project, state: VisibilityState, hidden: Keys, position: int) -> VisibilityState:
    revised_at = str(project.revised_at)
    pending = {name: state.hidden.get(name, []) for name in RESTORED_GRADUALLY if state.revised_at == revised_at}
    hidden = _merge_keys(pending, hidden)
    removed = {name: sorted({*values} - {*hidden.get(name, ())}) for name, values in state.hidden.items()}
    revealed = {name: values for name, values in removed.items() if values and position}
    needs_revision = any(name in hidden for name in RESTORED_GRADUALLY)
    return VisibilityState(hidden, revised_at if needs_revision else "", revealed, position if revealed else 0)


def _load_state(project: Project, number: int) -> VisibilityState:
    if not number:
        return VisibilityState()
    if stored := CursorState.objects.filter(project=project, number=number).first():
        return VisibilityState(**stored.content)
    raise HttpError(410, "after: this project has not issued that value. Start again from the first page.")


def _encode_cursor(project: Project, state: VisibilityState, position: int) -> int:
    if state == VisibilityState():
        return position
    digest = hashlib.sha256(json.dumps(vars(state), sort_keys=True).encode()).hexdigest()
    states = CursorState.objects.filter(project=project)
    numbers = states.filter(digest=digest).values_list("number", flat=True)
    if (number := numbers.first()) is None:
        with write_transaction():
            lock_row(Project, project.pk)
            if (number := numbers.first()) is None:
                number = states.aggregate(last=Max("number", default=0))["last"] + 1
                CursorState.objects.create(project=project, number=number, digest=digest, content=vars(state))
    return number * STATE_STRIDE + position
