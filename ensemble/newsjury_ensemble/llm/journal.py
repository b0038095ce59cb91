"""A SQLite file of every request and reply of `newsjury llm vote`, from which an interrupted run resumes."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.llm.prompt import Story
from newsjury_ensemble.llm.reply import Reply
from newsjury_ensemble.llm.voter import Voter

# A row without a reply was pending when its process died, and keeps its reserved cost.
_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS requests (
    id INTEGER PRIMARY KEY,
    fingerprint BLOB NOT NULL,
    max_output_tokens INTEGER NOT NULL,
    cost REAL NOT NULL,
    reply TEXT
);
CREATE INDEX IF NOT EXISTS requests_by_fingerprint ON requests (fingerprint);
COMMIT;
"""


class Journal:
    """The requests of `voter`. A reply is reused for the same model, prompt version, story id and story text."""

    def __init__(self, connection: sqlite3.Connection, voter: Voter) -> None:
        self._connection, self._voter = connection, voter
        self._pending_rows: dict[str, int | None] = {}

    def get_total_cost(self) -> float:
        """Return the cost of all requests, also those of other models and prompts."""
        return float(self._connection.execute("SELECT total(cost) FROM requests").fetchone()[0])

    def get_reply(self, story: Story) -> Reply | None:
        """Return the latest reply for `story`, unless it was truncated at a lower token limit than the voter's."""
        row = self._connection.execute(
            "SELECT reply, max_output_tokens FROM requests WHERE fingerprint = ? AND reply IS NOT NULL "
            "ORDER BY id DESC LIMIT 1",
            [self._compute_fingerprint(story)],
        ).fetchone()
        if row is None:
            return None
        reply = Reply(**json.loads(row[0]))
        return None if reply.abstention == "truncated" and row[1] < self._voter.max_output_tokens else reply

    def iter_replies(self, stories: Iterable[Story]) -> Iterator[Reply]:
        """Yield the reply for each of `stories` that has one."""
        return filter(None, map(self.get_reply, stories))

    def record_request(self, story: Story, reserved: float) -> None:
        """Commit that a request for `story`, or its retry, is about to be sent, which may cost `reserved`."""
        if (row_id := self._pending_rows.get(story.id)) is not None:
            self._connection.execute("UPDATE requests SET cost = cost + ? WHERE id = ?", [reserved, row_id])
            return
        self._pending_rows[story.id] = self._connection.execute(
            "INSERT INTO requests (fingerprint, max_output_tokens, cost) VALUES (?, ?, ?)",
            [self._compute_fingerprint(story), self._voter.max_output_tokens, reserved],
        ).lastrowid

    def record_reply(self, reply: Reply) -> None:
        """Commit `reply` and its cost to the row of its request."""
        self._connection.execute(
            "UPDATE requests SET cost = ?, reply = ? WHERE id = ?",
            [reply.cost, json.dumps(asdict(reply)), self._pending_rows.pop(reply.story_id)],
        )

    def _compute_fingerprint(self, story: Story) -> bytes:
        prompt = self._voter.prompt
        fields = [self._voter.model, prompt.version, story.id, prompt.format_story(story)]
        return hashlib.sha256(json.dumps(fields).encode()).digest()[:16]


@contextmanager
def open_journal(path: Path, voter: Voter) -> Iterator[Journal]:
    """Yield `voter`'s journal at `path`, locked against other processes. Raise InputError if SQLite fails."""
    try:
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as connection:
            connection.executescript(_SCHEMA)
            yield Journal(connection, voter)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise InputError(f"Another run is using {path}. Wait for it, or choose another output file.") from None
        raise InputError(f"Cannot keep the replies in {path}: {error}.") from None
