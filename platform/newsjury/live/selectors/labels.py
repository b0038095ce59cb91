"""Votes and forecasts under the project's current labels. The ledger's rows keep their original labels."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import starmap
from typing import Any

from newsjury.live.models import ForecastEntry, VoteRecord
from newsjury_annotation.models import Project, Story, Vote, Voter
from newsjury_annotation.models.uploads import get_committed_filter
from newsjury_annotation.selectors.labels import get_current_label, translate_probabilities
from newsjury_ensemble.knowledge_cutoff import UNKNOWN_CUTOFF, get_cutoff_time
from newsjury_ensemble.targets import is_return_target

_VOTE_FIELDS = ("story", "id", "voter", "group__name", "voter__kind", "label", "probabilities", "score", "seconds")


def get_counted_votes(project: Project, story_ids: Collection[int]) -> dict[int, list[VoteRecord]]:
    """Return the counted votes on each of `story_ids`, in arrival order."""
    # Filter by story only: a filter on the project would let the database scan all of its votes.
    rows = Vote.objects.counted().filter(get_committed_filter(project), story__in=story_ids).order_by("id")
    records = defaultdict(list)
    for story_id, vote_id, voter_id, group, kind, label, probabilities, score, seconds in rows.values_list(
        *_VOTE_FIELDS
    ):
        opinion = dict(zip(project.labels, probabilities, strict=True)) if probabilities else label
        opinion = opinion if score is None else score
        records[story_id].append(VoteRecord(vote_id, voter_id, group, kind == Voter.Kind.PROGRAM, opinion, seconds))
    if any(record.is_program for story_records in records.values() for record in story_records):
        _mark_recallable_votes(project, records)
    return records


def _mark_recallable_votes(project: Project, records: dict[int, list[VoteRecord]]) -> None:
    """Set `may_recall` in `records`, which are by story id, by the rule of `find_recallable_votes`."""
    if not (cutoffs := dict(project.voters.exclude(knowledge_cutoff="").values_list("id", "knowledge_cutoff"))):
        return
    for pk, published_at, decision_at in Story.objects.filter(pk__in=list(records)).values_list(
        "id", "published_at", "decision_at"
    ):
        for index, record in enumerate(records[pk]):
            if cutoff := cutoffs.get(record.voter_id):
                # Only a live story has `decision_at`, and its counted votes precede that.
                time = published_at or decision_at
                is_safe = decision_at if cutoff == UNKNOWN_CUTOFF else time and time >= get_cutoff_time(cutoff)
                records[pk][index] = record._replace(may_recall=not is_safe)


def translate_label(project: Project, target: str, label: str) -> str:
    """Return the current name of `label`. A return `target` has its own labels, which never change."""
    return label if is_return_target(target) else get_current_label(project, label)


def translate_forecasts(project: Project, target: str, rows: Iterable[Sequence[Any]]) -> list[ForecastEntry]:
    """Return the stored `ForecastEntry` `rows` of `target` with the current labels."""
    entries, labels = [ForecastEntry(*row) for row in rows], set(project.labels)
    for index, entry in enumerate(() if is_return_target(target) else entries):
        if entry.probabilities.keys() != labels:
            probabilities = translate_probabilities(project, entry.probabilities)
            entries[index] = entry._replace(label=get_current_label(project, entry.label), probabilities=probabilities)
    return entries


def translate_votes(project: Project, rows: Iterable[Sequence[Any]]) -> list[VoteRecord]:
    """Return the stored `VoteRecord` `rows` with the current labels."""
    votes = []
    for vote in starmap(VoteRecord, rows):
        if isinstance(vote.opinion, str):
            vote = vote._replace(opinion=get_current_label(project, vote.opinion))
        elif isinstance(vote.opinion, dict):
            vote = vote._replace(opinion=translate_probabilities(project, vote.opinion))
        votes.append(vote)
    return votes
