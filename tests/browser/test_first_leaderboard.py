"""From the set-up link to a leaderboard on two simulated files, counting every click."""

import pandas as pd
import pytest
from playwright.sync_api import expect
from tests.fixtures.browsers import get_accessibility_violations
from tests.fixtures.projects import run_queued_jobs
from tests.fixtures.steps import PASSWORD, write_files

from newsjury.accounts.services import get_setup_path
from newsjury.transfer.exports import get_table
from newsjury_annotation.models import Project
from newsjury_annotation.services.projects import update_settings
from newsjury_ensemble.simulate import newsroom

pytestmark = pytest.mark.browser


def make_daily_tables(dataset):
    days = pd.bdate_range("2024-03-01", periods=18)
    stories = dataset.stories.assign(published_at=[f"{days[index // 4]:%F} 17:{index:02}" for index in range(60)])
    bars = [
        (name, f"{day:%F}", 50 + (index * 7) % 5) for name in set(stories["symbol"]) for index, day in enumerate(days)
    ]
    return {"news": stories, "bars": pd.DataFrame(bars, columns=["symbol", "date", "close"])}


CASES = {
    "stories and votes": (lambda dataset: {"a": dataset.stories, "b": dataset.votes}, None, "label"),
    "votes and outcomes": (lambda dataset: {"a": dataset.votes, "b": dataset.outcomes}, None, "label"),
    "stories and intraday prices": (lambda dataset: {"a": dataset.stories, "b": dataset.prices}, None, "5m"),
    "stories and daily prices": (make_daily_tables, "New York or Nasdaq", "1d"),
}


@pytest.mark.parametrize("case", CASES)
def test_two_files_give_a_leaderboard_within_eleven_clicks(
    transactional_db, make_project, live_server, new_page, tmp_path, case
):
    make_tables, exchange, target = CASES[case]
    paths = write_files(tmp_path, make_tables(newsroom(60, days=1, labels=("yes", "no"))))
    page, clicks = new_page(), []
    page.expose_function("counted", clicks.append)
    page.add_init_script("addEventListener('pointerdown', (event) => counted(event.target.tagName))")

    page.goto(live_server.url + get_setup_path())
    expect(page.get_by_label("Username")).to_be_focused()
    page.keyboard.type("root")
    for field in page.locator("[type=password]").all():
        field.click()
        page.keyboard.type(PASSWORD)
    page.get_by_role("button", name="Create the admin").click()
    with page.expect_file_chooser() as chooser:
        page.get_by_label("Choose one or more files").click()
    chooser.value.set_files(paths)
    page.wait_for_url("**/import/")
    project = Project.objects.get()
    # Only so that the test needs no download.
    update_settings(project, features="bow", models="lr", study="board")
    run_queued_jobs()
    if exchange:
        page.get_by_label(exchange).click()
        # The stories' times have no zone.
        page.get_by_label("Timezone (--timezone)").locator("visible=true").click()
        page.keyboard.type("America/New_York")
        assert get_accessibility_violations(page) == []
    with page.expect_navigation():
        page.get_by_role("button", name="Import 2 files").click()
    run_queued_jobs()
    page.wait_for_url("**/leaderboard/")

    # The page cannot see the set-up link, nor the dialog with its two files and its Open button.
    assert len(clicks) + 1 + 3 == (11 if exchange else 9)
    project.refresh_from_db()
    assert project.labels == (["yes", "no"] if target == "label" else ["positive", "non-positive"])
    leaderboard = pd.concat(get_table(project, "leaderboard")).set_index(["target", "voter"])
    assert (leaderboard.loc[(target, "jury"), "n"] > 0) == (case != "stories and votes")
    if exchange:
        # 17:00 in New York is after the close. Read as UTC, it would be before.
        assert pd.concat(get_table(project, "stories"))["published_at"].iloc[0] == pd.Timestamp("2024-03-01 22:00Z")
