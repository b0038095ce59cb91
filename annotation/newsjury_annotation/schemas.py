"""Request and response schemas of the labelling API. OpenAPI publishes their class names."""

from typing import Annotated, Any

from ninja import Field, Schema
from pydantic import BeforeValidator, StringConstraints

from newsjury_annotation.models import Lease
from newsjury_ensemble.votes import MAX_RATIONALE_LENGTH

MAX_COMMENT_LENGTH = 2000
MAX_VOTE_SECONDS = 86_400


def _clean_text(value: Any) -> Any:
    # PostgreSQL rejects NULs and lone surrogates, and an invalid comment must not lose the vote.
    if isinstance(value, str):
        return value.replace("\0", "").encode(errors="replace").decode()
    return str(value) if isinstance(value, int) else value


Text = Annotated[str, BeforeValidator(_clean_text)]
Comment = Annotated[str, StringConstraints(max_length=MAX_COMMENT_LENGTH), BeforeValidator(_clean_text)]


class Card(Schema):
    id: str
    headline: str
    text: str
    symbol: str
    company: str
    aliases: list[str]
    closes_in: float | None = Field(None, description="Live: seconds until voting closes.")
    prices: list[float] | None = Field(None, description="Live: the latest prices, oldest first.")


class BatchOut(Schema):
    stories: list[Card]
    size: int = Field(0, description="Of the whole batch, answered stories included.")
    test: bool = False
    guidelines: int | None = Field(None, description="The version that these votes will record.")


class Answer(Schema):
    story: Text
    member: int | None = Field(None, description="Refuse the answer unless the caller is this member.")


class VoteIn(Answer):
    label: Text | None = None
    probability: float | None = Field(None, description="Of the positive label.")
    probabilities: dict[str, float] | None = None
    score: float | None = Field(None, allow_inf_nan=False, description="On any scale; more means more positive.")
    rationale: Annotated[str, Field(max_length=MAX_RATIONALE_LENGTH, pattern=r"^[^\x00]*$")] = ""
    seconds: float | None = Field(None, ge=0, le=MAX_VOTE_SECONDS, allow_inf_nan=False)
    comment: Comment = ""


class SkipIn(Answer):
    reason: Lease.Reason
    comment: Comment = ""


class Saved(Schema):
    story: str
    note: str = Field("", description="Why a stored vote does not count, if it does not.")


class Standing(Schema):
    votes: int
    rest: int = Field(description="Seconds until the next batch opens.")
    refusal: str | None = Field(description="Why you may not lease a batch, if you may not.")
    remaining_answers: int | None = Field(description="Prolific: the answers that the completion code still takes.")
    completion_code: str | None
    completion_url: str | None
