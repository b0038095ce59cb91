"""Partitions of the stories by period, topic and symbol. They describe results and never enter a forecast."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.periods import MAX_PERIODS, name_finest_periods
from newsjury_ensemble.text.topics import get_story_topics

MAX_FACET_VALUES = 60


@dataclass(frozen=True)
class Facets:
    """Boolean indicator tables of stories by period, by symbol and by topic."""

    evidence: Evidence

    @cached_property
    def periods(self) -> pd.DataFrame:
        times = self.evidence.stories["decision_at"]
        names = assign_period_names(times[self.evidence.is_scored], self.evidence.settings.timezone)
        return pd.get_dummies(pd.Categorical(names.reindex(times.index), names.dropna().unique()))

    @cached_property
    def symbols(self) -> pd.DataFrame:
        return build_indicator_table(self.evidence.stories["symbol"])

    @cached_property
    def topics(self) -> pd.DataFrame:
        return build_indicator_table(self.topic_names)

    @property
    def has_learned_topics(self) -> bool:
        return not (self.evidence.stories["topics"] != "").any()

    @cached_property
    def topic_names(self) -> "pd.Series[str]":
        return get_story_topics(self.evidence.stories, self.evidence.settings.resample_seed)


def build_indicator_table(cells: "pd.Series[str]") -> pd.DataFrame:
    """Return an indicator column for each of the most frequent values in `cells`, where `|` separates values."""
    cell_index, unique_cells = pd.factorize(cells)
    values = pd.Series(unique_cells, dtype="str").str.split("|").explode()
    values = values[values != ""]
    counts = pd.Series(np.bincount(cell_index)[values.index], index=values.to_numpy()).groupby(level=0).sum()
    names = counts.sort_values(ascending=False, kind="stable").index[:MAX_FACET_VALUES]
    column = names.get_indexer(pd.Index(values))
    indicators = np.zeros((len(unique_cells), len(names)), dtype=bool)
    indicators[values.index[column >= 0], column[column >= 0]] = True
    return pd.DataFrame(indicators[cell_index], columns=names)


def assign_period_names(times: "pd.Series[pd.Timestamp]", timezone: str, limit: int = MAX_PERIODS) -> "pd.Series[str]":
    """Return the finest calendar periods of `times` that number at most `limit`; without times, quintiles."""
    is_dated = times.notna().all() and times.nunique() > 1
    if is_dated and (periods := name_finest_periods(times, timezone, limit)) is not None:
        return pd.Series(periods, index=times.index).astype("str")
    quintile = np.arange(len(times)) * 5 // max(len(times), 1)
    return pd.Series(np.array([f"part {part} of 5" for part in range(1, 6)])[quintile], index=times.index, dtype="str")
