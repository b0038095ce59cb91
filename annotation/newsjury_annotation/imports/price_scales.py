"""Keep a symbol's stored prices on one scale, though each download is adjusted as of its own date."""

from datetime import datetime, timedelta

import numpy as np

from newsjury_annotation import price_blocks
from newsjury_annotation.imports.staging import Staging
from newsjury_annotation.price_blocks import BarArray
from newsjury_ensemble.arrays import Floats
from newsjury_ensemble.market.jumps import MIN_UNCONFIRMABLE_RATIO, find_scale_factors, is_split_ratio

NEIGHBOUR_WINDOW = timedelta(days=14)


def rescale_stored_bars(staging: Staging, symbol: str, series: str, bars: BarArray, overlap: BarArray) -> BarArray:
    """Return the stored bars that are not among `bars`, on the scale of `bars`, or none if the scales are equal.

    `overlap` holds the stored bars in the time range of `bars`.
    """
    # Loading the whole series is slow in a live project, and most differences are corrections.
    if (_find_factors(bars, overlap) == 1).all():
        return overlap[:0]
    stored = load_bars(staging, symbol, series)
    others = stored[~np.isin(stored["time"], bars["time"])]
    factors = _find_factors(bars, stored)[(others["time"] > bars["time"][-1]).astype(int)]
    others["close"] *= factors[:, 0]
    others["open"] *= factors[:, 0]
    others["adj_close"] *= factors[:, 1]
    rescaled: BarArray = others[(factors != 1).any(axis=1)]
    if len(rescaled):
        staging.context.add_note(
            f"The file's prices of {symbol} are {factors[factors != 1][-1]:.6g} times the stored ones, as after a "
            f"split or dividend. Stored bars rescaled to match: {len(rescaled):,}."
        )
    return rescaled


def _find_factors(bars: BarArray, stored: BarArray) -> Floats:
    """Return the factors for stored bars before and after `bars` (rows), for closes and adjusted closes (columns)."""
    new_indices, stored_indices = price_blocks.find_common_times(bars, stored)
    if not len(new_indices):
        return np.ones((2, 2))
    padded_closes = np.concatenate([[np.nan], stored["close"], [np.nan]])
    factors = []
    for step in (1, -1):
        new, old = bars[new_indices[::step]], stored[stored_indices[::step]]
        new_closes, old_closes = (new["close"], new["adj_close"]), (old["close"], old["adj_close"])
        neighbour = padded_closes[stored_indices[::step][0] + 1 - step]
        factors.append(find_scale_factors(new_closes, old_closes, neighbour, is_extension=len(bars) > len(new)))
    return np.array(factors)


def mask_unconfirmed_edges(staging: Staging, symbol: str, bars: BarArray, stored: BarArray) -> None:
    """Set to NaN the adjusted close of a first or last daily bar that jumps by a split ratio from its stored neighbour.

    Adjusted closes confirm a jump only within one download. The NaN makes `Bars.has_jump` report this one.
    `stored` holds the stored bars in the time range of `bars`.
    """
    edges = bars[[0, -1]]
    is_new_edge = ~np.isin(edges["time"], stored["time"][~np.isnan(stored["adj_close"])])
    if not (is_new_edge & ~np.isnan(edges["adj_close"])).any():
        return
    first, last = price_blocks.get_time_range(bars)
    nearby = load_bars(staging, symbol, "daily", first - NEIGHBOUR_WINDOW, last + NEIGHBOUR_WINDOW)
    earlier, later = nearby[nearby["time"] < bars["time"][0]][-1:], nearby[nearby["time"] > bars["time"][-1]][:1]
    for index, neighbour in ((0, earlier), (-1, later)):
        if not is_new_edge[index] or not len(neighbour):
            continue
        ratio = (bars["adj_close"][index] / neighbour["adj_close"]) ** (1 if index == 0 else -1)
        if is_split_ratio(ratio)[0] and max(ratio[0], 1 / ratio[0]) < MIN_UNCONFIRMABLE_RATIO:
            bars["adj_close"][index] = np.nan
            staging.context.add_note(
                f"The adjusted closes of {symbol} jump by a split ratio between the stored bars and the file's, so no "
                "return spans that day. Import a file that includes both days."
            )


def load_bars(staging: Staging, symbol: str, series: str, *window: datetime) -> BarArray:
    """Return the stored bars of `symbol` and `series` in the time `window`, or all of them."""
    stored_series = price_blocks.iter_stored_series(staging.project, [symbol], *window)
    matches = (bars for name, kind, bars in stored_series if (name, kind) == (symbol, series))
    return next(matches, np.empty(0, price_blocks.BAR_DTYPE))
