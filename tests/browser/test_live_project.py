"""A live project on a running server, in real time, with simulated stories and prices."""

import re
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.sax.saxutils import escape

import pytest
import requests
from playwright.sync_api import expect
from tests.fixtures import steps
from tests.fixtures.sites import wait_until
from tests.fixtures.steps import LONG_TIMEOUT, click, open_page

from newsjury_ensemble.simulate import newsroom

pytestmark = pytest.mark.browser


class FeedServer(ThreadingHTTPServer):
    """An RSS feed on loopback."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f"<rss version='2.0'><channel>{''.join(self.server.items)}</channel></rss>".encode())

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.items, self.url = [], f"http://127.0.0.1:{self.server_port}/rss"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def publish(self, headline, symbol):
        item = f"<guid>{len(self.items)}</guid><title>{escape(headline)}</title>"
        item += f"<pubDate>{format_datetime(datetime.now(UTC))}</pubDate><category domain='stock'>{symbol}</category>"
        self.items.insert(0, f"<item>{item}</item>")


@contextmanager
def push_prices(url, token, get_closes):
    """Push the closing prices that `get_closes()` returns by symbol, once a second."""
    stop_event, session = threading.Event(), requests.Session()
    session.trust_env, session.headers["Authorization"] = False, f"Bearer {token}"

    def push():
        while not stop_event.wait(1):
            now = datetime.now(UTC).isoformat()
            bars = [{"symbol": symbol, "timestamp": now, "close": close} for symbol, close in get_closes().items()]
            session.post(url, json=bars, timeout=120)

    thread = threading.Thread(target=push)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


@contextmanager
def run_program(program, site):
    process = subprocess.Popen([sys.executable, "-c", program], env=site.env | {"no_proxy": "*"})
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def create_api_token(page, purpose):
    """Return a token and its example program from the API page."""
    open_page(page, "API")
    click(page, f"Make a token to {purpose}")
    return page.locator("[data-token]").inner_text(), page.locator("[data-example]").inner_text()


def test_feed_and_pushed_prices_produce_live_leaderboard(site, new_page):
    dataset = newsroom(120, days=2)
    site.env["NEWSJURY_PRIVATE_FEEDS"] = "127.0.0.1"
    site.serve()
    admin = steps.sign_up(new_page(), site.setup_link, "root")
    steps.create_project(admin, "Wire", live=True, delay="8s", horizons="1s")
    steps.change_settings(admin, features="bow", models="lr")
    steps.import_files(admin, steps.write_files(site.directory, {"stories": dataset.stories, "prices": dataset.prices}))
    steps.wait_for_retraining(admin)
    annotator = steps.sign_up(new_page(), steps.create_invitation(admin, "crowd"), "ann")
    token, example = create_api_token(admin, "push")
    prices_url = re.search(r"http\S+/prices", example)[0]
    api_url = prices_url.removesuffix("prices")

    def read_table(table, **query):
        time.sleep(0.2)  # Stays under the rate limit.
        response = site.http.get(
            api_url + table, params=query, headers={"Authorization": f"Bearer {token}"}, timeout=120
        )
        return response.json()["items"]

    def find_story_id(index):
        return "".join(row["id"] for row in read_table("stories") if row["headline"].endswith(f"number {index}"))

    def get_forecasts(key):
        return {row["voter"]: row for row in read_table("forecasts", story=key)}

    with ExitStack() as stack:
        feed_server, started_at = stack.enter_context(FeedServer()), time.monotonic()
        voter_process = stack.enter_context(run_program(create_api_token(admin, "vote")[1], site))
        stack.enter_context(push_prices(prices_url, token, lambda: {"ALDR": 100 + time.monotonic() - started_at}))
        open_page(admin, "Feeds")
        admin.get_by_label("RSS or Atom address").fill(feed_server.url)
        click(admin, "Subscribe")
        expect(admin.get_by_text("Stories: 0 added")).to_be_visible(**LONG_TIMEOUT)

        # Under load a voter or the forecast may miss the deadline, so retry with the next story.
        for index in range(12):
            headline = f"Alderwick Foods wins contract number {index}"
            feed_server.publish(headline, "ALDR")
            click(admin, "Poll now")
            key = wait_until(lambda index=index: find_story_id(index), 300)
            annotator.reload()
            with suppress(AssertionError):
                expect(annotator.locator("#headline")).to_have_text(headline, timeout=8000)
                annotator.keyboard.press("2")
            forecasts = wait_until(lambda key=key: get_forecasts(key), 300)
            if (forecasts["jury"]["late"], forecasts["jury"]["votes"]) == ("no", 2) and "model:lr" in forecasts:
                break
        else:
            pytest.fail(f"No story got the votes of the person, the program and the model in time: {forecasts}")
        assert (forecasts["group:crowd"]["label"], forecasts["group:programs"]["label"]) == ("non-positive", "positive")

        open_page(admin, "Ledger")
        row = admin.get_by_role("region", name="Latest forecasts").get_by_role("row").filter(has_text=headline).first
        expect(row).to_contain_text("right" if forecasts["jury"]["label"] == "positive" else "wrong", **LONG_TIMEOUT)
        expect(admin.get_by_role("region", name="What is arriving")).not_to_contain_text("yet")
        row.get_by_role("link").click()
        expect(admin.get_by_text("The outcome was positive")).to_be_visible()
        for name in ("ann", "wire-voter", "model:lr"):
            expect(admin.get_by_role("region", name="Votes and weights")).to_contain_text(name)
        assert voter_process.poll() is None

    def read_leaderboard():
        open_page(admin, "Leaderboard")
        admin.wait_for_timeout(500)
        rows = admin.get_by_role("region", name="Scores for 1s").get_by_role("row").all_inner_texts()
        rows_by_voter = {row.split()[0]: row.split() for row in rows}
        return {"ann", "wire-voter", "model:lr", "jury"} <= rows_by_voter.keys() and rows_by_voter

    leaderboard = wait_until(read_leaderboard, 300)
    assert "0%" in leaderboard["ann"] and {"100%", "program"} <= set(leaderboard["wire-voter"])
    assert get_forecasts(key) == forecasts
    assert "Traceback" not in site.log
