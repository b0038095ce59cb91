"""Training tasks: the labels that models are fitted on, from a target's outcomes or from people's votes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from newsjury_ensemble.arrays import TIE_TOLERANCE, Flags, Floats, Ints
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.target import NEVER, NO_LABEL, Target
from newsjury_ensemble.predictions import Forecast, argmax_rows

PANEL_MODEL_NAME = "panel"
FINAL_MODEL_NAME = "final"
MIN_TRAINING_STORIES = 20
"""The minimum number of labelled stories for a fit."""


class InferredLabels(NamedTuple):
    """Label indexes on the target `label`, per story, from people's and programs' votes. NO_LABEL without any."""

    online: Ints
    """Each uses only what the next story's forecast may use."""
    final: Ints
    """The final labels, which use everything. Only a fit on all stories may read them."""


@dataclass(frozen=True)
class TargetMapping:
    """Maps a model's predictions to forecasts of one target."""

    target: str
    labels: tuple[str, ...]
    positive: int | None
    """The index of the positive label."""
    up_label_index: int | None = None
    """For `model:panel` on a return target: the index of the project label that maps to a positive return."""

    @classmethod
    def from_target(cls, target: Target, up_label_index: int | None = None) -> "TargetMapping":
        """Return the mapping to `target`, which is the identity unless `up_label_index` is given."""
        return cls(target.name, target.labels, target.positive_index, up_label_index)

    def to_forecast(self, voter: str, probabilities: Floats, labels: Ints) -> Forecast:
        """Return the forecast of `model:<voter>` on this target, from its `probabilities` and predicted `labels`."""
        if self.up_label_index is not None:
            up = probabilities[:, self.up_label_index]
            probabilities = np.column_stack([up, 1 - up])
            labels = argmax_rows(probabilities, self.positive)
        return Forecast(f"model:{voter}", "model", probabilities, labels, np.zeros(len(labels), dtype=np.int64))


@dataclass(frozen=True)
class TrainingTask:
    """One label per story, the learners to fit on them, and the targets that their predictions count for."""

    name: str
    labels: tuple[str, ...]
    positive: int | None
    training_labels: Ints
    """A label index per story; NO_LABEL if it has none or its text is unreadable."""
    known_from: Ints
    learners: dict[str, str]
    """The learner name by voter name."""
    mappings: tuple[TargetMapping, ...]
    is_return_target: bool = False

    def get_known_rows(self, position: int = NEVER) -> Ints:
        """Return the labelled rows that a fit at the story index `position` may use; by default all."""
        return np.flatnonzero((self.training_labels != NO_LABEL) & (self.known_from <= position))

    def has_enough_labels(self, rows: Ints) -> bool:
        """Return whether `rows` has `MIN_TRAINING_STORIES` stories, including two labels with two stories each."""
        label_counts = np.bincount(self.training_labels[rows])
        return len(rows) >= MIN_TRAINING_STORIES and int(np.count_nonzero(label_counts >= 2)) >= 2


def build_tasks(
    evidence: Evidence, targets: list[Target], readable: Flags, models: dict[str, str]
) -> list[TrainingTask]:
    """Return the tasks of `models` (learner by voter name) on the `readable` stories: per target, then the panel."""
    learners = {voter: learner for voter, learner in models.items() if voter != PANEL_MODEL_NAME}
    tasks = []
    for target in targets if learners else ():
        labels, mappings = np.where(readable, target.training_labels, NO_LABEL), (TargetMapping.from_target(target),)
        name, positive, known_from, is_return = target.name, target.positive_index, target.known_from, target.is_return
        tasks.append(TrainingTask(name, target.labels, positive, labels, known_from, learners, mappings, is_return))
    panel_learner = models.get(PANEL_MODEL_NAME)
    panel = build_panel_task(evidence, targets, readable, panel_learner) if panel_learner else None
    return [*tasks, panel] if panel and panel.mappings else tasks


def build_final_task(target: Target, labels: Ints, readable: Flags, learner: str) -> TrainingTask:
    """Return the task of predicting the inferred `labels`. It counts for no return, which programs may remember."""
    labels, known_from = np.where(readable, labels, NO_LABEL), np.arange(len(readable)) + 1
    learners, mappings = {FINAL_MODEL_NAME: learner}, (TargetMapping.from_target(target),)
    return TrainingTask(FINAL_MODEL_NAME, target.labels, target.positive_index, labels, known_from, learners, mappings)


def build_panel_task(evidence: Evidence, targets: list[Target], readable: Flags, learner: str) -> TrainingTask | None:
    """Return the task of predicting people's majority label, or None if `evidence` has no human votes.

    A story's label is known from the next story on. A tied story has no label.
    """
    votes, labels, positive = evidence.votes, evidence.settings.labels, evidence.settings.positive_label
    is_human = ~votes.is_program
    if not is_human.any():
        return None
    totals = np.zeros((len(readable), len(labels)))
    np.add.at(totals, votes.story[is_human], votes.probabilities[is_human])
    has_majority = np.count_nonzero(totals >= totals.max(axis=1, keepdims=True) - TIE_TOLERANCE, axis=1) == 1
    up_index = labels.index(positive) if positive else None
    mappings = tuple(
        TargetMapping.from_target(target, up_index if target.is_return else None)
        for target in targets
        if up_index is not None or not target.is_return
    )
    training_labels = np.where(has_majority & readable, totals.argmax(axis=1), NO_LABEL)
    known_from, learners = np.arange(len(readable)) + 1, {PANEL_MODEL_NAME: learner}
    return TrainingTask(PANEL_MODEL_NAME, labels, up_index, training_labels, known_from, learners, mappings)
