"""Settings for scoring, the study and the sealed test period."""

from datetime import date
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from newsjury_ensemble.durations import LABEL_TARGET, Horizon
from newsjury_ensemble.settings.fields import SettingsModel, StringList

SEAL_ENTRY_PREFIX = "sealed "
"""The prefix of a sealing entry in the `unsealings` log. Any other entry is an unsealing."""


class StudySettings(SettingsModel):
    study: Literal["board", "standard", "full"] = Field(
        default="standard",
        title="Depth of the study",
        description="what the report holds: the leaderboards; also the study and corpus (default); "
        "or also the slow parts, which retrain models",
    )
    sample_only: bool = Field(
        default=False,
        title="Study the sample alone",
        description="on the site, train and score only on the stories drawn on the Sample page",
    )
    rank_features: StringList = Field(
        default=(),
        title="Feature families to rank",
        description="families to rank by retraining, such as bow,bow+affect (default: seven, in a full study)",
    )
    cost: float = Field(
        default=10,
        ge=0,
        le=10_000,
        title="Cost of a trade",
        description="cost of one trade, in basis points (default: 10)",
    )
    half_life: float = Field(
        default=2,
        ge=0,
        le=250,
        title="Half-life of an exported signal",
        description="sessions after which a story counts half in the signals export (default: 2; 0 for no carry-over)",
    )
    index_symbol: str | None = Field(
        default=None, title="Market index", description="price series shown beside the sentiment index"
    )
    resample_seed: int = Field(
        default=0, ge=0, lt=2**32, title="Seed of the analysis", description="seed of the intervals and of the study"
    )
    seal_from: str | None = Field(default=None, description="first day of the sealed test period, as 2025-01-31")
    primary_target: str | None = Field(default=None, description="the target named before unsealing")
    primary_voter: str | None = Field(default=None, description="the voter named before unsealing")
    unsealings: StringList = Field(default=(), description="the seal's log; an unsealing as its last entry opens it")

    @property
    def sealed(self) -> bool:
        return bool(self.seal_from) and all(entry.startswith(SEAL_ENTRY_PREFIX) for entry in self.unsealings[-1:])

    @property
    def unsealing_count(self) -> int:
        return sum(not entry.startswith(SEAL_ENTRY_PREFIX) for entry in self.unsealings)

    @field_validator("seal_from", mode="before")
    @classmethod
    def _check_day(cls, day: str | date | None) -> str | None:
        try:
            return date.fromisoformat(str(day).strip()).isoformat() if day else None
        except ValueError:
            raise ValueError(f"{day!r} is not a day. Write it as 2025-01-31.") from None

    @field_validator("primary_target")
    @classmethod
    def _check_target(cls, name: str | None) -> str | None:
        return Horizon.parse(name).name if name and name != LABEL_TARGET else name or None

    @model_validator(mode="after")
    def _check_seal(self) -> Self:
        if bool(self.primary_target) != bool(self.primary_voter):
            raise ValueError("name both primary_target and primary_voter, or neither.")
        if self.unsealings and not self.seal_from:
            raise ValueError("nothing is sealed, so nothing can be unsealed. Set seal_from.")
        return self
