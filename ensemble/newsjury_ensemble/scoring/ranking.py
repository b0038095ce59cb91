"""The leaderboard: every voter's scores on every target, with corrected tests, in rank order."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from newsjury_ensemble.arrays import Ints
from newsjury_ensemble.evidence.base import Votes
from newsjury_ensemble.run import Run
from newsjury_ensemble.scoring.blocks import MIN_BLOCKS, Blocks, build_blocks
from newsjury_ensemble.scoring.duplicates import find_duplicated_voters
from newsjury_ensemble.scoring.inference import ALPHA, adjust_holm, estimate_mcc
from newsjury_ensemble.scoring.metrics import compute_metrics
from newsjury_ensemble.scoring.predictions import (
    COMPUTED_KINDS,
    ScoredPredictions,
    collect_predictions,
    has_probability_votes,
    has_score_votes,
)
from newsjury_ensemble.scoring.probabilities import compute_peer_scores, estimate_auc, estimate_brier_skill, estimate_ic
from newsjury_ensemble.scoring.seal import mask_sealed_period
from newsjury_ensemble.scoring.significance import (
    choose_rank_statistic,
    choose_statistics,
    compute_p_values,
    has_enough_periods,
)
from newsjury_ensemble.voter_names import is_before_cutoff

MCC_INTERVAL = ["mcc", "mcc_low", "mcc_high"]
RANK_INTERVAL = ["rank_score", "rank_low", "rank_high"]
LEADERBOARD_COLUMNS = (
    *("target", "voter", "kind", "n", "coverage", "mcc", "mcc_low", "mcc_high", "f1", "auc", "accuracy", "brier"),
    *("skill", "precision", "recall", "log_loss", "blocks", "p_value", "p_adjusted"),
    *("brier_skill", "peer_score", "ic", "ic_low", "ic_high", "tested_by", "same_as"),
    *("ranked_by", "rank_n", *RANK_INTERVAL),
)
MIN_SHARED_STORIES = 100
MIN_SHARED_FRACTION = 2 / 3

Estimator = Callable[[ScoredPredictions, Blocks], pd.DataFrame]
"""Returns one row per voter. The first three columns are a measure and the ends of its 95% interval."""
_RANK_ESTIMATORS: dict[str, Estimator] = {
    "mcc": estimate_mcc,
    "brier_skill": estimate_brier_skill,
    "ic": estimate_ic,
    "auc": estimate_auc,
}


def score_predictions(preds: ScoredPredictions, blocks: Blocks) -> pd.DataFrame:
    """Return each voter's metrics, intervals over `blocks` and unadjusted p-value for `preds`."""
    mcc, brier, ic = (_apply_estimator(f, preds, blocks) for f in (estimate_mcc, estimate_brier_skill, estimate_ic))
    scores = pd.concat([compute_metrics(preds), mcc.drop(columns="mcc"), brier, ic], axis=1)
    statistics = pd.array(choose_statistics(preds), dtype="str")
    return scores.assign(p_value=compute_p_values(preds, blocks), tested_by=statistics, target=preds.target.name)


def _apply_estimator(estimator: Estimator, preds: ScoredPredictions, blocks: Blocks) -> pd.DataFrame:
    """Apply `estimator`. Where outcomes cluster by day, the interval also covers the one over whole periods."""
    estimates = estimator(preds, blocks)
    if blocks.periods:
        _, low, high = estimates.columns[:3]
        by_period = estimator(preds, blocks.periods)[[low, high]]
        by_period.loc[~has_enough_periods(preds, blocks.periods)] = np.nan
        estimates[low] = np.fmin(estimates[low], by_period[low])
        estimates[high] = np.fmax(estimates[high], by_period[high])
    return estimates


def build_leaderboard(run: Run) -> pd.DataFrame:
    """Return a row per target and voter of `run`, sorted by skill, then enough votes, then the `ranked_by` metric."""
    run = mask_sealed_period(run)
    parts = [_score_target(run, name).assign(target_index=i) for i, name in enumerate(run.evidence.targets)]
    if not parts:
        return pd.DataFrame(columns=list(LEADERBOARD_COLUMNS))
    rows = pd.concat(parts, ignore_index=True)
    source_rows, p_values = _find_source_rows(rows), rows["p_value"].to_numpy()
    rows["has_enough_votes"], rows["is_original"] = rows["n"] >= MIN_BLOCKS, rows["same_as"].isna()
    # A duplicate is not a separate test, and is never more significant than the voter that it duplicates.
    rows["p_adjusted"] = np.maximum(adjust_holm(np.where(rows["is_original"], p_values, np.nan))[source_rows], p_values)
    # A perfect `ic` has no interval, and AUC has none at all.
    is_above_chance = np.where(rows["tested_by"] == "mcc", rows["mcc_low"] > 0, True)
    is_above_chance &= ~((rows["tested_by"] == "ic") & (rows["ic_low"] <= 0)).to_numpy()
    rows["skill"] = np.where((rows["p_adjusted"] <= ALPHA) & is_above_chance, "yes", "no")
    # A duplicate is listed right after the voter that it duplicates.
    sort_key = np.where(rows["ranked_by"] == "mcc", rows["rank_low"], rows["rank_score"])[source_rows]
    rows = rows.assign(sort_key=sort_key, source_name=rows["voter"].to_numpy()[source_rows])
    rows["may_recall"] = rows["voter"].map(is_before_cutoff)
    ascending = {"target_index": True, "may_recall": True, "skill": False, "has_enough_votes": False, "sort_key": False}
    ascending |= {"source_name": True, "is_original": False, "voter": True}
    rows = rows.sort_values(list(ascending), ascending=list(ascending.values()), ignore_index=True)
    return rows[list(LEADERBOARD_COLUMNS)]


def add_missing_columns(leaderboard: pd.DataFrame) -> pd.DataFrame:
    """Return a stored `leaderboard` with all current columns. Before 0.3.0, MCC both tested and ranked every voter."""
    if "ranked_by" in leaderboard:
        return leaderboard
    rank_columns = {"rank_n": "n", "rank_score": "mcc", "rank_low": "mcc_low", "rank_high": "mcc_high"}
    copies = {name: leaderboard[source] for name, source in rank_columns.items()}
    leaderboard = leaderboard.assign(tested_by="mcc", ranked_by="mcc", same_as=None, **copies)
    return leaderboard.reindex(columns=list(dict.fromkeys([*LEADERBOARD_COLUMNS, *leaderboard.columns])))


def select_distinct_voters(leaderboard: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `leaderboard` that do not duplicate another voter."""
    return leaderboard[leaderboard["same_as"].isna()]


def count_tests(leaderboard: pd.DataFrame) -> int:
    """Return the size of the family of tests in `leaderboard` that Holm's correction covers."""
    return int(select_distinct_voters(leaderboard)["p_value"].count())


def _choose_ranking_measure(votes: Votes, preds: ScoredPredictions) -> str:
    """Return the measure that orders the voters of `preds`, by what most of the project's `votes` are."""
    if has_score_votes(votes):
        return choose_rank_statistic(preds)
    return "brier_skill" if has_probability_votes(votes) else "mcc"


def _score_target(run: Run, target_name: str) -> pd.DataFrame:
    preds = collect_predictions(run, target_name)
    blocks = build_blocks(run.evidence, preds.target, preds.is_scored)
    scores = score_predictions(preds, blocks)
    ranked_by = _choose_ranking_measure(run.evidence.votes, preds)
    estimates = _apply_estimator(estimate_auc, preds, blocks) if ranked_by == "auc" else scores
    rank_values = estimates[[ranked_by, f"{ranked_by}_low", f"{ranked_by}_high"]].to_numpy(copy=True)
    rank_counts = preds.counts.copy()
    voter_indexes, shared = _select_shared_predictions(preds)
    if (shared.counts != rank_counts[voter_indexes]).any():
        rank_values[voter_indexes] = _apply_estimator(_RANK_ESTIMATORS[ranked_by], shared, blocks).iloc[:, :3]
        rank_counts[voter_indexes] = shared.counts
    return scores.assign(
        peer_score=compute_peer_scores(preds),
        same_as=pd.array(find_duplicated_voters(preds), dtype="str"),
        ranked_by=ranked_by,
        rank_n=rank_counts,
        **dict(zip(RANK_INTERVAL, rank_values.T, strict=True)),
    )


def _select_shared_predictions(preds: ScoredPredictions) -> tuple[list[int], ScoredPredictions]:
    """Return the computed voters that are ranked on the same stories, and their `preds` for those.

    The stories are the ones with votes, unless those are few. Voters are added by descending coverage, except one that
    would leave under `MIN_SHARED_FRACTION` of them, such as a group that saw a small sample.
    """
    is_shared = np.zeros_like(preds.is_scored)
    is_shared[preds.select_names("majority").story_index] = True
    if is_shared.sum() < min(MIN_SHARED_STORIES, preds.is_scored.sum() / 2):
        is_shared = preds.is_scored
    min_story_count, voter_indexes = max(MIN_SHARED_FRACTION * is_shared.sum(), 1), []
    computed = [index for index, kind in enumerate(preds.kinds) if kind in COMPUTED_KINDS]
    for index in sorted(computed, key=lambda index: -preds.counts[index]):
        is_answered = np.zeros_like(is_shared)
        is_answered[preds.story_index[preds.get_rows(index)]] = True
        if (is_shared & is_answered).sum() >= min_story_count:
            is_shared = is_shared & is_answered
            voter_indexes.append(index)
    shared = preds.select_voters(voter_indexes)
    # `is_scored` is unchanged, so that `brier_skill` keeps the leaderboard's base rate.
    return voter_indexes, shared.select_rows(np.flatnonzero(is_shared[shared.story_index]))


def _find_source_rows(leaderboard: pd.DataFrame) -> Ints:
    """Return, per row, the row of the voter in `same_as`, or else the row itself."""
    rows = {key: row for row, key in enumerate(zip(leaderboard["target"], leaderboard["voter"], strict=True))}
    keys = zip(leaderboard["target"], leaderboard["same_as"], strict=True)
    return np.array([rows.get(key, row) for row, key in enumerate(keys)], dtype=np.int64)
