"""The alternative annotator test (Calderon, Reichart and Dror 2025): may a program or a model replace people?

Each person is left out in turn. On their stories, they and the candidate are scored by agreement with the others.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import stdtr
from scipy.stats import false_discovery_control

from newsjury_ensemble.arrays import Flags, Ints
from newsjury_ensemble.evidence.base import Evidence, Votes
from newsjury_ensemble.evidence.target import NO_LABEL
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.predictions import Forecast
from newsjury_ensemble.scoring.metrics import count_cells

MIN_STORY_COUNT = 30
"""The shared stories that a person needs to be compared."""
FDR_LEVEL = 0.05
MIN_WINNING_RATE = 0.5
DEFAULT_EPSILON = 0.1
EPSILON_BY_GROUP = {"expert": 0.2, "experts": 0.2, "trained": 0.15}
MAX_SAMPLE_GROWTH = 100
"""A pass that needs more than this multiple of the shared stories counts as out of reach."""


@dataclass(frozen=True)
class AltTestResult:
    """The test of one candidate `voter`. A shared story has its vote, and votes of at least two people."""

    voter: str
    story_count: int
    """The shared stories."""
    comparisons: pd.DataFrame
    """One row per person: `person`, `epsilon`, `story_count`, the candidate's `advantage_probability`, and the `mean`
    and `deviation` of the person's indicator minus the candidate's."""

    @cached_property
    def people(self) -> pd.DataFrame:
        """The `comparisons` with enough stories, with the corrected `p_value` and whether the person `is_beaten`."""
        return _test_people(self.comparisons)

    @property
    def is_tested(self) -> bool:
        return not self.people.empty

    @property
    def beaten_count(self) -> int:
        return int(self.people["is_beaten"].sum())

    @property
    def winning_rate(self) -> float:
        """The share of people whom the candidate beats, or NaN if nobody was compared."""
        return self.beaten_count / len(self.people) if self.is_tested else np.nan

    @property
    def advantage_probability(self) -> float:
        """How often the candidate scores at least as well as a person, averaged over people. NaN if untested."""
        return float(self.people["advantage_probability"].mean())

    @property
    def passed(self) -> bool:
        return self.winning_rate >= MIN_WINNING_RATE

    @cached_property
    def missing_story_count(self) -> int | None:
        """The additional shared stories that a first result needs, or after a failure, that a pass would need.

        The latter assumes that the observed rates hold, and is None if more stories would not help.
        """
        if not self.is_tested:
            return MIN_STORY_COUNT - int(self.comparisons["story_count"].to_numpy().max(initial=0))

        def would_pass(added_count: int) -> bool:
            counts = self.people["story_count"] * (1 + added_count / self.story_count)
            return bool(_test_people(self.people.assign(story_count=counts))["is_beaten"].mean() >= MIN_WINNING_RATE)

        limit = self.story_count * (MAX_SAMPLE_GROWTH - 1)
        return bisect_left(range(limit), True, key=would_pass) if would_pass(limit) else None


def _test_people(comparisons: pd.DataFrame) -> pd.DataFrame:
    people = comparisons[comparisons["story_count"] >= MIN_STORY_COUNT]
    counts, margins = people["story_count"].to_numpy(np.float64), (people["mean"] - people["epsilon"]).to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = margins * np.sqrt(counts) / people["deviation"].to_numpy()
    # The statistic is NaN if every difference equals epsilon, which is no evidence that the mean is lower.
    p_values = false_discovery_control(np.nan_to_num(stdtr(counts - 1, statistics), nan=1), method="by")
    return people.assign(p_value=p_values, is_beaten=p_values <= FDR_LEVEL)


def _get_decided_labels(votes: Votes) -> Ints:
    """Return each vote's most likely label. A tie, such as a probability of 0.5, is an abstention: NO_LABEL."""
    is_maximum: Flags = votes.probabilities == votes.probabilities.max(axis=1, keepdims=True)
    return np.where(is_maximum.sum(axis=1) == 1, is_maximum.argmax(axis=1), NO_LABEL)


def _iter_program_labels(votes: Votes) -> Iterator[tuple[str, Ints]]:
    votes = votes.take(votes.is_program)
    labels = _get_decided_labels(votes)
    for voter_index in np.unique(votes.voter):
        story_labels, is_own = np.full(votes.story_count, NO_LABEL), votes.voter == voter_index
        story_labels[votes.story[is_own]] = labels[is_own]
        yield votes.voters[voter_index], story_labels


def run_alt_test(
    evidence: Evidence, model_forecasts: Iterable[Forecast] = (), epsilon: float | None = None
) -> list[AltTestResult]:
    """Test each program in `evidence` and each of the out-of-sample `model_forecasts`, and return the best first.

    `epsilon` is the margin granted to a candidate for being cheaper. By default it follows each person's group.
    Excluded voters take no part. Raises `InputError` if `epsilon` is out of range.
    """
    if epsilon is not None and not 0 <= epsilon < 1:
        raise InputError.for_field("epsilon", f"give a number from 0 to below 1, such as 0.15, not {epsilon:g}.")
    votes = evidence.drop_excluded_votes().votes
    people = votes.take(~votes.is_program & (_get_decided_labels(votes) != NO_LABEL))
    people = people.take(np.diff(people.story_offsets)[people.story] >= 2)
    labels = _get_decided_labels(people)
    label_counts = count_cells((votes.story_count, votes.probabilities.shape[1]), people.story, labels)
    default_epsilons = np.array([EPSILON_BY_GROUP.get(name.casefold(), DEFAULT_EPSILON) for name in votes.groups])
    epsilons = default_epsilons[people.group] if epsilon is None else np.full(len(labels), epsilon)
    # Both sides are scored against the same remaining people, so counts compare as shares do.
    person_scores = label_counts[people.story, labels] - 1

    def compare_candidate(voter: str, story_labels: Ints) -> AltTestResult:
        candidate_labels = story_labels[people.story]
        candidate_scores = label_counts[people.story, candidate_labels] - (candidate_labels == labels)
        differences = np.sign(person_scores - candidate_scores)
        table = pd.DataFrame({"epsilon": epsilons, "difference": differences, "advantage": differences <= 0})
        is_shared = candidate_labels != NO_LABEL
        by_person = table[is_shared].groupby(people.voter[is_shared])
        comparisons = by_person.agg(
            epsilon=("epsilon", "min"),
            story_count=("difference", "size"),
            advantage_probability=("advantage", "mean"),
            mean=("difference", "mean"),
            deviation=("difference", "std"),
        )
        comparisons.insert(0, "person", [votes.voters[index] for index in comparisons.index])
        return AltTestResult(voter, len(np.unique(people.story[is_shared])), comparisons.reset_index(drop=True))

    candidates = [*_iter_program_labels(votes), *((forecast.voter, forecast.labels) for forecast in model_forecasts)]
    results = [compare_candidate(voter, story_labels) for voter, story_labels in candidates]
    return sorted(results, key=lambda row: (not row.passed, -np.nan_to_num(row.advantage_probability), row.voter))


def build_alt_test_table(results: Iterable[AltTestResult]) -> pd.DataFrame:
    """Return `results` as the `alt-test` table. An untested voter has no figures, and has not passed."""
    rows = [(row.voter, row.winning_rate, row.advantage_probability, "yes" if row.passed else "no") for row in results]
    return pd.DataFrame(rows, columns=["voter", "winning_rate", "advantage_probability", "passed"])
