"""Alert rules, and the outbox that is also their delivery log."""

import base64
import secrets
from urllib.parse import urlsplit

from django.db import models
from django.db.models import Q
from django.utils import timezone

from newsjury_annotation.models import Project, Story, Voter

EVENT_TITLES = {"forecast": "A forecast is written", "outcome": "An outcome resolves", "failure": "A job or feed fails"}


def generate_message_id() -> str:
    """Return a random id. A row's id could be issued twice after a restore. The first migration imports this."""
    return f"msg_{secrets.token_hex(16)}"


class Rule(models.Model):
    """Which events of a project go to one URL or mail address."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="alert_rules")
    address = models.CharField(max_length=2000)
    secret = models.CharField(max_length=64, unique=True, help_text="Signs webhooks, or is the mail recipient's token.")
    events = models.JSONField(help_text="Keys of `EVENT_TITLES`.")
    target = models.CharField(max_length=20, blank=True)
    min_confidence = models.FloatField(default=0)
    symbols = models.JSONField(default=list, blank=True)
    created_by = models.ForeignKey(
        Voter, models.SET_NULL, null=True, blank=True, related_name="+", help_text="Null for the command line."
    )
    is_confirmed = models.BooleanField(help_text="A mail address receives no alert until its owner agrees.")
    pause_reason = models.CharField(max_length=200, blank=True)
    started_at = models.DateTimeField(default=timezone.now, help_text="Earlier failures raise no alert.")
    cursor = models.JSONField(default=dict, blank=True, help_text="The fields of `events.Cursor`.")
    locked_until = models.DateTimeField(default=timezone.now, help_text="A sender's lease, or a Retry-After time.")

    class Meta:
        ordering = ["id"]

    @staticmethod
    def generate_secret(is_mail: bool) -> str:
        """Return a token for a link if `is_mail`, else a key in the format of Standard Webhooks."""
        return secrets.token_hex(24) if is_mail else "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()

    @property
    def is_mail(self) -> bool:
        return "@" in self.address and "/" not in self.address

    @property
    def signing_secret(self) -> str:
        """The secret that admins may see. A mail recipient's token would let them confirm any address."""
        return "" if self.is_mail else self.secret

    @property
    def state(self) -> str:
        return "paused" if self.pause_reason else "active" if self.is_confirmed else "unconfirmed"

    @property
    def description(self) -> str:
        """The events and filters, such as `forecast, outcome; target 1h`."""
        filters = [
            self.target and f"target {self.target}",
            self.min_confidence and f"confidence at least {self.min_confidence:g}",
            self.symbols and f"symbols {' '.join(self.symbols)}",
        ]
        return "; ".join([", ".join(self.events), *(str(text) for text in filters if text)])

    def __str__(self) -> str:
        """Return a mail address, or only the host of a URL, since the rest may hold a key."""
        return self.address if self.is_mail else urlsplit(self.address).hostname or ""


class Delivery(models.Model):
    """One message for one rule. It outlives its rule, so that removing a rule resets no rate limit."""

    class State(models.TextChoices):
        PENDING = "pending"
        DELIVERED = "delivered"
        FAILED = "failed"
        CANCELLED = "cancelled"

    project = models.ForeignKey(Project, models.CASCADE, related_name="alert_deliveries")
    rule = models.ForeignKey(Rule, models.SET_NULL, null=True, related_name="deliveries", db_index=False)
    story = models.ForeignKey(Story, models.CASCADE, null=True, related_name="+")
    recipient = models.CharField(max_length=254, help_text="A mail address, or the host of a URL.")
    message_id = models.CharField(max_length=40, default=generate_message_id)
    event_key = models.CharField(max_length=120, help_text="Identifies the event, so that a rule queues it once.")
    type = models.CharField(max_length=30)
    subject = models.CharField(max_length=200, help_text="For the log. It reveals no forecast or outcome.")
    data = models.JSONField(default=dict)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    next_attempt_at = models.DateTimeField(null=True, help_text="Null unless it waits in the outbox.")
    attempt_count = models.PositiveIntegerField(default=0)
    attempted_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["rule", "event_key"], name="delivery_once")]
        indexes = [
            models.Index(
                fields=["rule", "next_attempt_at"], condition=Q(next_attempt_at__isnull=False), name="delivery_due"
            ),
            models.Index(fields=["rule", "attempted_at"], name="delivery_attempted"),
        ]
