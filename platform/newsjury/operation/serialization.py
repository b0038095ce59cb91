"""Any table's rows as JSON lines that are portable between SQLite and PostgreSQL."""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any
from uuid import UUID

from django.db import connection, models, transaction
from django.db.models.expressions import RawSQL

_UTC_SUFFIX = "+00:00"
"""Ends every time in a backup. SQLite stores the same text without it, so times need no parsing either way."""
_MICROSECOND = timedelta(microseconds=1)
_PARSERS: dict[str, Callable[[Any], Any]] = {
    "BinaryField": b64decode,
    "DateField": date.fromisoformat,
    "DecimalField": Decimal,
    "DurationField": lambda count: count * _MICROSECOND,
    "JSONField": lambda value: value,
    "TimeField": time.fromisoformat,
    "UUIDField": UUID,
}
# Each result row has a table, the statement that drops an index or foreign key, and the one that recreates it.
_DEFERRED_DDL_SQL = {
    "sqlite": """
        SELECT tbl_name, 'DROP INDEX "' || name || '"', sql FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL
    """,
    "postgresql": """
        SELECT conrelid::regclass::text, format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
            format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))
        FROM pg_constraint WHERE contype = 'f'
    """,
}


def get_stored_fields(model: type[models.Model]) -> "dict[str, models.Field[Any, Any]]":
    """Return the fields of `model` that are not generated, by column name."""
    return {str(field.column): field for field in model._meta.local_concrete_fields if not field.generated}


def _encode_value(value: object) -> str | int:
    if isinstance(value, bytes | memoryview):
        return b64encode(value).decode()
    return value // _MICROSECOND if isinstance(value, timedelta) else str(value)


def _get_select_expression(field: "models.Field[Any, Any]") -> str | RawSQL:
    if connection.vendor == "sqlite" and isinstance(field, models.DateTimeField):
        return RawSQL(f'"{field.column}" || %s', [_UTC_SUFFIX], models.TextField())
    return field.attname


def dump_rows(model: type[models.Model]) -> Iterator[tuple[int, bytes]]:
    """Yield the row count and the JSON line of each chunk of the rows of `model`."""
    fields = get_stored_fields(model).values()
    chunk_size = 20 if any(isinstance(field, models.BinaryField) for field in fields) else 2000
    rows = model._base_manager.order_by("pk").values_list(*map(_get_select_expression, fields)).iterator(chunk_size)
    while chunk := list(islice(rows, chunk_size)):
        line = json.dumps(chunk, default=_encode_value, separators=(",", ":"), check_circular=False)
        yield len(chunk), line.encode() + b"\n"


def _get_converter(field: "models.Field[Any, Any]") -> Callable[[Any], Any] | None:
    """Return the function that converts a backup's value of `field` for the database, or None if none is needed."""
    kind = getattr(field, "target_field", field).get_internal_type()
    if kind == "DateTimeField" and connection.vendor == "sqlite":
        return lambda text: text.removesuffix(_UTC_SUFFIX)
    return (lambda value: field.get_db_prep_value(_PARSERS[kind](value), connection)) if kind in _PARSERS else None


@contextmanager
def defer_constraints(tables: list[str]) -> Iterator[None]:
    """Run the block in one transaction, and for speed build the indexes or foreign keys of `tables` at its end."""
    with connection.constraint_checks_disabled(), transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(_DEFERRED_DDL_SQL[connection.vendor])
        deferred_statements = [statements for table, *statements in cursor.fetchall() if table in tables]
        for drop, _ in deferred_statements:
            cursor.execute(drop)
        yield
        if connection.vendor == "postgresql":
            # Otherwise the planner assumes that every table is empty, also when it checks the foreign keys.
            cursor.execute(f"ANALYZE {', '.join(map(connection.ops.quote_name, tables))}")
        for _, create in deferred_statements:
            cursor.execute(create)
        connection.check_constraints(tables)


def load_rows(model: type[models.Model], columns: list[str], lines: Iterable[str]) -> None:
    """Insert the `lines` of `dump_rows`, whose values are in the order of `columns`, into `model` with their keys."""
    fields, quote = get_stored_fields(model), connection.ops.quote_name
    converters = {index: convert for index, name in enumerate(columns) if (convert := _get_converter(fields[name]))}
    table = f"{quote(model._meta.db_table)} ({', '.join(map(quote, columns))})"
    with connection.cursor() as cursor, connection.wrap_database_errors:
        for rows in map(json.loads, lines):
            for index, convert in converters.items():
                is_nullable = fields[columns[index]].null
                for row in rows:
                    # In a JSON column that takes no NULL, None is JSON's null.
                    if row[index] is not None or not is_nullable:
                        row[index] = convert(row[index])
            if connection.vendor == "postgresql":
                with cursor.copy(f"COPY {table} FROM STDIN") as copy:
                    for row in rows:
                        copy.write_row(row)
            else:
                cursor.executemany(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(columns))})", rows)
