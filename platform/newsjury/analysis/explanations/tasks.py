"""The jobs that explain votes and forecasts. They run on workers, so that web processes never load a parser."""

from contextlib import suppress
from typing import Any

import pandas as pd

from newsjury.analysis.explanations.selectors import get_live_model_votes
from newsjury.forecasting import artifacts, services
from newsjury.forecasting.models import JobResult
from newsjury.forecasting.selectors import replay_votes
from newsjury.forecasting.selectors.trainings import require_training
from newsjury.jobs.attempt import Attempt
from newsjury.live.models import ContributionRecord, Explanation, ForecastEntry
from newsjury.live.selectors.changes import get_story_version
from newsjury_annotation.models import Project, Story
from newsjury_annotation.selectors.evidence import load_evidence, load_stories
from newsjury_ensemble.aggregators.replay import rehear
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.learners import inspection
from newsjury_ensemble.learners.averaging import ENSEMBLE_NAME
from newsjury_ensemble.learners.past import PastFits
from newsjury_ensemble.learners.persistence import StaleModels
from newsjury_ensemble.learners.trained import TrainedModels
from newsjury_ensemble.progress import Progress

_MAX_FEATURE_COUNT = 10
_PROBABILITY_TOLERANCE = 1e-4
VoteRecords = dict[str, tuple[str, float]]
"""The recorded label and its probability, by voter."""


def compute_vote_explanations(attempt: Attempt) -> str:
    """Explain every text model's vote on one story and target."""
    project, arguments = attempt.project, attempt.job.arguments
    story = Story.objects.for_project(project).filter(pk=arguments["story"]).first()
    if story is None:
        raise InputError("The story has been deleted.")
    explain = _explain_live_votes if story.decision_at else _explain_replay_votes
    try:
        content = explain(project, story, arguments["target"], attempt.report_progress)
    except StaleModels:
        artifacts.enqueue_retraining(project)
        raise InputError(services.STALE_MODELS_MESSAGE) from None
    return _publish_result(attempt, f"Explained the models' votes on {story.key}.", content)


def score_text(attempt: Attempt) -> str:
    """Score a typed text with the final models, and explain their votes on one target."""
    project, arguments = attempt.project, attempt.job.arguments
    attempt.report_progress(0, "Loading the models")
    training, models = services.require_final_models(project)
    story = services.build_story_table([arguments["text"]], arguments["symbol"])
    table, notes = services.predict_stories(project, models, story)
    if notes:
        raise InputError("The models abstain, because this has no words or does not look like English.")
    votes = _explain_final_votes(project, models, story, arguments["target"], attempt.report_progress, {})
    content = {"fit": "final", "version": training.number, "votes": votes}
    for row in table[(table["voter"] == ENSEMBLE_NAME) & (table["target"] == arguments["target"])].to_dict("records"):
        content["ensemble"] = {"label": row["label"], "probability": row[f"p_{row['label']}"]}
    return _publish_result(attempt, "Scored the text.", content)


def _explain_replay_votes(project: Project, story: Story, target: str, progress: Progress) -> dict[str, Any]:
    """Repeat the fits that cast the current training's votes on `story`, and explain those."""
    training, rows, votes = require_training(project), [], []
    if target in training.targets:
        rows = artifacts.load_table(training, f"forecasts-{target}", [("story", "==", story.key)]).to_dict("records")
    if records := {row["voter"]: (row["label"], row[f"p_{row['label']}"]) for row in rows}:
        past_fits = services.load_pickle(training.storage_prefix, PastFits)
        for voter, vote in past_fits.explain(story.key, target, progress).items():
            votes.append(_serialize_vote(voter, vote.explanation, records.get(voter), vote.training_story_count))
    return {"fit": "past", "version": training.number, "votes": votes}


def _explain_live_votes(project: Project, story: Story, target: str, progress: Progress) -> dict[str, Any]:
    """Explain with the final models that cast the live vote, or with the current ones if those are gone (`later`)."""
    training_id, entries_by_target = get_live_model_votes(story)
    entries = entries_by_target.get(target, ())
    if not (records := {entry.voter: (entry.label, entry.confidence) for entry in entries}):
        raise InputError("No model has voted on this story for this target.")
    original = None
    with suppress(StaleModels):
        if training_id and (training := project.trainings.exclude(storage_prefix="").filter(pk=training_id).first()):
            original = training, services.load_pickle(training.storage_prefix, TrainedModels)
    training, models = original or services.require_final_models(project)
    table = load_stories(project, Story.objects.filter(pk=story.pk)).assign(line=0)
    votes = _explain_final_votes(project, models, table, target, progress, records)
    return {"fit": "live" if original else "later", "version": training.number, "votes": votes}


def _explain_final_votes(
    project: Project, models: TrainedModels, story: pd.DataFrame, target: str, progress: Progress, records: VoteRecords
) -> list[dict[str, Any]]:
    progress(0.2, "Measuring the effects of words and features")
    explanations = models.explain_each(story, target, services.load_feature_prices(project, models, story))
    return [_serialize_vote(voter, explanation, records.get(voter)) for voter, explanation in explanations.items()]


def _serialize_vote(
    voter: str, explanation: inspection.Explanation, record: tuple[str, float] | None, story_count: int = 0
) -> dict[str, Any]:
    """Return `explanation` as JSON, with the recorded vote `record` only if that differs from the explained one."""
    label, probability = record or (explanation.label, explanation.probability)
    differs = label != explanation.label or abs(probability - explanation.probability) > _PROBABILITY_TOLERANCE
    tables = {
        # A story without its only word gets no vote, so that word has no effect to report.
        "words": explanation.words.fillna({"effect": 0.0}),
        # A single embedding dimension is not interpretable, so only the family's total effect is listed.
        "features": explanation.features[explanation.features["family"] != "embeddings"].head(_MAX_FEATURE_COUNT),
        "families": explanation.families.sort_values("effect", key=abs, ascending=False),
    }
    return {
        "voter": voter,
        "label": explanation.label,
        "probability": explanation.probability,
        "stories": story_count,
        "recorded": {"label": label, "probability": probability} if differs else None,
        **{name: table.to_dict("records") for name, table in tables.items()},
    }


def _publish_result(attempt: Attempt, summary: str, content: dict[str, Any]) -> str:
    with attempt.publish_results(summary):
        JobResult.objects.create(job=attempt.job, content=content)
    return summary


def compute_jury_explanation(attempt: Attempt) -> str:
    """Replay the jury up to one story of a replay or of a live project's history, and store its explanation."""
    project = attempt.project
    story = Story.objects.for_project(project).included().filter(pk=attempt.job.arguments["story"]).first()
    if story is None:
        raise InputError("This story is excluded or gold, so the jury gives no answer.")
    version, evidence, target_rows = get_story_version(story), load_evidence(project), []
    voter_ids = dict(project.voters.values_list("name", "id"))
    for index, (name, target) in enumerate(evidence.targets.items()):
        attempt.report_progress(index / len(evidence.targets), f"Replaying the earlier stories for {name}")
        models = replay_votes.load_model_forecasts(project, evidence, target)
        panel, state = rehear(evidence, target, models, story.key)
        records = [ContributionRecord(**vars(contribution)) for contribution in panel.explain_arrays(state.jury.votes)]
        records = [record._replace(voter=str(voter_ids.get(record.voter, record.voter))) for record in records]
        target_rows.append([name, ForecastEntry(**vars(panel.entries(panel.build_prediction(state))[-1])), records])
    Explanation.objects.update_or_create(story=story, defaults={"version": version, "targets": target_rows})
    return f"Explained the jury's answer on {story.key}."
