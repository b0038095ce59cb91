"""Enable and disable routing, and enqueue its jobs. A periodic task calls this, so it imports nothing heavy."""

from datetime import datetime

from django.db.models import Q
from django.utils import timezone

from newsjury.live.models import Routing, Saving
from newsjury.live.tasks.periodic import enqueue_once, run_for_projects
from newsjury.routing.selectors import get_group_capacities, is_routing_due
from newsjury_annotation.models import Project
from newsjury_annotation.services import quotas
from newsjury_ensemble.routing import Router


def enqueue_routing_jobs(now: datetime) -> None:
    """Enqueue a routing job for each project that needs one at `now`."""
    projects = Project.objects.filter(Q(stored_settings__route=True) | Q(routing__enabled=True))
    run_for_projects(projects, lambda project: is_routing_due(project, now) and enqueue_once("route", project, now))


def enable_routing(project: Project) -> None:
    """Offer the stories of `project` for the minimum number of votes, until the routing job has processed each."""
    Routing.objects.update_or_create(project=project, defaults={"enabled": True})
    remaining_counts = {str(row.group.pk): row.get_remaining() for row in get_group_capacities(project)}
    initial_counts = Router(project.settings.with_overrides(audit_share=0)).request("", 0, {}, remaining_counts).votes
    unrouted = project.groups.exclude(pk__in=remaining_counts).exclude(default_routing_cap=None)
    if unrouted_ids := list(unrouted.values_list("id", flat=True)):
        quotas.clear_routing_caps(project, unrouted_ids)
    quotas.set_default_routing_caps(project, {int(group): initial_counts.get(group, 0) for group in remaining_counts})


def disable_routing(project: Project) -> None:
    """Offer every story of `project` for its whole quota. Savings are kept, except those on open live stories."""
    quotas.clear_routing_caps(project, list(project.groups.values_list("id", flat=True)))
    Saving.objects.filter(group__project=project, story__decision_at__gt=timezone.now()).delete()
    Routing.objects.filter(project=project).update(enabled=False, version=[], sweep_cursor=None, routed_at=None)
