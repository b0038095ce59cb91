"""Keyset and snapshot pagination. The cost of a page does not depend on its offset."""

import hashlib
import json
import secrets
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, starmap
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from ninja.errors import HttpError

from newsjury.api.cursors import CursorPage, Keys, read_page
from newsjury.api.schemas import MAX_PAGE_SIZE, After, Cursor
from newsjury.api.selectors import build_id_filter, get_hidden_story_ids
from newsjury.api.throttling import consume_allowance
from newsjury.transfer import snapshots
from newsjury.transfer.exports import get_table
from newsjury_annotation.permissions import get_api_member

if TYPE_CHECKING:
    import pandas as pd

SNAPSHOT_COST = 20
"""In requests, against the rate limit."""


def _serialize_rows(frames: Iterable["pd.DataFrame"]) -> bytes:
    """Return `frames` as a JSON array. The export's writer is used, so that times and floats are identical."""
    from newsjury_ensemble.tables import write

    return b"[%s]" % b"".join(write(frames, "jsonl")).rstrip().replace(b"\n", b",")


def _build_page_response(request: HttpRequest, items: bytes, next_query: dict[str, Any], **fields: int) -> HttpResponse:
    query = urlencode({**request.GET.dict(), **next_query})
    tail = json.dumps({"next": f"{request.path}?{query}" if next_query else None, **fields})
    return HttpResponse(b'{"items":%s,%s' % (items, tail[1:].encode()), content_type="application/json")


def paginate_queryset(
    request: HttpRequest,
    queryset: QuerySet[Any],
    paging: After,
    hidden: Keys,
    to_frames: Callable[[QuerySet[Any]], Iterable["pd.DataFrame"]],
) -> HttpResponse:
    """Return a page of `queryset` in insertion order. The keys of `hidden` are fields of its model."""

    def read_ids(position: int, keys: Keys) -> Iterable[tuple[int, int]]:
        matching = queryset.filter(Q(*starmap(build_id_filter, keys.items()), _connector=Q.OR), pk__gt=position)
        return ((pk, pk) for pk in matching.order_by("pk").values_list("pk", flat=True)[: paging.limit + 1])

    page = read_page(get_api_member(request).project, paging.after, paging.limit, hidden, read_ids)
    return _build_cursor_response(request, _serialize_rows(to_frames(queryset.filter(pk__in=page.rows or [0]))), page)


def paginate_ledger(request: HttpRequest, paging: After, min_confidence: float, **filters: str | None) -> HttpResponse:
    """Return a page of a live project's forecasts, which are append-only, by `min_confidence` and column `filters`."""
    from newsjury.live.selectors import targets
    from newsjury.live.selectors.ledger_rows import LedgerRow, build_ledger_frame, iter_ledger_rows

    project = get_api_member(request).project
    active_targets = targets.get_current_targets(project)
    hidden: Keys = {"story": get_hidden_story_ids(project), "target": targets.get_absent_targets(active_targets)}

    def read_rows(position: int, keys: Keys) -> Iterable[tuple[int, LedgerRow]]:
        revealed = build_id_filter("closed_story__story", keys.get("story", ()))
        revealed |= Q(is_provisional=True, target__in=keys.get("target", ()))
        rows = iter_ledger_rows(project, position, active_targets, revealed if keys else Q(), **filters)
        return ((index, (index, row)) for index, row in rows if row.get(f"p_{row['label']}", 0) >= min_confidence)

    page = read_page(project, paging.after, paging.limit, hidden, read_rows)
    return _build_cursor_response(request, _serialize_rows([build_ledger_frame(project, page.rows)]), page)


def _build_cursor_response(request: HttpRequest, items: bytes, page: CursorPage[Any]) -> HttpResponse:
    return _build_page_response(request, items, {"after": page.after} if page.has_more else {}, after=page.after)


def paginate_table(
    request: HttpRequest,
    name: str,
    paging: Cursor,
    options: dict[str, Any] | None = None,
    *,
    min_confidence: float = 0,
    **filters: str | None,
) -> HttpResponse:
    """Return a page of the computed table `name`: the first from the table itself, later ones from a snapshot.

    A deep page thus needs no scan, and a retraining between two pages cannot mix two results. `options` go to
    `get_table`, and `filters` select rows by column. `min_confidence` selects forecasts.
    """
    member = get_api_member(request)

    def iter_frames() -> Iterator["pd.DataFrame"]:
        for frame in get_table(member.project, name, **options or {}):
            for column, value in filters.items():
                frame = frame if value is None else frame[frame[column] == value]
            yield _select_confident_rows(frame, min_confidence) if min_confidence else frame

    if not paging.cursor:
        head = _take_rows(iter_frames(), paging.limit + 1)
        items = _serialize_rows(_take_rows(head, paging.limit))
        next_query = {"cursor": f"{paging.limit}-{_compute_digest(items)}{secrets.token_hex(4)}"}
        return _build_page_response(request, items, next_query if sum(map(len, head)) > paging.limit else {})
    offset_text, key = paging.cursor.split("-")
    start, snapshot_key = int(offset_text), f"{name}-{key}"
    rows = snapshots.read_snapshot(member, snapshot_key, start, paging.limit + 1)
    if rows is None and start <= MAX_PAGE_SIZE:
        head = _take_rows(remaining := iter_frames(), start, whole_frames=True)
        # On the second page, the snapshot must begin with the rows that the first page returned.
        if key.startswith(_compute_digest(_serialize_rows(_take_rows(head, start)))):
            consume_allowance(request, SNAPSHOT_COST)
            snapshots.save_snapshot(member, snapshot_key, chain(head, remaining))
            rows = snapshots.read_snapshot(member, snapshot_key, start, paging.limit + 1)
    if rows is None:
        raise HttpError(410, "The table has changed, or the cursor has expired. Start again from the first page.")
    next_query = {"cursor": f"{start + paging.limit}-{key}"} if len(rows) > paging.limit else {}
    return _build_page_response(request, _serialize_rows([rows.iloc[: paging.limit]]), next_query)


def _select_confident_rows(forecasts: "pd.DataFrame", min_confidence: float) -> "pd.DataFrame":
    """Return the `forecasts` whose own label, which need not be the likeliest, has at least `min_confidence`."""
    probabilities = forecasts.filter(regex="^p_")
    is_own_label = forecasts[["label"]].to_numpy(object) == probabilities.columns.str.removeprefix("p_").to_numpy(
        object
    )
    confident_rows: pd.DataFrame = forecasts[
        (is_own_label & (probabilities.to_numpy(float) >= min_confidence)).any(axis=1)
    ]
    return confident_rows


def _take_rows(frames: Iterable["pd.DataFrame"], row_count: int, *, whole_frames: bool = False) -> list["pd.DataFrame"]:
    """Return the first `row_count` rows of `frames`, or with `whole_frames` the frames that contain them."""
    head = []
    for frame in frames:
        head.append(frame if whole_frames else frame.iloc[:row_count])
        if (row_count := row_count - len(frame)) <= 0:
            break
    return head


def _compute_digest(items: bytes) -> str:
    return hashlib.sha256(items).hexdigest()[:8]
