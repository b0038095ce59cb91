"""Run every benchmark in turn, each beside its peer. `make benchmarks` installs the peers first.

    python benchmarks/everything.py DIRECTORY --label-studio VENV [--data DATA] [--only labelling jury]

DIRECTORY keeps the simulated files and a log of each benchmark. DATA holds the real sets, in `crowd/`, `market/`,
`sentiment/` and `lexicons/`; without it the benchmarks that need them are skipped. Run nothing else meanwhile.
Exits 1 if a benchmark fails or says that it missed a target.
"""

import argparse
import shlex
import subprocess
import sys
import time
from pathlib import Path

_SERVERS = "-m tests.operation.servers sh -c"
BENCHMARKS = {
    "labelling": "benchmarks/labelling.py --label-studio {peer} --stories 100000 1000000 --seconds 15",
    "transfer": "benchmarks/transfer.py beside {directory}/files --label-studio {peer}",
    "large-files": "benchmarks/transfer.py large {directory}/files",
    "readers": "benchmarks/files.py {directory}/files",
    "models": "benchmarks/models.py {data} accuracy transfer affect",
    "models-speed": "benchmarks/models.py {data} speed",
    "jury": "benchmarks/jury.py {data}/crowd",
    "final-labels": "benchmarks/final_labels.py {data}",
    "alt-test": "benchmarks/alt_test.py {data}",
    "estimates": "benchmarks/estimates.py {data}",
    "estimate-jobs": "benchmarks/estimate_jobs.py",
    "llm-routing": "benchmarks/llm_routing.py {data}",
    "jury-speed": "benchmarks/jury_speed.py",
    "live": "benchmarks/live.py --stories 3000",
    "llm": "-m benchmarks.llm rate memory",
    "skill": "benchmarks/skill.py",
    "skill-speed": "benchmarks/skill_speed.py",
    "signals": "benchmarks/signals.py",
    "pages": "benchmarks/pages.py {directory}/pages",
    "jobs": "-m benchmarks.jobs",
    "load": f"""{_SERVERS} '"$0" -m benchmarks.load prepare && "$0" -m benchmarks.load run' {{python}}""",
    "two-workers": "-m benchmarks.scale {data}/market/intraday",
    "timings": "benchmarks/timings.py {directory}/timings --stories 1000",
    "timings-large": "benchmarks/timings.py {directory}/timings --stories 100000",
}


def run_logged(command: list[str], log: Path) -> int:
    """Run `command`, copy its output to standard output and `log`, and return its exit status."""
    root = Path(__file__).parent.parent
    process = subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    with process, log.open("w", buffering=1) as log_file:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            log_file.write(line)
    return process.returncode


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--label-studio", type=Path, required=True, metavar="VENV", help="an environment that has it")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    args = parser.parse_args()
    (directory := args.directory.resolve()).mkdir(parents=True, exist_ok=True)
    data = args.data and args.data.resolve()
    placeholders = {"directory": directory, "peer": args.label_studio.resolve(), "data": data, "python": sys.executable}
    summaries, failed = {}, False
    for name in args.only:
        if "{data}" in BENCHMARKS[name] and not data:
            summaries[name] = "skipped: needs --data"
            continue
        print(f"\n# {name}", flush=True)
        command = [sys.executable, "-u", *(word.format(**placeholders) for word in shlex.split(BENCHMARKS[name]))]
        started_at = time.perf_counter()
        status = run_logged(command, directory / f"{name}.log")
        failed |= bool(status)
        summaries[name] = f"{time.perf_counter() - started_at:4.0f} s" + (
            "  failed, or missed a target" if status else ""
        )
    print(
        "", *(f"{name:14} {summary}" for name, summary in summaries.items()), f"The logs are in {directory}.", sep="\n"
    )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
