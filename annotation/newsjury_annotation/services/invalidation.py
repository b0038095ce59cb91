"""The last step of every action that changes which stored votes or stories count."""

from django.utils import timezone

from newsjury_annotation.models import Project
from newsjury_annotation.services.quotas import recompute_quotas


def mark_revised(project: Project) -> None:
    """Mark the results of `project` as stale after a change to existing rows. Call it holding no other lock."""
    project.revised_at = timezone.now()
    project.save(update_fields=["revised_at"])


def finish_revision(project: Project, *, affects_results: bool = True) -> None:
    """Mark the results of `project` as stale if `affects_results`, and recompute its invalidated quotas.

    Call it after the transaction that made the change and called `invalidate_quotas`, holding no row lock.
    """
    if affects_results:
        mark_revised(project)
    recompute_quotas(project)
