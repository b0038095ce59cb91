"""The live loop on real workers."""

import csv
import io
import signal
from datetime import UTC, datetime, timedelta

import psutil
from tests.fixtures.sites import wait_until


def test_each_story_is_forecast_once_with_two_schedulers_and_a_killed_worker(site):
    site.run("project", "create", "wire", "--live", "--delay", "8s", "--horizons", "2s")
    token = site.run("member", "add", "wire", "boss", "--role", "admin", "--group", "crowd", "--token").strip()
    site.http.headers["Authorization"] = f"Bearer {token}"
    base_url = f"{site.url}/api/v1/projects/wire/"
    server = site.serve()
    site.start("scheduler")
    site.start("worker", "--queues", "short")

    def post(path, body=None):
        response = site.http.post(base_url + path, json=body, timeout=120)
        assert response.ok, response.text
        return response.json()

    def get_jury_rows(count):
        rows = site.http.get(base_url + "forecasts", params={"voter": "jury"}, timeout=120).json()["items"]
        return rows if len(rows) >= count else None

    counted = {}
    for key in ("a", "b"):
        post("stories", [{"id": key, "headline": f"Acme wins order {key}", "symbol": "ACME"}])
        leased = post("batches")["stories"]
        counted[key] = int(bool(leased) and not post("votes", {"story": key, "label": "positive"})["note"])
        if key == "b":
            [worker] = [child for child in psutil.Process(server.pid).children() if "short" in child.cmdline()]
            worker.send_signal(signal.SIGKILL)
        rows = wait_until(lambda: get_jury_rows(len(counted)))
    assert [(row["story"], row["votes"]) for row in rows] == list(counted.items())

    start = datetime.now(UTC)
    bars = [
        {"timestamp": (start + timedelta(seconds=2 * index)).isoformat(), "close": 100 + index} for index in range(2)
    ]
    wait_until(lambda: datetime.now(UTC) > start + timedelta(seconds=2))
    post("prices", [{"symbol": "ACME", **bar} for bar in bars])
    leaderboard = {row["voter"]: row for row in csv.DictReader(io.StringIO(site.run("export", "wire", "leaderboard")))}
    assert int(leaderboard.get("jury", {"n": 0})["n"]) == len(rows)
    assert get_jury_rows(2) == rows
    assert "Traceback" not in site.log
