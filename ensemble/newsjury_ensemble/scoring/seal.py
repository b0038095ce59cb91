"""The sealed test period, whose outcomes are masked in every result until it is unsealed."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import Flags, to_micros
from newsjury_ensemble.durations import Horizon
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.target import NO_LABEL
from newsjury_ensemble.evidence.timeline import estimate_known_at
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.market.windows import BENCHMARK_JUMP, PRICE_JUMP, PRICE_TOLERANCE, REASONS
from newsjury_ensemble.run import Run
from newsjury_ensemble.scoring.blocks import to_local_days
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.settings.study import SEAL_ENTRY_PREFIX

if TYPE_CHECKING:
    from newsjury_ensemble.aggregators import ReplayResult


def get_sealed_mask(evidence: Evidence) -> Flags:
    """Return a mask of the test period in `evidence`: every story from the first decided on or after `seal_from`."""
    settings = evidence.settings
    if not settings.seal_from:
        return np.zeros(len(evidence.stories), dtype=bool)
    days = to_local_days(evidence.stories["decision_at"], settings.timezone)
    if len(days) and np.isnat(days).all():
        raise InputError("seal_from needs stories with a published_at. Add their times, or drop seal_from.")
    return np.logical_or.accumulate(days >= np.datetime64(settings.seal_from))


def mask_sealed_period(run: Run) -> Run:
    """Return `run` without the sealed period's outcomes, prices and weights. Forecasts are kept."""
    if not run.evidence.settings.sealed:
        return run
    seal_index = int((~get_sealed_mask(run.evidence)).sum())
    weights = run.weights[run.weights["position"] < seal_index]
    return replace(run, evidence=mask_sealed_evidence(run.evidence), weights=weights)


def get_visible_replays(run: Run) -> "dict[str, ReplayResult]":
    """Return the ensemble state of `run` by target; none if it learned sealed outcomes or a live ledger replaces it."""
    settings = run.evidence.settings
    return {} if settings.sealed or settings.mode == "live" else run.combined


def mask_sealed_evidence(evidence: Evidence) -> Evidence:
    """Return `evidence` without the outcomes, labels and prices of the sealed period."""
    if not evidence.settings.sealed:
        return evidence
    stories, prices, outcomes = evidence.stories, evidence.prices, evidence.outcomes
    is_sealed = get_sealed_mask(evidence)
    seal_index = int((~is_sealed).sum())
    targets, is_visible = {}, np.ones(len(outcomes), dtype=bool)
    rows = pd.Index(stories["id"]).get_indexer(pd.Index(outcomes["story"]))
    for name, target in evidence.targets.items():
        # A return window that extends into the period would leak its first days.
        is_hidden = is_sealed | ((target.known_from > seal_index) & target.is_return & is_sealed.any())
        targets[name] = replace(
            target,
            true_labels=np.where(is_hidden, NO_LABEL, target.true_labels),
            training_labels=np.where(is_hidden, NO_LABEL, target.training_labels),
            returns=np.where(is_hidden, np.nan, target.returns),
        )
        is_visible &= ~((outcomes["target"] == name).to_numpy() & np.append(is_hidden, False)[rows])
    price_days = to_local_days(prices["timestamp"], evidence.settings.timezone)
    return replace(
        evidence,
        stories=stories.assign(label=stories["label"].mask(is_sealed, "")),
        targets=targets,
        prices=prices[price_days < np.datetime64(evidence.settings.seal_from)],
        outcomes=outcomes[is_visible],
        unresolved=evidence.unresolved[~_find_sealed_jumps(evidence, seal_index)],
    )


def _find_sealed_jumps(evidence: Evidence, seal_index: int) -> Flags:
    """Mark the rows of `unresolved` that report a price jump in a window that may reach into the sealed period."""
    unresolved, decisions = evidence.unresolved, to_micros(evidence.stories["decision_at"])
    is_jump = unresolved["reason"].isin([REASONS[PRICE_JUMP], REASONS[BENCHMARK_JUMP]]).to_numpy()
    is_sealed = np.zeros(len(unresolved), dtype=bool)
    if seal_index == len(decisions):
        return is_sealed
    story_indices = pd.Index(evidence.stories["id"]).get_indexer(pd.Index(unresolved["story"]))
    for name in unresolved["target"][is_jump].unique():
        is_selected = is_jump & (unresolved["target"] == name).to_numpy()
        ends = estimate_known_at(decisions[story_indices[is_selected]], Horizon.parse(name), evidence.settings.exchange)
        # The start price and the end price may each be late by the tolerance.
        is_sealed[is_selected] = ends >= decisions[seal_index] - 2 * PRICE_TOLERANCE
    return is_sealed


def seal_period(
    settings: Settings, username: str, day: str, target: str | None, voter: str | None, *, was_shown: bool
) -> Settings:
    """Return `settings` sealed from `day`, with a log entry. `was_shown`: the period's scores were displayed before."""
    updated = settings.with_overrides(seal_from=day, primary_target=target, primary_voter=voter)
    if settings.sealed and str(updated.seal_from) > str(settings.seal_from):
        reason = f"a later day than {settings.seal_from} would open sealed days. Unseal first."
        raise InputError.for_field("seal_from", reason)
    entry = SEAL_ENTRY_PREFIX + _format_log_entry(updated, username) + " after its scores had been shown" * was_shown
    return updated.with_overrides(unsealings=(*settings.unsealings, entry))


def unseal(settings: Settings, by: str, at: datetime | None = None) -> Settings:
    """Return `settings` with the test period unsealed and a new entry in the log, `unsealings`.

    `by` is the user's name and `at` the time, by default now. Store the result: every report prints the whole log.
    """
    return settings.with_overrides(unsealings=(*settings.unsealings, f"unsealed {_format_log_entry(settings, by, at)}"))


def rename_in_seal(settings: Settings, old_name: str, new_name: str) -> Settings:
    """Return `settings` with `old_name` replaced by `new_name` in the seal's log and in `primary_voter`."""
    log = [entry.replace(f" by {old_name} (", f" by {new_name} (") for entry in settings.unsealings]
    log = [entry.replace(f"; primary: {old_name} on ", f"; primary: {new_name} on ") for entry in log]
    primary_voter = new_name if settings.primary_voter == old_name else settings.primary_voter
    return settings.with_overrides(unsealings=log, primary_voter=primary_voter)


def _format_log_entry(settings: Settings, username: str, timestamp: datetime | None = None) -> str:
    utc_time = (timestamp or datetime.now(UTC)).astimezone(UTC)
    primary = f"{settings.primary_voter} on {settings.primary_target}" if settings.primary_voter else "none"
    return f"{utc_time:%Y-%m-%d %H:%M:%S} UTC by {username} (period from {settings.seal_from}; primary: {primary})"
