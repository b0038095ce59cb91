"""Read and write Parquet."""

import io
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from newsjury_ensemble.tables import limits
from newsjury_ensemble.tables.base import RawTable, ReadContext, deduplicate_header
from newsjury_ensemble.tables.cells import cells_from_arrow, to_typed_cells
from newsjury_ensemble.tables.formats.compression import check_size
from newsjury_ensemble.tables.formats.grid import select_columns


def read_parquet(context: ReadContext, data: bytes) -> RawTable:
    """Read the Parquet file `data` in batches, within the size limit."""
    import pyarrow.parquet

    context.unit = "row"
    batches, size = [], 0
    try:
        file = pyarrow.parquet.ParquetFile(pa.py_buffer(data))
        header = deduplicate_header([_get_heading(field) for field in file.schema_arrow])
        fields = dict(zip(header, file.schema_arrow, strict=True))
        selected = {heading: fields[heading] for heading in select_columns(context, list(fields))}
        # Each cell takes at least eight bytes, regardless of compression.
        check_size(context, file.metadata.num_rows * len(selected) * 8, limits.MAX_UNPACKED_BYTES, "the unpacked file")
        for batch in file.iter_batches(2048, columns=[field.name for field in selected.values()], use_threads=False):
            batch.validate(full=True)
            batches.append(batch)
            check_size(context, size := size + batch.nbytes, limits.MAX_UNPACKED_BYTES, "the unpacked file")
        columns = {
            heading: cells_from_arrow(pa.chunked_array([batch[field.name] for batch in batches], field.type))
            for heading, field in selected.items()
        }
    except (pa.ArrowException, OSError, KeyError) as error:
        raise context.create_error(f"the Parquet file is damaged or cut short ({error}).") from None
    return RawTable(context, list(fields), columns, np.arange(1, file.metadata.num_rows + 1))


def _get_heading(field: pa.Field) -> str:
    """Undo pandas' encoding of an unnamed index and of yfinance's two column levels."""
    if field.name.startswith("__index_level_"):
        return "timestamp" if pa.types.is_timestamp(field.type) else ""
    return re.sub(r"^\('(.*)', '(.+)'\)$", r"\1|\2", field.name)


def write_parquet(frames: Iterable[pd.DataFrame]) -> Iterator[bytes]:
    """Yield the bytes of one Parquet file, with a row group for each of `frames`."""
    import pyarrow.parquet

    sink, writer = _StreamingBuffer(), None
    for frame in frames:
        table = pa.table({str(name): to_typed_cells(column) for name, column in frame.items()})
        writer = writer or pyarrow.parquet.ParquetWriter(sink, table.schema, compression="zstd")
        writer.write_table(table.cast(writer.schema))
        yield sink.pop_bytes()
    if writer:
        writer.close()
        yield sink.pop_bytes()


class _StreamingBuffer(io.BytesIO):
    """A buffer that is emptied after each write. Arrow tracks the file position itself."""

    def pop_bytes(self) -> bytes:
        data = self.getvalue()
        self.seek(0)
        self.truncate()
        return data
