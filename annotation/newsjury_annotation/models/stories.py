"""Stories, gold answers and companies."""

from django.db import models
from django.db.models import Q

from newsjury_annotation.models.projects import Project
from newsjury_annotation.models.uploads import ImportedQuerySet, Upload


class StoryQuerySet(ImportedQuerySet["Story"]):
    def included(self) -> "StoryQuerySet":
        """Return the stories that are forecast and scored: neither excluded, gold nor practice."""
        return self.filter(excluded=False, gold=None)

    def omitted(self) -> "StoryQuerySet":
        """Return the complement of `included`."""
        return self.filter(Q(excluded=True) | Q(gold__isnull=False))


class Story(models.Model):
    """A text to label or forecast, with an optional headline, time, symbol and topics."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    upload = models.ForeignKey(Upload, models.CASCADE, null=True, related_name="+")
    key = models.TextField(help_text="The id that files and the API know it by.")
    headline = models.TextField(db_default="")
    text = models.TextField(db_default="")
    symbol = models.TextField(db_default="")
    topics = models.TextField(db_default="")
    numbers = models.JSONField(null=True)
    metadata = models.JSONField(null=True, help_text="The file's other columns, as text by heading.")
    published_at = models.DateTimeField(null=True)
    received_at = models.DateTimeField(null=True, help_text="When it arrived live, here or according to its file.")
    decision_at = models.DateTimeField(null=True, help_text="When voting closes. Set only if it arrived live here.")
    position = models.BigIntegerField(db_default=0, help_text="Its time in microseconds, which orders the offering.")
    repeat_of = models.TextField(db_default="")
    roundup = models.BooleanField(db_default=False)
    excluded = models.BooleanField(db_default=False)
    sampled = models.BooleanField(db_default=False)
    blind = models.BooleanField(db_default=False, help_text="Drawn at random for a blind ruling.")
    zoneless = models.BooleanField(db_default=False, help_text="Its time had no zone, and was read as UTC.")
    withdrawn_at = models.DateTimeField(null=True, help_text="When undoing its import excluded it.")
    edited_at = models.DateTimeField(null=True, help_text="When its headline or text last changed.")
    edited_after_vote = models.BigIntegerField(null=True, help_text="The highest vote id at `edited_at`.")

    objects = StoryQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "key"], name="story_key")]
        indexes = [
            models.Index(fields=["project", "decision_at"], condition=Q(decision_at__isnull=False), name="story_due"),
            models.Index(fields=["project"], condition=Q(excluded=True), name="story_excluded"),
        ]

    def __str__(self) -> str:
        return self.headline or self.text[:120] or self.key


class Gold(models.Model):
    """A story's known label. A practice story reveals it; a gold story tests annotators without being marked."""

    story = models.OneToOneField(Story, models.CASCADE, primary_key=True, related_name="gold")
    label = models.CharField(max_length=100)
    reason = models.TextField(blank=True)
    practice = models.BooleanField(default=False)


class Company(models.Model):
    """The name and aliases of a symbol."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="companies")
    symbol = models.TextField()
    name = models.TextField()
    aliases = models.TextField(blank=True, help_text="Joined by |.")
    exchange = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "symbol"], name="company_symbol")]
