"""Read a project's stored rows as the library's normalized tables, one page at a time."""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from django.db import connection
from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from newsjury_annotation import price_blocks
from newsjury_annotation.models import Company, Outcome, Project, Story, Vote
from newsjury_annotation.selectors.stories import get_extra_columns
from newsjury_ensemble import tables
from newsjury_ensemble.tables.arrow import to_mask, to_text_array

PAGE_SIZE = 50_000

_DTYPES = {
    **dict.fromkeys(["pk", "story_id", "voter_id", "group_id"], "int64"),
    **dict.fromkeys(["seconds", "value", "score"], "float64"),
    **dict.fromkeys(["roundup", "sampled", "excluded", "story__excluded", "reviewed"], "bool"),
    **dict.fromkeys(["zoneless", "story_gold", "earlier_text"], "bool"),
    "guideline__version": "Int64",
}

STORY_COLUMNS = {
    "id": "key",
    **{name: name for name in ("headline", "text", "published_at", "symbol", "topics", "numbers", "received_at")},
    **{name: name for name in ("repeat_of", "roundup", "sampled", "pk")},
}
VOTE_COLUMNS = {
    "story": "story__key",
    "voter": "voter__name",
    "label": "label",
    "probabilities": "probabilities",
    "group": "group__name",
    "kind": "voter__kind",
    "voted_at": "voted_at",
    "seconds": "seconds",
    "score": "score",
    "rationale": "rationale",
}


def iter_frames(queryset: QuerySet[Any], columns: Mapping[str, str]) -> Iterator[pd.DataFrame]:
    """Yield `queryset` in primary key order, as at least one frame. `columns` maps column names to field lookups."""
    last_id, expressions = 0, [_get_select_expression(field) for field in columns.values()]
    while True:
        page = queryset.filter(pk__gt=last_id).order_by("pk").values_list("id", *expressions)[:PAGE_SIZE]
        # Use the raw cursor, because Django's per-value conversion would dominate the run time.
        with connection.cursor() as cursor:
            cursor.execute(*page.query.sql_with_params())
            cells = np.array(cursor.fetchall(), dtype=object).reshape(-1, len(columns) + 1)
        yield pd.DataFrame(dict(zip(columns, map(_convert_column, columns.values(), cells.T[1:]), strict=True)))
        if len(cells) < PAGE_SIZE:
            return
        last_id = cells[-1, 0]


def load_frame(queryset: QuerySet[Any], columns: Mapping[str, str]) -> pd.DataFrame:
    """Return the frames of `iter_frames` as one."""
    return pd.concat(iter_frames(queryset, columns), ignore_index=True)


def _get_select_expression(field: str) -> str | Cast:
    """Cast SQLite's timestamps to text, which its driver would otherwise parse one at a time in Python."""
    return Cast(field, TextField()) if field.endswith("_at") and connection.vendor == "sqlite" else field


def _convert_column(field: str, values: Any) -> Any:
    if field.endswith("_at"):
        return pd.to_datetime(values, utc=True, format="ISO8601").as_unit("us")
    return pd.Series(values, dtype=object).astype(pd.api.types.pandas_dtype(_DTYPES.get(field, "str")))


def get_counted_votes(project: Project) -> QuerySet[Vote]:
    """Return the counted votes of `project`, except those on excluded and gold stories."""
    return Vote.objects.for_project(project).counted().filter(story__excluded=False, story__gold=None)


def load_scored_votes(project: Project, *conditions: Q) -> pd.DataFrame:
    """Return the votes that forecasts and scores use, with their `status`: `counted` or `excluded`.

    An exclusion is decided after outcomes are seen, so dropping those votes would improve past scores with hindsight.
    """
    votes = Vote.objects.for_project(project).filter(*conditions, story__excluded=False, story__gold=None)
    votes = votes.filter(status__in=[Vote.Status.COUNTED, Vote.Status.EXCLUDED])
    return pd.concat(iter_votes(project, votes, {"status": "status"}, with_rationale=False), ignore_index=True)


def iter_stories(
    project: Project, stories: QuerySet[Story] | None = None, extra_columns: Mapping[str, str] | None = None
) -> Iterator[pd.DataFrame]:
    """Yield `stories`, by default the included ones. Every frame has the same `x_<name>` and metadata columns."""
    stories = Story.objects.for_project(project).included() if stories is None else stories
    numeric_names, headings = get_extra_columns(project)
    columns = {**STORY_COLUMNS, **(extra_columns or {}), **({"metadata": "metadata"} if headings else {})}
    for page in iter_frames(stories, columns):
        unpacked = [_unpack_objects(page.pop("numbers"), numeric_names, "float64")]
        if headings:
            metadata = _unpack_objects(page.pop("metadata"), headings, "str")
            unpacked.append(metadata.fillna("").add_prefix(tables.METADATA_PREFIX))
        yield pd.concat([page, *unpacked], axis="columns").assign(label="")


def _unpack_objects(json_objects: "pd.Series[str]", keys: list[str], dtype: str) -> pd.DataFrame:
    """Return a column for each of `keys`, parsed from `json_objects`."""
    if not keys:
        return pd.DataFrame(index=json_objects.index)
    return pd.DataFrame(json.loads(f"[{','.join(json_objects.fillna('{}'))}]"), json_objects.index, keys, dtype)


def rename_metadata_columns(stories: pd.DataFrame) -> pd.DataFrame:
    """Rename the metadata columns of `stories` to their headings. A heading that collides keeps its prefix."""
    columns = tables.get_metadata_columns(stories.columns)
    headings = {name: tables.get_export_heading(heading) for heading, name in columns.items() if heading not in stories}
    return stories.rename(columns=headings)


def iter_votes(
    project: Project,
    votes: QuerySet[Vote] | None = None,
    extra_columns: Mapping[str, str] | None = None,
    *,
    with_rationale: bool = True,
) -> Iterator[pd.DataFrame]:
    """Yield `votes`, by default the counted ones, with `extra_columns`. Only a label vote has a `label`."""
    votes = get_counted_votes(project) if votes is None else votes
    per_label = not _has_single_probability(project) and votes.filter(probabilities__isnull=False).exists()
    columns = {name: field for name, field in VOTE_COLUMNS.items() if with_rationale or name != "rationale"}
    pages = iter_frames(votes, {**columns, **(extra_columns or {})})
    yield from add_model_columns(project, (unpack_probabilities(project, page, per_label=per_label) for page in pages))


def add_model_columns(project: Project, pages: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Yield the votes in `pages`, with each voter's `knowledge_cutoff` and `cost` if `project` has a language model."""
    rows = list(project.voters.exclude(knowledge_cutoff="").values_list("name", "knowledge_cutoff", "vote_price"))
    models = pd.DataFrame(rows, columns=["voter", "knowledge_cutoff", "cost"]).astype({"cost": "float64"})
    for page in pages:
        yield page.join(models.set_index("voter"), on="voter").fillna({"knowledge_cutoff": ""}) if rows else page


def _has_single_probability(project: Project) -> bool:
    return len(project.labels) == 2 and project.settings.positive_label is not None


def unpack_probabilities(project: Project, page: pd.DataFrame, *, per_label: bool) -> pd.DataFrame:
    """Replace the JSON column `probabilities` with `probability`, or else with `p_<label>` columns if `per_label`."""
    labels, is_binary = project.labels, _has_single_probability(project)
    json_arrays = page.pop("probabilities")
    has_probabilities = json_arrays.notna().to_numpy()
    matrix = np.full((len(page), len(labels)), np.nan)
    rows = json.loads(f"[{','.join(json_arrays[has_probabilities])}]")
    matrix[has_probabilities] = np.reshape(rows, (-1, len(labels)))
    page["label"] = page["label"].mask(has_probabilities, "")
    probability = matrix[:, labels.index(str(project.settings.positive_label))] if is_binary else np.nan
    page.insert(3, "probability", probability)
    if per_label and not is_binary:
        page[[f"p_{label}" for label in labels]] = matrix
    return page


def load_outcomes(
    project: Project, outcomes: QuerySet[Outcome] | None = None, *, clamp_to_arrival: bool = True
) -> pd.DataFrame:
    """Return the latest of `outcomes` (uploads and rulings) for each story, target and source.

    With `clamp_to_arrival`, `known_at` of a live story's outcome is no earlier than the outcome's own arrival.
    """
    if outcomes is None:
        outcomes = Outcome.objects.for_project(project).filter(story__excluded=False, story__gold=None)
    columns = {"story": "story__key", "target": "target", "label": "label", "return": "value", "known_at": "known_at"}
    columns |= {"source": "source", "arrived_at": "arrived_at", "decision_at": "story__decision_at"}
    outcomes = outcomes.exclude(source=Outcome.Source.SUPERSEDED)
    table = load_frame(outcomes, columns)
    arrived_at, decision_at = table.pop("arrived_at"), table.pop("decision_at")
    if clamp_to_arrival:
        table["known_at"] = table["known_at"].mask(decision_at.notna() & ~(table["known_at"] > arrived_at), arrived_at)
    return table.drop_duplicates(["story", "target", "source"], keep="last", ignore_index=True)


def iter_prices(
    project: Project, symbols: list[str] | None = None, since: datetime | None = None, until: datetime | None = None
) -> Iterator[pd.DataFrame]:
    """Yield an empty prices frame, then one for each series of `symbols` between `since` and `until`, inclusive."""
    yield tables.create_empty_table("prices")[["symbol", "timestamp", "close", "adj_close", "series", "open"]]
    for symbol, series, bars in price_blocks.iter_stored_series(project, symbols, since, until):
        yield price_blocks.unpack_bars(symbol, series, bars)


def load_prices(project: Project, symbols: list[str] | None = None, *window: datetime) -> pd.DataFrame:
    """Return the frames of `iter_prices` as one. `window` is its `since` and `until`."""
    return pd.concat(iter_prices(project, symbols, *window), ignore_index=True)


def filter_by_stories(stories: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `table` (votes or outcomes) whose story is in `stories`."""
    # pandas' `isin` would convert every id into a Python object first.
    return table[to_mask(pc.is_in(to_text_array(table["story"]), to_text_array(stories["id"])))]


def filter_sample(project: Project, stories: pd.DataFrame) -> pd.DataFrame:
    """Return the sampled rows of `stories` if the project's `sample_only` applies, otherwise all rows."""
    return stories[stories["sampled"]] if project.sampled and project.settings.sample_only else stories


def iter_companies(project: Project) -> Iterator[pd.DataFrame]:
    """Yield the companies of `project` as frames."""
    columns = {name: name for name in ("symbol", "name", "aliases", "exchange")}
    return iter_frames(Company.objects.filter(project=project), columns)
