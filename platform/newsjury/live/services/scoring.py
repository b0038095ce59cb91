"""A live project's leaderboard: people are scored on their counted votes, computed voters on the ledger."""

import io
import time
from collections import defaultdict
from dataclasses import replace
from datetime import timedelta
from operator import itemgetter
from typing import cast

import numpy as np
import pandas as pd
from django.utils import timezone

from newsjury.jobs.attempt import Attempt
from newsjury.live import models as stored
from newsjury.live.selectors.changes import IDLE_FACTOR, get_data_version
from newsjury.live.selectors.evidence import load_scoring_evidence
from newsjury.live.selectors.labels import translate_forecasts
from newsjury_annotation.models import Project
from newsjury_annotation.selectors.dataframes import filter_by_stories
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.target import NO_LABEL, Target
from newsjury_ensemble.predictions import Forecast, VoterKind
from newsjury_ensemble.run import Run
from newsjury_ensemble.scoring.ranking import LEADERBOARD_COLUMNS, add_missing_columns, build_leaderboard

MIN_RESCORE_INTERVAL = timedelta(seconds=5)
_SEAL_SETTINGS = ("seal_from", "unsealings")


def apply_ledger_forecasts(project: Project, run: Run) -> Run:
    """Return `run` with the ledger's forecasts in place of the replayed ones, and no outcomes for training history."""
    evidence = run.evidence
    in_ledger = evidence.stories["number"].to_numpy() > 0
    targets = {
        name: replace(target, true_labels=np.where(in_ledger, target.true_labels, NO_LABEL))
        for name, target in evidence.targets.items()
    }
    outcomes = filter_by_stories(evidence.stories[in_ledger], evidence.outcomes)
    notes = list(run.notes)
    if history_count := int((~in_ledger).sum()):
        notes.append(f"Stories of the training history are not scored: {history_count:,}.")
    unscored = _find_unscored_stories(project, evidence)
    if counts := [f"{len(story_ids):,} for {name}" for name, story_ids in unscored.items() if story_ids]:
        notes.append(f"Forecasts that were written too late to be scored: {', '.join(counts)}.")
    forecasts = {name: _load_forecasts(project, evidence, target, unscored[name]) for name, target in targets.items()}
    scored_evidence = replace(evidence, targets=targets, outcomes=outcomes)
    return replace(run, evidence=scored_evidence, forecasts=forecasts, notes=notes)


def _find_unscored_stories(project: Project, evidence: Evidence) -> dict[str, set[int]]:
    """Return, by target, the primary keys of the stories whose late forecasts could have seen the future."""
    late = project.closed_stories.filter(late=True).only("project", "story", "late", "out_of_order", "written_at")
    closed_stories = {closed_story.story_id: closed_story for closed_story in late}
    stories = evidence.stories.loc[evidence.stories["pk"].isin(list(closed_stories)), ["id", "pk"]]
    outcomes = evidence.outcomes.merge(stories, left_on="story", right_on="id")
    unscored = {name: {row.story_id for row in late if row.out_of_order} for name in evidence.targets}
    for story_id, target, known_at in outcomes[["pk", "target", "known_at"]].itertuples(index=False):
        if not closed_stories[story_id].is_scored(known_at):
            unscored[target].add(story_id)
    return unscored


def _load_forecasts(project: Project, evidence: Evidence, target: Target, unscored: set[int]) -> list[Forecast]:
    story_count, labels, rows_by_voter = len(evidence.stories), set(target.labels), defaultdict(list)
    story_indexes = {pk: index for index, pk in enumerate(evidence.stories["pk"].tolist()) if pk not in unscored}
    stored_forecasts = stored.Forecast.objects.filter(closed_story__project=project, target=target.name)
    get_values = itemgetter(*target.labels)
    for story_id, stored_entries in stored_forecasts.values_list("closed_story__story", "entries").iterator():
        entries = translate_forecasts(project, target.name, stored_entries) if story_id in story_indexes else ()
        for voter, kind, label, probabilities, vote_count, unsure in entries:
            if probabilities.keys() == labels:
                row = story_indexes[story_id], target.labels.index(label), vote_count, unsure
                rows_by_voter[voter, kind].append(row + get_values(probabilities))
    forecasts = []
    for (voter, kind), rows in rows_by_voter.items():
        # The columns are the label index, the vote count, the unsure flag and then the probabilities.
        values, table = np.array(rows, dtype=np.float64), np.full((story_count, 3 + len(labels)), np.nan)
        table[:, :3] = NO_LABEL, 0, False
        table[values[:, 0].astype(np.int64)] = values[:, 1:]
        label_indexes, vote_counts, is_unsure = table[:, :3].T.astype(np.int64, order="C")
        arrays = table[:, 3:].copy(), label_indexes, vote_counts, is_unsure > 0 if voter == "jury" else None
        forecasts.append(Forecast(voter, cast(VoterKind, kind), *arrays))
    return forecasts


def update_leaderboard(project: Project) -> pd.DataFrame:
    """Compute, cache and return the leaderboard of `project` from its current outcomes. No model is trained."""
    version, started = get_data_version(project), time.monotonic()
    table = pd.DataFrame(columns=list(LEADERBOARD_COLUMNS))
    if version["closed"] and (evidence := load_scoring_evidence(project)):
        # Every forecast in the ledger is out of sample, so no part of it is held for training.
        evidence = replace(evidence, settings=evidence.settings.with_overrides(protocol="online"))
        empty_run = Run(evidence, {}, pd.DataFrame(columns=["position"]), [])
        table = build_leaderboard(apply_ledger_forecasts(project, empty_run))
    now = timezone.now()
    delay = max(MIN_RESCORE_INTERVAL, timedelta(seconds=IDLE_FACTOR * (time.monotonic() - started)))
    values = {"version": version, "scored_at": now, "next_at": now + delay, "table": table.to_parquet(index=False)}
    stored.LeaderboardCache.objects.update_or_create(project=project, defaults=values)
    return table


def rescore_ledger(attempt: Attempt) -> str:
    """Run `update_leaderboard` as a job."""
    return f"Scored {update_leaderboard(attempt.project)['voter'].nunique():,} voters."


def get_cached_leaderboard(project: Project) -> pd.DataFrame | None:
    """Return the cached leaderboard of `project`, or None if a period has been sealed or unsealed since."""
    cache = stored.LeaderboardCache.objects.filter(project=project).first()
    settings = project.stored_settings
    if cache and all(cache.version["settings"].get(name) == settings.get(name) for name in _SEAL_SETTINGS):
        return add_missing_columns(pd.read_parquet(io.BytesIO(cache.table)))
    return None
