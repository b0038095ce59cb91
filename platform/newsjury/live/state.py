"""The in-memory state of a project's aggregators, and its checkpoints.

The ledger and the resolutions are the source of truth. A worker keeps a `LiveState` in memory and updates it from them,
so closing a story saves no weights, and a worker that dies loses nothing.
"""

import hashlib
import math
import pickle
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from itertools import starmap
from pathlib import Path

import numpy as np
from django.db.models import QuerySet

from newsjury.jobs.services import enqueue_job
from newsjury.live.models import Checkpoint, Forecast, ForecastEntry, Ledger, Resolution, VoteRecord
from newsjury.live.selectors.labels import translate_forecasts, translate_label, translate_votes
from newsjury_annotation.models import Project
from newsjury_ensemble import aggregators
from newsjury_ensemble.aggregators.panel import Panel, PanelState
from newsjury_ensemble.aggregators.stream import MAX_PENDING, PredictionStream, select_models
from newsjury_ensemble.aggregators.votes import VoteArrays
from newsjury_ensemble.evidence import scores as score_calibration
from newsjury_ensemble.evidence.base import Votes
from newsjury_ensemble.evidence.scores import ScoreCalibrator, ScoreModel, ScoreScale
from newsjury_ensemble.evidence.target import is_ignored_return
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.targets import TargetSpec, is_return_target

EPOCH = datetime.fromtimestamp(0, UTC)
CHECKPOINT_INTERVAL = 200
"""Stories between checkpoints."""
MAX_PROVISIONAL_PENDING = 500
"""Stories that wait for an outcome of a target that the project may never have. Each makes a checkpoint larger."""
MAX_REPLAYED_STORIES = 500
"""Without a checkpoint, a worker replays only this many of the latest stories, since forecasts wait for it."""
HASHED_SOURCES = (
    *sorted(Path(aggregators.__file__).parent.rglob("*.py")),
    Path(score_calibration.__file__),
    Path(__file__),
)
"""The files that define every class in a pickled `LiveState`. A change to any of them makes checkpoints stale."""


class LiveStream(PredictionStream[PanelState]):
    """The stream of the target `name`, which takes stored votes. Stories and voters are keyed by their ids."""

    def __init__(self, name: str, panel: Panel) -> None:
        super().__init__(panel)
        self.name, self.panel = name, panel
        self.scales: dict[str, ScoreScale] = defaultdict(ScoreScale)
        self.calibrator: ScoreCalibrator | None = None
        """None without a positive label. Scores are then abstentions."""
        if positive := panel.registry.positive:
            prior = ScoreModel(panel.registry.labels, positive, is_return=is_return_target(name))
            self.calibrator = ScoreCalibrator(prior)

    def add_outcome(self, key: int, label_index: int, return_value: float) -> None:
        super().add_outcome(key, label_index, return_value)
        if self.calibrator:
            self.calibrator.add_outcome(key, label_index)

    def _get_strengths(self, records: list[VoteRecord]) -> list[tuple[str, float]]:
        """Return the voter and the strength of each score among `records`."""
        scores = ((str(record.voter_id), record.score) for record in records)
        return [(voter, self.scales[voter].get_strength(score)) for voter, score in scores if score is not None]

    def select_records(self, records: Iterable[VoteRecord]) -> list[VoteRecord]:
        """Return the `records` that this target's ensembles use: on a return, none that `may_recall` it."""
        is_return = is_return_target(self.name)
        usable = (record for record in records if self.calibrator or record.score is None)
        return [record for record in usable if not (is_return and record.may_recall)]

    def encode_votes(self, records: list[VoteRecord], entries: list[ForecastEntry], settings: Settings) -> VoteArrays:
        """Return one story's vote `records` and the models among its `entries` as arrays, mapped as in a replay."""
        records = self.select_records(records)
        target, indexes = TargetSpec.from_name(self.name, settings), np.arange(len(records))
        # A training may have ordered the panel's labels differently.
        labels = settings.labels if target.is_return else self.panel.registry.labels
        probabilities = np.zeros((len(records), len(labels)))
        for row, record in enumerate(records):
            opinion = {record.opinion: 1.0} if isinstance(record.opinion, str) else record.opinion
            for label, probability in opinion.items() if isinstance(opinion, dict) else ():
                probabilities[row, labels.index(label)] = probability
        votes = Votes(
            story_count=1,
            story=np.zeros_like(indexes),
            voter=indexes,
            group=indexes,
            probabilities=probabilities,
            is_soft=np.array([not isinstance(record.opinion, str) for record in records], dtype=bool),
            seconds=np.array([record.seconds for record in records], dtype=float),
            is_excluded=np.zeros(len(records), dtype=bool),
            voters=tuple(str(record.voter_id) for record in records),
            kinds=tuple("program" if record.is_program else "person" for record in records),
            groups=tuple(record.group for record in records),
        )
        votes = votes.map_to_target(target, settings)
        if self.calibrator and len(votes.story) and (strengths := self._get_strengths(records)):
            is_score = [record.score is not None for record in records]
            votes.probabilities[is_score] = [self.calibrator.predict(*pair) for pair in strengths]
        models = {entry.voter: entry.probabilities for entry in select_models(entries, settings)}
        return self.panel.registry.encode_table(votes, models)

    def add_forecast(self, forecast: Forecast, votes: VoteArrays) -> PanelState:
        """Predict and record the story of the ledger row `forecast` from its `votes`, and return the panel's state."""
        # Live routing limits the votes that are requested, so a forecast uses all that were cast.
        state = self.panel.predict_arrays(votes)
        max_pending = MAX_PROVISIONAL_PENDING if forecast.is_provisional else MAX_PENDING
        self.record(forecast.closed_story.story_id, state, max_pending)
        records = self.select_records(starmap(VoteRecord, forecast.closed_story.votes))
        records = [record for record in records if record.score is not None]
        if self.calibrator and records:
            self.calibrator.add_story(forecast.closed_story.story_id, self._get_strengths(records), max_pending)
            for record in records:
                self.scales[str(record.voter_id)].add_score(record.score or 0.0)
        return state


@dataclass
class LiveState:
    """The aggregators of all targets of a project, and how much of the ledger they have processed."""

    valid_from: datetime = EPOCH
    """When a training or a rebuild produced it. It serves only stories that are decided later."""
    closed_count: int = 0
    outcomes_until: datetime = EPOCH
    """It has learned the resolutions that were usable before this."""
    streams: dict[str, LiveStream] = field(default_factory=dict)
    corrections_until: datetime = EPOCH
    """It includes the corrections that were usable before this."""

    def get_stream(self, name: str, settings: Settings) -> LiveStream:
        """Return the stream of the target `name`. It starts anew if `settings` give the target other labels."""
        target, stream = TargetSpec.from_name(name, settings), self.streams.get(name)
        if stream is None or set(stream.panel.registry.labels) != set(target.labels):
            stream = self.streams[name] = LiveStream(name, Panel(target.labels, target.positive_label, settings))
        stream.panel.confidence = settings.confidence
        return stream

    def apply_outcomes(self, project: Project, decision_at: datetime) -> None:
        """Learn the outcomes of `project` that were usable strictly before `decision_at`."""
        if decision_at <= self.outcomes_until:
            return
        rows = Resolution.objects.filter(project=project, usable_at__gte=self.outcomes_until, usable_at__lt=decision_at)
        if keys := dict.fromkeys(rows.order_by("usable_at", "id").values_list("target", "story")):
            # While replaying up to `valid_from`, learn each outcome with the corrections known by then.
            until, settings = max(decision_at, self.valid_from), project.settings
            usable = Resolution.objects.filter(story__in=rows.values("story"), usable_at__lt=until).order_by("id")
            latest = {row[:2]: row[2:] for row in usable.values_list("target", "story", "label", "value")}
            for target, story_id in keys:
                label, value = latest[target, story_id]
                if target not in self.streams or (is_return_target(target) and is_ignored_return(value, settings)):
                    continue
                # A withdrawn outcome has no label. A correction has no effect here, only in `rebuild_weights`.
                stream, label = self.streams[target], translate_label(project, target, label)
                if label in (labels := stream.panel.registry.labels):
                    stream.add_outcome(story_id, labels.index(label), math.nan if value is None else value)
        self.outcomes_until = decision_at

    def replay_ledger(self, project: Project) -> None:
        """Process the stories of `project` that other workers have closed."""
        rows, settings = project.closed_stories.filter(number__gt=self.closed_count), project.settings
        for closed_story in rows.order_by("number").prefetch_related("forecasts").iterator(CHECKPOINT_INTERVAL):
            self.apply_outcomes(project, closed_story.decision_at)
            records = translate_votes(project, closed_story.votes)
            for forecast in closed_story.forecasts.all():
                stream = self.get_stream(forecast.target, settings)
                entries = translate_forecasts(project, forecast.target, forecast.entries)
                # Labels can be replaced for as long as nobody has voted.
                if entries[-1].probabilities.keys() == set(stream.panel.registry.labels):
                    stream.add_forecast(forecast, stream.encode_votes(records, entries, settings))
            self.closed_count = closed_story.number


@cache
def _get_source_hash() -> str:
    """Return a hash of the code that a pickled `LiveState` depends on."""
    contents = [np.__version__.encode(), *(path.read_bytes() for path in HASHED_SOURCES)]
    return hashlib.sha256(b"".join(contents)).hexdigest()


def build_checkpoint(project: Project, state: LiveState, *, trained: bool = False) -> Checkpoint:
    """Return an unsaved checkpoint of `state`. `trained` marks the state that a training produced."""
    packed = zlib.compress(pickle.dumps(state), 1)
    fields = {name: getattr(state, name) for name in ("valid_from", "corrections_until", "closed_count")}
    return Checkpoint(project=project, version=_get_source_hash(), packed=packed, trained=trained, **fields)


def save_checkpoint(checkpoint: Checkpoint) -> None:
    """Save `checkpoint`, and delete those that it supersedes."""
    project = checkpoint.project
    checkpoint.save()
    # Keep the checkpoint with the previous `valid_from`, for a story that became due just before this one was saved.
    older = _get_checkpoints(project).filter(closed_count__lte=checkpoint.closed_count)
    previous = older.filter(valid_from__lt=checkpoint.valid_from).values_list("id", flat=True)[:1]
    trained = _get_training_checkpoints(project).values_list("id", flat=True)[:1]
    superseded = older.filter(valid_from__lte=checkpoint.valid_from)
    superseded.exclude(pk__in=[checkpoint.pk, *previous, *trained]).only("id").delete()


def _get_checkpoints(project: Project) -> QuerySet[Checkpoint]:
    return Checkpoint.objects.filter(project=project).order_by("-valid_from", "-closed_count")


def _get_training_checkpoints(project: Project) -> QuerySet[Checkpoint]:
    return _get_checkpoints(project).filter(trained=True, version=_get_source_hash())


def load_training_state(project: Project) -> LiveState:
    """Return the state that the latest training of `project` produced, or an empty one."""
    checkpoint = _get_training_checkpoints(project).first()
    return _load_checkpoint(project, checkpoint) if checkpoint else LiveState()


def save_state_if_due(project: Project, now: datetime) -> None:
    """Save a checkpoint if `CHECKPOINT_INTERVAL` stories of `project` have closed since the latest one."""
    saved_count = _get_checkpoints(project).values_list("closed_count", flat=True).first() or 0
    if Ledger.objects.filter(project=project, closed_count__gte=saved_count + CHECKPOINT_INTERVAL).exists():
        with load_live_state(project, now) as state:
            save_checkpoint(build_checkpoint(project, state))


def _load_checkpoint(project: Project, checkpoint: Checkpoint | None) -> LiveState:
    if checkpoint and checkpoint.version == _get_source_hash():
        state: LiveState = pickle.loads(zlib.decompress(checkpoint.packed))
        return state
    if checkpoint and _get_checkpoints(project).exclude(version=_get_source_hash()).only("id").delete()[0]:
        enqueue_job("train", project)
    latest = project.closed_stories.order_by("-number").values_list("number", "decision_at")
    return LiveState(EPOCH, *latest[MAX_REPLAYED_STORIES:].first() or ())


_state_cache: dict[tuple[int, datetime], LiveState] = {}


@contextmanager
def load_live_state(project: Project, decision_at: datetime) -> Iterator[LiveState]:
    """Yield the state for a story decided at `decision_at`. If the block raises, its changes are discarded."""
    checkpoint = _get_checkpoints(project).filter(valid_from__lt=decision_at).defer("packed").first()
    key = project.pk, project.created_at
    state = _state_cache.pop(key, None)
    min_version = (checkpoint.valid_from, checkpoint.closed_count - CHECKPOINT_INTERVAL) if checkpoint else (EPOCH, 0)
    if state is None or (state.valid_from, state.closed_count) < min_version or state.valid_from >= decision_at:
        state = _load_checkpoint(project, checkpoint)
    state.replay_ledger(project)
    yield state
    _state_cache[key] = state
