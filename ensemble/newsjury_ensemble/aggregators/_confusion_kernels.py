"""Compiled kernels for confusion matrices.

A voter's matrix holds soft counts by true label and predicted label, and each row's total in an extra column.
"""

import numpy as np

from newsjury_ensemble.aggregators._kernels import argmax_row, compile_kernel, normalize_row, round_to_grid, softmax_row
from newsjury_ensemble.arrays import Flags, Floats, Ints

# Prior strengths are pseudo-counts of votes.
STRENGTH, RECENT_STRENGTH = 2.5, 5.0
"""Per cell: the shrinkage of a voter's matrix towards the adjusted pool rates."""
BIAS_STRENGTH = 12.0
"""Divided by the label count: the shrinkage of a voter's bias towards a label."""
SKILL_STRENGTH = 160.0
"""Divided by the label count: the shrinkage of a voter's skill relative to the pool."""
POOL_VOTERS, POOL_ACCURACY, POOL_HALF_WEIGHT = 5.0, 0.7, 20.0
"""The pool's prior, as a voter count and an accuracy, and the votes per label at which a real voter has weight 0.5."""

SYMMETRIC_STRENGTH = 10.0
"""How far a voter's single accuracy is shrunk to the pool's, in the symmetric model."""

RECENT_DECAY = 0.96
"""The factor by which a voter's recent counts decay with each of their resolved votes."""
DRIFT_RATE = 0.0002
"""The prior probability, at each vote, that a voter's behaviour changes."""


@compile_kernel
def fit_pool_rates(counts: Floats, pool: Floats) -> None:
    """Write the typical voter's rates into `pool`. Voters weigh about equally, so spammers cannot set the prior."""
    label_count = len(pool)
    for label in range(label_count):
        for predicted in range(label_count):
            pool[label, predicted] = 0
    for matrix in counts:
        for label in range(label_count):
            total = matrix[label, label_count]
            if total:
                for predicted in range(label_count):
                    pool[label, predicted] += round_to_grid(matrix[label, predicted] / (total + POOL_HALF_WEIGHT))
    error_rate = (1 - POOL_ACCURACY) / (label_count - 1)
    for label in range(label_count):
        for predicted in range(label_count):
            pool[label, predicted] += POOL_VOTERS * (POOL_ACCURACY if predicted == label else error_rate)
        normalize_row(pool[label])


@compile_kernel
def fit_pool_accuracy(counts: Floats, pool: Floats) -> None:
    """Write the symmetric model's rates into `pool`: one accuracy on the diagonal, and uniform errors."""
    label_count = len(pool)
    correct_weight, total_weight = POOL_VOTERS * POOL_ACCURACY, POOL_VOTERS
    for matrix in counts:
        correct_count, vote_count = _count_correct(matrix)
        correct_weight += round_to_grid(correct_count / (vote_count + POOL_HALF_WEIGHT))
        total_weight += round_to_grid(vote_count / (vote_count + POOL_HALF_WEIGHT))
    accuracy = correct_weight / total_weight
    for label in range(label_count):
        for predicted in range(label_count):
            pool[label, predicted] = accuracy if predicted == label else (1 - accuracy) / (label_count - 1)


@compile_kernel
def _count_correct(matrix: Floats) -> tuple[float, float]:
    correct_count = vote_count = 0.0
    for label in range(len(matrix)):
        correct_count, vote_count = correct_count + matrix[label, label], vote_count + matrix[label, len(matrix)]
    return correct_count, vote_count


@compile_kernel
def _fill_likelihoods(
    matrix: Floats, pool: Floats, symmetric: bool, predicted: int, likelihoods: Floats, biases: Floats
) -> None:
    """Write the probability of the label `predicted` under each true label into `likelihoods`."""
    if not symmetric:
        _fill_full_likelihoods(matrix, pool, STRENGTH, predicted, likelihoods, biases)
        return
    correct_count, vote_count = _count_correct(matrix)
    accuracy = (correct_count + SYMMETRIC_STRENGTH * pool[0, 0]) / (vote_count + SYMMETRIC_STRENGTH)
    for label in range(len(matrix)):
        likelihoods[label] = accuracy if predicted == label else (1 - accuracy) / (len(matrix) - 1)


@compile_kernel
def _fill_full_likelihoods(
    matrix: Floats, pool: Floats, strength: float, predicted: int, likelihoods: Floats, biases: Floats
) -> None:
    """Write the probability of `predicted` under each true label: the voter's rates in `matrix`, shrunk to `pool`.

    The pool's rates are first adjusted by the voter's bias towards each label and by their overall skill. Without the
    bias, a voter who always gives one label would seem well informed about every label that has been rare so far.
    """
    label_count = len(matrix)
    for vote in range(label_count):
        observed = baseline = BIAS_STRENGTH / label_count
        for label in range(label_count):
            observed += matrix[label, vote]
            baseline += matrix[label, label_count] * pool[label, vote]
        biases[vote] = observed / baseline
    total = correct = expected = accuracy = 0.0
    for label in range(label_count):
        likelihoods[label] = 0
        for vote in range(label_count):
            likelihoods[label] += pool[label, vote] * biases[vote]
        total += matrix[label, label_count]
        correct += matrix[label, label]
        accuracy += pool[label, label] / label_count
        expected += matrix[label, label_count] * pool[label, label] * biases[label] / likelihoods[label]
    hits, misses = SKILL_STRENGTH / label_count * accuracy, SKILL_STRENGTH / label_count * (1 - accuracy)
    row_prior = strength * label_count
    skill = (correct + hits) / (expected + hits) * (total - expected + misses) / (total - correct + misses)
    for label in range(label_count):
        prior = pool[label, predicted] * biases[predicted] * (skill if predicted == label else 1)
        prior /= likelihoods[label] + (skill - 1) * pool[label, label] * biases[label]
        likelihoods[label] = (matrix[label, predicted] + row_prior * prior) / (matrix[label, label_count] + row_prior)


@compile_kernel
def _get_cluster_weight(clusters: Ints, voters: Ints, voter: int) -> float:
    if not clusters[voter]:
        return 1.0
    member_count = 0
    for other in voters:
        member_count += clusters[other] == clusters[voter]
    return 1 / member_count


@compile_kernel
def fill_posterior(
    counts: Floats,
    pool: Floats,
    totals: Floats,
    recent: Floats,
    drift: Floats,
    clusters: Ints,
    symmetric: bool,
    tie_break_index: int,
    voters: Ints,
    votes: Floats,
    predicted: Ints,
    weights: Floats,
    out: Floats,
) -> None:
    """Fill each vote's `predicted` label and `weights`, and `out` with the base rate, log-likelihood and posterior."""
    label_count = len(totals)
    base_rate, log_likelihood, posterior = out[0], out[1], out[2]
    buffer = np.zeros((3, label_count))
    stable, drifted, biases = buffer[0], buffer[1], buffer[2]
    for row, voter in enumerate(voters):
        predicted[row] = argmax_row(votes[row], tie_break_index)
        weights[row] = _get_cluster_weight(clusters, voters, voter)
        _fill_likelihoods(counts[voter], pool, symmetric, predicted[row], stable, biases)
        if drift[voter]:
            _fill_full_likelihoods(recent[voter], pool, RECENT_STRENGTH, predicted[row], drifted, biases)
        for label in range(label_count):
            likelihood = stable[label] + drift[voter] * (drifted[label] - stable[label])
            log_likelihood[label] += round_to_grid(weights[row] * np.log(likelihood))
    for label in range(label_count):
        base_rate[label], posterior[label] = totals[label], np.log(totals[label]) + log_likelihood[label]
    normalize_row(base_rate)
    softmax_row(posterior)


@compile_kernel
def add_counts(counts: Floats, totals: Floats, voters: Ints, predicted: Ints, weights: Floats) -> None:
    """Add one story's votes to `counts` and `totals`, with `weights` on the true labels."""
    label_count = len(totals)
    for label in range(label_count):
        totals[label] += weights[label]
    for row, voter in enumerate(voters):
        for label in range(label_count):
            counts[voter, label, predicted[row]] += weights[label]
            counts[voter, label, label_count] += weights[label]


@compile_kernel
def set_outcome(counts: Floats, totals: Floats, voters: Ints, predicted: Ints, posterior: Floats, outcome: int) -> None:
    """Replace the `posterior` that a story was counted with by its `outcome`."""
    for label in range(len(posterior)):
        posterior[label] = (label == outcome) - posterior[label]
    add_counts(counts, totals, voters, predicted, posterior)
    for label in range(len(posterior)):
        posterior[label] = label == outcome


@compile_kernel
def update_drift(
    counts: Floats, pool: Floats, recent: Floats, drift: Floats, voters: Ints, predicted: Ints, outcome: int
) -> None:
    """Update each voter's `drift` by the vote's likelihood under `recent` and `counts`, then add it to `recent`."""
    label_count = len(pool)
    likelihoods, biases = np.empty(label_count), np.empty(label_count)
    for row, voter in enumerate(voters):
        _fill_full_likelihoods(counts[voter], pool, STRENGTH, predicted[row], likelihoods, biases)
        stable = (1 - drift[voter]) * likelihoods[outcome]
        _fill_full_likelihoods(recent[voter], pool, RECENT_STRENGTH, predicted[row], likelihoods, biases)
        drifted = drift[voter] * likelihoods[outcome]
        drift[voter] = DRIFT_RATE + (1 - 2 * DRIFT_RATE) * drifted / (drifted + stable)
        for label in range(label_count):
            for column in range(label_count + 1):
                # Without rounding, the counts would decay into subnormal numbers, which are slow.
                recent[voter, label, column] = round_to_grid(RECENT_DECAY * recent[voter, label, column])
        recent[voter, outcome, predicted[row]] += 1
        recent[voter, outcome, label_count] += 1


@compile_kernel
def run_em_pass(
    counts: Floats,
    pool: Floats,
    totals: Floats,
    clusters: Ints,
    symmetric: bool,
    starts: Ints,
    voters: Ints,
    predicted: Ints,
    posteriors: Floats,
    is_resolved: Flags,
    prior_offsets: Floats,
) -> float:
    """Run one EM pass over the unresolved stories, and return the largest change in `posteriors`.

    `prior_offsets` is added to the log-prior. It has a row per story, or no rows. Indexes are unsigned, which avoids
    the check for negative ones.
    """
    label_count, max_change = len(totals), 0.0
    log_likelihoods = _compute_log_likelihoods(counts, pool, symmetric, starts, voters, predicted, is_resolved)
    priors = np.empty(label_count)
    for label in range(label_count):
        priors[label] = round_to_grid(np.log(totals[label]))
    # The log-likelihoods are fixed during the pass, so each story can be recounted immediately.
    scores = np.empty(label_count)
    for story in range(len(starts) - 1):
        if is_resolved[story]:
            continue
        start, stop = np.uint64(starts[story]), np.uint64(starts[story + 1])
        for label in range(label_count):
            score = priors[label] + (prior_offsets[story, label] if len(prior_offsets) else 0.0)
            for row in range(start, stop):
                voter = np.uint64(voters[row])
                term = log_likelihoods[voter, np.uint64(predicted[row]), label]
                if clusters[voter]:
                    term = round_to_grid(term * _get_cluster_weight(clusters, voters[start:stop], voters[row]))
                score += term
            scores[label] = score
        softmax_row(scores)
        for label in range(label_count):
            change = scores[label] - posteriors[story, label]
            posteriors[story, label], max_change = scores[label], max(max_change, abs(change))
            totals[label] += change
            for row in range(start, stop):
                counts[np.uint64(voters[row]), label, np.uint64(predicted[row])] += change
                counts[np.uint64(voters[row]), label, label_count] += change
    return max_change


@compile_kernel
def _compute_log_likelihoods(
    counts: Floats, pool: Floats, symmetric: bool, starts: Ints, voters: Ints, predicted: Ints, is_resolved: Flags
) -> Floats:
    """Return log-likelihoods by voter, predicted label and true label, for the votes on unresolved stories."""
    label_count = len(pool)
    logs = np.empty((len(counts), label_count, label_count))
    is_needed = np.zeros((len(counts), label_count), dtype=np.bool_)
    for story in range(len(starts) - 1):
        if not is_resolved[story]:
            for row in range(np.uint64(starts[story]), np.uint64(starts[story + 1])):
                is_needed[np.uint64(voters[row]), np.uint64(predicted[row])] = True
    biases = np.empty(label_count)
    for voter in range(len(counts)):
        for vote in range(label_count):
            if is_needed[voter, vote]:
                _fill_likelihoods(counts[voter], pool, symmetric, vote, logs[voter, vote], biases)
                for label in range(label_count):
                    logs[voter, vote, label] = round_to_grid(np.log(logs[voter, vote, label]))
    return logs


@compile_kernel
def fill_held_out_likelihoods(
    counts: Floats, pool: Floats, symmetric: bool, voters: Ints, predicted: Ints, posteriors: Floats, out: Floats
) -> None:
    """Write each vote's probability under each true label into `out`, from `counts` less its row of `posteriors`."""
    label_count = len(pool)
    matrix, biases = np.empty((label_count, label_count + 1)), np.empty(label_count)
    for row, voter in enumerate(voters):
        for label in range(label_count):
            for column in range(label_count + 1):
                is_counted = column == predicted[row] or column == label_count
                matrix[label, column] = max(counts[voter, label, column] - is_counted * posteriors[row, label], 0.0)
        _fill_likelihoods(matrix, pool, symmetric, predicted[row], out[row], biases)
