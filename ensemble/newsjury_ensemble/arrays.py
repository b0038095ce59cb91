"""NumPy array type aliases, and conversion of timestamps to and from integer microseconds."""

from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


NO_TIME = np.iinfo(np.int64).min


def to_micros(timestamps: "pd.Series[Any] | pd.Index[Any]") -> Ints:
    """Return `timestamps` as microseconds since the Unix epoch. NaT becomes `NO_TIME`, which sorts first."""
    return np.asarray(timestamps.to_numpy(dtype="datetime64[us]")).view(np.int64)


def from_micros(microseconds: Ints) -> pd.DatetimeIndex:
    """Return `microseconds` since the Unix epoch as UTC timestamps: the inverse of `to_micros`."""
    return pd.DatetimeIndex(microseconds.view("datetime64[us]"), tz="UTC")


def duration_to_micros(duration: timedelta) -> int:
    """Return `duration` in whole microseconds."""
    return duration // timedelta(microseconds=1)


# Sums of equal weights differ in the last bits by summation order, which must not decide a tie.
TIE_TOLERANCE = 1e-12
