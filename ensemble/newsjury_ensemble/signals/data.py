"""The arrays from which any voter's signal page and the signals table are computed, and their stored form."""

import io
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.durations import SESSION, Horizon
from newsjury_ensemble.evidence.target import NO_LABEL, Target
from newsjury_ensemble.market.bars import MISSING
from newsjury_ensemble.market.calendar import get_exchange_timezone
from newsjury_ensemble.market.outcomes import Market
from newsjury_ensemble.run import Run
from newsjury_ensemble.scoring.blocks import Blocks, build_blocks, to_local_days
from newsjury_ensemble.scoring.price_moves import PriceMoves
from newsjury_ensemble.scoring.seal import mask_sealed_period
from newsjury_ensemble.signals.daily_prices import DailyPrices, build_daily_prices
from newsjury_ensemble.signals.values import SignalSet
from newsjury_ensemble.signals.windows import IntradayPrices, PricePath, build_daily_path, build_session_path

RECENT_SESSION_COUNTS = (1, 5, 20)
RECENT_MINUTES = (1, 5, 60)
EVENT_SESSIONS = (-5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5)
EVENT_MINUTES = (-60, -30, -15, -5, -1, 0, 1, 5, 15, 30, 60)

Record = TypeVar("Record", DailyPrices, PricePath, SignalSet, "TargetReturns", "StoryReturns")


@dataclass(frozen=True)
class TargetReturns:
    """The scored returns of one target with the leaderboard's blocks. Arrays have one entry per story."""

    returns: Floats
    """NaN unless the leaderboard scores the story."""
    block_index: Ints
    move_sign: Ints
    """With `move_size`, the fields of `PriceMoves`. Both are empty if the target has none."""
    move_size: Floats

    def get_blocks(self) -> Blocks:
        """Return the leaderboard's blocks of this target."""
        moves = PriceMoves(self.move_sign, self.move_size) if len(self.move_sign) else None
        is_leaked = np.zeros(len(self.returns), dtype=bool)
        return Blocks(self.block_index, int(self.block_index.max()) + 1, True, 0, is_leaked, price_moves=moves)


@dataclass(frozen=True)
class StoryReturns:
    """The returns around each story's start price, less the benchmark's; NaN where prices are missing."""

    is_traded: Flags
    """False in the training period."""
    recent_returns: Floats
    """Stories by lookback periods that end at or before the start price."""
    event_offsets: Ints
    """Sessions, or minutes for an intraday target, from the start price."""
    event_returns: Floats
    """Stories by `event_offsets`: the price relative to the start price."""


def serialize_record(record: Record) -> bytes:
    """Return the arrays of the dataclass `record` as an NPZ file."""
    arrays: dict[str, Any] = {field.name: getattr(record, field.name) for field in fields(record)}
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def deserialize_record(record_type: type[Record], content: bytes) -> Record:
    """Return the `record_type` that `serialize_record` turned into `content`."""
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return record_type(**arrays)


class SignalData:
    """Computes each record from `run` on first use, without the outcomes and prices of a sealed period."""

    def __init__(self, run: Run) -> None:
        self._run = mask_sealed_period(run)
        self._evidence = self._run.evidence
        self.targets = [name for name, target in self._evidence.targets.items() if target.is_return]

    @cached_property
    def daily(self) -> DailyPrices:
        return build_daily_prices(self._evidence)

    @cached_property
    def target_returns(self) -> dict[str, TargetReturns]:
        return {name: self._build_target_returns(self._evidence.targets[name]) for name in self.targets}

    @cached_property
    def _intraday(self) -> IntradayPrices:
        return IntradayPrices(self._evidence, self.daily)

    @cached_property
    def _session_outcomes(self) -> pd.DataFrame:
        """Per story, the `return` from the first open at or after its decision time, and its `known_at`."""
        evidence, settings = self._evidence, self._evidence.settings
        outcomes = evidence.outcomes[evidence.outcomes["target"] == SESSION]
        if settings.reaction and settings.exchange:
            # The outcome of a reaction starts before its story, so it cannot be traded.
            market = Market(evidence.prices, evidence.stories, settings.with_overrides(reaction=False))
            outcomes, _ = market.compute_outcomes(Horizon.parse(SESSION))
        return outcomes.set_index("story").reindex(evidence.stories["id"])

    @property
    def _session_returns(self) -> Floats:
        return self._session_outcomes["return"].to_numpy(np.float64)

    @cached_property
    def _session_of_open(self) -> Ints:
        """Per story, the session of its row in `_session_outcomes`, or `MISSING`."""
        evidence, days = self._evidence, self.daily.days
        # A market that never closes ends its session at midnight, on the next calendar day.
        known_at = self._session_outcomes["known_at"] - np.timedelta64(1, "us")
        own_session = self.daily.story_session
        own_day = np.append(days, np.datetime64("NaT"))[own_session]
        exchange = evidence.settings.exchange
        close_days = to_local_days(
            known_at, get_exchange_timezone(exchange) if exchange else evidence.settings.timezone
        )
        sessions = own_session + (close_days > own_day)
        return np.where((own_session == MISSING) | (sessions >= len(days)), MISSING, sessions)

    def _build_target_returns(self, target: Target) -> TargetReturns:
        is_scored = self._evidence.is_scored & (target.true_labels != NO_LABEL)
        blocks = build_blocks(self._evidence, target, is_scored)
        moves = blocks.price_moves or PriceMoves(np.empty(0, np.int64), np.empty(0))
        return TargetReturns(
            np.where(is_scored, target.returns, np.nan), blocks.block_index, moves.sign, moves.size_quantile
        )

    def build_signals(self, target_name: str) -> SignalSet:
        """Return every voter's signal for the target `target_name`."""
        return SignalSet.from_run(self._run, target_name)

    def build_path(self, target_name: str) -> PricePath:
        """Return the prices over which a position in the target `target_name` is held."""
        horizon = Horizon.parse(target_name)
        if horizon.starts_at_open:
            return build_session_path(self.daily, self._session_of_open, self._session_returns)
        if horizon.session_count:
            return build_daily_path(self.daily, horizon.session_count)
        return self._intraday.build_path(horizon.duration)

    def build_story_returns(self, target_name: str) -> StoryReturns:
        """Return the returns before and after each story's start price for the target `target_name`."""
        horizon = Horizon.parse(target_name)
        if horizon.starts_at_open:
            return self._build_open_story_returns(self._session_returns)
        return self._close_story_returns if horizon.session_count else self._intraday_story_returns

    @cached_property
    def _close_story_returns(self) -> StoryReturns:
        compute = self.daily.compute_story_returns
        recent_returns = np.column_stack([compute(-count, 0) for count in RECENT_SESSION_COUNTS])
        event_returns = np.column_stack([np.sign(k) * compute(min(k, 0), max(k, 0)) for k in EVENT_SESSIONS])
        return StoryReturns(self._is_traded, recent_returns, np.array(EVENT_SESSIONS), event_returns)

    def _build_open_story_returns(self, session_returns: Floats) -> StoryReturns:
        """Return the returns around each story's open. Offset -1 is the close before it, and 1 the close after it."""
        compute, sessions = self.daily.compute_story_returns, self._session_of_open
        close = np.where(sessions == MISSING, 0, sessions - self.daily.story_session)
        # Rounding keeps an overnight gap of zero from carrying the outcome in its last bits.
        gap = (compute(close - 1, close) - session_returns).round(9)
        recent_returns = np.column_stack([gap, *(compute(close - 1 - n, close - 1) for n in RECENT_SESSION_COUNTS)])
        before = [-gap - compute(close + k, close - 1) for k in EVENT_SESSIONS if k < 0]
        after = [session_returns + compute(close, close + k - 1) for k in EVENT_SESSIONS if k > 0]
        event_returns = np.column_stack([*before, np.zeros(len(gap)), *after])
        return StoryReturns(self._is_traded, recent_returns, np.array(EVENT_SESSIONS), event_returns)

    @cached_property
    def _intraday_story_returns(self) -> StoryReturns:
        returns = {minutes: self._intraday.compute_story_returns(minutes) for minutes in EVENT_MINUTES}
        recent_returns = [returns[-minutes] for minutes in RECENT_MINUTES]
        recent_returns += [self.daily.compute_story_returns(-1 - count, -1) for count in RECENT_SESSION_COUNTS]
        event_returns = np.column_stack([np.sign(minutes) * returns[minutes] for minutes in EVENT_MINUTES])
        return StoryReturns(self._is_traded, np.column_stack(recent_returns), np.array(EVENT_MINUTES), event_returns)

    @cached_property
    def _is_traded(self) -> Flags:
        evidence = self._evidence
        if evidence.settings.mode != "live":
            return evidence.is_scored
        # A live project's training history has no scored outcome, and precedes its ledger.
        has_outcome = np.any([target.true_labels != NO_LABEL for target in evidence.targets.values()], axis=0)
        return np.asarray(evidence.is_scored & np.logical_or.accumulate(has_outcome))
