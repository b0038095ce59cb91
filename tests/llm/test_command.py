"""`newsjury llm` on a project."""

import argparse
import signal
from collections import Counter

import pytest
from tests.fixtures.llm_servers import Fault
from tests.fixtures.sites import wait_until

from newsjury.management.commands import llm
from newsjury_ensemble.exceptions import InputError


@pytest.fixture
def run_command(capsys):
    def run_arguments(*arguments):
        llm.add_arguments(parser := argparse.ArgumentParser())
        llm.run(parser.parse_args(map(str, arguments)))
        return capsys.readouterr().out

    return run_arguments


def test_command_adds_tries_and_runs_versions(make_news, run_command, tmp_path):
    make_news()
    with pytest.raises(InputError, match="no model voter"):
        run_command("try", "news")
    run_command("add", "news", "--model", "tiny", "--input-price", 1, "--output-price", 2)
    output = run_command("try", "news")
    assert output.count("\tno\t") + output.count("\tyes\t") == 20 and "The other 10 stories would cost" in output
    (tmp_path / "prompt.txt").write_text("Be careful.")
    run_command("add", "news", "--name", "tiny", "--instructions", tmp_path / "prompt.txt")
    assert "Votes of tiny: 30." in run_command("run", "news", "tiny", "--version", 1, "--budget", 1)
    rows = [line.split("\t") for line in run_command("list", "news").splitlines()]
    assert [(row[0], row[4]) for row in rows] == [("tiny", "30 votes"), ("tiny-v2", "0 votes")]


def test_killed_run_resumes_without_repeating_finished_replies(server, site):
    (site.directory / "stories.csv").write_text("id,text\n" + "".join(f"s{n},Story {n}.\n" for n in range(12)))
    site.run("project", "create", "news")
    site.run("import", "news", "stories", "stories.csv")
    site.run("llm", "add", "news", "--model", "tiny", "--concurrency", 1, "--input-price", 1, "--output-price", 1)
    server.answer = lambda _: Fault.HANG if len(server.requests) in (4, 8) else None
    process = site.start("llm", "run", "news")
    wait_until(lambda: len(server.requests) == 4)
    process.send_signal(signal.SIGKILL)
    process.wait()
    worker = site.start("worker", "--queues", "live")
    wait_until(lambda: len(server.requests) == 8)
    worker.terminate()
    assert worker.wait(60) == 0
    assert "Votes of tiny: 6." in site.run("llm", "run", "news")
    request_counts = Counter(body["messages"][-1]["content"] for body in server.requests)
    assert sorted(request_counts.values()) == [1] * 10 + [2, 2]
