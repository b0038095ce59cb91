"""Load a project's stored data as the library's `Evidence`, for replays and live projects alike.

A live project's ledger is the site's `ClosedStory` table, which this module reads through its reverse relations.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import pandas as pd
from django.db.models import Max, Q, QuerySet

from newsjury_annotation.models import Outcome, PriceBlock, Project, Story
from newsjury_annotation.models.uploads import get_committed_filter
from newsjury_annotation.selectors import dataframes
from newsjury_ensemble import tables
from newsjury_ensemble.durations import Horizon, get_decision_time, get_default_horizons
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.builder import build_evidence
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.market.outcomes import infers_sessions_from_bars
from newsjury_ensemble.settings import Settings

PRICE_TOLERANCE = timedelta(minutes=20)
"""Covers the allowed lateness of a return's start and end prices, and of the benchmark's."""
_LEDGER_COLUMNS = {"decision_at": "decision_at", "number": "closed_story__number"}
_ALL_VOTES = Q()


def load_evidence(
    project: Project,
    stories: QuerySet[Story] | None = None,
    *,
    fields: Sequence[str] | None = None,
    votes: Q | None = _ALL_VOTES,
    uploaded_outcomes: bool = True,
    horizons: Sequence[str] | None = None,
) -> Evidence:
    """Return the evidence on `stories`, by default those that a training uses. Raise `InputError` if there are none.

    `fields` limits the columns of `stories`, as in `load_stories`. `votes` filters the scored votes; None loads none.
    Without `uploaded_outcomes`, only prices give outcomes. With `horizons`, which then replace the setting, only the
    prices and outcomes that `stories` depend on are read.
    """
    table = _load_training_stories(project) if stories is None else load_stories(project, stories, fields)
    settings = project.settings if horizons is None else project.settings.with_overrides(horizons=horizons)
    vote_table = tables.create_empty_table("votes") if votes is None else dataframes.load_scored_votes(project, votes)
    outcomes = None
    if not uploaded_outcomes:
        outcomes = Outcome.objects.filter(pk=0)
    elif stories is not None and horizons is not None:
        outcomes = Outcome.objects.filter(get_committed_filter(project), story__in=stories)
    # Stories may arrive between these reads. Their votes and outcomes wait for the next call.
    vote_table = dataframes.filter_by_stories(table, vote_table).assign(line=0)
    outcome_table = dataframes.filter_by_stories(table, dataframes.load_outcomes(project, outcomes)).assign(line=0)
    prices = dataframes.load_prices(project) if horizons is None else load_story_prices(project, table, settings)
    if not project.live:
        return build_evidence(table, vote_table, prices, outcome_table, settings)
    if settings.benchmark and not (prices["symbol"] == settings.benchmark).any():
        # The benchmark has no prices yet, and no return is known without them.
        prices = prices.iloc[:0]
    # The delay may have changed since a story arrived, so its stored decision time is passed with a delay of 0.
    table = table.assign(received_at=table["decision_at"], arrival=table["received_at"], ledger_index=table["number"])
    evidence = build_evidence(table, vote_table, prices, outcome_table, settings.with_overrides(delay=0))
    table = evidence.stories.drop(columns=["received_at", "ledger_index"]).rename(columns={"arrival": "received_at"})
    return replace(evidence, stories=table, settings=evidence.settings.with_overrides(delay=settings.delay))


def resolve_outcomes(project: Project, key: str | None = None, *, uploaded: bool = True) -> Evidence | None:
    """Return evidence without texts and votes on the included stories, or on the story `key`. None if there is none."""
    stories, horizons = Story.objects.for_project(project).included(), None
    if key is not None:
        settings, series = project.settings, PriceBlock.objects.for_project(project).list_series()
        horizons = settings.horizons or get_default_horizons(series, has_exchange=bool(settings.exchange))
        stories = stories.filter(key=key)
    if not stories.exists():
        return None
    return load_evidence(project, stories, fields=(), votes=None, uploaded_outcomes=uploaded, horizons=horizons)


def load_stories(project: Project, stories: QuerySet[Story], fields: Sequence[str] | None = None) -> pd.DataFrame:
    """Return `stories` with all columns, or with `fields` and those that outcomes depend on. Other texts are empty.

    A live project's stories also have `decision_at`, and their `number` in the ledger, which is 0 if they have none.
    """
    columns = _LEDGER_COLUMNS if project.live else {}
    if fields is None:
        table = pd.concat(dataframes.iter_stories(project, stories, columns), ignore_index=True)
    else:
        names = ("pk", "symbol", "published_at", "received_at", *fields)
        table = dataframes.load_frame(stories, {"id": "key", **columns, **{name: name for name in names}})
        table = table.assign(**{name: "" for name in ("label", "headline", "text") if name not in table})
    if project.live:
        # History from another live project's export has its arrival times, but no stored decision time.
        computed = get_decision_time(table["published_at"], project.settings.delay, table["received_at"])
        table["decision_at"] = table["decision_at"].fillna(computed)
        table["number"] = pd.to_numeric(table["number"]).fillna(0).astype("int64")
    return table


def _load_training_stories(project: Project) -> pd.DataFrame:
    """Omit a live project's open stories, whose votes are still arriving, and a replay's stories outside its sample."""
    stories = Story.objects.for_project(project).included()
    if not project.live:
        return dataframes.filter_sample(project, load_stories(project, stories))
    closed_count = project.closed_stories.aggregate(last=Max("number", default=0))["last"]
    table = load_stories(project, stories.filter(Q(decision_at=None) | Q(closed_story__number__lte=closed_count)))
    if table.empty:
        raise InputError("No story has closed yet. Wait for a decision time, or import older stories.")
    return table


def get_max_return_duration(settings: Settings) -> timedelta:
    """Return how long after a story's decision time its last return can end under `settings`."""
    durations = (
        timedelta(days=2 * horizon.session_count + 14) if horizon.session_count else horizon.duration
        for horizon in map(Horizon.parse, settings.horizons)
    )
    return max(durations, default=timedelta(0)) + PRICE_TOLERANCE


def load_story_prices(project: Project, stories: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Return all prices that the returns of `stories` can depend on under `settings`."""
    infers_sessions = infers_sessions_from_bars(settings)
    symbols = None if infers_sessions else [*set(stories["symbol"]), settings.benchmark or ""]
    if not project.live:
        return dataframes.load_prices(project, symbols)
    if (times := stories["decision_at"].dropna()).empty:
        return dataframes.load_prices(project, [])
    since = times.min()
    if settings.reaction:
        since = min(since, stories["published_at"].fillna(since).min())
    # Earlier closes distinguish a holiday from a missing close, and an event study starts at one.
    since -= timedelta(days=14) * (infers_sessions or settings.reaction)
    return dataframes.load_prices(project, symbols, since, times.max() + get_max_return_duration(settings))
