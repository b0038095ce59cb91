"""Conversion of DataFrames to dicts."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def to_records(table: "pd.DataFrame") -> list[dict[Any, Any]]:
    """Return the rows of `table` as dicts, with None for missing values, which a template would print as NaN."""
    return table.astype(object).where(table.notna(), None).to_dict("records")
