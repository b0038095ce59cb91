"""Select stories, for the story table and for excluding many at once."""

from dataclasses import asdict, dataclass
from typing import Any

from django.db.models import BooleanField, Case, Exists, F, Func, Min, OuterRef, Q, QuerySet, TextField, Value, When

from newsjury_annotation.models import ArchivedVote, Lease, Project, Story, StoryRevision, Vote
from newsjury_annotation.models.stories import StoryQuerySet
from newsjury_annotation.selectors.imports import get_import
from newsjury_ensemble.exceptions import InputError

_VOTED = Exists(Vote.objects.counted().filter(story=OuterRef("pk")))
_SKIPPED = Exists(Lease.objects.filter(story=OuterRef("pk"), state=Lease.State.SKIPPED))
STATE_FILTERS = {
    "voted": Q(_VOTED),
    "skipped": Q(_SKIPPED),
    "untouched": Q(~_VOTED, ~_SKIPPED),
    "sampled": Q(sampled=True),
    "repeat": ~Q(repeat_of=""),
    "round-up": Q(roundup=True),
    "edited": Q(edited_at__isnull=False),
}
HIDDEN_STATE_FILTERS = {"gold": Q(gold__isnull=False), "excluded": Q(excluded=True)}
"""States that match only when requested, so that the page's story count equals the export's."""


class MetadataValue(Func):
    """A story's metadata under one heading. Django's key lookup would read the heading `2024` as an array index."""

    template, arg_joiner = "(%(expressions)s::text)", " ->> "

    def __init__(self, heading: str) -> None:
        super().__init__(F("metadata"), Value(heading), output_field=TextField())

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        template = "(SELECT value FROM json_each(%(expressions)s)"
        return self.as_sql(compiler, connection, template=template, arg_joiner=") WHERE key = ", **context)


@dataclass(frozen=True)
class StoryFilter:
    """Conditions that a story must all meet. An empty one is not applied."""

    id: str = ""
    q: str = ""
    symbol: str = ""
    topic: str = ""
    state: str = ""
    import_number: int | None = None
    column: str = ""
    value: str = ""
    """The metadata under the heading `column`, in any letter case. Empty matches the stories that have none."""

    def format_conditions(self) -> str:
        """Return the conditions as text, which is empty if there are none."""
        return ", ".join(f"{name.replace('_', ' ')} = {value}" for name, value in asdict(self).items() if value)


def build_boolean_case(condition: Q) -> Case:
    """Return an expression that is true for the rows that match `condition`."""
    return Case(When(condition, then=True), default=False, output_field=BooleanField())


def build_earlier_text_case() -> Case:
    """Return an expression that is true for a vote that was stored or leased before its story's text last changed."""
    predates_edit = Q(pk__lte=F("story__edited_after_vote")) | Q(batch__started_at__lt=F("story__edited_at"))
    versions = ArchivedVote.objects.filter(project=OuterRef("project"), vote_id=OuterRef("pk"))
    replacements = versions.filter(reason=ArchivedVote.Reason.REPLACED, archived_at__gte=OuterRef("story__edited_at"))
    return build_boolean_case(Q(predates_edit, ~Exists(replacements)))


def mark_earlier_text(votes: QuerySet[Vote]) -> QuerySet[Vote]:
    """Annotate each of `votes` with `earlier_text`, the value of `build_earlier_text_case`."""
    return votes.annotate(earlier_text=build_earlier_text_case())


def get_earlier_versions(project: Project) -> QuerySet[ArchivedVote]:
    """Return the replaced and merged versions of the votes that are stored now."""
    return ArchivedVote.objects.filter(project=project).exclude(reason=ArchivedVote.Reason.UNDONE)


def get_story(project: Project, key: str) -> Story:
    """Return the story of `project` with the id `key`, or raise `InputError`."""
    if story := Story.objects.for_project(project).filter(key=key).first():
        story.project = project
        return story
    raise InputError(f"The project {project.slug} has no story with the id {key[:100]!r}.")


def get_extra_columns(project: Project) -> tuple[list[str], list[str]]:
    """Return the names of the numeric columns and the metadata headings, in the order in which imports brought them."""
    uploads = project.uploads.filter(~Q(numbers=[]) | Q(metadata_columns__isnull=False), kind="stories", undone_at=None)
    # A live project has an upload for every push, and few distinct sets of columns.
    rows = list(uploads.values_list("numbers", "metadata_columns").annotate(first=Min("id")).order_by("first"))
    numeric_names = dict.fromkeys(name for row in rows for name in row[0])
    headings = dict.fromkeys(heading for row in rows for heading in row[1] or ())
    return list(numeric_names), list(drop_sealed_metadata(project, headings))


def drop_sealed_metadata(project: Project, metadata: dict[str, Any]) -> dict[str, Any]:
    """Return `metadata` without the headings that may hold outcomes, for as long as a test period is sealed."""
    if not metadata or not project.settings.sealed:
        return metadata
    # Imported here because the tables package loads pandas, which the web process otherwise starts without.
    from newsjury_ensemble.tables.metadata import is_hindsight_heading

    return {heading: value for heading, value in metadata.items() if not is_hindsight_heading(heading)}


def filter_stories(project: Project, conditions: StoryFilter) -> StoryQuerySet:
    """Return the stories that match `conditions`. Gold and excluded ones match only their own `state`."""
    stories = Story.objects.for_project(project)
    if conditions.id:
        stories = stories.filter(pk=get_story(project, conditions.id).pk)
    for word in conditions.q.split():
        stories = stories.filter(Q(headline__icontains=word) | Q(text__icontains=word) | Q(key=conditions.q))
    if conditions.symbol:
        stories = stories.filter(symbol__iexact=conditions.symbol)
    if conditions.topic:
        stories = stories.filter(topics__icontains=conditions.topic)
    if conditions.import_number is not None:
        uploads = get_import(project, conditions.import_number).uploads
        corrected = StoryRevision.objects.filter(upload__in=uploads).values("story")
        stories = stories.filter(Q(upload__in=uploads) | Q(pk__in=corrected))
    if conditions.column or conditions.value:
        if conditions.column not in (headings := get_extra_columns(project)[1]):
            choices = ", ".join(headings) or "none"
            raise InputError.for_field("column", f"choose one of the project's metadata columns: {choices}.")
        is_blank = Q(cell="") | Q(cell__isnull=True)
        stories = stories.alias(cell=MetadataValue(conditions.column))
        stories = stories.filter(Q(cell__iexact=conditions.value) if conditions.value else is_blank)
    if conditions.state in HIDDEN_STATE_FILTERS:
        return stories.filter(HIDDEN_STATE_FILTERS[conditions.state])
    return stories.included().filter(STATE_FILTERS[conditions.state] if conditions.state else Q())
