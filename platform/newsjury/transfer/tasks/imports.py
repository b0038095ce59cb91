"""The jobs that preview, import and undo files. A large file would stall the web process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict

import pandas as pd
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from newsjury.jobs.attempt import Attempt
from newsjury.jobs.services import enqueue_job
from newsjury.transfer.models import IMPORT_ORDER, ImportFile, get_read_settings
from newsjury.transfer.services import describe_import, log_action, undo_and_log
from newsjury_annotation.imports import ImportSummary, import_table
from newsjury_annotation.imports.staging import PendingRows
from newsjury_annotation.models import Outcome, PriceBlock, Project, Story, Vote
from newsjury_ensemble import tables
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.progress import Progress, scale_progress

PREVIEW_ROW_COUNT = 5
MAX_STORED_REASONS = 20
WORKER_ACTOR = "worker"
"""The actor of a job's audit log entries. The preceding entry names the user who requested the job."""


def _get_import_order(file: ImportFile) -> int:
    return IMPORT_ORDER.index(file.kind) if file.kind else 0


def _get_job_files(attempt: Attempt) -> list[tuple[ImportFile, Progress]]:
    files = sorted(attempt.project.import_files.filter(pk__in=attempt.job.arguments["files"]), key=_get_import_order)
    fractions = [(index / len(files), (index + 1) / len(files)) for index in range(len(files))]
    return [(file, scale_progress(attempt.report_progress, *fractions[index])) for index, file in enumerate(files)]


def preview_files(attempt: Attempt, missing_story_ids: Sequence[str] = ()) -> str:
    """Preview the job's files. `missing_story_ids` are stored with the first votes file, as in `import_files`."""
    files = _get_job_files(attempt)
    _preview_in_order(files, missing_story_ids)
    return f"Read {', '.join(file.name for file, _ in files)}."


def _preview_in_order(files: list[tuple[ImportFile, Progress]], missing_story_ids: Sequence[str]) -> None:
    """Check each file against the project and against the files that would be imported before it."""
    recognised = []
    for file, progress in files:
        progress(0, f"Opening {file.name}")
        file.preview, file.error, file.error_fields, file.notes, file.rejected = None, "", "", [], []
        with _record_preview(file), default_storage.open(file.path) as source:
            settings = get_read_settings(file.project, file.options)
            file.kind = file.kind or tables.guess_kind(source, settings, name=file.name)
            preview = tables.preview(file.kind, source, settings, name=file.name, row_count=PREVIEW_ROW_COUNT)
            file.preview = asdict(preview)
            recognised.append(file)
    pending = PendingRows()
    for index, file in enumerate(sorted(recognised, key=_get_import_order)):
        with _record_preview(file):
            summary = _run_import(file, files[index][1], missing_story_ids, pending)
            file.notes, file.rejected = summary.notes, _get_rejection_reasons(summary)
            counts = {item.kind: item.added + item.corrected + item.known for item in [summary, *summary.other_tables]}
            columns = [asdict(column) for column in summary.columns]
            file.preview = (file.preview or {}) | {"counts": counts, "summary": str(summary), "columns": columns}


def _get_rejection_reasons(summary: ImportSummary) -> list[str]:
    return [rejection.message for rejection in summary.rejected[:MAX_STORED_REASONS]]


@contextmanager
def _record_preview(file: ImportFile) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        file.error, file.error_fields = str(error), " ".join(error.fields)
    names = ("kind", "preview", "error", "error_fields", "notes", "rejected")
    file.update_row(**{name: getattr(file, name) for name in names})


def _run_import(
    file: ImportFile, progress: Progress, missing_story_ids: Sequence[str], pending: PendingRows | None = None
) -> ImportSummary:
    expects_prices = file.project.import_files.filter(kind="prices", summary="").exists()
    options = file.options | {"expects_prices": expects_prices, "pending": pending}
    if file.kind == "votes":
        options["missing_story_ids"] = missing_story_ids
    with default_storage.open(file.path) as source:
        return import_table(file.project, file.kind, source, name=file.name, progress=progress, **options)


def import_files(attempt: Attempt, missing_story_ids: Sequence[str] = ()) -> str:
    """Import the job's files in order, and stop at the first rejected one, since later files may depend on it."""
    files = _get_job_files(attempt)
    if attempt.job.arguments.get("dry_run"):
        return _run_dry_import(*files[0])
    for index, (file, progress) in enumerate(files):
        if file.summary:
            continue
        try:
            _import_file(file, progress, missing_story_ids)
        except InputError as error:
            _preview_in_order(files[index:], missing_story_ids)
            file.store_error(error)
            raise
    lines = [line for file, _ in files for line in (f"{file.name}: {file.summary}", *file.notes)]
    with attempt.publish_results(text := "\n".join(lines)):
        if attempt.job.arguments.get("retrain") and _has_training_data(attempt.project):
            enqueue_job("train", attempt.project)
    return text


def _run_dry_import(file: ImportFile, progress: Progress) -> str:
    try:
        summary = _run_import(file, progress, (), PendingRows())
    finally:
        file.delete_with_files()
    return "\n".join([f"{file.name}: {summary}", *summary.notes])


def _has_training_data(project: Project) -> bool:
    """Return whether `project` has stories, and any votes, outcomes or prices."""
    evidence = (model.objects.filter(project=project).exists() for model in (Vote, Outcome, PriceBlock))
    return Story.objects.for_project(project).exists() and any(evidence)


def _import_file(file: ImportFile, progress: Progress, missing_story_ids: Sequence[str]) -> None:
    summary = _run_import(file, progress, missing_story_ids)
    log_action(file.project, WORKER_ACTOR, describe_import(file.name, summary))
    if summary.rejected:
        reasons = pd.DataFrame([(item.line, item.message) for item in summary.rejected], columns=["line", "reason"])
        default_storage.delete(file.rejected_path)
        default_storage.save(file.rejected_path, ContentFile(b"".join(tables.write([reasons]))))
    rejected = _get_rejection_reasons(summary)
    file.update_row(summary=str(summary), notes=summary.notes, preview=None, error="", rejected=rejected)
    default_storage.delete(file.path)


def run_undo(attempt: Attempt) -> str:
    """Undo the import whose `number` is the job's argument."""
    attempt.report_progress(0, "Undoing the import")
    return undo_and_log(attempt.project, attempt.job.arguments["number"], WORKER_ACTOR)
