"""Scales a family's dense features to the same magnitude as the other families."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin


class BlockScaler(TransformerMixin, BaseEstimator):
    """Centres the columns, and scales them so that a training row has a mean squared norm of one.

    With `per_column`, all columns get equal variance; otherwise they share one factor, as an embedding needs. A missing
    value becomes the mean.
    """

    def __init__(self, names: Sequence[str] | None = None, per_column: bool = True) -> None:
        self.names = names
        self.per_column = per_column

    def fit(self, values: NDArray[Any], y: object = None) -> Self:
        is_present = ~np.isnan(values)
        count = np.maximum(is_present.sum(axis=0), 1)
        self.mean_ = (np.where(is_present, values, 0).sum(axis=0, dtype=np.float64) / count).astype(np.float32)
        variance = np.square(np.where(is_present, values - self.mean_, 0)).sum(axis=0, dtype=np.float64) / count
        scale = np.sqrt(variance * len(variance) if self.per_column else np.full_like(variance, variance.sum()))
        self.factor_ = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 1e-6).astype(np.float32)
        return self

    def transform(self, values: NDArray[Any]) -> NDArray[np.float32]:
        scaled: NDArray[np.float32] = ((values - self.mean_) * self.factor_).astype(np.float32, copy=False)
        scaled[np.isnan(scaled)] = 0
        # Clipped, so that a column with little training variance cannot dominate the others.
        return np.clip(scaled, -3, 3, out=scaled)

    def get_feature_names_out(self, input_features: Any = None) -> list[str]:
        return list(self.names or (f"dimension {index + 1}" for index in range(len(self.mean_))))
