"""Whether a stored estimate is current, what its labels cost, and which drawn stories were skipped."""

import hashlib
import json
import math
from typing import Any, Literal, NamedTuple

from django.db.models import Avg, Count, Exists, Max, OuterRef, QuerySet

from newsjury.estimates.models import Estimate, Sample
from newsjury.jobs.models import Job
from newsjury.routing.selectors import get_group_capacities
from newsjury_annotation.models import Batch, Lease, Outcome, Project, Story, Vote, Voter
from newsjury_annotation.services.members import PROGRAMS_GROUP

ResultState = Literal["current", "outdated", "pending"]
JOB_KINDS = ("estimate", "draw-wave")
TABLE_NAMES = ("shares", "differences", "regression")
_TIMED_VOTE_COUNT = 500


class WaveState(NamedTuple):
    """The number of waves in a project's sample, and whether the last is closed."""

    wave_count: int = 0
    is_closed: bool = False


class GroupCost(NamedTuple):
    """The votes that one group casts on a drawn story, and the pay for each."""

    name: str
    vote_count: int
    pay: float


def get_wave_state(project: Project) -> WaveState:
    """Return the state of the sample of `project`, without reading its table."""
    return WaveState(*Sample.objects.filter(project=project).values_list("wave_count", "is_wave_closed").first() or ())


def _compute_digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


def get_definition_version(estimate: Estimate) -> str:
    """Return a digest of the goal, the settings, the sample and the corrections. A result of another one is hidden."""
    project = estimate.project
    goal = estimate.label, estimate.margin, estimate.reference, estimate.regression
    return _compute_digest(goal, project.stored_settings, project.revised_at, get_wave_state(project))


def get_data_version(project: Project) -> str:
    """Return a digest that changes when stories, votes or outcomes arrive in `project`, or an answer is undone."""
    return _compute_digest(
        Vote.objects.filter(project=project).aggregate(Max("id")),
        Outcome.objects.filter(project=project).aggregate(Max("id"), Count("id")),
        Batch.objects.filter(group__project=project).aggregate(Max("active_at")),
        project.uploads.filter(done=True).aggregate(Max("id"), Count("id")),
        project.closed_stories.aggregate(Max("number")),
    )


def get_result_state(estimate: Estimate) -> ResultState:
    """Return `outdated` if data has arrived since the result of `estimate`, and `pending` if it must not be shown."""
    if estimate.result is None or estimate.definition_version != get_definition_version(estimate):
        return "pending"
    return "current" if estimate.data_version == get_data_version(estimate.project) else "outdated"


def get_latest_job(estimate: Estimate) -> Job | None:
    """Return an unfinished job that draws a wave or computes `estimate`, else the newest finished one."""
    jobs = estimate.project.jobs.filter(kind__in=JOB_KINDS)
    return jobs.filter(kind="draw-wave", finished_at=None).first() or jobs.filter(arguments__pk=estimate.pk).first()


def get_grouping_columns(project: Project) -> list[str] | None:
    """Return the story columns that the newest result of `project` found, or None before the first."""
    newest = project.estimates.exclude(computed_at=None).order_by("-computed_at")
    return newest.values_list("result__columns", flat=True).first()


def get_group_costs(project: Project) -> list[GroupCost]:
    """Return the groups of `project` that can label a drawn story. Until one has people, all count in full."""
    capacities = (row for row in get_group_capacities(project) if row.group.name != PROGRAMS_GROUP)
    costs = (GroupCost(row.group.name, row.get_remaining(), float(row.group.pay)) for row in capacities)
    return [cost for cost in costs if cost.vote_count]


def compute_cost(project: Project, story_count: int) -> dict[str, Any]:
    """Return the `vote_count`, `pay` and `hours` that labelling `story_count` stories takes, and the `groups` asked.

    `hours` is None until a person has cast a timed vote.
    """
    groups = get_group_costs(project)
    vote_count = story_count * sum(group.vote_count for group in groups)
    votes = Vote.objects.filter(batch__group__project=project, voter__kind=Voter.Kind.PERSON).order_by("-id")
    seconds = votes[:_TIMED_VOTE_COUNT].aggregate(mean=Avg("seconds"))["mean"]
    return {
        "story_count": story_count,
        "vote_count": vote_count,
        "pay": round(story_count * sum(group.vote_count * group.pay for group in groups), 4),
        "hours": None if seconds is None else vote_count * seconds / 3600,
        "groups": [group._asdict() for group in groups],
    }


def get_skipped_keys(project: Project) -> set[str]:
    """Return the keys of the requested stories of `project` that an annotator skipped."""
    is_skipped = Exists(Lease.objects.filter(story=OuterRef("story"), state=Lease.State.SKIPPED))
    return set(project.label_requests.filter(is_skipped).values_list("story__key", flat=True))


def get_population(project: Project) -> QuerySet[Story]:
    """Return the stories that the estimates of `project` describe. A live story joins when its voting closes."""
    stories = Story.objects.for_project(project).included()
    return stories.exclude(decision_at__isnull=False, closed_story=None) if project.live else stories


def get_rows(result: dict[str, Any], name: str) -> list[dict[str, Any]]:
    """Return the table `name` of `result` with one dict per row. It is empty if `result` has no such table."""
    table = result.get(name, {"data": []})
    return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]


def get_due_wave_size(result: dict[str, Any]) -> int:
    """Return the size of the wave that `result` needs now, or 0."""
    if result["plan"]["status"] != "stop":
        return int(result["plan"]["wave_size"])
    # Stories that were added after the last wave need the chance that the others had on average.
    return math.ceil(float(result["unsampled_count"] * result["sampled_count"] / result["story_count"]))


def compute_remaining_cost(project: Project, result: dict[str, Any]) -> dict[str, Any]:
    """Return `compute_cost` for the labels that the plan in `result` still needs."""
    return compute_cost(project, max(0, result["plan"]["required_count"] - result["labelled_count"]))
