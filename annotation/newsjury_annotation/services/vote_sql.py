"""Raw SQL for the per-vote path. Building these queries with the ORM took most of a vote's time."""

import json
from datetime import UTC, datetime
from typing import Any, NamedTuple

from django.db import connection

from newsjury_annotation.models import Member

VoteValue = tuple[str, list[float] | None] | float
"""A score, or a label with, for a probability vote, the probabilities in the order of the project's labels."""


class LeaseContext(NamedTuple):
    """A lease, with the fields of its batch, story and voter that an answer depends on."""

    lease_id: int
    story_id: int
    state: str
    is_gold: bool
    batch_id: int
    group_id: int
    guideline_id: int
    is_expired: bool
    is_finished: bool
    is_pilot: bool
    is_voter_excluded: bool
    has_vote: bool
    active_at: datetime
    closes_at: datetime | None
    revised_at: datetime | None


_LEASE_CONTEXT_SQL = """
SELECT lease.id, story.id, lease.state, lease.gold, batch.id, batch.group_id, batch.guideline_id, batch.expired,
    batch.finished_at IS NOT NULL, guideline.is_pilot, voter.excluded,
    EXISTS (SELECT 1 FROM annotation_vote vote WHERE vote.story_id = story.id AND vote.voter_id = voter.id),
    batch.active_at, story.decision_at, project.revised_at
FROM annotation_story story
JOIN annotation_project project ON project.id = story.project_id
JOIN annotation_lease lease ON lease.story_id = story.id
JOIN annotation_batch batch ON batch.id = lease.batch_id
JOIN annotation_guideline guideline ON guideline.id = batch.guideline_id
JOIN annotation_voter voter ON voter.id = lease.voter_id
WHERE story.project_id = %s AND story.key = %s AND lease.voter_id = %s
"""
_INSERT_VOTE_SQL = """
INSERT INTO annotation_vote (project_id, voter_id, story_id, group_id, batch_id, guideline_id, label, probabilities,
    score, status, voted_at, seconds, comment, rationale)
VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s)
"""
_UPDATE_LEASE_SQL = "UPDATE annotation_lease SET state = %s, answered_at = %s WHERE id = %s"
_UPDATE_BATCH_SQL = "UPDATE annotation_batch SET active_at = %s, vote_count = vote_count + %s WHERE id = %s"
_UNANSWERED_LEASE_SQL = "SELECT 1 FROM annotation_lease WHERE batch_id = %s AND state = %s LIMIT 1"


def _execute_sql(statement: str, *values: Any) -> Any:
    adapt = connection.ops.adapt_datetimefield_value
    with connection.cursor() as cursor:
        cursor.execute(statement, [adapt(value) if isinstance(value, datetime) else value for value in values])
        return cursor.fetchone() if cursor.description else None


def find_lease_context(member: Member, story_key: str) -> LeaseContext | None:
    """Return the lease of `member` on `story_key`, or None."""
    if not (row := _execute_sql(_LEASE_CONTEXT_SQL, member.project_id, story_key, member.voter_id)):
        return None
    # SQLite returns naive datetimes.
    return LeaseContext._make([*row[:-3], *(value and value.replace(tzinfo=value.tzinfo or UTC) for value in row[-3:])])


def insert_vote(
    member: Member,
    lease: LeaseContext,
    value: VoteValue,
    status: str,
    now: datetime,
    seconds: float,
    comment: str,
    rationale: str,
) -> None:
    """Insert the vote `value` of `member` on the story of `lease`."""
    keys = (member.project_id, member.voter_id, lease.story_id, lease.group_id, lease.batch_id, lease.guideline_id)
    columns = (value[0], value[1] and json.dumps(value[1]), None) if isinstance(value, tuple) else ("", None, value)
    _execute_sql(_INSERT_VOTE_SQL, *keys, *columns, str(status), now, seconds, comment, rationale)


def mark_answered(lease: LeaseContext, state: str, now: datetime) -> bool:
    """Set the `state` of `lease` and update its batch. Return whether the batch has unanswered stories."""
    _execute_sql(_UPDATE_LEASE_SQL, str(state), now, lease.lease_id)
    _execute_sql(_UPDATE_BATCH_SQL, now, int(state == "voted"), lease.batch_id)
    return bool(_execute_sql(_UNANSWERED_LEASE_SQL, lease.batch_id, "lapsed" if lease.is_expired else "held"))
