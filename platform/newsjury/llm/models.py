"""Versions of model voters, their replies, and the parts of their budgets that running jobs hold."""

from collections import defaultdict
from datetime import UTC, datetime

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from newsjury.jobs.models import Job
from newsjury_annotation.models import Project, Story, Voter
from newsjury_ensemble import llm
from newsjury_ensemble.llm.collection import DEFAULT_CONCURRENCY
from newsjury_ensemble.llm.reply import RETRYABLE_ABSTENTIONS
from newsjury_ensemble.llm.voter import DEFAULT_MAX_OUTPUT_TOKENS, MAX_OUTPUT_TOKENS

SCORE_RANGE = (-1.0, 1.0)
MAX_AMOUNT = 10**9
NEVER_EDITED = datetime(1970, 1, 1, tzinfo=UTC)
ABSTENTION_DESCRIPTIONS: dict[str, str] = {
    **{str(name): text for name, text in llm.ABSTENTION_DESCRIPTIONS.items()},
    "budget": "The budget did not cover the request",
}
UNFINISHED_ABSTENTIONS = sorted({*RETRYABLE_ABSTENTIONS, "budget"})
"""No finished reply was received, so the story is sent again."""


def _define_amount(title: str, help_text: str = "") -> "models.FloatField[float | None, float | None]":
    validators = [MinValueValidator(0), MaxValueValidator(MAX_AMOUNT)]
    return models.FloatField(title, null=True, blank=True, validators=validators, help_text=help_text)


class VoterVersion(models.Model):
    """A language model with one prompt. What determines its replies never changes: an edit adds a version."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="llm_versions")
    voter = models.OneToOneField(Voter, models.CASCADE, related_name="llm_version")
    name = models.CharField(max_length=100, help_text="Shared by the versions of one model voter.")
    number = models.PositiveIntegerField()
    provider = models.CharField(max_length=50, help_text="The name of one of the operator's providers.")
    model = models.CharField(max_length=200)
    instructions = models.TextField()
    gives_scores = models.BooleanField(default=False)
    prompt_labels = models.JSONField(help_text="The project's labels when the version was created.")
    current_labels = models.JSONField(help_text="The name of each of `prompt_labels` after renames and merges.")
    max_output_tokens = models.PositiveIntegerField(
        default=DEFAULT_MAX_OUTPUT_TOKENS, validators=[MinValueValidator(1), MaxValueValidator(MAX_OUTPUT_TOKENS)]
    )

    input_price = _define_amount("input_price", "Per million tokens.")
    output_price = _define_amount("output_price", "Per million tokens.")
    concurrency = models.PositiveSmallIntegerField(
        default=DEFAULT_CONCURRENCY, validators=[MinValueValidator(1), MaxValueValidator(llm.MAX_CONCURRENCY)]
    )
    budget = _define_amount("budget", "The limit of `spent`.")
    spent = models.FloatField(default=0, help_text="Includes the highest possible cost of each unanswered request.")

    sample_story_ids = models.JSONField(default=list, blank=True, help_text="The stories of its latest trial.")
    votes_on_arrival = models.BooleanField(default=False)
    live_error = models.TextField(blank=True, help_text="Why the latest job for arriving stories failed, if it did.")
    live_failed_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["name", "number"]
        constraints = [models.UniqueConstraint(fields=["project", "name", "number"], name="llm_version_number")]

    def __str__(self) -> str:
        return self.voter.name

    @property
    def prompt(self) -> llm.Prompt:
        if self.gives_scores:
            return llm.Prompt(self.instructions, score_range=SCORE_RANGE)
        return llm.Prompt(self.instructions, tuple(self.prompt_labels))

    @property
    def pricing(self) -> llm.Pricing | None:
        if self.input_price is None or self.output_price is None:
            return None
        return llm.Pricing(self.input_price, self.output_price)

    @property
    def is_outdated(self) -> bool:
        """Whether the project has labels that this version cannot answer with."""
        if self.gives_scores:
            return not self.project.settings.positive_label
        return set(self.current_labels) != set(self.project.labels)

    def translate_label(self, label: str) -> str:
        """Return the current name of the prompt's `label`, or "" if `label` is empty."""
        return label and str(self.current_labels[self.prompt_labels.index(label)])

    def translate_probabilities(self, probabilities: dict[str, float] | None) -> dict[str, float] | None:
        """Return `probabilities` by the current names of the prompt's labels, summed over merged labels."""
        translated: dict[str, float] = defaultdict(float)
        for label, probability in (probabilities or {}).items():
            translated[self.translate_label(label)] += probability
        return dict(translated) or None


class ReplyQuerySet(models.QuerySet["Reply"]):
    def filter_finished(self) -> "ReplyQuerySet":
        """Return the replies that the model completed, whether or not they have a valid answer."""
        return self.exclude(abstention__in=UNFINISHED_ABSTENTIONS)


class Reply(models.Model):
    """The latest result of sending one story to one version. Its labels are the prompt's, and are never renamed."""

    version = models.ForeignKey(VoterVersion, models.CASCADE, related_name="replies")
    story = models.ForeignKey(Story, models.CASCADE, related_name="+", db_index=False)
    story_edited_at = models.DateTimeField(default=NEVER_EDITED, help_text="Identifies the text that was sent.")
    job_id = models.BigIntegerField(help_text="No foreign key, because old jobs are deleted.")
    updated_at = models.DateTimeField()

    label = models.CharField(max_length=100, blank=True)
    probabilities = models.JSONField(null=True, help_text="By label, if the server gives them.")
    score = models.FloatField(null=True)
    rationale = models.TextField(blank=True)
    abstention = models.CharField(max_length=20, blank=True)
    detail = models.TextField(blank=True)
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    cost = models.FloatField(default=0)
    model = models.TextField(blank=True, help_text="As the server reports it.")
    prompt_version = models.CharField(max_length=20, blank=True)
    seconds = models.FloatField(default=0)

    objects = ReplyQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["story", "version"], name="llm_reply_once")]

    @property
    def abstention_description(self) -> str:
        return ABSTENTION_DESCRIPTIONS.get(self.abstention, "")


class Allowance(models.Model):
    """The part of a version's budget that only `job` may spend. It counts while the job is running."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="+")
    version = models.ForeignKey(VoterVersion, models.CASCADE, related_name="allowances")
    amount = models.FloatField()
