"""Store an outcomes table."""

import numpy as np
import pandas as pd
from django.utils import timezone

from newsjury_annotation.imports.matching import build_story_filter, is_equal, join_stories
from newsjury_annotation.imports.staging import Staging
from newsjury_annotation.models import Outcome, PriceBlock
from newsjury_annotation.selectors import dataframes
from newsjury_annotation.selectors.evidence import resolve_outcomes
from newsjury_ensemble.arrays import Flags


def store_outcomes(staging: Staging, table: pd.DataFrame) -> None:
    """Store the outcomes in `table`, and set the row counts of the upload."""
    upload, table = staging.upload, join_stories(staging, table)
    upload.added, upload.corrected = add_outcomes(staging, table[~_find_computed_rows(staging, table)])
    upload.known = len(table) - upload.added - upload.corrected


def _find_computed_rows(staging: Staging, table: pd.DataFrame) -> Flags:
    """Mark the rows with `source=prices` that the project's own prices resolve. A stored copy would go stale."""
    is_from_prices = (table["source"] == Outcome.Source.PRICES).to_numpy()
    if not is_from_prices.any() or not PriceBlock.objects.for_project(staging.project).exists():
        return np.zeros(len(table), dtype=bool)
    evidence, keys = resolve_outcomes(staging.project, uploaded=False), ["story", "target"]
    computed = evidence.outcomes[keys] if evidence else table[keys].iloc[:0]
    return np.asarray(is_from_prices & pd.MultiIndex.from_frame(table[keys]).isin(pd.MultiIndex.from_frame(computed)))


def add_outcomes(staging: Staging, table: pd.DataFrame) -> tuple[int, int]:
    """Store the rows of `table` that are new or differ from the stored outcomes, and return those two counts."""
    project, keys = staging.project, ["story", "target", "source"]
    outcomes = Outcome.objects.for_project(project).filter(build_story_filter(table))
    stored = dataframes.load_outcomes(project, outcomes, clamp_to_arrival=False)
    if pending := staging.get_pending("outcomes"):
        stored = pd.concat([stored, *pending]).drop_duplicates(keys, keep="last")
    previous = table[keys].merge(stored, how="left", on=keys)
    is_stored = previous["label"].notna().to_numpy()
    unchanged = is_equal(table["label"], previous["label"]) & is_equal(table["return"], previous["return"])
    unchanged &= is_equal(table["known_at"], previous["known_at"]) | table["known_at"].isna().to_numpy()
    rows = table[["target", "label", "known_at", "source"]].assign(value=table["return"], story_id=table["pk"])
    # A correction without `known_at` inherits that of the outcome that it corrects.
    rows["known_at"] = rows["known_at"].fillna(previous["known_at"].set_axis(rows.index))
    staging.add_pending("outcomes", table.loc[~unchanged, stored.columns].assign(known_at=rows["known_at"]))
    staging.insert_rows(Outcome, rows[~unchanged].assign(arrived_at=pd.Timestamp(timezone.now())))
    return int((~is_stored).sum()), int((is_stored & ~unchanged).sum())
