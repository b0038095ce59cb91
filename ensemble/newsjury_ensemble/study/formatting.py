"""Formatting for sections: numbers and lists in sentences, tables, and the axis of stories."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NotRequired, TypedDict
from urllib.parse import quote

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from newsjury_ensemble import tables
from newsjury_ensemble.arrays import Ints

MAX_DISPLAY_ROWS = 60
MAX_DOWNLOAD_ROWS = 5000
_HEADINGS = {name: name.upper() for name in ("mcc", "auc", "ic", "tf", "df", "idf", "rmse", "f1")}
_HEADINGS |= {"mcc_low": "MCC from", "mcc_high": "MCC to", "ic_low": "IC from", "ic_high": "IC to"}
_HEADINGS |= {"return_low": "return from", "return_high": "return to", "sharpe": "Sharpe ratio"}
_HEADINGS |= {"break_even_cost": "break-even cost"}
_HEADINGS |= {"brier": "Brier", "brier_skill": "Brier skill", "brier_skill_shared": "Brier skill shared"}
_HEADINGS |= {"n": "stories", "p_value": "p", "p_adjusted": "p, corrected", "tf_idf": "TF-IDF"}


def truncate_text(text: str, max_length: int = 300) -> str:
    """Return `text` cut to `max_length` characters, ending in an ellipsis if cut."""
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Return `count` followed by `singular` or `plural`, which defaults to `singular` plus "s"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def format_stories(count: int) -> str:
    """Return `count` followed by "story" or "stories"."""
    return format_count(count, "story", "stories")


def format_list(names: Iterable[object], max_count: int = 4) -> str:
    """Return `names` joined as "a, b and c", with those beyond `max_count` as "N more"."""
    words: Sequence[str] = [truncate_text(str(name), 60) for name in names]
    if len(words) > max_count:
        words = [*words[: max_count - 1], f"{len(words) - max_count + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def format_ci(value: float, low: float, high: float) -> str:
    """Return `value` with its 95% interval from `low` to `high`, unless `low` is NaN."""
    return f"{value:z.2f}" if math.isnan(low) else f"{value:z.2f} (95% interval {low:z.2f} to {high:z.2f})"


Columns = Mapping[str, Any]
"""Arrays or lists of one length, by name. Times in an array are in UTC. Pages rendered per request use these, since
DataFrame overhead would dominate their latency."""
TableData = pd.DataFrame | Columns


class Table(TypedDict):
    """A section's table: its first rows formatted for display, and its CSV download."""

    caption: str
    columns: list[str]
    headings: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    """The displayed rows, formatted."""
    total: int
    kept: int
    """How many rows the download has."""
    csv: NotRequired[str]
    address: NotRequired[str]
    """The download URL, if `csv` is not embedded."""
    folded: bool


def build_table(
    caption: str, data: TableData, display: TableData | None = None, *, folded: bool = False, url_prefix: str = ""
) -> Table:
    """Return a table that displays `display`, or else the first rows of `data`.

    It embeds `data` as CSV, unless that downloads from `url_prefix` plus `caption`. `folded` collapses it.
    """
    head: TableData
    if isinstance(data, pd.DataFrame):
        total, head = len(data), data.head(MAX_DISPLAY_ROWS)
    else:
        total, head = len(next(iter(data.values()))), select_rows(data, slice(MAX_DISPLAY_ROWS))
    display = head if display is None else display
    names = [str(name) for name in display]
    columns = [_format_column(str(name), values) for name, values in display.items()]
    table: Table = {
        "caption": caption,
        "columns": names,
        "headings": [_HEADINGS.get(name, name.replace("_", " ").replace("mcc", "MCC")) for name in names],
        "numeric": [numeric for _, numeric in columns],
        "rows": list(map(list, zip(*(cells for cells, _ in columns), strict=True))),
        "total": total,
        "kept": min(total, MAX_DOWNLOAD_ROWS),
        "folded": folded,
    }
    if url_prefix:
        table["address"] = url_prefix + quote(caption)
    else:
        table["csv"] = b"".join(tables.write([pd.DataFrame(data).head(MAX_DOWNLOAD_ROWS)])).decode()
    return table


def select_rows(columns: Columns, rows: Any) -> dict[str, Any]:
    """Return `columns` with each array indexed by `rows`."""
    return {name: values[rows] for name, values in columns.items()}


def _format_column(column: str, values: Any) -> tuple[list[str], bool]:
    """Return the formatted `values`, and whether they are numbers."""
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        times = np.datetime_as_string(values, "m").tolist()
        return ["" if time == "NaT" else f"{time[:10]} {time[11:]} UTC" for time in times], False
    values = values if isinstance(values, list) else values.tolist()
    value_types = set(map(type, values)) - {type(None), type(pd.NA)}
    if not value_types or not all(cls is not bool and issubclass(cls, int | float) for cls in value_types):
        return [_format_text(value) for value in values], False
    format_spec = "," if value_types == {int} else _get_format_spec(column)
    cells = [format(value, format_spec) if type(value) in value_types and value == value else "" for value in values]
    if column in ("p_value", "p_adjusted"):
        cells = ["<0.001" if cell and value < 0.001 else cell for cell, value in zip(cells, values, strict=True)]
    return cells, True


def _get_format_spec(column: str) -> str:
    if column in ("coverage", "turnover", "drawdown", "total_return") or column.endswith("share"):
        return ".1%"
    if column.endswith("seconds") or column == "break_even_cost":
        return "z,.1f"
    return "z.5f" if column.startswith(("return", "tf", "gain")) else "z,.3f"


def _format_text(value: Any) -> str:
    if isinstance(value, str):
        return truncate_text(value)
    if pd.isna(value):
        return ""
    return f"{value:%Y-%m-%d %H:%M %Z}".strip() if isinstance(value, datetime) else truncate_text(str(value))


def to_utc_array(times: "pd.Series[pd.Timestamp]") -> NDArray[np.datetime64]:
    """Return `times` as a NumPy array in UTC."""
    return times.to_numpy("datetime64[us]")


def get_story_axis(positions: Ints, times: NDArray[np.datetime64]) -> tuple[NDArray[Any], str]:
    """Return x values and an axis title: `times` if enough of them are distinct, else `positions` from 1."""
    if np.isnat(times).any() or len(set(times.view(np.int64).tolist())) < max(len(times) / 20, 2):
        return positions + 1, "Story, in order"
    return times, "Decision time (UTC)"
