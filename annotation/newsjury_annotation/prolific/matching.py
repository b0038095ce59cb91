"""Matching the submissions file that Prolific exports with the work that is stored here."""

import csv
from collections import defaultdict
from dataclasses import dataclass, replace
from enum import StrEnum
from io import StringIO
from typing import IO, NamedTuple

from newsjury_annotation.models import Project, Submission
from newsjury_annotation.prolific.links import get_voter_name
from newsjury_annotation.selectors.progress import get_submissions
from newsjury_ensemble.exceptions import InputError

MAX_FILE_BYTES = 20 * 2**20
COLUMNS = ("Submission id", "Participant id", "Status")
AWAITING_REVIEW = "AWAITING REVIEW"


class Decision(StrEnum):
    """The recommended action on a submission."""

    APPROVE = "approve"
    REJECT = "reject"
    REVIEW = "review"
    NONE = "none"


class FileRow(NamedTuple):
    """The `COLUMNS` of one row of a submissions file."""

    submission_id: str
    participant_id: str
    status: str


@dataclass(frozen=True)
class Match:
    """A file row, its stored submission if there is one, and the decision on it."""

    row: FileRow
    submission: Submission | None
    decision: Decision
    reason: str


class MatchReport(NamedTuple):
    """The result of `match_submissions`."""

    matches: list[Match]
    unlisted: list[Submission]
    """Submissions through the same invitations by people whom no submissions file has listed."""
    study_ids: set[str]
    """The studies of the matched submissions."""


def read_submissions_file(file: IO[bytes], size: int) -> list[FileRow]:
    """Read `COLUMNS` from a CSV file of `size` bytes. Its demographic columns are discarded."""
    import pandas as pd

    if size > MAX_FILE_BYTES:
        raise InputError.for_field("file", f"The limit is {MAX_FILE_BYTES // 2**20} MB.")
    try:
        # A spreadsheet program may have changed the delimiter and the encoding. The three columns are ASCII.
        text = file.read().decode("utf-8-sig", errors="replace")
        frame = pd.read_csv(StringIO(text), sep=None, engine="python", dtype=str, index_col=False).fillna("")
    except (ValueError, csv.Error) as error:
        raise InputError.for_field("file", f"This is not a CSV file ({error}).") from None
    if missing := [name for name in COLUMNS if name not in frame.columns]:
        raise InputError.for_field(
            "file", f"It has no column {missing[0]!r}. Upload the study's CSV export from Prolific."
        )
    rows = (FileRow(*map(str.strip, values)) for values in frame[list(COLUMNS)].itertuples(index=False))
    return list(dict.fromkeys(row for row in rows if row.submission_id))


def _decide_submission(submission: Submission | None, *, is_known_voter: bool) -> tuple[Decision, str]:
    """Return a decision and its reason. Prolific penalises rejections, so only an unknown participant gets one."""
    if submission is None:
        if is_known_voter:
            return Decision.REVIEW, "In the project, but not with this submission"
        return Decision.REJECT, "Never joined the project"
    member = submission.member
    if member.passed_test is False:
        return Decision.REVIEW, "Failed the entry test"
    if not submission.completed_at:
        return Decision.REVIEW, "Did not reach the completion code"
    if member.flag or member.voter.excluded:
        return Decision.REVIEW, f"Flagged: {member.flag}" if member.flag else "Their votes are excluded"
    return Decision.APPROVE, "Reached the completion code"


def _resolve_conflicts(matches: list[Match]) -> list[Match]:
    """Send participants with conflicting decisions to review, since Prolific's bulk actions take participant ids."""
    decisions = defaultdict(set)
    for match in matches:
        decisions[match.row.participant_id].add(match.decision)
    return [
        replace(match, decision=Decision.REVIEW, reason=f"{match.reason}; another of their submissions differs")
        if match.decision is not Decision.NONE and len(decisions[match.row.participant_id] - {Decision.NONE}) > 1
        else match
        for match in matches
    ]


def match_submissions(project: Project, rows: list[FileRow]) -> MatchReport:
    """Decide each row that awaits review, and store each matched submission's status."""
    submissions = list(get_submissions(project))
    submissions_by_ids = {(stored.session, stored.member.voter.name): stored for stored in submissions}
    voter_names = set(project.voters.values_list("name", flat=True))
    matches, matched = [], []
    for row in rows:
        name = get_voter_name(row.participant_id)
        if submission := submissions_by_ids.get((row.submission_id, name)):
            submission.prolific_status = row.status.replace("\0", "")[:100] or "listed"
            matched.append(submission)
        decision, reason = _decide_submission(submission, is_known_voter=name in voter_names)
        is_pending = row.status.upper().replace("_", " ") == AWAITING_REVIEW
        matches.append(Match(row, submission, decision if is_pending else Decision.NONE, reason))
    if not matched:
        raise InputError.for_field("file", "None of its submissions is in this project. Is it another study's export?")
    Submission.objects.bulk_update(matched, ["prolific_status"], batch_size=500)
    invitation_ids = {stored.invitation_id for stored in matched}
    listed_member_ids = {stored.member_id for stored in submissions if stored.prolific_status}
    unlisted = [
        stored
        for stored in submissions
        if stored.invitation_id in invitation_ids and stored.member_id not in listed_member_ids
    ]
    return MatchReport(_resolve_conflicts(matches), unlisted, {stored.study for stored in matched})
