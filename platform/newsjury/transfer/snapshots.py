"""Immutable Parquet copies of the tables that API clients are paginating."""

import tempfile
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import accumulate
from typing import TYPE_CHECKING

from django.core.files import File
from django.core.files.storage import default_storage

from newsjury.core.storage import list_directory
from newsjury_annotation.models import Member

if TYPE_CHECKING:
    import pandas as pd

STORAGE_PREFIX = "snapshots"
RETENTION_PERIOD = timedelta(hours=1)
MAX_SNAPSHOTS_PER_MEMBER = 4


def _get_snapshot_path(member: Member, key: str) -> str:
    return f"{STORAGE_PREFIX}/{member.pk}-{key}"


def _get_modified_times(prefix: str) -> dict[str, datetime]:
    modified_times = {}
    for path in list_directory(STORAGE_PREFIX)[1]:
        with suppress(FileNotFoundError):
            if path.startswith(prefix):
                modified_times[path] = default_storage.get_modified_time(path)
    return modified_times


def save_snapshot(member: Member, key: str, frames: Iterable["pd.DataFrame"]) -> None:
    """Store `frames` under `key`, and delete the oldest snapshots of `member` that exceed the limit."""
    from newsjury_ensemble.tables import write

    modified_times = _get_modified_times(_get_snapshot_path(member, ""))
    for path in sorted(modified_times, key=modified_times.__getitem__, reverse=True)[MAX_SNAPSHOTS_PER_MEMBER - 1 :]:
        default_storage.delete(path)
    with tempfile.TemporaryFile() as file:
        file.writelines(write(frames, "parquet"))
        default_storage.save(_get_snapshot_path(member, key), File(file))


def read_snapshot(member: Member, key: str, start: int, row_count: int) -> "pd.DataFrame | None":
    """Return `row_count` rows from `start`, reading only their row groups, or None if the snapshot does not exist."""
    import pandas as pd
    import pyarrow.parquet as pq

    if not default_storage.exists(_get_snapshot_path(member, key)):
        return None
    with default_storage.open(_get_snapshot_path(member, key)) as source:
        # On Arrow's own threads, each read of a file in PostgreSQL would open a connection and never close it.
        file = pq.ParquetFile(source, pre_buffer=False)
        offsets = [0, *accumulate(file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))]
        first_group = bisect_right(offsets, start) - 1
        groups = [group for group in range(first_group, file.num_row_groups) if offsets[group] < start + row_count]
        table = file.read_row_groups(groups, use_threads=False).slice(start - offsets[first_group], row_count)
    rows: pd.DataFrame = table.to_pandas(types_mapper=pd.ArrowDtype)
    return rows


def delete_expired_snapshots(now: datetime) -> None:
    """Delete the snapshots that are older than `RETENTION_PERIOD` at `now`."""
    for path, saved_at in _get_modified_times("").items():
        if saved_at < now - RETENTION_PERIOD:
            default_storage.delete(path)
