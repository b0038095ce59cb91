"""The jobs of routing: requesting the votes that each story needs, and planning mixes of votes."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import datetime
from functools import partial
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils import timezone

from newsjury.forecasting.selectors import replay_votes
from newsjury.jobs.attempt import Attempt
from newsjury.live.models import ModelVotes, Routing, Saving, VoteRecord
from newsjury.live.selectors import targets
from newsjury.live.selectors.changes import get_open_stories
from newsjury.live.selectors.labels import get_counted_votes, translate_forecasts
from newsjury.live.state import load_live_state
from newsjury.routing import programs, selectors, services
from newsjury.routing.selectors import GroupCapacity
from newsjury_annotation.db import write_transaction, yield_to_writers
from newsjury_annotation.models import Lease, Project, Story
from newsjury_annotation.selectors import assignment
from newsjury_annotation.selectors.evidence import load_evidence
from newsjury_annotation.services import quotas
from newsjury_annotation.services.members import PROGRAMS_GROUP
from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.routing import Request, Router
from newsjury_ensemble.routing.planner import plan, simulate_routing
from newsjury_ensemble.scoring.seal import mask_sealed_evidence
from newsjury_ensemble.settings.project import MAX_LABELS
from newsjury_ensemble.stopping import draw_uniform
from newsjury_ensemble.targets import sort_targets

CHUNK_SIZE = 500
SWEEP_SECONDS = 3
"""After this long, a sweep over all stories continues in the next job, so that other jobs on the queue can run."""
PRIORITY_SCALE = 1_000_000


class Assessment(NamedTuple):
    """The jury's view of one story."""

    confidence: float
    """What the router compares with `route_confidence`."""
    top_probability: float
    unchecked_ids: set[int]
    """The ids of the story's programs whose pilot is not complete."""


def route_stories(attempt: Attempt) -> str:
    """Set how many more votes each story needs, from which group, and its priority."""
    project, now = attempt.project, timezone.now()
    project.refresh_from_db()
    if not project.settings.route:
        services.disable_routing(project)
        return "Routing is off, and every story is offered for its whole quota."
    services.enable_routing(project)
    state = Routing.objects.defer("audits", "plan").get(project=project)
    version = selectors.get_routing_version(project)
    stories, sweep_cursor, count = Story.objects.for_project(project).included(), state.sweep_cursor, 0
    if project.live:
        story_ids = list(get_open_stories(project, now).order_by("decision_at").values_list("id", flat=True))
    else:
        stories = stories.filter(sampled=True) if project.sampled else stories
        leases = Lease.objects.filter(batch__in=selectors.get_active_batches(project, state.routed_at or now))
        story_ids = sorted(set(leases.values_list("story", flat=True)))
        sweep_cursor = 0 if version != state.version else sweep_cursor
    for start in range(0, len(story_ids), CHUNK_SIZE):
        count += len(_route_chunk(project, stories.filter(pk__in=story_ids[start : start + CHUNK_SIZE]), now))
    deadline = time.monotonic() + SWEEP_SECONDS
    while sweep_cursor is not None and time.monotonic() < deadline:
        routed = _route_chunk(project, stories.filter(pk__gt=sweep_cursor).order_by("id")[:CHUNK_SIZE], now)
        count, sweep_cursor = count + len(routed), routed[-1].pk if len(routed) == CHUNK_SIZE else None
    summary = f"Looked at {count:,} stories."
    with attempt.publish_results(summary):
        Routing.objects.filter(pk=state.pk).update(version=version, sweep_cursor=sweep_cursor, routed_at=now)
    return summary


def _route_chunk(project: Project, rows: QuerySet[Story], now: datetime) -> list[Story]:
    stories = list(rows.only("key", "position", "received_at", "decision_at"))
    if not stories:
        return stories
    votes = get_counted_votes(project, [story.pk for story in stories])
    capacities = selectors.get_group_capacities(project)
    assessments, router = _assess_stories(project, stories, votes, now), Router(project.settings)
    model_ids = programs.get_expected_model_ids(project)
    keeps_time_order = project.live or assignment.requires_time_order(project)
    skipped, skips = defaultdict(set), Lease.objects.filter(story__in=stories, state=Lease.State.SKIPPED)
    for pk, voter_id in skips.values_list("story", "voter"):
        skipped[pk].add(voter_id)
    routing_caps: dict[int, dict[int, tuple[int, int]]] = defaultdict(dict)
    savings, stored_savings = [], defaultdict[int, dict[int, Saving]](dict)
    for saving in Saving.objects.filter(story__in=stories, provisional=False):
        stored_savings[saving.story_id][saving.group_id] = saving
    for story in stories:
        cast_counts, assessment = Counter(vote.group for vote in votes[story.pk]), assessments[story.pk]
        answered_ids = skipped[story.pk] | {vote.voter_id for vote in votes[story.pk]}
        max_counts = {}
        for capacity in capacities:
            cast_count = cast_counts[capacity.group.name]
            max_counts[capacity.group.name] = cast_count + capacity.get_remaining(cast_count, answered_ids)
        request = partial(router.request, story.key, assessment.confidence, cast_counts)
        # Once half of a live story's time has passed, no group waits for the previous one, whose members may be away.
        is_urgent = story.decision_at and story.received_at and story.decision_at - now < now - story.received_at
        quota_sets = [{name: count} for name, count in max_counts.items()] if is_urgent else [max_counts]
        requested_counts = {name: count for limits in quota_sets for name, count in request(limits).votes.items()}
        if is_waiting := bool(model_ids - answered_ids) and programs.can_wait_for_models(story, now):
            requested_counts = {name: count for name, count in requested_counts.items() if name == PROGRAMS_GROUP}
        awaits_models = bool(model_ids) and model_ids.isdisjoint(answered_ids)
        priority = story.position if keeps_time_order else _get_priority(story, assessment, awaits_models=awaits_models)
        is_audited = router.is_audited(story.key)
        for group in (capacity.group for capacity in capacities):
            cap = group.quota if is_audited else cast_counts[group.name] + requested_counts.get(group.name, 0)
            routing_caps[group.pk][story.pk] = cap, priority
        if not requested_counts and not is_waiting:
            savings += _compute_savings(story, request, cast_counts, max_counts, capacities, stored_savings[story.pk])
    for capacity in capacities:
        quotas.set_routing_caps(project, capacity.group.pk, routing_caps[capacity.group.pk])
    _store_savings(stories, savings)
    if not project.live and (unchecked_ids := {pk for row in assessments.values() for pk in row.unchecked_ids}):
        programs.enqueue_pilot_training(project, unchecked_ids, now)
    yield_to_writers()
    return stories


def _get_priority(story: Story, assessment: Assessment, *, awaits_models: bool) -> int:
    """Return the sort key of `story`: a pilot in random order, then the least certain, then those that models await."""
    if assessment.unchecked_ids:
        return round(draw_uniform(story.key, b"pilot") / MAX_LABELS * PRIORITY_SCALE)
    return round((assessment.top_probability + awaits_models) * PRIORITY_SCALE)


def _compute_savings(
    story: Story,
    request: Callable[[dict[str, int]], Request],
    cast_counts: Counter[str],
    max_counts: dict[str, int],
    capacities: list[GroupCapacity],
    stored: dict[int, Saving],
) -> list[Saving]:
    """Return the savings on a story for which no vote is requested. `stored` holds the earlier ones by group id.

    A group's baseline is the most votes that it could have given since routing stopped the story. So a saving outlasts
    the invitation, the members and the budget that the group had then.
    """
    if stored and any(capacity.is_assumed for capacity in capacities):
        max_counts = dict.fromkeys(max_counts, 0)
    savings, baselines = [], {}
    for capacity in capacities:
        group, previous = capacity.group, stored.get(capacity.group.pk)
        baseline = max(max_counts[group.name], min(previous.baseline_count, group.quota) if previous else 0)
        if (count := baseline - cast_counts[group.name]) > 0:
            baselines[group.name] = baseline
            fields = {"votes": count, "baseline_count": baseline, "provisional": capacity.is_assumed and not stored}
            savings.append(Saving(group=group, story=story, **fields))
    # Votes that the jury needs are not saved just because nobody is left to cast them.
    if request(baselines).votes:
        return []
    routed_group_ids = {capacity.group.pk for capacity in capacities}
    return savings + [saving for group_id, saving in stored.items() if group_id not in routed_group_ids]


def _assess_stories(
    project: Project, stories: list[Story], votes: dict[int, list[VoteRecord]], now: datetime
) -> dict[int, Assessment]:
    """Return the jury's assessment by story id: on `label` if the project has it, else on the shortest return."""
    settings = project.settings
    with load_live_state(project, now) as state:
        if project.live:
            target = targets.get_current_targets(project)[0]
            rows = ModelVotes.objects.filter(story__in=stories).values_list("story", "entries")
            model_entries = {pk: entries_by_target.get(target, ()) for pk, entries_by_target in rows}
        else:
            target = sort_targets(state.streams or settings.horizons or [LABEL_TARGET])[0]
            model_entries = replay_votes.get_model_entries(project, target, stories)
        stream, assessments = state.get_stream(target, settings), {}
        jury = stream.panel.jury
        for story in stories:
            entries = translate_forecasts(project, target, model_entries.get(story.pk, ()))
            preview = jury.predict_arrays(stream.encode_votes(votes[story.pk], entries, settings))
            records = compress(stream.select_records(votes[story.pk]), jury.get_unchecked_mask(preview.votes))
            confidences = jury.get_confidence(preview, settings), float(preview.probabilities.max())
            assessments[story.pk] = Assessment(*confidences, {record.voter_id for record in records})
        return assessments


def _store_savings(stories: list[Story], savings: list[Saving]) -> None:
    stored_savings = Saving.objects.filter(story__in=stories)
    fields = "story_id", "group_id", "votes", "baseline_count", "provisional"
    if set(stored_savings.values_list(*fields)) != set(map(attrgetter(*fields), savings)):
        with write_transaction():
            stored_savings.delete()
            Saving.objects.bulk_create(savings)


def build_plan(attempt: Attempt) -> str:
    """Store the accuracy and cost of each mix of votes, estimated from the project's votes so far."""
    project = attempt.project
    evidence = mask_sealed_evidence(load_evidence(project))
    target = next(iter(evidence.targets.values()))
    pay = {name: float(pay) for name, pay in project.groups.values_list("name", "pay")}
    has_prices = any(pay[name] for name in evidence.votes.groups)
    models = replay_votes.load_model_forecasts(project, evidence, target)
    table = plan(evidence, target, pay if has_prices else None, models=models, progress=attempt.report_progress)
    mixes = table.filter(regex="^votes:")
    rows = json.loads(table.drop(columns=mixes.columns).assign(mix=mixes.to_numpy().tolist()).to_json(orient="records"))
    simulation = simulate_routing(evidence, target, models)
    plan_data = {
        "made_at": f"{timezone.now():%Y-%m-%d %H:%M} UTC",
        "target": target.name,
        "priced": has_prices,
        "has_models": bool(evidence.model_prices),
        "seal_from": project.settings.seal_from,
        "groups": [name.removeprefix("votes:") for name in mixes.columns],
        "rows": rows,
        "rehearsal": vars(simulation) | {"confidence": project.settings.route_confidence},
    }
    Routing.objects.update_or_create(project=project, defaults={"plan": plan_data})
    return f"Tried {len(rows)} mixes of votes."
