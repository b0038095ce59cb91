"""One voter's signal on one return target: everything that its page reports, computed on first use."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.durations import Horizon
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.market.bars import MISSING
from newsjury_ensemble.scoring.blocks import Blocks, get_block_length
from newsjury_ensemble.scoring.inference import ALPHA
from newsjury_ensemble.scoring.predictions import COMPUTED_KINDS
from newsjury_ensemble.scoring.ranking import count_tests
from newsjury_ensemble.signals import statistics
from newsjury_ensemble.signals.daily_prices import DailyPrices
from newsjury_ensemble.signals.data import SignalData, StoryReturns, TargetReturns
from newsjury_ensemble.signals.factor import QUANTILE_COUNT, FactorStatistics, analyze_matrices
from newsjury_ensemble.signals.portfolio import Portfolio, simulate_portfolio
from newsjury_ensemble.signals.statistics import Estimate
from newsjury_ensemble.signals.table import compute_factor
from newsjury_ensemble.signals.values import Signal
from newsjury_ensemble.signals.windows import PricePath
from newsjury_ensemble.targets import sort_targets
from newsjury_ensemble.voter_names import is_before_cutoff

DECAY_HORIZONS = ("1d", "2d", "5d", "10d")
MIN_DAILY_ASSETS = 10
MAX_ASSET_SHARE = 0.25
MIN_EVENT_SHARE = 0.05
SIDE_NAMES = {-1: "down", 0: "neutral", 1: "up"}


@dataclass(frozen=True)
class SignalAnalysis:
    """The statistics of `signal`. `scores` is the voter's row on a leaderboard that has `test_count` tests."""

    signal: Signal
    scores: Mapping[str, Any]
    test_count: int
    daily: DailyPrices
    target_returns: Mapping[str, TargetReturns]
    """For every return target."""
    story_returns: StoryReturns
    path: PricePath

    @cached_property
    def _target(self) -> TargetReturns:
        return self.target_returns[self.scores["target"]]

    @cached_property
    def _returns(self) -> Floats:
        return self._target.returns[self.signal.story_index]

    @cached_property
    def _block_index(self) -> Ints:
        return self._target.block_index[self.signal.story_index]

    @cached_property
    def _is_traded(self) -> Flags:
        return self.story_returns.is_traded[self.signal.story_index]

    def adjust_p_value(self, p_value: float) -> float:
        """Return `p_value` corrected as the leaderboard's smallest is: multiplied by the number of tests."""
        return float(np.minimum(p_value * max(self.test_count, 1), 1))

    @cached_property
    def ic(self) -> Estimate:
        return statistics.estimate_rank_ic(self.signal, self._target.returns, self._target.get_blocks())

    @cached_property
    def dominant_asset(self) -> tuple[str, float, Estimate] | None:
        """The symbol with over `MAX_ASSET_SHARE` of the scored stories, its share, and the IC without it; else None."""
        assets = self.daily.story_asset[self.signal.story_index[~np.isnan(self._returns)]]
        counts = np.bincount(assets[assets != MISSING])
        if np.count_nonzero(counts) < 2 or counts.max() <= MAX_ASSET_SHARE * len(assets):
            return None
        returns = np.where(self.daily.story_asset == counts.argmax(), np.nan, self._target.returns)
        ic = statistics.estimate_rank_ic(self.signal, returns, self._target.get_blocks())
        return str(self.daily.assets[counts.argmax()]), counts.max() / len(assets), ic

    @property
    def has_skill(self) -> bool:
        return bool(self.scores["skill"] == "yes")

    @cached_property
    def wrong_p_value(self) -> float:
        """The corrected p-value of the opposite signal; NaN if the leaderboard does not test the voter."""
        if pd.isna(self.scores["p_value"]) or is_before_cutoff(self.scores["voter"]):
            return np.nan
        p_value = statistics.compute_wrong_p_value(self.signal, self._target.returns, self._target.get_blocks())
        if self.scores["kind"] in COMPUTED_KINDS and not np.isnan(p_value):
            # A voter that learns the base rate is highest after the sample's best days, so its level alone gives a
            # negative IC (Stambaugh's bias). Stories of one day share that level.
            is_used = ~np.isnan(self._returns)
            days = self.daily.story_session[self.signal.story_index]
            arguments = self.signal.value[is_used], self._returns[is_used], days[is_used], self._block_index[is_used]
            has_days = (days[is_used] != MISSING).all()
            p_value = max(p_value, statistics.compute_same_day_wrong_p_value(*arguments)) if has_days else np.nan
        return self.adjust_p_value(p_value)

    @property
    def is_reliably_wrong(self) -> bool:
        return not self.has_skill and not self.ic.high >= 0 and self.wrong_p_value <= ALPHA

    @cached_property
    def decay(self) -> dict[str, Estimate]:
        """The IC against the returns of every target, and of those `DECAY_HORIZONS` that the prices cover."""
        estimates = {
            name: statistics.estimate_rank_ic(self.signal, target.returns, target.get_blocks())
            for name, target in self.target_returns.items()
        }
        for horizon in (Horizon.parse(name) for name in DECAY_HORIZONS if name not in estimates):
            returns = self.daily.compute_story_returns(0, horizon.session_count)
            returns[~self.story_returns.is_traded | (returns == 0)] = np.nan
            block_index = self.daily.story_session.clip(0) // get_block_length(horizon)
            blocks = Blocks(block_index, int(block_index.max()) + 1, True, 0, np.zeros(len(returns), dtype=bool))
            estimates[horizon.name] = statistics.estimate_rank_ic(self.signal, returns, blocks)
        estimates = {name: estimates[name] for name in sort_targets(estimates)}
        return {name: ic for name, ic in estimates.items() if not np.isnan(ic.low) or name == self.scores["target"]}

    @cached_property
    def _quantile_masks(self) -> dict[str, Flags]:
        if self.signal.is_graded:
            groups = np.floor((self.signal.past_rank + 1) / 2 * QUANTILE_COUNT)
            names = {index: f"Q{index + 1}" for index in range(QUANTILE_COUNT)}
        else:
            groups, names = self.signal.face_position, SIDE_NAMES
        masks = {name: (groups == key) & ~np.isnan(self._returns) for key, name in names.items()}
        return {name: mask for name, mask in masks.items() if mask.any()}

    @cached_property
    def quantile_returns(self) -> dict[str, Estimate]:
        """The mean return by quantile of the voter's past values, or by label, from the lowest to the highest."""
        returns, blocks = self._returns, self._block_index
        return {name: statistics.estimate_mean(returns[m], blocks[m]) for name, m in self._quantile_masks.items()}

    @cached_property
    def spread(self) -> Estimate:
        """The mean return of the last of `quantile_returns` less that of the first."""
        masks = list(self._quantile_masks.values())
        return statistics.estimate_difference(self._returns, masks[-1], masks[0], self._block_index)

    def _simulate_positions(self, positions: Floats) -> Portfolio | None:
        return simulate_portfolio(self.path, self.signal.story_index, positions * self._is_traded, self.daily.days)

    @cached_property
    def portfolio(self) -> Portfolio | None:
        return self._simulate_positions(self.signal.position)

    @cached_property
    def long_portfolio(self) -> Portfolio | None:
        """The portfolio that buys on every story that the voter answered."""
        return self._simulate_positions(np.ones(len(self.signal.value)))

    def estimate_sharpe(self, portfolio: Portfolio, cost: float) -> Estimate:
        """Return the Sharpe ratio of `portfolio` after `cost` basis points, with an interval over blocks of days."""
        returns, sharpe = portfolio.compute_net_returns(cost), portfolio.compute_sharpe(cost)
        if np.isnan(sharpe):
            return Estimate(np.nan, np.nan, np.nan, len(returns))
        block_index = np.arange(len(returns)) // get_block_length(Horizon.parse(self.scores["target"]))
        scale = np.sqrt(portfolio.days_per_year) / returns.std(ddof=1)
        return statistics.estimate_mean(returns * scale, block_index)

    @cached_property
    def _events(self) -> tuple[Floats, Floats, Ints]:
        """The event returns, positions and blocks of the traded stories that have prices over the whole window."""
        returns = self.story_returns.event_returns[self.signal.story_index]
        is_used = self._is_traded & ~np.isnan(returns).any(axis=1)
        block_index = self.daily.story_session[self.signal.story_index[is_used]].clip(0)
        if Horizon.parse(self.scores["target"]).session_count:
            block_index = block_index // get_block_length(Horizon.parse(f"{self.story_returns.event_offsets[-1]}d"))
        return returns[is_used], self.signal.position[is_used], block_index

    @cached_property
    def event_paths(self) -> dict[str, list[Estimate]]:
        """By side, the mean price relative to the start price at each of `story_returns.event_offsets`."""
        returns, positions, block_index = self._events
        masks = {name: positions == side for side, name in SIDE_NAMES.items()}
        # The wide interval of a few stories would hide the other lines.
        masks = {name: mask for name, mask in masks.items() if mask.sum() > MIN_EVENT_SHARE * len(mask)}
        return {
            name: [statistics.estimate_mean(column, block_index[mask]) for column in returns[mask].T]
            for name, mask in masks.items()
        }

    @cached_property
    def event_differences(self) -> tuple[Estimate, Estimate]:
        """The mean return of `up` stories less that of `down` stories, before and after the start price."""
        returns, positions, block_index = self._events
        before, after = (
            statistics.estimate_difference(column, positions > 0, positions < 0, block_index)
            for column in (-returns[:, 0], returns[:, -1])
        )
        return before, after

    @cached_property
    def partial_ic(self) -> tuple[Estimate, float] | None:
        """The IC net of recent returns, and its corrected p-value in the direction of `ic`. None without those."""
        controls = self.story_returns.recent_returns[self.signal.story_index]
        is_used = ~np.isnan(self._returns) & ~np.isnan(controls).all(axis=1)
        if is_used.sum() < 10 * controls.shape[1]:
            return None
        values, returns, controls = (array[is_used] for array in (self.signal.value, self._returns, controls))
        estimate, positive, negative = statistics.estimate_partial_ic(
            values, returns, controls, self._block_index[is_used]
        )
        return estimate, self.adjust_p_value(negative if self.is_reliably_wrong else positive)

    @property
    def adds_information(self) -> bool:
        """Whether a signal that has skill, or is reliably wrong, remains so net of recent returns."""
        return (self.has_skill or self.is_reliably_wrong) and bool(self.partial_ic and self.partial_ic[1] <= ALPHA)

    def analyze_daily_factor(self, half_life: float) -> FactorStatistics | None:
        """Return the statistics of the exported factor with `half_life` against the next session's return.

        Only dates with `MIN_DAILY_ASSETS` symbols in the traded period count. None if there is no such date.
        """
        daily, (cells, values) = self.daily, compute_factor(self.signal, self.daily, half_life)
        factor = np.full(daily.levels.shape, np.nan)
        factor.flat[cells] = values
        returns = np.expm1(np.diff(daily.levels, axis=0, append=np.nan))
        is_skipped = (~np.isnan(factor + returns)).sum(axis=1) < MIN_DAILY_ASSETS
        sessions = daily.story_session[self.story_returns.is_traded]
        is_skipped[: sessions[sessions >= 0].min(initial=len(daily.days))] = True
        if is_skipped.all():
            return None
        factor[is_skipped] = np.nan
        return analyze_matrices(pd.DatetimeIndex(daily.days), factor, {"1d": returns})


def analyze_signals(
    data: SignalData, leaderboard: pd.DataFrame, target: str, voters: Iterable[str]
) -> Iterator[SignalAnalysis]:
    """Yield the analysis of each of `voters` on the return `target` of `data`, whose scores are in `leaderboard`.

    Raises `InputError` if `target` is not a return, or a voter has no row on it.
    """
    if target not in data.targets:
        raise InputError.for_field("target", f"{target!r} is not one of the return targets {data.targets}.")
    signals, rows = data.build_signals(target), leaderboard[leaderboard["target"] == target]
    market = data.daily, data.target_returns, data.build_story_returns(target), data.build_path(target)
    test_count = count_tests(leaderboard)
    for voter in voters:
        if not (records := rows[rows["voter"] == voter].to_dict("records")):
            raise InputError.for_field("voter", f"there is no voter {voter!r} at {target}.")
        scores = {str(name): value for name, value in records[0].items()}
        yield SignalAnalysis(signals.get_signal(voter), scores, test_count, *market)
