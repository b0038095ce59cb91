"""Subsets of stories with their own label frequencies: those with an outcome, and those of one annotator."""

import numpy as np
from scipy.special import chdtrc, logsumexp, softmax

from newsjury_ensemble.aggregators.majority import average_votes
from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.evidence.base import Votes
from newsjury_ensemble.evidence.target import NO_LABEL

SELECTION_ALPHA = 0.01
PRIOR_STORY_COUNT = 20.0
"""Pseudo-count that shrinks the label frequencies of one person's stories to the overall frequencies."""
EM_ITERATIONS = 5
MIN_LOG_LIKELIHOOD_GAIN = 10.0
"""The held-out gain that per-person label frequencies need over the overall frequencies."""


def sum_rows(indexes: Ints, values: Floats, size: int) -> Floats:
    """Return `size` rows, each the sum of the rows of `values` that have its index in `indexes`."""
    return np.column_stack([np.bincount(indexes, column, size) for column in values.T]).astype(np.float64)


def has_single_label(true_labels: Ints) -> bool:
    """Return whether `true_labels` has outcomes, and all of them have the same label."""
    return len(np.unique(true_labels[true_labels != NO_LABEL])) == 1


def has_selection_bias(people_votes: Votes, true_labels: Ints) -> bool:
    """Return whether the label frequencies of `true_labels` must not be applied to stories without an outcome.

    That is so if they have one label, or if a chi-squared test finds that `people_votes` differ between the two sets.
    """
    if has_single_label(true_labels):
        return True
    has_votes = np.diff(people_votes.story_offsets) > 0
    is_resolved = (true_labels != NO_LABEL)[has_votes]
    if is_resolved.all() or not is_resolved.any():
        return False
    vote_means, _ = average_votes(people_votes.story, people_votes.probabilities, people_votes.story_count)
    vote_fractions = vote_means[has_votes]
    difference = vote_fractions[is_resolved].mean(axis=0) - vote_fractions[~is_resolved].mean(axis=0)
    covariance = np.cov(vote_fractions.T) * (1 / is_resolved.sum() + 1 / (~is_resolved).sum())
    solution, _, rank, _ = np.linalg.lstsq(covariance, difference, rcond=1e-9)
    return bool(chdtrc(rank, difference @ solution) < SELECTION_ALPHA)


def estimate_prior_offsets(votes: Votes, log_likelihoods: Floats, base_rates: Floats) -> Floats:
    """Return, per story and label, the log-ratio to `base_rates` of the label frequencies on its voters' other stories.

    Otherwise, a team whose stories mostly have one label would look biased to that label. A voter's frequencies are
    estimated from the other voters, so a real bias is kept. All zero unless they predict `votes` clearly better.
    """
    evidence = sum_rows(votes.story, log_likelihoods, votes.story_count)
    other_likelihoods = softmax(evidence[votes.story] - log_likelihoods, axis=1)
    counts = np.tile(PRIOR_STORY_COUNT * base_rates, (len(votes.voters), 1))
    for _ in range(EM_ITERATIONS):
        posteriors = counts[votes.voter] * other_likelihoods
        posteriors /= posteriors.sum(axis=1, keepdims=True)
        counts = PRIOR_STORY_COUNT * base_rates + sum_rows(votes.voter, posteriors, len(votes.voters))
    held_out = counts[votes.voter] - posteriors
    priors, vote_counts = average_votes(votes.story, held_out / held_out.sum(axis=1, keepdims=True), votes.story_count)
    offsets = np.where(vote_counts[:, None] > 0, np.log(priors / base_rates), 0)
    joint = evidence + np.log(base_rates)
    gain = (logsumexp(joint + offsets, axis=1) - logsumexp(joint, axis=1)).sum()
    return offsets if gain > MIN_LOG_LIKELIHOOD_GAIN else np.zeros_like(offsets)
