"""A project's random sample, and the estimates that are computed from it."""

from django.db import models

from newsjury_annotation.models import Project

DEFAULT_MARGIN = 0.05


class Sample(models.Model):
    """The stories that were drawn at random for the estimates of a project. It grows in waves."""

    project = models.OneToOneField(Project, models.CASCADE, related_name="+")
    table = models.BinaryField(help_text="Parquet: each story's key, its chance, and the wave that drew it or 0.")
    wave_count = models.PositiveIntegerField()
    is_wave_closed = models.BooleanField(default=False, help_text="Drawn stories without a label are not waited for.")


class Estimate(models.Model):
    """A goal for the groups of one story column, and its latest result."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="estimates")
    by = models.TextField(blank=True, help_text="The story column. Blank for all stories together.")
    label = models.CharField(max_length=100, blank=True, help_text="Blank for every label.")
    margin = models.FloatField(default=DEFAULT_MARGIN, help_text="The half-width that every interval must reach.")
    reference = models.TextField(blank=True, help_text="The group that others differ from. Blank for the largest.")
    regression = models.JSONField(default=list, help_text="The story columns of the regression.")

    result = models.JSONField(null=True)
    history = models.JSONField(default=list, help_text="Pairs of a number of labels and the margin that they gave.")
    definition_version = models.CharField(max_length=64, blank=True)
    data_version = models.CharField(max_length=64, blank=True)
    computed_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["project", "by"], name="estimate_by")]
