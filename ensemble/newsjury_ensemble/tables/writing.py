"""Write tables as a stream of bytes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import pandas as pd

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.tables.formats.delimited import write_csv
from newsjury_ensemble.tables.formats.parquet import write_parquet
from newsjury_ensemble.tables.formats.records import write_json_lines
from newsjury_ensemble.tables.formats.workbooks import write_workbook

_CHUNK_SIZE = 50_000


@dataclass(frozen=True)
class Format:
    """An export format: its media type and its writer."""

    media_type: str
    write: Callable[[Iterable[pd.DataFrame]], Iterator[bytes]]


FORMATS = {
    "csv": Format("text/csv; charset=utf-8", write_csv),
    "jsonl": Format("application/x-ndjson", write_json_lines),
    "parquet": Format("application/vnd.apache.parquet", write_parquet),
    "xlsx": Format("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", write_workbook),
}
"""By file extension."""


def write(frames: Iterable[pd.DataFrame], format: str = "csv") -> Iterator[bytes]:
    """Yield the bytes of one file in `format` (a key of `FORMATS`) from `frames`.

    All frames share the first one's columns. An empty frame gives only the header.
    """
    if format not in FORMATS:
        raise InputError(f"{format!r} is not a format. Use one of: {', '.join(FORMATS)}.")
    return FORMATS[format].write(_iter_chunks(frames))


def to_crowd_kit(votes: pd.DataFrame) -> pd.DataFrame:
    """Return the label votes in `votes` as crowd-kit's `task, worker, label`, which cannot hold probabilities."""
    labelled = votes.loc[votes["label"] != "", ["story", "voter", "label"]]
    return labelled.rename(columns={"story": "task", "voter": "worker"})


def _iter_chunks(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    columns = None
    for frame in frames:
        columns = frame.columns if columns is None else columns
        if extra := [name for name in frame.columns if name not in columns]:
            raise ValueError(f"A later frame has columns that the first one lacks: {extra}")
        frame = frame.reindex(columns=columns)
        for start in range(0, max(len(frame), 1), _CHUNK_SIZE):
            yield frame.iloc[start : start + _CHUNK_SIZE]
