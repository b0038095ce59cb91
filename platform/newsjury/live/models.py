"""The ledger, its inputs, and the state of routing. A closed story and its forecasts are never updated."""

from datetime import datetime
from typing import NamedTuple

from django.db import models

from newsjury_annotation.models import Group, Project, Story


class VoteRecord(NamedTuple):
    """A counted vote, stored as JSON by position. It holds no name, so that a person can be anonymized."""

    vote_id: int
    voter_id: int
    group: str
    is_program: bool
    opinion: str | dict[str, float] | float
    """A label, probabilities by label, or a score."""
    seconds: float | None
    may_recall: bool = False
    """A language model's vote on a story from before its knowledge cutoff. Rows from before 0.4.0 lack the field."""

    @property
    def score(self) -> float | None:
        return None if isinstance(self.opinion, str | dict) else float(self.opinion)


class ForecastEntry(NamedTuple):
    """One computed voter's forecast, stored as JSON by position."""

    voter: str
    kind: str
    label: str
    probabilities: dict[str, float]
    votes: int
    unsure: bool

    @property
    def confidence(self) -> float:
        return self.probabilities[self.label]


class ContributionRecord(NamedTuple):
    """A vote's effect on the jury's forecast, stored as JSON by position. `voter` is an id, or a model's name."""

    voter: str
    label: str
    probability: float
    weight: float
    effect: float


class Ledger(models.Model):
    """The progress of a live project's closing, resolving and retraining."""

    project = models.OneToOneField(Project, models.CASCADE, related_name="ledger")
    closed_count = models.PositiveIntegerField(default=0, help_text="The number of the latest closing.")
    low_watermark = models.DateTimeField(null=True, help_text="No story that is decided before this is still open.")
    resolution_cursor = models.JSONField(default=dict, help_text="How far outcomes have been resolved.")
    available_sources = models.JSONField(
        default=list, help_text="The price series and the outcomes' targets that have arrived."
    )
    retrain_after = models.PositiveIntegerField(default=0, help_text="New outcomes; 0 for never.")
    new_outcomes = models.PositiveIntegerField(default=0)
    read_at = models.DateTimeField(null=True, help_text="When the latest training began to read the project.")
    rebuild_after = models.DateTimeField(null=True, help_text="No job relearns the weights before this.")


class ModelVotes(models.Model):
    """The text models' votes on a story that is still open."""

    story = models.OneToOneField(Story, models.CASCADE, primary_key=True, related_name="model_votes")
    training = models.PositiveBigIntegerField(null=True)
    voted_at = models.DateTimeField()
    entries = models.JSONField(help_text="By target, a list of `ForecastEntry`.")


class ClosedStory(models.Model):
    """The end of voting on a story, with the inputs that its forecasts share."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="closed_stories", db_index=False)
    story = models.OneToOneField(Story, models.CASCADE, related_name="closed_story")
    number = models.PositiveIntegerField()
    decision_at = models.DateTimeField()
    written_at = models.DateTimeField()
    late = models.BooleanField()
    out_of_order = models.BooleanField(
        default=False, help_text="A story with a later decision time was closed first, so the weights had seen it."
    )
    training = models.PositiveBigIntegerField(null=True, help_text="The one whose models voted.")
    weights_from = models.DateTimeField(null=True, help_text="When a training last renewed the weights.")
    votes = models.JSONField(help_text="A list of `VoteRecord`.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "number"], name="closing_number")]

    def is_scored(self, known_at: datetime | None) -> bool:
        """Return whether the forecasts count against an outcome that became known at `known_at`."""
        return not self.out_of_order and (not self.late or (known_at is not None and known_at > self.written_at))


class Forecast(models.Model):
    """The forecasts of all computed voters for one closed story and target."""

    closed_story = models.ForeignKey(ClosedStory, models.CASCADE, related_name="forecasts", db_index=False)
    target = models.CharField(max_length=20)
    is_provisional = models.BooleanField(help_text="The project did not have this target yet, but might get it.")
    outcome_count = models.PositiveIntegerField(help_text="How many the weights had learned.")
    entries = models.JSONField(help_text="A list of `ForecastEntry`, with the jury last.")
    contributions = models.JSONField(null=True, help_text="A list of `ContributionRecord`, or null.")
    """Null if the deadline left no time to compute them."""
    early_label = models.CharField(
        max_length=100, blank=True, help_text="If audited: the label where routing would stop."
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["closed_story", "target"], name="forecast_once")]

    @property
    def jury(self) -> ForecastEntry:
        return ForecastEntry(*self.entries[-1])


class Resolution(models.Model):
    """A closed story's outcome. A correction is a new row, and one with no label withdraws the outcome."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+", db_index=False)
    story = models.ForeignKey(Story, models.CASCADE, related_name="resolutions")
    target = models.CharField(max_length=20)
    label = models.CharField(max_length=100, blank=True)
    value = models.FloatField("return", null=True)
    known_at = models.DateTimeField(null=True)
    usable_at = models.DateTimeField(help_text="When it was both known and here.")
    corrects = models.BooleanField(default=False, help_text="It changes the label or the return.")

    class Meta:
        indexes = [
            models.Index(fields=["project", "usable_at"], name="resolution_usable"),
            models.Index(
                fields=["project", "usable_at"], condition=models.Q(corrects=True), name="resolution_corrects"
            ),
        ]


class Checkpoint(models.Model):
    """A pickled `LiveState`, so that no worker has to replay the whole ledger."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    valid_from = models.DateTimeField()
    corrections_until = models.DateTimeField(
        null=True, help_text="It follows the corrections that were usable before this."
    )
    trained = models.BooleanField(default=False, help_text="It is as a training left it.")
    closed_count = models.PositiveIntegerField()
    version = models.CharField(max_length=64)
    packed = models.BinaryField()


class LeaderboardCache(models.Model):
    """The ledger's latest leaderboard."""

    project = models.OneToOneField(Project, models.CASCADE, related_name="+")
    version = models.JSONField()
    scored_at = models.DateTimeField()
    next_at = models.DateTimeField(help_text="No job rescores before this.")
    table = models.BinaryField(help_text="Parquet.")


class Routing(models.Model):
    """The progress of a project's routing job, its audits and its plan."""

    project = models.OneToOneField(Project, models.CASCADE, related_name="routing")
    enabled = models.BooleanField(default=False, help_text="Story quotas may hold its caps.")
    version = models.JSONField(default=list, help_text="What the latest sweep set out from.")
    sweep_cursor = models.BigIntegerField(null=True, help_text="The story id that an unfinished sweep has reached.")
    routed_at = models.DateTimeField(null=True)
    audits = models.JSONField(default=list, help_text="A replay's, from its latest training.")
    plan = models.JSONField(null=True)


class Saving(models.Model):
    """Votes that were not requested from a group, because the jury was confident."""

    group = models.ForeignKey(Group, models.CASCADE, related_name="savings")
    story = models.ForeignKey(Story, models.CASCADE, related_name="+", db_index=False)
    votes = models.PositiveIntegerField()
    baseline_count = models.PositiveIntegerField(default=0, help_text="The group's votes on the story without routing.")
    provisional = models.BooleanField(default=False, help_text="No group had members or an invitation at the time.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["story", "group"], name="saving_once")]


class Explanation(models.Model):
    """The jury's forecasts for a story outside the ledger, cached because each takes a replay."""

    story = models.OneToOneField(Story, models.CASCADE, primary_key=True, related_name="+")
    version = models.JSONField()
    targets = models.JSONField(help_text="Each target's name, `ForecastEntry` and contributions.")
