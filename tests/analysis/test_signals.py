import html
import io

import pandas as pd
from django.core.files.storage import default_storage

from newsjury.analysis.services import seal_period
from newsjury.forecasting.selectors.trainings import require_training
from newsjury_annotation.services.projects import update_settings
from newsjury_ensemble import backtest, study
from newsjury_ensemble.simulate.signals import simulate_signal_market

MARKET = simulate_signal_market(0, 200, 90, 5, planted_ic=0.6)
TABLES = {kind: MARKET.pop(kind) for kind in ("stories", "votes", "prices")}


def download_signals(project, client):
    return pd.read_parquet(io.BytesIO(client.get(project.get_url("export/signals.parquet")).getvalue()))


def test_signal_page_and_export_match_backtest(make_simulated_project):
    project = make_simulated_project(tables=TABLES, **MARKET)
    analyst, url = project.create_client("ada", "analyst"), project.get_url("signal/")
    results = backtest(**TABLES, **MARKET, models="none", cost=25, half_life=4)
    update_settings(project.project, half_life=4)
    for name in ("scorer", "labeller", "jury"):
        body = html.unescape(analyst.get(url, {"name": name, "cost": 25}).text)
        sections = study.signal_page(results.run, results.leaderboard, "1d", name)
        assert len(sections) > 3 and [section["answer"] for section in sections if section["answer"] not in body] == []
    assert f"{url}?name=jury&amp;target=1d" in analyst.get(project.get_url("voter/"), {"name": "jury"}).text
    assert "no voter nobody" in analyst.get(url, {"name": "nobody"}, follow=True).text
    assert "must be a number" in analyst.get(url, {"name": "jury", "cost": "x"}).text

    pd.testing.assert_frame_equal(download_signals(project, analyst), results.signals)
    rows = project.export_table("signals")
    assert list(rows) == ["date", "asset", *results.signals] and rows["date"][0] == f"{results.signals.index[0][0]:%F}"


def test_seal_hides_signals_until_retraining(make_simulated_project):
    project = make_simulated_project(tables=TABLES, **MARKET)
    analyst = project.create_client("ada", "analyst")
    seal_period(project.project, "ada", "2021-03-15", None, None)
    for path in ("signal/?name=jury", "export/signals.csv", "export/signals.parquet"):
        assert "before the test period was sealed" in analyst.get(project.get_url(path), follow=True).text
    project.run_training()
    assert download_signals(project, analyst).index.get_level_values("date").max() < pd.Timestamp("2021-03-15")

    default_storage.delete(require_training(project.project).get_path("signal-prices.npz"))
    for path in ("signal/?name=jury", "export/signals.csv"):
        assert "from an earlier version" in analyst.get(project.get_url(path), follow=True).text
