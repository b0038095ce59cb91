"""The jobs that train a project and bundle its data."""

import json
import tempfile
from collections.abc import Callable, Iterable

import pandas as pd
from django.core.files import File
from django.core.files.storage import default_storage
from django.db.models import Max
from django.utils import timezone

from newsjury.analysis.rendering.pages import render_results
from newsjury.core.storage import delete_directory
from newsjury.estimates.sample import attach_sample
from newsjury.forecasting import artifacts, services
from newsjury.forecasting.final_labels import save_model_votes
from newsjury.forecasting.models import Training
from newsjury.forecasting.selectors.trainings import get_changes_since, require_training
from newsjury.jobs.attempt import Attempt
from newsjury.jobs.parallel import create_executor
from newsjury.live.services.scoring import apply_ledger_forecasts
from newsjury.training import checkpoints
from newsjury_annotation.db import lock_row
from newsjury_annotation.models import Project, Story
from newsjury_annotation.selectors import dataframes
from newsjury_ensemble import Results, engine
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.learners import ModelRun
from newsjury_ensemble.learners.past import PastFits
from newsjury_ensemble.progress import scale_progress
from newsjury_ensemble.run import Run
from newsjury_ensemble.study.bundle import write_bundle

_SCORE_COLUMNS = ["target", "voter", "n", "mcc", "mcc_low", "mcc_high", "f1", "auc", "accuracy", "brier", "skill"]


def train_project(attempt: Attempt) -> str:
    """Run the stages load, fit, aggregate, score and render on `attempt.project`, and publish a new `Training`.

    Each stage stores its output under the training's storage prefix, which no reader sees until the row is saved.
    """
    training, evidence = _run_load_stage(attempt)
    counts = training.story_count, training.vote_count, training.outcome_count
    summary = "Trained on {:,} stories, {:,} votes and {:,} outcomes.".format(*counts)
    try:
        models = _run_fit_stage(attempt, training, evidence)
        run, save_checkpoint = _run_aggregate_stage(attempt, evidence, models)
        results = _run_score_stage(attempt, training, run, models.trained.notes)
        render_results(training, results, scale_progress(attempt.report_progress, 0.85, 1))
        artifacts.save_file_sizes(training)
        with attempt.publish_results(summary):
            lock_row(Project, attempt.project.pk)
            training.number = attempt.project.trainings.aggregate(last=Max("number", default=0))["last"] + 1
            training.finished_at = timezone.now()
            training.save()
            save_checkpoint()
    except BaseException:
        # The commit may have succeeded although its acknowledgement was lost.
        if not Training.objects.filter(storage_prefix=training.storage_prefix).exists():
            delete_directory(training.storage_prefix)
        raise
    artifacts.delete_old_artifacts(attempt.project)
    return summary


def _run_load_stage(attempt: Attempt) -> tuple[Training, Evidence]:
    """Return the project's evidence, and an unsaved `Training` that describes it."""
    project, started_at = attempt.project, timezone.now()
    if not Story.objects.for_project(project).included().exists():
        raise InputError("The project has no stories yet. Import some first.")
    attempt.report_progress(0, "Computing outcomes from prices")
    artifacts.delete_old_artifacts(project)
    evidence = attach_sample(project, checkpoints.load_training_evidence(project))
    decision_times = evidence.stories["decision_at"].dropna()
    training = Training(
        project=project,
        storage_prefix=artifacts.build_storage_prefix(attempt.job),
        started_at=started_at,
        settings=evidence.settings.model_dump(mode="json"),
        targets=list(evidence.targets),
        story_count=len(evidence.stories),
        vote_count=len(evidence.votes.story),
        outcome_count=len(evidence.outcomes),
        first_story_at=decision_times.min() if len(decision_times) else None,
        last_story_at=decision_times.max() if len(decision_times) else None,
    )
    return training, evidence


def _run_fit_stage(attempt: Attempt, training: Training, evidence: Evidence) -> ModelRun:
    """Fit the text models, and store what live votes, final labels, explanations and the next training read."""
    executor = create_executor(attempt.job)
    progress = scale_progress(attempt.report_progress, 0.05, 0.55)
    models = engine.fit_models(evidence, progress, executor, services.load_fit_cache(attempt.project))
    attempt.report_progress(0.55, "Training on everything that is known")
    services.save_pickle(training, models.trained)
    save_model_votes(training, models)
    services.save_pickle(training, PastFits.of(models))
    if models.trainer:
        services.save_pickle(training, models.trainer.fit_cache)
    return models


def _run_aggregate_stage(attempt: Attempt, evidence: Evidence, models: ModelRun) -> tuple[Run, Callable[[], None]]:
    """Replay the ensembles. Return the run to score, and the function that stores their weights for live mode."""
    run = engine.aggregate_votes(evidence, models, scale_progress(attempt.report_progress, 0.65, 0.8))
    save_checkpoint = checkpoints.prepare_checkpoint(attempt.project, run)
    # A live project is scored on the forecasts in its ledger, never on a replay.
    return apply_ledger_forecasts(attempt.project, run) if attempt.project.live else run, save_checkpoint


def _run_score_stage(attempt: Attempt, training: Training, run: Run, model_notes: Iterable[str]) -> Results:
    """Score `run`, and store the leaderboard and the scored forecasts for the exports."""
    results = engine.score_run(run, scale_progress(attempt.report_progress, 0.8, 0.85))
    model_rows = results.leaderboard[results.leaderboard["kind"] == "model"]
    training.scores = json.loads(model_rows[_SCORE_COLUMNS].to_json(orient="records"))
    training.notes = list(dict.fromkeys([*results.notes, *model_notes]))
    artifacts.save_table(training, "leaderboard", results.leaderboard)
    for target in training.targets:
        artifacts.save_table(training, f"forecasts-{target}", pd.concat(results.iter_forecast_tables([target])))
    return results


def run_full_study(attempt: Attempt) -> str:
    """Train with `study="full"`, without changing the project's stored setting."""
    attempt.project.stored_settings = {**attempt.project.stored_settings, "study": "full"}
    return train_project(attempt)


def create_bundle(attempt: Attempt) -> str:
    """Write the project's current data and settings as `bundle.zip`, an artifact of the current training."""
    project, training = attempt.project, require_training(attempt.project)
    attempt.report_progress(0, "Reading the project")
    stories = dataframes.filter_sample(project, pd.concat(dataframes.iter_stories(project), ignore_index=True))
    tables = {
        "stories": stories.drop(columns=["pk", "sampled", "repeat_of", "roundup"]),
        "votes": dataframes.load_scored_votes(project),
        "outcomes": dataframes.load_outcomes(project),
    }
    for kind in ("votes", "outcomes"):
        tables[kind] = dataframes.filter_by_stories(stories, tables[kind])
    tables["prices"] = dataframes.load_prices(project)
    # A live leaderboard scores the forecasts that were recorded at the time, which a rerun cannot reproduce.
    is_reproducible = not project.live and not get_changes_since(project, training)
    attempt.report_progress(0.4, "Writing the bundle")
    with tempfile.TemporaryFile() as file:
        leaderboard = artifacts.load_table(training, "leaderboard") if is_reproducible else None
        write_bundle(file, {kind: rows for kind, rows in tables.items() if len(rows)}, project.settings, leaderboard)
        default_storage.delete(path := training.get_path("bundle.zip"))
        default_storage.save(path, File(file))
    if require_training(project) != training:
        default_storage.delete(path)
        raise InputError("The project was retrained while the bundle was written. Request it again.")
    detail = "with the leaderboard" if is_reproducible else "without the leaderboard, which differs"
    return f"The bundle is ready, {detail}."
