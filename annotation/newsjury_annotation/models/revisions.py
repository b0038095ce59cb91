"""The values that corrections have overwritten, kept as history and for undoing an import."""

from django.db import models
from django.utils import timezone

from newsjury_annotation.models.outcomes import PriceBlock
from newsjury_annotation.models.projects import Project
from newsjury_annotation.models.stories import Story
from newsjury_annotation.models.uploads import Upload


class StoryRevision(models.Model):
    """The values of a story's fields before one change. `upload` is null for an admin's edit."""

    story = models.ForeignKey(Story, models.CASCADE, related_name="revisions")
    upload = models.ForeignKey(Upload, models.CASCADE, null=True, related_name="+")
    previous = models.JSONField(help_text="By field name, for the changed fields only.")
    created_at = models.DateTimeField(default=timezone.now)


class CompanyRevision(models.Model):
    """The values of a company's fields before `upload` changed them."""

    upload = models.ForeignKey(Upload, models.CASCADE, related_name="+")
    symbol = models.TextField()
    previous = models.JSONField(null=True, help_text="By field name. Null if the import created the company.")


class ReplacedBars(models.Model):
    """Wrongly timed bars that `upload` removed from `block`."""

    upload = models.ForeignKey(Upload, models.CASCADE, related_name="+")
    block = models.ForeignKey(PriceBlock, models.CASCADE, related_name="+")
    bars = models.BinaryField(help_text="Packed as in `PriceBlock.bars`.")


class ArchivedVote(models.Model):
    """An earlier version of a vote. It names its story, voter and group as text, since an undo may delete them."""

    class Reason(models.TextChoices):
        REPLACED = "replaced", "replaced by an import"
        MERGED = "merged", "changed by a merge of labels"
        UNDONE = "undone", "removed by undoing its import"

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    upload = models.ForeignKey(
        Upload, models.CASCADE, null=True, related_name="+", help_text="The import that replaced it, or was undone."
    )
    vote_id = models.BigIntegerField(help_text="No foreign key, because the vote's row may be deleted.")
    reason = models.CharField(max_length=10, choices=Reason)
    archived_at = models.DateTimeField()
    story_key = models.TextField()
    voter_name = models.TextField()
    voter_kind = models.CharField(max_length=10)
    group_name = models.CharField(max_length=100)
    label = models.CharField(max_length=100)
    probabilities = models.JSONField(null=True)
    labels = models.JSONField(null=True, help_text="The project's labels at the time, which order `probabilities`.")
    voted_at = models.DateTimeField(null=True)
    seconds = models.FloatField(null=True)
    score = models.FloatField(null=True)
    rationale = models.TextField(db_default="")

    class Meta:
        indexes = [models.Index(fields=["project", "vote_id"], name="archived_vote")]
