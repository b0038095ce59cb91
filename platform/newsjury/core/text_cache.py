"""One text cache for each project, so that its stories' text can be deleted with it."""

import shutil
from contextlib import AbstractContextManager
from pathlib import Path

from django.conf import settings

from newsjury_annotation.models import Project
from newsjury_ensemble import cache


def _get_root_directory() -> Path:
    return Path(settings.HOME, "cache")


def get_cache_directory(project: Project) -> Path:
    """Return the directory of the text cache of `project` on this machine."""
    # A restore can give another project the same primary key.
    return _get_root_directory() / f"{project.pk}-{project.created_at:%Y%m%d%H%M%S%f}"


def use_project_cache(project: Project) -> AbstractContextManager[None]:
    """Cache texts in the directory of `project` during the block. Outside such a block, the site caches none."""
    return cache.use_store_directory(get_cache_directory(project))


def delete_orphaned_caches() -> None:
    """Delete this machine's caches of projects that no longer exist."""
    # Listed before the query, so that the cache of a project created meanwhile is kept.
    directories = set(_get_root_directory().glob("*-" + "[0-9]" * 20))
    for directory in directories - set(map(get_cache_directory, Project.objects.only("created_at"))):
        shutil.rmtree(directory, ignore_errors=True)
    cache.delete_legacy_stores()
