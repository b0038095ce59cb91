"""Who may enter as a Prolific worker, and opening their submission.

A participant id is not a secret, so it never opens an existing account by itself. Prolific's signed token, the browser
that was used before, or the id of one of the worker's submissions does.
"""

import secrets
from typing import NamedTuple

from django.utils import timezone

from newsjury_annotation.db import lock_row
from newsjury_annotation.models import Invitation, Member, Project, Role, Submission, User, Voter
from newsjury_annotation.prolific.links import TOKEN_PARAMETER, LinkError, LinkIds, get_voter_name
from newsjury_annotation.selectors.progress import get_current_submission
from newsjury_annotation.services.batches import release_open_batch
from newsjury_annotation.services.members import add_member, find_voter

RETURN_ADVICE = "Return your submission on Prolific, and message the researcher."


class Visitor(NamedTuple):
    """The credentials that a request for a study link presents."""

    ids: LinkIds
    user_id: int | None
    """The signed-in user."""
    previous_voter_name: str | None
    """The worker as whom this browser has entered the project before."""
    is_verified: bool
    """Whether Prolific's token for `ids` was valid."""


def find_worker(project: Project, participant_id: str) -> Member | None:
    """Return the member of `project` for `participant_id`, or None."""
    return project.members.filter(voter__name=get_voter_name(participant_id)).select_related("user").first()


def is_same_browser(visitor: Visitor, worker: Member | None) -> bool:
    """Return whether the session or cookie of `visitor` belongs to `worker`."""
    return worker is not None and (
        visitor.user_id == worker.user_id or visitor.previous_voter_name == get_voter_name(visitor.ids.participant_id)
    )


def check_workspace(invitation: Invitation, workspace_id: str) -> None:
    """Any researcher can have Prolific sign any parameters, so an invitation accepts only its first workspace."""
    Invitation.objects.filter(pk=invitation.pk, workspace_id="").update(workspace_id=workspace_id)
    invitation.refresh_from_db(fields=["workspace_id"])
    if invitation.workspace_id != workspace_id:
        raise LinkError(f"Its {TOKEN_PARAMETER} comes from another Prolific workspace. {RETURN_ADVICE}")


def _check_single_identity(project: Project, visitor: Visitor, name: str) -> None:
    other_annotators = project.members.filter(user=visitor.user_id, role=Role.ANNOTATOR).exclude(voter__name=name)
    if not visitor.is_verified and (visitor.previous_voter_name not in (None, name) or other_annotators.exists()):
        raise LinkError(f"This browser has already joined the project under another id. {RETURN_ADVICE}")
    submissions = Submission.objects.filter(member__project=project, session=visitor.ids.submission_id)
    if submissions.exclude(member__voter__name=name).exists():
        raise LinkError("Its SESSION_ID belongs to another PROLIFIC_PID. Open the study again from Prolific.")


def check_entry(invitation: Invitation, visitor: Visitor) -> Submission | None:
    """Raise `LinkError` unless `visitor` may enter. Return the submission that they resume, if it exists."""
    project, name = invitation.group.project, get_voter_name(visitor.ids.participant_id)
    worker = find_worker(project, visitor.ids.participant_id)
    submission = worker.submissions.filter(session=visitor.ids.submission_id).first() if worker else None
    if not invitation.is_active and not (submission and submission.invitation_id == invitation.pk):
        raise LinkError(f"The study's invitation has expired or was withdrawn. {RETURN_ADVICE}", 404)
    _check_single_identity(project, visitor, name)
    is_known_browser = is_same_browser(visitor, worker)
    needs_token = invitation.workspace_id or (submission and submission.invitation.workspace_id)
    if needs_token and not visitor.is_verified and not (submission and is_known_browser):
        raise LinkError(f"It lacks a valid {TOKEN_PARAMETER}. Open the study again from Prolific.")
    if worker is None:
        if find_voter(project, name):
            raise LinkError(f"This Prolific id is no longer a member of the project. {RETURN_ADVICE}")
    elif visitor.user_id != worker.user_id:
        if worker.role != Role.ANNOTATOR or worker.user.memberships.count() > 1:
            raise LinkError("This account has other roles too. Sign in first, or ask the researcher for a link.")
        if not (visitor.is_verified or is_known_browser or submission):
            raise LinkError(
                "This Prolific id was used here before. Use the same browser, open the link of your earlier "
                "submission first, or ask the researcher for a password link."
            )
    return submission


def _create_worker(invitation: Invitation, participant_id: str) -> Member:
    """Each project has its own account for a worker, so that one project's link never opens another project."""
    name = get_voter_name(participant_id)
    username = f"{name}+{secrets.token_hex(4)}" if User.objects.filter(username__iexact=name).exists() else name
    worker = add_member(invitation.group.project, username, Role.ANNOTATOR, invitation.group.name)
    worker.voter.name = name
    worker.voter.save(update_fields=["name"])
    return worker


def open_submission(invitation: Invitation, visitor: Visitor) -> Member:
    """Make the link's submission the worker's current one, in its invitation's group. Requires a transaction."""
    lock_row(Invitation, invitation.pk)
    ids, submission = visitor.ids, check_entry(invitation, visitor)
    worker = find_worker(invitation.group.project, ids.participant_id) or _create_worker(invitation, ids.participant_id)
    lock_row(Voter, worker.voter_id)
    if submission and submission == get_current_submission(worker):
        return worker
    # An open batch has the group, pay and completion code of another submission.
    release_open_batch(worker.voter, finish=True)
    submission = submission or Submission(
        member=worker, invitation=invitation, study=ids.study_id, session=ids.submission_id
    )
    submission.opened_at = timezone.now()
    submission.save()
    Member.objects.filter(pk=worker.pk).update(group=submission.invitation.group_id)
    return worker
