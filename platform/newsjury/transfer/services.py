"""Imports and corrections for pages, commands and the API, with their audit log entries and follow-up jobs."""

from typing import TYPE_CHECKING, Any

from django.core.files.uploadedfile import UploadedFile
from django.db import transaction

from newsjury.jobs.models import Job
from newsjury.jobs.services import enqueue_job
from newsjury.transfer.models import ImportFile
from newsjury.transfer.selectors import get_pending_files
from newsjury_annotation.models import AuditLogEntry, Project
from newsjury_annotation.selectors.imports import get_import
from newsjury_annotation.services.projects import uses_labels
from newsjury_ensemble.exceptions import InputError

if TYPE_CHECKING:
    from newsjury_annotation.imports import ImportSummary


MAX_PENDING_FILES = 20
IMPORT_JOB_KINDS = ("preview", "import", "first-files", "import-undo")


def validate_uploads(files: "list[UploadedFile[Any]]", pending_count: int = 0) -> "list[UploadedFile[Any]]":
    """Return `files`, unless there are none, or they and `pending_count` exceed `MAX_PENDING_FILES`."""
    if not files:
        raise InputError("Choose one or more files.")
    if pending_count + len(files) > MAX_PENDING_FILES:
        raise InputError(f"At most {MAX_PENDING_FILES} files can wait at once. Zip files of one kind together.")
    return files


def receive_files(project: Project, files: "list[UploadedFile[Any]]") -> None:
    """Store the uploaded `files`, and enqueue their preview."""
    for file in files:
        ImportFile.create_from_upload(project, file)
    enqueue_preview(project)


def enqueue_preview(project: Project) -> None:
    """Preview all pending files, since each is checked against those before it, and a new one may change the labels."""
    enqueue_page_job("preview", project, get_pending_files(project))


def enqueue_page_job(kind: str, project: Project, files: list[ImportFile], **arguments: Any) -> None:
    """Enqueue the job `kind`, `preview` or `import`. A project without votes first infers its labels from `files`."""
    if uses_labels(project):
        enqueue_file_job(kind, project, files, **arguments)
    else:
        enqueue_file_job("first-files", project, files, then=kind, **arguments)


@transaction.atomic
def enqueue_file_job(kind: str, project: Project, files: list[ImportFile], **arguments: Any) -> Job:
    """Enqueue a job of `kind` for `files`, and link them to it."""
    ids = [file.pk for file in files]
    job = enqueue_job(kind, project, files=ids, **arguments)
    ImportFile.objects.filter(pk__in=ids).update(job=job)
    return job


def log_action(project: Project, actor: str, text: str) -> str:
    """Add `text` to the audit log of `project` under `actor`, and return it."""
    AuditLogEntry.objects.create(project=project, actor=actor, text=text)
    return text


def describe_import(name: str, summary: "ImportSummary") -> str:
    """Return the audit log sentence for the import of the file `name`."""
    return f"Imported {name} as import {summary.number}. {summary}"


def undo_and_log(project: Project, number: int | None, actor: str) -> str:
    """Undo the import `number`, log it under `actor`, and return the log sentence."""
    from newsjury_annotation.services.undo import undo_import

    record, plan = undo_import(project, number)
    return log_action(project, actor, " ".join([f"Undid import {record.number} ({record.name}).", *plan.get_lines()]))


def enqueue_undo(project: Project, number: int | None, actor: str) -> Job:
    """Enqueue the job that undoes the import `number`, unless `plan_undo` raises `InputError`."""
    from newsjury_annotation.services.undo import plan_undo

    record = get_import(project, number)
    plan_undo(project, record)
    log_action(project, actor, f"Asked to undo import {record.number} ({record.name}).")
    return enqueue_job("import-undo", project, number=record.number)


def change_labels(project: Project, action: str, *names: str) -> str:
    """Run `rename`, `add` or `merge`, and retrain a trained project, whose models still vote with the old labels."""
    from newsjury_annotation.services import labels

    actions = {"rename": labels.rename_label, "add": labels.add_label, "merge": labels.merge_labels}
    text: str = actions[action](project, *names)  # type: ignore[operator]
    if project.trainings.exists():
        enqueue_job("train", project)
    return text
