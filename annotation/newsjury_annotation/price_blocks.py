"""Binary encoding of price bars in `PriceBlock` rows."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from newsjury_annotation.models import PriceBlock, Project, Upload
from newsjury_ensemble.arrays import Ints, from_micros, to_micros
from newsjury_ensemble.market.symbols import get_case_variants

_CLOSE_FIELDS = [("time", "<i8"), ("close", "<f8"), ("adj_close", "<f8")]
BAR_DTYPE = np.dtype([*_CLOSE_FIELDS, ("open", "<f8")])
STORED_DTYPES = {False: np.dtype(_CLOSE_FIELDS), True: BAR_DTYPE}
"""A block's record type, by its `has_opens`. Intraday bars, and all that were stored before 0.4.0, have no open."""
BLOCK_SIZE = 50_000
BarArray = NDArray[np.void]


def pack_bars(prices: pd.DataFrame) -> BarArray:
    """Return `prices`, the rows of one symbol and series, as a structured array in time order."""
    bars = np.empty(len(prices), BAR_DTYPE)
    bars["time"] = to_micros(prices["timestamp"])
    bars["close"], bars["adj_close"] = prices["close"], prices["adj_close"]
    bars["open"] = prices.get("open", np.nan)
    return bars[np.argsort(bars["time"], kind="stable")]


def decode_bars(content: bytes | memoryview, has_opens: bool, window: Ints | None = None) -> BarArray:
    """Return the bars in `content`, a block that `has_opens` or not, with `window[0] <= time < window[1]`."""
    stored = np.frombuffer(content, STORED_DTYPES[has_opens])
    stored = stored if window is None else stored[slice(*np.searchsorted(stored["time"], window))]
    if has_opens:
        return stored
    bars = np.empty(len(stored), BAR_DTYPE)
    bars[list(STORED_DTYPES[False].names or ())], bars["open"] = stored, np.nan
    return bars


def encode_bars(bars: BarArray, has_opens: bool) -> bytes:
    """Return `bars` as the content of a block that `has_opens` or not."""
    dtype = STORED_DTYPES[has_opens]
    return bars[list(dtype.names or ())].astype(dtype).tobytes()


def read_block(block: PriceBlock) -> BarArray:
    """Return the bars of `block`, which may be a read-only view."""
    return decode_bars(block.bars, block.has_opens)


def merge_bars(arrays: list[BarArray]) -> BarArray:
    """Return the bars of `arrays` in time order. Of two with equal times, the one in the later array wins."""
    bars = (arrays[0] if len(arrays) == 1 else np.concatenate(arrays))[::-1]
    return bars[np.unique(bars["time"], return_index=True)[1]]


def get_time_range(bars: BarArray) -> tuple[datetime, datetime]:
    """Return the times of the first and last of `bars`."""
    first, last = from_micros(bars["time"][[0, -1]].copy()).to_pydatetime()
    return first, last


def find_common_times(first: BarArray, second: BarArray) -> tuple[Ints, Ints]:
    """Return the indices in `first` and in `second` of the times that both have."""
    return np.intersect1d(first["time"], second["time"], assume_unique=True, return_indices=True)[1:]


def build_blocks(upload: Upload, symbol: str, series: str, bars: BarArray) -> Iterator[PriceBlock]:
    """Yield unsaved blocks of `upload` that hold `bars`, at most `BLOCK_SIZE` in each."""
    for start in range(0, len(bars), BLOCK_SIZE):
        chunk = bars[start : start + BLOCK_SIZE]
        first, last = get_time_range(chunk)
        has_opens = not np.isnan(chunk["open"]).all()
        content = {"first": first, "last": last, "count": len(chunk), "has_opens": has_opens}
        content["bars"] = encode_bars(chunk, has_opens)
        yield PriceBlock(project_id=upload.project_id, upload=upload, symbol=symbol, series=series, **content)


def iter_stored_series(
    project: Project, symbols: list[str] | None = None, since: datetime | None = None, until: datetime | None = None
) -> Iterator[tuple[str, str, BarArray]]:
    """Yield the symbol, series and time-ordered bars of each stored series. For equal times, the later import wins.

    `symbols` match in any usual letter case, and each series is yielded under its stored spelling.
    """
    blocks = PriceBlock.objects.for_project(project)
    if symbols is not None:
        blocks = blocks.filter(symbol__in={variant for symbol in symbols for variant in get_case_variants(symbol)})
    if since:
        blocks = blocks.filter(last__gte=since)
    if until:
        blocks = blocks.filter(first__lte=until)
    window = since and since.astimezone(UTC), until and until.astimezone(UTC)
    for symbol, series in sorted(blocks.values_list("symbol", "series").distinct()):
        rows = blocks.filter(symbol=symbol, series=series).order_by("id").values_list("bars", "has_opens")
        runs = groupby(rows, key=lambda row: row[1])
        bars = merge_bars([decode_bars(b"".join(row[0] for row in run), has_opens) for has_opens, run in runs])
        yield symbol, series, bars[from_micros(bars["time"].copy()).slice_indexer(*window)]


def unpack_bars(symbol: str, series: str, bars: BarArray) -> pd.DataFrame:
    """Return `bars` as rows of the prices table."""
    columns = {"timestamp": from_micros(bars["time"].copy()), "close": bars["close"], "adj_close": bars["adj_close"]}
    return pd.DataFrame({"symbol": symbol, **columns, "series": series, "open": bars["open"]})
