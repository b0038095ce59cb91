"""Store a prices table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from newsjury_annotation import price_blocks
from newsjury_annotation.db import yield_to_writers
from newsjury_annotation.imports import price_scales
from newsjury_annotation.imports.matching import MAX_LOOKUP_KEYS
from newsjury_annotation.imports.staging import CHUNK_SIZE, Staging
from newsjury_annotation.imports.time_zones import check_stored_zones
from newsjury_annotation.models import PriceBlock
from newsjury_annotation.price_blocks import BarArray
from newsjury_annotation.services.price_revisions import MAX_OFFSET, find_mistimed_bars, remove_bars
from newsjury_ensemble.durations import format_duration
from newsjury_ensemble.market.symbols import get_case_variants, match_symbols

MAX_BLOCKS_PER_TRANSACTION = 500
_SERIES_KEY = ["symbol", "series"]


def store_prices(staging: Staging, table: pd.DataFrame) -> None:
    """Store `table`. Small blocks share a transaction, since a push may hold one bar each for hundreds of symbols."""
    if len(table):
        check_stored_zones(staging)
        table = _use_stored_spellings(staging, table)
    buffer: list[PriceBlock] = []

    def flush_buffer() -> None:
        if not staging.dry_run:
            with staging.lock.open_transaction():
                PriceBlock.objects.bulk_create(buffer)
        buffer.clear()

    for block in _iter_new_blocks(staging, table) if len(table) else ():
        buffer.append(block)
        if len(buffer) >= MAX_BLOCKS_PER_TRANSACTION or sum(buffered.count for buffered in buffer) > CHUNK_SIZE:
            flush_buffer()
            yield_to_writers()
    flush_buffer()
    staging.add_pending("prices", table)


def _use_stored_spellings(staging: Staging, table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with each symbol in its stored letter case, so that `aapl` continues the series of `AAPL`."""
    symbols = set(table["symbol"].unique())
    variants = {variant for symbol in symbols for variant in get_case_variants(symbol)} - symbols
    blocks = PriceBlock.objects.for_project(staging.project).values_list("symbol", flat=True).distinct()
    stored = set(blocks.filter(symbol__in=variants) if len(variants) <= MAX_LOOKUP_KEYS else blocks) - symbols
    spellings = {
        symbol: spelling
        for symbol, spelling in match_symbols(symbols, stored).items()
        if not blocks.filter(symbol=symbol).exists()
    }
    return table.assign(symbol=table["symbol"].replace(spellings)) if spellings else table


def _iter_new_blocks(staging: Staging, table: pd.DataFrame) -> Iterator[PriceBlock]:
    """Yield blocks with the bars of `table` that are new or correct a stored bar, and count them in the upload."""
    upload, times = staging.upload, table["timestamp"]
    series_indices = table.groupby(_SERIES_KEY, observed=True).indices
    margin = price_scales.NEIGHBOUR_WINDOW if table["adj_close"].notna().any() else MAX_OFFSET
    since, until = times.min() - margin, times.max() + margin
    nearby_blocks = PriceBlock.objects.filter(project=staging.project, last__gte=since, first__lte=until)
    if len(series_indices) <= MAX_LOOKUP_KEYS:
        nearby_blocks = nearby_blocks.filter(symbol__in=list(table["symbol"].unique()))
    overlapping = set(nearby_blocks.values_list("symbol", "series").distinct())
    columns = table[["timestamp", "close", "adj_close", "open"]]
    pending = [(rows, rows.groupby(_SERIES_KEY, observed=True).indices) for rows in staging.get_pending("prices")]
    for index, (key, rows) in enumerate(series_indices.items()):
        assert isinstance(key, tuple)
        symbol, series = key
        bars = price_blocks.pack_bars(columns.iloc[rows])
        stored = bars[:0]
        pending_bars = [price_blocks.pack_bars(rows.iloc[indices[key]]) for rows, indices in pending if key in indices]
        if (key in overlapping or pending_bars) and _replace_mistimed_bars(staging, symbol, series, bars, pending_bars):
            yield from price_blocks.build_blocks(upload, symbol, series, bars)
            continue
        if key in overlapping:
            stored = price_scales.load_bars(staging, symbol, series, *price_blocks.get_time_range(bars))
            if len(rescaled := price_scales.rescale_stored_bars(staging, symbol, series, bars, stored)):
                yield from price_blocks.build_blocks(upload, symbol, series, rescaled)
            elif series == "daily":
                price_scales.mask_unconfirmed_edges(staging, symbol, bars, stored)
        if pending_bars:
            stored = price_blocks.merge_bars([stored, *pending_bars])
        new_indices, stored_indices = price_blocks.find_common_times(bars, stored)
        new, old = bars[new_indices], stored[stored_indices]
        equal = (has_same_close := new["close"] == old["close"]).copy()
        for name in ("adj_close", "open"):
            # A missing value does not conflict with a stored one, which is kept unless the close has changed.
            equal &= np.isnan(new[name]) | (new[name] == old[name])
            bars[name][new_indices] = np.where(has_same_close & np.isnan(new[name]), old[name], new[name])
        upload.added += len(bars) - len(new_indices)
        upload.corrected += int((~equal).sum())
        upload.known += int(equal.sum())
        yield from price_blocks.build_blocks(upload, symbol, series, np.delete(bars, new_indices[equal]))
        staging.report_progress(index / len(series_indices), "Storing prices")


def _replace_mistimed_bars(
    staging: Staging, symbol: str, series: str, bars: BarArray, pending_bars: list[BarArray]
) -> bool:
    """Return whether `bars` replace stored copies of themselves at other times. Without `replace`, raise an error."""
    upload = staging.upload
    if (staging.arriving or upload.from_feed) and not staging.replace:
        return False
    if not (matches := find_mistimed_bars(staging.project, symbol, series, bars, pending_bars)):
        return False
    offset, mistimed_count = matches[0].offset, sum(len(match.times) for match in matches)
    shift = f"{format_duration(abs(offset))} {'later' if offset.total_seconds() > 0 else 'earlier'}"
    if not staging.replace:
        raise staging.context.create_error(
            f"the project has {mistimed_count:,} of these prices of {symbol} stamped {shift}, so one of the two "
            "imports has a wrong time zone or bar end. If this file is right, set --replace.",
            "replace",
        )
    upload.corrected += min(mistimed_count, len(bars))
    upload.added += max(len(bars) - mistimed_count, 0)
    staging.context.add_note(f"The file replaces stored prices that were stamped {shift}.")
    staging.on_commit(remove_bars, matches, upload)
    return True
