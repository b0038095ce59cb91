"""Import a file's tables. An import is atomic and idempotent, and holds the database only in short transactions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

import pandas as pd
from django.utils import timezone

from newsjury_annotation.imports.companies import store_companies
from newsjury_annotation.imports.outcomes import store_outcomes
from newsjury_annotation.imports.prices import store_prices
from newsjury_annotation.imports.staging import PendingRows, Staging, commit_on_success
from newsjury_annotation.imports.stories import store_stories, store_story_ids
from newsjury_annotation.imports.votes import store_votes
from newsjury_annotation.models import Project, Upload
from newsjury_annotation.selectors.imports import format_counts
from newsjury_annotation.services.import_locks import REPLACEMENT_LOCK_KIND, ImportLock, acquire_locks
from newsjury_ensemble import tables
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.progress import Progress, null_progress, scale_progress
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.tables import ReadResult
from newsjury_ensemble.tables.base import ReadContext

STORE_FUNCTIONS: dict[str, Callable[[Staging, pd.DataFrame], None]] = {
    "stories": store_stories,
    "votes": store_votes,
    "prices": store_prices,
    "outcomes": store_outcomes,
    "companies": store_companies,
}


@dataclass(frozen=True)
class ImportSummary:
    """The row counts of one imported table. `known` counts the rows that were already stored."""

    kind: str
    added: int
    corrected: int
    known: int
    notes: list[str] = field(default_factory=list)
    rejected: list[tables.Rejection] = field(default_factory=list)
    other_tables: list["ImportSummary"] = field(default_factory=list)
    """The summaries of the other tables in the same file."""
    number: int | None = None
    """The import's number in its project, or None for a preview."""
    columns: list[tables.ColumnUse] = field(default_factory=list)

    def __str__(self) -> str:
        counts = format_counts(self.kind, self.added, self.corrected, self.known, len(self.rejected))
        return " ".join([counts, *map(str, self.other_tables)])


def import_table(
    project: Project,
    kind: str,
    source: tables.Source,
    *,
    name: str | None = None,
    progress: Progress = null_progress,
    arriving: bool = False,
    from_feed: bool = False,
    replace: bool = False,
    expects_prices: bool = False,
    pending: PendingRows | None = None,
    missing_story_ids: Sequence[str] = (),
    timeout: timedelta = timedelta(minutes=10),
    **options: object,
) -> ImportSummary:
    """Read `source`, a file or frame, and store every table in it. `options` override `Settings` for this file only.

    `arriving` stories come from a feed or a program, so a live project forecasts them regardless of their age.
    `replace` corrects the stored rows that differ from the file's, and keeps their previous values.
    `expects_prices` means that a prices file is waiting to be imported, so the stories' times need a zone.
    With `pending`, this is a preview: nothing is stored, and the file is also checked against the rows in `pending`.
    `missing_story_ids` are stored as stories without a text, unless the project has them.
    `timeout` limits the wait for another import of the same table.
    """
    settings = project.settings.with_overrides(**options)
    read_file = partial(tables.read_all, kind, source, name=name, now=timezone.now(), is_pushed=arriving)
    read_error = None
    try:
        result = read_file(settings, progress=scale_progress(progress, 0, 0.2))
    except InputError as error:
        # The valid rows are still checked against the project, so that one error reports every kind of problem.
        result, read_error = _read_valid_rows(read_file, settings, error), error
        pending = pending or PendingRows()
    if expects_prices and not read_error and "stories" in result.tables:
        tables.require_story_zone(result.tables["stories"])
    name, unit = result.tables[kind].attrs["name"], result.tables[kind].attrs["unit"]
    context = ReadContext(kind, name, settings, unit, notes=result.notes, rejected=result.rejected, defers_errors=True)
    # A companies table changes stories, so it takes their import lock too.
    kinds = list(dict.fromkeys([*["stories"] * bool(kind == "companies" or missing_story_ids), *result.tables]))
    if pending:
        lock, uploads = ImportLock([]), [Upload(project=project, name=name) for _ in kinds]
    else:
        # Feeds and programs have a separate lock, so that they never wait for a large file.
        lock_kinds = [f"arriving {kinds[0]}"] if arriving and len(kinds) == 1 else kinds
        acquired = acquire_locks(project, lock_kinds + [REPLACEMENT_LOCK_KIND] * replace, name, progress, timeout)
        lock = ImportLock(acquired, f"{name}: the import stalled, and its lock expired. Import the file again.")
        uploads = acquired[: len(kinds)]
    stagings = {}
    for table, upload in zip(kinds, uploads, strict=True):
        upload.kind, upload.from_feed = table, from_feed  # Stored together with `done`.
        stagings[table] = Staging(project, context, upload, uploads, lock, progress, arriving, replace, pending)
    scope = nullcontext() if pending else commit_on_success(project, lock, stagings.values())
    with scope, _report_row_errors(context, read_error):
        if missing_story_ids:
            store_story_ids(stagings["stories"], missing_story_ids)
        fraction = 0.7 / len(result.tables)
        for index, (table, rows) in enumerate(result.tables.items()):
            stagings[table].progress = scale_progress(progress, 0.2 + index * fraction, 0.2 + (index + 1) * fraction)
            STORE_FUNCTIONS[table](stagings[table], rows)
        if not pending:
            # `progress` raises in a cancelled job, so it is not called once the import is committed.
            progress(0.9, "Offering the stories")
    context.summarize_rejections()
    counts = {upload.kind: (upload.kind, upload.added, upload.corrected, upload.known) for upload in uploads}
    others = [ImportSummary(*counts[table]) for table in result.tables if table != kind]
    return ImportSummary(*counts[kind], context.notes, context.rejected, others, uploads[0].number, result.columns)


def _read_valid_rows(read_file: Callable[..., ReadResult], settings: Settings, error: InputError) -> ReadResult:
    """Read the file again without its invalid rows, or raise `error` if it is not only about rows."""
    if error.code == "invalid_rows":
        with suppress(InputError):
            return read_file(settings.with_overrides(skip_bad_rows=True))
    raise error


@contextmanager
def _report_row_errors(context: ReadContext, read_error: InputError | None) -> Iterator[None]:
    """Raise one error with `read_error`, followed by the row errors that the block finds."""
    try:
        yield
        context.raise_row_errors()
    except InputError as error:
        if read_error:
            raise error.prepend_message(str(read_error), read_error.fields) from None
        context.raise_row_errors(error)
        raise
    if read_error:
        raise read_error
