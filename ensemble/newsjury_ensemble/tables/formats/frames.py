"""Read a pandas frame."""

import numpy as np
import pandas as pd
import pyarrow as pa

from newsjury_ensemble.tables.arrow import Cells
from newsjury_ensemble.tables.base import RawTable, ReadContext, deduplicate_header
from newsjury_ensemble.tables.cells import cells_from_arrow, cells_from_values


def read_frame(context: ReadContext, frame: pd.DataFrame) -> RawTable:
    """Convert `frame` to a raw table. Named index levels and a datetime index become columns."""
    if isinstance(frame.columns, pd.MultiIndex):
        # yfinance gives one level for the field and one for the ticker, in either order.
        field_level = next((level for level, names in enumerate(frame.columns.levels) if "Close" in names), None)
        if field_level is None or frame.columns.nlevels != 2:
            raise context.create_error("the columns have several levels. Flatten them to one.")
        names = [f"{name[field_level]}|{name[1 - field_level]}".rstrip("|") for name in frame.columns]
        frame = frame.set_axis(names, axis="columns")
    pairs = [(str(name), column) for name, column in frame.items()]
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        name = name or ("timestamp" if isinstance(values, pd.DatetimeIndex) else None)
        if name is not None and name not in frame.columns:
            pairs.append((str(name), pd.Series(values)))
    header = deduplicate_header([name for name, _ in pairs])
    columns = {heading: _convert_column(column) for heading, (_, column) in zip(header, pairs, strict=True)}
    if "line" in columns and "story_column" in frame.attrs and not columns["line"].null_count:
        # A previously validated table: its file's settings must not be applied twice.
        context.settings = context.settings.model_copy(update={"columns": (), "label_map": (), "stamped": None})
        context.unit = frame.attrs["unit"]
        context.notes.extend(frame.attrs["notes"])
        context.is_reread = True
        return RawTable(context, header, columns, columns["line"].to_numpy())
    context.unit = "row"
    return RawTable(context, header, columns, np.arange(1, len(frame) + 1))


def _convert_column(column: pd.Series) -> Cells:
    if column.dtype == object or isinstance(column.dtype, pd.PeriodDtype | pd.SparseDtype):
        return cells_from_values(None if value is pd.NA else value for value in column)
    return cells_from_arrow(pa.array(column, from_pandas=True))
