"""The tutorial's own blocks, run in order. A `text` block is what the block before it prints."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
BLOCK = re.compile(r"```(\w+)\n(.*?)```(?:\s+```text\n(.*?)```)?", re.DOTALL)
SHELLS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": ["python", "-c"]}


def test_tutorial_blocks_print_documented_output(site):
    bin_directory = Path(os.environ.get("NEWSJURY_INSTALLED", sys.executable)).parent
    env = site.env | {"PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}"}
    *blocks, (_, serve_command, _) = BLOCK.findall(PAGE.read_text())
    assert sum(bool(expected_output) for *_, expected_output in blocks) == PAGE.read_text().count("```text") > 0
    for language, code, expected_output in blocks:
        command = [*SHELLS[language], code]
        result = subprocess.run(command, env=env, cwd=site.directory, capture_output=True, text=True, timeout=600)
        assert result.returncode == 0, result.stderr
        if expected_output:
            assert result.stdout == expected_output

    assert "expert-1" in (site.directory / "results" / "report.html").read_text()
    exported = pd.read_csv(site.directory / "training-set.csv")
    assert len(exported) == 400 and exported["label"].equals(exported["outcome"])

    # The last block runs until it is stopped, and here needs a free port.
    assert serve_command == "newsjury serve\n"
    site.serve()
    form = site.http.get(site.setup_link)
    account = {"username": "root", "password1": "correct-horse-7", "password2": "correct-horse-7"}
    site.http.post(site.setup_link, {**account, "csrfmiddlewaretoken": form.cookies["csrftoken"]})
    assert "expert-1" in site.http.get(f"{site.url}/p/tutorial/leaderboard/").text
    agreement = site.http.get(f"{site.url}/p/tutorial/agreement/").text
    assert sorted(re.findall(r">([\w-]+)</a> <span[^>]*>weak<", agreement)) == [
        f"careless-{index}" for index in range(1, 6)
    ]
