"""Write an import's rows while they are invisible to readers, and make them visible in one transaction."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count, groupby, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from django.db import DatabaseError, connection, models
from django.utils import timezone

from newsjury_annotation.db import yield_to_writers
from newsjury_annotation.models import Project, Upload
from newsjury_annotation.services import quotas
from newsjury_annotation.services.import_locks import ImportLock, ImportLockedError, discard_uploads
from newsjury_annotation.services.invalidation import finish_revision
from newsjury_ensemble.progress import Progress
from newsjury_ensemble.tables.base import ReadContext

CHUNK_SIZE = 5000
_CHUNK_BYTES = 4_000_000
_ROWS_PER_STATEMENT = 50


class PendingRows:
    """The rows that a preview's earlier files would store, against which its later files are checked."""

    def __init__(self) -> None:
        self.tables: dict[str, list[pd.DataFrame]] = defaultdict(list)
        self._story_ids = count(-1, -1)

    def allocate_story_ids(self, row_count: int) -> list[int]:
        """Return negative primary keys, which no stored story has."""
        return list(islice(self._story_ids, row_count))


@dataclass
class Staging:
    """The state of one table of an import."""

    project: Project
    context: ReadContext
    upload: Upload
    uploads: list[Upload]
    """The uploads of all the file's tables, which become visible together."""
    lock: ImportLock
    progress: Progress
    arriving: bool
    replace: bool
    """Whether a row that differs from the stored one corrects it, instead of being rejected."""
    pending: PendingRows | None
    """Set in a preview, which writes nothing and records here the rows that it would store."""
    story_id_range: tuple[int, int] | None = None
    """The range of story ids whose quotas the import invalidates."""
    post_commit_hooks: list[Callable[[], object]] = field(default_factory=list)

    @property
    def dry_run(self) -> bool:
        return self.pending is not None

    def get_pending(self, kind: str) -> list[pd.DataFrame]:
        """Return the frames of the table `kind` that a preview's earlier files would store. Later rows override."""
        return self.pending.tables[kind] if self.pending else []

    def add_pending(self, kind: str, rows: pd.DataFrame) -> None:
        """In a preview, record `rows` of the table `kind` for later files."""
        if self.pending and len(rows):
            self.pending.tables[kind].append(rows)

    def add_count_note(self, description: str, total: int) -> None:
        """Add `description` and `total` to the notes of the import, unless `total` is 0."""
        if total:
            self.context.add_note(f"{description}: {total:,}.")

    def on_commit(self, function: Callable[..., object], *arguments: Any, **keywords: Any) -> None:
        """Call `function` after the import has committed. Changes to existing rows must wait until then."""
        self.post_commit_hooks.append(partial(function, *arguments, **keywords))

    def keep_alive(self, frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Yield `frames`, and renew the import lock after each."""
        for frame in frames:
            yield frame
            self.lock.send_heartbeat()

    def report_progress(self, fraction: float, step: str) -> None:
        """Renew the import lock, and report `fraction` and `step`."""
        self.lock.send_heartbeat()
        self.progress(fraction, step)

    def insert_rows(self, model: type[models.Model], rows: pd.DataFrame, start: float = 0) -> int:
        """Insert `rows`, whose columns are those of `model`, and return the count. A row that conflicts is skipped."""
        if self.dry_run:
            return len(rows)
        self.context.raise_row_errors()
        names = ", ".join(["project_id", "upload_id", *map(connection.ops.quote_name, rows.columns)])
        insert_sql, owner_ids = f"INSERT INTO {model._meta.db_table} ({names})", f"{self.project.pk}, {self.upload.pk}"
        types = {model_field.column: model_field.db_type(connection) or "" for model_field in model._meta.fields}
        row_count = 0
        # Long stories get smaller chunks, which bounds the time that a vote waits for the database.
        chunk_size = int(np.clip(_CHUNK_BYTES * len(rows) / (rows.memory_usage().sum() + 1), 1, CHUNK_SIZE))
        for offset in range(0, len(rows), chunk_size):
            if offset:
                self.progress(start + (1 - start) * offset / len(rows), f"Storing {self.upload.kind}")
                yield_to_writers()
            columns = [_to_database_values(column) for _, column in rows.iloc[offset : offset + chunk_size].items()]
            if connection.vendor == "postgresql":
                arrays = ", ".join(f"%s::{types[name].partition('(')[0]}[]" for name in rows.columns)
                statements = [(f"SELECT {owner_ids}, * FROM unnest({arrays})", [columns])]
            else:
                statements = _build_multirow_statements(owner_ids, columns)
            with self.lock.open_transaction(), connection.cursor() as cursor:
                for source, values in statements:
                    cursor.executemany(f"{insert_sql} {source} ON CONFLICT DO NOTHING", values)
                    row_count += cursor.rowcount
        return row_count


def _build_multirow_statements(owner_ids: str, columns: list[list[Any]]) -> list[tuple[str, list[list[Any]]]]:
    """Return multi-row statements, since SQLite reopens the table and each of its indexes for every statement."""
    cells, row = list(chain.from_iterable(zip(*columns, strict=True))), f"({owner_ids}{', %s' * len(columns)})"
    size = _ROWS_PER_STATEMENT * len(columns)
    by_length = groupby((cells[start : start + size] for start in range(0, len(cells), size)), len)
    return [("VALUES " + ", ".join([row] * (length // len(columns))), list(chunks)) for length, chunks in by_length]


def _to_database_values(column: "pd.Series[Any]") -> list[Any]:
    """Return the values of `column` as parameters for the database driver."""
    cells = pa.array(column, from_pandas=True)
    if pa.types.is_timestamp(cells.type):
        # Use Django's format, because SQLite compares timestamps as text.
        cells = pc.replace_substring(cells.cast(pa.timestamp("us")).cast(pa.string()), ".000000", "")
    return list(cells.to_pylist() if cells.null_count else cells.to_numpy(zero_copy_only=False).tolist())


@contextmanager
def commit_on_success(project: Project, lock: ImportLock, stagings: Collection[Staging]) -> Iterator[None]:
    """Make the rows of `stagings` visible after the block, and run their hooks. If it fails, delete the rows."""
    try:
        if Project.objects.values_list("stored_settings__labels", flat=True).get(pk=project.pk) != project.labels:
            name = lock.uploads[0].name
            raise ImportLockedError(f"{name}: the project's labels changed while it was being read. Import it again.")
        yield
        with lock.open_transaction():
            for staging in stagings:
                staging.upload.done, staging.upload.touched_at = True, timezone.now()
                staging.upload.save()
                if staging.story_id_range:
                    quotas.invalidate_quotas(project, *staging.story_id_range)
    except BaseException:
        # If the database itself failed, `delete_dead_imports` does this later.
        with suppress(DatabaseError):
            discard_uploads(Upload.objects.filter(pk__in=[upload.pk for upload in lock.uploads], done=False))
        raise
    try:
        for staging in stagings:
            for hook in staging.post_commit_hooks:
                hook()
    finally:
        lock.release_uploads()
    # Corrections are applied after the upload is marked as done, and a training may start in between.
    has_corrections = any(staging.upload.corrected and staging.post_commit_hooks for staging in stagings)
    finish_revision(project, affects_results=has_corrections)
