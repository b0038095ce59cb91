"""An installed copy, run outside the checkout. `.ci/packages` names it."""

import os
import re

import pytest
from tests.fixtures.sites import wait_until

from newsjury_ensemble.simulate import newsroom

pytestmark = pytest.mark.skipif("NEWSJURY_INSTALLED" not in os.environ, reason="no installed copy is named")


def test_installed_copy_serves_demo_and_runs_backtest(site):
    tables = newsroom(60, days=1).tables
    for name, table in tables.items():
        table.to_csv(site.directory / f"{name}.csv", index=False)
    flags = [argument for name in tables for argument in (f"--{name}", f"{name}.csv")]
    site.run("backtest", "--out", "out", "--features", "bow", "--horizons", "5m", *flags)
    assert "expert-1" in (site.directory / "out" / "report.html").read_text()

    # After `backtest`, so that the worker finds its compiled loops.
    site.serve("--demo")
    form = site.http.get(site.setup_link)
    account = {"username": "root", "password1": "correct-horse-7", "password2": "correct-horse-7"}
    site.http.post(site.setup_link, {**account, "csrfmiddlewaretoken": form.cookies["csrftoken"]})
    wait_until(lambda: "expert-1" in site.http.get(f"{site.url}/p/demo/leaderboard/5m/").text, 300)
    for page in ("leaderboard/", "guidelines/"):
        assets = re.findall(r'"(/static/[^"]+)"', site.http.get(f"{site.url}/p/demo/{page}").text)
        assert len(assets) > 2
        assert [asset for asset in assets if not site.http.get(site.url + asset).ok] == []
