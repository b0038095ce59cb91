"""The point-in-time table of signals by date and asset, which alphalens reads as factors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.durations import Horizon
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.market.bars import MISSING
from newsjury_ensemble.run import Run
from newsjury_ensemble.settings.study import StudySettings
from newsjury_ensemble.signals.daily_prices import DailyPrices
from newsjury_ensemble.signals.data import SignalData
from newsjury_ensemble.signals.values import Signal, SignalSet
from newsjury_ensemble.voter_names import is_before_cutoff

INDEX_NAMES = ["date", "asset"]
HALF_LIVES_KEPT = 5
MAX_CELL_COUNT = 30_000_000
"""Above this, the table keeps the voters with most answers."""


def choose_factor_target(targets: Sequence[str], primary_target: str | None) -> str | None:
    """Return the one of the sorted return `targets` whose forecasts make the table, or None if there is none.

    It is `primary_target`, else the shortest that runs from close to close, else the longest.
    """
    if primary_target in targets:
        return primary_target
    daily = [name for name in targets if (horizon := Horizon.parse(name)).session_count and not horizon.starts_at_open]
    return next(iter([*daily, *targets[-1:]]), None)


def compute_factor(signal: Signal, daily: DailyPrices, half_life: float) -> tuple[Ints, Floats]:
    """Return the cells (session times asset count, plus asset) in which `signal` has a value, and those values.

    A value is the sum over sessions of the mean strength of the stories that can first be traded at that close,
    halved every `half_life` sessions and dropped after `HALF_LIVES_KEPT` half-lives.
    """
    is_priced = daily.story_session[signal.story_index] != MISSING
    stories, asset_count = signal.story_index[is_priced], len(daily.assets)
    story_cells = daily.story_session[stories] * asset_count + daily.story_asset[stories]
    cells, cell_index = np.unique(story_cells, return_inverse=True)
    means = np.bincount(cell_index, signal.strength[is_priced]) / np.bincount(cell_index)
    max_age = min(math.floor(HALF_LIVES_KEPT * half_life), len(daily.days))
    values = np.zeros(daily.levels.size + max_age * asset_count)
    has_value = np.zeros(len(values), dtype=bool)
    for age in range(max_age + 1):
        values[cells + age * asset_count] += means * 0.5 ** (age and age / half_life)
        has_value[cells + age * asset_count] = True
    cells = np.flatnonzero(has_value[: daily.levels.size])
    return cells, values[cells]


def assemble_signal_table(
    signals: SignalSet | None, daily: DailyPrices, half_life: float, voters: Sequence[str] | None = None
) -> pd.DataFrame:
    """Return the table of `signals` on the grid of `daily` for `voters` (default: all), decayed by `half_life`."""
    factors: dict[str, tuple[Ints, Floats]] = {}
    has_value = np.zeros(daily.levels.size, dtype=bool)
    if signals is not None:
        by_activity = signals.voters[np.argsort(-np.diff(signals.offsets), kind="stable")].tolist()
        # A language model's votes from before its knowledge cutoff are not point-in-time.
        for voter in [name for name in by_activity if not is_before_cutoff(name)] if voters is None else voters:
            if voters is None and factors and (len(factors) + 1) * np.count_nonzero(has_value) > MAX_CELL_COUNT:
                break
            factors[voter] = compute_factor(signals.get_signal(voter), daily, half_life)
            has_value[factors[voter][0]] = True
    all_cells, names = np.flatnonzero(has_value), sorted(factors)
    values = np.full((len(names), len(all_cells)), np.nan)
    for column, name in zip(values, names, strict=True):
        column[np.searchsorted(all_cells, factors[name][0])] = factors[name][1]
    sessions, assets = np.divmod(all_cells, max(len(daily.assets), 1))
    # pandas accepts indexes and arrays here, and its stubs only sequences.
    levels: Any = [pd.DatetimeIndex(daily.days.astype("datetime64[us]")), pd.Index(daily.assets, dtype="str")]
    codes: Any = [sessions, assets]
    index = pd.MultiIndex(levels, codes, names=INDEX_NAMES).remove_unused_levels()
    columns = pd.Index([f"voter:{name}" if name in INDEX_NAMES else name for name in names], dtype="str")
    return pd.DataFrame(values.T, index, columns, copy=False)


def build_signal_table(
    run: Run, *, target: str | None = None, half_life: float | None = None, voters: Sequence[str] | None = None
) -> pd.DataFrame:
    """Return the signals of `run`, indexed by `date` and `asset`, with one column per voter.

    A row uses only stories that were decided by that date's close. `target` selects the forecasts of models and
    ensembles (default: see `choose_factor_target`), `half_life` is in sessions (default: the setting), and `voters`
    selects the columns. Without prices the table is empty. Raises `InputError` for an unknown target or voter.
    """
    data, settings = SignalData(run), run.evidence.settings
    if target is not None and target not in data.targets:
        raise InputError.for_field("target", f"{target!r} is not one of the return targets {data.targets}.")
    half_life = settings.half_life if half_life is None else StudySettings(half_life=half_life).half_life
    target = target or choose_factor_target(data.targets, settings.primary_target)
    signals = data.build_signals(target) if target else None
    if unknown := sorted(set(voters or ()) - set(signals.voters.tolist() if signals else ())):
        raise InputError.for_field("voters", f"there is no voter {unknown[0]!r} on a return target.")
    return assemble_signal_table(signals, data.daily, half_life, voters)
