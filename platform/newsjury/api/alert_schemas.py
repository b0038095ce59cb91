"""The schemas of alert rules and their log. Class names are published in the OpenAPI document."""

from datetime import datetime
from typing import Annotated, Literal

from ninja import Field, Schema

from newsjury.api.schemas import ShortText, StrictSchema

Probability = Annotated[float, Field(ge=0, le=1)]


class AlertFilters(StrictSchema):
    events: list[Literal["forecast", "outcome", "failure"]] | None = Field(None, description="A new rule has all.")
    target: ShortText | None = Field(None, description="Blank for all.")
    min_confidence: Probability | None = Field(None, description="Of the jury's forecast.")
    symbols: list[ShortText] | None = Field(None, description="Empty for all.")


class AlertIn(AlertFilters):
    address: str = Field(max_length=2000, description="A webhook's URL, or a mail address.")


class AlertChanges(AlertFilters):
    paused: bool | None = None


class AlertOut(Schema):
    id: int
    address: str
    signing_secret: str = Field(description="For Standard Webhooks. Blank for mail.")
    events: list[str]
    target: str
    min_confidence: float
    symbols: list[str]
    state: Literal["active", "paused", "unconfirmed"]
    pause_reason: str


class AlertPage(Schema):
    items: list[AlertOut]
    next: str | None = None


class DeliveryOut(Schema):
    message_id: str = Field(description="The `webhook-id` of every attempt.")
    rule_id: int | None = Field(description="Null once the rule is removed.")
    recipient: str
    type: str
    subject: str
    state: Literal["pending", "delivered", "failed", "cancelled"]
    attempt_count: int
    error: str
    created_at: datetime
    attempted_at: datetime | None
    next_attempt_at: datetime | None


class DeliveryPage(Schema):
    items: list[DeliveryOut]
    next: str | None
