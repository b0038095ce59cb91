"""Votes, and who has seen them. A vote that must not count is never deleted: only its status changes."""

from django.db import models

from newsjury_annotation.models.batches import Batch
from newsjury_annotation.models.members import Voter
from newsjury_annotation.models.projects import Group, Guideline, Project
from newsjury_annotation.models.stories import Story
from newsjury_annotation.models.uploads import ImportedQuerySet, Upload


class VoteQuerySet(ImportedQuerySet["Vote"]):
    def counted(self) -> "VoteQuerySet":
        """Return the votes that count towards quotas and results."""
        return self.filter(status=Vote.Status.COUNTED)


class Vote(models.Model):
    """One voter's label, probabilities or score for one story. A score has a blank `label`."""

    class Status(models.TextChoices):
        COUNTED = "counted", "counted"
        GOLD = "gold", "on a gold story"
        SURPLUS = "surplus", "came after its lease had ended"
        LATE = "late", "came after the decision time"
        PILOT = "pilot", "set aside with a pilot"
        EXCLUDED = "excluded", "excluded with its voter"

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    upload = models.ForeignKey(Upload, models.CASCADE, null=True, related_name="+", db_index=False)
    story = models.ForeignKey(Story, models.CASCADE, related_name="votes", db_index=False)
    voter = models.ForeignKey(Voter, models.CASCADE, related_name="votes")
    group = models.ForeignKey(Group, models.CASCADE, related_name="votes", db_index=False)
    batch = models.ForeignKey(Batch, models.CASCADE, null=True, related_name="votes", db_index=False)
    guideline = models.ForeignKey(Guideline, models.CASCADE, null=True, related_name="votes", db_index=False)
    label = models.CharField(max_length=100, help_text="For a probability vote, its most likely label.")
    probabilities = models.JSONField(null=True, help_text="In the order of the project's labels.")
    score = models.FloatField(null=True, help_text="On the voter's own scale, where more means more positive.")
    status = models.CharField(max_length=10, choices=Status, default=Status.COUNTED)
    voted_at = models.DateTimeField(null=True)
    seconds = models.FloatField(null=True)
    comment = models.TextField(db_default="")
    rationale = models.TextField(db_default="", help_text="The voter's reason. Annotators never receive it.")

    objects = VoteQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["story", "voter"], name="vote_once")]
        indexes = [models.Index(fields=["batch"], condition=models.Q(batch__isnull=False), name="vote_batch")]


class Exposure(models.Model):
    """A person was shown one story's votes or forecasts. Whole tables set `Voter.last_exposed_vote_id` instead."""

    voter = models.ForeignKey(Voter, models.CASCADE, related_name="+")
    story = models.ForeignKey(Story, models.CASCADE, related_name="+", db_index=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["story", "voter"], name="exposure_once")]
