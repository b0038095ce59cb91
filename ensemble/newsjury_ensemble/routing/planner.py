"""The accuracy and cost of each number of votes and mix of groups, estimated from a pilot's votes."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from newsjury_ensemble.aggregators.jury import Jury
from newsjury_ensemble.aggregators.majority import average_votes
from newsjury_ensemble.aggregators.stream import ReplayStream
from newsjury_ensemble.arrays import Flags, Ints
from newsjury_ensemble.evidence.base import Evidence, Votes
from newsjury_ensemble.evidence.target import NO_LABEL, Target
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.predictions import Forecast, argmax_rows
from newsjury_ensemble.progress import Progress, null_progress

MAX_STORIES = 2_000
MAX_MIXES = 100
_NO_VOTES_MESSAGE = "The planner needs a pilot's votes. Collect or import some first."
_VOTE_COUNT_GRID = (0, 1, 2, 3, 5, 7, 9, 15, 25)


def plan(
    evidence: Evidence,
    target: Target,
    prices: Mapping[str, float] | None = None,
    *,
    mixes: Sequence[Mapping[str, int]] | None = None,
    models: Sequence[Forecast] = (),
    progress: Progress = null_progress,
) -> pd.DataFrame:
    """Replay the first `MAX_STORIES` voted stories with random votes for each of `mixes`. Return the cheapest first.

    The columns are `votes:<group>` as requested, `votes` and `cost` per story as sampled, the accuracy of `majority`
    and `jury`, the jury's standard `error`, `n`, and `efficient` (no mix that costs as little does better). A vote
    costs 1 unless `prices` has its group. `against` is `outcomes`, or `all votes` for a pilot that has none: that is
    agreement with the jury on all votes, which overstates accuracy.

    Each language model is a group of its own, under its name. If `prices` are given, its default price is the mean
    `cost` of its votes.
    """
    evidence, model_prices = _separate_language_models(evidence, target, prices)
    votes, prices = evidence.get_votes(target), {**model_prices, **(prices or {})}
    if not len(votes.story):
        raise InputError(_NO_VOTES_MESSAGE)
    if any(not 0 <= price < math.inf for price in prices.values()):
        raise InputError(f"Each of `prices` must be a finite number, 0 or more, not {dict(prices)}.")
    if unknown := {group for mix in mixes or () for group in mix} - set(votes.groups):
        raise InputError(f"The pilot has no votes from {min(unknown)!r}. Its groups are: {', '.join(votes.groups)}.")
    story_indexes = np.unique(votes.story)[:MAX_STORIES]
    is_pilot, unrouted = votes.story <= story_indexes[-1], _with_settings(evidence, route_keeps_votes=True)

    def predict_labels(rows: Flags) -> Ints:
        return _predict_labels(replace(unrouted, votes=evidence.votes.take(rows)), target, models, story_indexes)[0]

    true_labels, against = target.true_labels[story_indexes], "outcomes"
    if (true_labels == NO_LABEL).all():
        true_labels, against = predict_labels(is_pilot), "all votes"
    has_outcome, ranks = true_labels != NO_LABEL, _rank_votes(votes)
    group_prices = np.array([prices.get(group, 1) for group in votes.groups])
    mixes, rows = mixes or _build_mixes(votes, ranks, list(model_prices)), []
    for index, mix in enumerate(mixes):
        progress(index / len(mixes), "Trying mixes of votes")
        requested_counts = np.array([mix.get(group, 0) for group in votes.groups])
        is_sampled = is_pilot & (ranks < requested_counts[votes.group])
        means, _ = average_votes(votes.story[is_sampled], votes.probabilities[is_sampled], votes.story_count)
        majority = argmax_rows(np.nan_to_num(means[story_indexes]), target.positive_index)
        accuracy = (predict_labels(is_sampled) == true_labels)[has_outcome].mean()
        rows.append(
            {f"votes:{group}": count for group, count in zip(votes.groups, requested_counts, strict=True)}
            | {
                "votes": is_sampled.sum() / len(story_indexes),
                "cost": group_prices[votes.group[is_sampled]].sum() / len(story_indexes),
                "majority": (majority == true_labels)[has_outcome].mean(),
                "jury": accuracy,
                "error": math.sqrt(accuracy * (1 - accuracy) / has_outcome.sum()),
                "n": has_outcome.sum(),
            }
        )
    table = pd.DataFrame(rows).sort_values(["cost", "jury"], ascending=[True, False], ignore_index=True)
    return table.assign(efficient=table["jury"] > table["jury"].cummax().shift(fill_value=-1), against=against)


@dataclass(frozen=True)
class RoutingSimulation:
    """What routing would have done with a pilot's votes, in arrival order. The site stores the field names as JSON."""

    stories: int
    taken: int
    full: int
    same: float
    """The fraction of stories with the same label as with all votes."""
    right: tuple[float, float] | None
    """The accuracy on stories with an outcome: when routed, and with all votes."""


def simulate_routing(evidence: Evidence, target: Target, models: Sequence[Forecast] = ()) -> RoutingSimulation:
    """Replay the same stories as `plan` with and without routing, under the settings of `evidence`."""
    story_indexes = np.unique(evidence.get_ensemble_votes(target).story)[:MAX_STORIES]
    if not len(story_indexes):
        raise InputError(_NO_VOTES_MESSAGE)
    routed = _with_settings(evidence, route=True, route_keeps_votes=False)
    unrouted = _with_settings(evidence, route_keeps_votes=True)
    routed_labels, used_count = _predict_labels(routed, target, models, story_indexes)
    full_labels, full_count = _predict_labels(unrouted, target, models, story_indexes)
    true_labels, accuracies = target.true_labels[story_indexes], None
    if (has_outcome := true_labels != NO_LABEL).any():
        is_correct = np.array([routed_labels, full_labels])[:, has_outcome] == true_labels[has_outcome]
        accuracies = float(is_correct[0].mean()), float(is_correct[1].mean())
    agreement = float((routed_labels == full_labels).mean())
    return RoutingSimulation(len(story_indexes), used_count, full_count, agreement, accuracies)


def _separate_language_models(
    evidence: Evidence, target: Target, prices: Mapping[str, float] | None
) -> tuple[Evidence, dict[str, float]]:
    """Return `evidence` with a group per language model and only votes usable on `target`, and those groups' prices."""
    if not evidence.model_prices:
        return evidence, {}
    votes = evidence.votes.take(~(evidence.votes.may_recall & target.is_return))
    voters, groups = (
        np.array(votes.voters, dtype=object)[votes.voter],
        np.array(votes.groups, dtype=object)[votes.group],
    )
    model_prices = {}
    for name, cost in evidence.model_prices.items():
        if (is_own := voters == name).any() and name not in votes.groups:
            group_price = (prices or {}).get(groups[is_own.argmax()], 1)
            model_prices[name], groups[is_own] = cost if prices and not math.isnan(cost) else group_price, name
    group_indexes, names = pd.factorize(groups)
    return replace(evidence, votes=replace(votes, group=group_indexes, groups=tuple(names))), model_prices


def _with_settings(evidence: Evidence, **overrides: bool) -> Evidence:
    return replace(evidence, settings=evidence.settings.with_overrides(**overrides))


def _predict_labels(evidence: Evidence, target: Target, models: Sequence[Forecast], indexes: Ints) -> tuple[Ints, int]:
    """Return a new jury's labels for the stories at `indexes`, and the number of votes that it used."""
    stream = ReplayStream(evidence, target, models, Jury(target.labels, target.positive_label))
    states = (state for _, state in itertools.islice(stream.iter_predictions(), int(indexes[-1]) + 1))
    rows, used_counts = zip(*((state.probabilities, len(state.votes.voters)) for state in states), strict=True)
    return argmax_rows(np.array(rows)[indexes], target.positive_index), sum(used_counts)


def _rank_votes(votes: Votes) -> Ints:
    """Return each vote's index in a seeded shuffle of its story and group, so that mixes are nested."""
    order = np.random.default_rng(0).permutation(len(votes.story))
    shuffled = pd.DataFrame({"story": votes.story[order], "group": votes.group[order]})
    ranks = np.empty_like(votes.story)
    ranks[order] = shuffled.groupby(["story", "group"]).cumcount()
    return ranks


def _build_mixes(votes: Votes, ranks: Ints, model_groups: list[str]) -> list[dict[str, int]]:
    """Return the finest grid of at most `MAX_MIXES` mixes. With too many groups for any, equal counts from each.

    Of the `model_groups`, a mix has none, one or all.
    """
    max_counts = {
        name: int(ranks[votes.group == index].max(initial=0)) + 1
        for index, name in enumerate(votes.groups)
        if name not in model_groups
    }
    subsets = dict.fromkeys([(), *((name,) for name in model_groups), tuple(model_groups)])
    for grid in (_VOTE_COUNT_GRID, (0, 1, 3, 5), (0, 1, 3), (0, 1)):
        levels = [[*(count for count in grid if count < max_count), max_count] for max_count in max_counts.values()]
        if math.prod(map(len, levels)) * len(subsets) <= MAX_MIXES:
            group_mixes = [dict(zip(max_counts, mix, strict=True)) for mix in itertools.product(*levels)]
            mixes = (mix | dict.fromkeys(subset, 1) for mix in group_mixes for subset in subsets)
            return [mix for mix in mixes if any(mix.values())]
    max_count = max(max_counts.values(), default=1)
    return [dict.fromkeys(votes.groups, count) for count in _VOTE_COUNT_GRID[1:] if count <= max_count]
