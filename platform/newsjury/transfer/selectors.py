"""Queries about a project's uploaded files."""

from newsjury.transfer.models import ImportFile
from newsjury_annotation.models import Project


def get_pending_files(project: Project) -> list[ImportFile]:
    """Return the uploaded files of `project` that are not imported yet."""
    return list(project.import_files.filter(summary="").select_related("job"))


def lacks_stories(project: Project, files: list[ImportFile]) -> bool:
    """Return whether the previews of `files` show votes, but no file that holds their stories."""
    kinds = {kind for file in files for kind in (file.kind, *(file.preview or {}).get("counts", ()))}
    return "votes" in kinds and "stories" not in kinds and not project.live
