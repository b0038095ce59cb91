"""Stored and archived votes as frames, with the status that says whether each is counted."""

import json
from collections.abc import Iterator

import pandas as pd
from django.db.models import Q, QuerySet

from newsjury_annotation.models import ArchivedVote, Project, Vote
from newsjury_annotation.selectors import dataframes
from newsjury_annotation.selectors.imports import ImportRecord
from newsjury_annotation.selectors.labels import get_current_probabilities
from newsjury_annotation.selectors.stories import build_boolean_case, get_earlier_versions, mark_earlier_text

_ARCHIVED_NAMES = {"story": "story_key", "voter": "voter_name", "group": "group_name", "kind": "voter_kind"}
_ARCHIVE_COLUMNS = {**dataframes.VOTE_COLUMNS, **_ARCHIVED_NAMES, "labels": "labels"}
_STATE_COLUMNS = {
    "status": "status",
    "story_excluded": "story__excluded",
    "guidelines": "guideline__version",
    "comment": "comment",
    "story_gold": "story_gold",
    "earlier_text": "earlier_text",
}


def iter_all_votes(project: Project) -> Iterator[pd.DataFrame]:
    """Yield every stored vote, followed by their earlier versions."""
    return dataframes.add_model_columns(project, _iter_all_versions(project))


def _iter_all_versions(project: Project) -> Iterator[pd.DataFrame]:
    is_gold = build_boolean_case(Q(story__gold__isnull=False))
    votes = mark_earlier_text(Vote.objects.for_project(project)).annotate(story_gold=is_gold)
    versions = get_earlier_versions(project)
    per_label = any(rows.filter(probabilities__isnull=False).exists() for rows in (votes, versions))
    for page in dataframes.iter_frames(votes, {**dataframes.VOTE_COLUMNS, **_STATE_COLUMNS}):
        yield dataframes.unpack_probabilities(project, page, per_label=per_label)
    for page in _iter_archive(project, versions, {"status": "reason"}, per_label=per_label):
        if len(page):
            guidelines = pd.Series(index=page.index, dtype="Int64")
            page = page.assign(story_excluded=False, guidelines=guidelines, comment="")
            yield page.assign(story_gold=False, earlier_text=False)


def iter_removed_votes(project: Project, record: ImportRecord) -> Iterator[pd.DataFrame]:
    """Yield the votes that undoing `record` removed, as a table that can be imported again."""
    versions = ArchivedVote.objects.filter(upload__in=record.uploads, reason=ArchivedVote.Reason.UNDONE)
    pages = _iter_archive(project, versions, {}, per_label=versions.filter(probabilities__isnull=False).exists())
    return dataframes.add_model_columns(project, pages)


def _iter_archive(
    project: Project, versions: QuerySet[ArchivedVote], extra_columns: dict[str, str], *, per_label: bool
) -> Iterator[pd.DataFrame]:
    for page in dataframes.iter_frames(versions, _ARCHIVE_COLUMNS | extra_columns):
        labels, has_probabilities = page.pop("labels"), page["probabilities"].notna()
        page.loc[has_probabilities, "probabilities"] = [
            json.dumps(get_current_probabilities(project, json.loads(probabilities), json.loads(names)))
            for probabilities, names in zip(page["probabilities"].dropna(), labels[has_probabilities], strict=True)
        ]
        yield dataframes.unpack_probabilities(project, page, per_label=per_label)
