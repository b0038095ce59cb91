"""The loaders that `get_table` substitutes while a test period is sealed."""

from collections.abc import Iterator

import pandas as pd

from newsjury.forecasting.selectors.trainings import exposes_sealed_period, require_training
from newsjury.transfer import computed_tables
from newsjury_annotation.models import Project, Story
from newsjury_annotation.selectors import dataframes, exports
from newsjury_annotation.selectors.evidence import load_evidence
from newsjury_annotation.selectors.sealing import get_seal_start
from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.scoring.seal import mask_sealed_evidence


def export_outcomes(project: Project, story: str | None = None) -> list[pd.DataFrame]:
    """Return the outcomes before the seal. `story` is ignored: only all stories tell which returns reach into it."""
    if not (stories := Story.objects.for_project(project).included()).exists():
        return exports.export_outcomes(project)
    evidence = load_evidence(project, stories, fields=() if project.live else None, votes=None)
    return [mask_sealed_evidence(evidence).outcomes]


def export_prices(project: Project, symbols: list[str] | None = None) -> Iterator[pd.DataFrame]:
    """Yield the prices of `symbols` (default: all) before the seal."""
    seal_start = get_seal_start(project.settings)
    return (page[page["timestamp"] < seal_start] for page in dataframes.iter_prices(project, symbols))


def export_stories(project: Project) -> Iterator[pd.DataFrame]:
    """Yield all stories, with a blank `label` where the outcome is sealed."""
    (outcomes,) = export_outcomes(project)
    visible_ids = set(outcomes["story"][outcomes["target"] == LABEL_TARGET])
    for page in exports.export_stories(project):
        # `isin` would convert all of `visible_ids` again for each page.
        yield page.assign(label=page["label"].where(page["id"].map(visible_ids.__contains__).astype(bool), ""))


def export_leaderboard(project: Project) -> list[pd.DataFrame]:
    """Return the leaderboard, or raise `InputError` if it comes from a training that scored the sealed period."""
    if not project.live and exposes_sealed_period(project, require_training(project)):
        raise InputError("The latest results were made before the test period was sealed. Wait for the retraining.")
    return computed_tables.export_leaderboard(project)
