"""newsjury and Label Studio on loopback behind one interface, so that one loop can time both."""

import contextlib
import csv
import io
import os
import random
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from secrets import token_urlsafe
from typing import Any, Self

import psutil
import requests

LABELS = ("positive", "neutral", "negative")
QUOTA = 3


def generate_headlines(count: int, seed: int = 7) -> bytes:
    """Invented headlines as CSV. Each ends in a marker that the browser can watch for."""
    rng = random.Random(seed)
    firms = ["Alderwick", "Brambling", "Candlemere", "Dovetail", "Elmstead", "Foxglove", "Gannet", "Harebell"]
    verbs = ["beats", "misses", "raises", "cuts", "repeats", "withdraws"]
    subjects = ["quarterly profit forecast", "full-year revenue guidance", "dividend outlook", "margin target"]
    causes = ["as demand recovers", "after a supplier dispute", "amid rising rates", "on strong overseas sales"]
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(["id", "symbol", "published_at", "text"])
    for index in range(count):
        firm, published_at = rng.choice(firms), datetime(2024, 1, 2, 14, 30, tzinfo=UTC) + timedelta(minutes=index)
        words = f"{firm} {rng.choice(verbs)} {rng.choice(subjects)} by {rng.randint(1, 40)}% {rng.choice(causes)}"
        writer.writerow([f"S{index:07d}", firm[:4].upper(), published_at.isoformat(), f"{words} (ref{index:07d})"])
    return buffer.getvalue().encode()


class HttpClient:
    """An HTTP client with a session cookie, as in a browser."""

    def __init__(self, url: str) -> None:
        self.url, self.http = url, requests.Session()
        self.http.trust_env = False

    def send_request(self, method: str, path: str, **options: Any) -> requests.Response:
        headers = {"X-CSRFToken": self.http.cookies.get("csrftoken") or ""}
        return self.http.request(method, self.url + path, headers=headers, timeout=900, **options)

    def submit_form(self, path: str, **fields: str) -> None:
        self.send_request("GET", path)
        self.send_request("POST", path, data=fields, allow_redirects=False).raise_for_status()

    def wait_for_page(self, path: str) -> str:
        """Return the text of the newsjury page at `path` once its job has finished."""
        while job := re.search(r'data-job="(.*?)"', text := self.send_request("GET", path.removeprefix(self.url)).text):
            while not self.send_request("GET", job[1]).json()["finished"]:
                time.sleep(0.1)
        return text

    def upload_file(self, slug: str, name: str, content: bytes) -> str:
        """Upload to newsjury, wait for the preview, press Import and wait for the summary."""
        self.send_request(
            "POST", page := f"/p/{slug}/import/", data={"action": "upload"}, files={"files": (name, content)}
        )
        selected = r'(?s)<select name="(file[^"]+)"(?:(?!</select>).)*?value="([^"]*)" selected'
        self.send_request(
            "POST", page, data={"action": "import", **dict(re.findall(selected, self.wait_for_page(page)))}
        )
        return self.wait_for_page(page)


class Server:
    name: str
    ready_path: str
    labelling_path: str
    story_selector: str
    keys: tuple[str, ...]
    """What is pressed for one vote. The last key sends it."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        directory.mkdir(parents=True)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def get_command(self) -> tuple[list[str], dict[str, str]]:
        raise NotImplementedError

    def import_stories(self, stories: bytes) -> None:
        """Make a project with a quota of three, and import the stories."""
        raise NotImplementedError

    def create_annotator(self, name: str) -> HttpClient:
        raise NotImplementedError

    def iter_votes(self, client: HttpClient) -> Iterator[bool]:
        """Cast one vote as `client` and fetch the next story per iteration; yield whether it was saved."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        command, env = self.get_command()
        started_at = time.perf_counter()
        with (self.directory / "log").open("ab") as log:
            self.process = psutil.Popen(
                command, env=env, cwd=self.directory, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        while time.perf_counter() - started_at < 300 and self.process.is_running():
            with contextlib.suppress(requests.ConnectionError):
                if HttpClient(self.url).send_request("GET", self.ready_path).ok:
                    self.start_seconds = time.perf_counter() - started_at
                    return self
            time.sleep(0.05)
        self.__exit__()
        raise RuntimeError((self.directory / "log").read_text())

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait(30)

    def get_cpu_seconds(self) -> float:
        """Seconds used by the server and all its workers."""
        return sum(sum(process.cpu_times()[:4]) for process in [self.process, *self.process.children(recursive=True)])


class Newsjury(Server):
    name, ready_path, labelling_path, story_selector, keys = "newsjury", "/healthz", "/p/news/label/", "#text", ("1",)

    def get_command(self) -> tuple[list[str], dict[str, str]]:
        env = {name: value for name, value in os.environ.items() if name not in ("DATABASE_URL", "REDIS_URL")}
        env |= {"NEWSJURY_HOME": str(self.directory / "home"), "NEWSJURY_URL": self.url}
        return [sys.executable, "-m", "newsjury", "serve", "--port", str(self.port)], env

    def run(self, *arguments: str) -> str:
        command = [sys.executable, "-m", "newsjury", *arguments]
        return subprocess.run(command, env=self.get_command()[1], check=True, capture_output=True, text=True).stdout

    def import_stories(self, stories: bytes) -> None:
        (self.directory / "stories.csv").write_bytes(stories)
        # With a horizon, every lease also keeps each symbol's stories in time order.
        self.run("project", "create", "news", "--labels", ",".join(LABELS), "--horizons", "1h")
        self.run("group", "set", "news", "crowd", "--votes", str(QUOTA), "--rest", "0")
        self.run("import", "news", "stories", str(self.directory / "stories.csv"))

    def create_annotator(self, name: str) -> HttpClient:
        link, password = self.run("member", "add", "news", name, "--role", "annotator").strip(), token_urlsafe()
        client = HttpClient(self.url)
        client.submit_form(link.removeprefix(self.url), new_password1=password, new_password2=password)
        return client

    def create_token_client(self, name: str, role: str, slug: str = "news") -> HttpClient:
        token, client = self.run("member", "add", slug, name, "--role", role, "--token"), HttpClient(self.url)
        client.http.headers["Authorization"] = f"Bearer {token.strip()}"
        return client

    def iter_votes(self, client: HttpClient) -> Iterator[bool]:
        api = "/api/v1/projects/news"
        while stories := client.send_request("POST", f"{api}/batches").json()["stories"]:
            for story in stories:
                yield client.send_request(
                    "POST", f"{api}/votes", json={"story": story["id"], "label": random.choice(LABELS)}
                ).ok


class LabelStudio(Server):
    name, ready_path, labelling_path = "Label Studio", "/user/login/", "/projects/1/data?labeling=1"
    story_selector, keys = ".lsf-htx-richtext", ("1", "Control+Enter")

    def __init__(self, directory: Path, venv: Path) -> None:
        super().__init__(directory)
        self.executable = venv.resolve() / "bin" / "label-studio"
        self.name += " " + re.findall(r"-([\d.]+)\.dist", next(venv.glob("lib/*/*/label_studio-*.dist-info")).name)[0]

    def get_command(self) -> tuple[list[str], dict[str, str]]:
        offline = {"COLLECT_ANALYTICS": "false", "LATEST_VERSION_CHECK": "false", "FEATURE_FLAGS_OFFLINE": "true"}
        env = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": "", **offline}
        env |= dict.fromkeys(["HOME", "LABEL_STUDIO_BASE_DATA_DIR"], str(self.directory))
        return [
            str(self.executable),
            "start",
            "--no-browser",
            "--internal-host",
            "127.0.0.1",
            "--port",
            str(self.port),
        ], env

    def import_stories(self, stories: bytes) -> None:
        choices = "".join(f'<Choice value="{label}" hotkey="{key}"/>' for key, label in enumerate(LABELS, 1))
        view = (
            '<View><Header value="$symbol"/><Text name="text" value="$text"/>'
            f'<Choices name="label" toName="text" choice="single-radio" required="true">{choices}</Choices></View>'
        )
        self.owner = self.create_annotator("owner")
        project = {"title": "news", "label_config": view, "maximum_annotations": QUOTA}
        self.owner.send_request("POST", "/api/projects/", json=project).raise_for_status()
        self.owner.send_request(
            "POST", "/api/projects/1/import", files={"file": ("stories.csv", stories)}
        ).raise_for_status()

    def create_annotator(self, name: str) -> HttpClient:
        client = HttpClient(self.url)
        client.submit_form("/user/signup/", email=f"{name}@example.com", password=token_urlsafe(), how_find_us="Other")
        return client

    def iter_votes(self, client: HttpClient) -> Iterator[bool]:
        def fetch_task() -> requests.Response:
            return client.send_request("POST", "/api/dm/actions?id=next_task&project=1", json={})

        task = fetch_task()
        while task.status_code != 404:
            result = [
                {
                    "from_name": "label",
                    "to_name": "text",
                    "type": "choices",
                    "value": {"choices": [random.choice(LABELS)]},
                }
            ]
            is_saved = (
                task.ok
                and client.send_request(
                    "POST", f"/api/tasks/{task.json()['id']}/annotations?project=1", json={"result": result}
                ).ok
            )
            task = fetch_task()
            yield is_saved
