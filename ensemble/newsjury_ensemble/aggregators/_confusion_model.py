"""Dawid and Skene's model (1979) of each voter's errors, fitted as stories arrive."""

from dataclasses import dataclass

import numpy as np

from newsjury_ensemble.aggregators import _confusion_kernels as kernels
from newsjury_ensemble.aggregators._copier_clusters import find_copier_clusters
from newsjury_ensemble.aggregators._kernels import grow_array
from newsjury_ensemble.aggregators._vote_history import MAX_STORIES, VoteHistory
from newsjury_ensemble.aggregators.votes import VoteArrays
from newsjury_ensemble.arrays import Floats, Ints

LABEL_PRIOR = 5.0
"""The pseudo-count of stories per label."""
MAX_PASSES = 5
TOLERANCE = 1e-3


@dataclass(slots=True)
class VoteLikelihood:
    """The likelihood of one story's votes, each taken as its most likely label."""

    voters: Ints
    labels: Ints
    weights: Floats
    """1 for an independent voter. The weights of a cluster's members sum to 1."""
    base_rate: Floats
    log_likelihood: Floats
    """The votes' log-likelihood under each label."""
    posterior: Floats
    story_index: int = -1
    """The index in the history, once the story is counted."""


class ConfusionModel:
    """One confusion matrix per voter. A story counts with its posterior until its outcome replaces that.

    The posteriors are refitted whenever the story count has grown by a tenth. `is_robust` adds the search for voters
    who have changed and for clusters of copiers. A `symmetric` model has one accuracy per voter.
    """

    def __init__(
        self, label_count: int, tie_break_index: int, *, is_robust: bool = False, symmetric: bool = False
    ) -> None:
        self.tie_break_index, self.is_robust, self.symmetric = tie_break_index, is_robust, symmetric
        self.history = VoteHistory(label_count)
        self.counts: Floats = np.zeros((0, label_count, label_count + 1))
        self.totals: Floats = np.full(label_count, LABEL_PRIOR)
        self.copier_clusters: Ints = np.zeros(0, dtype=np.int64)
        """Voters with the same positive id count as one."""
        self._pool = np.empty((label_count, label_count))
        self._fit_pool()
        self._recent = np.zeros((0, label_count, label_count + 1))
        self._drift = np.zeros(0)
        """The probability that a voter is now better described by their recent counts."""
        self._next_refit, self._next_cluster_search = 2, 20

    def ensure_capacity(self, capacity: int) -> None:
        """Allocate matrices for `capacity` voters."""
        self.counts, self._recent = grow_array(self.counts, capacity), grow_array(self._recent, capacity)
        self.copier_clusters = grow_array(self.copier_clusters, capacity)
        self._drift = grow_array(self._drift, capacity)

    def compute_likelihood(self, votes: VoteArrays) -> VoteLikelihood:
        """Return the likelihood of `votes` and the posterior, without learning from them."""
        if votes.capacity > len(self.counts):
            self.ensure_capacity(votes.capacity)
        vote_count, label_count = votes.probabilities.shape
        labels = np.empty(vote_count, dtype=np.int64)
        weights = np.empty(vote_count)
        out = np.zeros((3, label_count))
        parameters = self.counts, self._pool, self.totals, self._recent, self._drift, self.copier_clusters
        arrays = votes.voters, votes.probabilities, labels, weights, out
        kernels.fill_posterior(*parameters, self.symmetric, self.tie_break_index, *arrays)
        return VoteLikelihood(votes.voters, labels, weights, out[0], out[1], out[2])

    def update_from_votes(self, likelihood: VoteLikelihood, *, is_fixed: bool = False) -> None:
        """Count the story of `likelihood`. If `is_fixed`, EM never revises its posterior."""
        if not len(likelihood.voters):
            return
        history, story = self.history, (likelihood.voters, likelihood.labels, likelihood.posterior)
        likelihood.story_index = story_index = history.add_story(*story)
        history.is_resolved[history.size - 1] = is_fixed
        kernels.add_counts(self.counts, self.totals, *story)
        if self.is_robust and story_index >= self._next_cluster_search:
            self._next_cluster_search = story_index + min(story_index, MAX_STORIES) // 3
            self.copier_clusters = find_copier_clusters(history, len(self.copier_clusters))
        if story_index >= self._next_refit:
            self._next_refit = story_index + 1 + min(story_index, MAX_STORIES) // 10
            self.refit_history(MAX_PASSES, TOLERANCE)

    def load_history(self, history: VoteHistory, voter_count: int) -> None:
        """Initialize a model of `voter_count` voters from `history`, where only resolved stories have a posterior."""
        self.ensure_capacity(voter_count)
        self.history = history
        for row in np.flatnonzero(history.is_resolved).tolist():
            vote_rows = slice(history.starts[row], history.starts[row + 1])
            voters, labels = history.voters[vote_rows], history.labels[vote_rows]
            kernels.add_counts(self.counts, self.totals, voters, labels, history.posteriors[row])

    def refit_history(self, max_passes: int, tolerance: float, prior_offsets: Floats | None = None) -> None:
        """Run up to `max_passes` of EM on the unresolved stories, until no posterior changes by `tolerance`.

        `prior_offsets`, stories by labels, is added to the log-prior.
        """
        history = self.history
        offsets = np.empty((0, len(self.totals))) if prior_offsets is None else prior_offsets
        stories = history.starts[: history.size + 1], history.voters, history.labels, history.posteriors
        for _ in range(max_passes):
            self._fit_pool()
            parameters = self.counts, self._pool, self.totals, self.copier_clusters, self.symmetric
            if kernels.run_em_pass(*parameters, *stories, history.is_resolved, offsets) < tolerance:
                break

    def get_held_out_likelihoods(self, stories: Ints, voters: Ints, labels: Ints, posteriors: Floats) -> Floats:
        """Return each vote's probability under each true label, without its own story's `posteriors` in the counts."""
        likelihoods = np.empty((len(voters), len(self.totals)))
        parameters = self.counts, self._pool, self.symmetric
        kernels.fill_held_out_likelihoods(*parameters, voters, labels, posteriors[stories], likelihoods)
        return likelihoods

    def _fit_pool(self) -> None:
        (kernels.fit_pool_accuracy if self.symmetric else kernels.fit_pool_rates)(self.counts, self._pool)

    def update_from_outcome(self, likelihood: VoteLikelihood, outcome: int) -> None:
        """Replace the posterior of the story of `likelihood` by its `outcome`."""
        voters, labels = likelihood.voters, likelihood.labels
        if self.is_robust and len(voters):
            kernels.update_drift(self.counts, self._pool, self._recent, self._drift, voters, labels, outcome)
        row = likelihood.story_index - self.history.dropped_count
        # A story that has left the window keeps its soft count, and the outcome is added to it.
        posterior = self.history.posteriors[row] if row >= 0 else np.zeros(len(self.totals))
        kernels.set_outcome(self.counts, self.totals, voters, labels, posterior, outcome)
        if row >= 0:
            self.history.is_resolved[row] = True
