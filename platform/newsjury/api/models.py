"""The rate limit's counters, and the stored part of pagination cursors."""

from django.db import models

from newsjury_annotation.models import Member, Project


class Usage(models.Model):
    """A member's request count in the current minute, stored so that all web processes share it."""

    member = models.OneToOneField(Member, models.CASCADE, primary_key=True, related_name="+")
    minute = models.BigIntegerField()
    request_count = models.PositiveIntegerField()


class CursorState(models.Model):
    """The part of an `after` value that does not fit in an integer. Clients with equal states share a row."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    number = models.PositiveIntegerField()
    digest = models.CharField(max_length=64)
    content = models.JSONField(help_text="The fields of a `cursors.State`.")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "number"], name="cursor_state_number"),
            models.UniqueConstraint(fields=["project", "digest"], name="cursor_state_digest"),
        ]
