"""The sampling design: how many labels a goal needs, which stories to draw next, and when to stop."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import optimize, sparse

from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.estimation.estimator import Estimator
from newsjury_ensemble.estimation.groups import Groups
from newsjury_ensemble.estimation.intervals import Z
from newsjury_ensemble.estimation.sample import create_sample
from newsjury_ensemble.exceptions import InputError

MIN_MARGIN, MAX_MARGIN = 0.001, 0.5
FIRST_WAVE_SIZE = 100
MIN_WAVE_SIZE = 10
MIN_GROUP_LABELS = 10
"""Sampling does not stop before every group has this many labels, or all its stories."""
_MAX_VARIANCE = 0.25
_POOLED_VARIANCE_WEIGHT = 10
_UNIFORM_VARIANCE_SHARE = 0.2
"""The part of each story's expected squared error that is the mean of all: a confident machine may still be wrong."""
_MIN_REACHABLE_SHARE = 0.25
_MET_GROUP_FACTOR = 0.1


@dataclass(frozen=True)
class Goal:
    """What to estimate, and how precisely."""

    margin: float = 0.05
    """The half-width that every interval must reach, as a fraction."""
    by: str | None = None
    label: str | None = None
    """None is every label."""

    def __post_init__(self) -> None:
        if not MIN_MARGIN <= self.margin < MAX_MARGIN:
            detail = f"{self.margin:g} is not between {MIN_MARGIN} and {MAX_MARGIN}. For 5 points either way, use 0.05."
            raise InputError.for_field("margin", detail)


@dataclass(frozen=True)
class Plan:
    """The state of a goal, and the next step."""

    status: Literal["draw", "wait", "stop"]
    margin: float
    """The half-width of the goal's widest interval."""
    required_count: int
    """The expected number of labelled stories at the end."""
    people_only_count: int
    """The same without a machine."""
    wave_size: int
    message: str


@dataclass(frozen=True)
class _Requirements:
    """Per group, with the group of all stories first."""

    groups: Groups
    margins: Floats
    is_met: Flags
    is_reachable: Flags
    """False where the drawn stories without a label make up too much of the margin."""
    drawn_counts: Floats
    required_counts: Floats
    people_only_counts: Floats


def _get_label_indexes(estimator: Estimator, goal: Goal) -> list[int]:
    return list(range(len(estimator.labels))) if goal.label is None else [estimator.get_label_index(goal.label)]


def _compute_sample_sizes(variances: Floats, margins: Floats, story_counts: Ints) -> Floats:
    """Return `n` such that `Z * sqrt(variances * u) + u / 2 = margins`, where `u = 1 / n - 1 / story_counts`."""
    roots = np.sqrt(Z**2 * variances + 2 * margins) - Z * np.sqrt(variances)
    sizes = np.ceil(1 / (roots**2 + 1 / np.maximum(story_counts, 1)))
    return np.asarray(np.minimum(np.maximum(sizes, MIN_GROUP_LABELS), story_counts))


def _assess_partition(estimator: Estimator, goal: Goal, groups: Groups) -> list[Any]:
    """Return the arrays of `_Requirements` for `groups`."""
    labels, observations = _get_label_indexes(estimator, goal), estimator.observations
    drawn = groups.membership[observations.rows].T
    drawn_counts, labelled_counts = drawn @ np.ones(len(observations.rows)), drawn @ (observations.is_labelled * 1.0)
    margins, reachable_margins = np.full(len(groups.names), MAX_MARGIN), np.full(len(groups.names), goal.margin)
    variances, sampled_sizes = [np.full(len(groups.names), _MAX_VARIANCE)] * 2, groups.sizes
    if estimator.labelled_count:
        sampled_groups, corrected, people = estimator.compute_intervals(groups)
        sampled_sizes = sampled_groups.sizes
        margins = (corrected.high - corrected.low)[:, labels].max(axis=1) / 2
        reachable_margins -= (corrected.high_estimate - corrected.low_estimate)[:, labels].max(axis=1) / 2
        factors = 1 / np.maximum(labelled_counts, 1) - 1 / np.maximum(sampled_sizes, 1)
        weights = np.maximum(labelled_counts - 1, 0)[:, None] * (factors[:, None] > 0)
        unit_variances = (
            corrected.variance / np.maximum(factors, 1e-12)[:, None],
            people.estimate * (1 - people.estimate),
        )
        variances = [_shrink_variances(values[:, labels], weights) for values in unit_variances]
    is_met = (margins <= goal.margin) & (labelled_counts >= np.minimum(MIN_GROUP_LABELS, sampled_sizes))
    # With few drawn stories, the share of them that has no label says little about later waves.
    is_reachable = (reachable_margins >= _MIN_REACHABLE_SHARE * goal.margin) | (drawn_counts < FIRST_WAVE_SIZE)
    reachable_margins = np.maximum(reachable_margins, goal.margin / 2)
    required, people_only = (_compute_sample_sizes(values, reachable_margins, groups.sizes) for values in variances)
    required = np.maximum(required + drawn_counts - labelled_counts, np.ceil(1.1 * drawn_counts) + 1)
    required = np.where(is_met | ~is_reachable, drawn_counts, np.minimum(required, groups.sizes))
    return [margins, is_met, is_reachable, drawn_counts, required, people_only]


def _shrink_variances(variances: Floats, weights: Floats) -> Floats:
    """Return each group's largest of `variances`, shrunk by its `weights` towards that of all groups."""
    pooled = ((variances * weights).sum(axis=0) + _MAX_VARIANCE) / (weights.sum() + 1)
    shrunk = (variances * weights + pooled * _POOLED_VARIANCE_WEIGHT) / (weights + _POOLED_VARIANCE_WEIGHT)
    return np.asarray(shrunk.max(axis=1))


def _assess_goal(estimator: Estimator, goal: Goal) -> _Requirements:
    partitions = estimator.build_partitions(goal.by)
    names = [name for groups in partitions for name in groups.names]
    groups = Groups(names, sparse.hstack([groups.membership for groups in partitions], format="csr"))
    parts = [_assess_partition(estimator, goal, partition) for partition in partitions]
    return _Requirements(groups, *(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def _sum_counts(counts: Floats, groups: Groups) -> int:
    """Return the number of stories that gives each of `groups` its count in `counts`."""
    return round(float(_compute_rates(counts, groups, np.ones(groups.membership.shape[0])).sum()))


def _compute_rates(counts: Floats, groups: Groups, deviations: Floats) -> Floats:
    """Return per story the least multiple of `deviations` whose sum over each of `groups` reaches `counts`."""
    membership = groups.membership
    multipliers = counts / np.maximum(membership.T @ deviations, 1e-12)
    return np.asarray(deviations * np.maximum.reduceat(multipliers[membership.indices], membership.indptr[:-1]))


def plan_sample(estimator: Estimator, goal: Goal, *, is_wave_closed: bool = False) -> Plan:
    """Return how many labels `goal` needs, given the sample of `estimator`, and whether to draw, wait or stop.

    The stopping rule looks only at complete waves, each of which at most doubles the sample. `is_wave_closed` says that
    the drawn stories without a label will not get one.
    """
    return _build_plan(estimator, goal, _assess_goal(estimator, goal), is_wave_closed)


def _build_plan(estimator: Estimator, goal: Goal, needs: _Requirements, is_wave_closed: bool) -> Plan:
    drawn_count, labelled_count = estimator.sampled_count, estimator.labelled_count
    margin, shortfalls = float(needs.margins.max()), needs.required_counts - needs.drawn_counts
    remaining_count = min(_sum_counts(shortfalls, needs.groups), len(estimator.stories) - drawn_count)
    people_only_count = _sum_counts(needs.people_only_counts, needs.groups)
    current, target = f"±{100 * margin:.1f} points", f"±{100 * goal.margin:g} points"
    if estimator.missing_count and not is_wave_closed:
        # Unlabelled stories inflate the margin only until they are labelled, so the count is planned without them.
        required_count = max(plan_sample(_drop_missing(estimator), goal).required_count, drawn_count)
        message = f"Drawn stories that still need a label: {estimator.missing_count:,}. The goal is {target}."
        return Plan("wait", margin, required_count, max(people_only_count, required_count), 0, message)
    if needs.is_met.all() or not remaining_count:
        message = f"Stop: every interval is within {target}."
        if not needs.is_met.all():
            message = (
                f"Stop drawing: the widest interval is {current}, and more draws would not reach {target}. "
                f"Label the drawn stories that have no label ({estimator.missing_count:,}), or accept a wider margin."
            )
        return Plan("stop", margin, labelled_count, max(people_only_count, labelled_count), 0, message)
    first_size = max(FIRST_WAVE_SIZE, MIN_GROUP_LABELS * (len(needs.groups.names) - 1))
    wave_size = min(max(remaining_count, MIN_WAVE_SIZE), max(first_size, drawn_count))
    wave_size = min(wave_size, len(estimator.stories) - drawn_count)
    required_count = labelled_count + max(remaining_count, wave_size)
    if labelled_count:
        message = f"The widest interval is {current}. {target} needs about {required_count:,} labels in all."
    else:
        message = f"{target} needs up to about {required_count:,} labels, and fewer once a machine proves accurate."
    return Plan("draw", margin, required_count, max(people_only_count, required_count), wave_size, message)


def _drop_missing(estimator: Estimator) -> Estimator:
    return replace(estimator, observations=estimator.observations.select_labelled())


def draw_wave(estimator: Estimator, goal: Goal, size: int | None = None, *, seed: int) -> pd.DataFrame:
    """Draw `size` more stories for `goal` with the random `seed`, and return the whole sample table.

    `size` defaults to the plan's. A story's chance grows with the machine's uncertainty about it and with the share of
    its group that `goal` needs, and never falls below its chance in earlier waves.
    """
    needs = _assess_goal(estimator, goal)
    size = _build_plan(estimator, goal, needs, is_wave_closed=True).wave_size if size is None else size
    candidates = np.flatnonzero(estimator.waves == 0)
    if not len(candidates):
        raise InputError("Every story is already in the sample.")
    if size < 1:
        raise InputError.for_field("size", "a wave needs at least one story. If the goal is met, set a smaller margin.")
    predictions = estimator.all_predictions
    variances = (predictions * (1 - predictions))[:, _get_label_indexes(estimator, goal)].sum(axis=1)
    # Unchecked programs that agree may all be wrong, so before the machine is fitted their confidence counts less.
    uniform_share = _UNIFORM_VARIANCE_SHARE if estimator.machine.coefficients is not None else 0.5
    deviations = np.sqrt((1 - uniform_share) * variances + uniform_share * max(variances.mean(), 0.01))
    counts = np.maximum(needs.required_counts, 1)
    # A group that meets the goal would otherwise take draws whenever the machine's uncertainty shifts within it.
    open_counts = np.where(needs.is_met & ~needs.is_met.all(), _MET_GROUP_FACTOR * counts, counts)
    open_rates, all_rates = (_compute_rates(values, needs.groups, deviations) for values in (open_counts, counts))
    rates = np.where(estimator.chances > 0, open_rates, all_rates)
    chances, wave_chances = _raise_chances(estimator.chances, rates, candidates, min(size, len(candidates)))

    rng = np.random.default_rng(seed)
    membership, covariates = needs.groups.membership, estimator.machine.covariates
    strata = [covariates @ rng.random(covariates.shape[1]), membership @ rng.random(membership.shape[1])]
    # Systematic sampling in the order of group and prediction keeps every chance, and fixes each stratum's count.
    keys = [rng.random(len(chances)), predictions.max(axis=1).round(1), predictions.argmax(axis=1), *strata]
    order = np.lexsort([key[candidates] for key in keys])
    positions = np.floor(np.append(0, np.cumsum(wave_chances[order])) + rng.random())
    waves = estimator.waves.copy()
    waves[candidates[order[np.diff(positions) > 0]]] = waves.max() + 1
    return create_sample(estimator.stories["id"], chances, waves)


def _raise_chances(previous: Floats, rates: Floats, candidates: Ints, size: int) -> tuple[Floats, Floats]:
    """Return the new chances, a multiple of `rates` but at least `previous`, and this wave's chances of `candidates`.

    The wave's chances sum to `size`, and `1 - new = (1 - previous) * (1 - wave)`.
    """
    remainders = np.maximum(1 - previous[candidates], 1e-12)

    def compute_wave_chances(multiplier: float) -> Floats:
        return np.asarray(1 - np.clip(1 - multiplier * rates[candidates], 0, remainders) / remainders)

    if size == len(candidates):
        return np.ones(len(previous)), np.ones(size)
    multiplier = optimize.brentq(lambda value: compute_wave_chances(value).sum() - size, 0, 1 / rates.min())
    return np.clip(multiplier * rates, previous, 1), compute_wave_chances(multiplier)
