"""From an unlabelled file to an exported estimate, in a real browser."""

import io
from xml.etree import ElementTree

import pandas as pd
import pytest
from playwright.sync_api import expect
from tests.estimates.conftest import simulate_corpus
from tests.fixtures.browsers import get_accessibility_violations
from tests.fixtures.projects import run_queued_jobs

pytestmark = pytest.mark.browser


def finish_jobs(page):
    expect(page.locator("[data-job]").first).to_be_visible()
    run_queued_jobs()
    expect(page.locator("[data-job]")).to_have_count(0)


def download_text(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name).click()
    return download.value.path().read_text()


def test_unlabelled_file_becomes_an_exported_estimate(transactional_db, make_project, open_as_member, tmp_path):
    news, corpus = make_project(labels="yes,no"), simulate_corpus(200)
    truth = dict(zip(corpus["text"], corpus.pop("truth"), strict=True))
    corpus.to_csv(tmp_path / "stories.csv", index=False)
    news.set_group(quota=1, batch_size=30, pay="0.10")
    page = open_as_member(news.add_member("boss", "admin", "crowd"), news.get_url("estimates/"))

    page.get_by_role("link", name="Import stories").click()
    page.locator("[type=file]").set_input_files(tmp_path / "stories.csv")
    finish_jobs(page)
    page.get_by_role("button", name="Import the file").click()
    finish_jobs(page)

    page.get_by_role("link", name="Estimates").click()
    finish_jobs(page)
    page.get_by_label("Groups").select_option("outlet")
    page.get_by_label("Margin").fill("40")
    page.get_by_text("Differences and regression").click()
    page.get_by_role("checkbox", name="outlet").check()
    page.get_by_role("button", name="Apply").click()
    finish_jobs(page)
    expect(page.get_by_text("1 from crowd at 0.1")).to_be_visible()
    page.get_by_label("Stories to draw").fill("30")
    page.get_by_role("button", name="Draw wave 1").click()
    finish_jobs(page)

    page.get_by_role("link", name="Label them").click()
    for number in range(1, 31):
        expect(page.get_by_text(f"{number} of 30", exact=True)).to_be_visible()
        page.keyboard.press("1" if truth[page.locator(".story .prose").inner_text()] == "yes" else "2")
    expect(page.locator("#saving")).to_have_text("saved")

    page.goto(news.get_url("estimates/"))
    if page.get_by_role("button", name="Update").count():
        page.get_by_role("button", name="Update").click()
    finish_jobs(page)
    expect(page.locator(".answer")).to_contain_text("Of 200 stories")
    expect(page.get_by_text("Stop: every interval is within ±40 points")).to_be_visible()
    expect(page.get_by_role("region", name="Chart").locator("svg")).to_be_visible()
    expect(page.get_by_role("region", name="Differences")).to_be_visible()
    assert get_accessibility_violations(page) == []
    table = pd.read_csv(io.StringIO(download_text(page, "Download the table"))).query("label == 'yes'")
    assert table["group"].tolist() == ["all", "Courier", "Herald"]
    assert table[["story_count", "labelled_count"]].iloc[0].tolist() == [200, 30]
    assert ElementTree.fromstring(download_text(page, "Download the chart")).tag.endswith("svg")
    assert "A sample of 30 was drawn" in download_text(page, "Download the methods")
    assert len(pd.read_csv(io.StringIO(download_text(page, "ids and chances")))) == 30
