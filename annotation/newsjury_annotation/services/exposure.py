"""Recording who has seen a story's votes or forecasts. Such a person's ruling on it is not blind."""

from collections.abc import Iterable

from django.db.models import Exists, Max, OuterRef, QuerySet

from newsjury_annotation.models import Exposure, Project, Story, Vote, Voter

TABLES_WITHOUT_VOTES = {"stories", "prices", "companies", "outcomes", "leaderboard", "people", "skips"}
"""Downloading any other table counts as seeing every story's votes."""


def record_story_exposure(voter_id: int, shown_ids: Iterable[int]) -> None:
    """Record that `voter_id` was shown the stories `shown_ids`. A story without votes reveals none."""
    is_recorded = Exists(Exposure.objects.filter(story=OuterRef("pk"), voter=voter_id))
    has_votes = Exists(Vote.objects.filter(story=OuterRef("pk")))
    story_ids = Story.objects.filter(has_votes, ~is_recorded, pk__in=shown_ids).values_list("pk", flat=True)
    Exposure.objects.bulk_create((Exposure(voter_id=voter_id, story_id=pk) for pk in story_ids), ignore_conflicts=True)


def record_table_exposure(voters: QuerySet[Voter]) -> None:
    """Record that `voters` have seen every vote that is stored now."""
    vote_id = Vote.objects.aggregate(latest=Max("id", default=0))["latest"]
    # Programs poll, so most calls must not take the write lock.
    if (outdated := voters.filter(last_exposed_vote_id__lt=vote_id)).exists():
        outdated.update(last_exposed_vote_id=vote_id)


def record_command_export(project: Project, table_name: str) -> None:
    """Attribute a command-line export of `table_name` to the superusers of `project`, since it has no user."""
    if table_name not in TABLES_WITHOUT_VOTES:
        record_table_exposure(project.voters.filter(member__user__is_superuser=True))
