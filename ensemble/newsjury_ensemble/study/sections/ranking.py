"""The leaderboard's main sections: the ranking, ensemble weights and power analysis."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from newsjury_ensemble import charts
from newsjury_ensemble.scoring.blocks import MIN_BLOCKS, RESAMPLE_COUNT, get_block_length
from newsjury_ensemble.scoring.inference import Z95
from newsjury_ensemble.scoring.power import POWER, compute_min_detectable_mcc, stories_needed
from newsjury_ensemble.scoring.predictions import COMPUTED_KINDS
from newsjury_ensemble.scoring.ranking import MCC_INTERVAL, RANK_INTERVAL, count_tests, select_distinct_voters
from newsjury_ensemble.study import formatting
from newsjury_ensemble.study.base import Section, Standing, build_placeholder
from newsjury_ensemble.study.formatting import build_table, format_ci, format_count, format_list, format_stories
from newsjury_ensemble.study.glossary import JURY_METHODS, define_terms

MEASURE_NAMES = {"mcc": "MCC", "brier_skill": "Brier skill", "auc": "AUC", "ic": "IC"}
_BASELINES = {"brier_skill": "Zero is the base rate", "auc": "Chance is 0.5"}
_MIN_REPORTED_DIFFERENCE = 0.02
_MAX_LEADERBOARD_ROWS = 200
_MAX_LINES = 12


def list_display_columns(ranked_by: str, has_returns: bool) -> list[str]:
    """Return the leaderboard columns that pages show, starting with the measure that ranks the voters."""
    probability_scores = ["brier_skill", "peer_score", "auc", *["ic", "ic_low", "ic_high"] * has_returns, "brier"]
    label_scores = [*MCC_INTERVAL, "f1", "accuracy", "precision", "recall"]
    leading = {"mcc": MCC_INTERVAL, "ic": ["ic", "ic_low", "ic_high", "auc"], "auc": ["auc"]}.get(ranked_by)
    leading = leading or probability_scores[:-1]
    columns = ["voter", "skill", *leading, "n", "coverage", "kind", *label_scores, *probability_scores, "log_loss"]
    return list(dict.fromkeys(columns))


def describe_score(row: "Mapping[str, Any] | pd.Series[Any]") -> str:
    """Return a phrase with the statistic that tested a leaderboard row, and for probabilities the Brier skill."""
    statistic = row["tested_by"]
    value, low, high = np.array([row.get(statistic + suffix) for suffix in ("", "_low", "_high")], dtype=np.float64)
    if np.isnan(value):
        return f"no {MEASURE_NAMES[statistic]}, as the answers or the outcomes never vary"
    phrase = f"{MEASURE_NAMES[statistic]} {format_ci(value, low, high)}"
    if statistic in ("mcc", row.get("ranked_by")):
        return phrase
    return f"Brier skill {row['brier_skill']:z.2f} and {phrase}"


def summarize_leaderboard(standing: Standing) -> str:
    """Return a sentence on which voters in `standing` show skill."""
    rows, story_count = select_distinct_voters(standing.rows), standing.story_count
    scope = f"{standing.phrase} " * bool(standing.target.horizon) + f"on {format_stories(story_count)}"
    if len(skilled := rows[rows["skill"] == "yes"]):
        best = skilled.iloc[0]
        return (
            f"{len(skilled):,} of {format_count(len(rows), 'voter')} show{'s' * (len(skilled) == 1)} skill {scope}. "
            f"{best['voter']} leads, with {describe_score(best)}"
            + (f" on {best['n']:,} of them." if best["n"] < 0.9 * story_count else ".")
            + _describe_shared_score(best)
        )
    if standing.blocks.count < MIN_BLOCKS:
        blocks = format_count(standing.blocks.count, "independent block")
        return f"No voter can show skill {scope}: they make {blocks}, and the test needs {MIN_BLOCKS}."
    return f"No voter shows skill {scope}."


def _describe_shared_score(row: "pd.Series[Any]") -> str:
    """Return a sentence with the score that ranks a computed voter, if it differs from that on all its answers."""
    if not abs(row["rank_score"] - row[row["ranked_by"]]) > _MIN_REPORTED_DIFFERENCE:
        return ""
    metric = MEASURE_NAMES[row["ranked_by"]]
    return f" Its {metric} is {row['rank_score']:z.2f} on the {row['rank_n']:,} that computed voters share."


def build_leaderboard_section(standing: Standing) -> Section:
    """Return the leaderboard of `standing`, with its chart and method."""
    title, rows, horizon = "Leaderboard", standing.rows, standing.target.horizon
    if not standing.story_count:
        requirement = "prices that cover the stories" if horizon else "outcomes, or stories with a label"
        answer = f"No scored story has an outcome {standing.phrase} yet. Add {requirement}."
        if standing.settings.mode == "live":
            answer = f"No live story has an outcome {standing.phrase} yet. Imported ones train, and are never scored."
        return build_placeholder(title, answer)
    ranked_by = next(iter(rows["ranked_by"]), "mcc")
    metric, plotted = MEASURE_NAMES[ranked_by], standing.top_rows.dropna(subset="rank_score")
    caption = f"{metric} with its 95% interval. {_BASELINES.get(ranked_by, 'Zero is chance')}. "
    caption += "A filled dot means skill; a hollow one could be luck."
    displayed = rows[(np.arange(len(rows)) < _MAX_LEADERBOARD_ROWS) | rows["voter"].isin(standing.top_rows["voter"])]
    columns = list_display_columns(ranked_by, horizon is not None)
    if len(shared_counts := rows["rank_n"][rows["rank_n"] != rows["n"]]):
        shared_count, column = shared_counts.iloc[0], f"{ranked_by}_shared"
        caption += f" Computed voters are compared on the {format_stories(shared_count)} that they share."
        columns.insert(columns.index("n") + 1, column)
        displayed = displayed.assign(**{column: displayed["rank_score"].where(displayed["rank_n"] == shared_count)})
    if displayed["same_as"].notna().any():
        columns.insert(columns.index("kind") + 1, "same_as")
    has_skill = plotted["skill"] == "yes"
    chart = charts.plot_intervals(caption, plotted["voter"], plotted["kind"], plotted[RANK_INTERVAL], metric, has_skill)
    tables = [build_table(f"Leaderboard, {standing.target.name}", rows, displayed[columns])]
    answer = summarize_leaderboard(standing)
    if len(untested := standing.before_cutoff_rows):
        caption = "Language models on stories from before their knowledge cutoff: not a forecast"
        tables.append(build_table(caption, untested, untested[[name for name in columns if name in untested]]))
        answer += " Votes by language models on returns that they may remember are listed apart, and not tested."
    return {
        "title": title,
        "answer": answer,
        "charts": [chart] if len(plotted) else [],
        "tables": tables,
        "terms": define_terms([*rows["voter"], *untested["voter"]]),
        "method": _describe_method(standing, "the interval's lower end" if ranked_by == "mcc" else metric),
    }


def _describe_method(standing: Standing, sort_key: str) -> str:
    """Return the method note of the leaderboard of `standing`, which is sorted by `sort_key`."""
    blocks, rows = standing.blocks, standing.rows
    units = "stories, with repeats kept together" + ", and of whole days" * bool(blocks.periods)
    if horizon := standing.target.horizon:
        unit = "trading day" if horizon.session_count else "day"
        units = f"blocks of {format_count(get_block_length(horizon), unit)}"
    method = (
        f"Intervals of MCC come from {RESAMPLE_COUNT:,} resamples of {units}. Skill means beating chance, by MCC for "
        f"labels and by rank for the others, after Holm's correction for all {count_tests(standing.board):,} tests "
        "on the board, so an interval can miss zero without it. A row that repeats another voter is not counted. "
        f"The order is skill, then {sort_key}; voters with under {MIN_BLOCKS} votes come last."
    )
    # For voters with too few blocks, a `skill` of `no` is not a test result.
    if blocks.count >= MIN_BLOCKS and len(untested := rows["voter"][rows["blocks"].between(1, MIN_BLOCKS - 1)]):
        method += f" The test needs answers in {MIN_BLOCKS} blocks, so it leaves out {format_list(untested)}."
    if blocks.price_moves:
        method += " Skill must also hold among stories whose last price move was alike, which rules out bid-ask bounce."
    elif blocks.periods:
        method += " Outcomes cluster by day, so skill must also hold across days or, with few days, within them."
    return method


def build_weights_section(standing: Standing) -> Section:
    """Return the section on the ensembles' weights over time in `standing`."""
    title, history = "Weights over time", standing.weights
    if history.empty:
        return build_placeholder(
            title, "No ensemble has experts to weigh. Add votes, or stories with text and outcomes."
        )
    kinds = dict(zip(standing.rows["voter"], standing.rows["kind"], strict=True))
    figures, latest = [], {}
    for ensemble, rows in history.groupby("ensemble", sort=True):
        grid = rows.pivot(index="position", columns="expert", values="weight")
        latest[str(ensemble)] = last = grid.ffill().iloc[-1].sort_values(ascending=False, kind="stable")
        # The one-sided ensembles weigh the same experts by the same rule, so they stay in the table.
        if ensemble not in ("ew-humans", "ew-machines"):
            grid = grid.iloc[charts.get_sample_indexes(len(grid), 120)]
            times = standing.run.evidence.stories["decision_at"].iloc[grid.index]
            x, x_title = formatting.get_story_axis(grid.index.to_numpy(), formatting.to_utc_array(times))
            lines = [charts.Line(name, x, grid[name], kinds.get(name, "")) for name in last.index[:_MAX_LINES]]
            subject = "each of its methods" if ensemble == "jury" else "each expert"
            figures.append(charts.plot_lines(f"The weight that {ensemble!s} gives {subject}", lines, x_title, "Weight"))
    name = "ew" if "ew" in latest else next(iter(latest))
    answer = f"In the end {name} trusts {latest[name].index[0]} most, with {latest[name].iloc[0]:.0%} of the weight."
    if not standing.has_skill:
        answer += " As no voter shows skill, that may be luck."
    final = pd.concat(latest, names=["ensemble", "expert"]).rename("weight").reset_index()
    tables, terms = [build_table("Latest weights", final, folded=True)], JURY_METHODS if "jury" in latest else {}
    return {"title": title, "answer": answer, "charts": figures, "tables": tables, "terms": terms}


def build_power_section(standing: Standing) -> Section:
    """Return the section on how many stories detect a given MCC, at the design effect observed in `standing`."""
    title, rows, count = "How many stories would it take?", standing.rows, standing.story_count
    test_count = max(count_tests(standing.board), 1)
    computed = rows[rows["kind"].isin(COMPUTED_KINDS) & (rows["blocks"] >= MIN_BLOCKS) & (rows["mcc"].abs() < 1)]
    errors = (computed["mcc_high"] - computed["mcc_low"]) / (2 * Z95) / np.sqrt(1 - computed["mcc"] ** 2)
    is_inflated = len(computed) and standing.target.is_return
    inflation = max(float((errors**2 * computed["n"]).median()), 1) if is_inflated else 1
    effect_sizes = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5)
    sample_sizes = pd.DataFrame({"mcc": effect_sizes})
    for column, tests in {"stories_on_this_board": test_count, "stories_if_named_beforehand": 1}.items():
        sample_sizes[column] = [stories_needed(size, tests, inflation) for size in effect_sizes]
    answer = f"An MCC of 0.10 would take about {format_stories(stories_needed(0.1, test_count, inflation))} to show."
    min_mcc = compute_min_detectable_mcc(count, test_count, inflation)
    if standing.blocks.count >= MIN_BLOCKS and min_mcc > 0:
        answer += f" The {count:,} here can show about {min_mcc:.2f} or more."
    return {
        "title": title,
        "answer": answer,
        "tables": [build_table("Stories needed", sample_sizes, folded=True)],
        "method": f"For a voter who answers every story, with an {POWER:.0%} chance of being found among "
        f"{format_count(test_count, 'test')}. "
        f"Going by the intervals here, {inflation:.1f} stories count as one independent story.",
    }
