"""The retraining page, and each job's page."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import url_has_allowed_host_and_scheme

from newsjury.jobs.forms import ScheduleForm
from newsjury.jobs.models import Schedule
from newsjury.jobs.scheduler import set_schedule
from newsjury.jobs.selectors import get_status
from newsjury.jobs.services import cancel_job, enqueue_job
from newsjury_annotation.models import Member, Role
from newsjury_annotation.permissions import require_role
from newsjury_annotation.views.responses import get_page, get_post_data, handle_input_errors, report_success
from newsjury_ensemble.durations import format_duration


@require_role(Role.ADMIN)
def manage_retraining(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the project's schedule and jobs, set the schedule, or enqueue a training."""
    project = member.project
    if get_post_data(request, "retrain"):
        report_success(request, project, "Asked for a retraining.")
        return redirect("job", project.slug, enqueue_job("train", project).pk)
    schedule = Schedule.objects.filter(project=project).first()
    initial = {"zone": schedule.timezone if schedule else project.settings.timezone}
    if schedule and schedule.interval:
        initial["every"] = format_duration(schedule.interval)
    elif schedule:
        initial["at"] = f"{schedule.time_of_day:%H:%M}"
    form = ScheduleForm(get_post_data(request, "schedule"), initial=initial)
    if form.is_valid():
        with handle_input_errors(request, form):
            report_success(request, project, set_schedule(project, **form.cleaned_data))
            return redirect(request.path)
    context = {"form": form, "schedule": schedule, "page": get_page(request, project.jobs.all(), 20)}
    return render(request, "jobs/retraining.html", context)


@require_role(Role.ANALYST)
def show_job(request: HttpRequest, member: Member, pk: int) -> HttpResponse:
    """Show the job `pk`, or with `?status` return its status as JSON."""
    job = get_object_or_404(member.project.jobs, pk=pk)
    if "status" in request.GET:
        return JsonResponse(get_status(job))
    return render(request, "jobs/job.html", {"job": job})


@require_role(Role.ADMIN)
def post_cancellation(request: HttpRequest, member: Member, pk: int) -> HttpResponse:
    """Cancel the job `pk`, and redirect to `next` or to the job's page."""
    job = get_object_or_404(member.project.jobs, pk=pk)
    if request.method == "POST":
        with handle_input_errors(request):
            if summary := cancel_job(job):
                report_success(request, member.project, summary)
    next_url = request.POST.get("next", "")
    if next_url.startswith("/") and url_has_allowed_host_and_scheme(next_url, None):
        return redirect(next_url)
    return redirect("job", member.project.slug, pk)
