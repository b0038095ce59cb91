"""Detection of voters who copy each other."""

import numpy as np

from newsjury_ensemble.aggregators._kernels import compile_kernel
from newsjury_ensemble.aggregators._vote_history import VoteHistory
from newsjury_ensemble.arrays import Flags, Floats, Ints

MAX_PAIRS = 30_000_000
"""The search reads as many of the latest stories as hold this many pairs of votes."""
RECENT_VOTE_COUNT = 400
MIN_SHARED_ERRORS, MIN_KAPPA = 8, 0.7
MAX_DISAGREEMENT, DISAGREEMENT_PRIOR = 0.3, 10
"""Limits disagreements plus the prior, as a fraction of the agreements on labels other than the voter's modal one."""
MAX_DISAGREEMENT_RATIO = 0.5
"""A cluster's members disagree at most this often, relative to independent voters of their accuracy."""

_SHARED, _ERRORS, _OTHER_ERRORS, _SHARED_ERRORS, _DISAGREEMENTS, _RARE_AGREEMENTS = range(6)


def find_copier_clusters(history: VoteHistory, capacity: int) -> Ints:
    """Return a cluster id for each of `capacity` voters in `history`: 0 for an independent voter.

    Two voters are linked if they make the same errors far more often than chance, or if they rarely differ on stories
    without an outcome. Accurate voters rarely differ either, so other voters' votes must confirm such a cluster.
    """
    starts = history.starts[: history.size + 1]
    pair_counts = np.cumsum(np.diff(starts)[::-1] ** 2)
    first_row = history.size - int(np.searchsorted(pair_counts, MAX_PAIRS, side="right"))
    rows = slice(starts[first_row], starts[-1])
    voters, starts = history.voters[rows], starts[first_row:] - starts[first_row]
    story_indexes = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    true_labels = history.posteriors[first_row : history.size].argmax(axis=1)
    is_resolved = history.is_resolved[first_row : history.size]
    rows_by_voter = np.argsort(voters, kind="stable")
    ends = np.cumsum(np.bincount(voters, minlength=capacity))
    labels, label_count = history.labels[rows], history.posteriors.shape[1]
    stories = starts, voters, labels, story_indexes, true_labels, is_resolved

    def link_voters(may_link_by_votes: Flags) -> Ints:
        parents = np.arange(capacity)
        _link_copiers(*stories, rows_by_voter, ends, label_count, may_link_by_votes, parents)
        return np.where(np.bincount(parents, minlength=capacity)[parents] > 1, parents + 1, 0)

    candidates = link_voters(np.ones(capacity, dtype=bool))
    if not candidates.any():
        return candidates
    is_confirmed = _confirm_clusters(story_indexes, candidates[voters], labels, label_count, capacity + 1)
    return link_voters(is_confirmed[candidates])


def _confirm_clusters(stories: Ints, clusters: Ints, labels: Ints, label_count: int, cluster_count: int) -> Flags:
    """Return for each cluster whether its members agree more than their accuracy explains. Arrays are per vote.

    The kappa of independent voters is the product of their skills. So the members' kappa would be the square of their
    kappa with the other voters, divided by the other voters' kappa with each other.
    """
    counts = np.bincount(stories * label_count + labels, minlength=(stories[-1] + 1) * label_count)
    keys, rows = np.unique((stories * cluster_count + clusters)[clusters > 0], return_inverse=True)
    members = np.bincount(rows * label_count + labels[clusters > 0], minlength=len(keys) * label_count)
    members = members.reshape(-1, label_count)
    others = counts.reshape(-1, label_count)[keys // cluster_count] - members

    def get_kappa(first: Ints, second: Ints) -> tuple[Floats, Floats]:
        """Return each cluster's kappa between two sets of votes, and twice its standard error."""
        self_pairs = first.sum(axis=1) * (first is second)
        pair_counts = first.sum(axis=1) * second.sum(axis=1) - self_pairs
        has_pairs = pair_counts > 0
        indexes = keys[has_pairs] % cluster_count
        story_counts = np.bincount(indexes, minlength=cluster_count)

        def average_by_cluster(values: Floats) -> Floats:
            return np.bincount(indexes, values[has_pairs], cluster_count) / story_counts

        observed = average_by_cluster(((first * second).sum(axis=1) - self_pairs) / pair_counts)
        frequencies = (side.T / side.sum(axis=1) for side in (first, second))
        chance = sum(average_by_cluster(a) * average_by_cluster(b) for a, b in zip(*frequencies, strict=True))
        return (observed - chance) / (1 - chance), 2 * np.sqrt(observed * (1 - observed) / story_counts) / (1 - chance)

    with np.errstate(divide="ignore", invalid="ignore"):
        within, (across, across_error) = get_kappa(members, members)[0], get_kappa(members, others)
        among_others = np.subtract(*get_kappa(others, others))
        max_explained = (across + across_error) ** 2 / among_others
        return (among_others > 0) & (1 - within < MAX_DISAGREEMENT_RATIO * (1 - max_explained))


@compile_kernel
def _is_copying(pair: Floats, label_count: int, may_link_by_votes: bool) -> bool:
    chance = pair[_ERRORS] * pair[_OTHER_ERRORS] / pair[_SHARED] / (label_count - 1)
    # Cohen's kappa on the two voters' errors, shrunk so that a few shared ones are not enough.
    kappa = (pair[_SHARED_ERRORS] - chance) / ((pair[_ERRORS] + pair[_OTHER_ERRORS]) / 2 - chance + 2)
    has_same_errors: bool = pair[_SHARED_ERRORS] >= MIN_SHARED_ERRORS and kappa >= MIN_KAPPA
    has_same_votes: bool = pair[_DISAGREEMENTS] + DISAGREEMENT_PRIOR <= MAX_DISAGREEMENT * pair[_RARE_AGREEMENTS]
    return has_same_errors or (may_link_by_votes and has_same_votes)


@compile_kernel
def _find_root(parents: Ints, voter: int) -> int:
    while parents[voter] != voter:
        parents[voter] = parents[parents[voter]]
        voter = parents[voter]
    return voter


@compile_kernel
def _link_copiers(
    starts: Ints,
    voters: Ints,
    labels: Ints,
    story_indexes: Ints,
    true_labels: Ints,
    is_resolved: Flags,
    rows_by_voter: Ints,
    ends: Ints,
    label_count: int,
    may_link_by_votes: Flags,
    parents: Ints,
) -> None:
    pairs, neighbors = np.zeros((len(parents), 6)), np.empty(len(parents), dtype=np.int64)
    for voter in range(len(parents)):
        recent_rows = rows_by_voter[max(ends[voter - 1] if voter else 0, ends[voter] - RECENT_VOTE_COUNT) : ends[voter]]
        neighbor_count, modal_label, label_counts = 0, 0, np.zeros(label_count)
        for voter_row in recent_rows:
            label_counts[labels[voter_row]] += 1
            if label_counts[labels[voter_row]] > label_counts[modal_label]:
                modal_label = labels[voter_row]
        for voter_row in recent_rows:
            label, true_label = labels[voter_row], true_labels[story_indexes[voter_row]]
            for row in range(starts[story_indexes[voter_row]], starts[story_indexes[voter_row] + 1]):
                other, other_label = voters[row], labels[row]
                if not pairs[other, _SHARED]:
                    neighbors[neighbor_count], neighbor_count = other, neighbor_count + 1
                pairs[other, _SHARED] += 1
                pairs[other, _ERRORS] += label != true_label
                pairs[other, _OTHER_ERRORS] += other_label != true_label
                pairs[other, _SHARED_ERRORS] += (label == other_label) & (label != true_label)
                if not is_resolved[story_indexes[voter_row]]:
                    pairs[other, _DISAGREEMENTS] += label != other_label
                    pairs[other, _RARE_AGREEMENTS] += (label == other_label) & (label != modal_label)
        for other in neighbors[:neighbor_count]:
            if _is_copying(pairs[other], label_count, may_link_by_votes[voter]):
                parents[_find_root(parents, other)] = _find_root(parents, voter)
            for column in range(6):
                pairs[other, column] = 0
    for voter in range(len(parents)):
        parents[voter] = _find_root(parents, voter)
