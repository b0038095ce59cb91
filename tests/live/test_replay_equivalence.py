"""A live project's ledger equals the replay of the same stories, votes and outcomes."""

import io
import pickle
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from newsjury.live import state
from newsjury.live.models import Checkpoint, Forecast, ModelVotes
from newsjury_annotation.selectors.evidence import load_evidence
from newsjury_ensemble import predictions
from newsjury_ensemble.aggregators import combine
from newsjury_ensemble.aggregators.panel import ADAPTIVE_VOTERS
from newsjury_ensemble.targets import RETURN_LABELS

STORY_COUNT = 24
GROUPS = {"ann": "crowd", "bob": "crowd", "cy": "crowd", "di": "crowd", "eve": "expert", "bot": "programs"}
MODEL_NAMES = ("model:lr", "model:panel")


def make_votes(rng, story_id, labels, true_label):
    """Return label votes by people of decreasing accuracy and probability votes by the others. Some abstain."""
    rows = []
    for index, (voter, group) in enumerate(GROUPS.items()):
        row = {"story": story_id, "voter": voter, "group": group, "kind": "program" if voter == "bot" else "person"}
        if group == "crowd":
            row["label"] = true_label if rng.random() > index / 4 else rng.choice(labels)
        else:
            probabilities = rng.dirichlet([1 + 2 * (label == true_label) for label in labels])
            row |= {f"p_{label}": value for label, value in zip(labels, probabilities, strict=True)}
        if voter == "ann" or rng.random() < 0.8:
            rows.append(row)
    return pd.DataFrame(rows)


def make_model_entries(rng, labels):
    rows = [dict(zip(labels, rng.dirichlet([2] * len(labels)).tolist(), strict=True)) for _ in MODEL_NAMES]
    return [[name, "model", max(row, key=row.get), row, 0, False] for name, row in zip(MODEL_NAMES, rows, strict=True)]


def replay_target(evidence, target, ledger):
    """Return the replay's forecasts by story and voter. Its models vote as they did in `ledger`."""
    story_ids, models = evidence.stories["id"].tolist(), []
    for name in MODEL_NAMES:
        rows = np.array([ledger[story_id, name][3] for story_id in story_ids])
        models.append(predictions.Forecast(name, "model", rows, rows.argmax(axis=1), np.zeros(len(rows), np.int64)))
    return {
        (story_ids[index], forecast.voter): (
            forecast.kind,
            target.labels[forecast.labels[index]],
            forecast.vote_counts[index],
            pytest.approx(forecast.probabilities[index].tolist(), abs=1e-9),
        )
        for forecast in [*models, *combine(evidence, target, models).forecasts]
        for index in np.flatnonzero(forecast.is_answered)
    }


@pytest.mark.parametrize(("labels", "route"), [(["down", "up"], False), (["down", "flat", "up"], True)])
def test_ledger_equals_replay(
    advance_clock, make_project, run_tick, add_stories, add_price, clear_state_cache, monkeypatch, labels, route
):
    monkeypatch.setattr(state, "CHECKPOINT_INTERVAL", 5)
    project = make_project(live=True, delay="1m", horizons="5m", labels=labels, positive="up", route=route)
    rng, true_labels = np.random.default_rng(0), []
    for index in range(STORY_COUNT):
        story_id = f"s{index}"
        true_labels.append(rng.choice(labels))
        add_stories(project, story_id)
        project.import_table("votes", make_votes(rng, story_id, labels, true_labels[-1]))
        entries = {"label": make_model_entries(rng, labels), "5m": make_model_entries(rng, RETURN_LABELS)}
        ModelVotes.objects.create(story=project.get_story(story_id), voted_at=advance_clock(), entries=entries)
        # Outcomes arrive two or three stories late, and every seventh label never does.
        now = advance_clock(seconds=61)
        add_price(project, round(rng.uniform(99, 101), 2))
        if index >= 2 and index % 7:
            outcome = {"story": f"s{index - 2}", "label": true_labels[-3], "known_at": now}
            project.import_table("outcomes", pd.DataFrame([outcome]))
        if index % 8 == 7:
            clear_state_cache()
        run_tick(["live"])
        advance_clock(seconds=59)

    evidence = load_evidence(project.project)
    assert list(evidence.targets) == ["label", "5m"]
    for name, target in evidence.targets.items():
        forecasts = Forecast.objects.filter(target=name).order_by("id")
        ledger = {
            (story_id, voter): (kind, label, vote_count, [probabilities[key] for key in target.labels])
            for story_id, entries in forecasts.values_list("closed_story__story__key", "entries")
            for voter, kind, label, probabilities, vote_count, _ in entries
        }
        assert ledger == replay_target(evidence, target, ledger)
        assert {voter for _, voter in ledger} >= {*ADAPTIVE_VOTERS, "majority", "group:crowd", "group:expert"}
        assert forecasts.last().outcome_count > STORY_COUNT / 2


def test_source_hash_covers_every_class_in_checkpoint(advance_clock, make_project, run_tick, add_stories):
    project = make_project(live=True, delay="1m", models="none")
    add_stories(project, "a")
    project.import_table("votes", make_votes(np.random.default_rng(0), "a", ["positive", "non-positive"], "positive"))
    advance_clock(seconds=61)
    run_tick(["live"])
    project.run_training()
    module_names = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            module_names.add(module)
            return super().find_class(module, name)

    live_state = RecordingUnpickler(io.BytesIO(zlib.decompress(Checkpoint.objects.get().packed))).load()
    assert live_state.streams["label"].pending
    # The hash includes NumPy's version.
    names = {name for name in module_names if name.partition(".")[0] not in (*sys.stdlib_module_names, "numpy")}
    assert {Path(sys.modules[name].__file__) for name in names} <= set(state.HASHED_SOURCES)
