"""The output of the `aggregate` stage."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.predictions import Forecast

if TYPE_CHECKING:
    from newsjury_ensemble.aggregators import ReplayResult
    from newsjury_ensemble.learners import ModelRun


@dataclass(frozen=True)
class Run:
    """Every computed voter's forecasts, before scoring."""

    evidence: Evidence
    forecasts: dict[str, list[Forecast]]
    """Per target: models, groups and ensembles."""
    weights: pd.DataFrame
    """`target`, `ensemble`, `expert`, `position` (the story's row) and `weight`, at up to a few hundred positions."""
    notes: list[str]
    models: "ModelRun | None" = None
    combined: "dict[str, ReplayResult]" = field(default_factory=dict)
    """Per target, the ensembles in their state after the last story."""
