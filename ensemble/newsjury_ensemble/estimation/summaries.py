"""Estimates in words: the answer, and the methods paragraph."""

import numpy as np
import pandas as pd

from newsjury_ensemble.estimation.estimator import TEXT_MODEL_NAME, Estimator
from newsjury_ensemble.estimation.text_model import FOLD_COUNT
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.tables.labels import match_label


def select_label_rows(shares: pd.DataFrame, label: str | None) -> pd.DataFrame:
    """Return the rows of `shares` for `label`, ignoring case. None is the first label."""
    labels = list(shares["label"].unique())
    if not (name := labels[0] if label is None else match_label(label, labels)):
        raise InputError.for_field("label", f"{str(label)[:100]!r} is not one of: {', '.join(labels)}.")
    return shares[shares["label"] == name]


def format_share(row: "pd.Series[float]") -> str:
    """Return the estimate in `row`, a row of a table of shares, with its interval."""
    return f"{row['estimate']:.1%} (95% interval {row['low']:.1%} to {row['high']:.1%})"


def describe_answer(shares: pd.DataFrame, label: str | None = None) -> str:
    """Return the share of `label` in the table `shares` as a sentence, and a second one on its extreme groups."""
    rows = select_label_rows(shares, label)
    overall, groups = rows.iloc[0], rows.iloc[1:].query("labelled_count > 0").sort_values("estimate", kind="stable")
    answer = f"Of {overall['story_count']:,} stories, {format_share(overall)} have the label “{overall['label']}”."
    if len(groups) < 2:
        return answer
    lowest, highest = groups.iloc[groups["high"].argmin()], groups.iloc[groups["low"].argmax()]
    if lowest["high"] >= highest["low"]:
        return f"{answer} The intervals of all groups overlap."
    return (
        f"{answer} The share is clearly higher for {highest['group']}, at {format_share(highest)}, "
        f"than for {lowest['group']}, at {format_share(lowest)}."
    )


def describe_methods(estimator: Estimator, by: str | None = None) -> str:
    """Return a paragraph for a paper on how `estimator` was sampled and fitted, for groups of the column `by`."""
    observations, wave_count = estimator.observations, int(estimator.waves.max())
    chances = observations.chances if estimator.sampled_count else np.zeros(1)
    design = "uniformly at random"
    if not np.allclose(chances, chances[0]):
        design = f"at random with known inclusion probabilities from {chances.min():.2g} to {chances.max():.2g}"
    sentences = [
        f"We estimated the share of each label ({', '.join(estimator.labels)}) among {estimator.story_count:,} stories"
        + (f", overall and by {by}." if by else "."),
        f"A sample of {estimator.sampled_count:,} was drawn {design}{f', in {wave_count} waves' * (wave_count > 1)}.",
        "A sampled story's label was its recorded outcome or ruling, else the majority of its annotators, with ties "
        "split equally.",
    ]
    if estimator.machine_names:
        names = [f"a {name}" if name == TEXT_MODEL_NAME else name for name in estimator.machine_names]
        sentences += [
            f"A ridge regression predicted the labels from {', '.join(names)}. It was cross-fitted in {FOLD_COUNT} "
            "folds, so that no story was predicted by a model trained on it.",
            "We corrected the mean prediction by the mean error in the sample, weighted by the inclusion "
            "probabilities, and scaled the predictions to minimize the variance (prediction-powered inference with "
            "power tuning).",
        ]
    else:
        sentences.append("No machine predictions were used; labels were weighted by the inclusion probabilities.")
    sentences.append(
        "Intervals are 95% score intervals with a finite population correction, each for one group and label, without "
        "adjustment for multiple comparisons. Duplicate and near-duplicate texts were treated as one cluster."
    )
    if estimator.missing_count:
        sentences.append(
            f"Of the sampled stories, {estimator.missing_count:,} had no label; the intervals include the cases in "
            "which none and all of them have a given label."
        )
    if estimator.unsampled_count:
        sentences.append(f"Another {estimator.unsampled_count:,} had no chance to be drawn, and were left out.")
    return " ".join(sentences)
