from django.db import models
from django.utils import timezone


class Secret(models.Model):
    """The single row with the generated signing key, which all machines share."""

    value = models.CharField(max_length=200)


class StoredFile(models.Model):
    """A file of `DatabaseStorage`."""

    name = models.TextField(unique=True)
    size = models.BigIntegerField(default=0)
    saved_at = models.DateTimeField(default=timezone.now)


class Chunk(models.Model):
    """A consecutive part of a `StoredFile`."""

    file = models.ForeignKey(StoredFile, models.CASCADE, related_name="+", db_index=False)
    number = models.PositiveIntegerField()
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["file", "number"], name="chunk_once")]
