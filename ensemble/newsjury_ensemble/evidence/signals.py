"""Votes as numbers to rank and to trade by. Each depends only on its own vote and the voter's earlier scores."""

import numpy as np

from newsjury_ensemble.arrays import TIE_TOLERANCE, Floats
from newsjury_ensemble.evidence.base import Votes
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.votes import find_neutral_index


def get_signals(votes: Votes, settings: Settings, *, at_face_value: bool = False) -> Floats:
    """Return each of `votes`, which are on the labels of `settings`, as a number where more means more positive.

    A score is returned as given, unless `at_face_value`. Any other vote gives the probability of the positive label
    minus that of the labels that are neither positive nor neutral, so a label is 1, 0 or -1.
    """
    # A matrix product may round equal rows differently, which would break their tie.
    signals = (votes.probabilities * _get_label_directions(settings)).sum(axis=1)
    return np.where(votes.is_score & (not at_face_value), votes.scores, signals)


def get_positions(votes: Votes, settings: Settings) -> Floats:
    """Return 1 (long), -1 (short) or 0 for each of `votes`. A neutral label or score takes no position."""
    return to_positions(np.where(votes.is_score, votes.strengths, get_signals(votes, settings)))


def to_positions(values: Floats) -> Floats:
    """Return the sign of each of `values`, and 0 for one that differs from zero only by rounding."""
    return np.where(np.abs(values) > TIE_TOLERANCE, np.sign(values), 0.0)


def _get_label_directions(settings: Settings) -> Floats:
    labels, positive = settings.labels, settings.positive_label
    if positive is None:
        return np.zeros(len(labels))
    directions = np.where(np.array(labels) == positive, 1.0, -1.0)
    if (neutral_index := find_neutral_index(labels, positive)) is not None:
        directions[neutral_index] = 0
    return directions
