"""All groups and ensembles of one target, updated together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from newsjury_ensemble.aggregators._kernels import argmax_row
from newsjury_ensemble.aggregators.base import Aggregator, Prediction, PredictionState, VoteContribution
from newsjury_ensemble.aggregators.best_crowd import BestCrowd, BestCrowdState
from newsjury_ensemble.aggregators.dawid_skene import DawidSkene, DawidSkeneState
from newsjury_ensemble.aggregators.exponential_weights import EXPERT_ENSEMBLES, ExpertEnsembles, ExpertState
from newsjury_ensemble.aggregators.jury import Jury, JuryState
from newsjury_ensemble.aggregators.majority import Majority
from newsjury_ensemble.aggregators.votes import ModelVotes, Vote, VoteArrays, VotesByVoter
from newsjury_ensemble.arrays import Floats
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.predictions import VoterKind
from newsjury_ensemble.settings.jury import JurySettings
from newsjury_ensemble.stopping import Router

ADAPTIVE_VOTERS = ("best-crowd", "dawid-skene", *EXPERT_ENSEMBLES, "jury")
"""The computed voters that learn. The others are plain majorities."""


@dataclass(slots=True)
class PanelState(PredictionState):
    """The state of each member. `probabilities` are the jury's."""

    best_crowd: BestCrowdState
    dawid_skene: DawidSkeneState
    experts: ExpertState
    jury: JuryState

    def get_probabilities(self) -> tuple[Floats, ...]:
        """Return the probabilities of each of the `ADAPTIVE_VOTERS`."""
        members = self.best_crowd.probabilities, self.dawid_skene.probabilities
        return *members, *self.experts.probabilities, self.probabilities

    def get_vote_counts(self) -> tuple[int, ...]:
        """Return the number of cast votes that each of the `ADAPTIVE_VOTERS` used."""
        members = self.best_crowd.member_count, len(self.votes.voters)
        return *members, *self.experts.vote_counts, len(self.jury.votes.voters)


@dataclass(frozen=True)
class VoterForecast:
    """One computed voter's forecast for one story."""

    voter: str
    kind: VoterKind
    label: str
    probabilities: dict[str, float]
    votes: int
    unsure: bool


class Panel(Aggregator[PanelState]):
    """All computed voters of one target. Its own prediction is the jury's.

    >>> panel = Panel(["yes", "no"])
    >>> answer = panel.predict({"ann": "yes", "eve": Vote("no", group="expert")}, {"model:lr": 0.4})
    >>> [(entry.voter, entry.label) for entry in panel.entries(answer)][:3]
    [('majority', 'yes'), ('group:crowd', 'yes'), ('group:expert', 'no')]
    >>> panel.learn(answer, "no")
    """

    def __init__(
        self, labels: Sequence[str], positive: str | None = None, settings: JurySettings | None = None
    ) -> None:
        super().__init__(labels, positive)
        settings = settings or JurySettings()
        self.confidence = settings.confidence
        self.majority, self.dawid_skene = Majority(labels, positive), DawidSkene(labels, positive)
        self.best_crowd = BestCrowd(labels, positive, least_seconds=settings.least_seconds)
        self.experts = ExpertEnsembles(self.registry, settings.ew_rate, settings.ew_margin)
        self.jury = Jury(labels, positive)
        for member in self._get_members().values():
            member.registry = self.registry

    def predict_arrays(self, votes: VoteArrays) -> PanelState:
        return self._predict_with_jury(votes, self.jury.predict_arrays(votes))

    def predict_until_confident(self, votes: VoteArrays, router: Router) -> PanelState:
        """Routing withholds votes only from the jury, so the other members show what all `votes` would have given."""
        return self._predict_with_jury(votes, self.jury.predict_until_confident(votes, router))

    def freeze_members(self) -> None:
        self.best_crowd.freeze_members()

    def _predict_with_jury(self, votes: VoteArrays, jury: JuryState) -> PanelState:
        best_crowd, dawid_skene = self.best_crowd.predict_arrays(votes), self.dawid_skene.predict_arrays(votes)
        experts = self.experts.predict_arrays(votes, best_crowd)
        return PanelState(votes, jury.probabilities, best_crowd, dawid_skene, experts, jury)

    def update_from_votes(self, state: PanelState) -> None:
        self.dawid_skene.update_from_votes(state.dawid_skene)
        self.experts.update_from_votes(state.experts)
        self.jury.update_from_votes(state.jury)

    def update_from_outcome(self, state: PanelState, outcome: int, return_value: float) -> None:
        self.best_crowd.update_from_outcome(state.best_crowd, outcome, return_value)
        self.dawid_skene.update_from_outcome(state.dawid_skene, outcome, return_value)
        self.experts.update_from_outcome(state.experts, outcome, return_value)
        self.jury.update_from_outcome(state.jury, outcome, return_value)

    def entries(self, answer: Prediction[PanelState]) -> list[VoterForecast]:
        """Return the forecast in `answer` of every computed voter that did not abstain, with the jury last."""
        state, entries = answer.state, []
        majorities = [
            (name, self.majority.predict_arrays(group_votes).probabilities, len(group_votes.voters))
            for name, group_votes in self._split_by_group(state.votes).items()
        ]
        adaptive = zip(ADAPTIVE_VOTERS, state.get_probabilities(), state.get_vote_counts(), strict=True)
        for name, row, vote_count in [*majorities, *adaptive]:
            if not np.isnan(row[0]):
                label = self.registry.labels[argmax_row(row, self.registry.tie_break_index)]
                probabilities = dict(zip(self.registry.labels, row.tolist(), strict=True))
                unsure = name == "jury" and self.is_unsure(state.jury)
                entries.append(VoterForecast(name, get_voter_kind(name), label, probabilities, vote_count, unsure))
        return entries

    def is_unsure(self, jury: JuryState) -> bool:
        """Return whether the forecast `jury` is only the base rate, or is below the `confidence` setting."""
        return jury.is_base_rate or (self.confidence > 0 and bool(jury.probabilities.max() < self.confidence))

    def weights(self) -> dict[str, dict[str, float]]:
        """Return each ensemble's current weight on each of its experts."""
        return {**self.experts.get_weights(), "jury": self.jury.weights()}

    def explain(self, votes: VotesByVoter, models: ModelVotes = None, voter: str = "jury") -> list[VoteContribution]:
        """Return each vote's contribution to the forecast of the computed `voter` for `votes` and `models`."""
        return self.explain_arrays(self.registry.encode_votes(votes, models), voter)

    def explain_arrays(self, votes: VoteArrays, voter: str = "jury") -> list[VoteContribution]:
        if voter in EXPERT_ENSEMBLES:
            state = self.experts.predict_arrays(votes, self.best_crowd.predict_arrays(votes))
            return self.experts.explain_state(state, voter)
        if voter.startswith("group:"):
            return self.majority.explain_arrays(self._split_by_group(votes).get(voter, votes.take(slice(0))))
        if voter not in self._get_members():
            raise InputError(f"voter {voter!r} is not one of: majority, group:NAME, {', '.join(ADAPTIVE_VOTERS)}.")
        return self._get_members()[voter].explain_arrays(votes)

    def _get_members(self) -> dict[str, Aggregator[Any]]:
        members = self.majority, self.best_crowd, self.dawid_skene, self.jury
        return dict(zip(("majority", "best-crowd", "dawid-skene", "jury"), members, strict=True))

    def _split_by_group(self, votes: VoteArrays) -> dict[str, VoteArrays]:
        groups = {f"group:{name}": votes.take(votes.groups == index) for name, index in self.registry.groups.items()}
        return {"majority": votes, **groups}


def get_voter_kind(voter: str) -> VoterKind:
    """Return the leaderboard kind of the computed `voter`."""
    return "ensemble" if voter in ADAPTIVE_VOTERS[1:] else "group"


def warm_up() -> None:
    """Compile the kernels, or load them from the cache. A live service calls this before its first forecast is due."""
    panel = Panel(["yes", "no"])
    for _ in range(25):
        prediction = panel.predict({"a": "yes", "b": Vote(0.4, group="expert")}, {"model": 0.5})
        panel.entries(prediction)
        panel.learn(prediction, "yes")
    panel.weights()
