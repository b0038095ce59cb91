"""Voting without a project's database: from a stories table to a votes file."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import compress, islice
from pathlib import Path

import pandas as pd

from newsjury_ensemble import tables
from newsjury_ensemble.atomic import open_atomic
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.llm.collection import (
    DEFAULT_CONCURRENCY,
    DEFAULT_MAX_RETRIES,
    DEFAULT_TIMEOUT,
    check_limits,
    collect_replies,
)
from newsjury_ensemble.llm.journal import Journal, open_journal
from newsjury_ensemble.llm.prompt import Story
from newsjury_ensemble.llm.reply import Abstention, Reply
from newsjury_ensemble.llm.voter import Voter
from newsjury_ensemble.progress import Progress, null_progress
from newsjury_ensemble.tables.limits import MAX_NAME_LENGTH
from newsjury_ensemble.voter_names import is_computed_voter

_CHUNK_SIZE = 2000
_DETAIL_COLUMNS = (
    "rationale",
    "abstention",
    "detail",
    "input_tokens",
    "output_tokens",
    "cost",
    "model",
    "prompt_version",
)


@dataclass
class FileSummary:
    """The state of a votes file after a run, including the replies of earlier runs."""

    stop_reason: str = "finished"
    vote_count: int = 0
    abstention_counts: Counter[Abstention] = field(default_factory=Counter)
    abstention_details: dict[Abstention, str] = field(default_factory=dict)
    """One example for each reason."""
    remaining_count: int = 0
    """The stories that another run would ask about."""
    run_cost: float = 0.0
    total_cost: float = 0.0


def get_journal_path(output_path: Path) -> Path:
    """Return the file that keeps the replies behind the votes file `output_path`."""
    return output_path.with_name(f"{output_path.name}.replies.sqlite3")


def iter_stories(stories: pd.DataFrame) -> Iterator[Story]:
    """Yield the rows of the validated table `stories`."""
    for start in range(0, len(stories), _CHUNK_SIZE):
        chunk = stories.iloc[start : start + _CHUNK_SIZE]
        yield from map(Story, *(chunk[name].tolist() for name in ("id", "text", "headline", "symbol")))


def write_votes(
    voter: Voter,
    stories: pd.DataFrame,
    output_path: Path,
    *,
    name: str,
    knowledge_cutoff: str,
    concurrency: int = DEFAULT_CONCURRENCY,
    budget: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    max_retries: int = DEFAULT_MAX_RETRIES,
    is_cancelled: Callable[[], bool] = lambda: False,
    progress: Progress = null_progress,
) -> FileSummary:
    """Ask `voter` about the `stories` that have no finished reply, and write all its votes to `output_path`.

    The voter is called `name` in the file. `budget` covers all runs with this `output_path`. The other limits are those
    of `collect_replies`. The votes so far are also written when the run fails.
    """
    check_limits(voter, concurrency, budget, timeout, max_retries)
    _check_output(output_path, name)
    summary = FileSummary()
    with open_journal(get_journal_path(output_path), voter) as journal:
        earlier_cost = journal.get_total_cost()
        done_count = sum(not reply.is_retryable for reply in journal.iter_replies(iter_stories(stories)))

        def record_reply(reply: Reply) -> None:
            nonlocal done_count
            journal.record_reply(reply)
            done_count += 1
            summary.run_cost += reply.cost
            cost = f", cost {earlier_cost + summary.run_cost:,.4f}" if voter.pricing else ""
            progress(done_count / len(stories), f"{done_count:,} of {len(stories):,} stories{cost}")

        try:
            summary.stop_reason = collect_replies(
                voter,
                _iter_unanswered(journal, stories),
                record_reply,
                concurrency=concurrency,
                budget=None if budget is None else max(budget - earlier_cost, 0),
                timeout=timeout,
                max_retries=max_retries,
                is_cancelled=is_cancelled,
                on_request=journal.record_request,
            ).stop_reason
        finally:
            summary.remaining_count, summary.total_cost = len(stories), journal.get_total_cost()
            _count_replies(journal.iter_replies(iter_stories(stories)), summary)
            # A run without a finished reply keeps the file of an earlier model or prompt.
            if summary.remaining_count < len(stories):
                frames = _iter_frames(journal.iter_replies(iter_stories(stories)), voter, name, knowledge_cutoff)
                with open_atomic(output_path) as file:
                    file.writelines(tables.write(frames, _get_format(output_path)))
    return summary


def _get_format(output_path: Path) -> str:
    return output_path.suffix.lower().removeprefix(".") or "csv"


def _check_output(output_path: Path, name: str) -> None:
    if not 0 < len(name.strip()) <= MAX_NAME_LENGTH or is_computed_voter(name):
        raise InputError.for_field("name", f"{name[:MAX_NAME_LENGTH]!r} is reserved, blank or too long for a voter.")
    if _get_format(output_path) not in tables.FORMATS:
        raise InputError(
            f"The name of {output_path} must end in one of: {', '.join(f'.{suffix}' for suffix in tables.FORMATS)}."
        )
    if output_path.exists() and not output_path.is_file():
        raise InputError(f"{output_path} is not a regular file. Name the votes file to write, such as votes.csv.")
    if output_path.exists() and output_path.stat().st_size and not get_journal_path(output_path).exists():
        raise InputError(
            f"{output_path} exists without {get_journal_path(output_path).name}, so it cannot be resumed. "
            "Choose another output file, or delete it."
        )


def _iter_unanswered(journal: Journal, stories: pd.DataFrame) -> Iterator[Story]:
    """Yield new stories first, so that stories that always fail cannot keep a resumed run from reaching them."""
    has_failed = bytearray(len(stories))
    for index, story in enumerate(iter_stories(stories)):
        if (reply := journal.get_reply(story)) is None:
            yield story
        else:
            has_failed[index] = reply.is_retryable
    if any(has_failed):
        yield from compress(iter_stories(stories), has_failed)


def _count_replies(replies: Iterable[Reply], summary: FileSummary) -> None:
    for reply in replies:
        summary.remaining_count -= not reply.is_retryable
        if reply.abstention:
            summary.abstention_counts[reply.abstention] += 1
            summary.abstention_details[reply.abstention] = reply.detail
        else:
            summary.vote_count += 1


def _iter_frames(replies: Iterator[Reply], voter: Voter, name: str, knowledge_cutoff: str) -> Iterator[pd.DataFrame]:
    prompt = voter.prompt
    while chunk := list(islice(replies, _CHUNK_SIZE)):
        columns: dict[str, object] = {"story": [reply.story_id for reply in chunk], "voter": name, "kind": "program"}
        if prompt.score_range:
            columns["score"] = pd.array([reply.score for reply in chunk], dtype="float64")
        else:
            columns["label"] = [reply.label for reply in chunk]
            for label in prompt.labels:
                values = [reply.probabilities[label] if reply.probabilities else None for reply in chunk]
                columns[f"p_{label}"] = pd.array(values, dtype="float64")
        columns |= {column: [getattr(reply, column) for reply in chunk] for column in _DETAIL_COLUMNS}
        columns["abstention"] = [reply.abstention or "" for reply in chunk]
        if voter.pricing is None:
            del columns["cost"]
        yield pd.DataFrame(columns | {"knowledge_cutoff": knowledge_cutoff})
