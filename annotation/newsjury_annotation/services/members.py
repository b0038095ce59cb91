"""Adding, removing and anonymising members, and issuing their API tokens and password links."""

import hashlib
import hmac
import re
import secrets
from datetime import timedelta

from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.db import transaction
from django.urls import reverse

from newsjury_annotation.models import (
    ArchivedVote,
    AuditLogEntry,
    Group,
    Invitation,
    Lease,
    Member,
    PasswordLink,
    Project,
    Role,
    Token,
    User,
    Vote,
    Voter,
)
from newsjury_annotation.services.batches import release_open_batch
from newsjury_annotation.services.credentials import revoke_created_credentials
from newsjury_annotation.services.projects import save_group, validate_model
from newsjury_annotation.signals import voter_anonymised, voter_renamed
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.voter_names import is_computed_voter

PROGRAMS_GROUP = "programs"


def validate_voter_name(name: str) -> None:
    """Raise `InputError` if `name` is reserved for a computed voter."""
    if is_computed_voter(name):
        raise InputError(f"{name!r} is the name of a computed voter. Choose another.")


def get_or_create_user(name: str) -> User:
    """Return the user called `name`, ignoring case. A new user has no password until they open a password link."""
    if user := User.objects.filter(username__iexact=name.strip()).first():
        return user
    user = User(username=name.strip())
    user.set_unusable_password()
    validate_model(user)
    user.save()
    return user


def find_voter(project: Project, name: str) -> Voter | None:
    """Return the voter of `project` called `name`, or None. An exact match precedes a case-insensitive one."""
    return project.voters.filter(name=name).first() or project.voters.filter(name__iexact=name).first()


def _resolve_group(project: Project, name: str | None, role: str, program: bool) -> Group | None:
    if name is None and role != Role.ANNOTATOR:
        return None
    group_name = name or (PROGRAMS_GROUP if program else "crowd")
    if group := project.groups.filter(name__iexact=group_name).first():
        return group
    if group_name == PROGRAMS_GROUP:
        return save_group(project, PROGRAMS_GROUP, quota=100, batch_size=200, rest=timedelta(0))
    group_names = ", ".join(project.groups.values_list("name", flat=True))
    raise InputError(f"{project.slug} has no group {group_name!r}. Its groups: {group_names}.")


def add_member(project: Project, name: str, role: str, group: str | None = None, *, program: bool = False) -> Member:
    """Add the user `name` to `project`, or change their `role` and `group`. Votes imported as `name` become theirs."""
    validate_voter_name(name)
    existing = project.members.filter(user__username__iexact=name.strip()).first()
    keeps_group = existing and group is None and existing.role == role
    new_group = existing.group if existing and keeps_group else _resolve_group(project, group, role, program)
    with transaction.atomic():
        user = get_or_create_user(name)
        voter = existing.voter if existing else find_voter(project, user.username)
        voter = voter or Voter.objects.create(project=project, name=user.username)
        if program:
            voter.kind = Voter.Kind.PROGRAM
            voter.save(update_fields=["kind"])
        if existing and existing.group != new_group:
            release_open_batch(voter, finish=True)
        if existing and existing.role == Role.ADMIN and role != Role.ADMIN:
            revoke_created_credentials(existing)
        values = {"voter": voter, "role": role, "group": new_group}
        return Member.objects.update_or_create(project=project, user=user, defaults=values)[0]


@transaction.atomic
def remove_member(member: Member) -> None:
    """Remove `member` and revoke the tokens and links that they hold or created. Their votes are kept."""
    release_open_batch(member.voter, finish=True)
    revoke_created_credentials(member)
    PasswordLink.objects.filter(user=member.user_id).delete()
    member.delete()


def compute_alias(project: Project, name: str) -> str:
    """Return the anonymised form of `name`. It is deterministic, so importing a file again duplicates no vote."""
    # The HMAC's input is the unkeyed alias, because that is all that is known of voters anonymised before 0.3.0.
    unkeyed = "removed-" + hashlib.sha256(f"{project.created_at.timestamp()}:{name}".encode()).hexdigest()[:10]
    return "removed-" + hmac.digest(project.alias_key.encode(), unkeyed.encode(), "sha256").hex()[:10]


def anonymise_voter(voter: Voter) -> None:
    """Remove the name, profile, comments, rationales and membership of `voter`, and an unused account. Votes stay."""
    has_imported_votes = Vote.objects.filter(voter=voter, batch=None).exists()
    alias = compute_alias(voter.project, voter.name)
    if not has_imported_votes or voter.project.voters.filter(name=alias).exists():
        alias = compute_alias(voter.project, secrets.token_hex())
    name_pattern = re.compile(rf"(?<![\w.@+-]){re.escape(voter.name)}(?![\w@+-]|\.\w)")
    with transaction.atomic():
        for member in Member.objects.filter(voter=voter):
            remove_member(member)
            User.objects.filter(pk=member.user_id, is_superuser=False, memberships=None).delete()
        for entry in AuditLogEntry.objects.filter(project=voter.project, text__contains=voter.name):
            AuditLogEntry.objects.filter(pk=entry.pk).update(text=name_pattern.sub(alias, entry.text))
        AuditLogEntry.objects.filter(project=voter.project, actor=voter.name).update(actor=alias)
        voter_renamed.send(Voter, project=voter.project, old=voter.name, new=alias)
        ArchivedVote.objects.filter(project=voter.project, voter_name=voter.name).update(voter_name=alias, rationale="")
        Voter.objects.filter(pk=voter.pk).update(name=alias, profile=None)
        Vote.objects.filter(voter=voter).exclude(comment="", rationale="").update(comment="", rationale="")
        Lease.objects.filter(voter=voter).exclude(comment="").update(comment="")
    voter_anonymised.send(Voter, project=voter.project)


def anonymise_archived_voter(project: Project, name: str) -> bool:
    """Anonymise someone whose `Voter` row was deleted by undoing an import. Return whether the archive had `name`."""
    names = ArchivedVote.objects.filter(project=project).values_list("voter_name", flat=True)
    stored_name = names.filter(voter_name=name).first() or names.filter(voter_name__iexact=name).first()
    if stored_name is None:
        return False
    voter = Voter.objects.create(project=project, name=stored_name)
    anonymise_voter(voter)
    voter.delete()
    return True


def _hash_token(secret: str) -> str:
    # A token has 256 random bits, so a fast hash is enough.
    return hashlib.sha256(secret.encode()).hexdigest()


def can_issue_token(creator: User, member: Member) -> bool:
    """Return whether `creator` may issue a token for `member`. Only a superuser may do so for a superuser."""
    return creator.is_superuser or not member.user.is_superuser


def issue_token(member: Member, creator: User | None = None) -> str:
    """Create an API token for `member` and return it; only its hash is stored. `creator` is None for the CLI."""
    if creator and not can_issue_token(creator, member):
        raise InputError(f"{member} is the site's admin, and only they can make a token that acts as them.")
    secret = "nj_" + secrets.token_urlsafe(32)
    Token.objects.create(member=member, digest=_hash_token(secret), hint=secret[:8], created_by=creator)
    return secret


def find_token_member(secret: str) -> Member | None:
    """Return the active member whose token is `secret`, or None."""
    members = Member.objects.select_related("project").filter(tokens__digest=_hash_token(secret), user__is_active=True)
    return next(iter(members), None)


def _get_token_generator(link: PasswordLink) -> PasswordResetTokenGenerator:
    generator = PasswordResetTokenGenerator()
    generator.key_salt += link.nonce
    return generator


def create_password_link(user: User, creator: User | None = None) -> str:
    """Return a single-use path, valid for a week, at which `user` sets a password. Their earlier link is revoked."""
    values = {"nonce": secrets.token_hex(16), "created_by": creator}
    link, _ = PasswordLink.objects.update_or_create(user=user, defaults=values)
    return reverse("set-password", args=[user.pk, _get_token_generator(link).make_token(user)])


def is_valid_password_link(user: User, token: str) -> bool:
    """Return whether `token` is valid, and its creator may still reset `user`, who may have joined other projects."""
    link = PasswordLink.objects.filter(user=user).first()
    if link is None or (link.created_by and not can_reset_password(link.created_by, user)):
        return False
    return _get_token_generator(link).check_token(user, token)


def can_reset_password(admin: User, user: User) -> bool:
    """Return whether `admin` administers every project of `user`, since a password gives access to all of them."""
    if admin.is_superuser:
        return True
    administered_projects = admin.memberships.filter(role=Role.ADMIN).values("project")
    return not user.is_superuser and not user.memberships.exclude(project__in=administered_projects).exists()


def add_invited_member(invitation: Invitation, name: str) -> Member:
    """Add the user `name`. An invitation never changes a role or group, or assigns existing votes to a user."""
    project = invitation.group.project
    if member := project.members.filter(user__username=name).first():
        return member
    if Voter.objects.filter(project=project, name__iexact=name).exists():
        raise InputError.for_field(
            "username", "the project already has votes under this name. Choose another, or ask its admin."
        )
    return add_member(project, name, Role.ANNOTATOR, invitation.group.name)
