"""An admin, three annotators and an analyst, in browsers, on a served site with real workers."""

import signal

import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect
from tests.fixtures import steps
from tests.fixtures.steps import click, sign_up

from newsjury_ensemble.simulate import newsroom

pytestmark = pytest.mark.browser


def test_import_labelling_and_training_produce_leaderboard(site, new_page):
    dataset = newsroom(90, days=3)
    tables = {**dataset.tables, "votes": dataset.votes[dataset.votes["story"].isin(dataset.stories["id"][5:])]}
    server = site.serve()

    admin = sign_up(new_page(), site.setup_link, "root")
    steps.create_project(admin, "Desk news", horizons="5m, 1h")
    steps.change_settings(admin, features="bow")
    steps.import_files(admin, steps.write_files(site.directory, tables), retrain=False)

    for group in ("crowd", "trained", "expert"):
        click(admin, "Groups", "link")
        click(admin, f"Change or invite to {group}", "link")
        admin.get_by_label("Batch size").fill("5")
        click(admin, "Save")
        annotator = sign_up(new_page(), steps.create_invitation(admin, group), f"{group}-person")
        for index in range(5):
            expect(annotator.locator("#headline")).to_have_text(dataset.stories["headline"][index])
            annotator.keyboard.press("1" if dataset.outcomes["label"][index] == "positive" else "2")
        expect(annotator.get_by_role("heading", name="Time for a rest")).to_be_visible()
        annotator.context.close()

    click(admin, "People", "link")
    admin.locator("summary", has_text="Add a member").click()
    admin.get_by_label("Username").fill("ana")
    admin.get_by_label("Role").select_option("analyst")
    click(admin, "Add member")
    click(admin, "Make a password link")
    analyst = sign_up(new_page(), admin.locator("[data-link]").inner_text())

    click(admin, "Retraining", "link")
    admin.get_by_label("Or daily at").fill("06:30")
    admin.get_by_label("In the time zone").fill("Europe/Paris")
    click(admin, "Save the schedule")
    expect(admin.get_by_text("It runs daily at 06:30 Europe/Paris")).to_be_visible()
    steps.run_retraining(admin)

    click(analyst, "Leaderboard", "link")
    analyst.goto(f"{site.url}/p/desk-news/leaderboard/5m/")
    for voter in ("expert-1", "group:trained", "model:svm", "ew-humans", "crowd-person"):
        expect(analyst.locator("table").get_by_text(voter, exact=True).first).to_be_attached()
    weights = analyst.locator("section", has=analyst.get_by_role("heading", name="Weights"))
    weights.first.scroll_into_view_if_needed()
    expect(weights.locator(".js-plotly-plot").first).to_be_visible()
    click(analyst, "Export", "link")
    with analyst.expect_download() as download:
        click(analyst, "leaderboard as csv", "link")
    leaderboard = pd.read_csv(download.value.path()).set_index(["target", "voter"])
    assert leaderboard.loc[("label", "expert-person"), ["n", "accuracy"]].tolist() == [5, 1]

    children = psutil.Process(server.pid).children(recursive=True)
    server.send_signal(signal.SIGINT)
    assert server.wait(60) == 0
    assert children and not [child for child in children if child.is_running()]
    assert "Traceback" not in site.log
