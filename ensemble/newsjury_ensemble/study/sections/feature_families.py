"""Feature families, ranked by retraining one learner on each."""

from dataclasses import replace

import numpy as np
import pandas as pd

from newsjury_ensemble import charts
from newsjury_ensemble.learners import vote_feature_families
from newsjury_ensemble.predictions import Forecast
from newsjury_ensemble.progress import Progress, null_progress
from newsjury_ensemble.run import Run
from newsjury_ensemble.scoring.metrics import compute_mcc, count_confusions
from newsjury_ensemble.scoring.predictions import collect_predictions
from newsjury_ensemble.scoring.ranking import MCC_INTERVAL, build_leaderboard
from newsjury_ensemble.study.base import Section, build_placeholder
from newsjury_ensemble.study.formatting import build_table, format_ci
from newsjury_ensemble.study.glossary import define_families

LEARNER = "svm"
MAX_VOTES = 50_000
"""Each family and target replays every vote, so the score of `ew` is omitted for a larger project."""
_DISPLAY_COLUMNS = ["target", "features", "skill", *MCC_INTERVAL, "mcc_of_ew", "n", "f1", "auc", "accuracy"]


def build_families_section(run: Run, progress: Progress = null_progress) -> Section:
    """Return the section that retrains `LEARNER` on each feature family of `run` and ranks the families."""
    title, evidence = "Feature families", run.evidence
    if evidence.settings.study != "full" and not evidence.settings.rank_features:
        remedy = "Run the full study (on the site's Report page, or with --study full), or name some in rank_features."
        return build_placeholder(title, f"Ranking them retrains a model for each. {remedy}")

    family_runs = vote_feature_families(evidence, evidence.settings.rank_features, LEARNER, progress)
    forecasts = {
        target: [
            replace(forecast, voter=family)
            for family, family_run in family_runs.items()
            for forecast in family_run.forecasts.get(target, [])
            if forecast.voter == f"model:{LEARNER}"
        ]
        for target in evidence.targets
    }
    no_votes = replace(evidence.votes.take(evidence.votes.story < 0), voters=(), kinds=())
    leaderboard = build_leaderboard(replace(run, evidence=replace(evidence, votes=no_votes), forecasts=forecasts))
    leaderboard = leaderboard[leaderboard["n"] > 0].rename(columns={"voter": "features"}).drop(columns="kind")
    if 0 < len(evidence.votes.story) <= MAX_VOTES and len(leaderboard):
        leaderboard.insert(2, "mcc_of_ew", _score_with_people(run, forecasts, leaderboard))
    # Only failed families need their notes: the others are in the table and in the run's notes.
    failed = [family_run for family_run in family_runs.values() if not any(family_run.forecasts.values())]
    notes = " ".join(dict.fromkeys(note for family_run in failed for note in family_run.notes))
    if (scored := leaderboard.dropna(subset="mcc")).empty:
        reason = "This needs stories with text and outcomes."
        reason = "Every family gave all stories one label." if len(leaderboard) else reason
        return build_placeholder(title, f"{reason} {notes}".strip())
    best = scored.sort_values(["skill", "mcc"], ascending=False).iloc[0]
    target = best["target"]
    answer = f"{best['features']} does best, with MCC {format_ci(*best[MCC_INTERVAL])} for the target {target}."
    rows: pd.DataFrame = scored[scored["target"] == target].sort_values("mcc", ascending=False)
    caption, has_skill = f"MCC with its 95% interval, {target}", rows["skill"] == "yes"
    figures = [charts.plot_intervals(caption, rows["features"], "model", rows[MCC_INTERVAL], "MCC", has_skill)]
    if len(evidence.targets) > 1:
        grid = leaderboard.pivot(index="features", columns="target", values="mcc")
        grid = grid.reindex(index=list(family_runs), columns=list(evidence.targets))
        figures.append(charts.plot_heatmap("MCC by family and target, blank where the answers never vary", grid))
    return {
        "title": title,
        "answer": answer if best["skill"] == "yes" else f"No family shows skill. {answer}",
        "charts": figures,
        "tables": [build_table("Feature families", leaderboard, leaderboard.filter(_DISPLAY_COLUMNS))],
        "terms": define_families(family_runs),
        "method": f"The learner {LEARNER} on each family, under the run's protocol. "
        + "MCC of ew is that of exponential weights over that model and the people. " * ("mcc_of_ew" in leaderboard)
        + f"Skill is corrected over this table. {notes}".strip(),
    }


def _score_with_people(run: Run, forecasts: dict[str, list[Forecast]], leaderboard: pd.DataFrame) -> list[float]:
    """Return, per row of `leaderboard`, the MCC of `ew` with that family's model as its only machine voter."""
    from newsjury_ensemble.aggregators import combine  # Loads numba, which web processes do not need.

    mcc_values = []
    for name, family in zip(leaderboard["target"], leaderboard["features"], strict=True):
        model = [forecast for forecast in forecasts[name] if forecast.voter == family]
        combined = combine(run.evidence, run.evidence.targets[name], model).forecasts
        preds = collect_predictions(replace(run, forecasts={name: combined}), name).select_names("ew")
        mcc_values.append(float(next(iter(compute_mcc(count_confusions(preds))), np.nan)))
    return mcc_values
