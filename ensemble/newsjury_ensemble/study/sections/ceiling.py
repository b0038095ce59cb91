"""Ceiling analysis: the gain if one stage of the pipeline were perfect."""

import numpy as np
import pandas as pd

from newsjury_ensemble import charts
from newsjury_ensemble.arrays import Ints
from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.evidence.target import NO_LABEL
from newsjury_ensemble.scoring.blocks import MIN_BLOCKS
from newsjury_ensemble.scoring.metrics import compute_mcc, count_cells, sweep_thresholds
from newsjury_ensemble.study.base import Section, Standing, build_placeholder
from newsjury_ensemble.study.formatting import build_table, format_stories


def compute_ceilings(standing: Standing, voter: str) -> pd.DataFrame:
    """Return the scores of `voter`, followed by those with each stage perfect and the others unchanged."""
    preds, target = standing.answers.select_names(voter), standing.target
    stories, predicted, actual = preds.story_index, preds.predicted_labels, preds.true_labels
    forecasts = [forecast for forecast in standing.run.forecasts[target.name] if forecast.kind in ("group", "model")]
    experts = [np.where(forecast.is_answered[stories], forecast.labels[stories], predicted) for forecast in forecasts]
    options = np.array([predicted, *experts])
    is_correct = options == actual
    stages: dict[str, Ints] = {"as it is": predicted}
    if (size := len(target.labels)) == 2:
        curve = sweep_thresholds(preds.probabilities[:, 0], actual == 0)
        threshold = curve["threshold"][np.nan_to_num(curve["mcc"], nan=-1).argmax()]
        stages["threshold"] = np.where(preds.probabilities[:, 0] >= threshold, 0, 1)
    if experts:
        stages["choice of expert"] = options[is_correct.sum(axis=1).argmax()]
        if (topics := standing.facets.topics.to_numpy()[stories]).shape[1] > 1:
            topic = np.where(topics.any(axis=1), topics.argmax(axis=1), topics.shape[1])
            best_option = np.argmax([np.bincount(topic, row) for row in is_correct], axis=0)
            stages["choice by topic"] = options[best_option[topic], np.arange(len(topic))]
        stages["choice by story"] = np.where(is_correct.any(axis=0), actual, predicted)
    label_target = standing.run.evidence.targets.get(LABEL_TARGET)
    if target.horizon and label_target and (positive_index := label_target.positive_index) is not None:
        story_labels = label_target.true_labels[stories]
        if (has_label := story_labels != NO_LABEL).any():
            stages["reading of the story"] = np.where(has_label, story_labels != positive_index, predicted)
    counts = np.array([count_cells((size, size), actual, labels) for labels in stages.values()])
    mcc, accuracy = compute_mcc(counts), counts.trace(axis1=1, axis2=2) / len(actual)
    scores = pd.DataFrame({"perfect_stage": list(stages), "mcc": mcc, "accuracy": accuracy})
    return scores.assign(mcc_gained=mcc - mcc[0], accuracy_gained=accuracy - accuracy[0])


def build_ceiling_section(standing: Standing) -> Section:
    """Return the ceiling analysis of the jury in `standing`, or else of the best ensemble or model."""
    title, rows = f"Ceiling analysis, {standing.phrase}", standing.rows
    has_enough_votes = rows["n"] >= MIN_BLOCKS
    voter = standing.find_best_voter(has_enough_votes & (rows["voter"] == "jury"))
    voter = voter or standing.find_best_voter(has_enough_votes & rows["kind"].isin(["ensemble", "model"]))
    if not voter or len(ceilings := compute_ceilings(standing, voter).dropna(subset="mcc")) < 2:
        return build_placeholder(title, f"This needs an ensemble or model with {MIN_BLOCKS} varied, scored answers.")
    # Some expert is nearly always correct by chance, so that ceiling is not attainable.
    attainable = ceilings[ceilings["perfect_stage"] != "choice by story"]
    current, best = ceilings["mcc"].iloc[0], attainable["mcc"].max()
    answer = f"No stage, made perfect, would lift the MCC of {voter} above {current:z.2f}."
    if round(best, 2) > round(current, 2):
        stage = attainable["perfect_stage"].iloc[attainable["mcc"].argmax()]
        answer = f"A perfect {stage} would lift the MCC of {voter} from {current:z.2f} to {best:z.2f}."
        answer += " As no voter shows skill, that is probably luck." * (not standing.has_skill)
    caption, story_count = "MCC with one stage perfect", int(rows["n"][rows["voter"] == voter].iloc[0])
    return {
        "title": title,
        "answer": answer,
        "charts": [charts.plot_bars(caption, ceilings["perfect_stage"], ceilings["mcc"], "MCC", "ensemble")],
        "tables": [build_table("Ceiling analysis", ceilings, folded=True)],
        "method": f"On {format_stories(story_count)}, with hindsight, so these are upper "
        "bounds that include luck. The experts are the groups and models. Choosing by story takes whichever was right, "
        "which scores high even when all of them guess, and is left out of the answer.",
    }
