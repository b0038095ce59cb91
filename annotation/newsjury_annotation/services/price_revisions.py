"""Find, remove and restore stored bars that are copies of a file's bars at other times."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import timedelta
from typing import NamedTuple

import numpy as np
from django.db import transaction

from newsjury_annotation.db import Heartbeat, yield_to_writers
from newsjury_annotation.models import PriceBlock, Project, ReplacedBars, Upload
from newsjury_annotation.price_blocks import BarArray, decode_bars, encode_bars, get_time_range, merge_bars, read_block
from newsjury_ensemble.arrays import Flags, Ints, duration_to_micros

MAX_OFFSET = timedelta(hours=22)
"""Under the 23 hours between two daily bars across a change to daylight saving time."""
PROBE_COUNT = 32
MAX_OFFSET_COUNT = 3
"""A wrong zone gives one offset in summer, one in winter, and a third while only one zone has changed its clocks."""
MIN_MATCH_FRACTION = 0.9
MIN_DISTINCT_CLOSES = 8


class MistimedBars(NamedTuple):
    """The bars of one earlier import that equal a file's bars except for their times."""

    offset: timedelta
    """The most frequent stored time minus the file's time."""
    times: Ints
    block_ids: list[int]


def find_mistimed_bars(
    project: Project, symbol: str, series: str, bars: BarArray, pending_bars: Iterable[BarArray] = ()
) -> list[MistimedBars]:
    """Compare `bars`, in time order, with each earlier import of the same symbol and series, stored or pending."""
    first, last = get_time_range(bars)
    # A live project has a block for every pushed bar, and a single bar shows no offset.
    blocks = PriceBlock.objects.for_project(project).filter(symbol=symbol, series=series, count__gt=1)
    blocks_by_upload = defaultdict(list)
    for block in blocks.filter(last__gte=first - MAX_OFFSET, first__lte=last + MAX_OFFSET).order_by("first"):
        blocks_by_upload[block.upload_id].append(block)
    matches = []
    sources = [(merge_bars([read_block(block) for block in group]), group) for group in blocks_by_upload.values()]
    sources += [(pending, []) for pending in pending_bars]
    for stored, source_blocks in sources:
        if offsets := _find_offsets(stored, bars):
            is_copy = np.any([np.isin(stored["time"] - offset, bars["time"]) for offset in offsets], axis=0)
            block_ids = [block.pk for block in source_blocks]
            matches.append(MistimedBars(timedelta(microseconds=offsets[0]), stored["time"][is_copy], block_ids))
    return matches


def _match_closes(stored: BarArray, bars: BarArray, offset: int) -> Flags:
    """Mark each stored bar whose close is that of the bar `offset` microseconds earlier in `bars`."""
    index = np.searchsorted(bars["time"], stored["time"] - offset).clip(max=len(bars) - 1)
    return np.asarray((bars["time"][index] == stored["time"] - offset) & (bars["close"][index] == stored["close"]))


def _find_offsets(stored: BarArray, bars: BarArray) -> list[int]:
    """Return the non-zero offsets, in microseconds, that map `bars` onto `stored`, or none if it is no copy."""
    max_offset = duration_to_micros(MAX_OFFSET)
    nearby = stored[
        (stored["time"] >= bars["time"][0] - max_offset) & (stored["time"] <= bars["time"][-1] + max_offset)
    ]
    candidates: Counter[int] = Counter()
    for probe in nearby[:: len(nearby) // PROBE_COUNT + 1]:
        start, end = np.searchsorted(bars["time"], [probe["time"] - max_offset, probe["time"] + max_offset + 1])
        window = bars[start:end]
        candidates.update((probe["time"] - window["time"][window["close"] == probe["close"]]).tolist())
    offsets: list[int] = []
    is_matched = np.zeros(len(stored), dtype=bool)
    for offset, _ in candidates.most_common(4 * MAX_OFFSET_COUNT):
        matches = _match_closes(stored, bars, offset)
        # A chance offset mostly matches bars that a true offset has matched already.
        if len(offsets) < MAX_OFFSET_COUNT and (matches & ~is_matched).sum() > MIN_MATCH_FRACTION * matches.sum():
            offsets.append(offset)
            is_matched |= matches
    if not offsets or not offsets[0]:
        return []
    shifted_times = stored["time"] - offsets[0]
    overlap_count = ((shifted_times >= bars["time"][0]) & (shifted_times <= bars["time"][-1])).sum()
    distinct_count = len(np.unique(stored["close"][is_matched]))
    is_whole_copy = distinct_count > 1 and is_matched.sum() == len(bars) == len(stored)
    is_copy = is_matched.sum() >= MIN_MATCH_FRACTION * overlap_count and distinct_count >= MIN_DISTINCT_CLOSES
    if not (is_whole_copy or is_copy) or _match_closes(stored, bars, 0).sum() >= is_matched.sum():
        return []
    return [offset for offset in offsets if offset]


def remove_bars(matches: Iterable[MistimedBars], upload: Upload) -> None:
    """Move the bars of `matches` to `ReplacedBars` rows of `upload`. A bar that they had overwritten applies again."""
    for match in matches:
        for block in PriceBlock.objects.filter(pk__in=match.block_ids).iterator(20):
            bars = read_block(block)
            if (is_removed := np.isin(bars["time"], match.times)).any():
                with transaction.atomic():
                    content = encode_bars(bars[is_removed], block.has_opens)
                    ReplacedBars.objects.create(upload=upload, block=block, bars=content)
                    _save_bars(block, bars[~is_removed])
                yield_to_writers()


def restore_bars(upload: Upload, heartbeat: Heartbeat) -> None:
    """Put the bars that `upload` removed back into their blocks."""
    for replaced_id in list(ReplacedBars.objects.filter(upload=upload).values_list("pk", flat=True)):
        with transaction.atomic():
            replaced = ReplacedBars.objects.select_related("block").get(pk=replaced_id)
            bars = np.concatenate([read_block(replaced.block), decode_bars(replaced.bars, replaced.block.has_opens)])
            _save_bars(replaced.block, bars[np.argsort(bars["time"], kind="stable")])
            replaced.delete()
        heartbeat()
        yield_to_writers()


def _save_bars(block: PriceBlock, bars: BarArray) -> None:
    """`first` and `last` stay as they are, so they still bound the bars after `restore_bars`."""
    PriceBlock.objects.filter(pk=block.pk).update(bars=encode_bars(bars, block.has_opens), count=len(bars))
