"""The keys that hide rows from the API's append-only lists. See `cursors`."""

from collections.abc import Collection

from django.db import connection
from django.db.models import Exists, Max, OuterRef, Q
from django.db.models.expressions import RawSQL

from newsjury.api.cursors import Keys
from newsjury_annotation.db import lock_row, write_transaction
from newsjury_annotation.models import Batch, Gold, Project, Story, Vote, Voter


def get_hidden_story_ids(project: Project) -> list[int]:
    """Return the primary keys of the excluded and gold stories of `project`."""
    excluded = Story.objects.filter(project=project, excluded=True).values_list("id", flat=True)
    # With a join, SQLite would read every story of the project.
    gold = Gold.objects.filter(Exists(Story.objects.filter(pk=OuterRef("story"), project=project)))
    return [*excluded, *gold.values_list("story", flat=True)]


def get_hidden_vote_keys(project: Project) -> Keys:
    """Return the stories, voters, guidelines and unfinished uploads of `project` that hide votes."""
    imports = project.uploads.filter(kind__in=["stories", "votes"], done=False).order_by("kind")
    return {
        "story": get_hidden_story_ids(project),
        "voter": list(project.voters.filter(excluded=True).values_list("id", flat=True)),
        "guideline": list(project.guidelines.filter(is_pilot=True).values_list("id", flat=True)),
        "upload": list(imports.values_list("id", flat=True)),
    }


def build_id_filter(field_name: str, ids: Collection[int]) -> Q:
    """Return an IN filter on `field_name`, with `ids` inlined because they can exceed the SQL parameter limit."""
    return Q(**{f"{field_name}__in": RawSQL(",".join(f"{pk:d}" for pk in ids), ())}) if ids else Q(pk__in=[])


def wait_for_pending_votes(project: Project) -> int:
    """Return a vote id such that every vote cast with a smaller one has been committed or rolled back.

    PostgreSQL assigns an id before the commit, so votes appear out of order. Each holds its voter's lock until then.
    """
    last_id: int = Vote.objects.aggregate(last=Max("id", default=0))["last"]
    if connection.features.has_select_for_update:
        voter_ids = set(Batch.objects.filter(group__project=project, finished_at=None).values_list("voter", flat=True))
        with write_transaction():
            idle = Voter.objects.filter(pk__in=voter_ids).select_for_update(no_key=True, skip_locked=True)
            voter_ids -= set(idle.values_list("id", flat=True))
        for voter_id in voter_ids:
            with write_transaction():
                lock_row(Voter, voter_id)
    return last_id
