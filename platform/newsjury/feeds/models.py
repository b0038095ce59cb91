import hashlib
from datetime import datetime
from urllib.parse import urlsplit

from django.db import models
from django.utils import timezone

from newsjury_annotation.models import Project


class Feed(models.Model):
    """A subscription to an RSS or Atom URL, or to Yahoo's prices if the URL is blank."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="feeds")
    address = models.CharField(max_length=2000, blank=True)
    symbol = models.CharField(max_length=20, blank=True, help_text="Of the stories that name none.")
    every = models.DurationField()
    next_at = models.DateTimeField(default=timezone.now, db_index=True)
    validators = models.JSONField(
        default=dict, blank=True, help_text="The headers that make the next request conditional."
    )
    polled_at = models.DateTimeField(null=True, blank=True)
    summary = models.TextField(blank=True)
    notes = models.JSONField(default=list, blank=True)
    error = models.TextField(blank=True)
    failure_count = models.PositiveIntegerField(default=0, help_text="In a row.")
    retry_at = models.DateTimeField(null=True, blank=True, help_text="From the host's latest Retry-After header.")

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["project", "address"], name="feed_once")]

    @property
    def host(self) -> str:
        """The host and port. It prefixes the story ids that could collide with another feed's."""
        return urlsplit(self.address).netloc[:100]

    @property
    def next_poll_at(self) -> datetime:
        return max(self.next_at, self.retry_at or self.next_at)

    def get_former_id_formats(self) -> "models.QuerySet[FormerIdFormat]":
        """Return the hosts and symbols with which this URL's story ids were built earlier."""
        digest = FormerIdFormat.hash_url(self.address)
        return FormerIdFormat.objects.filter(project=self.project_id, address_digest=digest)

    def __str__(self) -> str:
        """Return only the host, since the rest of the URL may hold an API key."""
        return urlsplit(self.address).hostname or "Yahoo prices"


class FormerIdFormat(models.Model):
    """A host and symbol that went into a feed's story ids before it was edited or removed."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    address_digest = models.CharField(max_length=64, help_text="A hash, since the address may hold a key.")
    host = models.CharField(max_length=100)
    symbol = models.CharField(max_length=20, blank=True)

    @staticmethod
    def hash_url(url: str) -> str:
        """Return the SHA-256 digest of `url`."""
        return hashlib.sha256(url.encode()).hexdigest()


class PriceFetch(models.Model):
    """The latest request for one symbol's prices: the intraday bars of a day, or a range of daily bars."""

    feed = models.ForeignKey(Feed, models.CASCADE, related_name="fetches", db_index=False)
    symbol = models.TextField()
    period = models.CharField(max_length=30, help_text="The day, or for daily bars the first and the last one.")
    fetched_at = models.DateTimeField()
    gap = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["feed", "symbol", "period"], name="fetch_once")]
