"""Settings for vote aggregation and routing."""

from pydantic import Field

from newsjury_ensemble.settings.fields import SettingsModel


class JurySettings(SettingsModel):
    ew_rate: float = Field(
        default=1.0,
        ge=0,
        le=100,
        title="Rate of exponential weights (ew)",
        description="how fast ew moves weight to what paid (default: 1)",
    )
    ew_margin: float = Field(
        default=0.0,
        ge=0,
        lt=0.5,
        title="Margin of exponential weights (ew)",
        description="ew abstains this close to an even split",
    )
    least_seconds: float = Field(
        default=1.0,
        ge=0,
        le=3600,
        title="Least seconds for the best crowd",
        description="the best crowd leaves out people who mostly answer faster (default: 1)",
    )
    confidence: float = Field(
        default=0.0,
        ge=0,
        le=1,
        title="Least confidence of the jury",
        description="mark the jury's less certain answers as abstentions",
    )
    route: bool = Field(
        default=False, title="Routing", description="let the jury decide how many votes each story needs"
    )
    route_keeps_votes: bool = Field(
        default=False,
        title="Routing keeps every vote",
        description="with --route, the jury hears every vote in the file, and only the audit stops early",
    )
    route_confidence: float = Field(
        default=0.88,
        gt=0,
        le=1,
        title="Confidence that ends routing",
        description="routing asks for votes until the jury is this sure (default: 0.88)",
    )
    route_minimum: int = Field(
        default=1,
        ge=0,
        title="Least votes under routing",
        description="votes that routing asks for on every story (default: 1)",
    )
    audit_share: float = Field(
        default=0.05,
        ge=0,
        le=1,
        title="Share audited under routing",
        description="share of stories that routing leaves fully voted (default: 0.05)",
    )
