"""Create and delete projects, with the side effects in other apps."""

from datetime import datetime, timedelta
from functools import partial
from itertools import chain, count, filterfalse
from typing import Any

from django.db import transaction
from django.utils.text import slugify

from newsjury.core.storage import delete_directory
from newsjury.routing.services import enable_routing
from newsjury_annotation.models import Project
from newsjury_annotation.services import projects
from newsjury_annotation.services.quotas import recompute_abandoned_quotas
from newsjury_ensemble.settings import JurySettings, ModelSettings, ProjectSettings, StudySettings

SETTINGS_GROUPS = (ProjectSettings, ModelSettings, JurySettings, StudySettings)
# The sealed period has its own page, which logs each change.
HIDDEN_SETTINGS = ("mode", "seal_from", "primary_target", "primary_voter", "unsealings", "route_keeps_votes")
# These name code or files on the server, which a project admin must not control.
SITE_ADMIN_SETTINGS = ("parser", "encoder", "affect_table", "classifiers", "zero_shot", "fine_tune")


def create_project(slug: str, name: str = "", **settings: Any) -> Project:
    """Create a project with `settings`, and enable its routing if they ask for it."""
    project = projects.create_project(slug, name, **settings)
    if project.settings.route:
        # Otherwise the first batches, leased before any worker has started, would fill whole quotas.
        transaction.on_commit(partial(enable_routing, project))
    return project


def create_named_project(name: str, slug: str = "", **settings: Any) -> Project:
    """Create a project from a form. An empty `slug` derives from `name`, and unset labels from the first files."""
    stem, used_slugs = slugify(name)[:45] or "project", set(Project.objects.values_list("slug", flat=True))
    candidates = chain([stem], (f"{stem}-{suffix}" for suffix in count(2)))
    project = create_project(slug or next(filterfalse(used_slugs.__contains__, candidates)), name, **settings)
    project.labels_from_files = "labels" not in settings and "positive" not in settings
    project.save(update_fields=["labels_from_files"])
    return project


def delete_project(project: Project, confirmation: str) -> str:
    """Delete the rows, files and text cache of `project`, and return a sentence for the audit log."""
    from newsjury.core.text_cache import delete_orphaned_caches

    storage_prefix = f"projects/{project.pk}"
    projects.delete_project(project, confirmation)
    delete_directory(storage_prefix)
    delete_orphaned_caches()
    return f"Deleted the project {project.slug}."


def recompute_stale_quotas(now: datetime) -> None:
    """Complete the quota recomputations that a killed process left unfinished."""
    recompute_abandoned_quotas(now - timedelta(minutes=2))
