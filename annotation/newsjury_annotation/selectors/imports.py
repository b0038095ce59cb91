"""A project's finished imports. One import is one file or request, with an `Upload` for each of its tables."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

from django.db.models import QuerySet

from newsjury_annotation.models import Project, Upload
from newsjury_ensemble.exceptions import InputError

MAX_IMPORT_NUMBER = 2**31 - 1


@dataclass(frozen=True)
class ImportRecord:
    """One finished import and the `Upload` of each of its tables."""

    number: int
    name: str
    imported_at: datetime
    undone_at: datetime | None
    uploads: list[Upload]

    @property
    def has_stories(self) -> bool:
        return any(upload.kind == "stories" and upload.added + upload.corrected for upload in self.uploads)

    @property
    def summary(self) -> str:
        return " ".join(format_counts(row.kind, row.added, row.corrected, row.known) for row in self.uploads)


def format_counts(kind: str, added: int, corrected: int, known: int, rejected: int = 0) -> str:
    """Return a sentence with the row counts that an import of the table `kind` produced."""
    corrected_text = f", {corrected:,} corrected" if corrected else ""
    rejected_text = f", {rejected:,} rejected" if rejected else ""
    return f"{kind.capitalize()}: {added:,} added{corrected_text}, {known:,} already there{rejected_text}."


def get_import_numbers(project: Project, *, feeds: bool = False) -> "QuerySet[Upload, Any]":
    """Return the numbers of the finished imports, newest first. Feed polls are included only with `feeds`."""
    uploads = project.uploads.filter(done=True, number__isnull=False)
    uploads = uploads if feeds else uploads.filter(from_feed=False)
    return uploads.order_by("-number").values_list("number", flat=True).distinct()


def get_imports(project: Project, numbers: Iterable[int]) -> list[ImportRecord]:
    """Return the finished imports with these `numbers`, newest first."""
    uploads = project.uploads.filter(done=True, number__in=list(numbers)).order_by("-number", "id")
    groups = ((number or 0, list(group)) for number, group in groupby(uploads, lambda upload: upload.number))
    return [ImportRecord(number, rows[0].name, rows[0].touched_at, rows[0].undone_at, rows) for number, rows in groups]


def get_import(project: Project, number: int | None = None) -> ImportRecord:
    """Return the import `number`, by default the latest one that is neither undone nor a feed poll."""
    if number is None:
        numbers = list(get_import_numbers(project).filter(undone_at=None)[:1])
    else:
        numbers = [number] if 0 < number <= MAX_IMPORT_NUMBER else []
    for record in get_imports(project, numbers):
        return record
    raise InputError(f"The project {project.slug} has no import {'to undo' if number is None else number}.")
