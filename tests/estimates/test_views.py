"""The estimates page: roles, downloads, and users' text."""

import pandas as pd
from tests.fixtures.projects import run_queued_jobs

from newsjury_annotation.services.labels import rename_label


def test_analyst_sets_a_goal_but_cannot_change_the_sample(study):
    client, url = study.news.create_client("ada", "analyst"), study.news.get_url(f"{study.path}/")
    run_queued_jobs()
    assert "An admin of the project can draw" in client.get(url).text
    for action in ("draw", "close"):
        assert client.post(url, {"action": action, "wave": 1, "size": 10}).status_code == 403
    assert "less than or equal to 49" in client.post(url, {"action": "goal", "margin": 80}).text
    assert client.post(url, {"action": "goal", "by": "outlet", "margin": 2.5}).url == url
    assert study.get_estimate()["margin"] == 0.025
    client.post(url, {"action": "remove"})
    assert not study.project.estimates.exists()


def test_group_names_stay_text_and_a_superseded_result_is_not_downloaded(study):
    study.news.import_table("stories", pd.DataFrame({"id": ["x"], "text": ["Odd one"], "outlet": ["=1<b>"]}))
    study.truth["x"] = "yes"
    study.import_labels(study.draw_wave(30))
    study.compute_result()
    client, url = study.news.create_client("ada", "analyst"), study.news.get_url(f"{study.path}/")
    for text in (client.get(url).text, client.get(f"{url}chart.svg").text):
        assert "=1&lt;b&gt;" in text
        assert "<b>" not in text
    assert "\n=1" not in client.get(f"{url}differences.csv").text
    assert client.get(f"{url}regression.csv").status_code == 404
    rename_label(study.project, "yes", "biased")
    assert client.get(f"{url}shares.csv").url == url
    assert "Download the table" not in client.get(url).text
