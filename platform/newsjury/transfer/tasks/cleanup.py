"""Delete expired uploaded files, and the hidden rows of killed imports."""

from datetime import datetime, timedelta

from django.db.models import Max
from django.utils import timezone

from newsjury.jobs.attempt import Attempt
from newsjury.jobs.models import Job
from newsjury.jobs.services import enqueue_job
from newsjury.transfer.models import ImportFile
from newsjury_annotation.models import Project, Upload

FILE_RETENTION_PERIOD = timedelta(days=7)
# Long enough for the retry of a job that lost its worker, which cleans up by itself.
STALE_IMPORT_AGE = timedelta(minutes=5)


def enqueue_cleanup_jobs(now: datetime) -> None:
    """Enqueue a cleanup job for each project that has stale imports or expired files at `now`."""
    stale_uploads = Upload.objects.filter(done=False, touched_at__lt=now - STALE_IMPORT_AGE)
    expired_files = ImportFile.objects.filter(created_at__lt=now - FILE_RETENTION_PERIOD)
    recent_jobs = Job.objects.filter(kind="tidy", created_at__gt=now - STALE_IMPORT_AGE)
    for project_id in {pk for rows in (stale_uploads, expired_files) for pk in rows.values_list("project", flat=True)}:
        if not recent_jobs.filter(project=project_id).exists():
            enqueue_job("tidy", Project.objects.get(pk=project_id))


def clean_up_imports(attempt: Attempt) -> str:
    """Delete the project's dead imports and expired files."""
    from newsjury_annotation.services.import_locks import delete_dead_imports

    # After a system suspend every running import looks dead, so delete only those that were stale at the previous run.
    if previous_run_at := attempt.project.jobs.filter(kind="tidy").aggregate(last=Max("finished_at"))["last"]:
        delete_dead_imports(attempt.project.uploads.filter(touched_at__lt=previous_run_at - STALE_IMPORT_AGE))
    for file in attempt.project.import_files.filter(created_at__lt=timezone.now() - FILE_RETENTION_PERIOD):
        file.delete_with_files()
    return "Removed old uploads and what unfinished imports had left."
