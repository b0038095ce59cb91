"""The training's interface to live mode: the evidence that it reads, and the checkpoint that it writes."""

import pickle
from collections.abc import Callable
from datetime import datetime

import numpy as np
import pandas as pd
from django.utils import timezone

from newsjury.live import state
from newsjury.live.models import Ledger, Routing
from newsjury.live.services.closing import close_next_stories
from newsjury_annotation.models import Project
from newsjury_annotation.selectors.evidence import load_evidence
from newsjury_ensemble.aggregators import ReplayResult
from newsjury_ensemble.aggregators.votes import NameIndex
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.scores import ScoreScale
from newsjury_ensemble.evidence.target import NO_LABEL, Target
from newsjury_ensemble.run import Run


def load_training_evidence(project: Project) -> Evidence:
    """Close the due stories of `project`, record the time of this read, and return all of its evidence."""
    # Without a running worker, due stories would never enter a training.
    while project.live and close_next_stories(project):
        pass
    Ledger.objects.filter(project=project).update(new_outcomes=0, read_at=timezone.now())
    return load_evidence(project)


def prepare_checkpoint(project: Project, run: Run) -> Callable[[], None]:
    """Return a function that stores the final weights of `run`, from which live forecasts and routing continue.

    Call it in the transaction that publishes the training, so that one that fails or is cancelled changes no forecast.
    """
    now = timezone.now()
    evidence, voter_ids = run.evidence, dict(project.voters.values_list("name", "id"))
    read_at = Ledger.objects.filter(project=project).values_list("read_at", flat=True).first()
    live_state = state.LiveState(valid_from=now, corrections_until=read_at or now)
    # A replay needs only the first target, which routing uses.
    for name, replay in list(run.combined.items())[: None if project.live else 1]:
        live_state.streams[name] = _build_stream(replay, evidence, evidence.targets[name], voter_ids, now)
    if project.live and (closed_count := int(evidence.stories["number"].max())):
        live_state.closed_count = closed_count
        decision_times = evidence.stories["decision_at"][evidence.stories["number"] > 0]
        live_state.outcomes_until = decision_times.max().to_pydatetime()
    checkpoint = state.build_checkpoint(project, live_state, trained=True)

    def save_weights() -> None:
        state.save_checkpoint(checkpoint)
        if not project.live:
            savings = next((replay.savings for replay in run.combined.values()), None)
            audits = [vars(audit) for audit in savings.audits] if savings else []
            Routing.objects.update_or_create(project=project, defaults={"audits": audits})

    return save_weights


def _build_stream(
    replay: ReplayResult, evidence: Evidence, target: Target, voter_ids: dict[str, int], now: datetime
) -> state.LiveStream:
    stories, outcomes = evidence.stories, evidence.outcomes
    rows = np.flatnonzero(stories["id"].isin(list(replay.pending)))
    is_resolved = target.true_labels != NO_LABEL
    # Historical stories get their missing outcomes from a training, so only the ledger's stories stay pending.
    is_live = stories["number"].to_numpy() > 0 if "number" in stories else np.zeros(len(stories), dtype=bool)
    rows = rows[(is_resolved | is_live)[rows]]
    pks, story_keys = stories["pk"].iloc[rows].tolist(), stories["id"].iloc[rows].tolist()
    original = state.LiveStream(target.name, replay.panel)
    original.pending = {pk: replay.pending[key].state for pk, key in zip(pks, story_keys, strict=True)}
    # A deep copy, since the study still reads the run's panel.
    stream: state.LiveStream = pickle.loads(pickle.dumps(original))
    stream.outcome_count = int(is_resolved.sum() - is_resolved[rows].sum())
    registry = stream.panel.registry
    indexes = {str(voter_ids.get(name, f"gone-{index}")): index for name, index in registry.voters.items()}
    registry.voters = NameIndex(indexes)
    if evidence.votes.is_score.any():
        _continue_calibration(stream, evidence, target, voter_ids, dict(zip(rows.tolist(), pks, strict=True)))
    future_story_keys = set(outcomes["story"][(outcomes["target"] == target.name) & (outcomes["known_at"] >= now)])
    for row, pk, key in zip(rows, pks, story_keys, strict=True):
        if is_resolved[row] and key not in future_story_keys:
            stream.add_outcome(pk, int(target.true_labels[row]), float(target.returns[row]))
    return stream


def _continue_calibration(
    stream: state.LiveStream, evidence: Evidence, target: Target, voter_ids: dict[str, int], pending_pks: dict[int, int]
) -> None:
    """Give `stream` the score calibration after the last story of `evidence`. `pending_pks` is by story index."""
    votes, calibrator = evidence.votes.map_to_target(target, evidence.settings).calibrate_scores(target)
    keys = {name: str(voter_ids.get(name, f"gone-{index}")) for index, name in enumerate(votes.voters)}
    calibrator.models = {keys[name]: model for name, model in calibrator.models.items()}
    calibrator.pending = {
        pk: [(keys[name], strength) for name, strength in calibrator.pending[index]]
        for index, pk in pending_pks.items()
        if index in calibrator.pending
    }
    stream.calibrator, votes = calibrator, votes.take(votes.is_score)
    for _, scores in pd.Series(votes.scores, votes.voter).groupby(level=0):
        stream.scales[keys[votes.voters[scores.index[0]]]] = ScoreScale(scores.tolist())
