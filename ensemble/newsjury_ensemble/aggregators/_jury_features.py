"""The features of the jury's two regressions. Every feature has a score for each label."""

import numpy as np

from newsjury_ensemble.aggregators._confusion_model import VoteLikelihood
from newsjury_ensemble.aggregators._kernels import compile_kernel, normalize_row, round_to_grid, softmax_row
from newsjury_ensemble.aggregators._online_regression import Features, RegressionPriors
from newsjury_ensemble.aggregators.votes import VoteArrays
from newsjury_ensemble.arrays import Flags, Floats, Ints

TEXT_PRIORS = RegressionPriors(
    common=(
        (1, 0.1),  # the base rate
        (0.5, 0.5),  # the models' mean log-probability, less the base rate's
    ),
    bias=0.1,
    specific=0.15,
    drift=1e-4,
)
VOTE_PRIORS = RegressionPriors(
    common=(
        (1, 0.5),  # label votes: the posterior from reliability and text, tempered because voters err together
        (0, 1),  # label votes: each label's fraction
        (0.2, 0.3),  # label votes: the text again
        (1, 0.2),  # probability votes: their mean logarithm
        (0, 0.15),  # probability votes: the same times ln(n) / 2, since many who agree may deserve more confidence
        (0, 0.2),  # probability votes: the text
    ),
    bias=0.5,
    specific=0.6,
    drift=1e-5,
)
SOFT_VOTE_SCALE, GROUP_SCALE = 8.0, 1.5
"""The prior scale of a probability voter's weight and of a group's, relative to a label voter's."""
MIN_PROBABILITY = 0.02
"""Probability votes are clipped at this value divided by the label count."""


def build_model_features(votes: Floats, base_rate: Floats) -> Features | None:
    """Return the features of the models' `votes`, or None if all abstain.

    Models enter as their mean and their differences from it, so that a duplicate adds no confidence.
    """
    common = np.zeros((2, len(base_rate)))
    models = np.empty(len(votes), dtype=np.int64)
    specific = np.empty(votes.shape)
    count = _fill_model_features(votes, base_rate, common, models, specific)
    return Features(common, models[:count], specific[:count]) if count else None


def build_vote_features(
    votes: VoteArrays, likelihood: VoteLikelihood, text: Floats, posterior: Floats, mean: Floats
) -> Features:
    """Return the features of `votes`, and write the untempered `posterior` and the `mean` vote."""
    count, label_count = votes.probabilities.shape
    common = np.zeros((6, label_count))
    owners = np.empty(2 * count, dtype=np.int64)
    specific = np.zeros((2 * count, label_count))
    weights = likelihood.weights
    if count > len(weights):
        weights = np.ones(count)
        weights[~votes.is_soft] = likelihood.weights
    inputs = votes.probabilities, votes.is_soft, weights, likelihood.log_likelihood, text, likelihood.base_rate
    _fill_vote_features(*inputs, common, specific, posterior, mean)
    count = _fill_voter_features(votes.voters, votes.groups, votes.is_soft, weights, owners, specific)
    return Features(common, owners[:count], specific[:count])


@compile_kernel
def _compute_clipped_log(probability: float, label_count: int) -> float:
    return round_to_grid(np.log(max(probability, MIN_PROBABILITY / label_count)))


@compile_kernel
def _fill_model_features(votes: Floats, base_rate: Floats, common: Floats, models: Ints, specific: Floats) -> int:
    count, label_count = 0, len(base_rate)
    for model in range(len(votes)):
        if not np.isnan(votes[model, 0]):
            for label in range(label_count):
                specific[count, label] = _compute_clipped_log(votes[model, label], label_count)
                common[1, label] += specific[count, label]
            models[count], count = model, count + 1
    for label in range(label_count):
        mean = common[1, label] / count
        for row in range(count):
            specific[row, label] -= mean
        common[0, label] = np.log(base_rate[label])
        common[1, label] = mean - common[0, label]
    return count


@compile_kernel
def _fill_vote_features(
    votes: Floats,
    is_soft: Flags,
    weights: Floats,
    log_likelihood: Floats,
    text: Floats,
    base_rate: Floats,
    common: Floats,
    specific: Floats,
    posterior: Floats,
    mean: Floats,
) -> None:
    """Write into `specific` each vote's difference from the mean of its kind.

    The text joins the mean of the label votes, so that even a single voter has a difference.
    """
    label_count = len(base_rate)
    for label in range(label_count):
        label_weight = soft_count = label_sum = log_sum = total = 0.0
        for row in range(len(votes)):
            total += round_to_grid(weights[row] * votes[row, label])
            if is_soft[row]:
                specific[row, label] = _compute_clipped_log(votes[row, label], label_count)
                soft_count, log_sum = soft_count + 1, log_sum + specific[row, label]
            else:
                specific[row, label] = votes[row, label]
                label_weight += round_to_grid(weights[row])
                label_sum += round_to_grid(weights[row] * votes[row, label])
        for row in range(len(votes)):
            center = log_sum / soft_count if is_soft[row] else (label_sum + text[label]) / (label_weight + 1)
            specific[row, label] -= center
        prior = np.log(max(text[label], 1e-9))
        if label_weight:
            common[0, label] = min(1.5 / np.sqrt(label_weight), 1) * (log_likelihood[label] + prior)
            common[1, label] = label_sum / label_weight
            common[2, label] = prior - np.log(base_rate[label])
        if soft_count:
            common[3, label] = log_sum / soft_count
            common[4, label] = log_sum / soft_count * np.log(soft_count) / 2
            common[5, label] = prior - np.log(base_rate[label])
        # A probability vote already includes its voter's prior.
        posterior[label] = log_likelihood[label] + (log_sum / soft_count if soft_count else prior)
        mean[label] = total
    softmax_row(posterior)
    normalize_row(mean)


@compile_kernel
def _fill_voter_features(
    voters: Ints, groups: Ints, is_soft: Flags, weights: Floats, owners: Ints, specific: Floats
) -> int:
    """Scale the voters' differences, and add each group's mean difference. Voters get even indexes, groups odd ones."""
    vote_count, label_count = len(voters), specific.shape[1]
    count, sizes, label_weight, soft_count = vote_count, np.zeros(len(owners)), 0.0, 0
    for row in range(vote_count):
        label_weight += 0 if is_soft[row] else round_to_grid(weights[row])
        soft_count += is_soft[row]
    for row in range(vote_count):
        index = vote_count
        while index < count and owners[index] != 2 * groups[row] + 1:
            index += 1
        owners[row], owners[index], count = 2 * voters[row], 2 * groups[row] + 1, max(count, index + 1)
        sizes[index] += round_to_grid(weights[row])
        scale = SOFT_VOTE_SCALE / soft_count if is_soft[row] else weights[row] / np.sqrt(label_weight)
        for label in range(label_count):
            specific[index, label] += round_to_grid(weights[row] * specific[row, label])
            specific[row, label] *= scale
    for index in range(vote_count, count):
        for label in range(label_count):
            specific[index, label] *= GROUP_SCALE / sizes[index]
    return count
