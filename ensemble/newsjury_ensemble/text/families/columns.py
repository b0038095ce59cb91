"""The numeric columns of the stories table, cleaned and scaled."""

import hashlib
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.lib.recfunctions import structured_to_unstructured
from sklearn.base import BaseEstimator, TransformerMixin

from newsjury_ensemble.arrays import Floats
from newsjury_ensemble.settings.models import ModelSettings
from newsjury_ensemble.text.batch import StoryBatch
from newsjury_ensemble.text.families import FeatureFamily

_PREFIX = "x_"


def build_columns_family(settings: ModelSettings) -> FeatureFamily:
    def extract_records(batch: StoryBatch) -> Any:
        # A record array keeps column names, so new stories may lack a column or add one.
        return _get_numeric_columns(batch.stories).assign(_=np.nan).to_records(index=False)

    return FeatureFamily(extract_records, NumericColumnTransformer(settings), 0.7, needs_text=False)


def _get_numeric_columns(stories: pd.DataFrame) -> pd.DataFrame:
    names = sorted(name for name in map(str, stories) if name.startswith(_PREFIX))
    return pd.DataFrame(stories[names].to_numpy(np.float64), stories.index, names)


def _to_finite_frame(records: Any) -> pd.DataFrame:
    values = structured_to_unstructured(np.asarray(records))
    return pd.DataFrame(np.where(np.isfinite(values), values, np.nan), columns=records.dtype.names)


def _compute_outlier_bounds(values: pd.DataFrame, rule: str) -> tuple["pd.Series[float]", "pd.Series[float]"]:
    if rule == "iqr":
        low, high = values.quantile(0.25), values.quantile(0.75)
        # Where most values are equal, as in a flag, the rule would erase all the others.
        margin = (1.5 * (high - low)).replace(0, np.inf)
        return low - margin, high + margin
    return values.mean() - 3 * values.std(ddof=0), values.mean() + 3 * values.std(ddof=0)


class NumericColumnTransformer(TransformerMixin, BaseEstimator):
    """Winsorises or trims outliers, imputes the median with a missing-value indicator, and scales."""

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings

    def fit(self, records: Any, y: object = None) -> Self:
        values = _to_finite_frame(records).dropna(axis=1, how="all")
        self.median_ = values.median()
        low, high = _compute_outlier_bounds(values, self.settings.outlier_rule)
        self.low_, self.high_ = low.to_numpy(), high.to_numpy()
        self.nullable_columns_ = values.columns[values.isna().any()]
        filled = self._impute_median(self._handle_outliers(records))
        if self.settings.scaling == "normalise":
            self.origin_, scale = filled.min(axis=0), np.ptp(filled, axis=0)
        else:
            self.origin_, scale = filled.mean(axis=0), filled.std(axis=0)
        self.scale_ = np.where(scale == 0, np.inf, scale)
        return self

    def transform(self, records: Any) -> Any:
        values = self._handle_outliers(records)
        scaled = (self._impute_median(values) - self.origin_) / self.scale_
        is_missing = np.isnan(values[:, self.median_.index.get_indexer(self.nullable_columns_)])
        combined = np.hstack([scaled.clip(-1e6, 1e6), is_missing])
        return (combined / max(len(self.median_), 1) ** 0.5).astype(np.float32)

    def _handle_outliers(self, records: Any) -> Floats:
        """Return stories by fitted columns as an array, since pandas clips and fills one column at a time."""
        values = _to_finite_frame(records).reindex(columns=self.median_.index).to_numpy(np.float64)
        if self.settings.outliers == "keep":
            return values
        clipped = values.clip(self.low_, self.high_)
        return clipped if self.settings.outliers == "winsorise" else np.where(clipped == values, values, np.nan)

    def _impute_median(self, values: Floats) -> Floats:
        return np.where(np.isnan(values), self.median_.to_numpy(), values)

    def get_feature_names_out(self, input_features: Any = None) -> list[str]:
        names = [*self.median_.index, *(f"{name} is missing" for name in self.nullable_columns_)]
        return [name.removeprefix(_PREFIX) for name in names]


def _find_duplicate_columns(numbers: pd.DataFrame) -> dict[str, str]:
    """Map each column's name to that of the first earlier column with equal values, or to ""."""
    first_by_digest, duplicates = dict[bytes, str](), {}
    for name, values in zip(numbers.columns, numbers.to_numpy().T, strict=True):
        # -0.0 equals 0.0, and NaN has several bit patterns.
        digest = hashlib.sha256(np.where(np.isnan(values), np.nan, values + 0.0).tobytes()).digest()
        duplicates[name] = first_by_digest.get(digest, "")
        first_by_digest.setdefault(digest, name)
    return duplicates


def build_column_report(stories: pd.DataFrame) -> pd.DataFrame:
    """Return data quality counts for each numeric column of `stories`. It uses all rows, so no model may use it.

    `inconsistent` counts stories whose text and symbol recur with another value, `non_uniform` values a thousand times
    larger or smaller than the median (another unit, perhaps), and `duplicate_of` names an earlier, equal column.
    """
    numbers = _get_numeric_columns(stories)
    finite = numbers.replace([np.inf, -np.inf], np.nan)
    low, high = _compute_outlier_bounds(finite, "iqr")
    magnitude = finite.abs().replace(0, np.nan)
    ratio = magnitude / magnitude.median()
    by_story = finite.groupby([stories[name] for name in ("headline", "text", "symbol") if name in stories])
    report = {
        "missing": numbers.isna().sum(),
        "invalid": numbers.abs().eq(np.inf).sum(),
        "inconsistent": (by_story.transform("max") > by_story.transform("min")).sum(),
        "non_uniform": ((ratio >= 1000) | (ratio <= 0.001)).sum(),
        "outliers": (finite.lt(low) | finite.gt(high)).sum(),
        "duplicate_of": _find_duplicate_columns(numbers),
    }
    return pd.DataFrame(report).rename_axis("column").reset_index().replace(f"^{_PREFIX}", "", regex=True)
