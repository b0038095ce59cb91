from playwright.sync_api import expect
from tests.fixtures.browsers import get_accessibility_violations


def test_analyst_navigates_from_leaderboard_to_voter_and_story(open_as_member, make_simulated_project):
    project = make_simulated_project(60)
    page = open_as_member(project.add_member("ada", "analyst"), project.get_url("leaderboard/5m/"))
    expect(page.locator("[data-chart] svg").first).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").first.click()
    assert "5m,careless-1,person" in download.value.path().read_text()
    page.get_by_role("link", name="careless-1").first.click()
    page.get_by_label("Cost of a trade").fill("42")
    page.get_by_role("button", name="Show").click()
    expect(page.get_by_text("at 42 basis points a trade")).to_be_visible()
    assert get_accessibility_violations(page) == []
    page.get_by_role("region", name="Mistakes").get_by_role("link").first.click()
    expect(page.get_by_text("The jury says")).to_be_visible()
    expect(page.locator("[data-chart] svg").first).to_be_visible()
