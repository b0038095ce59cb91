"""Time labelling beside Label Studio, on SQLite with durable commits.

    python -m venv /path/to/venv && /path/to/venv/bin/pip install label-studio==1.23.2
    python benchmarks/labelling.py --label-studio /path/to/venv
    python benchmarks/labelling.py --stories 100000 1000000      # newsjury alone, at two sizes

Every loop is bounded by a count and a time, and talks only to servers that this script starts on loopback.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

from playwright.sync_api import sync_playwright
from servers import HttpClient, LabelStudio, Newsjury, Server, generate_headlines

BROWSER_FLAGS = ["--disable-gpu", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
BROWSER_FLAGS += ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
MAX_VOTES, KEY_PRESSES = 5000, 20

# Milliseconds from the key that sends a vote to the frame that shows another story.
LATENCY_SCRIPT = """(selector) => {
  const getStory = () => document.querySelector(selector)?.textContent.match(/ref\\d{7}/)?.[0];
  const before = getStory(), startedAt = performance.now();
  let pressedAt;
  addEventListener("keydown", (event) => { if (event.key !== "Control") pressedAt ??= event.timeStamp }, true);
  window.latency = new Promise((resolve) => {
    const poll = () => {
      if (pressedAt && getStory() && getStory() !== before) resolve(performance.now() - pressedAt);
      else if (performance.now() - startedAt > 30000) resolve(30000);
      else requestAnimationFrame(poll);
    };
    poll();
  });
}"""


def measure_voting(server: Server, clients: list[HttpClient], seconds: float) -> tuple[int, int, float, float]:
    """Vote without pauses for `seconds`; return the vote count, error count, elapsed seconds and server CPU seconds."""

    def cast_votes(client: HttpClient) -> list[bool]:
        results = []
        for is_saved in islice(server.iter_votes(client), MAX_VOTES):
            results.append(is_saved)
            if time.perf_counter() - started_at > seconds:
                break
        return results

    started_at, cpu = time.perf_counter(), server.get_cpu_seconds()
    with ThreadPoolExecutor(len(clients)) as pool:
        results = [is_saved for client_results in pool.map(cast_votes, clients) for is_saved in client_results]
    return sum(results), results.count(False), time.perf_counter() - started_at, server.get_cpu_seconds() - cpu


def measure_browser(server: Server, client: HttpClient) -> dict[str, float]:
    figures, sizes, latencies = {}, [], []
    with sync_playwright() as driver:
        # A profile on disk, so that the second visit has an ordinary cache.
        browser = driver.chromium.launch_persistent_context(
            server.directory / "browser", executable_path=shutil.which("chromium"), args=BROWSER_FLAGS
        )
        browser.add_cookies(
            [{"name": cookie.name, "value": cookie.value or "", "url": server.url} for cookie in client.http.cookies]
        )
        # What Label Studio's "Label All Tasks" button stores. Without it the page uses another queue.
        browser.add_init_script("try { localStorage.setItem('dm:labelstream:mode', 'all') } catch {}")
        page = browser.new_page()
        network = browser.new_cdp_session(page)
        network.send("Network.enable")
        network.on("Network.loadingFinished", lambda event: sizes.append(event["encodedDataLength"]))
        for visit in ("first", "second"):
            page.goto("about:blank")
            sizes.clear()
            page.goto(server.url + server.labelling_path, wait_until="commit")
            page.locator(server.story_selector, has_text="ref0").wait_for(timeout=120_000)
            page.wait_for_timeout(1500)
            figures[f"page, {visit} visit, KB"] = sum(sizes) / 1000
        for _ in range(KEY_PRESSES):
            for key in server.keys[:-1]:
                page.keyboard.press(key)
                page.wait_for_timeout(150)
            page.evaluate(LATENCY_SCRIPT, server.story_selector)
            page.keyboard.press(server.keys[-1])
            latencies.append(page.evaluate("window.latency"))
            page.wait_for_timeout(307)
        browser.close()
    return {"key press to next story, median ms": statistics.median(latencies), **figures}


def measure_server(server: Server, story_count: int, seconds: float) -> dict[str, float]:
    with server:
        server.import_stories(generate_headlines(story_count))
        clients = [server.create_annotator(f"worker{index}") for index in range(9)]
        measure_voting(server, clients[:1], 1)
        votes, _, _, cpu = measure_voting(server, clients[:1], seconds)
        crowd_votes, errors, elapsed, _ = measure_voting(server, clients[:8], seconds)
        return {
            "first start, s": server.start_seconds,
            "server CPU per vote, ms": 1000 * cpu / votes,
            "eight annotators, votes a second": crowd_votes / elapsed,
            "eight annotators, errors": errors,
            **measure_browser(server, clients[8]),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--label-studio", type=Path, metavar="VENV", help="a virtual environment that has it")
    parser.add_argument("--stories", type=int, nargs="+", default=[100_000], help="Label Studio runs at the first size")
    parser.add_argument("--seconds", type=float, default=20, help="for each labelling loop")
    args = parser.parse_args()
    columns: dict[str, dict[str, Any]] = {}
    with tempfile.TemporaryDirectory() as directory:
        runs: list[tuple[Server, int]] = [(Newsjury(Path(directory, str(size))), size) for size in args.stories]
        if args.label_studio:
            runs.append((LabelStudio(Path(directory, "peer"), args.label_studio), args.stories[0]))
        for server, size in runs:
            columns[f"{server.name}, {size:,}"] = measure_server(server, size, args.seconds)
    print("| |", " | ".join(columns), "|\n|" + "---|" * (len(columns) + 1))
    for row in next(iter(columns.values())):
        print(f"| {row} |", " | ".join(f"{figures[row]:,.2f}" for figures in columns.values()), "|")


if __name__ == "__main__":
    main()
