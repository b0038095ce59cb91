"""The job that infers a new project's labels, and any missing story ids, from its first files."""

from collections.abc import Iterator
from contextlib import suppress

import pandas as pd
from django.core.files.storage import default_storage

from newsjury.jobs.attempt import Attempt
from newsjury.transfer.models import ImportFile, get_read_settings
from newsjury.transfer.selectors import lacks_stories
from newsjury.transfer.tasks.imports import import_files, preview_files
from newsjury_annotation.models import Project, Story
from newsjury_annotation.services.projects import update_settings, uses_labels
from newsjury_ensemble import tables
from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.evidence.builder import find_labels
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.tables.labels import match_label

KindFrames = list[tuple[str, pd.DataFrame]]


def process_first_files(attempt: Attempt) -> str:
    """Infer the labels and missing story ids from the job's files, then preview or import them."""
    project, is_import = attempt.project, attempt.job.arguments["then"] == "import"
    files = list(project.import_files.filter(pk__in=attempt.job.arguments["files"], summary=""))
    project.refresh_from_db()
    # The labels were already inferred from files that are imported as previewed.
    is_previewed = all(file.preview and not file.error for file in files)
    infers_labels = project.labels_from_files and not (is_import and is_previewed)
    # Only a preview shows whether the files hold stories.
    may_lack_stories = not project.live and (not is_import or not is_previewed or lacks_stories(project, files))
    has_no_stories = may_lack_stories and not Story.objects.for_project(project).exists()
    label_errors: dict[ImportFile, InputError] = {}
    needs_tables = (infers_labels or has_no_stories) and not uses_labels(project)
    frames = list(_read_tables(attempt, files, label_errors, infers_labels=infers_labels)) if needs_tables else []
    if infers_labels:
        with suppress(InputError):
            _infer_labels(project, frames)
    missing_story_ids = _get_missing_story_ids(frames) if has_no_stories else []
    del frames
    if is_import and not label_errors:
        return import_files(attempt, missing_story_ids)
    summary = preview_files(attempt, missing_story_ids)
    # With the labels from the other files, the preview would only report this file's labels as unknown.
    for file, error in label_errors.items():
        file.store_error(error)
    if is_import:
        raise next(iter(label_errors.values()))
    return summary


def _read_tables(
    attempt: Attempt, files: list[ImportFile], label_errors: dict[ImportFile, InputError], *, infers_labels: bool
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the tables of `files`. With `infers_labels`, labels are unmapped, and their errors go to `label_errors`.

    A file's other faults are left for its preview to report.
    """
    overrides = {"skip_bad_rows": True, **({"labels": (), "positive": None} if infers_labels else {})}
    for file in files:
        attempt.report_progress(0, f"Looking for labels in {file.name}")
        try:
            with default_storage.open(file.path) as source:
                settings = get_read_settings(attempt.project, file.options | overrides)
                kind = file.kind or tables.guess_kind(source, settings, name=file.name)
                if kind == "stories":
                    yield kind, tables.create_empty_table(kind)
                fields = tables.preview(kind, source, settings, name=file.name).fields if kind == "stories" else {}
                if kind in ("votes", "outcomes") or fields.get("label") or settings.voter_columns:
                    yield from tables.read_all(kind, source, settings, name=file.name).tables.items()
        except InputError as error:
            if infers_labels and error.field in ("label_map", "labels"):
                label_errors[file] = error


def _infer_labels(project: Project, frames: KindFrames) -> None:
    """Set the labels to those of the votes, plus each true label that is no synonym of one (as 1 is of yes)."""
    no_votes, no_outcomes = map(tables.create_empty_table, ("votes", "outcomes"))
    votes = pd.concat([no_votes, *(table for kind, table in frames if kind == "votes")])
    label_set = {*votes["label"].unique(), *(name[2:] for name in votes.columns if name.startswith("p_"))} - {""}
    vote_labels = sorted(label_set)
    for kind, table in frames:
        if kind != "votes":
            true_labels = table["label"][table["target"] == LABEL_TARGET] if kind == "outcomes" else table["label"]
            label_set |= {label for label in true_labels.unique() if label and not match_label(label, vote_labels)}
    labels = find_labels(pd.DataFrame({"label": sorted(label_set)}), no_votes, no_outcomes, Settings())
    positive_match = match_label("positive", labels)
    labels.sort(key=lambda label: label != positive_match)
    positive = project.settings.positive
    if positive not in labels:
        positive = None if Settings(labels=tuple(labels)).positive_label else positive_match
    update_settings(project, labels=labels, positive=positive)


def _get_missing_story_ids(frames: KindFrames) -> list[str]:
    """Return the ids in vote order, as `backtest` does. Outcomes that share no id with the votes are omitted."""
    if any(kind == "stories" for kind, _ in frames):
        return []
    vote_ids, outcome_ids = (
        dict.fromkeys(key for kind, table in frames if kind == name for key in table["story"].unique())
        for name in ("votes", "outcomes")
    )
    return list(vote_ids | outcome_ids if vote_ids.keys() & outcome_ids.keys() else vote_ids)
