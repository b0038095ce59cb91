"""Bootstrap blocks: sets of stories that are resampled together because their outcomes or votes are dependent."""

import math
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from newsjury_ensemble.arrays import Flags, Ints
from newsjury_ensemble.durations import Horizon
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.target import NO_LABEL, Target
from newsjury_ensemble.scoring.periods import assign_periods
from newsjury_ensemble.scoring.price_moves import PriceMoves, find_last_price_moves
from newsjury_ensemble.text.duplicates import find_duplicate_groups
from newsjury_ensemble.text.preprocessing import get_story_texts

MIN_BLOCKS = 20
HORIZONS_PER_BLOCK = 4
RESAMPLE_COUNT = 1000
MAX_STORY_BLOCKS = 1000


@dataclass(frozen=True)
class Blocks:
    """The assignment of one target's stories to blocks."""

    block_index: Ints
    """Per story, from 0; meaningless for stories that are not scored."""
    count: int
    is_consecutive: bool
    """Whether neighbouring blocks are neighbours in time."""
    seed: int
    is_leaked: Flags
    """Per story: its outcome leaks from an earlier duplicate or, in `periods`, from the same day."""
    periods: "Blocks | None" = None
    """Coarser blocks of whole days, if `label` outcomes cluster by day."""
    day_index: Ints | None = None
    """Per story, in `periods`. Undated stories share one value."""
    price_moves: PriceMoves | None = None
    """For an intraday return."""

    @cached_property
    def resample_counts(self) -> NDArray[np.float32]:
        """Resamples by blocks: how often each block is drawn. All voters share these, so differences are paired."""
        samples = np.random.default_rng(self.seed).integers(self.count, size=(RESAMPLE_COUNT, self.count))
        samples += np.arange(RESAMPLE_COUNT)[:, None] * self.count
        return np.bincount(samples.ravel(), minlength=samples.size).reshape(samples.shape).astype(np.float32)


def to_local_days(times: "pd.Series[pd.Timestamp]", timezone: str) -> NDArray[np.datetime64]:
    """Return the calendar date of each of `times` in `timezone`."""
    return times.dt.tz_convert(timezone).dt.tz_localize(None).to_numpy().astype("datetime64[D]")


def get_block_length(horizon: Horizon) -> int:
    """Return the block length for `horizon`: in trading days for `Nd`, else in calendar days."""
    calendar_days = math.ceil(HORIZONS_PER_BLOCK * horizon.duration / timedelta(days=1))
    return HORIZONS_PER_BLOCK * horizon.session_count or calendar_days


def build_blocks(evidence: Evidence, target: Target, is_scored: Flags) -> Blocks:
    """Return the blocks of the `is_scored` stories: day ranges for a return `target`, duplicate groups for `label`."""
    seed, stories, horizon = evidence.settings.resample_seed, evidence.stories, target.horizon
    units = _assign_day_blocks(evidence, horizon, is_scored) if horizon else find_original_stories(stories)[is_scored]
    block_index = np.zeros(len(stories), dtype=np.int64)
    block_index[is_scored], unique_units = pd.factorize(units, sort=True)
    count = max(len(unique_units), 1)
    if horizon:
        price_moves = None if horizon.session_count else find_last_price_moves(evidence, is_scored)
        return Blocks(block_index, count, True, seed, np.zeros_like(is_scored), price_moves=price_moves)
    if count > MAX_STORY_BLOCKS:
        # Random groups of independent units are independent, and capping their count bounds the cost.
        permutation, count = np.random.default_rng(seed).permutation(count), MAX_STORY_BLOCKS
        block_index[is_scored] = permutation[block_index[is_scored]] % count
    is_leaked = _find_leaked_stories(target, find_original_stories(stories))
    return Blocks(block_index, count, False, seed, is_leaked, _build_periods(evidence, target, is_scored))


def count_possible_blocks(evidence: Evidence, horizon: Horizon | None, is_selected: Flags) -> int:
    """Return an upper bound on the blocks of the `is_selected` stories at `horizon`. No outcome is read."""
    return len(np.unique(_assign_day_blocks(evidence, horizon, is_selected))) if horizon else int(is_selected.sum())


def _build_periods(evidence: Evidence, target: Target, is_scored: Flags) -> Blocks | None:
    stories, outcomes = evidence.stories, evidence.outcomes
    days = to_local_days(stories["decision_at"], evidence.settings.timezone)
    is_scored = is_scored & (target.true_labels != NO_LABEL)
    if (periods := assign_periods(days[is_scored], target.true_labels[is_scored], MIN_BLOCKS)) is None:
        return None
    block_index = np.zeros(len(stories), dtype=np.int64)
    block_index[is_scored] = periods
    untimed_ids = outcomes["story"][(outcomes["target"] == target.name) & outcomes["known_at"].isna()]
    is_untimed = np.zeros(len(stories), dtype=np.int64)
    is_untimed[pd.Index(stories["id"]).get_indexer(pd.Index(untimed_ids))] = 1
    earlier_counts = pd.Series(is_untimed).groupby(days).cumsum().to_numpy() - is_untimed
    seed, day_index = evidence.settings.resample_seed, np.unique(days, return_inverse=True)[1]
    return Blocks(block_index, int(periods.max()) + 1, True, seed, earlier_counts > 0, day_index=day_index)


def _find_leaked_stories(target: Target, original_index: Ints) -> Flags:
    """Return a mask of duplicates whose original's outcome was already known, if duplicates tend to share outcomes."""
    labels = target.training_labels
    was_known = target.known_from[original_index] <= np.arange(len(original_index))
    is_leaked: Flags = was_known & (labels[original_index] != NO_LABEL) & (labels != NO_LABEL)
    if not len(duplicate_labels := labels[is_leaked]):
        return is_leaked
    # A headline such as "Boston at New York" recurs with different outcomes.
    chance_agreement = ((np.bincount(duplicate_labels) / len(duplicate_labels)) ** 2).sum()
    agreement = np.mean(duplicate_labels == labels[original_index[is_leaked]])
    return is_leaked & bool(agreement > (1 + chance_agreement) / 2)


def find_original_stories(stories: pd.DataFrame) -> Ints:
    """Return, for each of `stories`, the index of the first story of which it is a duplicate or near-duplicate."""
    return _find_duplicates_cached(tuple(get_story_texts(stories)))


# The leaderboard and the report request the same stories consecutively.
_find_duplicates_cached = lru_cache(maxsize=1)(find_duplicate_groups)


def _assign_day_blocks(evidence: Evidence, horizon: Horizon, is_selected: Flags) -> Ints:
    days = to_local_days(evidence.stories["decision_at"][is_selected], evidence.settings.timezone)
    # The overlap of undated windows is unknown, so they all share one block.
    block_index = np.full(len(days), -1)
    if not (is_dated := ~np.isnat(days)).any():
        return block_index
    days, first_day = days[is_dated], days[is_dated].min()
    if horizon.session_count:
        elapsed = np.busday_count(first_day, days, holidays=_find_closed_days(evidence))
    else:
        elapsed = (days - first_day).astype(np.int64)
    length = get_block_length(horizon)
    # An incomplete last block is merged into the previous one.
    block_index[is_dated] = np.minimum(elapsed // length, max((elapsed.max() + 1) // length - 1, 0))
    return block_index


def _find_closed_days(evidence: Evidence) -> NDArray[np.datetime64]:
    if evidence.prices.empty:
        return np.empty(0, dtype="datetime64[D]")
    trading_days = np.unique(to_local_days(evidence.prices["timestamp"].drop_duplicates(), evidence.settings.timezone))
    return np.setdiff1d(np.arange(trading_days[0], trading_days[-1]), trading_days)
