"""The schemas of the operations on model voters. Class names are published in the OpenAPI document."""

from typing import Annotated

from ninja import Field, Schema

from newsjury.api.schemas import ShortText, StrictSchema
from newsjury.llm.models import ABSTENTION_DESCRIPTIONS, MAX_AMOUNT
from newsjury_ensemble.llm import MAX_CONCURRENCY
from newsjury_ensemble.llm.prompt import MAX_INSTRUCTIONS_LENGTH
from newsjury_ensemble.llm.voter import MAX_OUTPUT_TOKENS

Amount = Annotated[float, Field(ge=0, le=MAX_AMOUNT)]


class ProviderOut(Schema):
    name: str
    host: str = Field(description="Where the stories go.")


class ProviderPage(Schema):
    items: list[ProviderOut]
    next: str | None = None


class ModelVoterIn(StrictSchema):
    name: ShortText | None = Field(None, description="By default, the model's name.")
    provider: ShortText | None = Field(None, description="The name of one of the operator's providers.")
    model: ShortText | None = None
    instructions: Annotated[str, Field(max_length=MAX_INSTRUCTIONS_LENGTH)] | None = Field(
        None, description="The prompt. Blank for the one built from the project."
    )
    gives_scores: bool | None = Field(None, description="Ask for a score from -1 to 1 instead of a label.")
    input_price: Amount | None = Field(None, description="Per million tokens.")
    output_price: Amount | None = Field(None, description="Per million tokens.")
    knowledge_cutoff: ShortText | None = Field(None, description="Such as `2024-06`, or `unknown`.")
    concurrency: Annotated[int, Field(ge=1, le=MAX_CONCURRENCY)] | None = None
    max_output_tokens: Annotated[int, Field(ge=1, le=MAX_OUTPUT_TOKENS)] | None = None


class ModelVoterOut(Schema):
    id: int
    name: str
    version: int
    voter: str = Field(description="This version's name in votes and on the leaderboard.")
    provider: str
    model: str
    instructions: str
    prompt_version: str
    gives_scores: bool
    input_price: float | None
    output_price: float | None
    knowledge_cutoff: str
    concurrency: int
    max_output_tokens: int
    budget: float | None
    spent: float
    votes_on_arrival: bool
    live_error: str
    vote_count: int
    abstention_counts: dict[str, int]
    remaining_count: int = Field(description="The stories that a run would send.")
    remaining_cost: float | None = Field(description="Their estimated cost. Null without prices or replies.")


class ModelVoterPage(Schema):
    items: list[ModelVoterOut]
    next: str | None = None


class JobBudget(StrictSchema):
    budget: Amount | None = Field(
        None, description="For all of the version's requests, past ones included. Absent keeps it; null removes it."
    )


class TrialStoryOut(Schema):
    story: str
    answer: str = Field(description="The label or the score. Blank for an abstention.")
    rationale: str
    abstention: str
    people_counts: dict[str, int] = Field(description="People's votes by label.")
    agrees: bool | None = Field(description="With people's majority. Null without one, or for an abstention.")


class VersionResultOut(Schema):
    voter: str
    story_count: int
    agreement_count: int
    abstention_count: int


class ComparisonOut(Schema):
    trial: list[TrialStoryOut]
    versions: list[VersionResultOut]


class ReplyOut(Schema):
    story: str
    label: str
    probabilities: dict[str, float] | None
    score: float | None
    rationale: str
    abstention: str = Field(description=f"Blank, or one of: {', '.join(ABSTENTION_DESCRIPTIONS)}.")
    detail: str
    input_tokens: int
    output_tokens: int
    cost: float
    model: str = Field(description="As the server reports it.")
    prompt_version: str
    seconds: float


class ReplyPage(Schema):
    items: list[ReplyOut]
    next: str | None
