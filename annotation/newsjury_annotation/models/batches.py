"""Quotas, batches and leases: the tables that decide who may vote on which story."""

from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from newsjury_annotation.models.members import Invitation, Member, Voter
from newsjury_annotation.models.projects import Group, Guideline, Project
from newsjury_annotation.models.stories import Story


class StoryQuotaQuerySet(models.QuerySet["StoryQuota"]):
    def available(self) -> "StoryQuotaQuerySet":
        """Return the quotas that have a free slot. The condition matches the partial index `quota_available`."""
        return self.filter(reserved_count__lt=F("required_count"))


class StoryQuota(models.Model):
    """A group's vote quota on one story. Modified only under the `Group` row lock."""

    group = models.ForeignKey(Group, models.CASCADE, related_name="quotas", db_index=False)
    story = models.ForeignKey(Story, models.CASCADE, related_name="quotas", db_index=False)
    required_count = models.PositiveIntegerField()
    reserved_count = models.PositiveIntegerField(help_text="Counted votes and held leases.")
    priority = models.BigIntegerField(help_text="Lowest first.")
    routing_cap = models.PositiveIntegerField(null=True, help_text="A cap under the quota, set by routing.")

    objects = StoryQuotaQuerySet.as_manager()

    class Meta:
        # The constraint keeps its original name, because SQLite would copy the whole table to rename it.
        constraints = [models.UniqueConstraint(fields=["story", "group"], name="place_once")]
        indexes = [
            models.Index(
                fields=["group", "priority", "story"],
                condition=Q(reserved_count__lt=F("required_count")),
                name="quota_available",
            )
        ]


class LabelRequest(models.Model):
    """A story that is offered before all others, in `id` order, and for its whole quota whatever routing decides."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="label_requests")
    story = models.OneToOneField(Story, models.CASCADE, related_name="label_request")


class QuotaInvalidation(models.Model):
    """A range of story ids with stale quotas. Written in the same transaction as the change, to survive a crash."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    first_story_id = models.BigIntegerField()
    last_story_id = models.BigIntegerField()
    created_at = models.DateTimeField(default=timezone.now)


class Batch(models.Model):
    """Stories leased to one voter."""

    voter = models.ForeignKey(Voter, models.CASCADE, related_name="batches")
    group = models.ForeignKey(Group, models.CASCADE, related_name="batches")
    guideline = models.ForeignKey(Guideline, models.CASCADE, related_name="+")
    submission = models.ForeignKey("Submission", models.SET_NULL, null=True, related_name="batches")
    is_entry_test = models.BooleanField(default=False, help_text="The entry test.")
    pay = models.DecimalField(max_digits=10, decimal_places=4, help_text="Per vote, as promised when it was leased.")
    size = models.PositiveIntegerField()
    vote_count = models.PositiveIntegerField(default=0)
    started_at = models.DateTimeField()
    active_at = models.DateTimeField(help_text="The lease time runs from here.")
    finished_at = models.DateTimeField(null=True)
    expired = models.BooleanField(default=False, help_text="Its leases were released.")
    undo_locked = models.BooleanField(default=False, help_text="Its last answer can no longer be undone.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["voter"], condition=Q(finished_at=None), name="one_open_batch")]
        indexes = [
            models.Index(fields=["group", "active_at"], condition=Q(finished_at=None, expired=False), name="batch_open")
        ]


class Lease(models.Model):
    """One story in a batch, and the state of its answer."""

    class State(models.TextChoices):
        HELD = "held"
        EXPIRED = "lapsed", "Lapsed"
        VOTED = "voted"
        SKIPPED = "skipped"

    class Reason(models.TextChoices):
        COMPANY = "company", "Not about this company"
        ROUNDUP = "round-up", "Round-up"
        UNREADABLE = "unreadable", "Unreadable"

    batch = models.ForeignKey(Batch, models.CASCADE, related_name="leases")
    voter = models.ForeignKey(Voter, models.CASCADE, related_name="leases", db_index=False)
    story = models.ForeignKey(Story, models.CASCADE, related_name="leases", db_index=False)
    state = models.CharField(max_length=10, choices=State, default=State.HELD)
    gold = models.BooleanField(default=False, help_text="It reserves no quota slot.")
    answered_at = models.DateTimeField(null=True)
    reason = models.CharField(max_length=20, choices=Reason, blank=True)
    comment = models.TextField(blank=True)
    reviewed = models.BooleanField(default=False, help_text="An admin has dealt with the skip.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["story", "voter"], name="lease_once")]
        indexes = [models.Index(fields=["voter"], condition=Q(state="skipped"), name="lease_skipped")]


class SymbolWatermark(models.Model):
    """The position of the latest story about a symbol that a voter received, which reveals earlier outcomes."""

    voter = models.ForeignKey(Voter, models.CASCADE, related_name="+", db_index=False)
    symbol = models.TextField()
    position = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["voter", "symbol"], name="seen_once")]


class Submission(models.Model):
    """One Prolific submission. It accepts up to `Group.batch_size` answers."""

    member = models.ForeignKey(Member, models.CASCADE, related_name="submissions")
    invitation = models.ForeignKey(Invitation, models.CASCADE, related_name="+")
    study = models.CharField(max_length=100)
    session = models.CharField(max_length=100)
    opened_at = models.DateTimeField(default=timezone.now, help_text="A member works on the latest opened submission.")
    completed_at = models.DateTimeField(null=True, help_text="When the completion code was earned.")
    prolific_status = models.CharField(
        max_length=100, blank=True, db_default="", help_text="From the latest submissions file that listed it."
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["member", "session"], name="submission_once")]
        indexes = [models.Index(fields=["session"], name="submission_session")]
