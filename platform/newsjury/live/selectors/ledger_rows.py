"""A live project's ledger as the rows of the `forecasts` table."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import pandas as pd
from django.db.models import Q

from newsjury.live.models import Forecast, ForecastEntry
from newsjury.live.selectors.targets import get_current_targets
from newsjury_annotation.models import Project, Story
from newsjury_ensemble.targets import RETURN_LABELS, is_return_target

PAGE_SIZE = 50_000
STORY_CHUNK_SIZE = 100
POSITION_STRIDE = 1000
"""A row's position is its forecast's id times this, plus the index of its entry. It bounds the computed voters."""
_FIELD_BY_COLUMN = {
    "story": "closed_story__story__key",
    "target": "target",
    "symbol": "closed_story__story__symbol",
    "late": "closed_story__late",
    "decision_at": "closed_story__decision_at",
    "written_at": "closed_story__written_at",
    "training": "closed_story__training",
    "weights_from": "closed_story__weights_from",
    "outcomes_learned": "outcome_count",
}
LedgerRow = tuple[int, dict[str, Any]]


def iter_ledger_frames(project: Project) -> Iterator[pd.DataFrame]:
    """Yield the whole ledger of `project`, in frames of `PAGE_SIZE` rows that all have the same columns."""
    rows = iter_ledger_rows(project, 0, get_current_targets(project), Q())
    forecasts = Forecast.objects.filter(closed_story__project=project, is_provisional=False)
    former_targets = set(forecasts.values_list("target", flat=True).distinct())
    while True:
        yield build_ledger_frame(project, page := list(islice(rows, PAGE_SIZE)), former_targets)
        if len(page) < PAGE_SIZE:
            return


def iter_ledger_rows(
    project: Project, after: int, active_targets: list[str], condition: Q, **filters: str | None
) -> Iterator[LedgerRow]:
    """Yield the ledger rows that match `condition` after position `after`, in write order, each with its position.

    A provisional forecast, written before the project had its target, is listed only if that is in `active_targets`.
    `filters` may select one `story`, `target` or `voter`.
    """
    story, target, voter = map(filters.get, ("story", "target", "voter"))
    # Undoing an import excludes its closed stories from the scores, and leaves their rows in the ledger.
    is_listed = Q(closed_story__story__excluded=False) | Q(closed_story__story__withdrawn_at__isnull=False)
    forecasts = Forecast.objects.filter(condition, is_listed, closed_story__story__gold=None)
    forecasts = forecasts.filter(**({} if target is None else {"target": target}))
    listed_forecasts = forecasts.filter(is_provisional=False) | forecasts.filter(target__in=active_targets)
    closed_stories = project.closed_stories.order_by("number")
    if story is not None:
        closed_stories = closed_stories.filter(story__in=Story.objects.filter(project=project, key=story))
    last_forecast = Forecast.objects.filter(pk=after // POSITION_STRIDE, closed_story__project=project)
    first_number = last_forecast.values_list("closed_story__number", flat=True).first() or 0
    while chunk := list(closed_stories.filter(number__gte=first_number).values_list("id", "number")[:STORY_CHUNK_SIZE]):
        rows = listed_forecasts.filter(closed_story__in=[pk for pk, _ in chunk]).order_by("id")
        for pk, entries, *values in rows.values_list("id", "entries", *_FIELD_BY_COLUMN.values()):
            shared_columns = dict(zip(_FIELD_BY_COLUMN, values, strict=True))
            shared_columns["late"] = _format_flag(shared_columns["late"])
            for position, entry in enumerate(map(ForecastEntry._make, entries), pk * POSITION_STRIDE):
                if position > after and voter in (None, entry.voter):
                    row = {"voter": entry.voter, "label": entry.label, "votes": entry.votes, **shared_columns}
                    row |= {f"p_{name}": probability for name, probability in entry.probabilities.items()}
                    yield position, row | {"abstains": _format_flag(entry.unsure)}
        first_number = chunk[-1][1] + 1


def build_ledger_frame(project: Project, rows: list[LedgerRow], former_targets: Iterable[str] = ()) -> pd.DataFrame:
    """Return `rows` as a frame, with columns for the labels of their targets, the current ones and `former_targets`."""
    target_names = {*get_current_targets(project), *former_targets, *(row["target"] for _, row in rows)}
    # A row keeps the labels that it was written with.
    project_labels = [*project.settings.labels, *(project.former_labels or ())]
    is_return = [is_return_target(name) for name in target_names]
    labels = [*project_labels * (not all(is_return)), *RETURN_LABELS * any(is_return)]
    time_dtype = "datetime64[us, UTC]"
    dtypes = dict.fromkeys(["story", "target", "voter", "label"], "str") | {f"p_{name}": "float64" for name in labels}
    dtypes |= {"votes": "int64", "abstains": "str", "late": "str", "decision_at": time_dtype, "written_at": time_dtype}
    dtypes |= {"training": "Int64", "weights_from": time_dtype, "outcomes_learned": "int64", "symbol": "str"}
    return pd.DataFrame([row for _, row in rows], columns=list(dtypes), dtype=object).astype(dtypes)


def _format_flag(flag: bool) -> str:
    return "yes" if flag else "no"
