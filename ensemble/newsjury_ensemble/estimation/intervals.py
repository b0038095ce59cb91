"""Prediction-powered estimates of each group's label shares, with score intervals. See docs/methods.md."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist

import numpy as np
from scipy import sparse

from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.estimation.groups import Groups

Z = NormalDist().inv_cdf(0.975)
PSEUDO_ERROR_COUNT = 0.5
"""How many errors of the largest possible size each side of an interval allows for, beyond those in the sample."""
_CONTINUITY_CORRECTION = 0.5
_POOLED_SLOPE_WEIGHT = 20
"""A group's slope is shrunk towards the slope within all groups, which counts as this many labels."""
_MAX_SLOPE = 1.25
_EPSILON = 1e-12


@dataclass(frozen=True)
class Observations:
    """The drawn stories."""

    rows: Ints
    chances: Floats
    labels: Floats
    """One-hot, or a row of NaN for a story without a label."""
    clusters: Ints
    """Repeats have the same value."""

    @property
    def is_labelled(self) -> Flags:
        return np.asarray(~np.isnan(self.labels[:, 0]))

    def select_labelled(self) -> "Observations":
        """Return the observations that have a label."""
        mask = self.is_labelled
        return Observations(self.rows[mask], self.chances[mask], self.labels[mask], self.clusters[mask])


@dataclass(frozen=True)
class Predictions:
    """The machine's label probabilities for every drawn story, and for all or a uniform subsample of the others."""

    rows: Ints
    """Sorted."""
    values: Floats

    def get_values(self, rows: Ints) -> Floats:
        """Return the probabilities of the stories `rows`."""
        return self.values[np.searchsorted(self.rows, rows)]


@dataclass(frozen=True)
class Intervals:
    """Arrays of groups by labels."""

    estimate: Floats
    low: Floats
    high: Floats
    variance: Floats
    low_estimate: Floats
    """The estimate if none of the drawn stories without a label has this label."""
    high_estimate: Floats
    """The estimate if all of them have it."""


class _GroupedSample:
    """One entry per pair of a drawn story and a group that it is in, with sums by group and by cluster."""

    def __init__(self, observations: Observations, groups: Groups, predictions: Predictions) -> None:
        indexes, self.group_indexes = groups.membership[observations.rows].tocoo().coords
        self.labels, self.predictions = observations.labels[indexes], predictions.get_values(observations.rows[indexes])
        self.story_counts = np.maximum(groups.sizes, 1)[:, None]
        self._by_group = Groups.from_codes(self.group_indexes, groups.names).membership.T
        self.counts = self.sum_by_group(np.ones((len(indexes), 1)))
        self.undrawn_counts = groups.sizes[:, None] - self.counts
        # A drawn story represents 1 / chance - 1 undrawn stories, scaled here to add up to the group's.
        odds = 1 / observations.chances[indexes, None] - 1
        self.weights = odds / np.maximum(self.sum_by_group(odds), _EPSILON)[self.group_indexes]
        self.is_represented = self.sum_by_group(self.weights) > 0.5
        keys = observations.clusters[indexes] * len(groups.names) + self.group_indexes
        cluster_keys, cluster_indexes = np.unique(keys, return_inverse=True)
        entries, shape = (cluster_indexes, np.arange(len(keys))), (len(cluster_keys), len(keys))
        self.by_cluster = sparse.csr_array((np.ones(len(keys)), entries), shape=shape)
        self.clusters_by_group = Groups.from_codes(cluster_keys % len(groups.names), groups.names).membership.T
        self._summarize_undrawn(groups, predictions)

    def _summarize_undrawn(self, groups: Groups, predictions: Predictions) -> None:
        """Set the mean prediction of each group's undrawn stories, and its variance per unit of theirs."""
        is_complete = len(predictions.rows) == groups.membership.shape[0]
        membership = groups.membership if is_complete else groups.membership[predictions.rows]
        predicted_counts = np.bincount(membership.indices, minlength=len(groups.names))[:, None] - self.counts
        self.has_predictions = predicted_counts > 0
        divisors = np.maximum(predicted_counts, 1)
        totals = membership.T @ predictions.values - self.sum_by_group(self.predictions)
        overall_means = np.ones(len(predictions.rows)) @ predictions.values / len(predictions.rows)
        self.undrawn_means = np.where(self.has_predictions, totals / divisors, overall_means)
        self.subsampling_factors = np.maximum(1 / divisors - 1 / np.maximum(self.undrawn_counts, 1), 0)
        columns = predictions.values.T
        self.prediction_range = (
            np.array([column.min() for column in columns]),
            np.array([column.max() for column in columns]),
        )

    def sum_by_group(self, values: Floats) -> Floats:
        """Return the sums of the rows of `values` by group."""
        return np.asarray(self._by_group @ values)

    def center_by_group(self, values: Floats) -> tuple[Floats, Floats]:
        """Return each group's weighted mean of `values`, and `values` minus their group's mean."""
        means = self.sum_by_group(self.weights * values)
        return means, values - means[self.group_indexes]

    @cached_property
    def scales(self) -> Floats:
        """Per entry: its contribution to the standard error per unit of residual, corrected for a finite corpus."""
        represented = self.weights * self.undrawn_counts[self.group_indexes]
        return np.asarray(np.sqrt(represented * (represented + 1)) / self.story_counts[self.group_indexes])

    def fit_slopes(self) -> Floats:
        """Return the multiple of the predictions that minimizes each group's variance: 0 for a useless machine."""
        predictions, labels = self.center_by_group(self.predictions)[1], self.center_by_group(self.labels)[1]
        weights = self.scales**2
        weights = weights * (self.counts / np.maximum(self.sum_by_group(weights), _EPSILON))[self.group_indexes]
        covariances = self.sum_by_group(weights * predictions * labels).sum(axis=1, keepdims=True)
        variances = self.sum_by_group(weights * predictions**2).sum(axis=1, keepdims=True)
        prior_weight = _POOLED_SLOPE_WEIGHT / max(self.counts.sum(), 1)
        slopes = (covariances + prior_weight * covariances.sum()) / (variances + prior_weight * variances.sum() + 1e-6)
        # Where only a subsample has predictions, their mean adds variance of its own.
        discounts = self.has_predictions / (1 + self.counts * self.subsampling_factors)
        return np.asarray(np.clip(slopes, 0, _MAX_SLOPE) * discounts)

    def compute_intervals(self, labels: Floats, slopes: Floats) -> Intervals:
        """Return the intervals for the entries' `labels`, with each group's predictions multiplied by `slopes`."""
        corrections, residuals = self.center_by_group(labels - slopes[self.group_indexes] * self.predictions)
        undrawn_shares = np.where(self.is_represented, slopes * self.undrawn_means + corrections, self.undrawn_means)
        undrawn_fractions = self.undrawn_counts / self.story_counts
        minimum = self.sum_by_group(labels) / self.story_counts
        estimate = minimum + undrawn_fractions * undrawn_shares.clip(0, 1)

        cluster_errors, cluster_scales = self.by_cluster @ (self.scales * residuals), self.by_cluster @ self.scales
        cluster_weights = self.by_cluster @ self.weights
        cluster_errors /= np.sqrt(np.maximum(1 - cluster_weights, 0.01))
        variance = self.clusters_by_group @ cluster_errors**2
        third_cumulant = self.clusters_by_group @ cluster_errors**3
        variance += (slopes * undrawn_fractions) ** 2 * self.subsampling_factors * self._prediction_variances
        # The effect on the estimate of one unit of error in a typical cluster: about 1 / labels.
        step = np.sqrt(self.clusters_by_group @ (cluster_weights * cluster_scales**2))
        curvature = Z**2 * (self.clusters_by_group @ cluster_scales**2)
        lowest, highest = (np.clip(slopes * bound + corrections, 0, 1) for bound in self.prediction_range)
        low = (
            estimate
            - _solve_margins(variance, -third_cumulant, step * highest, curvature)
            - _CONTINUITY_CORRECTION * step
        )
        high = (
            estimate
            + _solve_margins(variance, third_cumulant, step * (1 - lowest), curvature)
            + _CONTINUITY_CORRECTION * step
        )
        maximum = minimum + undrawn_fractions
        low = np.where(self.is_represented, np.maximum(low, minimum), minimum)
        high = np.where(self.is_represented, np.minimum(high, maximum), maximum)
        return Intervals(estimate, low, high, variance, estimate, estimate)

    @cached_property
    def _prediction_variances(self) -> Floats:
        return self.sum_by_group(self.weights * self.center_by_group(self.predictions)[1] ** 2)


def _solve_margins(variance: Floats, third_cumulant: Floats, max_error: Floats, curvature: Floats) -> Floats:
    """Return the distance `d` to one end of a score interval, where the variance is `variance + skew * d - d² / n`.

    `third_cumulant` is signed towards that end, `max_error` is the largest effect of one cluster in that direction, and
    `curvature` is `Z² / n`. Without predictions this is close to Wilson's interval.
    """
    variance = variance + PSEUDO_ERROR_COUNT * max_error**2
    skew = (third_cumulant + PSEUDO_ERROR_COUNT * max_error**3) / np.maximum(variance, _EPSILON**2)
    half_slope = Z**2 * skew / 2
    return np.asarray((half_slope + np.sqrt(half_slope**2 + (1 + curvature) * Z**2 * variance)) / (1 + curvature))


def estimate_intervals(
    observations: Observations, groups: Groups, predictions: Predictions
) -> tuple[Intervals, Intervals]:
    """Return the 95% intervals of `groups` from `observations`: with the help of `predictions`, and without.

    Drawn stories without a label may have any label, so each interval extends to both extreme cases.
    """
    labelled = _GroupedSample(observations.select_labelled(), groups, predictions)
    drawn = None if observations.is_labelled.all() else _GroupedSample(observations, groups, predictions)

    def compute_bounds(slopes: Floats) -> Intervals:
        intervals = labelled.compute_intervals(labelled.labels, slopes)
        # Clipping to possible values can leave a group's shares with a sum above 1.
        estimate = intervals.estimate / np.maximum(intervals.estimate.sum(axis=1, keepdims=True), 1)
        intervals = replace(intervals, estimate=estimate, low=np.minimum(intervals.low, estimate))
        if drawn is None:
            return intervals
        lower, upper = (drawn.compute_intervals(np.nan_to_num(drawn.labels, nan=value), slopes) for value in (0, 1))
        return replace(
            intervals,
            low=np.minimum(intervals.low, lower.low),
            high=np.maximum(intervals.high, upper.high),
            low_estimate=np.minimum(intervals.estimate, lower.estimate),
            high_estimate=np.maximum(intervals.estimate, upper.estimate),
        )

    slopes = labelled.fit_slopes()
    return compute_bounds(slopes), compute_bounds(np.zeros_like(slopes))
