"""A logistic regression of one label on story columns, corrected as the shares are."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse, special

from newsjury_ensemble.arrays import Flags, Floats
from newsjury_ensemble.estimation.groups import get_column, group_stories
from newsjury_ensemble.estimation.intervals import PSEUDO_ERROR_COUNT, Observations, Z
from newsjury_ensemble.exceptions import InputError

MAX_TERMS = 60
_MIN_LABELS_PER_TERM = 5
_MAX_ITERATIONS = 200
_MAX_STEP = 1.0
_RIDGE = 1e-4


def build_terms(
    stories: pd.DataFrame, columns: Sequence[str], timezone: str, is_included: Flags
) -> tuple[list[str], sparse.csr_array, Floats]:
    """Return the names of the terms for `columns`, their values for `stories`, and a map to the columns' own units.

    A numeric column is one standardized term. Any other has one per value but the most frequent. A story outside
    `is_included`, or with a blank number, gets a row of zeros.
    """
    if not columns:
        raise InputError.for_field("columns", "name at least one story column.")
    values = {name: get_column(stories, name, timezone, "columns") for name in columns}
    numbers = {name: column.to_numpy() for name, column in values.items() if column.dtype.kind == "f"}
    is_included = np.logical_and.reduce([is_included, *map(np.isfinite, numbers.values())])
    names, blocks, means, deviations = ["intercept"], [sparse.csr_array(is_included[:, None] * 1.0)], [0.0], [1.0]
    for name, column in values.items():
        if name in numbers:
            included = numbers[name][is_included]
            mean, deviation = (included.mean(), included.std() or 1.0) if len(included) else (0.0, 1.0)
            blocks.append(sparse.csr_array(np.where(is_included, (numbers[name] - mean) / deviation, 0)[:, None]))
            names.append(name)
        else:
            groups = group_stories(column, name, "columns", MAX_TERMS).select_stories(is_included)
            reference, mean, deviation = int(groups.sizes.argmax()), 0.0, 1.0
            indexes = [index for index in np.flatnonzero(groups.sizes) if index != reference]
            blocks.append(groups.membership[:, indexes])
            names += [f"{name}: {groups.names[index]} against {groups.names[reference]}" for index in indexes]
        means += [mean] * blocks[-1].shape[1]
        deviations += [deviation] * blocks[-1].shape[1]
    if len(names) > MAX_TERMS:
        raise InputError.for_field("columns", f"they give {len(names)} terms, over the limit of {MAX_TERMS}.")
    to_units = np.diag(1 / np.array(deviations))
    to_units[0] -= np.divide(means, deviations)
    return names, sparse.hstack(blocks, format="csr"), to_units


def _fit_logistic(terms: Floats, outcomes: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the coefficients of Firth's logistic regression, the inverse information and the rows' leverages."""
    coefficients = np.zeros(terms.shape[1])
    for _ in range(_MAX_ITERATIONS):
        fitted = special.expit(terms @ coefficients)
        curvatures = weights * fitted * (1 - fitted)
        inverse = np.linalg.inv((terms.T * curvatures) @ terms + _RIDGE * np.eye(terms.shape[1]))
        leverages = curvatures * ((terms @ inverse) * terms).sum(axis=1)
        scores = weights * (outcomes - fitted + leverages * (0.5 - fitted))
        step = inverse @ (terms.T @ scores - _RIDGE * coefficients)
        # The step is damped, since the information omits the derivative of Firth's term.
        coefficients += step / max(1 + leverages.max(), np.abs(step).max() / _MAX_STEP)
        if np.abs(step).max() < 1e-6:
            break
    return coefficients, inverse, leverages


def fit_regression(
    terms: tuple[list[str], sparse.csr_array, Floats], observations: Observations, predictions: Floats, label: int
) -> pd.DataFrame:
    """Return the coefficients of `terms`, from `build_terms`, for the label index `label`, with 95% intervals.

    `predictions` has every story's probability of the label. Its part that the terms do not explain sums to zero
    against each term, so subtracting it from the labels in `observations` lowers the variance and adds no bias.
    """
    names, matrix, to_units = terms
    gram = (matrix.T @ matrix).toarray()
    drawn_terms = matrix[observations.rows].toarray()
    is_used, is_missing = (
        (drawn_terms[:, 0] > 0) & mask for mask in (observations.is_labelled, ~observations.is_labelled)
    )
    if is_used.sum() < (min_count := _MIN_LABELS_PER_TERM * len(names)):
        detail = f"{len(names)} terms need at least {min_count} labelled stories, and there are {is_used.sum()}."
        raise InputError.for_field("columns", f"{detail} Name fewer columns, or label more stories.")
    if np.linalg.matrix_rank(gram, hermitian=True) < len(names):
        raise InputError.for_field("columns", "one of them is constant or follows from the others. Leave it out.")
    values, labels = drawn_terms[is_used], observations.labels[is_used, label]
    chances = observations.chances[is_used]
    all_weights = 1 / observations.chances / np.mean(1 / chances)
    weights = all_weights[is_used]

    unexplained = predictions[observations.rows[is_used]] - values @ np.linalg.solve(gram, matrix.T @ predictions)
    residuals = labels - special.expit(values @ _fit_logistic(values, labels, weights)[0])
    slope_weights = weights**2 * (1 - chances) * unexplained
    adjustments = np.clip(slope_weights @ residuals / (slope_weights @ unexplained + 1e-6), 0, 1) * unexplained
    coefficients, inverse, leverages = _fit_logistic(values, labels - adjustments, weights)

    influences = (values @ inverse @ to_units.T) * weights[:, None]
    residuals = labels - special.expit(values @ coefficients)
    inflation = 1 / np.maximum(1 - leverages, 0.1)
    clusters = observations.clusters[is_used]
    variances = PSEUDO_ERROR_COUNT * leverages @ influences**2
    # The error of the sample as an estimate of the corpus, and of the corpus as an estimate of the coefficients.
    for errors in (np.sqrt(1 - chances) * (residuals - adjustments), np.sqrt(chances) * residuals):
        cluster_errors = pd.DataFrame(influences * (inflation * errors)[:, None]).groupby(clusters).sum()
        variances += (cluster_errors.to_numpy() ** 2).sum(axis=0)
    errors = np.sqrt(variances)

    # The first-order effect of each story without a label, if its label is 0 and if it is 1.
    missing_terms = drawn_terms[is_missing]
    missing_residuals = np.arange(2)[:, None, None] - special.expit(missing_terms @ coefficients)[:, None]
    effects = missing_residuals * (missing_terms @ inverse @ to_units.T) * all_weights[is_missing, None]
    estimates = to_units @ coefficients
    lowest, highest = estimates + effects.min(axis=0).sum(axis=0), estimates + effects.max(axis=0).sum(axis=0)
    with np.errstate(over="ignore"):
        odds_ratios = np.exp(estimates)
    table = pd.DataFrame({"term": names, "estimate": estimates, "low": lowest - Z * errors})
    table = table.assign(high=highest + Z * errors, odds_ratio=odds_ratios)
    table["p_value"] = 2 * special.ndtr(-np.abs(np.clip(0, lowest, highest)) / np.maximum(errors, 1e-300))
    # A term is identified if it has no part in the null space of the labelled stories' terms.
    null_projection = np.eye(len(names)) - np.linalg.pinv(values) @ values
    is_unknown = np.abs(to_units @ null_projection).max(axis=1) > 1e-6 * np.abs(to_units).max(axis=1)
    table.loc[is_unknown, table.columns[1:]] = [np.nan, -np.inf, np.inf, np.nan, 1.0]
    return table
