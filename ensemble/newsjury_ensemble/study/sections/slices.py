"""The leaderboard by period, topic, symbol, kind of voter and size of return (the stress test)."""

from dataclasses import replace

import numpy as np
import pandas as pd

from newsjury_ensemble import charts
from newsjury_ensemble.arrays import Flags
from newsjury_ensemble.scoring.blocks import MIN_BLOCKS
from newsjury_ensemble.scoring.inference import estimate_mcc
from newsjury_ensemble.scoring.metrics import compute_metrics, safe_divide
from newsjury_ensemble.scoring.predictions import ScoredPredictions
from newsjury_ensemble.scoring.ranking import MCC_INTERVAL
from newsjury_ensemble.study.base import Section, Standing, build_placeholder
from newsjury_ensemble.study.formatting import build_table, format_ci, format_count, format_stories

PERCENTS = (10, 20, 30, 40, 50, 100)
_MIN_STORIES = 50
MAX_SLICES = 12
_MAX_PLOTTED_VOTERS = 7


def compute_slice_metrics(preds: ScoredPredictions, facet: pd.DataFrame, name: str) -> pd.DataFrame:
    """Return every metric of `preds` by voter and by column of `facet`, whose name goes in the column `name`."""
    indicators, voter_count = facet.to_numpy(), len(preds.voters)
    rows = [np.flatnonzero(np.ascontiguousarray(column).take(preds.story_index)) for column in indicators.T]
    value, row = np.repeat(np.arange(len(rows)), list(map(len, rows))), np.concatenate(rows)
    # Treat each (value, voter) pair as a separate voter, so that one call scores them all.
    expanded = replace(
        preds.select_rows(row),
        voters=preds.voters * facet.shape[1],
        kinds=preds.kinds * facet.shape[1],
        voter_index=value * voter_count + preds.voter_index[row],
    )
    scores = compute_metrics(expanded)
    scores["coverage"] = safe_divide(expanded.counts, indicators[preds.is_scored].sum(axis=0).repeat(voter_count))
    scores.insert(0, name, facet.columns.astype("str").repeat(voter_count))
    return scores[scores["n"] > 0]


def build_facet_section(standing: Standing, name: str) -> Section:
    """Return the scores of `standing` by the facet `name`: `period`, `topic` or `symbol`."""
    title = f"By {name}"
    facet = getattr(standing.facets, f"{name}s")
    facet = facet.loc[:, facet[standing.answers.is_scored].sum() >= MIN_BLOCKS].iloc[:, :MAX_SLICES]
    if facet.shape[1] < 2 or standing.top_rows["mcc"].isna().all():
        return build_placeholder(
            title, f"This needs two or more {name}s with {MIN_BLOCKS} answered and scored stories each."
        )
    scores = compute_slice_metrics(standing.top_answers, facet, name)
    names = list(standing.top_rows.dropna(subset="mcc")["voter"])
    preferred = filter(None, ["jury" if "jury" in names else None, standing.best_human, standing.best_machine])
    usable = scores[scores["n"] >= MIN_BLOCKS].dropna(subset="mcc")
    if usable.empty:
        return build_placeholder(title, f"No voter has {MIN_BLOCKS} varied answers on any one {name}.")
    usable_voters = set(usable["voter"])
    names = [voter for voter in dict.fromkeys([*preferred, *names]) if voter in usable_voters][:_MAX_PLOTTED_VOTERS]
    grid = usable.drop_duplicates([name, "voter"]).pivot(index=name, columns="voter", values="mcc")
    voter_rows = usable[usable["voter"] == names[0]].sort_values("mcc")
    worst, best = voter_rows.iloc[0], voter_rows.iloc[-1]
    topic_note = " Topics were learned from the texts." * (name == "topic" and standing.facets.has_learned_topics)
    return {
        "title": title,
        "answer": f"The MCC of {names[0]} runs from {worst['mcc']:z.2f} ({worst[name]}, {format_stories(worst['n'])}) "
        f"to {best['mcc']:z.2f} ({best[name]}, {format_stories(best['n'])}).",
        "charts": [charts.plot_heatmap(f"MCC by {name}", grid.reindex(index=facet.columns, columns=names))],
        "tables": [build_table(f"Scores by {name}, {standing.target.name}", scores, folded=True)],
        "method": f"Slices are not tested: on {format_stories(best['n'])} luck alone moves an MCC by "
        f"{2 / np.sqrt(best['n']):.2f} or more either way. A blank has too few answers, or all of one label."
        f"{topic_note}",
    }


def build_kind_section(standing: Standing) -> Section:
    """Return the median scores of `standing` by kind of voter."""
    title = "By kind of voter"
    rows = standing.rows[standing.rows["n"] >= MIN_BLOCKS].dropna(subset="mcc")
    if rows.empty:
        return build_placeholder(title, f"No voter has {MIN_BLOCKS} varied answers on stories with an outcome.")
    kinds = rows.assign(with_skill=(rows["skill"] == "yes") & rows["same_as"].isna()).groupby("kind")
    metrics = ["mcc", "f1", "auc", "accuracy", "precision", "recall", "brier", "log_loss", "coverage"]
    summary = kinds.agg(voters=("voter", "size"), with_skill=("with_skill", "sum"), n=("n", "sum"))
    summary = summary.join([kinds["mcc"].agg(lowest_mcc="min", highest_mcc="max"), kinds[metrics].median()])
    summary = summary.sort_values("mcc", ascending=False).reset_index()
    caption, intervals = "Median MCC, from lowest to highest", summary[["mcc", "lowest_mcc", "highest_mcc"]]
    medians = [
        f"{row['mcc']:z.2f} for {format_count(row['voters'], row['kind'], 'people' * (row['kind'] == 'person'))}"
        for _, row in summary.iterrows()
    ]
    return {
        "title": title,
        "answer": f"The median MCC is {', '.join(medians)}.",
        "charts": [charts.plot_intervals(caption, summary["kind"], summary["kind"], intervals, "MCC")],
        "tables": [build_table(f"Medians by kind, {standing.target.name}", summary, folded=True)],
        "method": f"Voters with under {MIN_BLOCKS} votes are left out.",
    }


def select_largest_returns(preds: ScoredPredictions, percent: int) -> Flags:
    """Return a mask of the `percent` of scored stories in `preds` with the largest absolute returns."""
    sizes = np.abs(preds.target.returns)
    indexes = np.flatnonzero(preds.is_scored & ~np.isnan(sizes))
    is_selected = np.zeros(len(sizes), dtype=bool)
    is_selected[indexes[np.argsort(-sizes[indexes], kind="stable")[: len(indexes) * percent // 100]]] = True
    return is_selected


def build_stress_section(standing: Standing) -> Section:
    """Return the scores of the top voters in `standing` on each of `PERCENTS` of the largest returns."""
    title, preds = "Stress test on the largest returns", standing.top_answers
    if select_largest_returns(preds, 100).sum() < _MIN_STORIES:
        return build_placeholder(
            title, f"This needs {_MIN_STORIES} scored stories with a return. Add prices, or a return column."
        )
    parts = []
    for percent in PERCENTS:
        selected = preds.select_stories(select_largest_returns(preds, percent))
        interval = estimate_mcc(selected, standing.blocks)[["mcc_low", "mcc_high"]]
        parts.append(compute_metrics(selected).join(interval).assign(top_percent=percent))
    columns = ["top_percent", "voter", "kind", "n", *MCC_INTERVAL, "f1", "auc", "accuracy"]
    scores = pd.concat(parts, ignore_index=True)[columns]
    top = scores[scores["top_percent"] == PERCENTS[0]].dropna(subset="mcc")
    if top.empty:
        return build_placeholder(title, "No voter has given varied answers on the largest returns.")
    top = top.sort_values("voter", key=lambda names: names.map({"jury": 0, "ew": 1}), kind="stable")
    plotted = top.groupby("kind").head(2)
    curves = [
        charts.Line(voter, PERCENTS, scores["mcc"][(scores["voter"] == voter) & (scores["kind"] == kind)], kind)
        for voter, kind in zip(plotted["voter"], plotted["kind"], strict=True)
    ]
    first = plotted.iloc[0]
    return {
        "title": title,
        "answer": f"On the largest tenth of returns ({format_stories(first['n'])}), {first['voter']} has MCC "
        f"{format_ci(*first[MCC_INTERVAL])}, against {np.asarray(curves[0].y)[-1]:z.2f} on all.",
        "charts": [charts.plot_lines("MCC on the largest returns", curves, "Largest returns kept (%)", "MCC")],
        "tables": [build_table(f"Stress test, {standing.target.name}", scores, folded=True)],
        "method": "Nothing is refitted. A return's size is known only afterwards, so this is not a way to trade.",
    }
