"""The language models in a votes table, and the votes that they may have cast with hindsight."""

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import NO_TIME, Flags, to_micros
from newsjury_ensemble.knowledge_cutoff import UNKNOWN_CUTOFF, get_cutoff_time
from newsjury_ensemble.settings import Settings


def find_recallable_votes(votes: pd.DataFrame, stories: pd.DataFrame, settings: Settings) -> Flags:
    """Return which `votes` a language model cast on a story whose aftermath it may have been trained on.

    `votes` has a `story_index` into `stories`. Without a known cutoff, only a live vote whose `voted_at` precedes the
    decision time is safe.
    """
    may_recall = np.zeros(len(votes), dtype=bool)
    if "knowledge_cutoff" not in votes:
        return may_recall
    story_indexes, cutoffs = votes["story_index"].to_numpy(np.int64), votes["knowledge_cutoff"].fillna("")
    published_at, decision_at = (to_micros(stories[name])[story_indexes] for name in ("published_at", "decision_at"))
    for cutoff in filter(None, cutoffs.unique()):
        if cutoff == UNKNOWN_CUTOFF:
            voted_at = to_micros(votes["voted_at"])
            is_safe = (settings.mode == "live") & (voted_at != NO_TIME) & (voted_at <= decision_at)
        else:
            times = np.where(published_at == NO_TIME, decision_at, published_at)
            is_safe = times >= get_cutoff_time(cutoff).timestamp() * 1e6
        may_recall |= (cutoffs == cutoff).to_numpy() & ~is_safe
    return may_recall


def get_model_prices(votes: pd.DataFrame) -> dict[str, float]:
    """Return the mean `cost` of a vote, or NaN, for each language model in `votes`."""
    if "knowledge_cutoff" not in votes:
        return {}
    rows = votes.loc[votes["knowledge_cutoff"].fillna("") != ""].reindex(columns=["voter", "cost"])
    return {str(voter): float(cost) for voter, cost in rows.groupby("voter")["cost"].mean().items()}
