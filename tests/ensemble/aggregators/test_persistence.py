"""`save` and `load`. `released/make.py` wrote the archives, each with the release that it is named after."""

import io
import json
import pickle
import tarfile
from pathlib import Path

import pytest
from tests.ensemble.aggregators.released.make import AGGREGATOR_CLASSES, LABELS, run_stories

from newsjury_ensemble.aggregators import Jury, load, persistence, save
from newsjury_ensemble.exceptions import InputError

for_each_aggregator = pytest.mark.parametrize("name", AGGREGATOR_CLASSES)


def load_released(version, name):
    """Return the aggregator that `version` pickled, its pending outcomes, and that release's next forecasts."""
    with tarfile.open(Path(__file__).with_name("released") / f"{version}.tar.xz") as archive:
        return *load(archive.extractfile(f"{name}.pickle")), json.load(archive.extractfile(f"{name}.json"))


def get_structure(value):
    """Return the class and attribute names of `value`, and of each aggregator object that it holds."""
    if not type(value).__module__.startswith("newsjury_ensemble") or isinstance(value, dict):
        return None
    names = getattr(value, "__dataclass_fields__", None) or vars(value)
    return type(value), {name: get_structure(getattr(value, name)) for name in names}


@for_each_aggregator
@pytest.mark.parametrize("version", ["0.2.0", "0.3.0"])
def test_released_pickle_continues_with_same_forecasts(version, name):
    aggregator, pending, expected = load_released(version, name)
    # The jury's method changed in 0.3.0, so one that 0.2.0 pickled keeps its weights but then learns differently.
    tolerance = 0.05 if version == "0.2.0" and name in ("jury", "panel") else 1e-9
    assert run_stories(aggregator, pending, seed=1, story_count=50) == pytest.approx(expected, abs=tolerance)


@for_each_aggregator
def test_migrated_pickle_has_current_classes_and_attributes(name):
    migrated, migrated_pending, _ = load_released("0.3.0", name)
    current, current_pending = AGGREGATOR_CLASSES[name](LABELS), []
    run_stories(current, current_pending, seed=0, story_count=100)
    assert get_structure(migrated) == get_structure(current)
    assert get_structure(migrated_pending[0][0]) == get_structure(current_pending[0][0])


def test_migrated_panel_shares_one_registry_with_its_members():
    panel, _, _ = load_released("0.2.0", "panel")
    assert panel.registry is panel.jury.registry is panel.experts.registry


@for_each_aggregator
@pytest.mark.parametrize("use_pickle", [False, True])
def test_loaded_aggregator_continues_with_identical_forecasts(name, use_pickle, tmp_path):
    aggregator, pending, path = AGGREGATOR_CLASSES[name](LABELS), [], tmp_path / "saved"
    run_stories(aggregator, pending, seed=0, story_count=30)
    if use_pickle:
        path.write_bytes(pickle.dumps((aggregator, pending)))
    else:
        save((aggregator, pending), path)
    assert run_stories(*load(path), seed=1, story_count=20) == run_stories(aggregator, pending, seed=1, story_count=20)


def test_load_rejects_later_format_version(monkeypatch):
    file = io.BytesIO()
    with monkeypatch.context() as patch:
        patch.setattr(persistence, "FORMAT_VERSION", persistence.FORMAT_VERSION + 1)
        save(Jury(LABELS), file)
    with pytest.raises(InputError, match="Upgrade newsjury"):
        load(io.BytesIO(file.getvalue()))
