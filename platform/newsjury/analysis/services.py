"""Sealing and unsealing a project's test period."""

from dataclasses import replace
from datetime import datetime

from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import Min
from django.utils import timezone

from newsjury.core.storage import list_directory
from newsjury.forecasting.selectors.trainings import SEAL_SETTINGS, get_seal_settings
from newsjury.jobs.services import enqueue_job
from newsjury.transfer import snapshots
from newsjury_annotation.db import lock_row
from newsjury_annotation.models import PriceBlock, Project, Story
from newsjury_annotation.selectors.sealing import get_day_start, get_seal_start
from newsjury_annotation.services.projects import update_settings
from newsjury_ensemble.durations import LABEL_TARGET, SERIES_HORIZONS, get_decision_time, get_default_horizons
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings import Settings


def seal_period(project: Project, username: str, day: str, target: str | None, voter: str | None) -> str:
    """Seal the test period of `project` from `day`, with the primary test `voter` on `target`, and return a summary.

    While the period is sealed, this can only lengthen it or change the primary test.
    """
    from newsjury_ensemble.scoring import seal

    settings, stories = project.settings, Story.objects.for_project(project).included()
    if stories.exists() and not stories.exclude(published_at=None, decision_at=None).exists():
        raise InputError("A period needs stories with a published_at. Import them with their times.")
    day = str(settings.with_overrides(seal_from=day).seal_from)
    was_scored = _was_period_scored(project, get_day_start(day, settings))
    _check_primary_test(project, seal.seal_period(settings, username, day, target, voter, was_shown=was_scored))
    with transaction.atomic():
        lock_row(Project, project.pk)
        project.refresh_from_db()
        settings = seal.seal_period(project.settings, username, day, target, voter, was_shown=was_scored)
        _save_seal_settings(project, settings)
    # An API client that is paging through outcomes would otherwise keep reading its snapshot.
    prefixes = tuple(f"{snapshots.STORAGE_PREFIX}/{pk}-" for pk in project.members.values_list("pk", flat=True))
    for path in list_directory(snapshots.STORAGE_PREFIX)[1]:
        if path.startswith(prefixes):
            default_storage.delete(path)
    return f"Sealed the test period from {day}."


def _check_primary_test(project: Project, settings: Settings) -> None:
    """Raise `InputError` if the test that `settings` name cannot run. Votes and outcomes may still arrive."""
    from newsjury_annotation.selectors.evidence import resolve_outcomes
    from newsjury_ensemble.scoring.primary_test import find_name_problem, find_period_problem

    if not settings.primary_target:
        return
    evidence = resolve_outcomes(project)
    horizons = [*settings.horizons, *(evidence.targets if evidence else ())]
    if not settings.horizons and not PriceBlock.objects.for_project(project).exists():
        horizons += get_default_horizons(SERIES_HORIZONS)
    voters, groups = (list(rows.values_list("name", flat=True)) for rows in (project.voters, project.groups))
    problem = find_name_problem(settings, dict.fromkeys([LABEL_TARGET, *horizons]), voters, groups)
    # A live project's period, and one that starts in the future, will gain days.
    if evidence and not project.live and get_day_start(str(settings.seal_from), settings) < timezone.now():
        problem = problem or find_period_problem(replace(evidence, settings=settings))
    if problem:
        raise problem


def _was_period_scored(project: Project, start: datetime) -> bool:
    """Return whether a training of `project` has shown scores on stories decided from `start` on."""
    settings = project.settings
    period_stories = Story.objects.for_project(project).included().filter(published_at__gte=start - settings.delay)
    first = period_stories.aggregate(published_at=Min("published_at"), imported_at=Min("upload__touched_at"))
    if first["published_at"] is None:
        return False
    trainings = project.trainings.filter(started_at__gte=first["imported_at"] or project.created_at)
    seals = (get_seal_settings(training).with_overrides(timezone=settings.timezone) for training in trainings)
    decision_at = get_decision_time(first["published_at"], settings.delay)
    return any(seal_start is None or seal_start > decision_at for seal_start in map(get_seal_start, seals))


def unseal_period(project: Project, username: str) -> str:
    """Unseal the test period of `project`, log `username`, and return a summary."""
    from newsjury_ensemble.scoring import seal

    with transaction.atomic():
        lock_row(Project, project.pk)
        project.refresh_from_db()
        if not project.settings.sealed:
            raise InputError("Nothing is sealed.")
        _save_seal_settings(project, seal.unseal(project.settings, username))
    return f"Unsealed the test period from {project.settings.seal_from}."


def rename_voter_in_seal_log(project: Project, old_name: str, new_name: str) -> None:
    """Replace `old_name` by `new_name` in the seal log of `project`, and in each training's copy of that log."""
    from newsjury_ensemble.scoring.seal import rename_in_seal

    lock_row(Project, project.pk)
    project.refresh_from_db()
    if project.settings.seal_from or project.settings.primary_voter:
        settings = rename_in_seal(project.settings, old_name, new_name)
        update_settings(project, **settings.model_dump(include=SEAL_SETTINGS))
    for training in project.trainings.only("settings", "project"):
        stored_seal = get_seal_settings(training)
        if (renamed_seal := rename_in_seal(stored_seal, old_name, new_name)) != stored_seal:
            training.settings |= renamed_seal.model_dump(mode="json", include=SEAL_SETTINGS)
            training.save(update_fields=["settings"])


def _save_seal_settings(project: Project, settings: Settings) -> None:
    update_settings(project, **{name: getattr(settings, name) for name in SEAL_SETTINGS})
    if Story.objects.for_project(project).included().exists():
        enqueue_job("train", project)
