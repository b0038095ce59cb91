"""Find the events that a rule has not seen yet, by reading the ledger, jobs and feeds from its cursor."""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef

from newsjury.alerts.models import Delivery, Rule
from newsjury.jobs.models import Job
from newsjury.live.models import Forecast, ForecastEntry, Resolution
from newsjury.live.selectors.changes import get_ledger, get_max_id
from newsjury.live.selectors.labels import translate_forecasts, translate_label
from newsjury.live.selectors.outcomes import is_outcome_sealed
from newsjury.live.selectors.targets import get_current_targets
from newsjury_annotation.models import Project, Story

CHUNK_SIZE = 200
"""The most stories, and the most outcomes, that one call reads."""
MAX_FAILURE_AGE = timedelta(days=7)
"""Shorter than the log's retention, since the log tells which failures were reported."""
MAX_TEXT_LENGTH = 300


class Cursor(NamedTuple):
    """How far a rule has read. Both numbers are assigned under the ledger's lock, so they commit in order."""

    closed_count: int
    resolution_id: int
    failing_feed_ids: list[int]


def get_current_cursor(project: Project) -> Cursor:
    """Return the cursor after everything in the ledger of `project`. A feed that is failing now will be reported."""
    return Cursor(get_ledger(project).closed_count, get_max_id(Resolution.objects.filter(project=project)), [])


def find_events(rule: Rule, now: datetime) -> tuple[list[Delivery], Cursor]:
    """Return the unsaved deliveries of the events of `rule` up to `now`, and the cursor that follows them."""
    project, deliveries = rule.project, list[Delivery]()
    closed_count, resolution_id, failing_feed_ids = Cursor(**rule.cursor)
    if "forecast" in rule.events:
        numbers = project.closed_stories.filter(number__gt=closed_count).order_by("number")
        if chunk := list(numbers.values_list("id", "number")[:CHUNK_SIZE]):
            deliveries += _iter_forecast_deliveries(rule, [pk for pk, _ in chunk])
            closed_count = chunk[-1][1]
    if "outcome" in rule.events:
        has_previous = Resolution.objects.filter(
            story=OuterRef("story"), target=OuterRef("target"), id__lt=OuterRef("id")
        )
        new_rows = Resolution.objects.filter(project=project, id__gt=resolution_id).order_by("id")
        if ids := list(new_rows.values_list("id", flat=True)[:CHUNK_SIZE]):
            rows = Resolution.objects.filter(id__in=ids).annotate(has_previous=Exists(has_previous))
            deliveries += _iter_outcome_deliveries(rule, list(rows.select_related("story").order_by("id")))
            resolution_id = ids[-1]
    if "failure" in rule.events:
        feeds = list(project.feeds.exclude(error=""))
        failures = list(_iter_job_deliveries(rule, now))
        for feed in (feed for feed in feeds if feed.pk not in failing_feed_ids):
            data = {"feed": feed.pk, "host": str(feed), "error": feed.error}
            failures.append(_build_delivery("feed.failed", f"{feed.pk}:{now:%Y%m%d%H}", str(feed), data))
        deliveries += _drop_reported(rule, failures)
        failing_feed_ids = [feed.pk for feed in feeds]
    for index, delivery in enumerate(deliveries):
        delivery.project, delivery.rule, delivery.recipient = project, rule, str(rule)
        # Receivers order messages by this time, and one call may find both an outcome and its correction.
        delivery.created_at = now + timedelta(microseconds=index)
        delivery.next_attempt_at = max(delivery.next_attempt_at or now, now)
    return deliveries, Cursor(closed_count, resolution_id, failing_feed_ids)


def _build_delivery(event_type: str, key: object, subject: str, data: dict[str, Any], **fields: Any) -> Delivery:
    return Delivery(type=event_type, event_key=f"{event_type}:{key}", subject=subject[:200], data=data, **fields)


def _build_story_delivery(event_type: str, key: int, story: Story, target: str, **data: Any) -> Delivery:
    story_data = {
        "story": story.key,
        "symbol": story.symbol,
        "headline": str(story)[:MAX_TEXT_LENGTH],
        "target": target,
    }
    return _build_delivery(event_type, key, f"{story.key[:150]}, {target}", story_data | data, story=story)


def _drop_reported(rule: Rule, deliveries: list[Delivery]) -> list[Delivery]:
    by_key = {delivery.event_key: delivery for delivery in deliveries}
    reported_keys = set(rule.deliveries.filter(event_key__in=by_key).values_list("event_key", flat=True))
    return [delivery for key, delivery in by_key.items() if key not in reported_keys]


def _matches_story(rule: Rule, story: Story, target: str) -> bool:
    return rule.target in ("", target) and (not rule.symbols or story.symbol.upper() in rule.symbols)


def _get_passing_entry(rule: Rule, forecast: Forecast) -> ForecastEntry | None:
    """Return the jury's entry of `forecast` with the current labels, unless it abstains or is not confident enough."""
    (entry,) = translate_forecasts(rule.project, forecast.target, [forecast.jury])
    return entry if not entry.unsure and entry.confidence >= rule.min_confidence else None


def _iter_forecast_deliveries(rule: Rule, closed_story_ids: list[int]) -> Iterator[Delivery]:
    targets = [rule.target] if rule.target else get_current_targets(rule.project)
    forecasts = Forecast.objects.filter(closed_story__in=closed_story_ids, target__in=targets)
    forecasts = forecasts.filter(closed_story__story__excluded=False, closed_story__story__gold=None)
    rows = forecasts.select_related("closed_story__story").defer("contributions", "closed_story__votes")
    for forecast in rows.order_by("id"):
        closed_story = forecast.closed_story
        if _matches_story(rule, closed_story.story, forecast.target) and (entry := _get_passing_entry(rule, forecast)):
            yield _build_story_delivery(
                "forecast.created",
                forecast.pk,
                closed_story.story,
                forecast.target,
                label=entry.label,
                confidence=entry.confidence,
                probabilities=entry.probabilities,
                votes=entry.votes,
                decision_at=closed_story.decision_at.isoformat(),
                late=closed_story.late,
            )


def _iter_outcome_deliveries(rule: Rule, resolutions: list[Any]) -> Iterator[Delivery]:
    """Yield a delivery for each of `resolutions`, which have `has_previous`, that tells the receiver something new."""
    project, settings = rule.project, rule.project.settings
    forecasts = Forecast.objects.filter(closed_story__story__in={row.story_id for row in resolutions})
    rows = forecasts.select_related("closed_story").defer("contributions", "closed_story__votes")
    forecast_by_key = {(row.closed_story.story_id, row.target): row for row in (rows if rule.min_confidence else ())}
    for row in resolutions:
        if not _matches_story(rule, row.story, row.target):
            continue
        # A withdrawal has no `known_at` and reveals no price, so only its story's time can seal it.
        known_at = row.known_at if row.label else row.story.decision_at
        if is_outcome_sealed(settings, row.story.decision_at, row.target, known_at):
            continue
        forecast = forecast_by_key.get((row.story_id, row.target))
        if rule.min_confidence and not (forecast and _get_passing_entry(rule, forecast)):
            continue
        if row.has_previous and not row.corrects and _repeats_previous_outcome(row):
            continue
        if not row.label:
            yield _build_story_delivery("outcome.withdrawn", row.pk, row.story, row.target)
            continue
        data = {"label": translate_label(project, row.target, row.label), "return": row.value}
        data |= {"known_at": row.known_at and row.known_at.isoformat(), "corrected": row.has_previous}
        delivery = _build_story_delivery("outcome.resolved", row.pk, row.story, row.target, **data)
        delivery.next_attempt_at = row.usable_at
        yield delivery


def _repeats_previous_outcome(resolution: Resolution) -> bool:
    """A row that corrects nothing either follows a withdrawal, or differs only by rounding or in `known_at`."""
    earlier_rows = Resolution.objects.filter(story=resolution.story_id, target=resolution.target, id__lt=resolution.pk)
    return bool(earlier_rows.order_by("-id").values_list("label", flat=True).first())


def _iter_job_deliveries(rule: Rule, now: datetime) -> Iterable[Delivery]:
    """Yield a delivery for each failed job. Equal failures in one hour share a key, as live jobs repeat every 30 s."""
    since = max(rule.started_at, now - MAX_FAILURE_AGE)
    for job in rule.project.jobs.filter(state=Job.State.FAILED, finished_at__gte=since).exclude(kind="poll"):
        key = f"{job.kind}:{job.finished_at:%Y%m%d%H}:{hashlib.sha256(job.error.encode()).hexdigest()[:16]}"
        data = {"job": job.pk, "kind": job.kind, "error": job.error}
        yield _build_delivery("job.failed", key, f"{job.title} (job {job.pk})", data)
