import argparse
import io

import pandas as pd
import pytest

from newsjury.analysis import services
from newsjury.management.commands import predict as command
from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.simulate import newsroom


@pytest.fixture
def run_predict(capsys):
    def run_command(*arguments):
        command.add_arguments(parser := argparse.ArgumentParser())
        command.run(parser.parse_args(["news", *map(str, arguments)]))
        captured = capsys.readouterr()
        return pd.read_csv(io.StringIO(captured.out), dtype={"story": str}), captured.err

    return run_command


def test_texts_and_files_are_scored(project, run_predict, tmp_path):
    project.run_training()
    table, notes = run_predict("Evex sales soared", "?", "Evex sales collapsed")
    assert table.groupby("story")["label"].agg(set).to_dict() == {"1": {"positive"}, "3": {"negative"}}
    assert "abstain on stories without English text: 1 of 3" in notes
    (file := tmp_path / "new.csv").write_text(
        "id,text,published_at\nold,Evex sales soared,2024-01-05\nnew,Evex sales collapsed,2025-01-05\n"
    )
    from_file, notes = run_predict("--stories", file)
    assert from_file["p_positive"].tolist() == pytest.approx(table["p_positive"].tolist())
    assert "hindsight: 1." in notes


def test_invalid_prediction_requests_are_rejected(project, run_predict):
    with pytest.raises(InputError, match="Retrain it first"):
        run_predict("Acme")
    project.run_training()
    with pytest.raises(InputError, match="either texts or"):
        run_predict()
    with pytest.raises(InputError, match="no target 1h"):
        run_predict("Acme", "--target", "1h")
    services.seal_period(project.project, "admin", "2024-02-20", None, None)
    with pytest.raises(InputError, match="sealed"):
        run_predict("Acme")


def test_stale_models_are_retrained_before_prediction(project, run_predict, simulate_upgrade):
    project.run_training()
    simulate_upgrade()
    table, notes = run_predict("Evex sales soared")
    assert set(table["label"]) == {"positive"} and "Training them again" in notes


def test_returns_features_use_project_prices(make_project, run_predict, tmp_path):
    project, dataset = make_project(features="bow+returns", horizons="5m", protocol="holdout"), newsroom(80, days=2)
    for kind in ("stories", "prices"):
        project.import_table(kind, dataset.tables[kind])
    project.run_training()
    same_text_stories = dataset.stories.iloc[[40, 60]].assign(
        headline="", text="Acme holds its meeting", symbol=dataset.stories["symbol"][0]
    )
    same_text_stories.to_csv(tmp_path / "twins.csv", index=False)
    table, _ = run_predict("--stories", tmp_path / "twins.csv", "--target", "5m")
    assert table.query("voter == 'model:lr'")["p_positive"].nunique() == 2
    assert run_predict("--symbol", "acme", "Acme holds its meeting")[0]["voter"].tolist() == ["ensemble", "model:lr"]
