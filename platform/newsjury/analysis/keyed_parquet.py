"""Parquet artifacts that are sorted by a hash of their key, so that one voter's or story's rows are read alone."""

import zlib
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from newsjury.forecasting import artifacts
from newsjury.forecasting.models import Training
from newsjury_ensemble.arrays import Ints

_KEY_HASH_COLUMN = "place"


def _hash_key(key: str) -> int:
    return zlib.crc32(key.encode(errors="replace"))


def save_frame(training: Training, name: str, rows: pd.DataFrame, key_column: str, row_group_size: int) -> None:
    """Store `rows`, keyed by `key_column`, as the artifact `name` of `training`."""
    rows = rows[[key_column, *rows.columns.drop(key_column)]].astype({key_column: "str"})
    table = pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata()
    save_table(training, name, table, row_group_size)


def save_table(training: Training, name: str, rows: pa.Table, row_group_size: int) -> None:
    """Store `rows`, keyed by their first column, as the artifact `name` of `training`. The sort is stable."""
    keys = rows.column(0).combine_chunks().dictionary_encode()
    key_hashes = np.array([_hash_key(key) for key in keys.dictionary.to_pylist()], np.int64)[keys.indices.to_numpy()]
    order, file = np.argsort(key_hashes, kind="stable"), pa.BufferOutputStream()
    # `take` would join a column's chunks again for every group.
    rows = rows.append_column(_KEY_HASH_COLUMN, pa.array(key_hashes)).combine_chunks()
    with pq.ParquetWriter(file, rows.schema, compression="zstd", write_statistics=[_KEY_HASH_COLUMN]) as writer:
        for start in range(0, len(order), row_group_size):
            writer.write_table(rows.take(order[start : start + row_group_size]))
    artifacts.save_file(training, f"{name}.parquet", file.getvalue().to_pybytes())


@lru_cache(maxsize=32)
def _load_index(path: str) -> tuple[pq.FileMetaData, Ints]:
    """Return the footer of `path`, and each row group's key hash range. Artifacts are immutable, so this is cached."""
    with artifacts.open_checked_file(path) as file:
        footer = pq.read_metadata(file)
    row_groups = map(footer.row_group, range(footer.num_row_groups))
    statistics = [row_group.column(footer.num_columns - 1).statistics for row_group in row_groups]
    return footer, np.array([(bounds.min, bounds.max) for bounds in statistics], np.int64).reshape(-1, 2)


def read_rows(training: Training, name: str, key: str) -> pa.Table:
    """Return the rows with `key` from the artifact `name` of `training`."""
    path, key_hash = training.get_path(f"{name}.parquet"), _hash_key(key)
    footer, hash_ranges = _load_index(path)
    groups = np.flatnonzero((hash_ranges[:, 0] <= key_hash) & (key_hash <= hash_ranges[:, 1])).tolist()
    with artifacts.open_checked_file(path) as file:
        # Single-threaded: database storage would open a connection for each of Arrow's threads.
        rows = pq.ParquetFile(file, metadata=footer, pre_buffer=False).read_row_groups(groups, use_threads=False)
    return rows.filter(pc.equal(rows.column(0), key)).drop_columns(_KEY_HASH_COLUMN)
