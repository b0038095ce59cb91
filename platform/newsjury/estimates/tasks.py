"""The jobs that compute an estimate and draw a wave of the sample."""

import secrets
from typing import Any

from django.utils import timezone

from newsjury.estimates import selectors, services
from newsjury.estimates.models import Estimate
from newsjury.estimates.results import build_goal, build_result
from newsjury.estimates.sample import get_drawn_rows, load_estimator, load_sample, request_labels, save_wave
from newsjury.jobs.attempt import Attempt
from newsjury_annotation.db import lock_row
from newsjury_annotation.models import Project
from newsjury_annotation.services.quotas import recompute_quotas
from newsjury_ensemble.estimation import draw_wave
from newsjury_ensemble.exceptions import InputError

MAX_HISTORY_LENGTH = 100


def _get_estimate(attempt: Attempt) -> Estimate:
    attempt.project.refresh_from_db()
    if estimate := attempt.project.estimates.filter(pk=attempt.job.arguments["pk"]).first():
        return estimate
    raise InputError("The estimate was removed meanwhile.")


def _extend_history(history: list[list[float]], result: dict[str, Any]) -> list[list[float]]:
    """Return `history` up to the label count of `result`, ending with its margin."""
    if not (count := result.get("labelled_count")):
        return []
    margins = {label_count: margin for label_count, margin in history if label_count <= count}
    # A new wave widens the interval until it is labelled, which must not replace the previous wave's margin.
    if count not in margins or result["plan"]["status"] != "wait":
        margins[count] = result["plan"]["margin"]
    return [list(point) for point in margins.items()][-MAX_HISTORY_LENGTH:]


def compute_estimate(attempt: Attempt) -> str:
    """Store the result of the estimate `pk`, and request labels on the drawn stories that need them."""
    project, estimate = attempt.project, _get_estimate(attempt)
    # The versions are read first, so that a change during the job leaves its result outdated.
    definition_version, data_version = selectors.get_definition_version(estimate), selectors.get_data_version(project)
    attempt.report_progress(0.1, "Fitting the machine")
    estimator = load_estimator(project, load_sample(project))
    attempt.report_progress(0.7, "Computing the intervals")
    result, count = build_result(estimate, estimator), estimator.labelled_count
    summary = f"Labelled stories in the sample: {count:,}."
    with attempt.publish_results(summary):
        lock_row(Project, project.pk)
        project.estimates.filter(pk=estimate.pk, label=estimate.label).update(
            result=result,
            history=_extend_history(estimate.history, result),
            definition_version=definition_version,
            data_version=data_version,
            computed_at=timezone.now(),
        )
        request_labels(project, load_sample(project))
    recompute_quotas(project)
    return summary


def draw_next_wave(attempt: Attempt) -> str:
    """Draw wave number `wave`, of `size` stories, for the goal of the estimate `pk`, and request their labels."""
    project, estimate, wave = attempt.project, _get_estimate(attempt), attempt.job.arguments["wave"]
    services.require_next_wave(project, wave)
    attempt.report_progress(0.1, "Fitting the machine")
    previous = load_sample(project)
    estimator = load_estimator(project, previous)
    attempt.report_progress(0.7, "Drawing stories")
    sample = draw_wave(estimator, build_goal(estimate), attempt.job.arguments["size"], seed=secrets.randbits(64))
    summary = f"Drew wave {wave}. New stories in the sample: {len(get_drawn_rows(sample)) - estimator.sampled_count:,}."
    with attempt.publish_results(summary):
        lock_row(Project, project.pk)
        services.require_next_wave(project, wave)
        save_wave(project, previous, sample, wave)
        request_labels(project, load_sample(project))
        services.enqueue_estimate(estimate)
    recompute_quotas(project)
    return summary
