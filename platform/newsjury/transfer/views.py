"""The pages that import and export tables, list and undo imports, and change labels."""

from collections.abc import Iterator
from itertools import groupby

from django.contrib import messages
from django.core.files.storage import default_storage
from django.db.models import Count
from django.http import FileResponse, Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render

from newsjury.forecasting.selectors.trainings import get_current_training
from newsjury.jobs.models import Job
from newsjury.transfer import services
from newsjury.transfer.exports import ADMIN_ONLY_TABLES, TABLE_DESCRIPTIONS, export_table
from newsjury.transfer.forms import FirstFilesForm, ImportFileForm
from newsjury.transfer.selectors import get_pending_files, lacks_stories
from newsjury_annotation.models import ArchivedVote, Member, Project, Role, Story, Vote
from newsjury_annotation.permissions import require_role
from newsjury_annotation.selectors.imports import ImportRecord, get_import, get_import_numbers, get_imports
from newsjury_annotation.services.projects import uses_labels
from newsjury_annotation.views.responses import get_page, get_post_data, handle_input_errors, log_action, report_success
from newsjury_ensemble.exceptions import InputError

_LABEL_FIELDS = {"rename": ("label", "name"), "add": ("name",), "merge": ("label", "into")}
"""The form fields that hold each action's arguments."""


def _submit_file_forms(request: HttpRequest, project: Project, forms: list[ImportFileForm]) -> HttpResponse:
    for form in forms:
        form.save(project)
    files, retrain = [form.file for form in forms], "retrain" in request.POST
    if request.POST.get("action") != "import":
        services.enqueue_preview(project)
        return redirect(request.path)
    services.enqueue_page_job("import", project, files, retrain=retrain)
    log_action(request, project, f"Asked to import {', '.join(file.name for file in files)}.")
    return redirect(request.path + "?onward" * retrain)


@require_role(Role.ADMIN)
def manage_imports(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the import page, and process its actions: upload, remove, preview and import."""
    project, data = member.project, get_post_data(request) or {}
    jobs = project.jobs.filter(kind__in=[*services.IMPORT_JOB_KINDS, "train"])
    # Jobs are read before files, so that a job that ends in between makes the page reload.
    running = list(jobs.filter(finished_at=None).order_by("id"))
    files = get_pending_files(project)
    if data.get("action") == "upload":
        with handle_input_errors(request):
            services.receive_files(project, services.validate_uploads(request.FILES.getlist("files"), len(files)))
        return redirect(request.path)
    if "remove" in data:
        for file in files:
            if str(file.pk) == data["remove"]:
                file.delete_with_files()
                if len(files) > 1:
                    services.enqueue_preview(project)
        return redirect(request.path)

    idle_files = [file for file in files if file.job not in running]
    # A file that was uploaded after the page was rendered gets an unbound form.
    forms = [ImportFileForm(data if f"file{file.pk}-table" in data else None, file) for file in idle_files]
    project_form = None
    if forms and not Story.objects.for_project(project).exclude(upload=None).exists() and not uses_labels(project):
        project.refresh_from_db()
        project_form = FirstFilesForm(data if "project-name" in data else None, project)
    bound_forms = [form for form in forms if form.is_bound]
    if bound_forms and not [form for form in [*bound_forms, project_form] if form and form.errors]:
        with handle_input_errors(request, project_form):
            if project_form and project_form.is_bound:
                project_form.save(project)
            return _submit_file_forms(request, project, bound_forms)

    latest_job = jobs.first()
    training_job = latest_job if latest_job and latest_job.kind == "train" and not (running or files) else None
    imported = list(project.import_files.exclude(summary="").order_by("-id")[:10])
    latest_files = [file for file in imported if file.job_id == imported[0].job_id]
    # With rejected rows, stay on this page so that the user sees them.
    has_rejections = any(file.rejected for file in latest_files)
    if "onward" in request.GET and training_job and training_job.state == Job.State.DONE and not has_rejections:
        messages.success(request, "\n".join(f"{file.name}: {file.summary}" for file in reversed(latest_files)))
        return redirect("leaderboard", project.slug)
    context = {
        "forms": forms,
        "project_form": project_form,
        "lacks_stories": project_form and lacks_stories(project, files),
        "running": running,
        "busy_files": [file for file in files if file not in idle_files],
        "imported": imported,
        "training_job": training_job,
    }
    return render(request, "transfer/import.html", context)


@require_role(Role.ADMIN)
def download_rejections(request: HttpRequest, member: Member, pk: int) -> HttpResponseBase:
    """Return the CSV file with the reason for each rejected row of the file `pk`."""
    file = get_object_or_404(member.project.import_files, pk=pk)
    if not default_storage.exists(file.rejected_path):
        raise Http404
    return FileResponse(default_storage.open(file.rejected_path), as_attachment=True, filename="rejected.csv")


def _build_download(content: Iterator[bytes], name: str, format: str) -> StreamingHttpResponse:
    from newsjury_ensemble.tables import FORMATS

    headers = {"Content-Disposition": f'attachment; filename="{name}.{format}"'}
    return StreamingHttpResponse(content, FORMATS[format].media_type, headers=headers)


def _get_allowed_tables(member: Member) -> list[str]:
    return [name for name in TABLE_DESCRIPTIONS if name not in ADMIN_ONLY_TABLES or member.has_role(Role.ADMIN)]


@require_role(Role.ANALYST)
def list_exports(request: HttpRequest, member: Member) -> HttpResponse:
    """List the tables that the member may download."""
    from newsjury_ensemble.tables import FORMATS

    rows = [(name, *TABLE_DESCRIPTIONS[name]) for name in _get_allowed_tables(member)]
    sections = [(title, list(section_rows)) for title, section_rows in groupby(rows, key=lambda row: row[1])]
    context = {"sections": sections, "formats": list(FORMATS), "training": get_current_training(member.project)}
    return render(request, "transfer/export.html", context)


@require_role(Role.ANALYST)
def download_table(request: HttpRequest, member: Member, name: str, format: str) -> HttpResponseBase:
    """Stream the table `name` in `format`."""
    from newsjury_ensemble.tables import FORMATS

    if name not in _get_allowed_tables(member) or format not in FORMATS:
        raise Http404
    with handle_input_errors(request):
        return _build_download(export_table(member.project, name, format), f"{member.project.slug}-{name}", format)
    return redirect("export", member.project.slug)


def _get_import_or_404(project: Project, number: int) -> ImportRecord:
    try:
        return get_import(project, number)
    except InputError:
        raise Http404 from None


@require_role(Role.ADMIN)
def list_imports(request: HttpRequest, member: Member) -> HttpResponse:
    """List the finished imports, newest first."""
    project = member.project
    # Jobs are read first, so that one that ends in between makes the page reload.
    running = list(project.jobs.filter(kind="import-undo", finished_at=None))
    page = get_page(request, get_import_numbers(project, feeds="feeds" in request.GET))
    removed = ArchivedVote.objects.filter(reason=ArchivedVote.Reason.UNDONE)
    rows = [
        (record, record.undone_at and removed.filter(upload__in=record.uploads).exists())
        for record in get_imports(project, page)
    ]
    context = {
        "page": page,
        "rows": rows,
        "running": running,
        "last_undo": None if running else project.jobs.filter(kind="import-undo").first(),
        "has_feed_imports": project.uploads.filter(from_feed=True).exists(),
    }
    return render(request, "transfer/history.html", context)


@require_role(Role.ADMIN)
def undo_import(request: HttpRequest, member: Member, number: int) -> HttpResponse:
    """Show what undoing the import `number` would change, or enqueue the undo."""
    from newsjury_annotation.services.undo import plan_undo

    project = member.project
    record = _get_import_or_404(project, number)
    with handle_input_errors(request):
        if request.method != "POST":
            return render(request, "transfer/undo.html", {"record": record, "plan": plan_undo(project, record)})
        services.enqueue_undo(project, number, request.user.get_username())
    return redirect("import-history", project.slug)


@require_role(Role.ADMIN)
def download_removed_votes(request: HttpRequest, member: Member, number: int) -> HttpResponseBase:
    """Stream the votes that undoing the import `number` archived, as CSV."""
    from newsjury_annotation.selectors.vote_history import iter_removed_votes
    from newsjury_ensemble.tables import write

    project = member.project
    content = write(iter_removed_votes(project, _get_import_or_404(project, number)))
    return _build_download(content, f"{project.slug}-import-{number}-votes", "csv")


@require_role(Role.ADMIN)
def edit_labels(request: HttpRequest, member: Member) -> HttpResponse:
    """Show the labels, and rename, add or merge one."""
    project = member.project
    if (action := request.POST.get("action", "")) in _LABEL_FIELDS:
        with handle_input_errors(request):
            names = [request.POST.get(name, "") for name in _LABEL_FIELDS[action]]
            report_success(request, project, services.change_labels(project, action, *names))
        return redirect(request.path)
    vote_counts = dict(Vote.objects.for_project(project).values_list("label").annotate(Count("id")))
    context = {"rows": [(label, vote_counts.get(label, 0)) for label in project.labels]}
    return render(request, "transfer/labels.html", context | {"positive": project.settings.positive_label})
