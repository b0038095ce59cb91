"""Starting and stopping a version's trials, runs and votes on arrival."""

from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from django.db import transaction
from django.db.models import Q

from newsjury.jobs.models import Job
from newsjury.jobs.services import cancel_job, enqueue_job, reclaim_dead_worker_jobs
from newsjury.live.tasks.periodic import enqueue_once, run_for_projects
from newsjury.llm.models import VoterVersion
from newsjury.llm.selectors.stories import get_claimable_stories
from newsjury.llm.selectors.versions import LIVE_KIND, RUN_KIND, build_voter, format_amount, get_jobs
from newsjury.llm.services.versions import validate_version
from newsjury_annotation.db import lock_row
from newsjury_annotation.models import Project
from newsjury_ensemble.exceptions import InputError

MAX_LIVE_JOBS = 4
"""For each version. Several run at once, so that a request that hangs does not hold up later stories."""
LIVE_FAILURE_DELAY = timedelta(minutes=1)


@transaction.atomic
def prepare_job(version: VoterVersion, kind: str, budget: float | None) -> str:
    """Check that `version` may start a job of `kind`, set its total `budget`, and return a sentence for the audit log.

    In a live project, a run also makes `version`, in place of the others of its name, vote on arrival.
    """
    lock_row(Project, version.project_id)
    host = build_voter(version).provider.host
    if job := get_jobs(version).filter(finished_at=None).first():
        raise InputError(f"{version} is busy with job {job.pk}. Wait for it, or cancel it.")
    version.budget = budget
    validate_version(version)
    version.save(update_fields=["budget"])
    if kind == RUN_KIND and version.project.live:
        version.project.llm_versions.filter(name=version.name).update(
            votes_on_arrival=Q(pk=version.pk), live_error="", live_failed_at=None
        )
    limit = "no budget" if budget is None else f"a total budget of {format_amount(budget)}"
    return f"Started a {'run' if kind == RUN_KIND else 'trial'} of {version} with {limit}. Stories go to {host}."


@transaction.atomic
def start_job(version: VoterVersion, kind: str, budget: float | None) -> tuple[Job, str]:
    """Call `prepare_job` with `version`, `kind` and `budget`, and return the enqueued job and the sentence."""
    summary = prepare_job(version, kind, budget)
    return enqueue_job(kind, version.project, version=version.pk), summary


def cancel_waiting_jobs(version: VoterVersion) -> None:
    """Cancel the trials and runs of `version` that no process is running, such as one whose process was killed."""
    reclaim_dead_worker_jobs()
    for job in get_jobs(version).filter(state=Job.State.QUEUED):
        cancel_job(job)


def stop_version(version: VoterVersion) -> str:
    """Cancel the jobs of `version`, end its votes on arrival, and return a sentence for the audit log."""
    VoterVersion.objects.filter(pk=version.pk).update(votes_on_arrival=False, live_error="", live_failed_at=None)
    for job in (get_jobs(version) | get_jobs(version, LIVE_KIND)).filter(finished_at=None):
        # The job may finish first.
        with suppress(InputError):
            cancel_job(job)
    return f"Stopped {version}. No further story is sent."


def stop_restored_versions() -> int:
    """Stop every active version and return their count. A backup lacks what was spent after it was written."""
    versions = [
        version
        for version in VoterVersion.objects.all()
        if version.votes_on_arrival or get_jobs(version).filter(finished_at=None).exists()
    ]
    for version in versions:
        stop_version(version)
    return len(versions)


def enqueue_live_jobs(now: datetime) -> None:
    """Enqueue a job for each version that votes on arrival and has open stories to answer at `now`."""
    versions = VoterVersion.objects.filter(votes_on_arrival=True, voter__excluded=False).select_related("project")
    for version in versions.exclude(live_failed_at__gt=now - LIVE_FAILURE_DELAY).defer("instructions"):
        run_for_projects([version.project], partial(_enqueue_live_job, version, now))


def _enqueue_live_job(version: VoterVersion, now: datetime, project: Project) -> None:
    if get_claimable_stories(version, now).exists():
        states = list(get_jobs(version, LIVE_KIND).filter(finished_at=None).values_list("state", flat=True))
        if len(states) < MAX_LIVE_JOBS and Job.State.QUEUED not in states:
            # Jobs with equal arguments never run at once, so each has its own.
            enqueue_once(LIVE_KIND, project, now, version=version.pk, enqueued_at=now.isoformat())
