"""Projects, their groups and guidelines, and the audit log."""

import secrets
from datetime import timedelta
from decimal import Decimal

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from newsjury_ensemble.settings import Settings


def generate_alias_key() -> str:
    """Return a random HMAC key. Migration `0006` imports this function by name."""
    return secrets.token_hex(32)


class Project(models.Model):
    """A stream of stories, with its settings and labelling options."""

    slug = models.SlugField("short name", unique=True, help_text="Used in addresses and commands.")
    name = models.CharField(max_length=200)
    question = models.CharField(max_length=300, blank=True, help_text="Shown above the buttons on the labelling page.")
    stored_settings = models.JSONField(default=dict)
    created_at = models.DateTimeField(default=timezone.now)

    asks_probability = models.BooleanField("ask for a probability instead of a label", default=False)
    shows_prices = models.BooleanField("show the prices so far (live projects only)", default=False)
    consent = models.TextField(
        "consent text", blank=True, help_text="If set, people must agree to it before they label."
    )
    asks_profile = models.BooleanField("ask for age, gender, region and finance experience", default=False)

    gold_percent = models.PositiveSmallIntegerField(
        "gold stories in a batch, in percent", default=10, validators=[MaxValueValidator(50)]
    )
    entry_test = models.PositiveSmallIntegerField(
        "gold stories in the entry test", default=0, validators=[MaxValueValidator(100)], help_text="0 for no test."
    )
    pass_percent = models.PositiveSmallIntegerField(
        "gold answers that must be right, in percent", default=70, validators=[MaxValueValidator(100)]
    )
    least_seconds = models.FloatField(
        "flag people whose median time is under, in seconds", default=1.0, validators=[MinValueValidator(0)]
    )
    pauses_flagged = models.BooleanField("pause people when they are flagged", default=False)
    sampled = models.BooleanField(default=False, help_text="Only sampled stories are offered.")
    labels_from_files = models.BooleanField(
        default=False, db_default=False, help_text="Nobody has chosen the labels, so the first files that have some do."
    )
    former_labels = models.JSONField(
        null=True, editable=False, help_text="Maps each renamed or merged label to its current name."
    )
    revised_at = models.DateTimeField(
        null=True, editable=False, help_text="When an admin last changed which stored votes or stories count."
    )
    alias_key = models.CharField(
        max_length=64, default=generate_alias_key, editable=False, help_text="The HMAC key of anonymised names."
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def settings(self) -> Settings:
        # On the site, routing limits which votes are requested. Stored votes are always aggregated.
        return Settings(**self.stored_settings, route_keeps_votes=bool(self.stored_settings.get("route")))

    @property
    def labels(self) -> list[str]:
        return list(self.stored_settings["labels"])

    @property
    def live(self) -> bool:
        return bool(self.stored_settings.get("mode") == "live")

    @property
    def simulated(self) -> bool:
        return bool(self.stored_settings.get("simulated"))


class Group(models.Model):
    """Annotators who share a quota of votes per story, a batch size and a rest period."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="groups")
    name = models.CharField(max_length=100)
    quota = models.PositiveIntegerField("votes per story", default=1, validators=[MaxValueValidator(10_000)])
    batch_size = models.PositiveIntegerField(default=50, validators=[MinValueValidator(1), MaxValueValidator(1000)])
    rest = models.DurationField("rest after a batch", default=timedelta(hours=1))
    lease_time = models.DurationField(default=timedelta(hours=1), validators=[MinValueValidator(timedelta(seconds=1))])
    pay = models.DecimalField(
        "pay per vote", max_digits=10, decimal_places=4, default=Decimal(0), validators=[MinValueValidator(0)]
    )
    budget = models.DecimalField(
        max_digits=12, decimal_places=2, null=True, blank=True, validators=[MinValueValidator(0)]
    )
    offered = models.BooleanField(default=True, help_text="False for an imported group until it is given a quota.")
    default_routing_cap = models.PositiveIntegerField(
        null=True, blank=True, help_text="Under routing, the votes that a new story is offered for."
    )

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="group_name")]

    def __str__(self) -> str:
        return self.name


class Guideline(models.Model):
    """One version of a project's guidelines. Immutable, because votes reference it."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="guidelines")
    version = models.PositiveIntegerField()
    text = models.TextField(blank=True)
    is_pilot = models.BooleanField(default=False, help_text="Its votes were a pilot, and do not count.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-version"]
        constraints = [models.UniqueConstraint(fields=["project", "version"], name="guideline_version")]


class AuditLogEntry(models.Model):
    """One admin action in the audit log. It is retained after its project is deleted."""

    project = models.ForeignKey(Project, models.SET_NULL, null=True, related_name="audit_log")
    actor = models.CharField(max_length=150)
    text = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]
