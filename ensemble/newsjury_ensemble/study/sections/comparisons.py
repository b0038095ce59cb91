"""Comparisons of people, machines and their combination, and of voters head to head."""

from itertools import combinations

import numpy as np
import pandas as pd

from newsjury_ensemble import charts
from newsjury_ensemble.scoring.blocks import MIN_BLOCKS
from newsjury_ensemble.scoring.compare import Comparison, compare, compute_topic_means, select_shared_stories
from newsjury_ensemble.scoring.inference import ALPHA
from newsjury_ensemble.scoring.metrics import count_cells
from newsjury_ensemble.scoring.predictions import COMPUTED_KINDS
from newsjury_ensemble.study.base import Section, Standing, build_placeholder
from newsjury_ensemble.study.formatting import build_table, format_ci, format_count, format_list, format_stories


def _describe_missing_side(standing: Standing) -> str:
    sides = {"people's votes": standing.best_human, "a model's or program's votes": standing.best_machine}
    return f"This needs {format_list(side for side, voter in sides.items() if not voter)} on stories with an outcome."


def _describe_difference(pair: Comparison) -> str:
    return (
        f"On the {format_stories(pair.shared)} that they share, {pair.voter} has MCC {pair.mcc:z.2f} and {pair.rival} "
        f"{pair.rival_mcc:z.2f}, a difference of {format_ci(pair.lead, pair.lead_low, pair.lead_high)}."
    )


def build_combination_section(standing: Standing) -> Section:
    """Return the section on whether an ensemble beats the best human and the best machine voter of `standing`."""
    title, people, machines = ("Does combining people and machines help?", standing.best_human, standing.best_machine)
    if not people or not machines:
        return build_placeholder(title, _describe_missing_side(standing))
    present = set(standing.rows["voter"][standing.rows["mcc"].notna()])
    if not (ensemble := next((name for name in ("jury", "ew") if name in present), None)):
        return build_placeholder(title, "No ensemble has given varied answers on stories with an outcome.")
    name_pairs = dict.fromkeys([(ensemble, people), (ensemble, machines), ("ew", "ew-humans"), ("ew", "ew-machines")])
    comparisons = [compare(standing.answers, standing.blocks, *pair) for pair in name_pairs if present.issuperset(pair)]
    closest = min(comparisons[:2], key=lambda pair: pair.lead_low)
    if np.isnan([pair.lead_low for pair in comparisons[:2]]).any():
        answer = f"Too early to tell: the two sides need {MIN_BLOCKS} independent blocks of stories each."
    elif not standing.has_skill:
        answer = f"No: nobody shows skill {standing.phrase}, alone or combined."
    elif closest.lead_low > 0:
        answer = f"Yes: {ensemble} beats both sides. {_describe_difference(closest)}"
        if any(pair.lead_low <= 0 for pair in comparisons[2:] if pair.rival == "ew-humans"):
            answer += " But adding the machines does not lift ew, so the lead may come from weighing people better."
    else:
        answer = f"{'No' if closest.lead_high < 0 else 'Not shown'}. {_describe_difference(closest)}"
    pairs, caption = pd.DataFrame(comparisons), "The ensemble's lead over each side, with its 95% interval"
    names, intervals = pairs["voter"] + " v " + pairs["rival"], pairs[["lead", "lead_low", "lead_high"]]
    is_significant = (pairs["lead_low"] > 0) | (pairs["lead_high"] < 0)
    return {
        "title": title,
        "answer": answer,
        "charts": [charts.plot_intervals(caption, names, "ensemble", intervals, "Difference in MCC", is_significant)],
        "tables": [build_table(f"Ensembles against each side, {standing.target.name}", pairs, folded=True)],
        "method": f"Each side is represented by its best voter in hindsight ({people} and {machines}), which makes a "
        "yes harder. Each pair is compared on the stories that both answered. The jury also weighs people "
        "its own way; ew against ew-humans shows what the machines alone add.",
    }


def build_complementarity_section(standing: Standing) -> Section:
    """Return the section on whether the best human and machine voters of `standing` lead on different topics."""
    title, people, machines = ("Are they good at different things?", standing.best_human, standing.best_machine)
    if not people or not machines:
        return build_placeholder(title, _describe_missing_side(standing))
    pair = select_shared_stories(standing.answers, people, machines)
    if pair.counts[0] < MIN_BLOCKS:
        return build_placeholder(title, f"{people} and {machines} share under {MIN_BLOCKS} scored stories.")
    human, machine = pair.is_correct.reshape(2, -1)
    stories, lead = pair.story_index[: len(human)], "lead_of_people"
    means = compute_topic_means(human.astype(float) - machine, stories, standing.facets.topics, standing.blocks)
    means = means[means["n"] > 0].rename(columns={"mean": lead}).sort_values(lead, ascending=False)
    significant, topic_count = means[means["p_adjusted"] <= ALPHA], len(means)
    human_topics, machine_topics = (significant["topic"][sign * significant[lead] > 0] for sign in (1, -1))
    if len(human_topics) and len(machine_topics):
        answer = f"Yes: people are right more often on {format_list(human_topics)}, "
        answer += f"and machines on {format_list(machine_topics)}."
    elif len(significant):
        ahead, behind = ("people", "machines") if len(human_topics) else ("machines", "people")
        count = format_count(len(significant), "topic")
        answer = f"Not shown: {ahead} lead on {count} of {topic_count}, and {behind} on none."
    elif means["p_adjusted"].count() > 1:
        answer = f"Not shown: neither side clearly leads on any of {format_count(topic_count, 'topic')}."
    else:
        answer = f"Too early to tell by topic: that needs two topics with {MIN_BLOCKS} independent blocks each."
    if (~human).any():
        answer += f" Machines are right on {machine[~human].mean():.0%} of people's mistakes, "
        answer += f"and on {machine.mean():.0%} overall."
    overlap, caption = count_cells((2, 2), 1 - human, 1 - machine), "Shared stories, by who was right"
    figures = [charts.plot_confusion(caption, overlap, ["right", "wrong"], (machines, people))]
    if len(plotted := means.nlargest(12, "n").sort_values(lead, ascending=False)):
        kinds = np.where(plotted[lead] > 0, "person", "model")
        caption = "People's accuracy minus the machines', by topic"
        figures.append(charts.plot_bars(caption, plotted["topic"], plotted[lead], "Difference in accuracy", kinds))
    return {
        "title": title,
        "answer": answer,
        "charts": figures,
        "tables": [build_table(f"People against machines by topic, {standing.target.name}", means, folded=True)],
        "method": f"{people} against {machines} on the {format_stories(len(human))} that they share. "
        "Tests are corrected for the number of topics.",
    }


def build_head_to_head_section(standing: Standing) -> Section:
    """Return the pairwise comparisons of the top people and programs in `standing`."""
    title, top_rows = "Head to head", standing.top_rows
    names = list(top_rows["voter"][~top_rows["kind"].isin(COMPUTED_KINDS)])
    comparisons = [compare(standing.top_answers, standing.blocks, *pair) for pair in combinations(names, 2)]
    pairs = pd.DataFrame(comparisons, columns=list(Comparison._fields))
    pairs = pairs[(pairs["shared"] >= MIN_BLOCKS) & pairs["lead"].notna()]
    if pairs.empty:
        return build_placeholder(title, f"No two of the leading people and programs share {MIN_BLOCKS} scored stories.")
    grid = pairs.pivot(index="voter", columns="rival", values="lead").reindex(index=names, columns=names)
    grid = grid.fillna(-grid.T).dropna(how="all").dropna(how="all", axis=1)
    return {
        "title": title,
        "answer": _describe_difference(comparisons[pairs.index[int(pairs["shared"].argmax())]]),
        "charts": [charts.plot_heatmap("The row's MCC minus the column's, on the stories that both answered", grid)],
        "tables": [build_table(f"Head to head, {standing.target.name}", pairs, folded=True)],
        "method": "The leaderboard scores people on different stories, some easier than others; this does not. "
        "The intervals are not corrected for the number of pairs.",
    }
