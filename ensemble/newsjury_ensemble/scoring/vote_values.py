"""What scores and neutral labels mean in scoring, where their probabilities on a target would lose information."""

import numpy as np

from newsjury_ensemble.arrays import Flags, Floats, Ints
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.scores import ScoreModel
from newsjury_ensemble.evidence.signals import get_positions, get_signals, to_positions
from newsjury_ensemble.evidence.target import Target
from newsjury_ensemble.predictions import Forecast
from newsjury_ensemble.votes import find_neutral_index


def has_own_values(evidence: Evidence, target: Target) -> bool:
    """Return whether `evidence` has scores, or a neutral label that the return `target` counts as non-positive."""
    labels, positive = evidence.settings.labels, evidence.settings.positive_label
    has_neutral_label = positive is not None and find_neutral_index(labels, positive) is not None
    return bool(evidence.votes.is_score.any()) or (target.is_return and has_neutral_label)


def get_score_labels(strengths: Floats, target: Target) -> Ints:
    """Return the label index on `target` of each score with `strengths`, at face value. Neutral is not positive."""
    assert target.positive_index is not None
    if len(target.labels) == 2:
        return np.where(strengths > 0, target.positive_index, 1 - target.positive_index)
    prior = ScoreModel(target.labels, target.positive_label)
    probabilities = np.array(list(map(prior.predict, strengths.tolist())))
    probabilities[strengths <= 0, target.positive_index] = 0
    return np.asarray(probabilities.argmax(axis=1))


def get_rank_values(evidence: Evidence, target: Target) -> Floats:
    """Return votes by labels of `target`: what ranks each voter's stories. No outcome is read.

    A score ranks as given, unless its voter also casts other votes. Then it ranks by its probabilities at face value.
    """
    votes, settings = evidence.votes, evidence.settings
    has_other_votes = np.bincount(votes.voter, ~votes.is_score, len(votes.voters)) > 0
    is_as_given = ~has_other_votes[votes.voter]
    if target.is_return:
        signals = np.where(is_as_given, votes.scores, get_signals(votes, settings, at_face_value=True))
        return np.column_stack([signals, -signals])
    values = votes.probabilities.copy()
    values[is_as_given] = -votes.scores[is_as_given, None]
    values[is_as_given, target.positive_index] = votes.scores[is_as_given]
    neutral_index = find_neutral_index(target.labels, target.positive_label)
    if neutral_index is not None and len(target.labels) > 2:
        values[is_as_given, neutral_index] = -np.abs(votes.strengths[is_as_given])
    return values


def compute_positions(
    evidence: Evidence, forecasts: list[Forecast], has_model_vote: Flags
) -> tuple[list[Floats], Floats]:
    """Return the positions on a return of each of `forecasts`, per story, and those of the votes of `evidence`.

    A majority follows the sum of its members' positions. Any other group or ensemble takes none where every vote is
    neutral, unless it `has_model_vote` there.
    """
    votes = evidence.votes
    own_positions = get_positions(votes, evidence.settings)
    positions = np.where(votes.may_recall, 0, own_positions)
    has_opinion = (np.bincount(votes.story, np.abs(positions), votes.story_count) > 0) | has_model_vote
    members = {f"group:{name}": votes.group == index for index, name in enumerate(votes.groups)}
    members["majority"] = np.ones(len(positions), dtype=bool)
    computed = []
    for forecast in forecasts:
        if forecast.voter in members:
            values = np.bincount(votes.story, positions * members[forecast.voter], votes.story_count)
        else:
            values = np.where(has_opinion, forecast.probabilities[:, 0] - 0.5, 0)
        computed.append(to_positions(values.astype(np.float64)))
    return computed, own_positions
