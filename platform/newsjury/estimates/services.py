"""Set goals, close waves and enqueue the jobs of estimates. Pages call this, so it imports nothing heavy."""

from collections.abc import Sequence
from datetime import timedelta

from django.utils import timezone

from newsjury.estimates import selectors
from newsjury.estimates.models import DEFAULT_MARGIN, Estimate, Sample
from newsjury.jobs.models import Job
from newsjury.jobs.services import enqueue_job
from newsjury.live.tasks.periodic import enqueue_once
from newsjury_annotation.models import Project
from newsjury_annotation.services.votes import parse_label
from newsjury_ensemble.exceptions import InputError

MAX_ESTIMATES = 50
MAX_WAVE_SIZE = 100_000
MIN_MARGIN, MAX_MARGIN = 0.001, 0.49
REFRESH_INTERVAL = timedelta(seconds=15)
"""While votes keep arriving, reading an estimate recomputes it at most this often."""


def set_goal(
    project: Project,
    by: str = "",
    label: str = "",
    margin: float = DEFAULT_MARGIN,
    reference: str = "",
    regression: Sequence[str] = (),
) -> Estimate:
    """Create or update the estimate of `project` for the story column `by`. Arguments are the fields of `Estimate`."""
    if not selectors.get_population(project).exists():
        raise InputError("The project has no stories to estimate yet. Import some first.")
    if not MIN_MARGIN <= margin <= MAX_MARGIN:
        raise InputError.for_field("margin", f"{margin:g} is not between {MIN_MARGIN} and {MAX_MARGIN}.")
    if project.estimates.exclude(by=by).count() >= MAX_ESTIMATES:
        raise InputError(f"A project keeps at most {MAX_ESTIMATES} estimates. Remove one first.")
    label = label and parse_label(project, label)
    # The recorded margins are those of one label.
    project.estimates.filter(by=by).exclude(label=label).update(history=[])
    goal = {"label": label, "margin": margin, "reference": reference, "regression": list(regression)}
    return project.estimates.update_or_create(by=by, defaults=goal)[0]


def remove_estimate(estimate: Estimate) -> str:
    """Delete `estimate`, and return a sentence for the audit log."""
    estimate.delete()
    name = f"by {estimate.by}" if estimate.by else "of all stories"
    return f"Removed the estimate {name}. The sample and its labels are kept."


def enqueue_estimate(estimate: Estimate) -> Job:
    """Enqueue and return the job that computes `estimate`."""
    return enqueue_job("estimate", estimate.project, pk=estimate.pk)


def refresh_estimate(estimate: Estimate) -> selectors.ResultState:
    """Return the state of the result of `estimate`, and enqueue its job if the result is due."""
    state, now = selectors.get_result_state(estimate), timezone.now()
    is_recent = estimate.computed_at is not None and estimate.computed_at > now - REFRESH_INTERVAL
    if state == "pending" or (state == "outdated" and not is_recent):
        enqueue_once("estimate", estimate.project, now, pk=estimate.pk)
    return state


def enqueue_wave(estimate: Estimate, wave: int, size: int | None = None) -> Job:
    """Enqueue the draw of wave number `wave` for the goal of `estimate`. `size` defaults to the plan's.

    The number makes a repeated request harmless: each wave is drawn once.
    """
    require_next_wave(estimate.project, wave)
    return enqueue_job("draw-wave", estimate.project, pk=estimate.pk, wave=wave, size=size)


def require_next_wave(project: Project, wave: int) -> None:
    """Raise `InputError` unless `wave` is the number of the next wave of the sample of `project`."""
    if wave != (next_wave := selectors.get_wave_state(project).wave_count + 1):
        reason = "has already been drawn" if wave < next_wave else "is not due"
        raise InputError(f"Wave {wave} {reason}. The next one is wave {next_wave}.")


def close_wave(project: Project) -> str:
    """Stop waiting for the labels of the drawn stories of `project`, and return a sentence for the audit log."""
    if not Sample.objects.filter(project=project).update(is_wave_closed=True):
        raise InputError("No wave has been drawn yet.")
    return "Closed the wave. Drawn stories without a label are still offered, and widen the intervals."
