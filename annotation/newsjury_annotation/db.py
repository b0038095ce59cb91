"""Transactions, row locks and bulk deletion. To avoid deadlocks, always lock a `Voter` before a `Group`."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

from django.db import connection, models, transaction

# Re-entrant, because `on_commit` callbacks may write.
_write_lock = threading.RLock()
_bulk_write_state = threading.local()
_MAX_PAUSE_SECONDS = 0.012
DELETE_CHUNK_SIZE = 2000

Heartbeat = Callable[[], None]
"""Called between the transactions of long work, to renew its lock."""


@contextmanager
def write_transaction() -> Iterator[None]:
    """Open a transaction. On SQLite, threads queue on an in-process lock, since its busy handler only polls."""
    needs_lock = connection.vendor == "sqlite" and not connection.in_atomic_block
    with _write_lock if needs_lock else nullcontext(), transaction.atomic():
        yield


def lock_row(model: type[models.Model], pk: int) -> None:
    """Lock row `pk` of `model` until the transaction ends. A no-op on SQLite, which locks the whole database."""
    if connection.features.has_select_for_update:
        # no_key leaves other transactions free to insert rows that point to this one.
        list(model._default_manager.select_for_update(no_key=True).filter(pk=pk).values_list("pk"))


def yield_to_writers() -> None:
    """Sleep between the transactions of a bulk write, so that SQLite's polling writers can acquire the lock.

    Their probability of success is the fraction of time spent asleep, so the pause scales with the transaction.
    """
    if connection.vendor == "sqlite":
        elapsed = time.perf_counter() - getattr(_bulk_write_state, "resumed", -math.inf)
        time.sleep(min(elapsed / 2, _MAX_PAUSE_SECONDS))
        _bulk_write_state.resumed = time.perf_counter()


def delete_in_chunks(queryset: "models.QuerySet[Any]") -> None:
    """Delete `queryset` and its dependent rows in short transactions. Deletion signals are not guaranteed."""
    while ids := sorted(queryset.order_by().values_list("pk", flat=True)):
        for start in range(0, len(ids), DELETE_CHUNK_SIZE):
            chunk = ids[start : start + DELETE_CHUNK_SIZE]
            rows = queryset.filter(pk__range=(chunk[0], chunk[-1])).order_by()
            with transaction.atomic():
                if _get_cascading_relations(rows.model):
                    _delete_cascade(rows.model, rows.model._meta.pk, *rows.values("pk").query.sql_with_params())
                else:
                    # Without dependent rows, Django runs a single DELETE.
                    rows.delete()
            yield_to_writers()


def _get_cascading_relations(model: Any) -> list[Any]:
    fields = model._meta.get_fields(include_hidden=True)
    return [field for field in fields if isinstance(field, models.ManyToOneRel) and field.on_delete is models.CASCADE]


def _delete_cascade(model: Any, field: Any, subquery: str, parameters: Any) -> None:
    """Delete the rows of `model` whose `field` is in `subquery`, after the rows that cascade from them.

    `QuerySet.delete` spends most of its time loading the rows and sending their ids back for each relation.
    """
    quote = connection.ops.quote_name
    clause = f"FROM {quote(model._meta.db_table)} WHERE {quote(field.column)} IN ({subquery})"
    keys = subquery if field.primary_key else f"SELECT {quote(model._meta.pk.column)} {clause}"
    for relation in _get_cascading_relations(model):
        _delete_cascade(relation.related_model, relation.field, keys, parameters)
    with connection.cursor() as cursor:
        cursor.execute(f"DELETE {clause}", parameters)


def update_rows(model: type[models.Model], changes: Mapping[int, Mapping[str, Any]]) -> None:
    """Apply `changes`, field values by primary key, with one statement for each set of fields."""
    fields, parameters = {field.name: field for field in model._meta.fields}, defaultdict(list)
    for pk, values in changes.items():
        row = [fields[name].get_db_prep_save(value, connection) for name, value in values.items()]
        parameters[tuple(values)].append([*row, pk])
    with connection.cursor() as cursor:
        for names, rows in parameters.items():
            assignments = ", ".join(f"{connection.ops.quote_name(name)} = %s" for name in names)
            cursor.executemany(f"UPDATE {model._meta.db_table} SET {assignments} WHERE id = %s", rows)
