"""Dawid-Skene: weight each vote by its voter's confusion matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from newsjury_ensemble.aggregators._confusion_model import ConfusionModel, VoteLikelihood
from newsjury_ensemble.aggregators._vote_history import VoteHistory
from newsjury_ensemble.aggregators.base import Aggregator, PredictionState
from newsjury_ensemble.aggregators.votes import IndexRegistry, VoteArrays
from newsjury_ensemble.exceptions import InputError

MAX_PASSES = 100
TOLERANCE = 0.02


@dataclass(slots=True)
class DawidSkeneState(PredictionState):
    likelihood: VoteLikelihood


class DawidSkene(Aggregator[DawidSkeneState]):
    """Dawid and Skene's model, fitted on the votes so far and on the outcomes that are known.

    A probability vote counts as its most likely label, and text models have no vote.
    """

    def __init__(self, labels: Sequence[str], positive: str | None = None) -> None:
        super().__init__(labels, positive)
        self.model = ConfusionModel(len(labels), self.registry.tie_break_index)

    def predict_arrays(self, votes: VoteArrays) -> DawidSkeneState:
        likelihood = self.model.compute_likelihood(votes)
        probabilities = likelihood.posterior if len(votes.voters) else likelihood.posterior * np.nan
        return DawidSkeneState(votes, probabilities, likelihood)

    def update_from_votes(self, state: DawidSkeneState) -> None:
        self.model.update_from_votes(state.likelihood)

    def update_from_outcome(self, state: DawidSkeneState, outcome: int, return_value: float) -> None:
        self.model.update_from_outcome(state.likelihood, outcome)


def consensus(votes: pd.DataFrame) -> pd.DataFrame:
    """Fit Dawid-Skene on all `votes` (columns `story`, `voter`, `label`), and return each story's probabilities.

    Every story also uses the later ones, so this labels a data set. It is not a forecast.

    >>> votes = pd.DataFrame({"story": [1, 1, 1, 2], "voter": ["a", "b", "c", "a"], "label": ["y", "y", "n", "n"]})
    >>> consensus(votes).idxmax(axis=1).tolist()
    ['y', 'n']
    """
    if missing := [column for column in ("story", "voter", "label") if column not in votes]:
        raise InputError(f"The votes need the column {missing[0]}.")
    story_indexes, stories = pd.factorize(votes["story"])
    voter_indexes, voters = pd.factorize(votes["voter"])
    label_indexes, labels = pd.factorize(votes["label"], sort=True)
    if min(column.min(initial=0) for column in (story_indexes, voter_indexes, label_indexes)) < 0 or "" in labels:
        raise InputError("Every vote needs a story, a voter and a label. Drop the rows that lack one.")
    model = ConfusionModel(len(IndexRegistry([str(label) for label in labels]).labels), 0)
    order = np.argsort(story_indexes, kind="stable")
    starts = np.concatenate([[0], np.cumsum(np.bincount(story_indexes))])
    # Nothing is counted yet, so the first pass weights all voters equally and starts from their majority.
    posteriors = np.zeros((len(stories), len(labels)))
    is_resolved = np.zeros(len(stories), dtype=bool)
    history = VoteHistory.from_arrays(starts, voter_indexes[order], label_indexes[order], posteriors, is_resolved)
    model.load_history(history, len(voters))
    model.refit_history(MAX_PASSES, TOLERANCE)
    return pd.DataFrame(posteriors, index=pd.Index(stories, name="story"), columns=labels)
