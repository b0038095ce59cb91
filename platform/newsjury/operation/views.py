"""The liveness and readiness endpoints, and the site admin's status page."""

import shutil

from django.conf import settings
from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache

from newsjury.jobs.models import Job, Schedule
from newsjury.jobs.queues import is_broker_available
from newsjury.jobs.registry import QUEUES
from newsjury.jobs.services import enqueue_job
from newsjury.jobs.workers import get_active_workers
from newsjury_annotation.models import Project
from newsjury_annotation.permissions import allow_anonymous, require_site_admin
from newsjury_annotation.views.responses import get_page, get_post_data, report_success

MIN_FREE_DISK_BYTES = 2**30


@allow_anonymous
@never_cache
def check_liveness(request: HttpRequest) -> HttpResponse:
    """Respond without using the database."""
    return HttpResponse("alive\n", content_type="text/plain")


@allow_anonymous
@never_cache
def check_readiness(request: HttpRequest) -> HttpResponse:
    """Respond if the database does. Voting needs neither the broker nor a worker."""
    Project.objects.exists()
    return HttpResponse("ready\n", content_type="text/plain")


def _retry_job(request: HttpRequest, pk: str) -> None:
    job = get_object_or_404(Job, pk=int(pk[:18]) if pk.isdecimal() else 0, state=Job.State.FAILED)
    enqueue_job(job.kind, job.project, **job.arguments)
    report_success(request, job.project, f"Asked for job {job.pk} ({job.title}) again.")


@require_site_admin
def show_status(request: HttpRequest) -> HttpResponse:
    """Show workers, queues, schedules and failed jobs, or retry a failed job."""
    if get_post_data(request):
        _retry_job(request, request.POST.get("retry", ""))
        return redirect("status")
    workers = list(get_active_workers().order_by("name"))
    jobs = list(Job.objects.filter(finished_at=None).select_related("project").order_by("id"))
    jobs_by_id = {job.pk: job for job in jobs}
    jobs_by_worker = {worker.name: jobs_by_id.get(worker.peer_job_id or 0) for worker in workers}
    jobs_by_worker |= {job.worker: job for job in jobs if job.state == Job.State.RUNNING}
    queues = [
        {
            "name": name,
            "workers": sum(name in worker.queues for worker in workers),
            "running": [job for job in jobs if job.queue == name and job.state == Job.State.RUNNING],
            "waiting": [job for job in jobs if job.queue == name and job.state == Job.State.QUEUED],
        }
        for name in QUEUES
    ]
    free_bytes = shutil.disk_usage(settings.HOME).free
    unserved_queues = [queue["name"] for queue in queues if not queue["workers"]]
    problems = [f"No worker serves the {name} queue, so its jobs wait." for name in unserved_queues]
    if all(worker.queues for worker in workers):
        problems.append("No scheduler runs, so schedules, feeds, live forecasts and retries wait.")
    if not is_broker_available():
        problems.append("The broker does not answer. Voting goes on, and jobs run when it is back.")
    if free_bytes < MIN_FREE_DISK_BYTES:
        problems.append("The data directory's disk has under 1 GB free.")
    context = {
        "problems": problems,
        "database": connection.display_name,
        "broker": "Redis" if settings.REDIS_URL else "embedded",
        "free_bytes": free_bytes,
        "now": timezone.now(),
        "workers": [(worker, jobs_by_worker[worker.name]) for worker in workers],
        "queues": queues,
        "schedules": Schedule.objects.select_related("project").order_by("next_run_at"),
        "page": get_page(request, Job.objects.filter(state=Job.State.FAILED).select_related("project"), 20),
    }
    return render(request, "operation/status.html", context)
