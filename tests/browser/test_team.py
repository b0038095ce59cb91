"""A team brings simulated votes, finds its weak annotators, routes the new stories and exports a training set."""

import signal

import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect
from tests.fixtures import steps
from tests.fixtures.sites import wait_until
from tests.fixtures.steps import LONG_TIMEOUT, click, open_page, sign_up

from newsjury_ensemble.simulate import Voter, newsroom

pytestmark = pytest.mark.browser
ACCURATE_VOTERS = [Voter(f"careful-{index}", "crowd", 0.95) for index in range(7)]
WEAK_VOTERS = [Voter(f"careless-{index}", "crowd", 0.5) for index in range(2)]


def test_imported_votes_routing_and_training_set_export(site, new_page):
    dataset = newsroom(125, days=3, labels=("yes", "no"), voters=[*ACCURATE_VOTERS, *WEAK_VOTERS])
    true_labels, new_stories = dataset.outcomes.set_index("story")["label"], dataset.stories[-5:]
    votes = dataset.votes[~dataset.votes["story"].isin(new_stories["id"])]
    server = site.serve()

    admin = sign_up(new_page(), site.setup_link, "root")
    files = steps.write_files(site.directory, {"stories": dataset.stories, "votes": votes})
    admin.get_by_label("Choose one or more files").set_input_files(files)
    expect(admin.get_by_label("Labels", exact=True)).to_have_value("yes, no", **LONG_TIMEOUT)
    site.run("project", "set", "my-project", "--features", "bow", "--models", "lr")
    admin.get_by_label("Project's name").fill("Our votes")
    click(admin, "Import 2 files")
    steps.wait_for_retraining(admin)

    click(admin, "See the weak annotators", "link")
    weak = admin.locator("td", has=admin.locator(".badge", has_text="weak")).get_by_role("link")
    expect(weak).to_have_count(2)
    assert set(weak.all_inner_texts()) == {"careless-0", "careless-1"}
    click(admin, "Exclude the weak voters")
    expect(admin.get_by_text("None of 7 voters")).to_be_visible()

    open_page(admin, "Routing")
    # One vote then reaches the confidence, so the slots that the exclusion released are not offered.
    admin.get_by_label("Confidence that ends routing").fill("0.5")
    admin.get_by_label("Share audited").fill("0")
    click(admin, "Save")
    click(admin, "Turn routing on")
    expect(admin.get_by_text("Routing would have taken")).to_be_visible(**LONG_TIMEOUT)
    link = steps.create_invitation(admin, "crowd")

    def has_one_slot_per_new_story():
        open_page(admin, "Groups")
        return admin.get_by_text("840 of 845 votes").count()

    wait_until(has_one_slot_per_new_story, 60)
    open_page(admin, "Routing")
    crowd = admin.get_by_role("region", name="Votes by group").get_by_role("row").filter(has_text="crowd")
    assert crowd.inner_text().split()[:3] == ["crowd", "0", "5"]
    annotator, answers = (
        sign_up(new_page(), link, "ann"),
        dict(zip(new_stories["headline"], true_labels[new_stories["id"]], strict=True)),
    )
    for ordinal in range(1, 6):
        expect(annotator.locator("#count")).to_have_text(f"{ordinal} of 5")
        annotator.keyboard.press("1" if answers[annotator.locator("#headline").inner_text()] == "yes" else "2")
    expect(annotator.get_by_role("heading", name="Time for a rest")).to_be_visible()

    open_page(admin, "People")
    admin.locator("summary", has_text="Add a member").click()
    admin.get_by_label("Username").fill("ana")
    admin.get_by_label("Role").select_option("analyst")
    click(admin, "Add member")
    click(admin, "Make a password link")
    analyst = sign_up(new_page(), admin.locator("[data-link]").inner_text())

    open_page(admin, "Retraining")
    admin.get_by_label("Or daily at").fill("06:30")
    admin.get_by_label("In the time zone").fill("Europe/Paris")
    click(admin, "Save the schedule")
    expect(admin.get_by_text("It runs daily at 06:30 Europe/Paris")).to_be_visible()
    steps.run_retraining(admin)

    open_page(analyst, "Export")
    with analyst.expect_download() as download:
        click(analyst, "training-set as csv", "link")
    exported = pd.read_csv(download.value.path()).set_index("id")
    assert exported["votes"].tolist() == [7] * 120 + [1] * 5
    assert (exported["label"] == true_labels[exported.index]).mean() > 0.95

    children = psutil.Process(server.pid).children(recursive=True)
    server.send_signal(signal.SIGINT)
    assert server.wait(60) == 0
    assert children and not [child for child in children if child.is_running()]
    assert "Traceback" not in site.log
