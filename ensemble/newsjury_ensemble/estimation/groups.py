"""Story columns by the names that users know, and the groups of stories that their values define."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from newsjury_ensemble.arrays import Flags, Ints
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.periods import PERIOD_UNITS, name_finest_periods, name_periods
from newsjury_ensemble.tables.columns import FIELDS, normalize_heading
from newsjury_ensemble.tables.metadata import get_metadata_columns

ALL_GROUP = "all"
BLANK_GROUP = "(blank)"
MAX_GROUPS = 5000
SAMPLED_HEADING, CHANCE_HEADING = "sampled", "sampling_chance"
_FIELD_BY_NAME = {"topic": "topics", "symbol": "symbol"}


@dataclass(frozen=True)
class Groups:
    """Named sets of stories. A story with several topics is in several groups."""

    names: list[str]
    membership: sparse.csr_array
    """Stories by groups: 1 where the story is in the group."""

    @classmethod
    def from_codes(cls, codes: Ints, names: Sequence[str]) -> "Groups":
        """Return the partition in which story `i` is in the group `names[codes[i]]`."""
        shape = len(codes), len(names)
        return cls(list(names), sparse.csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), shape=shape))

    @cached_property
    def sizes(self) -> Ints:
        """The number of stories in each group."""
        return np.bincount(self.membership.indices, minlength=len(self.names))

    def select_stories(self, is_selected: Flags) -> "Groups":
        """Return the groups without the stories outside `is_selected`. Story indexes and names are unchanged."""
        if is_selected.all():
            return self
        membership = sparse.csr_array(self.membership.multiply(is_selected[:, None]))
        membership.eliminate_zeros()
        return Groups(self.names, membership)


def _map_file_columns(stories: pd.DataFrame) -> dict[str, str]:
    numeric_columns = {name.removeprefix("x_"): name for name in map(str, stories.columns) if name.startswith("x_")}
    return numeric_columns | get_metadata_columns(stories.columns)


def find_file_column(stories: pd.DataFrame, heading: str) -> str | None:
    """Return the column of `stories` that holds the file's extra column `heading`, ignoring case and punctuation."""
    columns = _map_file_columns(stories)
    if heading in columns:
        return columns[heading]
    key = normalize_heading(heading)
    return next((name for text, name in columns.items() if key in map(normalize_heading, (text, name))), None)


def list_grouping_columns(stories: pd.DataFrame) -> list[str]:
    """Return the values of `by` that suit `stories`: their file's extra columns, `topic`, `symbol` and periods."""
    names = [heading for heading in _map_file_columns(stories) if heading not in (SAMPLED_HEADING, CHANCE_HEADING)]
    names += [name for name, field in _FIELD_BY_NAME.items() if (stories[field] != "").any()]
    names += ["period", *PERIOD_UNITS] if stories["published_at"].notna().any() else []
    return list(dict.fromkeys(names))


def get_column(stories: pd.DataFrame, name: str, timezone: str, field: str) -> "pd.Series[Any]":
    """Return the values of the story column `name`, with periods in `timezone`. An error names the option `field`."""
    if column := find_file_column(stories, name):
        return stories[column]
    key, times = normalize_heading(name), stories["published_at"]
    for column in _FIELD_BY_NAME.values():
        if key in FIELDS["stories"][column] and (stories[column] != "").any():
            return stories[column]
    if key in ("period", *PERIOD_UNITS, *FIELDS["stories"]["published_at"]) and times.notna().any():
        periods = None if key in PERIOD_UNITS else name_finest_periods(times, timezone)
        if periods is None:
            periods = name_periods(times, timezone, key if key in PERIOD_UNITS else "year")
        return pd.Series(periods, index=stories.index)
    choices = list_grouping_columns(stories)
    advice = f"Choose from: {', '.join(choices)}." if choices else "Add that column to the stories file."
    raise InputError.for_field(field, f"the stories have no column {name[:100]!r}. {advice}")


def group_stories(values: "pd.Series[Any]", name: str, field: str, max_count: int = MAX_GROUPS) -> Groups:
    """Return one group per distinct value in `values`, the column `name`, sorted, and last one for blank values.

    More than `max_count` groups raise `InputError` for the option `field`.
    """
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    cells = pd.Series(distinct.astype(object) if isinstance(distinct.dtype, pd.CategoricalDtype) else distinct)
    if values.name == "topics":
        cells = cells.str.split("|").explode()
    cell_codes, group_values = pd.factorize(cells.mask(cells == ""), sort=True, use_na_sentinel=False)
    if len(group_values) > max_count:
        detail = f"{name!r} has {len(group_values):,} different values, over the limit of {max_count:,}."
        raise InputError.for_field(field, f"{detail} Choose a column with fewer.")
    names = [_format_group_name(value, name) for value in group_values]
    shape = len(distinct), len(names)
    groups_by_cell = sparse.csr_array((np.ones(len(cells)), (cells.index.to_numpy(), cell_codes)), shape=shape)
    return Groups(names, groups_by_cell.sign()[codes])


def _format_group_name(value: Any, column: str) -> str:
    if pd.isna(value):
        return BLANK_GROUP
    if isinstance(value, float):
        return f"{value:.15g}"
    return f"{column}={value}" if value in (ALL_GROUP, BLANK_GROUP) else str(value)
