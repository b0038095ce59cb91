"""`Estimator`: a corpus, its sample and its fitted machine, from which every estimate is computed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from newsjury_ensemble.arrays import Floats, Ints
from newsjury_ensemble.cache import ModelUnavailableError
from newsjury_ensemble.estimation.groups import ALL_GROUP, Groups, get_column, group_stories
from newsjury_ensemble.estimation.intervals import Intervals, Observations, Predictions, estimate_intervals
from newsjury_ensemble.estimation.machine import Machine
from newsjury_ensemble.estimation.programs import ProgramVotes, select_programs
from newsjury_ensemble.estimation.regression import build_terms, fit_regression
from newsjury_ensemble.estimation.sample import align_sample, compute_people_labels
from newsjury_ensemble.estimation.text_model import FOLD_COUNT, TextModel, fit_full_features, fit_word_features
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.predictions import Forecast
from newsjury_ensemble.sampling import sample_indexes
from newsjury_ensemble.scoring.seal import get_sealed_mask
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.tables.labels import match_label
from newsjury_ensemble.text.duplicates import find_duplicate_groups
from newsjury_ensemble.text.preprocessing import get_story_texts

SHARE_COLUMNS = [
    *("group", "label", "estimate", "low", "high", "story_count", "labelled_count", "effective_count"),
    *("missing_count", "people_estimate", "people_low", "people_high", "machine_estimate", "saved_count"),
]
TEXT_MODEL_NAME = "text model"
MAX_COVARIATE_VALUES = 200
MIN_PREDICTED_STORIES = 50_000
PREDICTED_STORIES_PER_LABEL = 25
"""In a corpus beyond both numbers, the text model predicts a uniform subsample, whose error enters the interval."""
_MAX_TRAINING_STORIES = 20_000
_MIN_TRAINING_STORIES = 10
_MIN_MOVER_LABELS = 5
_MIN_TEXT_TRAINING_STORIES = 30


@dataclass(frozen=True)
class Estimator:
    """The result of `fit_estimator`. Story arrays are in the order of `stories`."""

    settings: Settings
    stories: pd.DataFrame
    chances: Floats
    """0 for a story that was added after the last draw."""
    waves: Ints
    observations: Observations
    machine: Machine
    machine_names: list[str]
    predictions: Predictions
    notes: list[str]

    @property
    def labels(self) -> tuple[str, ...]:
        return self.settings.labels

    @property
    def story_count(self) -> int:
        """The number of stories that the estimates describe. Before the first draw, all of them."""
        return int(np.count_nonzero(self.chances)) or len(self.stories)

    @property
    def unsampled_count(self) -> int:
        """The number of stories that are left out, because they had no chance to be drawn."""
        return len(self.stories) - self.story_count

    @property
    def sampled_count(self) -> int:
        return len(self.observations.rows)

    @property
    def labelled_count(self) -> int:
        return int(self.observations.is_labelled.sum())

    @property
    def missing_count(self) -> int:
        """The number of drawn stories without a label."""
        return self.sampled_count - self.labelled_count

    @cached_property
    def all_predictions(self) -> Floats:
        """The machine's label probabilities for every story."""
        if len(self.predictions.rows) == len(self.stories):
            return self.predictions.values
        return self.machine.predict_shares(np.arange(len(self.stories)))

    def get_label_index(self, label: str | None) -> int:
        """Return the index of `label` in `labels`, ignoring case. None is the positive label, else the first."""
        if label is None:
            return self.labels.index(self.settings.positive_label or self.labels[0])
        if not (name := match_label(label, self.labels)):
            raise InputError.for_field("label", f"{label[:100]!r} is not one of: {', '.join(self.labels)}.")
        return self.labels.index(name)

    def build_partitions(self, by: str | None) -> list[Groups]:
        """Return the group of all stories and, if `by` names a story column, the groups of its values."""
        partitions = [Groups.from_codes(np.zeros(len(self.stories), np.int64), [ALL_GROUP])]
        if by:
            partitions.append(group_stories(get_column(self.stories, by, self.settings.timezone, "by"), by, "by"))
        return partitions

    def estimate_shares(self, by: str | None = None) -> pd.DataFrame:
        """Return each label's share of all stories, then of each group of the column `by`, in `SHARE_COLUMNS`."""
        return pd.concat([self.estimate_groups(groups) for groups in self.build_partitions(by)], ignore_index=True)

    def estimate_groups(self, groups: Groups) -> pd.DataFrame:
        """Return each label's share of each of `groups` that has stories, in `SHARE_COLUMNS`."""
        groups, corrected, people = self.compute_intervals(groups)
        drawn = groups.membership[self.observations.rows].T
        is_labelled = self.observations.is_labelled[:, None]
        labelled_counts, story_counts = (drawn @ is_labelled).astype(np.int64), groups.sizes[:, None]
        effective_counts = _compute_effective_counts(corrected, labelled_counts, story_counts)
        columns = [
            *(np.array(groups.names, dtype=object)[:, None], np.array(self.labels, dtype=object)),
            *(corrected.estimate, corrected.low, corrected.high, story_counts, labelled_counts, effective_counts),
            (drawn @ ~is_labelled).astype(np.int64),
            *(np.where(labelled_counts > 0, people.estimate, np.nan), people.low, people.high),
            self._count_machine_labels(groups),
            np.maximum(effective_counts - labelled_counts, 0),
        ]
        arrays = (column[groups.sizes > 0].ravel() for column in np.broadcast_arrays(*columns))
        return pd.DataFrame(dict(zip(SHARE_COLUMNS, arrays, strict=True)))

    def estimate_differences(self, by: str, reference: str | None = None) -> pd.DataFrame:
        """Return each label's share in each group of the column `by`, minus its share in the group `reference`.

        The default `reference` is the largest group. The two groups' intervals are combined by the method of variance
        estimates recovery (MOVER), which keeps their asymmetry.
        """
        if not by:
            raise InputError.for_field("by", "differences need a story column to group by.")
        groups, shares, _ = self.compute_intervals(self.build_partitions(by)[1])
        if reference is not None and reference not in groups.names:
            choices = ", ".join(groups.names[:20])
            raise InputError.for_field("reference", f"{reference[:100]!r} is not a value of {by}, such as: {choices}.")
        index = int(groups.sizes.argmax()) if reference is None else groups.names.index(reference)
        # A small group's limits are often the possible extremes rather than quantiles, so they are added in full.
        is_small = groups.membership[self.observations.select_labelled().rows].sum(axis=0)[:, None] < _MIN_MOVER_LABELS
        shares = replace(
            shares,
            low_estimate=np.where(is_small, shares.low, shares.low_estimate),
            high_estimate=np.where(is_small, shares.high, shares.high_estimate),
        )
        below, above = shares.low_estimate - shares.low, shares.high - shares.high_estimate
        rows = np.flatnonzero((np.arange(len(groups.names)) != index) & (groups.sizes > 0))
        low = shares.low_estimate - shares.high_estimate[index] - np.hypot(below, above[index])
        high = shares.high_estimate - shares.low_estimate[index] + np.hypot(above, below[index])
        names = {"group": np.repeat(np.array(groups.names)[rows], len(self.labels)), "reference": groups.names[index]}
        values = {"estimate": shares.estimate - shares.estimate[index], "low": low, "high": high}
        table = pd.DataFrame(names | {"label": np.tile(self.labels, len(rows))})
        return table.assign(**{name: column[rows].ravel().clip(-1, 1) for name, column in values.items()})

    def estimate_regression(self, columns: Sequence[str], label: str | None = None) -> pd.DataFrame:
        """Return the logistic regression of `label` on the story `columns`: one row per term, in log odds."""
        self._require_labels()
        index = self.get_label_index(label)
        names = [columns] if isinstance(columns, str) else columns
        terms = build_terms(self.stories, names, self.settings.timezone, self.chances > 0)
        return fit_regression(terms, self.observations, self.all_predictions[:, index], index)

    def compute_intervals(self, groups: Groups) -> tuple[Groups, Intervals, Intervals]:
        """Return `groups` without the stories that had no chance, their intervals, and those from people alone."""
        self._require_labels()
        groups = groups.select_stories(self.chances > 0)
        return groups, *estimate_intervals(self.observations, groups, self.predictions)

    def _require_labels(self) -> None:
        if not self.labelled_count:
            raise InputError(
                "No sampled story has a person's label, and a count of machines' labels alone would be biased. "
                "Have people label a random sample, and give their labels as outcomes, or as votes of kind person."
            )

    @cached_property
    def _machine_labels(self) -> tuple[Ints, Floats]:
        """The stories that a plain count would use, and their one-hot labels: the programs', else the model's."""
        rows, scores = self.predictions.rows, self.predictions.values
        if self.machine.programs.names:
            rows = np.flatnonzero(self.machine.mean_votes @ np.ones(len(self.labels)))
            scores = self.machine.mean_votes.take(rows, axis=0)
        return rows, np.eye(len(self.labels)).take(scores.argmax(axis=1), axis=0)

    def _count_machine_labels(self, groups: Groups) -> Floats:
        rows, labels = self._machine_labels
        membership = groups.membership if len(rows) == len(self.stories) else groups.membership[rows]
        counts = membership.T @ labels * bool(self.machine_names)
        with np.errstate(invalid="ignore"):
            return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def _compute_effective_counts(intervals: Intervals, labelled_counts: Ints, story_counts: Ints) -> Floats:
    """Return the size of the uniform sample that gives people alone the variance of `intervals`, to one decimal."""
    with np.errstate(invalid="ignore", divide="ignore"):
        label_variances = intervals.estimate * (1 - intervals.estimate)
        # One pseudo-observation without any gain, so that a few labels without an error claim little.
        relative_variances = intervals.variance / label_variances
        baseline = 1 / labelled_counts - 1 / story_counts
        weights = 1 / (1 + labelled_counts * label_variances * 4)
        counts = 1 / ((1 - weights) * relative_variances + weights * baseline + 1 / story_counts)
    return np.asarray(np.where(np.isfinite(counts) & (labelled_counts > 1), counts, labelled_counts).round(1))


def fit_estimator(
    evidence: Evidence,
    sample: pd.DataFrame,
    models: Sequence[Forecast] = (),
    *,
    covariates: Sequence[str] = (),
    full_features: bool = False,
) -> Estimator:
    """Fit the machine on `evidence`, and return the estimator that corrects it with the drawn stories of `sample`.

    The machine uses every program's votes, the pretrained voters among `models`, the story columns `covariates` and a
    text model. That reads words, or with `full_features` the feature families of the settings, which is much slower.
    Labelled stories outside `sample` only train the machine. Sealed stories and excluded voters are left out.
    """
    settings = evidence.settings
    story_count = int((~get_sealed_mask(evidence)).sum()) if settings.sealed else len(evidence.stories)
    if not story_count:
        raise InputError("Every story is sealed, so there is nothing to estimate. Unseal the test period first.")
    stories, labels = evidence.stories.iloc[:story_count], compute_people_labels(evidence)[:story_count]
    chances, waves = align_sample(sample, stories["id"])
    if "is_label_outdated" in sample:
        labels[stories["id"].isin(sample["story"][sample["is_label_outdated"]]).to_numpy()] = np.nan
    drawn_rows, training_rows = np.flatnonzero(waves), np.flatnonzero(~np.isnan(labels[:, 0]))
    if len(training_rows) > _MAX_TRAINING_STORIES:
        training_rows = training_rows[sample_indexes(len(training_rows), _MAX_TRAINING_STORIES, seed=0)]
    clusters, known_rows = np.arange(story_count), np.union1d(drawn_rows, training_rows)
    texts = get_story_texts(stories[["headline", "text"]].take(known_rows))
    clusters[known_rows] = known_rows[find_duplicate_groups(texts)]
    folds = np.random.default_rng(0).integers(FOLD_COUNT, size=story_count)[clusters]

    all_programs = ProgramVotes.from_votes(evidence.votes, models, story_count)
    programs, notes = select_programs(all_programs, chances, waves > 0)
    if score_count := int((evidence.votes.is_score & ~evidence.votes.is_program).sum()):
        notes.append(f"People's scores are not labels, and are left out: {score_count:,}.")
    text_model, training_labels = None, labels[training_rows]
    if settings.learners and any(texts) and len(training_rows) >= _MIN_TEXT_TRAINING_STORIES:
        extract_features = fit_word_features(stories, training_rows)
        try:
            if full_features:
                extract_features = fit_full_features(stories, training_rows, settings)
        except ModelUnavailableError as error:
            notes.append(f"The text model reads only words. {error}")
        text_model = TextModel.fit(extract_features, training_rows, training_labels, folds[training_rows])
    indicators = _build_covariates(stories, covariates, settings.timezone)
    machine = Machine(folds, programs, programs.compute_means(), indicators, text_model)
    if len(training_rows) >= _MIN_TRAINING_STORIES:
        machine = machine.fit(training_rows, training_labels)
    names = [*programs.names, *[TEXT_MODEL_NAME] * bool(text_model), *(f"the column {name}" for name in covariates)]

    rows = np.arange(story_count)
    if text_model and story_count > (
        count := max(MIN_PREDICTED_STORIES, PREDICTED_STORIES_PER_LABEL * len(drawn_rows))
    ):
        rows = np.flatnonzero((np.random.default_rng(1).random(story_count) < count / story_count) | (waves > 0))
    observations = Observations(drawn_rows, chances[drawn_rows], labels[drawn_rows], clusters[drawn_rows])
    predictions = Predictions(rows, machine.predict_shares(rows))
    estimator = Estimator(settings, stories, chances, waves, observations, machine, names, predictions, notes)
    notes += _describe_sample(estimator, len(evidence.stories) - story_count)
    return estimator


def _build_covariates(stories: pd.DataFrame, names: Sequence[str], timezone: str) -> sparse.csr_array:
    """Return an indicator of each value of the columns `names`. A numeric column with many values is cut in deciles."""
    blocks = [sparse.csr_array((len(stories), 0))]
    for name in names:
        values = get_column(stories, name, timezone, "covariates")
        if values.dtype.kind == "f" and values.nunique() > 10:
            values = pd.qcut(values, 10, labels=False, duplicates="drop")
        blocks.append(group_stories(values, name, "covariates", MAX_COVARIATE_VALUES).membership)
    return sparse.hstack(blocks, format="csr")


def _describe_sample(estimator: Estimator, sealed_count: int) -> list[str]:
    clusters = estimator.observations.clusters
    counts = {
        "Sampled stories without a label, which widen the intervals": estimator.missing_count,
        "Sampled stories that repeat another, and count as one cluster with it": len(clusters) - len(set(clusters)),
        "Stories that are left out, because they had no chance to be drawn": estimator.unsampled_count,
        "Stories that are left out, because they are sealed": sealed_count,
    }
    return [f"{description}: {count:,}." for description, count in counts.items() if count]
