"""The compilation of kernels, with a disk cache that tolerates damage and a full disk, and their shared helpers.

Numba invalidates a cached kernel only when its own file changes. So kernels call across files only into this one. After
editing it, delete the `__pycache__` directory beside it.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numpy.typing import NDArray

from newsjury_ensemble.arrays import TIE_TOLERANCE, Floats

KernelT = TypeVar("KernelT", bound=Callable[..., Any])
ArrayT = TypeVar("ArrayT", bound=NDArray[Any])

_GRID = 2.0**40
logger = logging.getLogger(__name__)


class TolerantFunctionCache(FunctionCache):
    """Treats an unreadable entry as a cache miss. Numba does not fsync its files, so a power cut can truncate them."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        # Unpickling damaged bytes can raise almost any exception.
        except Exception as error:
            logger.info("Discarding the unreadable cache %r: %r", self, error)
            with suppress(OSError):
                self.flush()  # type: ignore[no-untyped-call]
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]
        # Saving reads the index first, which is still damaged if `flush` could not rewrite it.
        except Exception as error:
            logger.info("Cannot write the cache %r: %r", self, error)


def compile_kernel(function: KernelT) -> KernelT:
    """Compile `function` on first use, and cache the machine code on disk if a directory is writable."""
    # No kernel is called from C or has array expressions, and skipping those steps shortens compilation.
    options: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}
    dispatcher: Any = numba.njit(**options)(function)
    # What `cache=True` does, with another cache class. RuntimeError means that no directory is writable.
    with suppress(RuntimeError):
        dispatcher._cache = TolerantFunctionCache(function)  # type: ignore[no-untyped-call]
    return cast(KernelT, dispatcher)


@compile_kernel
def round_to_grid(term: float) -> float:
    """Round `term` to a binary grid on which addition is exact, so that a sum over voters is the same in any order."""
    rounded: float = np.rint(term * _GRID) / _GRID
    return rounded


@compile_kernel
def argmax_row(probabilities: Floats, tie_break_index: int) -> int:
    """Return the index of the largest of `probabilities`. Ties go to `tie_break_index`, else to the first."""
    maximum = probabilities[0]
    for value in probabilities:
        maximum = max(maximum, value)
    if not probabilities[tie_break_index] >= maximum - TIE_TOLERANCE:
        for label in range(len(probabilities)):
            if probabilities[label] >= maximum - TIE_TOLERANCE:
                return label
    return tie_break_index


@compile_kernel
def normalize_row(values: Floats) -> None:
    """Scale `values` in place to sum to 1. All zeros become NaN, which is an abstention."""
    total = 0.0
    for value in values:
        total += value
    for index in range(len(values)):
        values[index] /= total


@compile_kernel
def softmax_row(scores: Floats) -> None:
    """Convert the log `scores` to probabilities, in place."""
    maximum = scores[0]
    for score in scores:
        maximum = max(maximum, score)
    for index in range(len(scores)):
        scores[index] = np.exp(scores[index] - maximum)
    normalize_row(scores)


def grow_array(array: ArrayT, min_length: int, fill: float = 0) -> ArrayT:
    """Return `array`, padded with `fill` to at least `min_length` rows. Doubling keeps the amortized cost constant."""
    if min_length <= len(array):
        return array
    larger = np.full((max(min_length, 2 * len(array)), *array.shape[1:]), fill, dtype=array.dtype)
    larger[: len(array)] = array
    return cast(ArrayT, larger)
