"""Request and response schemas. Class names and docstrings are published in the OpenAPI document."""

from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from ninja import Field, Schema
from pydantic import ConfigDict, create_model

from newsjury.core.setting_fields import get_literal_choices
from newsjury.estimates.models import DEFAULT_MARGIN
from newsjury.estimates.selectors import ResultState
from newsjury.estimates.services import MAX_MARGIN, MAX_WAVE_SIZE, MIN_MARGIN
from newsjury.feeds.models import Feed
from newsjury.jobs.models import Job
from newsjury.jobs.selectors import get_step
from newsjury.transfer.forms import READ_OPTION_NAMES
from newsjury_annotation.selectors.imports import MAX_IMPORT_NUMBER
from newsjury_ensemble.durations import format_duration, parse_duration
from newsjury_ensemble.settings import Settings

MAX_ID = 2**63 - 1
MAX_PAGE_SIZE = 10_000
ShortText = Annotated[str, Field(max_length=600, pattern=r"^[^\x00]*$")]
Filter = ShortText | None
JobId = Annotated[int, Field(ge=0, le=MAX_ID)]
ImportNumber = Annotated[int, Field(ge=1, le=MAX_IMPORT_NUMBER)]
FeedUrl = Annotated[str, Field(pattern=r"^[^\x00]*$", description="RSS or Atom. Blank for Yahoo's prices.")]


class Paging(Schema):
    limit: int = Field(1000, ge=1, le=MAX_PAGE_SIZE)


class After(Paging):
    after: int = Field(0, ge=0, le=MAX_ID, description="From the previous page's `next`, or its `after`.")


class Cursor(Paging):
    cursor: str = Field("", pattern=r"^([0-9]{1,12}-[0-9a-f]{16})?$", description="From the previous page's `next`.")


class AfterOrCursor(After, Cursor):
    pass


class Page(Schema):
    items: list[dict[str, Any]] = Field(description="Rows with the columns of the table's export.")
    next: str | None = Field(description="The path of the next page, or null on the last one.")


class GrowingPage(Page):
    after: int = Field(description="Send this later to get only the rows that have appeared since.")


class ForecastPage(Page):
    after: int | None = Field(None, description="Live: send this later to get only the rows that have appeared since.")


class JobOut(Schema):
    id: int
    kind: str
    state: Job.State
    progress: float = Field(description="From 0 to 1.")
    step: str
    summary: str
    error: str
    attempts: int
    cancel_requested: bool
    created_at: datetime
    finished_at: datetime | None

    @staticmethod
    def resolve_step(job: Job) -> str:
        return get_step(job)


class JobPage(Schema):
    items: list[JobOut]
    next: str | None


def _build_option_field(name: str) -> tuple[Any, Any]:
    field = Settings.model_fields[name]
    choices = tuple(get_literal_choices(field.annotation))
    annotation: Any = bool if field.annotation is bool else Literal[choices] if choices else ShortText
    return annotation | None, Field(None, description=field.description)


_FIELDS: dict[str, Any] = {name: _build_option_field(name) for name in READ_OPTION_NAMES}
_FIELDS["replace"] = bool | None, Field(None, description="correct stored rows that differ, keeping their history")
_FIELDS["dry_run"] = bool | None, Field(None, description="check the rows and give the summary, storing nothing")
Options: Any = create_model("Options", __base__=Schema, **_FIELDS)


class Rejection(Schema):
    line: int = Field(description="The row's position in the list, from 1.")
    message: str


class Imported(Schema):
    added: int
    corrected: int
    known: int = Field(description="Rows that were already there.")
    rejected: list[Rejection] = Field(description="With `skip_bad_rows`.")
    notes: list[str]
    number: int | None = Field(description="The import's number, by which it can be undone. Null with `dry_run`.")


class StrictSchema(Schema):
    """A misspelled condition that was ignored would select too many stories."""

    model_config = ConfigDict(extra="forbid")


class Correction(Schema):
    detail: str = Field(description="What was done, as the project's log has it.")


class ImportOut(Schema):
    number: int
    name: str
    summary: str
    imported_at: datetime
    undone_at: datetime | None


class ImportPage(Schema):
    items: list[ImportOut]
    next: str | None


class UndoRequest(StrictSchema):
    number: ImportNumber | None = Field(None, description="By default, the latest import that no feed made.")


class UndoPreview(Schema):
    number: int
    changes: dict[str, int] = Field(description="Row counts, such as `stories_removed` and `stories_excluded`.")


class NewLabel(StrictSchema):
    name: ShortText


class LabelRenaming(NewLabel):
    label: ShortText


class LabelMerge(StrictSchema):
    label: ShortText
    into: ShortText


class StoryReference(StrictSchema):
    story: ShortText


class StoryEdit(StoryReference):
    headline: str | None = None
    text: str | None = None
    published_at: str | None = None
    symbol: str | None = None
    topics: str | None = None


class Ruling(StoryReference):
    label: ShortText


class GoldAnswer(Ruling):
    reason: Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*$")] = ""
    practice: bool = False


class StorySelection(StrictSchema):
    id: ShortText = ""
    q: ShortText = Field("", description="Words in the headline or the text.")
    symbol: ShortText = ""
    topic: ShortText = ""
    state: Literal["", "voted", "skipped", "untouched", "sampled", "repeat", "round-up", "edited"] = ""
    import_number: ImportNumber | None = None
    column: ShortText = Field("", description="A metadata column.")
    value: ShortText = Field("", description="Its value.")


class FeedChanges(Schema):
    model_config = ConfigDict(extra="forbid")

    address: FeedUrl | None = None
    symbol: ShortText | None = Field(None, description="Of new stories that name none. Blank for none.")
    every: ShortText | None = Field(None, description="The time between polls, such as `5m`.")

    def parse_interval(self) -> timedelta | None:
        """Return `every` as a duration, or None if it is absent."""
        return None if self.every is None else parse_duration(self.every)


class FeedIn(FeedChanges):
    address: FeedUrl


class FeedOut(Schema):
    id: int
    address: str
    symbol: str
    every: str
    polled_at: datetime | None
    next_poll_at: datetime
    summary: str
    notes: list[str]
    error: str

    @staticmethod
    def resolve_every(feed: Feed) -> str:
        return format_duration(feed.every)


class FeedPage(Schema):
    items: list[FeedOut]
    next: str | None = None


class EstimateIn(Schema):
    model_config = ConfigDict(extra="forbid")

    by: ShortText = Field("", description="A story column, `topic`, `symbol` or a period. Blank for all stories.")
    label: ShortText = Field("", description="The label whose share must reach the margin. Blank for every label.")
    margin: float = Field(DEFAULT_MARGIN, ge=MIN_MARGIN, le=MAX_MARGIN, description="The intervals' half-width.")
    reference: ShortText = Field("", description="The group that others differ from. Blank for the largest.")
    regression: list[ShortText] = Field([], max_length=60, description="The story columns of a logistic regression.")


class EstimateGoal(Schema):
    id: int
    by: str
    label: str
    margin: float
    reference: str
    regression: list[str]


class EstimatePage(Schema):
    items: list[EstimateGoal]
    next: str | None = None


class EstimateOut(EstimateGoal):
    state: ResultState = Field(description="`outdated`: data has arrived since. `pending`: there is no result yet.")
    job: JobOut | None = Field(description="The latest job of this estimate.")
    next_wave: int
    computed_at: datetime | None
    result: dict[str, Any] | None = Field(
        description="`plan`, `cost`, `notes` and counts, or `error`. Once a drawn story has a label, also `answer`, "
        "the tables `shares`, `differences` and `regression`, `history`, `chart` (SVG) and `methods`."
    )


class WaveIn(Schema):
    model_config = ConfigDict(extra="forbid")

    wave: int = Field(ge=1, description="The estimate's `next_wave`.")
    size: int | None = Field(None, ge=1, le=MAX_WAVE_SIZE, description="By default the plan's `wave_size`.")
