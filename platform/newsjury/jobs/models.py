from datetime import timedelta

from django.db import models
from django.db.models import Q
from django.utils import timezone

from newsjury.jobs.registry import JOB_KINDS
from newsjury_annotation.models import Project
from newsjury_ensemble.durations import format_duration


class Job(models.Model):
    """A unit of background work, with its state, progress, attempts and result."""

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    project = models.ForeignKey(Project, models.CASCADE, related_name="jobs")
    kind = models.CharField(max_length=30)
    arguments = models.JSONField(default=dict)
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED)
    attempts = models.PositiveIntegerField(default=0)
    failures = models.PositiveIntegerField(default=0, help_text="Excludes graceful stops.")
    worker = models.CharField(max_length=300, blank=True, help_text="The process that made the latest attempt.")
    progress = models.FloatField(default=0)
    step = models.TextField(blank=True)
    summary = models.TextField(blank=True)
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    touched_at = models.DateTimeField(default=timezone.now, help_text="Last message or heartbeat.")
    finished_at = models.DateTimeField(null=True)
    lease_expired_at = models.DateTimeField(null=True, help_text="When expiry was detected.")
    cancel_requested = models.BooleanField(default=False)

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["touched_at"], condition=Q(finished_at=None), name="job_unfinished")]

    @property
    def title(self) -> str:
        return JOB_KINDS[self.kind].title

    @property
    def display_state(self) -> str:
        return "cancelling" if self.cancel_requested and self.state == self.State.RUNNING else str(self.state)

    @property
    def queue(self) -> str:
        return JOB_KINDS[self.kind].queue


class Schedule(models.Model):
    """When a project retrains: at an interval, or daily at a time in a time zone."""

    project = models.OneToOneField(Project, models.CASCADE, related_name="schedule")
    interval = models.DurationField(null=True)
    time_of_day = models.TimeField(null=True)
    timezone = models.CharField(max_length=100)
    next_run_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        if self.time_of_day:
            return f"daily at {self.time_of_day:%H:%M} {self.timezone}"
        return f"every {format_duration(self.interval or timedelta())}"


class Worker(models.Model):
    """The heartbeat of a worker process. One with no queues is a scheduler."""

    name = models.CharField(max_length=300, unique=True)
    queues = models.JSONField()
    seen_at = models.DateTimeField()
    peer_job_id = models.BigIntegerField(null=True)
    """Another worker's job, while this worker runs one of its work items."""
