"""The labels that `model:final` learns: without hindsight for its forecasts, and final for its last fit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from newsjury_ensemble.aggregators.jury import Jury
from newsjury_ensemble.aggregators.stream import ReplayStream
from newsjury_ensemble.arrays import Ints
from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.builder import encode_labels
from newsjury_ensemble.evidence.target import NO_LABEL, Target
from newsjury_ensemble.final_labels.table import build_labels
from newsjury_ensemble.learners.training_tasks import InferredLabels
from newsjury_ensemble.predictions import argmax_rows


def infer_training_labels(evidence: Evidence) -> InferredLabels | None:
    """Return the labels that the votes in `evidence` give. None if no program voted, or no text model would learn them.

    Without programs, `model:panel` already learns from all votes.
    """
    settings, target = evidence.settings, evidence.targets.get(LABEL_TARGET)
    if target is None or not (settings.panel and settings.learners and evidence.votes.is_program.any()):
        return None
    if not evidence.stories[["headline", "text"]].ne("").any(axis=None):
        return None
    table = build_labels(replace(evidence, targets={LABEL_TARGET: target}))
    final = np.full(len(evidence.stories), NO_LABEL)
    rows = pd.Index(evidence.stories["id"]).get_indexer(pd.Index(table["story"]))
    final[rows] = encode_labels(table["label"], target.labels)
    return InferredLabels(_replay_labels(evidence, target), final)


def _replay_labels(evidence: Evidence, target: Target) -> Ints:
    """Return each story's label as known to the next story: its outcome, or else the jury's answer from its votes."""
    is_known = (target.training_labels != NO_LABEL) & (target.known_from == np.arange(len(evidence.stories)) + 1)
    if evidence.settings.protocol in ("cv", "textbook"):
        # The jury's weights would carry the outcomes of a test fold into the other folds' labels.
        target = replace(target, true_labels=np.full_like(target.true_labels, NO_LABEL))
    stream = ReplayStream(evidence, target, (), Jury(target.labels, target.positive_label))
    probabilities = np.full((len(is_known), len(target.labels)), np.nan)
    for index, state in stream.iter_predictions():
        if len(state.votes.voters):
            probabilities[index] = state.probabilities
    return np.where(is_known, target.training_labels, argmax_rows(probabilities, target.positive_index))
