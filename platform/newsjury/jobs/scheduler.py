"""Retraining schedules, and the scheduler process.

The scheduler only sends ticks, and a run is claimed by moving `next_run_at`, so two schedulers start it once.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from django.db import transaction
from django.utils import timezone

from newsjury.core.periodic import run_periodically
from newsjury.jobs.models import Schedule
from newsjury.jobs.queues import send_task
from newsjury.jobs.services import enqueue_job
from newsjury.jobs.workers import register_worker
from newsjury_annotation.models import Project
from newsjury_ensemble.durations import parse_duration
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings.project import normalize_timezone

MIN_INTERVAL = timedelta(minutes=1)
TICK_SECONDS = 2


def get_next_run_time(schedule: Schedule, now: datetime) -> datetime:
    """Return the first run time of `schedule` after `now`. Missed runs are skipped.

    Each local day has one run. A time in a daylight-saving gap moves later by the gap, and an ambiguous time runs at
    its first occurrence.
    """
    if schedule.interval:
        return now + schedule.interval - (now - schedule.next_run_at) % schedule.interval
    zone = ZoneInfo(schedule.timezone)
    days = (now.astimezone(zone).date() + timedelta(days=offset) for offset in range(-1, 3))
    run_times = (datetime.combine(day, schedule.time_of_day or time(), zone).astimezone(UTC) for day in days)
    return min(run_time for run_time in run_times if run_time > now)


def _parse_time_of_day(text: str) -> time:
    if match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", text.strip()):
        return time(int(match[1]), int(match[2]))
    raise InputError.for_field("at", f"{text!r} is not a time of day. Write it as 06:30 or 18:00.")


def set_schedule(project: Project, *, every: str = "", at: str = "", zone: str = "") -> str:
    """Retrain `project` at the interval `every`, or daily `at` a time in `zone`, or else never. Return a summary."""
    if every and at:
        raise InputError("Give an interval or a time of day, not both.")
    if not every and not at:
        Schedule.objects.filter(project=project).delete()
        return "The project retrains only when asked."
    try:
        zone = normalize_timezone(zone or project.settings.timezone)
    except ValueError as error:
        raise InputError.for_field("zone", f"{error}") from None
    now = timezone.now()
    interval, time_of_day = parse_duration(every) if every else None, _parse_time_of_day(at) if at else None
    if interval is not None and interval < MIN_INTERVAL:
        raise InputError.for_field("every", "the shortest interval is 1m.")
    values = {"interval": interval, "time_of_day": time_of_day, "timezone": zone}
    next_run_at = get_next_run_time(Schedule(next_run_at=now, **values), now)
    schedule, _ = Schedule.objects.update_or_create(project=project, defaults={**values, "next_run_at": next_run_at})
    return f"The project retrains {schedule}."


def enqueue_scheduled_trainings(now: datetime) -> None:
    """Enqueue a training for each schedule that is due at `now`."""
    for schedule in Schedule.objects.filter(next_run_at__lte=now):
        unclaimed_row = Schedule.objects.filter(pk=schedule.pk, next_run_at=schedule.next_run_at)
        with transaction.atomic():
            if unclaimed_row.update(next_run_at=get_next_run_time(schedule, now)):
                enqueue_job("train", schedule.project)


@contextmanager
def run_scheduler() -> Iterator[None]:
    """Send ticks during the block. Celery's beat would pause for an hour when the clock is set back by one."""
    with register_worker([]), run_periodically(lambda: send_task("tick", "short", expires=30), TICK_SECONDS):
        yield
