"""A regression that weights people's and machines' votes by how well they predict other people, then outcomes."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize
from scipy.special import softmax

from newsjury_ensemble.aggregators._program_model import get_program_influence
from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.evidence.target import NO_LABEL
from newsjury_ensemble.final_labels.machines import MachineVotes
from newsjury_ensemble.final_labels.people import PeopleEvidence

MAX_FITTED_CELLS = 100_000
"""Each fit reads evenly spaced stories, with about this many observations times labels."""
CHUNK_SIZE = 20_000
MIN_PROBABILITY = 1e-3
SELECTION_DEVIATION = 10.0
"""The prior standard deviation of the extra intercepts of stories with an outcome, under selection bias."""

# The first weights, each with its prior mean, prior standard deviation and lower bound.
_PEOPLE_PRIORS = np.array(
    [
        (1, 0.3, 0.1),  # the label votes' log-likelihood
        (0, 0.3, 0),  # the same over the square root of their count, since people's errors are correlated
        (1, 0.3, 0.1),  # the logarithm of the mean probability vote
        (0, 0.3, 0),  # the factor on the machines' scores beside a probability vote, which has its own prior
        (0, 0.3, 0),  # how fast the machines' scores fade as label votes are added, since both err on the same stories
    ]
)
_MACHINE_FACTOR, _MACHINE_DECAY, _FIRST_MACHINE_WEIGHT = 3, 4, 5


class Samples(NamedTuple):
    """The training samples of one fit. Arrays have one row per sample."""

    story_indexes: Ints
    evidence: Floats
    """The summed log-likelihoods of the people's observations that the prediction may use."""
    evidence_counts: Ints
    mean_probabilities: Floats
    """The mean probability vote that the prediction may use, or NaN."""
    likelihoods: Floats
    """The likelihood of the predicted observation under each true label."""
    weights: Floats


def predict_probabilities(people: PeopleEvidence, machines: MachineVotes, true_labels: Ints) -> Floats:
    """Return each story's label probabilities. `true_labels` set weights, and are not used for their own story.

    A program's weight depends on which others vote beside it, so each common subset of programs has its own fit.
    """
    probabilities = _fit_and_predict(people, machines, true_labels, np.arange(len(true_labels)))
    for story_indexes, subset in machines.iter_program_subsets(true_labels == NO_LABEL):
        probabilities[story_indexes] = _fit_and_predict(people, subset, true_labels, story_indexes)
    return probabilities


def _fit_and_predict(people: PeopleEvidence, machines: MachineVotes, true_labels: Ints, story_indexes: Ints) -> Floats:
    """Fit on all stories, and return the probabilities of the sorted `story_indexes`."""
    story_count, label_count = people.mean_probabilities.shape
    evidence, counts = people.sum_by_story(story_count)
    influence = get_program_influence(people.overlap_count)
    weights, deviations = (np.concatenate(pair) for pair in zip(_PEOPLE_PRIORS.T, machines.get_prior(), strict=False))
    samples = zip(_sample_label_votes(people, counts, influence), _sample_probability_votes(people), strict=True)
    is_selected = (true_labels != NO_LABEL) & people.has_selection_bias
    weights = _fit_weights(Samples._make(map(np.concatenate, samples)), machines, weights, deviations, is_selected)
    outcome_samples = _sample_outcomes(people, true_labels, evidence, counts)
    weights = _fit_weights(outcome_samples, machines, weights, deviations, is_selected)
    evidence, counts = evidence[story_indexes], counts[story_indexes]
    mean_probabilities = people.mean_probabilities[story_indexes]
    chunks = np.array_split(story_indexes, len(story_indexes) // CHUNK_SIZE + 1)
    scores = np.concatenate([machines.build_design(chunk) @ weights[_FIRST_MACHINE_WEIGHT:] for chunk in chunks])
    factors = np.where(np.isnan(mean_probabilities[:, 0]), 1, weights[_MACHINE_FACTOR])
    factors *= (1.0 + counts) ** -weights[_MACHINE_DECAY]
    scores = scores.reshape(-1, label_count) * (factors * np.where(counts > 0, influence, 1))[:, None]
    scores += _get_people_features(evidence, counts, mean_probabilities) @ weights[:_MACHINE_FACTOR]
    return np.asarray(softmax(scores, axis=1))


def _get_people_features(evidence: Floats, counts: Ints, mean_probabilities: Floats) -> Floats:
    """Return an array of samples by labels by the first three features of `_PEOPLE_PRIORS`."""
    log_values = np.nan_to_num(np.log(np.maximum(mean_probabilities, MIN_PROBABILITY)))
    return np.stack([evidence, evidence / np.sqrt(np.maximum(counts, 1))[:, None], log_values], axis=2)


def _sample_rows(is_eligible: Flags, sizes: Ints | int) -> Ints:
    return np.flatnonzero(is_eligible)[:: int((is_eligible * sizes).sum()) // MAX_FITTED_CELLS + 1]


def _sample_label_votes(people: PeopleEvidence, counts: Ints, influence: float) -> Samples:
    """Each observation is predicted from those before it in a seeded shuffle, so every count of votes is calibrated."""
    sizes = counts * people.log_likelihoods.shape[1]
    stories = np.union1d(_sample_rows(counts > 1, sizes), _sample_rows(counts == 1, sizes))
    rows = np.flatnonzero(np.isin(people.story_indexes, stories))
    rows = rows[np.lexsort([np.random.default_rng(0).random(len(rows)), people.story_indexes[rows]])]
    stories, log_values = people.story_indexes[rows], people.log_likelihoods[rows]
    log_values = log_values - log_values.max(axis=1, keepdims=True)
    starts, cumulative = np.searchsorted(stories, stories), np.cumsum(log_values, axis=0) - log_values
    earlier = cumulative - cumulative[starts], np.arange(len(rows)) - starts
    likelihoods = np.exp(log_values / influence)
    return Samples(stories, *earlier, people.mean_probabilities[stories], likelihoods, np.ones(len(rows)))


def _sample_probability_votes(people: PeopleEvidence) -> Samples:
    """The machines alone predict each label, weighted by the people's mean probability of it."""
    label_count = people.mean_probabilities.shape[1]
    stories = _sample_rows(~np.isnan(people.mean_probabilities[:, 0]), label_count**2)
    likelihoods = np.tile(np.eye(label_count), (len(stories), 1))
    no_people = np.zeros_like(likelihoods), np.zeros(len(likelihoods), np.int64), np.full_like(likelihoods, np.nan)
    return Samples(stories.repeat(label_count), *no_people, likelihoods, people.mean_probabilities[stories].ravel())


def _sample_outcomes(people: PeopleEvidence, true_labels: Ints, evidence: Floats, counts: Ints) -> Samples:
    """Each outcome is predicted twice, at half weight: with the people's votes, and from the machines alone."""
    label_count = evidence.shape[1]
    stories = _sample_rows(true_labels != NO_LABEL, label_count).repeat(2)
    has_people = np.arange(len(stories)) % 2
    people_evidence = evidence[stories] * has_people[:, None], counts[stories] * has_people
    mean_probabilities = np.where(has_people[:, None], people.mean_probabilities[stories], np.nan)
    likelihoods = np.eye(label_count)[true_labels[stories]]
    return Samples(stories, *people_evidence, mean_probabilities, likelihoods, np.full(len(stories), 0.5))


def _fit_weights(
    samples: Samples, machines: MachineVotes, means: Floats, deviations: Floats, is_selected: Flags
) -> Floats:
    """Return the maximum a posteriori weights under independent normal priors (`means`, `deviations`).

    The stories in `is_selected` have extra intercepts, as in a case-control study. These are not returned.
    """
    if not (sample_count := len(samples.story_indexes)):
        return means
    stories, sample_stories = np.unique(samples.story_indexes, return_inverse=True)
    design, weight_count = machines.build_design(stories), len(means)
    if is_selected.any():
        label_count = samples.likelihoods.shape[1]
        intercepts = sparse.kron(is_selected[stories, None].astype(np.float64), np.eye(label_count), format="csr")
        design = sparse.csr_array(sparse.hstack([design, intercepts]))
        means = np.append(means, np.zeros(label_count))
        deviations = np.append(deviations, np.full(label_count, SELECTION_DEVIATION))
    features = _get_people_features(samples.evidence, samples.evidence_counts, samples.mean_probabilities)
    features = features.reshape(-1, _MACHINE_FACTOR)
    has_probabilities = ~np.isnan(samples.mean_probabilities[:, :1])
    log_counts = np.log1p(samples.evidence_counts)[:, None]
    to_stories = sparse.csr_array((np.ones(sample_count), (sample_stories, np.arange(sample_count))))

    def get_loss_and_gradient(z_scores: Floats) -> tuple[float, Floats]:
        weights = means + deviations * z_scores
        scores = (design @ weights[_FIRST_MACHINE_WEIGHT:]).reshape(len(stories), -1)[sample_stories]
        decay = np.exp(-weights[_MACHINE_DECAY] * log_counts)
        factors = decay * np.where(has_probabilities, weights[_MACHINE_FACTOR], 1)
        prior = softmax(factors * scores + (features @ weights[:_MACHINE_FACTOR]).reshape(scores.shape), axis=1)
        joint = prior * samples.likelihoods
        marginal = np.maximum(joint.sum(axis=1), 1e-300)
        errors = samples.weights[:, None] * (prior - joint / marginal[:, None])
        factor_gradient = (errors * scores * decay * has_probabilities).sum()
        decay_gradient = -(errors * scores * factors * log_counts).sum()
        machine_gradient = (to_stories @ (errors * factors)).ravel() @ design
        gradient = np.hstack([errors.ravel() @ features, factor_gradient, decay_gradient, machine_gradient])
        return z_scores @ z_scores / 2 - samples.weights @ np.log(marginal), z_scores + deviations * gradient

    lower_bounds = np.append(_PEOPLE_PRIORS[:, 2], np.full(len(means) - _FIRST_MACHINE_WEIGHT, -np.inf))
    bounds = Bounds((lower_bounds - means) / deviations, np.inf)
    result = minimize(get_loss_and_gradient, np.zeros(len(means)), jac=True, method="L-BFGS-B", bounds=bounds)
    return np.asarray(means + deviations * result.x)[:weight_count]
