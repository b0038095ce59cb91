"""Store a votes table."""

import json
from datetime import timedelta
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from django.utils import timezone

from newsjury_annotation.imports.matching import build_story_filter, join_stories, reject_rows
from newsjury_annotation.imports.staging import Staging
from newsjury_annotation.models import Group, Vote, Voter
from newsjury_annotation.records import to_records
from newsjury_annotation.selectors import dataframes
from newsjury_annotation.services.language_models import mark_language_models
from newsjury_annotation.services.members import compute_alias
from newsjury_annotation.services.vote_revisions import LEDGER_STATUSES, get_closing_cutoff, replace_votes
from newsjury_ensemble.arrays import Flags, Ints
from newsjury_ensemble.evidence.builder import get_vote_probabilities, get_vote_scores
from newsjury_ensemble.evidence.language_models import get_model_prices
from newsjury_ensemble.predictions import argmax_rows
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.tables.base import quote_value

MAX_GROUP_NAME_LENGTH = 100
TIME_TOLERANCE = timedelta(seconds=1)
"""A spreadsheet drops the fraction of a second."""


def store_votes(staging: Staging, table: pd.DataFrame) -> None:
    """Store the new votes in `table`. One that differs from a stored vote is rejected, or replaces it."""
    project, settings, upload = staging.project, staging.project.settings, staging.upload
    table = _use_stored_voter_names(staging, join_stories(staging, table))
    cause = f"is longer than the limit of {MAX_GROUP_NAME_LENGTH} characters."
    table = reject_rows(staging, table, (table["group"].str.len() > MAX_GROUP_NAME_LENGTH).to_numpy(), "group", cause)
    table = _reject_models_stored_as_people(staging, table)
    stored = _compare_votes(staging, table)
    is_stored, differs = stored["known"].to_numpy(), stored["differs"].to_numpy()
    upload.known = int((is_stored & ~differs).sum())
    _replace_votes(staging, table[differs].assign(**stored.loc[differs, ["vote", "in_ledger"]]))
    if not staging.dry_run and (models := _get_language_models(table)):
        staging.on_commit(mark_language_models, project, models)
    if is_stored.all():
        return
    table = table[~is_stored] if is_stored.any() else table
    if staging.dry_run:
        upload.added = len(table)
        staging.add_pending("votes", table)
        return
    staging.context.raise_row_errors()
    labels, probabilities = _get_vote_values(settings, table)
    voter_ids, group_ids = _get_or_create_voters(staging, table), _get_or_create_groups(staging, table)

    # On a live story, `voted_at` is no earlier than the time of the import.
    now = pd.Timestamp(timezone.now())
    voted_at = table["voted_at"].mask(table["decision_at"].notna() & ~(table["voted_at"] > now), now)
    is_late = voted_at > table["decision_at"]
    is_excluded = table["voter"].isin(project.voters.filter(excluded=True).values_list("name", flat=True))
    is_excluded |= _is_excluded(table)
    statuses = pd.array([Vote.Status.COUNTED.value, Vote.Status.LATE.value, Vote.Status.EXCLUDED.value], dtype="str")
    rows = {
        "story_id": table["pk"],
        "voter_id": voter_ids,
        "group_id": group_ids,
        "label": labels,
        "probabilities": probabilities,
        "status": statuses.take(np.select([is_late, is_excluded], [1, 2])),
        "voted_at": voted_at,
        "seconds": table["seconds"],
        **{name: table[name] for name in ("score", "rationale") if name in table},
    }
    upload.added = staging.insert_rows(Vote, pd.DataFrame(rows, copy=False))
    upload.known += len(table) - upload.added
    staging.story_id_range = int(table["pk"].min()), int(table["pk"].max())
    staging.add_count_note("Votes that came after their story's decision time are kept, but not scored", is_late.sum())


def _use_stored_voter_names(staging: Staging, table: pd.DataFrame) -> pd.DataFrame:
    """Map anonymised voters, and members in another letter case, to their stored names, to avoid duplicate voters.

    For any other stored voter in another letter case, `voter_case` decides.
    """
    project, voter_case = staging.project, staging.context.settings.voter_case
    stored_names, file_names = set(project.voters.values_list("name", flat=True)), set(table["voter"].unique())
    stored_names.update(*(rows["voter"].unique() for rows in staging.get_pending("votes")))
    members = {name.casefold(): name for name in project.members.values_list("voter__name", flat=True)}
    spellings = {name.casefold(): name for name in sorted(stored_names)}
    renamed = {}
    for name in sorted(file_names - stored_names):
        alias = compute_alias(project, name)
        stored_name = alias if alias in stored_names else members.get(name.casefold())
        variant = None if stored_name or voter_case == "keep" else spellings.get(name.casefold())
        if variant and not voter_case:
            raise staging.context.create_error(
                f"{quote_value(name)} differs from the project's voter {quote_value(variant)} only in letter case. "
                "Set --voter-case merge if they are one voter, or --voter-case keep if they are two.",
                "voter_case",
                ("merge", "keep"),
            )
        if (stored_name := stored_name or variant) and stored_name not in file_names:
            renamed[name] = stored_name
            file_names.add(stored_name)
    return table.assign(voter=table["voter"].replace(renamed)) if renamed else table


def _reject_models_stored_as_people(staging: Staging, table: pd.DataFrame) -> pd.DataFrame:
    """Reject the rows of a language model in `table` whose stored voter is a person, and so can have no cutoff."""
    if not (models := get_model_prices(table)):
        return table
    person_names = staging.project.voters.filter(kind=Voter.Kind.PERSON).values_list("name", flat=True)
    cause = "is a language model here, but a person in the project. Undo the imports that added it, or rename it."
    is_person = table["voter"].isin(models.keys() & set(person_names)).to_numpy()
    return reject_rows(staging, table, is_person, "voter", cause)


def _compare_votes(staging: Staging, table: pd.DataFrame) -> pd.DataFrame:
    """Return for each row of `table` whether it is `known` and `differs`, its stored `vote`, and `in_ledger`."""
    project, settings = staging.project, staging.project.settings
    is_stored, differs, in_ledger = np.zeros((3, len(table)), dtype=bool)
    vote_ids, index = np.zeros(len(table), dtype=np.int64), None
    votes = Vote.objects.for_project(project).filter(build_story_filter(table))
    stored_pages = dataframes.iter_votes(project, votes, {"vote": "pk", "status": "status"})
    pending_pages = (rows.assign(vote=0, status="counted") for rows in staging.get_pending("votes"))
    for page in staging.keep_alive(chain(stored_pages, pending_pages)):
        if len(page):
            index = pd.MultiIndex.from_frame(table[["story", "voter"]]) if index is None else index
            rows = index.get_indexer(pd.MultiIndex.from_frame(page[["story", "voter"]]))
            page, rows = page[rows >= 0], rows[rows >= 0]
            file_rows = table.iloc[rows]
            stored_values, values = get_vote_probabilities(page, settings), get_vote_probabilities(file_rows, settings)
            # On a story that arrived live, the stored time is that of the vote's arrival.
            time_difference = abs(file_rows["voted_at"].mask(file_rows["decision_at"].notna()) - page["voted_at"].array)
            is_stored[rows], vote_ids[rows] = True, page["vote"]
            differs[rows] = ~np.isclose(stored_values, values, rtol=0, atol=1e-9).all(axis=1)
            # A spreadsheet keeps 15 significant digits.
            differs[rows] |= ~np.isclose(
                get_vote_scores(page), get_vote_scores(file_rows), rtol=1e-14, atol=0, equal_nan=True
            )
            if staging.replace and "rationale" in file_rows:
                rationales = file_rows["rationale"].to_numpy()
                differs[rows] |= (rationales != "") & (rationales != np.asarray(page.get("rationale", "")))
            differs[rows] |= (time_difference > TIME_TOLERANCE).to_numpy()
            in_ledger[rows] = page["status"].isin(LEDGER_STATUSES)
    in_ledger &= (table["decision_at"] <= get_closing_cutoff()).to_numpy()
    columns = {"known": is_stored, "differs": differs, "vote": vote_ids, "in_ledger": in_ledger}
    return pd.DataFrame(columns, index=table.index)


def _replace_votes(staging: Staging, table: pd.DataFrame) -> None:
    """Reject the rows that differ from their stored `vote`, or with `replace` apply them after the import commits."""
    if not staging.replace:
        cause = "has another vote on this story in the project. Set --replace to correct it."
        reject_rows(staging, table, np.ones(len(table), dtype=bool), "voter", cause, "replace")
        return
    cause = "has another vote on this story in the ledger, which never changes."
    table = reject_rows(staging, table, table["in_ledger"].to_numpy(), "voter", cause)
    if not len(table):
        return
    staging.upload.corrected = len(table)
    staging.add_pending("votes", table)
    labels, probabilities = _get_vote_values(staging.project.settings, table)
    voted_at = table["voted_at"].mask(table["decision_at"].notna(), pd.Timestamp(timezone.now()))
    # The earlier rationale explains the earlier vote, so it is replaced even by a blank.
    values = {"label": labels, "score": get_vote_scores(table), "rationale": table.get("rationale", "")}
    rows = to_records(table[["voted_at", "seconds"]].assign(voted_at=voted_at, **values))
    changes = {
        vote_id: {name: value for name, value in row.items() if value is not None or name == "score"}
        | {"probabilities": json_array and json.loads(json_array)}
        for vote_id, row, json_array in zip(table["vote"].tolist(), rows, probabilities, strict=True)
    }
    staging.on_commit(replace_votes, staging.project, changes, staging.upload, staging.lock.send_heartbeat)


def _get_vote_values(settings: Settings, table: pd.DataFrame) -> tuple[Any, Any]:
    """Return each row's most likely label, and its probabilities as JSON or None. A score has a blank label."""
    matrix, is_score = get_vote_probabilities(table, settings), ~np.isnan(get_vote_scores(table))
    has_probabilities = (table["label"] == "").to_numpy() & ~is_score
    probabilities = np.full(len(table), None)
    probabilities[has_probabilities] = [json.dumps(row) for row in matrix[has_probabilities].tolist()]
    positive_index = settings.labels.index(settings.positive_label) if settings.positive_label else None
    label_indexes = np.where(is_score, len(settings.labels), argmax_rows(matrix, positive_index))
    return pd.array([*settings.labels, ""], dtype="str").take(label_indexes), probabilities


def _is_excluded(table: pd.DataFrame) -> Flags:
    return (table["status"] == "excluded").to_numpy() if "status" in table else np.zeros(len(table), dtype=bool)


def _get_or_create_voters(staging: Staging, table: pd.DataFrame) -> Ints:
    """Return each row's voter id. A new voter with only excluded votes is excluded, so that an admin can revert it."""
    project, first_rows = staging.project, table.drop_duplicates("voter")
    models = _get_language_models(table)
    counted_names = set(table["voter"][~_is_excluded(table)].unique())
    new_voters = (
        Voter(project=project, name=name, kind=kind, excluded=name not in counted_names, **models.get(name, {}))
        for name, kind in zip(first_rows["voter"], first_rows["kind"], strict=True)
    )
    Voter.objects.bulk_create(new_voters, ignore_conflicts=True, batch_size=2000)
    return np.asarray(table["voter"].map(dict(project.voters.values_list("name", "id"))), np.int64)


def _get_language_models(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Return the `Voter` fields of each language model in `table`, by name. An unknown price is omitted."""
    if not (prices := get_model_prices(table)):
        return {}
    cutoffs = table.drop_duplicates("voter").set_index("voter")["knowledge_cutoff"]
    return {
        name: {"knowledge_cutoff": cutoffs[name]} | ({} if np.isnan(price) else {"vote_price": price})
        for name, price in prices.items()
    }


def _get_or_create_groups(staging: Staging, table: pd.DataFrame) -> Ints:
    project = staging.project
    group_ids = {group.name.casefold(): group.pk for group in project.groups.all()}
    for name in (names := table["group"].unique()):
        if name.casefold() not in group_ids:
            group, _ = Group.objects.get_or_create(project=project, name=name, defaults={"quota": 0, "offered": False})
            group_ids[name.casefold()] = group.pk
    return table["group"].map({name: group_ids[name.casefold()] for name in names}).to_numpy(np.int64)
