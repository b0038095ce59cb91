"""From adding a model voter to its row on the leaderboard."""

import pandas as pd
import pytest
from playwright.sync_api import expect
from tests.fixtures.browsers import get_accessibility_violations
from tests.fixtures.projects import run_queued_jobs

pytestmark = pytest.mark.browser


def test_admin_adds_tries_and_runs_voter(transactional_db, make_news, server, open_as_member):
    news = make_news()
    outcomes = {"story": [f"s{index}" for index in range(30)], "label": ["rise", "fall"] * 15}
    news.import_table("outcomes", pd.DataFrame(outcomes))
    page = open_as_member(news.add_member("boss", "admin"), news.get_url())
    page.get_by_role("link", name="Language models").click()
    page.get_by_role("link", name="Add a model voter").click()
    page.get_by_label("Model", exact=True).fill("tiny")
    page.get_by_label("Price of a million input").fill("2")
    page.get_by_label("Price of a million output").fill("8")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("form strong")).to_have_text(f"127.0.0.1:{server.server_port}")
    assert server.requests == []

    def run_job(button_name):
        page.get_by_role("button", name=button_name).click()
        expect(page.get_by_role("progressbar")).to_be_visible()
        run_queued_jobs()
        expect(page.get_by_role("progressbar")).to_have_count(0)

    run_job("Try on 20 stories")
    expect(page.locator(".answer")).to_contain_text("It agrees with people's majority")
    expect(page.get_by_text("Cost of the rest")).to_be_visible()
    assert get_accessibility_violations(page) == []
    page.get_by_label("Total budget").fill("1")
    run_job("Run on all stories")
    expect(page.get_by_text("Votes of tiny: 30.")).to_be_visible()
    run_job("Retrain now")
    page.get_by_role("link", name="See the leaderboard").click()
    expect(page.get_by_role("row").filter(has_text="tiny").first).to_be_visible()
