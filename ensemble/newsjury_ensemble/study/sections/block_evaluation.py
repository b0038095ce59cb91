"""The ten-block evaluation: mean MCC, t-tests against logistic regression, and ANOVA."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import stdtr

from newsjury_ensemble import charts
from newsjury_ensemble.arrays import Flags, Ints
from newsjury_ensemble.scoring.inference import ALPHA, adjust_holm
from newsjury_ensemble.scoring.metrics import compute_mcc, count_cells
from newsjury_ensemble.scoring.predictions import ScoredPredictions
from newsjury_ensemble.study.base import Section, Standing, build_placeholder
from newsjury_ensemble.study.formatting import build_table, format_list
from newsjury_ensemble.targets import is_return_target

BLOCK_COUNT = 10
BASELINE = "model:lr"
SIZE_NAMES = ("smallest", "small", "middle", "large", "largest")
MIN_STORIES = 50


def _split_evenly(order: Ints, story_count: int, part_count: int) -> Ints:
    """Return, per story, its index among `part_count` equal consecutive parts of `order`."""
    part_index = np.zeros(story_count, dtype=np.int64)
    part_index[order] = np.arange(len(order)) * part_count // max(len(order), 1)
    return part_index


def compute_block_scores(preds: ScoredPredictions, story_mask: Flags | None = None) -> pd.DataFrame:
    """Return `voter`, `kind`, `block` and `mcc` for ten consecutive blocks of the stories in `preds`.

    Only the stories in `story_mask` are counted, if it is given. Blocks with constant outcomes are omitted.
    """
    story_count, size = len(preds.is_scored), len(preds.target.labels)
    stories = np.flatnonzero(np.bincount(preds.story_index, minlength=story_count))
    preds = preds if story_mask is None else preds.select_stories(story_mask)
    cell = preds.voter_index, _split_evenly(stories, story_count, BLOCK_COUNT)[preds.story_index]
    counts = count_cells((len(preds.voters), BLOCK_COUNT, size, size), *cell, preds.true_labels, preds.predicted_labels)
    # A constant prediction scores zero. If it were dropped, a constant baseline would have no blocks to test against.
    scores = np.where(np.count_nonzero(counts.sum(axis=-1), axis=-1) > 1, np.nan_to_num(compute_mcc(counts)), np.nan)
    voter, block = np.nonzero(~np.isnan(scores))
    names = {"voter": np.array(preds.voters)[voter], "kind": np.array(preds.kinds)[voter]}
    return pd.DataFrame({**names, "block": block + 1, "mcc": scores[voter, block]})


def run_t_tests(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each voter's mean and standard error of `scores`, and a paired two-sided t-test against `BASELINE`."""
    groups = scores.groupby(["voter", "kind"])
    summary = groups.agg(blocks=("mcc", "size"), mean_mcc=("mcc", "mean"), standard_error=("mcc", "sem"))
    summary = summary.reset_index("kind").assign(t=np.nan, p_value=np.nan)
    grid = scores.pivot_table(index="block", columns="voter", values="mcc")
    if BASELINE in grid:
        differences = grid.sub(grid[BASELINE], axis=0)
        differences = differences.loc[:, (differences.count() > 2) & (differences.max() - differences.min() > 1e-9)]
        summary["t"] = t = differences.mean() / differences.sem()
        summary["p_value"] = 2 * stdtr(differences.count() - 1, -t.abs())
    summary["p_adjusted"] = adjust_holm(summary["p_value"].to_numpy())
    return summary.sort_values("mean_mcc", ascending=False, kind="stable").reset_index()


def build_block_section(standing: Standing) -> Section:
    """Return the ten-block evaluation of the computed and most active voters in `standing`."""
    title, scores = "Ten-block evaluation", compute_block_scores(standing.active_answers)
    scores = scores[scores.groupby("voter")["mcc"].transform("size") > 2]
    if standing.story_count < MIN_STORIES or scores.empty:
        return build_placeholder(title, f"This needs {MIN_STORIES} scored stories, and varied answers on them.")
    summary = run_t_tests(scores)
    best, significant = summary.iloc[0], summary[summary["p_adjusted"] <= ALPHA]
    answer = f"{best['voter']} has the highest mean MCC, {best['mean_mcc']:z.2f} ± {best['standard_error']:.2f}. "
    if BASELINE not in set(summary["voter"]):
        answer += "The t-tests need logistic regression (lr) among the models."
    elif len(better := significant["voter"][significant["t"] > 0]):
        answer += f"Clearly better than logistic regression: {format_list(better)}."
    else:
        answer += "No voter is clearly better than logistic regression."
    intervals = summary["mean_mcc"].to_numpy()[:, None] + np.outer(summary["standard_error"], [0, -1, 1])
    caption = "Mean MCC over ten consecutive blocks, with one standard error"
    return {
        "title": title,
        "answer": answer,
        "charts": [charts.plot_intervals(caption, summary["voter"], summary["kind"], intervals, "MCC")],
        "tables": [
            build_table(f"Means and t-tests, {standing.target.name}", summary, folded=True),
            build_table(f"MCC by block, {standing.target.name}", scores, folded=True),
        ],
        "method": "For computed voters and the busiest people. One label throughout a block counts as an MCC of zero. "
        "The t-tests are paired by block and corrected by Holm's method. They take the ten blocks as independent; the "
        "leaderboard's test of skill is the stricter one.",
    }


def compute_size_scores(standing: Standing) -> pd.DataFrame:
    """Return the block scores of `standing` within each quintile of absolute returns, smallest first."""
    returns = np.abs(standing.target.returns)
    indexes = np.flatnonzero(standing.answers.is_scored & ~np.isnan(returns))
    quintile = _split_evenly(indexes[np.argsort(returns[indexes], kind="stable")], len(returns), len(SIZE_NAMES))
    masks = [(quintile == index) & ~np.isnan(returns) for index in range(len(SIZE_NAMES))]
    parts = [compute_block_scores(standing.active_answers, mask).assign(size=k) for k, mask in enumerate(masks, 1)]
    return pd.concat(parts, ignore_index=True)


def run_anova(scores: pd.DataFrame, factor: str) -> tuple[int, int, float, float] | None:
    """Return both degrees of freedom, F and p for `factor` in `scores`, with the block as a second factor.

    Voters on the same stories are not independent, so they are first averaged within each level and block.
    """
    means = scores.groupby([factor, "block"])["mcc"].mean().reset_index()
    blocks = pd.get_dummies(means["block"]).to_numpy(float)
    full_design = np.hstack([blocks, pd.get_dummies(means[factor], drop_first=True).to_numpy(float)])
    column_count = full_design.shape[1]
    if means[factor].nunique() < 2 or len(means) <= column_count or np.linalg.matrix_rank(full_design) < column_count:
        return None
    from statsmodels.regression.linear_model import OLS

    full, reduced = (OLS(means["mcc"].to_numpy(), design).fit() for design in (full_design, blocks))
    if full.ssr < 1e-18:
        return None
    with warnings.catch_warnings(action="ignore"):
        f, p_value, factor_df = full.compare_f_test(reduced)
    return int(factor_df), int(full.df_resid), float(f), float(p_value)


def build_anova_section(scores: list[pd.DataFrame], sizes: list[pd.DataFrame], has_skill: bool = True) -> Section:
    """Return the ANOVA of each target's block `scores` (with a `target` column) and each return target's `sizes`."""
    title, rows, figures = "What makes a difference? (ANOVA)", [], []
    horizons = [part for part in scores if part["target"].map(is_return_target).astype(bool).any()]
    factors = {"kind of voter": (scores, "kind"), "horizon": (horizons, "target"), "size of return": (sizes, "size")}
    for name, (parts, column) in factors.items():
        if parts and (result := run_anova(joined := pd.concat(parts), column)):
            rows.append((name, *result))
            means = joined.groupby([column, "block"], sort=False)["mcc"].mean().groupby(column, sort=False)
            intervals = means.mean().to_numpy()[:, None] + np.outer(means.sem(), [0, -1, 1])
            levels = [SIZE_NAMES[level - 1] if column == "size" else level for level in means.mean().index]
            caption = f"Mean MCC by {name}, with one standard error"
            figures.append(charts.plot_intervals(caption, levels, levels if column == "kind" else "", intervals, "MCC"))
    if not rows:
        return build_placeholder(
            title, f"This needs {MIN_STORIES} scored stories, and varied answers from two kinds of voter."
        )
    tests = pd.DataFrame(rows, columns=["factor", "factor_df", "residual_df", "F", "p_value"])
    tests["p_adjusted"] = adjust_holm(tests["p_value"].to_numpy())
    significant = tests["factor"][tests["p_adjusted"] <= ALPHA]
    answer = f"No clear difference in MCC by {format_list(tests['factor'])}."
    if len(significant):
        answer = f"MCC differs by {format_list(significant)}."
        answer += " But no voter shows skill, so no level is of any use." * (not has_skill)
    untested = [name for name in factors if name not in set(tests["factor"])]
    return {
        "title": title,
        "answer": answer,
        "charts": figures,
        "tables": [build_table("ANOVA", tests)],
        "method": "Two-way ANOVA of the ten blocks' mean MCC, with the block as the second factor."
        + f" Not tested, for lack of two levels: {format_list(untested)}." * bool(untested),
    }
