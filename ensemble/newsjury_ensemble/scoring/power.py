"""Power analysis: the sample size at which an MCC is significant."""

import math

from scipy.special import ndtri

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.scoring.blocks import MIN_BLOCKS
from newsjury_ensemble.scoring.inference import ALPHA

POWER = 0.8


def stories_needed(mcc: float, tests: int = 1, inflation: float = 1, power: float = POWER) -> int:
    """Return the number of stories at which a true `mcc` is detected with probability `power`.

    Uses Fisher's z, for a one-sided test with Bonferroni's correction over `tests`. `inflation` is the design effect:
    that many stories count as one independent story. Raises `InputError` unless 0 < `mcc` < 1.
    """
    if not 0 < mcc < 1:
        raise InputError(f"The MCC to detect must lie between 0 and 1, not {mcc}.")
    return max(math.ceil(inflation * ((_compute_required_z(tests, power) / math.atanh(mcc)) ** 2 + 3)), MIN_BLOCKS)


def compute_min_detectable_mcc(story_count: int, tests: int = 1, inflation: float = 1, power: float = POWER) -> float:
    """Return the smallest MCC that `story_count` stories detect: the inverse of `stories_needed`."""
    if (effective_count := story_count / inflation - 3) <= 0:
        return math.nan
    return math.tanh(_compute_required_z(tests, power) / math.sqrt(effective_count))


def _compute_required_z(test_count: int, power: float) -> float:
    return float(ndtri(power) - ndtri(ALPHA / max(test_count, 1)))
