"""Resolve the outcomes of closed stories, reading only those that new prices or outcomes can affect."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any

import pandas as pd
from django.db.models import F, Max, Min
from django.utils import timezone

from newsjury.jobs.attempt import Attempt
from newsjury.jobs.models import Job
from newsjury.jobs.services import run_job
from newsjury.live import state
from newsjury.live.models import Ledger, Resolution
from newsjury.live.selectors import targets
from newsjury.live.selectors.changes import Changes, get_available_sources, get_changes, get_ledger, get_rulings
from newsjury.live.selectors.evidence import load_story_evidence
from newsjury.live.selectors.labels import translate_label
from newsjury_annotation.db import lock_row, write_transaction, yield_to_writers
from newsjury_annotation.models import Outcome, PriceBlock, Project, Story
from newsjury_annotation.selectors.evidence import get_max_return_duration
from newsjury_ensemble.market.outcomes import infers_sessions_from_bars
from newsjury_ensemble.settings import Settings

CHUNK_SIZE = 500
RECHECK_COUNT = 2000
"""The number of latest stories that are resolved again after an admin has changed something."""
RETURN_TOLERANCE = 1e-5
"""Vendors round adjusted closes again after each dividend, which is not a correction of the return."""

OutcomeValue = tuple[str, float | None, datetime | None]
"""A label, its return, and when it was known."""
Outcomes = dict[tuple[int, str], OutcomeValue]
"""By story id and target."""
WITHDRAWN: OutcomeValue = ("", None, None)


def resolve_outcomes(attempt: Attempt) -> str:
    """Store the new and corrected outcomes of the project's closed stories, and advance the ledger's cursor."""
    project, count = attempt.project, 0
    ledger, changes = get_ledger(project), get_changes(project, timezone.now())
    sources = get_available_sources(project, changes)
    Ledger.objects.filter(pk=ledger.pk).update(available_sources=sources)
    settings = project.settings.with_overrides(horizons=targets.get_price_horizons(project.settings, sources))
    story_ids = sorted({pk for stories in _iter_affected_story_ids(project, changes, settings) for pk in stories})
    for start in range(0, len(story_ids), CHUNK_SIZE):
        attempt.report_progress(start / len(story_ids), "Resolving outcomes")
        chunk = story_ids[start : start + CHUNK_SIZE]
        count += _store_resolutions(ledger, chunk, _compute_outcomes(project, chunk))
        yield_to_writers()
        _run_model_vote_jobs()
    summary = f"Outcomes that are new or corrected: {count:,}."
    state.save_state_if_due(project, timezone.now())
    with attempt.publish_results(summary):
        Ledger.objects.filter(pk=ledger.pk).update(resolution_cursor=changes.after)
    return summary


def _run_model_vote_jobs() -> None:
    """These jobs share this worker, and their deadline cannot wait for the outcomes of a large import."""
    jobs = Job.objects.filter(finished_at=None, state=Job.State.QUEUED, kind="model-votes")
    for job_id in jobs.values_list("id", flat=True):
        run_job(job_id)


def _iter_affected_story_ids(project: Project, changes: Changes, settings: Settings) -> Iterable[Iterable[int]]:
    after_number = changes.before.get("closed", 0)
    if changes.has_changed("action", "settings") or any(upload.kind == "companies" for upload in changes.uploads):
        after_number = min(after_number, changes.after["closed"] - RECHECK_COUNT)
    if changes.has_changed("retractions"):
        after_number = 0
    yield project.closed_stories.filter(number__gt=after_number).values_list("story", flat=True)
    new_rulings = [get_rulings(project).filter(id__gt=changes.before.get("ruling", 0))]
    for outcomes in [*new_rulings, *(Outcome.objects.filter(upload=upload) for upload in changes.uploads)]:
        yield outcomes.filter(story__closed_story__isnull=False).values_list("story", flat=True)
    for upload in changes.uploads:
        blocks = PriceBlock.objects.filter(upload=upload)
        if symbols := {symbol.upper() for symbol in blocks.values_list("symbol", flat=True)}:
            bounds = blocks.aggregate(first=Min("first"), last=Max("last"))
            window = bounds["first"] - get_max_return_duration(settings), bounds["last"]
            candidates = Story.objects.filter(project=project, decision_at__range=window, closed_story__isnull=False)
            affects_all = (settings.benchmark or "").upper() in symbols or infers_sessions_from_bars(settings)
            rows = candidates.values_list("id", "symbol")
            yield (pk for pk, symbol in rows if affects_all or symbol.upper() in symbols)


def _compute_outcomes(project: Project, story_ids: Collection[int]) -> Outcomes:
    """Return the outcomes that set weights, by story id and target. A ruling made from the votes does not."""
    included = Story.objects.filter(pk__in=story_ids).included()
    if not included.exists():
        return {}
    evidence = load_story_evidence(project, included)
    table, stories = evidence.outcomes, evidence.stories
    table = table[table["source"] != Outcome.Source.RULING]
    pks = dict(zip(stories["id"], stories["pk"].tolist(), strict=True))
    rows: Any = zip(*(table[name] for name in ("story", "target", "label", "return", "known_at")), strict=True)
    return {
        (pks[story], target): (label, None if pd.isna(value) else value, known_at.to_pydatetime())
        for story, target, label, value, known_at in rows
    }


def _is_correction(old: OutcomeValue, label: str, value: float | None) -> bool:
    return bool(old[0]) and (old[0] != label or abs((old[1] or 0) - (value or 0)) > RETURN_TOLERANCE)


def _store_resolutions(ledger: Ledger, story_ids: Collection[int], outcomes: Outcomes) -> int:
    rows = Resolution.objects.filter(story__in=story_ids).order_by("id")
    old: Outcomes = {}
    for story_id, target, label, value, known_at in rows.values_list("story", "target", "label", "value", "known_at"):
        old[story_id, target] = translate_label(ledger.project, target, label), value, known_at
    changed = {key: new for key, new in (dict.fromkeys(old, WITHDRAWN) | outcomes).items() if old.get(key) != new}
    if changed:
        with write_transaction():
            lock_row(Ledger, ledger.pk)
            now = timezone.now()
            Resolution.objects.bulk_create(
                Resolution(
                    project_id=ledger.project_id,
                    story_id=story_id,
                    target=target,
                    label=label,
                    value=value,
                    known_at=known_at,
                    usable_at=max(now, known_at or now),
                    corrects=_is_correction(old.get((story_id, target), WITHDRAWN), label, value),
                )
                for (story_id, target), (label, value, known_at) in changed.items()
            )
            new_count = len(changed.keys() - old.keys())
            Ledger.objects.filter(pk=ledger.pk).update(new_outcomes=F("new_outcomes") + new_count)
    return len(changed)
