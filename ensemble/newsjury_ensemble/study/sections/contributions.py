"""Each voter's leave-one-out contribution to the jury."""

import pandas as pd

from newsjury_ensemble import charts
from newsjury_ensemble.scoring.blocks import MIN_BLOCKS
from newsjury_ensemble.scoring.compare import compute_group_means
from newsjury_ensemble.scoring.inference import ALPHA
from newsjury_ensemble.scoring.seal import get_visible_replays
from newsjury_ensemble.study.base import Section, Standing, build_placeholder
from newsjury_ensemble.study.formatting import build_table, format_list

MAX_VOTERS = 2000
_MAX_PLOTTED = 15


def build_contributions_section(standing: Standing) -> Section:
    """Return the section on how much each voter in `standing` lowers the jury's Brier score."""
    title, run, target = "What each voter adds to the jury", standing.run, standing.target
    if not standing.has_skill and run.evidence.settings.study != "full":
        return {"title": title, "answer": "Nothing that can be shown, as neither the jury nor any voter shows skill."}
    from newsjury_ensemble import aggregators  # Loads numba, which web processes do not need.

    replay = get_visible_replays(run).get(target.name)
    if (gains := replay.gains if replay else None) is None:
        gains = aggregators.contributions(run.evidence, target, run.forecasts.get(target.name, []))
    gains = gains[standing.answers.is_scored[gains["position"].to_numpy("int64")]]
    if gains.empty:
        return build_placeholder(
            title, "This needs the votes of people, programs or models on stories with an outcome."
        )
    voters = gains["voter"].value_counts().sort_index().nlargest(MAX_VOTERS).index
    gains = gains[gains["voter"].isin(voters)]
    voter_index, positions = voters.get_indexer(pd.Index(gains["voter"])), gains["position"].to_numpy()
    means = compute_group_means(gains["gain"].to_numpy(), voter_index, len(voters), positions, standing.blocks)
    means = means.set_index(voters).rename(columns={"mean": "gain", "low": "gain_low", "high": "gain_high"})
    means.insert(0, "kind", standing.rows.drop_duplicates("voter").set_index("voter")["kind"])
    means = means.assign(total=means["gain"] * means["n"]).sort_values("total", ascending=False, kind="stable")
    means = means.reset_index()
    significant = means[means["p_adjusted"] <= ALPHA]
    helpful, harmful = significant["voter"][significant["gain"] > 0], significant["voter"][significant["gain"] < 0]
    answer = "No single voter makes a clear difference, given the others."
    if len(helpful):
        answer = f"The jury would do clearly worse without {format_list(helpful)}."
    if len(harmful):
        answer = f"{f'{answer} It' if len(helpful) else 'The jury'} would do better without {format_list(harmful)}."
    plotted = means.head(_MAX_PLOTTED)
    caption = "The fall in the jury's Brier score from one vote, with its 95% interval"
    intervals, is_significant = plotted[["gain", "gain_low", "gain_high"]], plotted["p_adjusted"] <= ALPHA
    chart = charts.plot_intervals(caption, plotted["voter"], plotted["kind"], intervals, "Gain a vote", is_significant)
    return {
        "title": title,
        "answer": answer,
        "charts": [chart],
        "tables": [build_table(f"Gains, {target.name}", means, folded=True)],
        "method": "Each vote is left out in turn, with the jury as it was then; on a large project, for a sample of "
        "stories. A good voter whom others repeat adds little. The order is by total gain. "
        f"An interval needs votes in {MIN_BLOCKS} blocks.",
    }
