"""Prevent a project from having both prices and stories with an unknown time zone, in either import order."""

import pandas as pd

from newsjury_annotation.imports.staging import Staging
from newsjury_annotation.models import PriceBlock, Story
from newsjury_ensemble import tables
from newsjury_ensemble.tables.base import quote_value


def check_story_zones(staging: Staging, table: pd.DataFrame) -> None:
    """Require a time zone for the stories in `table` if the project has prices, or settings that imply them."""
    project, settings = staging.project, staging.context.settings
    # The decision time of a story that arrives live is no earlier than its arrival, whatever its zone.
    if "zoneless" not in table or (project.live and staging.arriving):
        return
    if settings.exchange or settings.horizons or PriceBlock.objects.for_project(project).exists():
        tables.require_story_zone(table)


def check_stored_zones(staging: Staging) -> None:
    """Raise `InputError` if a stored story's time is in UTC only by default."""
    project = staging.project
    if project.settings.has_timezone and project.settings.timezone == "UTC":
        return
    # Once there are prices, `check_story_zones` admits no such story, so frequent pushes need not scan the stories.
    if staging.arriving and PriceBlock.objects.for_project(project).exists():
        return
    stories = Story.objects.for_project(project).filter(zoneless=True, excluded=False)
    keys = set(stories.values_list("key", flat=True))
    # In a preview, the earlier files may add such stories, or give them their zone.
    for rows in staging.get_pending("stories"):
        keys = (keys - set(rows["id"])) | set(rows["id"][rows["zoneless"].astype(bool)])
    if keys:
        raise staging.context.create_error(
            f"the project has stories whose times had no time zone and were read as UTC ({len(keys):,}, such as "
            f"{quote_value(min(keys))}), and a wrong zone would start their returns before the news. If UTC is right, "
            f"set the project's time zone: newsjury project set {project.slug} --timezone UTC. Otherwise undo their "
            "import and import them with --timezone, or, if they have ids, import them with --timezone and --replace.",
            related=["timezone", "replace"],
        )
