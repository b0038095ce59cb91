"""Time every feature through the command line, the pages, the API and the library, on simulated files.

    python benchmarks/timings.py DIRECTORY [--stories 1000 100000] [--lengths headlines "300 words"] [--features bow]
                                        [--only command page]

Prints a row as each step ends, and then the table, slowest first. Every size and length has an installation of its own,
whose text cache starts empty. Models are downloaded and loops compiled beforehand, by one small run that is not timed.
"""

import argparse
import html
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pandas as pd
from newswire import LENGTHS, write_files
from servers import HttpClient, Newsjury

from newsjury_ensemble.cache import get_cache_directory

HORIZONS = "5m,1h"
TABLES = ("stories", "votes", "prices", "outcomes", "forecasts", "leaderboard")
NEW_STORIES = 1000
Row = tuple[str, str, float, float]
"""The interface, the feature, and seconds by the clock and of CPU."""


def get_process_cpu_seconds() -> float:
    return sum(os.times()[:4])


@contextmanager
def record_timing(
    rows: list[Row], interface: str, feature: str, get_cpu_seconds: Callable[[], float] = get_process_cpu_seconds
) -> Iterator[None]:
    initial_cpu, started_at = get_cpu_seconds(), time.perf_counter()
    yield
    rows.append((interface, feature, time.perf_counter() - started_at, get_cpu_seconds() - initial_cpu))
    print(f"{interface:8} {feature:60} {rows[-1][2]:8.3f} s   CPU {rows[-1][3]:7.2f} s", flush=True)


class Case:
    """One size and length."""

    def __init__(self, directory: Path, scratch: Path, count: int, length: int, features: str) -> None:
        self.files, self.new_files = (
            write_files(directory, count, length),
            write_files(directory, NEW_STORIES, length, seed=1),
        )
        self.site, self.features, self.rows = Newsjury(scratch / "site"), features, list[Row]()
        self.settings = ("--horizons", HORIZONS, "--features", features)
        self.sample_story = pd.read_csv(self.new_files["stories"], nrows=1, keep_default_na=False).iloc[0]
        self.sample_text = f"{self.sample_story['headline']}. {self.sample_story['text']}"
        self.middle_story_id = f"0-{count // 2}"

    def time_command(self, feature: str, *arguments: object, site: Newsjury | None = None) -> None:
        with record_timing(self.rows, "command", feature):
            (site or self.site).run(*map(str, arguments))

    def time_request(self, interface: str, feature: str):
        return record_timing(self.rows, interface, feature, self.site.get_cpu_seconds)

    def set_up(self) -> None:
        """Create, import and train the project that the other parts use."""
        self.time_command("--help", "--help")
        self.time_command("project create, in a new installation", "project", "create", "news", *self.settings)
        for kind, path in self.files.items():
            self.time_command(f"import {kind}", "import", "news", kind, path)
        self.time_command("train, the first time", "train", "news")

    def measure_commands(self) -> None:
        output_path = self.site.directory / "out"
        self.time_command("import stories, all known", "import", "news", "stories", self.files["stories"])
        self.time_command("import votes, all known", "import", "news", "votes", self.files["votes"])
        self.time_command("group set", "group", "set", "news", "crowd", "--votes", 5, "--rest", 0)
        for table in (*TABLES, "training-set", "people"):
            self.time_command(f"export {table}", "export", "news", table, "-o", output_path)
        for format in ("jsonl", "parquet", "xlsx"):
            self.time_command(
                f"export stories as {format}", "export", "news", "stories", "--format", format, "-o", output_path
            )
        self.time_command("predict one text", "predict", "news", self.sample_text)
        self.time_command(
            f"predict {NEW_STORIES:,} new stories", "predict", "news", "--stories", self.new_files["stories"]
        )
        tables = [part for kind, path in self.files.items() for part in (f"--{kind}", path)]
        self.time_command(
            "backtest, with the texts cached", "backtest", "--out", f"{output_path}.d", *tables, *self.settings
        )
        self.time_command("backup", "backup", f"{output_path}.zip")
        other = Newsjury(self.site.directory / "restored")
        self.time_command("restore", "restore", f"{output_path}.zip", site=other)
        self.time_command("project delete", "project", "delete", "news", "--confirm", "news", site=other)

    def measure_library(self) -> None:
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            self.rows += executor.submit(
                time_library_calls, self.files, self.new_files, self.features, self.site.directory
            ).result()

    def measure_pages(self) -> None:
        with self.site:
            admin = self.site.create_annotator("pages")
            self.site.run("member", "add", "news", "pages", "--role", "admin")
            self._crawl_pages(admin)
            with self.time_request("page", "explain a story's model votes"):
                admin.wait_for_page(f"/p/news/models/vote/?id={self.middle_story_id}")
            for feature, text in (("try a text", self.sample_text), ("try another text", f"Now: {self.sample_text}")):
                with self.time_request("page", feature):
                    admin.wait_for_page(
                        admin.send_request("POST", "/p/news/models/text/", data={"action": "try", "text": text}).url
                    )
            self.site.run("project", "create", "empty", *self.settings)
            self.site.run("member", "add", "empty", "pages", "--role", "admin")
            for kind, path in self.files.items():
                with self.time_request("page", f"upload, preview and import {kind}"):
                    assert " added" in admin.upload_file("empty", path.name, path.read_bytes())
            self._measure_retraining(admin)

    def _measure_retraining(self, admin: HttpClient) -> None:
        """Later stories leave the earlier fits as they were. Stories of the first days change them all."""
        new = pd.read_csv(self.new_files["stories"], parse_dates=["published_at"])
        later = new.assign(published_at=new["published_at"] + pd.Timedelta(weeks=104))
        for when, stories in {"later": later[::2], "early": new[1::2]}.items():
            admin.upload_file("news", f"{when}.csv", stories.to_csv(index=False).encode())
            with self.time_request("page", f"retrain, with {len(stories):,} {when} stories"):
                job = admin.send_request("POST", "/p/news/retraining/", data={"action": "retrain"}).url
                assert "Trained on" in admin.wait_for_page(job)

    def _crawl_pages(self, admin: HttpClient) -> None:
        """One page of each kind that links lead to, so that a new page is timed without being listed."""
        queue, seen = ["/p/news/", "/p/news/stories/?q=expects"], set()
        while queue:
            url = urlsplit(path := queue.pop(0))
            kind = re.sub(r"/\d+/", "/N/", url.path).removeprefix("/p/news") + "".join(
                f"?{name}" for name in sorted(parse_qs(url.query))
            )
            if kind in seen or re.search(r"/models/vote/|\.(jsonl|parquet|xlsx)$|(?<!stories)(?<!set)\.csv$", kind):
                continue
            seen.add(kind)
            with self.time_request("page", f"{kind}, first visit"):
                (response := admin.send_request("GET", path)).raise_for_status()
            if "html" in response.headers["Content-Type"] and not url.path.endswith(".html"):
                with self.time_request("page", f"{kind}, again"):
                    admin.send_request("GET", path)
                links = map(html.unescape, re.findall(r'href="(/p/news/[^"#]*|\?[^"#]*)', response.text))
                queue += [url.path + link if link[0] == "?" else link for link in links]

    def measure_api(self) -> None:
        with self.site:
            admin, program = (self.site.create_token_client(f"api-{role}", role) for role in ("admin", "annotator"))
            base = "/api/v1/projects/news"

            def time_api_call(
                feature: str, method: str, path: str, client: HttpClient = admin, **options: object
            ) -> dict:
                with self.time_request("API", feature):
                    (response := client.send_request(method, path, **options)).raise_for_status()
                return response.json()

            time_api_call("the first request to a new server", "GET", f"{base}/stories?limit=1")
            batch = time_api_call("POST batches", "POST", f"{base}/batches", program)["stories"]
            time_api_call(
                "POST votes", "POST", f"{base}/votes", program, json={"story": batch[0]["id"], "label": "positive"}
            )
            for table in TABLES:
                path = f"{base}/{table}"
                for number in (1, 2, 3):
                    path = path and time_api_call(f"GET {table}, page {number}", "GET", path)["next"]
            for table, field in (("stories", "id"), ("votes", "story"), ("outcomes", "story"), ("forecasts", "story")):
                time_api_call(f"GET {table}, of one story", "GET", f"{base}/{table}?{field}={self.middle_story_id}")
            story = self.sample_story.to_dict() | {"id": "pushed"}
            bar = {"symbol": story["symbol"], "timestamp": story["published_at"], "close": 100}
            for table, row in (
                ("stories", story),
                ("prices", bar),
                ("outcomes", {"story": "pushed", "label": "positive"}),
            ):
                time_api_call(f"POST {table}, one row", "POST", f"{base}/{table}", json=[row])
            self.site.run("project", "create", "pushed", *self.settings)
            owner = self.site.create_token_client("api-owner", "admin", "pushed")
            with self.time_request("API", "POST imports/stories, until done"):
                upload = {"file": ("stories.csv", self.files["stories"].read_bytes())}
                job = owner.send_request("POST", "/api/v1/projects/pushed/imports/stories", files=upload).json()
                while job["state"] != "done":
                    assert job["state"] != "failed", job
                    time.sleep(0.2)
                    job = owner.send_request("GET", f"/api/v1/projects/pushed/jobs/{job['id']}").json()


def time_library_calls(
    files: dict[str, Path], new_files: dict[str, Path], features: str, output_directory: Path
) -> list[Row]:
    rows: list[Row] = []
    with record_timing(rows, "library", "import backtest"):
        from newsjury_ensemble import backtest
    frames = {kind: pd.read_csv(path) for kind, path in files.items()}
    with record_timing(rows, "library", "backtest of frames, with the texts cached"):
        results = backtest(**frames, horizons=HORIZONS, features=features)
    with record_timing(rows, "library", "results.forecasts"):
        assert len(results.forecasts)
    with record_timing(rows, "library", "results.save, with the report"):
        results.save(output_directory / "saved")
    with record_timing(rows, "library", "the final models"):
        models = results.run.models.trained
    stories = pd.read_csv(new_files["stories"])
    with record_timing(rows, "library", f"predict {NEW_STORIES:,} stories"):
        models.predict(stories)
    with record_timing(rows, "library", "explain one vote"):
        models.explain(stories[1:2], "label", "model:svm")
    return rows


def measure_case(directory: Path, count: int, length: int, features: str, parts: list[str]) -> list[Row]:
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        # The downloaded models without the cached texts.
        shutil.copytree(MODELS, Path(scratch, "cache", MODELS.name), ignore=shutil.ignore_patterns("text*"))
        os.environ["XDG_CACHE_HOME"] = f"{scratch}/cache"
        case = Case(directory, Path(scratch), count, length, features)
        case.set_up()
        for name in parts:
            PARTS[name](case)
        return case.rows


MODELS = get_cache_directory()
PARTS = {
    "command": Case.measure_commands,
    "library": Case.measure_library,
    "page": Case.measure_pages,
    "API": Case.measure_api,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="where the simulated files are kept")
    parser.add_argument("--stories", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--lengths", nargs="+", choices=LENGTHS, default=list(LENGTHS))
    parser.add_argument("--features", default="default", help="bow spares the parsing and embedding")
    parser.add_argument("--only", nargs="*", choices=PARTS, default=list(PARTS), help="besides the import and training")
    args = parser.parse_args()
    (directory := args.directory.resolve()).mkdir(parents=True, exist_ok=True)
    small = [f"--{kind}={path}" for kind, path in write_files(directory, 100, 0).items()]
    first = [sys.executable, "-m", "newsjury", "backtest", f"--out={directory}/first", "--horizons=5m", *small]
    subprocess.run(first, check=True, capture_output=True)
    columns = {}
    for count in args.stories:
        for length in args.lengths:
            print(f"\n{(title := f'{count:,}, {length}')}", flush=True)
            rows = measure_case(directory, count, LENGTHS[length], args.features, args.only)
            columns[title] = pd.Series({(interface, feature): seconds for interface, feature, seconds, _ in rows})
    table = pd.DataFrame(columns).sort_values(list(columns)[-1], ascending=False)
    print(f"\nSeconds by the clock\n{table.to_string(float_format='%.3f')}")


if __name__ == "__main__":
    main()
