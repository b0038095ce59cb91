"""The predict-and-learn loop of one target, which replays and live projects share."""

import math
from collections.abc import Iterable, Iterator
from typing import Generic, Protocol, TypeVar

import numpy as np

from newsjury_ensemble.aggregators.base import Aggregator, StateT
from newsjury_ensemble.aggregators.votes import VoteArrays
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.target import NO_LABEL, Target
from newsjury_ensemble.predictions import Forecast
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.stopping import Router

PANEL_MODEL_NAME = "model:panel"
FINAL_MODEL_NAME = "model:final"
MAX_PENDING = 5_000
"""At most this many of the latest stories stay pending for an outcome that is not known yet."""


class VoterOutput(Protocol):
    """A voter's forecast, for one story or for all."""

    @property
    def voter(self) -> str: ...
    @property
    def kind(self) -> str: ...


OutputT = TypeVar("OutputT", bound=VoterOutput)


def select_models(forecasts: Iterable[OutputT], settings: Settings) -> list[OutputT]:
    """Return the models among `forecasts` that aggregators use. With routing, that excludes `PANEL_MODEL_NAME`.

    That model is trained on every vote, including those that routing would not have requested.
    `FINAL_MODEL_NAME` is always excluded: it repeats the programs, and would bypass their check against people.
    """
    excluded = FINAL_MODEL_NAME, PANEL_MODEL_NAME if settings.route else None
    return [forecast for forecast in forecasts if forecast.kind == "model" and forecast.voter not in excluded]


class PredictionStream(Generic[StateT]):
    """Passes one target's stories to `aggregator`, in time order.

    For each story, call `add_outcome` for the outcomes known before its decision time, then `predict`, then `record`.
    """

    def __init__(self, aggregator: Aggregator[StateT]) -> None:
        self.aggregator, self.outcome_count = aggregator, 0
        self.pending: dict[int, StateT] = {}
        """The recorded states whose outcome has not been learned, by story key, oldest first."""

    def add_outcome(self, key: int, label_index: int, return_value: float) -> None:
        """Learn the `label_index` and `return_value` (NaN if none) of the story `key`, if it is still pending."""
        if state := self.pending.pop(key, None):
            self.aggregator.update_from_outcome(state, label_index, return_value)
            self.outcome_count += 1

    def predict(self, story_id: str, votes: VoteArrays, settings: Settings) -> StateT:
        """Return the forecast for `story_id` from its `votes`, or from those that routing in `settings` would use."""
        if settings.route and not settings.route_keeps_votes and not (router := Router(settings)).is_audited(story_id):
            return self.aggregator.predict_until_confident(votes, router)
        return self.aggregator.predict_arrays(votes)

    def predict_early_label(self, story_id: str, votes: VoteArrays, settings: Settings) -> str | None:
        """Return the label at which routing would have stopped on `votes`, or None unless `story_id` is audited."""
        if settings.route and len(votes.voters) and (router := Router(settings)).is_audited(story_id):
            return self.aggregator.build_prediction(self.aggregator.predict_until_confident(votes, router)).label
        return None

    def record(self, key: int, state: StateT, max_pending: float = math.inf) -> None:
        """Learn from the votes in `state`, and keep it pending as `key`. Above `max_pending`, drop the oldest."""
        self.aggregator.update_from_votes(state)
        self.pending[key] = state
        if len(self.pending) > max_pending:
            del self.pending[next(iter(self.pending))]


class ReplayStream(PredictionStream[StateT]):
    """Passes the stories of `evidence` to a new `aggregator`. A story's key is its index."""

    def __init__(
        self, evidence: Evidence, target: Target, forecasts: Iterable[Forecast], aggregator: Aggregator[StateT]
    ) -> None:
        super().__init__(aggregator)
        self.evidence, self.target, self.votes = evidence, target, evidence.get_ensemble_votes(target)
        self.story_ids: list[str] = evidence.stories["id"].tolist()
        models = select_models(forecasts, evidence.settings)
        self._model_votes = np.full((len(self.story_ids), len(models), len(target.labels)), np.nan)
        for model in models:
            index = aggregator.registry.models[model.voter]
            self._model_votes[model.is_answered, index] = model.probabilities[model.is_answered]

    def iter_predictions(self) -> Iterator[tuple[int, StateT]]:
        """Yield each story's index and forecast, before the aggregator learns from that story."""
        all_votes, offsets = self.aggregator.registry.encode_table(self.votes), self.votes.story_offsets.tolist()
        true_labels, returns = self.target.true_labels.tolist(), self.target.returns.tolist()
        settings, first_scored_index = self.evidence.settings, self.evidence.first_scored_index
        for index, resolved_indexes in self.target.iter_stories():
            for key in resolved_indexes:
                self.add_outcome(key, true_labels[key], returns[key])
            if index and index == first_scored_index:
                self.aggregator.freeze_members()
            votes = all_votes.take(slice(offsets[index], offsets[index + 1]))
            votes.models = self._model_votes[index]
            state = self.predict(self.story_ids[index], votes, settings)
            yield index, state
            self.record(index, state)
            if true_labels[index] == NO_LABEL and index < len(true_labels) - MAX_PENDING:
                del self.pending[index]
