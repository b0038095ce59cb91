"""One attempt at a job: its lease, its progress and the transaction that publishes its results."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from newsjury.core.periodic import run_periodically
from newsjury.jobs.models import Job
from newsjury_ensemble.progress import Progress


class AttemptSupersededError(Exception):
    """The job was cancelled or reassigned, so this attempt must stop."""


class Attempt:
    """One execution of `job`, which is passed to the job's function. `on_progress` receives its progress."""

    def __init__(self, job: Job, on_progress: Progress) -> None:
        self.job, self.project = job, job.project
        self._on_progress, self._fraction, self._step, self._is_superseded = on_progress, 0.0, "", False
        self._is_published = False

    @property
    def job_row(self) -> QuerySet[Job]:
        """A queryset of the job's row, which is empty once this attempt is no longer the running one."""
        return Job.objects.filter(pk=self.job.pk, state=Job.State.RUNNING, attempts=self.job.attempts)

    def report_progress(self, fraction: float, step: str) -> None:
        """Record that `fraction` of the job is done and `step` is running. Raises if the attempt is superseded."""
        if self._is_superseded and not self._is_published:
            raise AttemptSupersededError
        self._fraction, self._step = max(self._fraction, min(fraction, 1)), step
        self._on_progress(self._fraction, step)

    def _renew_lease(self) -> None:
        step = self._step.replace("\0", "")
        changes = {"touched_at": timezone.now(), "lease_expired_at": None, "progress": self._fraction, "step": step}
        self._is_superseded = not self.job_row.update(**changes) or self.job_row.filter(cancel_requested=True).exists()

    def hold_lease(self) -> AbstractContextManager[None]:
        """Renew the lease and store the progress every second during the block."""
        return run_periodically(self._renew_lease, interval_seconds=1)

    @contextmanager
    def publish_results(self, summary: str) -> Iterator[None]:
        """Run the block in the transaction that finishes the job with `summary`, so that results are published once."""
        with transaction.atomic():
            changes = {"state": Job.State.DONE, "progress": 1, "error": "", "finished_at": timezone.now()}
            if not self.job_row.filter(cancel_requested=False).update(summary=summary, **changes):
                raise AttemptSupersededError
            self._is_published = True
            yield
