"""The likelihood of the people's votes on each story, from one Dawid-Skene fit on all stories."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, log_softmax, logsumexp

from newsjury_ensemble.aggregators._confusion_mixture import ENTROPY_PENALTY
from newsjury_ensemble.aggregators._confusion_model import ConfusionModel
from newsjury_ensemble.aggregators._copier_clusters import find_copier_clusters
from newsjury_ensemble.aggregators._vote_history import VoteHistory
from newsjury_ensemble.aggregators.majority import average_votes
from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.evidence.base import Votes
from newsjury_ensemble.evidence.target import NO_LABEL
from newsjury_ensemble.final_labels.base_rates import estimate_prior_offsets, has_selection_bias, sum_rows

MAX_ITERATIONS = 100
TOLERANCE = 0.005
FULL_MODEL_MARGIN = 5.0
"""The gain in penalised held-out log-likelihood that full confusion matrices need over one accuracy per person."""


@dataclass(frozen=True)
class PeopleEvidence:
    """The people's observations, sorted by story: each is a label vote, or the label votes of one copier cluster."""

    story_indexes: Ints
    log_likelihoods: Floats
    """Observations by true labels."""
    mean_probabilities: Floats
    """Each story's mean probability vote, or NaN."""
    overlap_count: int
    """Stories with two people's votes, or with a person's vote and an outcome."""
    has_selection_bias: bool
    """Whether the stories with an outcome have other label frequencies than the rest."""

    def sum_by_story(self, story_count: int) -> tuple[Floats, Ints]:
        """Return the summed log-likelihoods and the observation count of each of `story_count` stories."""
        sums = sum_rows(self.story_indexes, self.log_likelihoods, story_count)
        return sums, np.bincount(self.story_indexes, minlength=story_count)


def fit_people(votes: Votes, true_labels: Ints) -> PeopleEvidence:
    """Estimate each person's errors from the other people's `votes`, and from `true_labels` where not NO_LABEL."""
    label_votes, probability_votes = votes.take(~votes.is_soft), votes.take(votes.is_soft)
    is_biased = has_selection_bias(votes, true_labels)
    likelihoods, cluster_ids = _fit_likelihoods(label_votes, true_labels, is_biased)
    voter_count = len(votes.voters)
    sources = np.where(cluster_ids > 0, cluster_ids - 1, np.arange(len(cluster_ids)))[label_votes.voter]
    keys, observation_indexes = np.unique(label_votes.story * voter_count + sources, return_inverse=True)
    return PeopleEvidence(
        keys // max(voter_count, 1),
        average_votes(observation_indexes, np.log(likelihoods), len(keys))[0],
        average_votes(probability_votes.story, probability_votes.probabilities, votes.story_count)[0],
        int(np.count_nonzero(np.diff(votes.story_offsets) + (true_labels != NO_LABEL) > 1)),
        is_biased,
    )


def _fit_likelihoods(votes: Votes, true_labels: Ints, is_biased: bool) -> tuple[Floats, Ints]:
    """Return each vote's held-out probability under each true label, and each voter's copier cluster.

    If `is_biased`, `true_labels` count towards the voters' errors, but not towards the base rates.
    """
    label_count, is_resolved = votes.probabilities.shape[1], true_labels != NO_LABEL
    # A single vote without an outcome carries no information about its voter, and only slows EM down.
    is_informative = (np.diff(votes.story_offsets) + is_resolved) > 1
    informative_votes = votes.take(is_informative[votes.story])
    story_indexes = np.flatnonzero(is_informative)
    history = VoteHistory.from_arrays(
        np.append(informative_votes.story_offsets[story_indexes], len(informative_votes.story)),
        informative_votes.voter,
        informative_votes.probabilities.argmax(axis=1),
        np.eye(label_count)[true_labels[story_indexes]] * is_resolved[story_indexes, None],
        is_resolved[story_indexes],
    )
    model = ConfusionModel(label_count, 0, symmetric=True)
    model.load_history(history, len(votes.voters))
    if is_biased:
        model.totals -= history.posteriors.sum(axis=0)
    model.refit_history(MAX_ITERATIONS, TOLERANCE)
    if history.size:
        model.copier_clusters = find_copier_clusters(history, len(model.copier_clusters))
    vote_labels = votes.probabilities.argmax(axis=1)

    def fit_and_score(offsets: Floats) -> tuple[float, Floats]:
        model.refit_history(MAX_ITERATIONS, TOLERANCE, offsets[story_indexes])
        posteriors = np.zeros((votes.story_count, label_count))
        posteriors[story_indexes] = history.posteriors
        likelihoods = model.get_held_out_likelihoods(votes.story, votes.voter, vote_labels, posteriors)
        log_priors = log_softmax(np.log(model.totals) + offsets, axis=1)
        log_priors[is_resolved & is_biased] = 0
        joint = log_priors + sum_rows(votes.story, np.log(likelihoods), votes.story_count)
        scores = np.where(is_resolved, joint[np.arange(votes.story_count), true_labels], logsumexp(joint, axis=1))
        return float(scores[story_indexes].sum() - ENTROPY_PENALTY * entr(history.posteriors).sum()), likelihoods

    offsets = np.zeros((votes.story_count, label_count))
    symmetric_score, symmetric_likelihoods = fit_and_score(offsets)
    is_inferred = (is_informative & ~is_resolved)[votes.story]
    offsets = estimate_prior_offsets(
        votes.take(is_inferred), np.log(symmetric_likelihoods[is_inferred]), model.totals / model.totals.sum()
    )
    if offsets.any():
        symmetric_score, symmetric_likelihoods = fit_and_score(offsets)
    model.symmetric = False
    full_score, full_likelihoods = fit_and_score(offsets)
    use_full = full_score > symmetric_score + FULL_MODEL_MARGIN
    return full_likelihoods if use_full else symmetric_likelihoods, model.copier_clusters
