"""Checks that a seal's primary test can run, without reading a sealed outcome."""

from collections.abc import Collection, Mapping

import numpy as np

from newsjury_ensemble.arrays import Flags
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.learners import list_model_voters
from newsjury_ensemble.predictions import Forecast
from newsjury_ensemble.scoring.blocks import MIN_BLOCKS, count_possible_blocks
from newsjury_ensemble.scoring.seal import get_sealed_mask
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.targets import get_horizon
from newsjury_ensemble.voter_names import COMPUTED_VOTERS


def find_name_problem(
    settings: Settings, targets: Collection[str], voters: Collection[str], groups: Collection[str]
) -> InputError | None:
    """Return an error unless the primary test of `settings` names one of `targets` and a possible voter."""
    if settings.primary_target not in targets:
        detail = f"there is no target {settings.primary_target}. The targets are {', '.join(targets)}."
        return InputError.for_field("primary_target", detail)
    group_voters = [f"group:{name}" for name in groups]
    model_voters = [f"model:{name}" for name in list_model_voters(settings)]
    if settings.primary_voter not in (*voters, *COMPUTED_VOTERS, *group_voters, *model_voters):
        detail = f"there is no such voter as {settings.primary_voter}. Copy the name from the leaderboard."
        return InputError.for_field("primary_voter", detail)
    return None


def find_period_problem(evidence: Evidence, is_answered: Flags | None = None) -> InputError | None:
    """Return an error if the `is_answered` stories of the sealed period give too few blocks. No outcome is read."""
    settings, period = evidence.settings, get_sealed_mask(evidence) & evidence.is_scored
    horizon = get_horizon(str(settings.primary_target))
    block_count = count_possible_blocks(evidence, horizon, period if is_answered is None else period & is_answered)
    if block_count >= MIN_BLOCKS:
        return None
    return InputError.for_field(
        "seal_from",
        f"a test of {settings.primary_voter} on {settings.primary_target} needs {MIN_BLOCKS} independent "
        f"blocks of {'days' if horizon else 'stories'}, and the period from {settings.seal_from} gives {block_count}. "
        "Choose an earlier day, or add later stories and their votes.",
    )


def find_primary_test_problem(
    evidence: Evidence, forecasts: Mapping[str, list[Forecast]] | None = None
) -> InputError | None:
    """Return an error if the sealed primary test of `evidence` cannot run. Pass `forecasts` once they exist."""
    settings, votes = evidence.settings, evidence.votes
    target, voter = settings.primary_target, settings.primary_voter
    if not settings.sealed or not target or not voter:
        return None
    get_sealed_mask(evidence)  # Undated stories are the more basic error.
    if problem := find_name_problem(settings, evidence.targets, votes.voters, votes.groups):
        return problem
    is_answered = None
    if voter in votes.voters:
        is_own = votes.voter == votes.voters.index(voter)
        is_recallable = is_own & votes.may_recall & evidence.targets[target].is_return
        is_answered = np.isin(np.arange(votes.story_count), votes.story[is_own & ~is_recallable])
        if get_sealed_mask(evidence)[votes.story[is_recallable]].any() and find_period_problem(evidence, is_answered):
            detail = f"{voter} has too few votes on stories after its knowledge cutoff for a test on {target}."
            return InputError.for_field("primary_voter", f"{detail} Set its cutoff, or add votes on later stories.")
    elif forecasts is not None:
        answered = [forecast.is_answered for forecast in forecasts.get(target, []) if forecast.voter == voter]
        is_answered = answered[0] if answered else np.zeros(votes.story_count, dtype=bool)
    return find_period_problem(evidence, is_answered)
