"""Replay a target's stories in time order, and collect the forecasts of every group and ensemble."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from newsjury_ensemble.aggregators.base import Prediction, VoteContribution
from newsjury_ensemble.aggregators.contributions import ContributionCollector
from newsjury_ensemble.aggregators.majority import average_votes
from newsjury_ensemble.aggregators.panel import ADAPTIVE_VOTERS, Panel, PanelState, get_voter_kind
from newsjury_ensemble.aggregators.stream import ReplayStream
from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.evidence.base import Evidence, Votes
from newsjury_ensemble.evidence.target import NO_LABEL, Target
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.parallel import LocalExecutor, get_core_count
from newsjury_ensemble.predictions import Forecast, argmax_rows
from newsjury_ensemble.progress import Progress, null_progress
from newsjury_ensemble.stopping import Audit, Savings

WEIGHT_SNAPSHOT_COUNT = 200
LONG_REPLAY_STORIES = 20_000
"""From this many stories, a replay collects the study's `contributions`, which saves replaying them again."""
MIN_PARALLEL_FORECASTS = 100_000
"""From this many stories times targets (about 10 CPU seconds), replays are worth starting processes for."""


@dataclass(frozen=True)
class ReplayResult:
    """The forecasts and the final state of one target's replay."""

    forecasts: list[Forecast]
    """Of every group and ensemble that answered at least once."""
    weights: pd.DataFrame
    """`ensemble`, `expert`, `position` (the story's row) and `weight`, at about `WEIGHT_SNAPSHOT_COUNT` stories."""
    panel: Panel
    """Every aggregator after the last story. A live project continues from this state."""
    pending: dict[str, Prediction[PanelState]]
    """By story id: the predictions whose outcome the panel has not learned, since no story came after it was known."""
    savings: Savings | None
    """What routing did, if it was on."""
    gains: pd.DataFrame | None = None
    """The `contributions`, if they were asked for."""


def combine(
    evidence: Evidence,
    target: Target,
    models: list[Forecast],
    progress: Progress = null_progress,
    *,
    gains: bool = False,
) -> ReplayResult:
    """Replay `target`: forecast each story of `evidence` from its votes and from what was known before it.

    `models` are the text models' out-of-sample forecasts. With `gains`, the result includes the `contributions`.
    """
    settings, story_count = evidence.settings, len(target.true_labels)
    panel = Panel(target.labels, target.positive_label, settings)
    stream = ReplayStream(evidence, target, models, panel)
    probabilities = np.empty((story_count, len(ADAPTIVE_VOTERS), len(target.labels)))
    vote_counts = np.empty((story_count, len(ADAPTIVE_VOTERS)), dtype=np.int64)
    is_unsure = np.zeros(story_count, dtype=bool)
    weights, audits, step = [], [], story_count // WEIGHT_SNAPSHOT_COUNT + 1
    collector = ContributionCollector(stream, panel.jury, len(models)) if gains else None
    for index, state in stream.iter_predictions():
        probabilities[index], vote_counts[index] = state.get_probabilities(), state.get_vote_counts()
        is_unsure[index], story_id = panel.is_unsure(state.jury), stream.story_ids[index]
        if early_label := stream.predict_early_label(story_id, state.votes, settings):
            true_label = target.true_labels[index]
            outcome = None if true_label == NO_LABEL or settings.sealed else target.labels[true_label]
            audits.append(Audit(early_label, str(panel.build_prediction(state).label), outcome, story_id))
        if collector:
            collector.add_story(index, state.jury)
        if index % step == 0 or index == story_count - 1:
            progress(index / story_count, f"Combining the votes for {target.name}")
            for name, experts in panel.weights().items():
                weights += [(name, expert, index, weight) for expert, weight in experts.items()]
    results = _compute_majorities(stream.votes)
    results |= {name: (probabilities[:, index], vote_counts[:, index]) for index, name in enumerate(ADAPTIVE_VOTERS)}
    forecasts = []
    for name, (rows, counts) in results.items():
        if (is_answered := ~np.isnan(rows[:, 0])).any():
            unsure = is_unsure if name == "jury" and (settings.confidence or is_unsure.any()) else None
            labels = argmax_rows(rows, target.positive_index)
            forecasts.append(Forecast(name, get_voter_kind(name), rows.copy(), labels, counts * is_answered, unsure))
    return ReplayResult(
        forecasts,
        pd.DataFrame(weights, columns=["ensemble", "expert", "position", "weight"]),
        panel,
        {stream.story_ids[index]: panel.register_prediction(state) for index, state in stream.pending.items()},
        _compute_savings(stream.votes, vote_counts[:, -1], audits) if settings.route else None,
        collector.to_frame() if collector else None,
    )


def explain(
    evidence: Evidence, target: Target, models: list[Forecast], story: str, voter: str = "jury"
) -> list[VoteContribution]:
    """Return each vote's contribution to the forecast of `voter` for the story id `story`.

    It replays `evidence` on `target` with the forecasts of `models`, up to that story.
    """
    panel, state = rehear(evidence, target, models, story)
    return panel.explain_arrays(state.jury.votes if voter == "jury" else state.votes, voter)


def rehear(evidence: Evidence, target: Target, models: list[Forecast], story: str) -> tuple[Panel, PanelState]:
    """Replay `evidence` on `target` up to the story id `story`. Return the panel at that story, and its forecast."""
    panel = Panel(target.labels, target.positive_label, evidence.settings)
    stream = ReplayStream(evidence, target, models, panel)
    if story not in stream.story_ids:
        raise InputError(f"There is no story {story!r}.")
    return panel, next(state for index, state in stream.iter_predictions() if stream.story_ids[index] == story)


def _compute_majorities(votes: Votes) -> dict[str, tuple[Floats, Ints]]:
    majorities = {"majority": average_votes(votes.story, votes.probabilities, votes.story_count)}
    for name in sorted(votes.groups):
        rows = votes.group == votes.groups.index(name)
        majorities[f"group:{name}"] = average_votes(votes.story[rows], votes.probabilities[rows], votes.story_count)
    return majorities


def _compute_savings(votes: Votes, used_counts: Ints, audits: list[Audit]) -> Savings:
    groups = np.array(votes.groups)[votes.group]
    groups = groups[np.lexsort((~votes.is_program, votes.story))]  # The order in which routing reads them.
    is_used = np.arange(len(groups)) - votes.story_offsets[votes.story] < used_counts[votes.story]
    return Savings(Counter(groups[is_used].tolist()), Counter(groups.tolist()), audits)


def combine_targets(
    evidence: Evidence, models: dict[str, list[Forecast]], progress: Progress = null_progress
) -> dict[str, ReplayResult]:
    """Return `combine` for each target of `evidence`, by name. `models` holds the models' forecasts by target.

    A replay holds the GIL, so long ones run in other processes, which receive only the tables that it reads. The
    distribution of the work changes no result.
    """
    unused_tables = {name: getattr(evidence, name).iloc[:0] for name in ("prices", "outcomes", "unresolved")}
    shared = replace(evidence, stories=evidence.stories[["id"]], targets={}, **unused_tables)
    items = [(target, models.get(name, [])) for name, target in evidence.targets.items()]
    is_large = len(evidence.stories) * len(items) >= MIN_PARALLEL_FORECASTS
    results = LocalExecutor(get_core_count() if is_large else 1).map(
        _combine_target, shared, items, lambda fraction, step: progress(fraction, step or "Combining the votes")
    )
    return dict(zip(evidence.targets, results, strict=True))


def _combine_target(evidence: Evidence, item: tuple[Target, list[Forecast]], progress: Progress) -> ReplayResult:
    (target, models), settings = item, evidence.settings
    # A standard study shows contributions only if a voter has skill, which is usual on labels and rare on returns.
    is_shown = settings.study == "full" or (settings.study == "standard" and not target.is_return)
    is_long = len(target.true_labels) >= LONG_REPLAY_STORIES
    gains = is_shown and is_long and not settings.sealed and settings.mode != "live"
    return combine(evidence, target, models, progress, gains=gains)
