"""The rule that stops requesting votes once the jury is confident, and the savings and audits that result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from statistics import fmean

from newsjury_ensemble.settings.jury import JurySettings

PILOT_STORY_COUNT = 150
"""A program's pilot lasts until it shares this many stories with people or outcomes."""
PILOT_PERSON_COUNT = 2
"""The least number of people's votes on a story of a pilot. The second decides between the first and the programs."""


def draw_uniform(story_id: str, salt: bytes = b"") -> float:
    """Return a pseudo-random number from 0 to 1 that depends only on `story_id` and `salt`."""
    return int.from_bytes(blake2b(story_id.encode(), digest_size=6, salt=salt).digest()) / 2**48


@dataclass(frozen=True)
class Request:
    """The votes that a story still needs."""

    votes: dict[str, int]
    """The number of additional votes to request from each group. Empty when the story needs none."""
    priority: float
    """The probability that the current forecast is wrong. Serve the highest first, where time order allows."""
    audit: bool


class Router:
    """Decides how many votes a story needs. It is stateless: whether a story is audited follows from its id.

    >>> router = Router(JurySettings(audit_share=0))
    >>> quotas = {"crowd": 9, "trained": 3, "expert": 1}
    >>> router.request("s1", 0.6, {"crowd": 9}, quotas).votes
    {'trained': 1}
    >>> router.request("s1", 0.97, {"crowd": 2}, quotas).votes
    {}
    """

    def __init__(self, settings: JurySettings | None = None) -> None:
        self.settings = settings or JurySettings()

    def is_audited(self, story_id: str) -> bool:
        """Return whether `story_id` is in the random sample that receives all its votes."""
        return draw_uniform(story_id) < self.settings.audit_share

    def can_stop(self, confidence: float, vote_count: int) -> bool:
        """Return whether a story with this `confidence` and `vote_count` needs no more votes."""
        return vote_count >= self.settings.route_minimum and confidence >= self.settings.route_confidence

    def request(self, story: str, confidence: float, cast: Mapping[str, int], quotas: Mapping[str, int]) -> Request:
        """Return the votes to request now for the story id `story`.

        `confidence` is the jury's highest probability, `cast` counts the votes so far by group, and `quotas` lists the
        groups cheapest first. A story that is still uncertain when a group's quota is full passes to the next group.
        """
        is_audited, cast_count = self.is_audited(story), sum(cast.values())
        remaining_counts = {group: quota - cast.get(group, 0) for group, quota in quotas.items()}
        missing_count = max(1, self.settings.route_minimum - cast_count)
        required_count = 0 if self.can_stop(confidence, cast_count) else missing_count
        votes = {}
        for group, remaining_count in remaining_counts.items():
            if (count := remaining_count if is_audited else min(remaining_count, required_count)) > 0:
                votes[group], required_count = count, required_count - count
        return Request(votes, 1 - confidence, is_audited)


@dataclass(frozen=True)
class Audit:
    """A story that received all its votes, with the jury's labels where routing would have stopped and at the end."""

    early: str
    full: str
    outcome: str | None
    story: str = ""


@dataclass(frozen=True)
class Savings:
    """The votes that routing saved, and the audits that measure its cost in accuracy."""

    taken: Mapping[str, int]
    """Votes used, by group."""
    full: Mapping[str, int]
    """Votes that full voting takes: those in a replay's file, or a live project's quotas times its closed stories."""
    audits: Sequence[Audit]

    @property
    def saved(self) -> dict[str, int]:
        """The number of saved votes by group."""
        return {group: max(0, votes - self.taken.get(group, 0)) for group, votes in self.full.items()}

    def money(self, prices: Mapping[str, float]) -> float:
        """Return the value of the saved votes, given the `prices` of one vote by group."""
        return sum(votes * prices.get(group, 0) for group, votes in self.saved.items())

    @property
    def agreement(self) -> float | None:
        """The fraction of audits in which stopping early gave the same label as all votes. It needs no outcomes."""
        return fmean(audit.early == audit.full for audit in self.audits) if self.audits else None

    @property
    def accuracy(self) -> tuple[float, float] | None:
        """The accuracy on audited stories with an outcome: when stopping early, and with all votes."""
        resolved = [audit for audit in self.audits if audit.outcome is not None]
        if not resolved:
            return None
        early_accuracy = fmean(audit.early == audit.outcome for audit in resolved)
        return early_accuracy, fmean(audit.full == audit.outcome for audit in resolved)

    def __str__(self) -> str:
        taken, full = sum(self.taken.values()), sum(self.full.values())
        text = f"Routing took {taken:,} of {full:,} votes ({taken / max(full, 1):.0%})."
        if taken == full > 0:
            text = f"Routing left none of these {full:,} votes out."
        if self.agreement is not None:
            text += f" Stopping early gave the same answer on {self.agreement:.1%} of {len(self.audits):,} audits."
        if accuracy := self.accuracy:
            text += f" It was right {accuracy[0]:.1%} of the time, and all votes {accuracy[1]:.1%}."
        return text
