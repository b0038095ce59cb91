"""Close voting on the stories that are due, and write their forecasts."""

from contextlib import suppress
from datetime import datetime, timedelta

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from newsjury.live.models import ClosedStory, ContributionRecord, Forecast, ForecastEntry, Ledger, ModelVotes
from newsjury.live.selectors.changes import COMMIT_MARGIN, get_ledger
from newsjury.live.selectors.labels import get_counted_votes, translate_forecasts
from newsjury.live.selectors.targets import get_current_targets, get_possible_targets
from newsjury.live.state import EPOCH, LiveState, LiveStream, load_live_state
from newsjury_annotation.db import lock_row, write_transaction
from newsjury_annotation.models import Lease, Project, Story, Voter
from newsjury_ensemble import aggregators
from newsjury_ensemble.aggregators.votes import VoteArrays
from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.settings import Settings

GRACE_PERIOD = timedelta(seconds=10)
"""A forecast that is written later than this after its decision time is marked late."""
SKIP_EXPLANATIONS_AFTER = timedelta(seconds=4)
"""From this delay to the end of `GRACE_PERIOD`, forecasts omit the vote contributions, which take most of the time."""
CHUNK_SIZE = 50


class ConcurrentUpdateError(Exception):
    """Another worker has closed these stories."""


def warm_up() -> None:
    """Compile the kernels. Calling this also imports everything that closing needs."""
    aggregators.warm_up()


def _get_due_stories(ledger: Ledger, now: datetime) -> QuerySet[Story]:
    window = ledger.low_watermark or EPOCH, now
    stories = Story.objects.for_project(ledger.project).filter(decision_at__range=window, closed_story=None)
    return stories.exclude(decision_at=now).order_by("decision_at", "id").only("key", "symbol", "decision_at")


def close_next_stories(project: Project) -> bool:
    """Close up to `CHUNK_SIZE` stories of `project` that are due, and return whether there were any."""
    ledger, now = get_ledger(project), timezone.now()
    # A running import may still add stories that are already due.
    is_importing = project.uploads.filter(kind__endswith="stories", done=False).exists()
    stories = list(_get_due_stories(ledger, now)[:CHUNK_SIZE])
    # This also runs with nothing due, so that a training's weights are loaded before they are needed.
    decision_at = (stories[0].decision_at if stories else None) or now
    with suppress(ConcurrentUpdateError), load_live_state(project, decision_at) as state:
        if stories:
            if state.closed_count > ledger.closed_count:
                return True
            state.closed_count = ledger.closed_count
            _wait_for_writers(ledger, stories)
            low_watermark = ledger.low_watermark if is_importing else (stories[-1].decision_at or now) - COMMIT_MARGIN
            _write_forecasts(ledger, _forecast_stories(ledger, state, stories), low_watermark)
    return bool(stories)


def _wait_for_writers(ledger: Ledger, stories: list[Story]) -> None:
    """Votes and resolutions read the clock under a lock. Once each lock was free, all timely ones are committed."""
    if connection.features.has_select_for_update:
        for voter_id in set(Lease.objects.filter(story__in=stories).values_list("voter", flat=True)):
            with write_transaction():
                lock_row(Voter, voter_id)
    with write_transaction():
        lock_row(Ledger, ledger.pk)


def _forecast_stories(ledger: Ledger, state: LiveState, stories: list[Story]) -> list[Forecast]:
    """Return the unsaved forecasts of `stories`, and advance `state` past them."""
    project, settings, forecasts = ledger.project, ledger.project.settings, []
    current_targets, story_ids = get_current_targets(project, ledger), [story.pk for story in stories]
    possible_targets = get_possible_targets(settings, current_targets)
    records, models = get_counted_votes(project, story_ids), ModelVotes.objects.in_bulk(story_ids)
    for story in stories:
        assert story.decision_at
        # Such a story appeared after a later one was closed, so the weights include its future.
        is_out_of_order = story.decision_at < state.outcomes_until
        state.apply_outcomes(project, story.decision_at)
        state.closed_count += 1
        model_votes = models.get(story.pk)
        model_votes = model_votes if model_votes and model_votes.voted_at <= story.decision_at else None
        closed_story = ClosedStory(
            project=project,
            story=story,
            number=state.closed_count,
            decision_at=story.decision_at,
            late=is_out_of_order,
            out_of_order=is_out_of_order,
            training=model_votes.training if model_votes else None,
            weights_from=None if state.valid_from == EPOCH else state.valid_from,
            votes=records[story.pk],
        )
        model_entries = model_votes.entries if model_votes else {}
        for target in possible_targets:
            if story.symbol or target in (LABEL_TARGET, *current_targets):
                stream, is_provisional = state.get_stream(target, settings), target not in current_targets
                forecast = Forecast(closed_story=closed_story, target=target, is_provisional=is_provisional)
                forecast.entries = translate_forecasts(project, target, model_entries.get(target, ()))
                votes = stream.encode_votes(records[story.pk], forecast.entries, settings)
                _fill_forecast(forecast, stream, votes, settings)
                forecasts.append(forecast)
    return forecasts


def _fill_forecast(forecast: Forecast, stream: LiveStream, votes: VoteArrays, settings: Settings) -> None:
    """Add the panel's output for `votes` to `forecast`, whose entries are so far the models'."""
    panel, closed_story = stream.panel, forecast.closed_story
    if not SKIP_EXPLANATIONS_AFTER < timezone.now() - closed_story.decision_at <= GRACE_PERIOD:
        forecast.contributions = [ContributionRecord(**vars(row)) for row in panel.explain_arrays(votes)]
    forecast.early_label = stream.predict_early_label(closed_story.story.key, votes, settings) or ""
    prediction = panel.build_prediction(stream.add_forecast(forecast, votes))
    forecast.entries += [ForecastEntry(**vars(entry)) for entry in panel.entries(prediction)]
    forecast.outcome_count = stream.outcome_count


def _write_forecasts(ledger: Ledger, forecasts: list[Forecast], low_watermark: datetime | None) -> None:
    # Every story has exactly one forecast for `label`.
    closed_stories = [forecast.closed_story for forecast in forecasts if forecast.target == LABEL_TARGET]
    with write_transaction():
        unchanged = Ledger.objects.filter(pk=ledger.pk, closed_count=ledger.closed_count)
        if not unchanged.update(closed_count=closed_stories[-1].number, low_watermark=low_watermark):
            raise ConcurrentUpdateError
        now = timezone.now()
        for closed_story in closed_stories:
            closed_story.written_at = now
            closed_story.late = closed_story.late or now - closed_story.decision_at > GRACE_PERIOD
        ClosedStory.objects.bulk_create(closed_stories)
        Forecast.objects.bulk_create(forecasts)
        ModelVotes.objects.filter(story__in=[closed_story.story_id for closed_story in closed_stories]).delete()
