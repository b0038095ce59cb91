"""The last price move before each intraday return, which bid-ask bounce tends to reverse."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import Flags, Floats, Ints, to_micros
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.market.bars import group_bars_by_symbol
from newsjury_ensemble.scoring.predictions import ScoredPredictions

PREDICTIONS_PER_SIZE_BIN = 20
MAX_SIZE_BINS = 25


@dataclass(frozen=True)
class PriceMoves:
    """The last price move before each return window. Arrays have one entry per story."""

    sign: Ints
    """Of the last non-zero move up to and including the start price; 0 if unknown."""
    size_quantile: Floats
    """Quantile in (0, 1] of the absolute move into the start price; 0 if that price did not move."""

    def assign_strata(self, preds: ScoredPredictions) -> Ints:
        """Return a stratum per entry of `preds`: the move's sign and a size bin, finer for more active voters.

        Stratifying by sign alone would credit the bounce to a voter whose probability follows the size of the move.
        """
        bin_counts = np.clip(preds.counts // PREDICTIONS_PER_SIZE_BIN, 1, MAX_SIZE_BINS)[preds.voter_index]
        size_bin = np.ceil(self.size_quantile[preds.story_index] * bin_counts).astype(np.int64)
        return size_bin * 3 + self.sign[preds.story_index] + 1


def find_last_price_moves(evidence: Evidence, is_scored: Flags) -> PriceMoves | None:
    """Return the moves of the stories in `is_scored`, or None if no intraday price precedes any of them."""
    stories, is_reaction = evidence.stories, evidence.settings.reaction
    timestamps = to_micros(stories["published_at" if is_reaction else "decision_at"])
    signs, sizes = np.zeros(len(stories), dtype=np.int64), np.zeros(len(stories))
    rows_by_symbol = stories["symbol"].groupby(stories["symbol"]).indices
    for symbol, bars in group_bars_by_symbol(evidence.prices, "intraday").items():
        if symbol not in rows_by_symbol:
            continue
        rows, bar_index = np.compress(is_scored[rows_by_symbol[symbol]], rows_by_symbol[symbol]), np.arange(len(bars))
        moves = np.nan_to_num(bars.compute_returns(bar_index - 1, bar_index))
        last_nonzero = np.maximum.accumulate(np.where(moves != 0, bar_index, 0))
        start = np.clip(np.searchsorted(bars.time[:-1], timestamps[rows]) - is_reaction, 0, len(bars) - 1)
        signs[rows], sizes[rows] = np.sign(moves[last_nonzero[start]]), np.abs(moves[start])
    if not signs.any():
        return None
    quantiles = pd.Series(sizes).where(sizes > 0).rank(pct=True).fillna(0)
    return PriceMoves(signs, np.asarray(quantiles, dtype=np.float64))
