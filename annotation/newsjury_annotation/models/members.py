"""Users, voters, project members and their credentials."""

import secrets
from decimal import Decimal

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.utils import timezone

from newsjury_annotation.models.projects import Group, Guideline, Project


class User(AbstractUser):
    """A site account."""


class Role(models.TextChoices):
    """A member's role. Each includes the permissions of those before it; labelling also requires a group."""

    ANNOTATOR = "annotator"
    ANALYST = "analyst"
    ADMIN = "admin"


class Voter(models.Model):
    """The name under which votes are stored. An imported voter has no `Member`."""

    class Kind(models.TextChoices):
        PERSON = "person"
        PROGRAM = "program"

    project = models.ForeignKey(Project, models.CASCADE, related_name="voters")
    name = models.TextField()
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.PERSON)
    excluded = models.BooleanField(default=False)
    paid = models.DecimalField(max_digits=14, decimal_places=4, default=Decimal(0))
    profile = models.JSONField(null=True, blank=True)
    last_exposed_vote_id = models.BigIntegerField(
        default=0, db_default=0, help_text="The newest vote's id when this person last downloaded votes or forecasts."
    )
    knowledge_cutoff = models.CharField(
        max_length=10, blank=True, default="", db_default="", help_text="For a language model: an ISO date, or unknown."
    )
    vote_price = models.FloatField(null=True, blank=True, help_text="The mean cost of a language model's vote.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="voter_name")]

    def __str__(self) -> str:
        return self.name


class Member(models.Model):
    """A user's role, group and labelling state in one project."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="members")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    voter = models.OneToOneField(Voter, models.CASCADE, related_name="member")
    role = models.CharField(max_length=10, choices=Role)
    group = models.ForeignKey(Group, models.RESTRICT, null=True, blank=True, related_name="members")

    consented_to = models.TextField(blank=True)
    consented_at = models.DateTimeField(null=True, blank=True)
    guideline_read = models.ForeignKey(Guideline, models.SET_NULL, null=True, blank=True, related_name="+")
    passed_test = models.BooleanField(null=True, blank=True)
    flag = models.CharField(max_length=200, blank=True)
    cleared_at = models.DateTimeField(null=True, blank=True, help_text="Votes before this raise no new flag.")
    paused = models.BooleanField(default=False)
    rested_at = models.DateTimeField(null=True, blank=True, help_text="When the latest rest began.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="member_once")]

    def __str__(self) -> str:
        return self.voter.name

    def has_role(self, role: str) -> bool:
        """Return whether the member's role is `role` or higher."""
        return Role.values.index(self.role) >= Role.values.index(role)


class Token(models.Model):
    """A member's API token. Only its SHA-256 digest is stored."""

    member = models.ForeignKey(Member, models.CASCADE, related_name="tokens")
    digest = models.CharField(max_length=64, unique=True)
    hint = models.CharField(max_length=12)
    created_at = models.DateTimeField(default=timezone.now)
    created_by = models.ForeignKey(
        User, models.SET_NULL, null=True, related_name="created_tokens", help_text="Null for the command line."
    )


def new_secret() -> str:
    """Return a random invitation secret. Migration `0001_initial` imports this function by name."""
    return secrets.token_urlsafe(24)


class PasswordLink(models.Model):
    """A user's one valid password link. Its token is derived from `nonce` and the site's secret key."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")
    nonce = models.CharField(max_length=64)
    created_by = models.ForeignKey(
        User, models.CASCADE, null=True, related_name="+", help_text="Null for the command line and for mail."
    )


class Invitation(models.Model):
    """A link for joining a group. With a `completion_code`, it is the URL of a Prolific study."""

    group = models.ForeignKey(Group, models.CASCADE, related_name="invitations")
    secret = models.CharField(max_length=64, unique=True, default=new_secret)
    expires_at = models.DateTimeField()
    revoked = models.BooleanField(default=False)
    completion_code = models.SlugField(max_length=100, blank=True)
    workspace_id = models.CharField(
        max_length=100, blank=True, db_default="", help_text="If set, a link needs this Prolific workspace's token."
    )
    created_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="created_invitations")

    @property
    def is_active(self) -> bool:
        return not self.revoked and self.expires_at > timezone.now()
