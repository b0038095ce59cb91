"""Outcomes and prices. A correction is a new row, and the newest row takes precedence."""

from django.db import models
from django.utils import timezone

from newsjury_annotation.models.projects import Project
from newsjury_annotation.models.stories import Story
from newsjury_annotation.models.uploads import ImportedQuerySet, Upload
from newsjury_ensemble.durations import OPENS


class Outcome(models.Model):
    """An imported outcome or a ruling. Outcomes from prices are computed on demand."""

    class Source(models.TextChoices):
        UPLOAD = "upload"
        PRICES = "prices"
        RULING = "ruling", "ruling from the votes"
        BLIND = "blind", "blind ruling"
        SUPERSEDED = "superseded", "blind ruling that was changed"

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    upload = models.ForeignKey(Upload, models.CASCADE, null=True, related_name="+")
    story = models.ForeignKey(Story, models.CASCADE, related_name="outcomes")
    target = models.CharField(max_length=20)
    label = models.CharField(max_length=100)
    value = models.FloatField("return", null=True)
    known_at = models.DateTimeField(null=True)
    source = models.CharField(max_length=10, choices=Source)
    arrived_at = models.DateTimeField(default=timezone.now)

    objects = ImportedQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["project"], condition=~models.Q(target="label"), name="outcome_return")]


class PriceBlockQuerySet(ImportedQuerySet["PriceBlock"]):
    def list_series(self) -> set[str]:
        """Return the keys of `SERIES_HORIZONS` that these blocks have."""
        rows = self.values_list("series", "has_opens").distinct()
        return {name for series, has_opens in rows for name in (series, *[OPENS] * has_opens)}


class PriceBlock(models.Model):
    """A packed run of one symbol's bars. With one row per bar, five million would take minutes to write or read."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    upload = models.ForeignKey(Upload, models.CASCADE, related_name="+")
    symbol = models.TextField()
    series = models.CharField(max_length=10)
    first = models.DateTimeField()
    last = models.DateTimeField()
    count = models.PositiveIntegerField()
    bars = models.BinaryField(help_text="Little-endian records: int64 microseconds, float64 close and adjusted close.")
    has_opens = models.BooleanField(db_default=False, help_text="Each record of `bars` ends with a float64 open.")

    objects = PriceBlockQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["project", "symbol", "last"], name="price_window")]
