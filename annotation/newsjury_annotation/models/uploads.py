"""Imports. Their rows are written in short transactions, and become visible together when `Upload.done` is set."""

from typing import Self, TypeVar

from django.db import models
from django.db.models import Q
from django.utils import timezone

from newsjury_annotation.models.projects import Project

ModelT = TypeVar("ModelT", bound=models.Model)


class Upload(models.Model):
    """One imported table."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="uploads")
    kind = models.CharField(max_length=20)
    name = models.TextField()
    done = models.BooleanField(default=False)
    abandoned = models.BooleanField(default=False, help_text="Its rows are being removed.")
    touched_at = models.DateTimeField(default=timezone.now, help_text="Its last sign of life, then when it appeared.")
    numbers = models.JSONField(default=list, help_text="The numeric columns that its stories brought.")
    added = models.PositiveIntegerField(default=0)
    corrected = models.PositiveIntegerField(default=0)
    known = models.PositiveIntegerField(default=0)
    number = models.PositiveIntegerField(null=True, help_text="Counts a project's imports. A file's tables share it.")
    metadata_columns = models.JSONField(null=True, help_text="The metadata headings that its stories brought.")
    from_feed = models.BooleanField(default=False, db_default=False)
    undone_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "kind"], condition=Q(done=False), name="one_import_at_a_time")
        ]
        indexes = [models.Index(fields=["project", "number"], name="upload_number")]


def get_committed_filter(project: Project) -> Q:
    """Return a filter for rows of `project` whose import has finished. It stays a snapshot as later imports finish."""
    uploads = Upload.objects.filter(project=project)
    max_id = uploads.aggregate(newest=models.Max("id"))["newest"] or 0
    # Ordered so that SQLite uses the index of unfinished imports. A live project has an import for every push.
    unfinished_ids = list(uploads.filter(done=False).order_by("kind").values_list("id", flat=True))
    return Q(upload=None) | (Q(upload__lte=max_id) & ~Q(upload__in=unfinished_ids))


class ImportedQuerySet(models.QuerySet[ModelT]):
    """The queryset of a model whose rows imports write."""

    def for_project(self, project: Project) -> Self:
        """Return the rows of `project`, except those of unfinished imports."""
        return self.filter(get_committed_filter(project), project=project)
