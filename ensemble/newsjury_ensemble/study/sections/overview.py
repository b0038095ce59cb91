"""The first page: the summary over all targets, and the pre-registered primary test."""

import pandas as pd

from newsjury_ensemble import charts
from newsjury_ensemble.run import Run
from newsjury_ensemble.scoring.blocks import MIN_BLOCKS, build_blocks
from newsjury_ensemble.scoring.inference import ALPHA
from newsjury_ensemble.scoring.predictions import COMPUTED_KINDS, collect_predictions
from newsjury_ensemble.scoring.primary_test import find_primary_test_problem
from newsjury_ensemble.scoring.ranking import RANK_INTERVAL, score_predictions, select_distinct_voters
from newsjury_ensemble.scoring.seal import get_sealed_mask
from newsjury_ensemble.study.base import MAX_TOP_COMPUTED, MAX_TOP_PEOPLE, Section, build_placeholder
from newsjury_ensemble.study.formatting import build_table, format_count, format_list, format_stories
from newsjury_ensemble.study.glossary import define_terms
from newsjury_ensemble.study.sections.ranking import MEASURE_NAMES, describe_score


def build_overview_section(leaderboard: pd.DataFrame, summaries: dict[str, str]) -> Section:
    """Return the summary of `leaderboard` over all targets. `summaries` has each target's finding."""
    title, scored = "All targets", leaderboard.dropna(subset="rank_score")
    if scored.empty:
        return build_placeholder(
            title, "No voter has an MCC yet. That takes outcomes and answers of at least two labels."
        )
    skilled = select_distinct_voters(scored[scored["skill"] == "yes"])
    ranked_by = scored["ranked_by"].iloc[0]
    metric = MEASURE_NAMES[ranked_by]
    if (is_auc := scored["ranked_by"] == "auc").any():
        # On the scale of the IC beside it, chance is zero.
        scored = scored.assign(**{name: scored[name].mask(is_auc, 2 * scored[name] - 1) for name in RANK_INTERVAL})
        ranked_by, metric = "rank_correlation", "Rank correlation (IC, or 2 × AUC − 1)"
    answer = f"No voter shows skill on any of the {len(summaries)} targets."
    if len(skilled):
        targets, voters = skilled["target"].unique(), format_count(skilled["voter"].nunique(), "voter")
        answer = (
            f"Skill is shown on {len(targets)} of {len(summaries)} targets ({format_list(targets, 7)}), by {voters}."
        )
    ranked = scored[scored["n"] >= MIN_BLOCKS].drop_duplicates(["target", "voter"])
    best = ranked.groupby("target").head(1).set_index("target")
    ranked = ranked.sort_values("rank_low", ascending=False, kind="stable")
    is_computed, names = ranked["kind"].isin(COMPUTED_KINDS), ranked["voter"]
    plotted = [*names[is_computed].unique()[:MAX_TOP_COMPUTED], *names[~is_computed].unique()[:MAX_TOP_PEOPLE]]
    grid = ranked.pivot(index="voter", columns="target", values="rank_score")
    grid, caption = grid.reindex(index=plotted, columns=list(summaries)), f"{metric} by voter and target"
    heatmap = charts.plot_heatmap(f"{caption}. Above zero beats guessing; blank is undefined.", grid)
    tables = [
        build_table("Each target's answer", {"target": list(summaries), "answer": list(summaries.values())}),
        build_table(caption, grid.add_prefix(f"{ranked_by} ").reset_index(names="voter"), folded=True),
    ]
    caption = "Each target's leading voter, with the 95% interval. A hollow dot could be luck."
    names, has_skill = best.index + " " + best["voter"], best["skill"] == "yes"
    chart = charts.plot_intervals(caption, names, best["kind"], best[RANK_INTERVAL], metric, has_skill)
    figures, terms = [heatmap, chart] if plotted else [], define_terms(leaderboard["voter"])
    return {"title": title, "answer": answer, "charts": figures, "tables": tables, "terms": terms}


def build_primary_test_section(run: Run) -> Section:
    """Return the pre-registered test of `run`, which needs no correction. With a seal, only the test period is used."""
    title, evidence = "The test named beforehand", run.evidence
    settings, period = evidence.settings, get_sealed_mask(evidence)
    name, voter = settings.primary_target, settings.primary_voter
    if not name or not voter:
        return build_placeholder(title, "None is named. Set primary_target and primary_voter before unsealing.")
    if settings.sealed:
        answer = f"{voter} on {name} will be tested on {format_stories(int(period.sum()))}, which are sealed."
        if problem := find_primary_test_problem(evidence, run.forecasts):
            answer += f" The test cannot run yet. {problem}"
        return {"title": title, "answer": answer}
    if name not in evidence.targets or voter not in (preds := collect_predictions(run, name)).voters:
        return build_placeholder(
            title, f"There is no voter {voter} on a target {name}. Check primary_voter and primary_target."
        )
    preds = preds.select_names(voter).select_stories(period) if settings.seal_from else preds.select_names(voter)
    scores = score_predictions(preds, build_blocks(evidence, preds.target, preds.is_scored))
    row, period_phrase = scores.iloc[0], f"from {settings.seal_from}" if settings.seal_from else "with no period sealed"
    if pd.isna(row["p_value"]):
        answer = f"{voter} cannot be tested on {name}: "
        answer += f"that takes varied answers in {MIN_BLOCKS} independent blocks, and there are {row['blocks']}."
    else:
        answer = f"{voter} {'passes' if row['p_value'] <= ALPHA else 'fails'} on {name}: {describe_score(row)} "
        answer += f"on {format_stories(row['n'])} {period_phrase}, one-sided p = {row['p_value']:.2g}."
    method = "One test needs no correction, provided that it was chosen before its outcomes were seen."
    if settings.unsealing_count > 1:
        method += " Test periods have been opened more than once, so this no longer rules out luck."
    tables = [build_table("Primary test", scores.dropna(axis=1, how="all"))]
    return {"title": title, "answer": answer, "tables": tables, "method": method}
