"""Helpers shared by views: audit logging, error messages, form binding and pagination."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django import forms
from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from newsjury_annotation.models import AuditLogEntry, Project
from newsjury_ensemble.exceptions import InputError


def log_action(request: HttpRequest, project: Project | None, text: str) -> None:
    """Add `text` to the audit log of `project`, attributed to the user of `request`."""
    AuditLogEntry.objects.create(project=project, actor=request.user.get_username(), text=text)


def report_success(request: HttpRequest, project: Project | None, text: str) -> None:
    """Show `text` as a success message, and add it to the audit log of `project`."""
    log_action(request, project, text)
    messages.success(request, text)


def redirect_with_success(request: HttpRequest, project: Project | None, text: str, *to: Any) -> HttpResponse:
    """Call `report_success`, and redirect to the route name and arguments `to`, by default to the same page."""
    report_success(request, project, text)
    return redirect(*to or [request.path])


def add_form_error(form: forms.BaseForm, error: InputError) -> None:
    """Add `error` to its field of `form`, or to the whole form if `form` has no such field."""
    form.add_error(*((error.field, error.detail) if error.field in form.fields else (None, str(error))))


@contextmanager
def handle_input_errors(request: HttpRequest, form: forms.BaseForm | None = None) -> Iterator[None]:
    """Catch an `InputError`, and show it on its field of `form`, or as a message if there is no form."""
    try:
        yield
    except InputError as error:
        if form is None:
            messages.error(request, str(error))
        else:
            add_form_error(form, error)


def get_post_data(request: HttpRequest, action: str | None = None) -> Mapping[str, Any] | None:
    """Return the POST data if the submit button named `action` has that value, or None for an unbound form."""
    return request.POST if request.method == "POST" and action in (None, request.POST.get("action")) else None


def get_page(request: HttpRequest, rows: Any, page_size: int = 50) -> "Page[Any]":
    """Return the page of `rows` that the `page` query parameter selects."""
    return Paginator(rows, page_size).get_page(request.GET.get("page"))
