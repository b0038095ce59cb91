"""Detection of groups and ensembles whose predictions duplicate another voter's."""

import numpy as np

from newsjury_ensemble.arrays import Floats
from newsjury_ensemble.scoring.blocks import MIN_BLOCKS
from newsjury_ensemble.scoring.predictions import ScoredPredictions

DERIVED_KINDS = ("group", "ensemble")
MIN_SOLE_SOURCE_CORRELATION = 0.5
MIN_DERIVED_SOURCE_COVERAGE = 0.9
"""An ensemble that predicts many more stories uses further voters there, so it is tested separately."""


def find_duplicated_voters(preds: ScoredPredictions) -> list[str | None]:
    """Return, per voter, the name of the voter whose `preds` it duplicates, or None. No outcome is read."""
    voter_indexes = np.flatnonzero((preds.counts >= MIN_BLOCKS) & ~preds.may_recall).tolist()
    sources = [index for index in voter_indexes if preds.kinds[index] not in DERIVED_KINDS]
    is_sole_source = np.count_nonzero(preds.counts[~np.isin(preds.kinds, DERIVED_KINDS) & ~preds.may_recall]) == 1
    derived = [index for index in voter_indexes if preds.kinds[index] in DERIVED_KINDS]
    derived.sort(key=lambda index: (preds.voters[index] != "majority", preds.kinds[index] != "group"))
    same_as: list[str | None] = [None] * len(preds.voters)
    for index in derived:
        for source in sources:
            if _is_duplicate(preds, index, source, is_sole_source and preds.kinds[source] not in DERIVED_KINDS):
                same_as[index] = preds.voters[source]
                break
        else:
            sources.append(index)
    return same_as


def _is_duplicate(preds: ScoredPredictions, voter: int, source: int, is_sole_source: bool) -> bool:
    """Return whether `source` made the same prediction on each of `voter`'s stories.

    An ensemble over a sole source only recalibrates it, so there correlated probabilities are enough.
    """
    min_count = MIN_DERIVED_SOURCE_COVERAGE * preds.counts[source] if preds.kinds[source] in DERIVED_KINDS else 0
    if not min_count <= preds.counts[voter] <= preds.counts[source]:
        return False
    rows, source_rows = (np.arange(*preds.offsets[index : index + 2]) for index in (voter, source))
    source_rows = source_rows.take(
        np.searchsorted(preds.story_index[source_rows], preds.story_index[rows]), mode="clip"
    )
    if not np.array_equal(preds.story_index[rows], preds.story_index[source_rows]):
        return False
    probabilities, source_probabilities = preds.probabilities[rows], preds.probabilities[source_rows]
    if preds.rank_values is not None and _are_opposed(preds.signals[rows], preds.signals[source_rows]):
        return False  # The calibration reverses scores that are reliably wrong.
    if is_sole_source:
        first, second = ((values - values.mean(axis=0)).ravel() for values in (probabilities, source_probabilities))
        if first @ second > MIN_SOLE_SOURCE_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second):
            return True
    if preds.probability_voters.isdisjoint((preds.voters[voter], preds.voters[source])):
        return np.array_equal(preds.predicted_labels[rows], preds.predicted_labels[source_rows])
    return np.allclose(probabilities, source_probabilities, atol=1e-6)


def _are_opposed(first: Floats, second: Floats) -> bool:
    """Return whether `first` tends to be above its median where `second` is below its own."""
    return bool(np.sign(first - np.median(first)) @ np.sign(second - np.median(second)) < 0)
