"""The stages of a training, which the site, the command line and notebooks share.

Load (`read_evidence`), `fit_models`, `aggregate_votes`, `score_run`, render (`Results.save`). A stage reads only its
arguments. The site loads from its database and renders to its storage instead.
"""

from typing import TYPE_CHECKING, Any

import pandas as pd

from newsjury_ensemble.aggregators.replay import combine_targets
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.final_labels.training import infer_training_labels
from newsjury_ensemble.learners import ModelRun, vote_models
from newsjury_ensemble.parallel import Executor
from newsjury_ensemble.progress import Progress, null_progress, scale_progress
from newsjury_ensemble.results import Results
from newsjury_ensemble.run import Run
from newsjury_ensemble.scoring.primary_test import find_primary_test_problem
from newsjury_ensemble.scoring.ranking import build_leaderboard
from newsjury_ensemble.scoring.seal import get_sealed_mask
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.tables import Source

if TYPE_CHECKING:
    from newsjury_ensemble.learners.fit_cache import FitCache


def backtest(
    stories: Source | None = None,
    votes: Source | None = None,
    prices: Source | None = None,
    outcomes: Source | None = None,
    *,
    companies: Source | None = None,
    progress: Progress = null_progress,
    **settings: Any,
) -> Results:
    """Forecast every story from what was known at its decision time, and score every voter.

    `stories`, `votes`, `prices`, `outcomes` and `companies` are DataFrames or files. `settings` are the fields of
    `Settings`. `progress` receives the completed fraction and a description. Invalid input raises `InputError`.

    >>> from newsjury_ensemble.simulate import newsroom
    >>> results = backtest(**newsroom(300).tables, horizons="5m", features="bow")
    >>> results.leaderboard.set_index(["target", "voter"]).loc[("5m", "expert-1"), "skill"]
    'yes'
    """
    progress(0, "Reading the tables")
    evidence = read_evidence(stories, votes, prices, outcomes, Settings(**settings), companies)
    if problem := find_primary_test_problem(evidence):
        raise problem
    models = fit_models(evidence, scale_progress(progress, 0.05, 0.75))
    run = aggregate_votes(evidence, models, scale_progress(progress, 0.75, 0.9))
    return score_run(run, scale_progress(progress, 0.9, 1))


def fit_models(
    evidence: Evidence, progress: Progress, workers: Executor | None = None, fit_cache: "FitCache | None" = None
) -> ModelRun:
    """Return the text models' out-of-sample votes on `evidence`, fitted on `workers` or reused from `fit_cache`."""
    get_sealed_mask(evidence)  # Reject an invalid seal before the training, not after it.
    labels = infer_training_labels(evidence)
    return vote_models(evidence, progress, workers=workers, memory=fit_cache, inferred_labels=labels)


def aggregate_votes(evidence: Evidence, models: ModelRun, progress: Progress = null_progress) -> Run:
    """Replay the groups and ensembles on the votes of `evidence` and `models`, and return the unscored run."""
    replays = combine_targets(evidence, models.forecasts, progress)
    forecasts = {name: [*models.forecasts.get(name, []), *replay.forecasts] for name, replay in replays.items()}
    weights = pd.concat([replay.weights.assign(target=name) for name, replay in replays.items()], ignore_index=True)
    savings_notes = [f"{name}: {replay.savings}" for name, replay in replays.items() if replay.savings]
    return Run(evidence, forecasts, weights, [*evidence.notes, *models.notes, *savings_notes], models, replays)


def score_run(run: Run, progress: Progress = null_progress) -> Results:
    """Return `run` with its leaderboard."""
    progress(0, "Scoring")
    return Results(run, build_leaderboard(run))
