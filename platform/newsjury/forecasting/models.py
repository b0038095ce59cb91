from django.db import models

from newsjury.jobs.models import Job
from newsjury_annotation.models import Project


class Training(models.Model):
    """One finished training, which is a version of the models. Only the newest trainings keep their artifacts."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="trainings")
    number = models.PositiveIntegerField(default=1, help_text="Counts the project's runs as they finish.")
    storage_prefix = models.CharField(max_length=200, blank=True, help_text="Empty once its files are gone.")
    started_at = models.DateTimeField(help_text="When it read the project's data.")
    finished_at = models.DateTimeField()
    settings = models.JSONField()
    targets = models.JSONField()
    story_count = models.PositiveIntegerField()
    vote_count = models.PositiveIntegerField()
    outcome_count = models.PositiveIntegerField()
    first_story_at = models.DateTimeField(null=True)
    last_story_at = models.DateTimeField(null=True)
    scores = models.JSONField(default=list, help_text="The models' rows of the leaderboard.")
    notes = models.JSONField()

    class Meta:
        ordering = ["-started_at"]

    @property
    def duration_seconds(self) -> float:
        return (self.finished_at - self.started_at).total_seconds()

    def get_path(self, name: str) -> str:
        """Return the storage path of the artifact `name`."""
        return f"{self.storage_prefix}/{name}"


class JobResult(models.Model):
    """The votes and explanations that a job computed for a page."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="+")
    content = models.JSONField()
