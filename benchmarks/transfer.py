"""Time imports and exports through the site, on simulated tables.

    python benchmarks/transfer.py beside DIRECTORY --label-studio VENV [--stories 100000]
    python benchmarks/transfer.py large DIRECTORY

Targets: beside Label Studio, import at least 4 times as fast and export at least 50 times. A million votes or five
million bars in linear time and under 1 GB.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import files
from servers import LABELS, HttpClient, LabelStudio, Newsjury, Server, generate_headlines


def time_call(server: Server, description: str, function: Callable[[], object]) -> float:
    cpu, started_at = server.get_cpu_seconds(), time.perf_counter()
    function()
    seconds = time.perf_counter() - started_at
    print(
        f"{server.name:20} {description:34} {seconds:7.2f} s   server CPU {server.get_cpu_seconds() - cpu:7.2f} s",
        flush=True,
    )
    return seconds


def download_export(client: HttpClient, path: str, count: int) -> None:
    response = client.send_request("GET", path)
    response.raise_for_status()
    assert len(set(re.findall(rb"ref\d{7}", response.content))) == count


def import_on_page(admin: HttpClient, slug: str, stories: bytes, count: int) -> None:
    assert f"Stories: {count:,} added" in admin.upload_file(slug, "stories.csv", stories)


def compare_with_peer(directory: Path, venv: Path, count: int) -> None:
    stories, file, site = generate_headlines(count), directory / "stories.csv", Newsjury(directory / "newsjury")
    file.write_bytes(stories)
    with site:
        for slug in ("first", "page", "news"):
            site.run("project", "create", slug, "--labels", ",".join(LABELS))
        admin = site.create_annotator("owner")
        for slug in ("first", "page", "news"):
            site.run("member", "add", slug, "owner", "--role", "admin")
        command_seconds = time_call(site, "newsjury import", lambda: site.run("import", "news", "stories", str(file)))
        export_seconds = time_call(
            site, "export JSON Lines", lambda: download_export(admin, "/p/news/export/stories.jsonl", count)
        )
        time_call(site, "export CSV", lambda: download_export(admin, "/p/news/export/stories.csv", count))
    with LabelStudio(directory / "peer", venv) as peer:
        peer.import_stories(generate_headlines(10))
        send_request = peer.owner.send_request
        config = send_request("GET", "/api/projects/1/").json()["label_config"]
        send_request("POST", "/api/projects/", json={"title": "large", "label_config": config}).raise_for_status()
        upload = {"file": ("stories.csv", stories)}
        peer_seconds = time_call(
            peer, "import", lambda: send_request("POST", "/api/projects/2/import", files=upload).raise_for_status()
        )
        print(f"Import by command: {peer_seconds / command_seconds:.1f} times as fast (target 4)", flush=True)
        path = "/api/projects/2/export?exportType=JSON&download_all_tasks=true"
        peer_export_seconds = time_call(peer, "export JSON", lambda: download_export(peer.owner, path, count))
        print(f"Export: {peer_export_seconds / export_seconds:.0f} times as fast (target 50)", flush=True)
    with site:
        admin.send_request("GET", "/p/first/import/")
        time_call(
            site, "import 10 stories, cold worker", lambda: import_on_page(admin, "first", generate_headlines(10), 10)
        )
        page_seconds = time_call(
            site, "import on the page, with preview", lambda: import_on_page(admin, "page", stories, count)
        )
        print(f"Import on the page: {peer_seconds / page_seconds:.1f} times as fast (target 4)")


def time_command(site: Newsjury, *arguments: str) -> str:
    """The time and peak memory of one command."""
    started_at = time.perf_counter()
    command = [sys.executable, "-m", "newsjury", *arguments]
    child = subprocess.Popen(command, env=site.get_command()[1], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    elapsed = time.perf_counter() - started_at
    figures = f"{elapsed:5.1f} s   CPU {usage.ru_utime + usage.ru_stime:5.1f} s   peak {peak:4.0f} MB"
    return figures + ("  MISSED" if peak >= files.PEAK_MB else "")


def measure_large_files(directory: Path, scratch: Path) -> None:
    for fraction in (0.1, 1):
        paths = {}
        for case in ("stories.csv", "votes.csv", "bars.csv"):
            kind, size = files.CASES[case]
            paths[kind] = files.get_simulated_file(directory, case, int(size * fraction))
        site = Newsjury(scratch / str(fraction))
        site.run("project", "create", "large")
        for kind, path in paths.items():
            print(f"import {path.name:22}", time_command(site, "import", "large", kind, str(path)), flush=True)
        for kind in ("votes", "prices") if fraction == 1 else ():
            print(
                f"again  {paths[kind].name:22}",
                time_command(site, "import", "large", kind, str(paths[kind])),
                flush=True,
            )
            print(f"export {kind:22}", time_command(site, "export", "large", kind), flush=True)
    site.import_stories(generate_headlines(2000))
    site.run("project", "create", "busy")
    site.run("import", "busy", "stories", str(paths["stories"]))
    with site:
        votes, latencies = site.iter_votes(site.create_annotator("ann")), []
        next(votes)
        import_thread = threading.Thread(target=site.run, args=("import", "busy", "votes", str(paths["votes"])))
        import_thread.start()
        while import_thread.is_alive():
            started_at = time.perf_counter()
            assert next(votes)
            latencies.append(1000 * (time.perf_counter() - started_at))
            time.sleep(0.1)
        print(
            f"{len(latencies)} votes during that import: "
            f"median {median(latencies):.0f} ms, longest {max(latencies):.0f} ms"
        )
        api = site.create_token_client("al", "analyst", "large")
        api.send_request("GET", "/api/v1/projects/large/stories?limit=1")
        for query in ("votes", "votes?after=990000"):
            time_call(
                site,
                f"GET {query}",
                lambda query=query: api.send_request("GET", f"/api/v1/projects/large/{query}").raise_for_status(),
            )
        path = ["/api/v1/projects/large/prices"]
        for number in (1, 2, 3):
            time_call(
                site,
                f"GET prices, page {number}",
                lambda: path.append(api.send_request("GET", path[-1]).json()["next"]),
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["beside", "large"])
    parser.add_argument("directory", type=Path, help="where the simulated files are kept")
    parser.add_argument("--label-studio", type=Path, metavar="VENV", help="a virtual environment that has it")
    parser.add_argument("--stories", type=int, default=100_000)
    arguments = parser.parse_args()
    if arguments.part == "beside" and not arguments.label_studio:
        parser.error("beside needs --label-studio")
    arguments.directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=arguments.directory.resolve()) as scratch:
        if arguments.part == "beside":
            compare_with_peer(Path(scratch), arguments.label_studio, arguments.stories)
        else:
            measure_large_files(arguments.directory, Path(scratch))


if __name__ == "__main__":
    main()
