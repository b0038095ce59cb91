"""Uploaded files that await import, or were imported recently."""

import secrets
from typing import Any

from django.core.files.storage import default_storage
from django.core.files.uploadedfile import UploadedFile
from django.db import models
from django.utils import timezone

from newsjury.jobs.models import Job
from newsjury_annotation.models import Project
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings import Settings

IMPORT_ORDER = ("companies", "stories", "prices", "votes", "outcomes")
"""The tables in import order: later ones reference rows of earlier ones."""


def get_read_settings(project: Project, options: dict[str, Any]) -> Settings:
    """Return the settings of `project`, overridden by an import's `options`. Raise `InputError` if one is invalid."""
    return project.settings.with_overrides(**{name: value for name, value in options.items() if name != "replace"})


class ImportFile(models.Model):
    """An uploaded file, with its preview or, once imported, its summary."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="import_files")
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="import_files")
    name = models.TextField()
    path = models.CharField(max_length=200)
    kind = models.CharField(max_length=20, blank=True, help_text="Blank until it has been guessed.")
    options = models.JSONField(default=dict)
    preview = models.JSONField(null=True)
    error = models.TextField(blank=True)
    error_fields = models.TextField(blank=True, db_default="", help_text="Options that may resolve `error`.")
    notes = models.JSONField(default=list)
    rejected = models.JSONField(default=list, help_text="The first reasons. All are in the file at `rejected_path`.")
    summary = models.TextField(blank=True, help_text="Set once it is imported.")
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        ordering = ["id"]

    @classmethod
    def create_from_upload(cls, project: Project, file: "UploadedFile[Any]", **fields: Any) -> "ImportFile":
        """Save `file` to storage, and create its row with the given `fields`."""
        path = default_storage.save(f"projects/{project.pk}/uploads/{secrets.token_hex(8)}", file)
        return cls.objects.create(project=project, name=file.name or "file", path=path, **fields)

    @property
    def rejected_path(self) -> str:
        return f"{self.path}-rejected"

    def update_row(self, **values: Any) -> None:
        """Set and store the field `values`. `save` would recreate a row that the user has deleted meanwhile."""
        vars(self).update(values)
        ImportFile.objects.filter(pk=self.pk).update(**values)

    def store_error(self, error: InputError) -> None:
        """Store `error`, with the options that may resolve it."""
        self.update_row(error=str(error), error_fields=" ".join(error.fields))

    def delete_with_files(self) -> None:
        """Delete this row and its stored files."""
        for path in (self.path, self.rejected_path):
            default_storage.delete(path)
        self.delete()
