"""The default aggregator: people's votes, with programs as evidence, weighted by the outcomes that are known."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from newsjury_ensemble.aggregators._hedge import Hedge
from newsjury_ensemble.aggregators._method_mixture import METHODS, MethodMixture, MethodState
from newsjury_ensemble.aggregators._online_regression import Features
from newsjury_ensemble.aggregators._program_check import ProgramCheck
from newsjury_ensemble.aggregators._program_model import MIN_SHARED_STORIES, ProgramModel, get_program_influence
from newsjury_ensemble.aggregators.base import Aggregator, PredictionState
from newsjury_ensemble.aggregators.votes import VoteArrays
from newsjury_ensemble.arrays import Flags, Floats
from newsjury_ensemble.settings.jury import JurySettings

_MIXTURES = np.arange(2)


@dataclass(slots=True)
class JuryState(PredictionState):
    """The state of each of the jury's two mixtures, and of its model of the programs."""

    everyone: MethodState
    people: MethodState | None = None
    """None until a program has voted, since it would equal `everyone`."""
    program_features: Features | None = None
    program_probabilities: Floats | None = None

    @property
    def is_base_rate(self) -> bool:
        """Whether the forecast had neither a vote nor a text model to use."""
        return self.everyone.text_features is None and self.everyone.vote_features is None


class Jury(Aggregator[JuryState]):
    """Never abstains: without votes it forecasts from the text models, and without those from the base rate.

    It keeps two `MethodMixture`s. In one, only people vote, and programs set the prior by how well they have predicted
    people. In the other, programs vote like people. Only outcomes give weight to the second.

    >>> jury = Jury(["yes", "no"])
    >>> for outcome, opposite in [("yes", "no"), ("no", "yes")] * 10:
    ...     jury.learn(jury.predict({"ann": outcome, "bob": opposite}), outcome)
    >>> jury.predict({"bob": "yes"}).label
    'no'
    """

    _program_check: ProgramCheck | None = None
    """None until a program has voted, and in a jury that was saved before 0.4.0."""

    def __init__(self, labels: Sequence[str], positive: str | None = None) -> None:
        super().__init__(labels, positive)
        self._everyone = MethodMixture(len(labels), self.registry.tie_break_index)
        self._people: MethodMixture | None = None
        self._programs = ProgramModel(len(labels))
        self._mixture_weights = Hedge([0.5, 0.5], rate=1.0)
        self._has_people = False
        self._overlap_count = 0
        """Stories on which a person's vote met another person's or an outcome."""
        self._program_outcome_count = 0

    def predict_arrays(self, votes: VoteArrays) -> JuryState:
        everyone = self._everyone.predict_arrays(votes)
        state = JuryState(votes, everyone.probabilities, everyone)
        if self._people is None and not np.count_nonzero(votes.is_program):
            return state
        people_votes, program_votes = votes.take(~votes.is_program), votes.take(votes.is_program)
        influence = get_program_influence(self._overlap_count) if len(people_votes.voters) else 1.0

        def apply_programs(prior: Floats) -> None:
            state.program_probabilities = np.empty(len(prior))
            state.program_features = self._programs.predict(program_votes, prior, state.program_probabilities)
            prior[:] = prior ** (1 - influence) * state.program_probabilities**influence
            prior /= prior.sum()

        mixture = self._people or self._everyone
        state.people = mixture.predict_arrays(people_votes, apply_programs if len(program_votes.voters) else None)
        if self._has_people or len(people_votes.voters):
            weight = self._get_everyone_weight()
            state.probabilities = weight * everyone.probabilities + (1 - weight) * state.people.probabilities
        return state

    def update_from_votes(self, state: JuryState) -> None:
        people = state.people or state.everyone
        if state.people:
            self._people = self._people or deepcopy(self._everyone)
            self._people.update_from_votes(state.people)
        self._everyone.update_from_votes(state.everyone)
        if state.program_probabilities is not None:
            check = self._program_check = self._program_check or ProgramCheck()
            is_pilot = bool(self.get_unchecked_mask(state.votes).any())
            check.add_story(state.program_probabilities, people.votes, is_pilot=is_pilot)
        if len(people.votes.voters):
            if state.program_features:
                self._update_programs(state, self._get_people_likelihood(people), is_newly_shared=True)
            self._has_people = True
            self._overlap_count += len(people.votes.voters) > 1

    def update_from_outcome(self, state: JuryState, outcome: int, return_value: float) -> None:
        people = state.people or state.everyone
        self._everyone.update_from_outcome(state.everyone, outcome)
        self._overlap_count += len(people.votes.voters) == 1
        if self._people:
            self._people.update_from_outcome(people, outcome)
        if state.program_features:
            one_hot = np.eye(len(people.probabilities))[outcome]
            self._update_programs(state, one_hot, is_newly_shared=not len(people.votes.voters))
            forecasts = np.array([state.everyone.probabilities, people.probabilities])
            self._mixture_weights.update_weights(_MIXTURES, forecasts, outcome)
            self._program_outcome_count += 1

    def get_unchecked_mask(self, votes: VoteArrays) -> Flags:
        return self._programs.get_unchecked_mask(votes)

    def get_confidence(self, state: JuryState, settings: JurySettings) -> float:
        """For checked programs alone, return 1 if they may replace a person under `settings`, and otherwise 0."""
        confidence, votes = super().get_confidence(state, settings), state.votes
        if confidence and self._program_check and len(votes.voters) and votes.is_program.all():
            return float(self._program_check.is_sufficient(confidence, settings.route_confidence))
        return confidence

    def weights(self) -> dict[str, float]:
        """Return the current weight of each method, directly and through the blend."""
        weights = self._everyone.get_weights()
        if self._people and self._has_people:
            weight = self._get_everyone_weight()
            weights = weight * weights + (1 - weight) * self._people.get_weights()
        return dict(zip(METHODS, weights.tolist(), strict=True))

    def blocs(self) -> list[list[str]]:
        """Return the names in each cluster of voters who copy each other, and so count as one."""
        names_by_cluster: dict[int, list[str]] = {}
        clusters = self._everyone.confusion_mixture.full.copier_clusters.tolist()
        for name, cluster in sorted(zip(self.registry.voters, clusters, strict=False)):
            if cluster:
                names_by_cluster.setdefault(cluster, []).append(name)
        return list(names_by_cluster.values())

    def _get_everyone_weight(self) -> float:
        everyone, people = np.exp(self._mixture_weights.log_weights).tolist()
        everyone *= self._program_outcome_count / (self._program_outcome_count + MIN_SHARED_STORIES)
        return float(everyone / (everyone + people))

    def _get_people_likelihood(self, people: MethodState) -> Floats:
        """Return the likelihood of the `people`'s votes per label. It is sharpened while their accuracy is unknown."""
        votes, log_likelihood = people.votes, people.likelihood.log_likelihood.copy()
        if votes.is_soft.any():
            log_likelihood += np.log(np.sort(votes.probabilities[votes.is_soft], axis=0).mean(axis=0) + 1e-3)
        log_likelihood -= log_likelihood.max()
        return np.exp(log_likelihood / get_program_influence(self._overlap_count))

    def _update_programs(self, state: JuryState, likelihood: Floats, *, is_newly_shared: bool) -> None:
        assert state.program_features and state.program_probabilities is not None
        self._programs.update_weights(state.program_features, likelihood, state.program_probabilities)
        if is_newly_shared:
            self._programs.count_shared_story(state.program_features)
