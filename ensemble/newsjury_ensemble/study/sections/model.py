"""A model's additional sections: scores by split, learning curves and the strongest features."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from newsjury_ensemble import charts
from newsjury_ensemble.evidence.target import Target
from newsjury_ensemble.learners import SplitPredictions
from newsjury_ensemble.run import Run
from newsjury_ensemble.scoring.metrics import compute_metrics, count_confusions
from newsjury_ensemble.scoring.predictions import ScoredPredictions
from newsjury_ensemble.study.base import Section, build_placeholder
from newsjury_ensemble.study.formatting import build_table, format_list
from newsjury_ensemble.study.glossary import define_families
from newsjury_ensemble.study.sections.voter import plot_roc_curves

PANEL_MODEL = "model:panel"
VOTE_TRAINED_MODELS = (PANEL_MODEL, "model:final")
_MAX_PLOTTED_FEATURES = 10


def build_model_sections(run: Run, target: str, voter: str) -> list[Section]:
    """Return the sections on the model `voter` for `target`. They require the fitted models in `run`."""
    title = f"Inside {voter}"
    if run.evidence.settings.sealed:
        reason = "The latest fit has seen the sealed period, so it is hidden until that is opened."
        return [build_placeholder(title, reason)]
    if run.models is None or (refits := _filter_rows(run.models.refits, target, voter)).empty:
        return [build_placeholder(title, "This model has not been fitted. It needs stories with text and outcomes.")]
    # These models are trained on votes, so their splits do not measure accuracy on outcomes.
    splits = {} if voter in VOTE_TRAINED_MODELS else run.models.predict_splits(target, voter)
    return [
        _build_splits_section(voter, splits, run.evidence.targets[target]),
        _build_fitting_section(voter, refits, _filter_rows(run.models.searches, target, voter)),
        _build_features_section(voter, run.models.strongest(target, voter)),
    ]


def _filter_rows(rows: pd.DataFrame, target: str, voter: str) -> pd.DataFrame:
    return rows[(rows["target"] == target) & (rows["voter"] == voter)]


def _to_predictions(splits: Mapping[str, SplitPredictions], target: Target) -> ScoredPredictions:
    """Return each of `splits` as a separate voter with separate stories, so that one call scores them all."""
    _, true_labels, probabilities, labels = (np.concatenate(column) for column in zip(*splits.values(), strict=True))
    split_index = np.repeat(np.arange(len(splits)), [len(split.rows) for split in splits.values()])
    names, kinds, stories = tuple(splits), ("model",) * len(splits), np.arange(len(true_labels))
    target = replace(target, true_labels=true_labels)
    return ScoredPredictions(target, stories >= 0, names, kinds, split_index, stories, labels, probabilities)


def _build_splits_section(voter: str, splits: Mapping[str, SplitPredictions], target: Target) -> Section:
    title = f"Scores of {voter} on each part"
    if not splits:
        return build_placeholder(title, "This needs a model that is trained on outcomes.")
    preds, label, names = _to_predictions(splits, target), target.positive_index or 0, list(target.labels)
    scores = compute_metrics(preds).rename(columns={"voter": "part"}).drop(columns=["kind", "coverage"])
    scores["rmse"] = np.sqrt(scores["brier"])
    roc_inputs = {name: (split.probabilities[:, label], split.true_labels == label) for name, split in splits.items()}
    chart, points = plot_roc_curves(f"ROC curve for {names[label]}", roc_inputs)
    counts = count_confusions(preds)
    matrices = {"part": np.repeat(list(splits), len(names)), "outcome": names * len(splits)}
    matrices |= {f"said {name}": counts[:, :, index].ravel() for index, name in enumerate(names)}
    phrases = [f"{accuracy:.1%} on the {name} part" for name, accuracy in zip(splits, scores["accuracy"], strict=True)]
    return {
        "title": title,
        "answer": f"Accuracy is {format_list(phrases)}.",
        "charts": [chart, charts.plot_confusion(f"Confusion matrix, {list(splits)[-1]} part", counts[-1], names)],
        "tables": [
            build_table("Scores on each part", scores),
            build_table("Confusion matrix of each part", matrices, folded=True),
            build_table("ROC curve of each part", points, folded=True),
        ],
        "method": "For the latest fit. The model has seen its training part, so that score is no evidence of skill.",
    }


def _build_fitting_section(voter: str, refits: pd.DataFrame, searches: pd.DataFrame) -> Section:
    title, figures, tables, findings = f"Fitting curve of {voter}", [], [], []
    if searches["validation_loss"].count() > 1:
        steps = np.arange(len(searches))
        lines = [charts.Line(split, steps, searches[f"{split}_loss"]) for split in ("train", "validation")]
        settings = searches["setting"]
        figures.append(charts.plot_lines("Loss for each setting tried", lines, "Setting", "Loss", ticks=settings))
        tables.append(build_table("Grid search", searches, folded=True))
        findings.append(f"Validation loss is lowest at {settings.iloc[searches['validation_loss'].argmin()]}.")
    if len(tested := refits.dropna(subset="test_accuracy")) > 1 and tested["stories"].nunique() > 1:
        tested = tested.sort_values("stories")
        lines = [charts.Line(split, tested["stories"], tested[f"{split}_accuracy"]) for split in ("train", "test")]
        figures.append(charts.plot_lines("Accuracy of each refit", lines, "Training stories", "Accuracy"))
        first, last = (f"{tested['test_accuracy'].iloc[k]:.0%} with {tested['stories'].iloc[k]:,}" for k in (0, -1))
        findings.append(f"Accuracy on unseen stories goes from {first} training stories to {last}.")
    if not findings:
        return build_placeholder(title, "This needs several fits: use the online protocol, or turn grid_search on.")
    tables.append(build_table("Refits", refits, folded=True))
    return {"title": title, "answer": " ".join(findings), "charts": figures, "tables": tables}


def _build_features_section(voter: str, features: pd.DataFrame) -> Section:
    title = f"Strongest features of {voter}"
    if features.empty:
        return build_placeholder(title, "The latest fit uses no feature.")
    # Under the paper's preset a term has two columns, its frequency and its TF-IDF.
    features = features.groupby(["label", "family", "feature"], sort=False, as_index=False)[["weight"]].sum()
    figures, findings = [], []
    frames_note = " Capitalised names are FrameNet's, for a kind of event or a role in it."
    for label, rows in list(features.groupby("label", sort=False))[:6]:
        rows, caption = rows.nlargest(_MAX_PLOTTED_FEATURES, "weight"), f"For {label!s}" if label else "Most used"
        figures.append(charts.plot_bars(caption, rows["feature"], rows["weight"], "Weight", "model"))
        findings.append(f"{caption}: {', '.join(f'“{name}”' for name in rows['feature'].head(3))}.")
    return {
        "title": title,
        "answer": " ".join(findings[:3]),
        "charts": figures,
        "tables": [build_table("Strongest features", features, folded=True)],
        "terms": define_families(features["family"]),
        "method": "Words may be cut to their stems." + frames_note * bool((features["family"] == "frames").any()),
    }
