"""Price jumps that are more likely a split or a change of unit than a return: detection, and rescaling across one."""

import numpy as np

from newsjury_ensemble.arrays import Flags, Floats

MIN_UNCONFIRMABLE_RATIO = 3.6
"""From this ratio on, a jump is suspect even in adjusted closes: it is far likelier to join two downloads."""
MAX_NET_LOG_JUMP = 0.25
"""Jumps that cancel inside a window to within this, as around one bad bar, leave its return valid."""
# In logarithms, because the day's own move comes on top of a split's ratio.
_TOLERANCE, _THREE_FOR_TWO_TOLERANCE = 0.1, 0.03
_MAX_LOG_SPREAD = 0.01
_MIN_LOG_RATIO = 1e-6


def is_split_ratio(ratio: Floats) -> Flags:
    """Return whether each price `ratio` is near N or 1/N for an integer N > 1, or near 2/3 (a 3-for-2 split)."""
    log_ratio = np.log(ratio)
    magnitude = np.abs(log_ratio)
    nearest_integer = np.maximum(np.round(np.exp(magnitude)), 2)
    is_whole = np.abs(magnitude - np.log(nearest_integer)) <= _TOLERANCE
    return np.asarray(is_whole | (np.abs(log_ratio - np.log(2 / 3)) <= _THREE_FOR_TWO_TOLERANCE))


def is_unit_ratio(ratio: Floats) -> Flags:
    """Return whether each price `ratio` is near 100 or 1/100."""
    return np.asarray(np.abs(np.abs(np.log(ratio)) - np.log(100)) <= 2 * _TOLERANCE)


def find_log_jumps(prices: Floats, is_overnight: Flags, *, is_adjusted: bool) -> Floats:
    """Return each price's log ratio to the previous non-NaN price if that is an unconfirmed jump, else 0.

    `is_overnight` marks the bars that begin a session, the only ones at which a split can take effect.
    Adjusted closes confirm a jump between adjacent bars, below `MIN_UNCONFIRMABLE_RATIO`.
    """
    indices = np.flatnonzero(~np.isnan(prices))
    ratio = prices[indices[1:]] / prices[indices[:-1]]
    candidates = np.flatnonzero((ratio < 0.75) | (ratio > 1.5))
    ratio, before, after = ratio[candidates], indices[candidates], indices[candidates + 1]
    is_adjacent = after - before == 1
    is_confirmed = is_adjusted & is_adjacent & (np.maximum(ratio, 1 / ratio) < MIN_UNCONFIRMABLE_RATIO)
    is_split = is_split_ratio(ratio) & (is_overnight[after] | ~is_adjacent) & ~is_confirmed
    log_jumps = np.zeros(len(prices))
    log_jumps[after] = np.where(is_split | is_unit_ratio(ratio), np.log(ratio), 0)
    return log_jumps


def find_scale_factors(
    new: tuple[Floats, Floats], stored: tuple[Floats, Floats], neighbour_close: float, *, is_extension: bool
) -> tuple[float, float]:
    """Return the factors that bring the stored closes and adjusted closes on one side of an overlap to the new scale.

    `new` and `stored` are the (closes, adjusted closes) of the bars that both have, starting on that side.
    `neighbour_close` is the nearest stored close on that side, or NaN. `is_extension`: there are further new bars.
    """
    close_factor = _find_ratio(new[0], stored[0], is_extension) or 1.0
    new_step, stored_step = np.abs(np.log(np.array([new[0][0], stored[0][0]]) / neighbour_close))
    if _is_jump(close_factor) and new_step < stored_step:
        return 1.0, 1.0  # The new closes remove a jump, so they are corrections.
    if not (is_extension or _is_jump(close_factor) or len(new[0]) > 2):
        close_factor = 1.0
    adjusted_factor = _find_ratio(new[1], stored[1], is_extension)
    if adjusted_factor is None:
        # A dividend changes adjusted / close, which a corrected close leaves as it was.
        adjustment = float((new[1][0] / new[0][0]) / (stored[1][0] / stored[0][0]))
        adjusted_factor = close_factor * (adjustment if is_extension and not np.isnan(adjustment) else 1.0)
    return close_factor, adjusted_factor if abs(np.log(adjusted_factor)) >= _MIN_LOG_RATIO else 1.0


def _find_ratio(new: Floats, stored: Floats, is_extension: bool) -> float | None:
    """Return `new / stored` if it is constant up to rounding, else the first bar's if it is a split's, else None."""
    is_shared = ~np.isnan(new + stored)
    new, stored = new[is_shared], stored[is_shared]
    if not len(new):
        return None
    log_ratios = np.log(new / stored)
    median = float(np.median(log_ratios))
    is_near = np.abs(log_ratios - median) <= min(_MAX_LOG_SPREAD, max(abs(median) / 5, _MIN_LOG_RATIO))
    first_ratio = float(new[0] / stored[0])
    has_stored_jump = len(stored) > 1 and _is_jump(float(stored[1] / stored[0]))
    if _is_jump(first_ratio) and (is_extension or has_stored_jump) and not (is_near[0] and len(new) > 1):
        return first_ratio
    # A minority may be corrections, such as a last bar that was stored before its close.
    if len(new) < 2 or 3 * is_near.sum() < 2 * len(new):
        return None
    return float(np.exp(median)) if abs(median) >= _MIN_LOG_RATIO else 1.0


def _is_jump(ratio: float) -> bool:
    return bool(is_split_ratio(np.array([ratio, 1 / ratio])).any())
