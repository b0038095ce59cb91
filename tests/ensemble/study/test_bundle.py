import io
import json
import zipfile

import pandas as pd
import pytest

from newsjury_ensemble import InputError, Settings, backtest
from newsjury_ensemble.simulate import newsroom
from newsjury_ensemble.study.bundle import read_bundle, write_bundle


def test_bundle_reproduces_the_results(tmp_path):
    tables = newsroom(150, days=4).tables
    tables["stories"] = tables["stories"].rename(columns={"text": "Story body"}).assign(size=1.234)
    settings = {
        "horizons": "5m",
        "models": "nb",
        "features": "bow",
        "delay": "1m",
        "stamped": "start",
        "columns": "text=Story body",
        "resample_seed": 7,
    }
    expected = backtest(**tables, **settings)
    write_bundle(tmp_path / "study.zip", tables, Settings(**settings), expected.leaderboard)
    actual = backtest(**read_bundle(tmp_path / "study.zip"))
    pd.testing.assert_frame_equal(expected.leaderboard, actual.leaderboard, check_exact=True)
    pd.testing.assert_frame_equal(expected.forecasts, actual.forecasts, check_exact=True)
    manifest = json.loads(zipfile.ZipFile(tmp_path / "study.zip").read("manifest.json"))
    assert manifest["versions"]["pandas"] == pd.__version__


def test_version_mismatch_warns():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("manifest.json", json.dumps({"settings": {}, "versions": {"numpy": "0.1"}}))
    with pytest.warns(UserWarning, match="numpy 0.1"):
        read_bundle(file)


def test_invalid_file_and_sealed_settings_are_rejected():
    with pytest.raises(InputError, match="not a bundle"):
        read_bundle(io.BytesIO(b"story,label"))
    with pytest.raises(InputError, match="sealed"):
        write_bundle(io.BytesIO(), {}, Settings(seal_from="2024-01-01"))
