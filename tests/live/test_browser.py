import pytest


@pytest.mark.browser
def test_ledger_refresh_keeps_focus_and_scroll_offset(
    make_project, open_as_member, advance_clock, run_tick, add_stories
):
    from playwright.sync_api import expect

    project = make_project(live=True, delay="1m")

    def close_story(key):
        add_stories(project, key)
        advance_clock(seconds=61)
        run_tick(())

    close_story("a")
    page = open_as_member(
        project.add_member("boss", "admin"), project.get_url("ledger/"), viewport={"width": 390, "height": 800}
    )
    table = page.get_by_role("region", name="Latest forecasts")
    table.locator("tbody td").nth(1).click()
    expect(table).to_be_focused()
    offset = table.evaluate("region => (region.scrollLeft = 20, region.scrollLeft)")
    close_story("b")
    expect(table.locator("tbody tr")).to_have_count(2)
    expect(table).to_be_focused()
    assert table.evaluate("region => region.scrollLeft") == offset > 0
