"""Audit log entries for commands."""

from newsjury.management.terminal import print_message
from newsjury_annotation.models import AuditLogEntry, Project

ACTOR = "command line"


def log_command(project: Project | None, text: str) -> None:
    """Add `text` to the audit log of `project`, or of the site if `project` is None."""
    AuditLogEntry.objects.create(project=project, actor=ACTOR, text=text)


def log_and_print(project: Project | None, text: str) -> None:
    """Add `text` to the audit log of `project`, and print it to standard error."""
    log_command(project, text)
    print_message(text)
