"""The capacity of each routed group, whether routing has work, and what it has saved."""

from collections import Counter
from collections.abc import Set
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from django.db.models import Count, F, IntegerField, OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce, Greatest
from django.utils import timezone

from newsjury.forecasting.selectors.trainings import get_current_training
from newsjury.live.models import Forecast, Routing, Saving
from newsjury.live.selectors import targets
from newsjury.live.selectors.changes import get_max_id, get_open_stories
from newsjury.live.selectors.labels import translate_label
from newsjury.live.selectors.outcomes import get_visible_outcomes
from newsjury_annotation.models import Batch, Group, Project, Story, Vote
from newsjury_annotation.selectors import assignment
from newsjury_annotation.selectors.sealing import is_story_sealed
from newsjury_annotation.services import batches
from newsjury_annotation.services.members import PROGRAMS_GROUP
from newsjury_ensemble.routing import Audit, Savings
from newsjury_ensemble.settings import JurySettings

COMMIT_MARGIN = timedelta(seconds=3)
"""An answer may be committed this long after its timestamp."""
REVISIT_INTERVAL = timedelta(seconds=10)
"""How often open live stories are routed again when no vote arrives."""
MAX_AUDITS = 2000
"""Only the latest audits are used, since they describe the current jury best."""


@dataclass(frozen=True)
class GroupCapacity:
    """A group, and the voters in it from whom votes can still be requested."""

    group: Group
    voter_ids: set[int]
    is_recruiting: bool
    """The group has an invitation that people can still accept."""
    is_assumed: bool = False
    """No group has anyone to ask, so each is assumed to fill its quota."""

    def get_remaining(self, cast_count: int = 0, answered_ids: Set[int] = frozenset()) -> int:
        """Return how many more votes the group can give, so that one that cannot fill its quota blocks no story."""
        remaining_count = max(0, self.group.quota - cast_count)
        return remaining_count if self.is_recruiting else min(remaining_count, len(self.voter_ids - answered_ids))


def get_group_capacities(project: Project) -> list[GroupCapacity]:
    """Return the routed groups in order: paid programs, then by creation (by default crowd, trained, expert)."""
    capacities, groups = [], project.groups.filter(offered=True).exclude(name=PROGRAMS_GROUP, pay=0)
    for group in sorted(groups, key=lambda group: group.name != PROGRAMS_GROUP):
        eligible = group.members.filter(paused=False, voter__excluded=False).exclude(passed_test=False)
        is_recruiting = group.invitations.filter(revoked=False, expires_at__gt=timezone.now()).exists()
        is_funded = bool(batches.limit_to_budget(group, 1))
        voter_ids = set(eligible.values_list("voter", flat=True) if is_funded else ())
        capacities.append(GroupCapacity(group, voter_ids, is_recruiting and is_funded))
    if any(capacity.get_remaining() for capacity in capacities):
        return capacities
    return [GroupCapacity(capacity.group, set(), is_recruiting=True, is_assumed=True) for capacity in capacities]


def get_routing_version(project: Project) -> list[Any]:
    """Return a value that changes with whatever can alter the needs of stories that have no new answer."""
    training, settings = get_current_training(project), project.settings
    rows = get_group_capacities(project)
    groups = [[row.group.pk, row.group.quota, row.group.default_routing_cap, row.get_remaining()] for row in rows]
    return [
        training and training.pk,
        {name: getattr(settings, name) for name in JurySettings.model_fields},
        groups,
        [get_max_id(project.uploads.filter(kind=kind, done=True)) for kind in ("stories", "votes") if not project.live],
        sorted(project.voters.filter(excluded=True).values_list("id", flat=True)),
        list(project.guidelines.filter(is_pilot=True).values_list("id", flat=True)),
        project.sampled,
        assignment.requires_time_order(project),
        get_max_id(Vote.objects.filter(project=project)) if project.live else 0,
        _get_model_versions(project),
    ]


def _get_model_versions(project: Project) -> list[list[Any]]:
    """Return each language model's id, cutoff and latest vote id. Its votes come from neither batches nor uploads."""
    models = project.voters.exclude(knowledge_cutoff="").order_by("id").values_list("id", "knowledge_cutoff")
    return [[pk, cutoff, get_max_id(Vote.objects.filter(voter=pk))] for pk, cutoff in models]


def get_active_batches(project: Project, since: datetime | None) -> QuerySet[Batch]:
    """Return the batches of `project` in which a story was answered or undone after `since`."""
    return Batch.objects.filter(group__project=project, active_at__gte=(since or project.created_at) - COMMIT_MARGIN)


def is_routing_due(project: Project, now: datetime) -> bool:
    """Return whether the routing job of `project` has work at `now`."""
    state = Routing.objects.filter(project=project, enabled=True).defer("audits", "plan").first()
    if state is None or state.routed_at is None or not project.settings.route or state.sweep_cursor is not None:
        return True
    if state.version != get_routing_version(project):
        return True
    if project.live:
        open_stories = get_open_stories(project, now)
        unrouted = open_stories.filter(quotas__routing_cap=None, quotas__group__default_routing_cap__isnull=False)
        return unrouted.exists() or (state.routed_at < now - REVISIT_INTERVAL and open_stories.exists())
    return bool(get_active_batches(project, state.routed_at).exists())


def get_savings(project: Project) -> Savings:
    """Return the votes that routing has saved in `project`, and its audits."""
    votes = Vote.objects.counted().filter(batch__in=Batch.objects.filter(group__project=project), batch__isnull=False)
    cast_counts = dict(votes.values_list("group__name").annotate(Count("id")))
    saved_counts = _count_saved_votes(project)
    names = project.groups.filter(Q(offered=True) | Q(name__in=list(saved_counts))).values_list("name", flat=True)
    full_counts = {name: cast_counts.get(name, 0) + saved_counts.get(name, 0) for name in names}
    audits = _get_live_audits(project) if project.live else _get_replay_audits(project)
    return Savings({name: cast_counts.get(name, 0) for name in full_counts}, full_counts, audits)


def _count_saved_votes(project: Project) -> dict[str, int]:
    """Return the number of saved votes by group name."""
    rows = Saving.objects.filter(group__project=project, story__excluded=False, story__label_request=None)
    saved_count: Combinable = F("votes")
    if project.live:
        # The jury may yet request more votes on a story that is still open.
        rows = rows.exclude(story__closed_story=None)
    elif not project.settings.route:
        # No job updates `votes` while routing is off, and the stories are offered for their whole quotas.
        cast = Vote.objects.counted().filter(story=OuterRef("story"), group=OuterRef("group"))
        cast_count = Coalesce(Subquery(cast.values("story").annotate(count=Count("id")).values("count")), 0)
        saved_count = Greatest(F("baseline_count") - cast_count, 0, output_field=IntegerField())
    return dict(rows.values_list("group__name").annotate(saved_count=Sum(saved_count)))


def _get_live_audits(project: Project) -> list[Audit]:
    target = targets.get_current_targets(project)[0]
    rows = Forecast.objects.filter(closed_story__project=project, closed_story__out_of_order=False, target=target)
    rows = rows.exclude(early_label="").select_related("closed_story").defer("contributions").order_by("-id")
    translate = partial(translate_label, project, target)
    labels = {row.closed_story.story_id: (row.early_label, row.jury.label) for row in rows[:MAX_AUDITS]}
    resolutions = get_visible_outcomes(project, list(labels)).values()
    outcomes = {row.story_id: row.label for row in resolutions if row.target == target}
    return [Audit(translate(early), translate(full), outcomes.get(pk)) for pk, (early, full) in labels.items()]


def _get_replay_audits(project: Project) -> list[Audit]:
    """Return the latest training's audits, which knew only earlier outcomes. Unfinished stories are omitted."""
    stored = Routing.objects.filter(project=project).values_list("audits", flat=True).first() or []
    audits = [Audit(**audit) for audit in stored[-MAX_AUDITS:]]
    stories = Story.objects.filter(project=project, key__in=[audit.story for audit in audits]).prefetch_related("votes")
    capacities, finished_keys = get_group_capacities(project), set()
    for story in stories.defer("headline", "text"):
        story.project, votes = project, story.votes.all()
        voter_ids, cast_counts = {vote.voter_id for vote in votes}, Counter(vote.group_id for vote in votes)
        remaining_counts = (row.get_remaining(cast_counts[row.group.pk], voter_ids) for row in capacities)
        if not is_story_sealed(story) and not any(remaining_counts):
            finished_keys.add(story.key)
    return [audit for audit in audits if audit.story in finished_keys]
