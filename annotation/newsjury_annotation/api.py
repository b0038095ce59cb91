"""The labelling API, shared by the labelling page and external programs."""

from typing import Any

from django.http import HttpRequest
from django.utils import timezone
from ninja import Router
from ninja.errors import HttpError

from newsjury_annotation.models import Lease, Member, Role, Story, Vote
from newsjury_annotation.permissions import build_api_auth, get_api_member
from newsjury_annotation.prolific.links import COMPLETION_URL
from newsjury_annotation.schemas import Answer, BatchOut, Card, Saved, SkipIn, Standing, VoteIn
from newsjury_annotation.selectors import progress
from newsjury_annotation.selectors.cards import build_cards
from newsjury_annotation.services import batches, votes

router = Router(auth=build_api_auth(Role.ANNOTATOR), tags=["labelling"])

# The prefix of the published operation ids, which clients' generated code depends on.
_ID = "newsjury_annotation_labelling_api"
NOTES_BY_STATUS = {
    Vote.Status.SURPLUS: f"Kept, but it {Vote.Status.SURPLUS.label}.",
    Vote.Status.LATE: f"Kept, but it {Vote.Status.LATE.label}.",
    Vote.Status.PILOT: "Kept, but not counted: its guidelines were set aside as a pilot.",
    Vote.Status.EXCLUDED: "Kept, but not counted: the project's admin has excluded your votes.",
}


def _get_author(request: HttpRequest, answer: Answer) -> Member:
    # A browser keeps unsent answers across logins. They must not be attributed to the next user.
    member = get_api_member(request)
    if answer.member not in (None, member.pk):
        raise HttpError(401, "Someone else is signed in now.")
    return member


@router.post(
    "/projects/{slug}/batches",
    response=BatchOut,
    exclude_none=True,
    operation_id=f"{_ID}_lease_batch",
    summary="Lease a batch",
)
def lease_batch(request: HttpRequest, slug: str) -> BatchOut:
    """The unvoted rest of your batch, or a new one. No work gives an empty list; a rest gives 429 with Retry-After."""
    member = get_api_member(request)
    batch = batches.lease_next_batch(member)
    if batch is None:
        return BatchOut.model_construct(stories=[])
    leased_stories = Story.objects.filter(leases__batch=batch, leases__state=Lease.State.HELD).order_by("leases__id")
    stories = [Card.model_construct(**card) for card in build_cards(member.project, leased_stories, timezone.now())]
    version = batch.guideline.version
    return BatchOut.model_construct(stories=stories, size=batch.size, test=batch.is_entry_test, guidelines=version)


@router.post("/projects/{slug}/votes", response=Saved, operation_id=f"{_ID}_vote", summary="Vote on a leased story")
def create_vote(request: HttpRequest, slug: str, answer: VoteIn) -> dict[str, str]:
    """Answers once the vote is on disk. Safe to repeat; a different second vote gives 409, and the first stands."""
    member = _get_author(request, answer)
    values = answer.label, answer.probability, answer.probabilities, answer.score
    vote_value = votes.parse_vote_value(member.project, *values)
    status = votes.cast_vote(member, answer.story, vote_value, answer.seconds, answer.comment, answer.rationale)
    return {"story": answer.story, "note": NOTES_BY_STATUS.get(status, "")}


@router.post("/projects/{slug}/skips", response=Saved, operation_id=f"{_ID}_skip", summary="Skip a leased story")
def create_skip(request: HttpRequest, slug: str, answer: SkipIn) -> dict[str, str]:
    votes.skip_story(_get_author(request, answer), answer.story, answer.reason, answer.comment)
    return {"story": answer.story}


@router.post(
    "/projects/{slug}/undo", response=Saved, operation_id=f"{_ID}_undo", summary="Take back your latest vote or skip"
)
def undo_latest_answer(request: HttpRequest, slug: str, answer: Answer) -> dict[str, str]:
    votes.undo_answer(_get_author(request, answer), answer.story)
    return {"story": answer.story}


@router.get(
    "/projects/{slug}/standing", response=Standing, operation_id=f"{_ID}_own_standing", summary="Your progress and rest"
)
def get_annotator_progress(request: HttpRequest, slug: str) -> dict[str, Any]:
    member = get_api_member(request)
    refusal, submission = batches.get_forbidden_reason(member), progress.get_current_submission(member)
    code = remaining_answers = None
    if submission and submission.completed_at:
        code = submission.invitation.completion_code
    elif submission and member.group:
        remaining_answers = progress.count_remaining_answers(submission, member.group)
    return {
        "votes": progress.count_cast_votes(member),
        "rest": 0 if refusal else batches.get_rest_seconds(member, timezone.now()),
        "refusal": refusal,
        "remaining_answers": remaining_answers,
        "completion_code": code,
        "completion_url": COMPLETION_URL.format(code=code) if code else None,
    }
