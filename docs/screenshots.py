"""Retake the manual's pictures from the demo, whose data is simulated: `python docs/screenshots.py`."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

IMAGE_DIRECTORY = Path(__file__).parent / "images"


@contextmanager
def serve_demo() -> Iterator[str]:
    """Serve the demo from a temporary data directory, and yield the first admin's setup link."""
    with tempfile.TemporaryDirectory() as data_directory:
        prefixes = ("NEWSJURY_", "DATABASE_URL", "REDIS_URL")
        env = {name: value for name, value in os.environ.items() if not name.startswith(prefixes)} | {
            "NEWSJURY_HOME": data_directory
        }
        command = [sys.executable, "-m", "newsjury", "serve", "--demo", "--port", "0"]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
            try:
                yield next(match[0] for line in server.stdout or () if (match := re.search(r"\S+/setup/\S+", line)))
            finally:
                server.terminate()


def save_screenshot(page: Page, name: str, width: int, height: int) -> None:
    page.set_viewport_size({"width": width, "height": height})
    page.mouse.move(0, 0)
    # Charts are drawn again at the new size.
    page.wait_for_timeout(2000)
    page.screenshot(path=IMAGE_DIRECTORY / f"{name}.png")


def open_page(page: Page, name: str) -> None:
    page.get_by_role("navigation", name="Project").get_by_role("link", name=name, exact=True).click()


def take_screenshots(page: Page, link: str) -> None:
    page.goto(link)
    page.get_by_label("Username").fill("admin")
    for field in page.locator("[type=password]").all():
        field.fill("correct-horse-7")
    page.get_by_role("button", name="Create the admin").click()
    page.get_by_role("link", name="Simulated newsroom").click()
    page.get_by_role("link", name="See the leaderboard").click()
    page.get_by_role("navigation", name="Results").get_by_role("link", name="5m", exact=True).click()
    page.locator("[data-chart] svg").first.wait_for()
    page.locator("section", has=page.locator("[data-chart]")).first.evaluate("part => scrollTo(0, part.offsetTop - 16)")
    save_screenshot(page, "leaderboard", 1280, 825)

    open_page(page, "Agreement")
    save_screenshot(page, "agreement", 1200, 620)

    open_page(page, "Routing")
    page.get_by_role("button", name="Plan from the votes so far").click()
    page.get_by_text("Routing would have taken").wait_for()
    save_screenshot(page, "routing", 1200, 390)

    open_page(page, "Label")
    page.get_by_role("button", name="Start labelling").click()
    page.locator("#headline").wait_for()
    save_screenshot(page, "labelling", 800, 460)


if __name__ == "__main__":
    with serve_demo() as setup_link, sync_playwright() as driver:
        tab = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-proxy-server"]).new_page()
        tab.set_default_timeout(300_000)
        take_screenshots(tab, setup_link)
