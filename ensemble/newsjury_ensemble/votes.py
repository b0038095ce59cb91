"""The rules for a valid vote, shared by files, the API, the labelling page and the aggregators. Light to import."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from newsjury_ensemble.exceptions import InputError

SUM_TOLERANCE = 0.02
"""How far a vote's probabilities may sum from 1, since voters round them."""
FLOAT_TOLERANCE = 1e-9
"""Probabilities that sum to 1 within this are not rescaled, so that they keep their exact values."""
MAX_RATIONALE_LENGTH = 2000
NEUTRAL_LABELS = {"neutral", "neu", "neut", "flat", "hold", "unchanged", "neutre"}
"""The labels that mean neither up nor down, in lower case."""
_NUMBER_TYPES = (float, Real)  # `float` first: a check against the abstract class is several times slower.


def find_neutral_index(labels: Sequence[str], positive: str | None) -> int | None:
    """Return the index of the first of `labels`, other than `positive`, that is neutral, or None."""
    return next((i for i, label in enumerate(labels) if label != positive and label.casefold() in NEUTRAL_LABELS), None)


def is_invalid_sum(total: Any) -> Any:
    """Return whether the sum, or each sum of the array, `total` is too far from 1. NaN gives False."""
    return abs(total - 1) > SUM_TOLERANCE


def rescale_probabilities(row: list[float]) -> list[float]:
    """Return the probabilities in `row` divided by their sum."""
    total = sum(row)
    return row if abs(total - 1) < FLOAT_TOLERANCE else [probability / total for probability in row]


def parse_vote(value: str | float | Mapping[str, float], labels: Sequence[str], positive: str | None) -> list[float]:
    """Return the probability of each of `labels`, rescaled to sum to 1. Raises `InputError` for an invalid vote.

    `value` is a label, the probability of the `positive` label, or probabilities by label.
    """
    if isinstance(value, str):
        if value in labels:
            return [float(label == value) for label in labels]
        value = {value: 1.0}
    elif not isinstance(value, Mapping):
        if len(labels) > 2 or positive is None:
            raise InputError("One probability needs two labels, one of them positive. Give probabilities per label.")
        if not isinstance(value, _NUMBER_TYPES):
            raise InputError(f"{value!r} is not a label, a probability or probabilities by label.")
        value = {label: float(value) if label == positive else 1 - float(value) for label in labels}
    for label in value:
        if label not in labels:
            raise InputError(f"{str(label)[:100]!r} is not one of the labels: {', '.join(labels)}.")
    row = [value.get(label, 0.0) for label in labels]
    if not all(isinstance(item, _NUMBER_TYPES) and 0 <= item <= 1 for item in row) or is_invalid_sum(sum(row)):
        raise InputError(f"Probabilities must be between 0 and 1 and sum to 1, but are {row}.")
    return rescale_probabilities(row)
