"""Time the reader and the writers on simulated tables, each in a fresh process.

    python benchmarks/files.py DIRECTORY [--share 0.1] [--only bars.csv]

Targets: a million votes or five million bars in linear time and under 1 GB.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from newsjury_ensemble import tables
from newsjury_ensemble.settings import Settings

PEAK_MB = 1000
CHUNK_SIZE = 50_000
CASES = {
    "stories.csv": ("stories", 100_000),
    "stories.jsonl": ("stories", 100_000),
    "stories.xlsx": ("stories", 100_000),
    "votes.csv": ("votes", 1_000_000),
    "votes.jsonl": ("votes", 1_000_000),
    "bars.csv": ("prices", 5_000_000),
    "bars.parquet": ("prices", 5_000_000),
    "bars-local.csv": ("prices", 5_000_000),
}


def simulate_chunk(case: str, start: int, count: int) -> pd.DataFrame:
    rng, rows = np.random.default_rng(start), np.arange(start, start + count)
    timestamps = pd.to_datetime(1_700_000_000 + rows % 500_000 * 60, unit="s", utc=True)
    if case.startswith("stories"):
        words = rng.choice(["profit", "rose,", "Société", "fell", "quarter", "orders", "the", "€2bn"], (count, 30))
        return pd.DataFrame(
            {"id": rows, "text": map(" ".join, words.tolist()), "published_at": timestamps, "symbol": "A"}
        )
    if case.startswith("votes"):
        labels = rng.choice(["positive", "non-positive"], count)
        voters = [f"w{row % 997}" for row in rows]
        return pd.DataFrame({"story": rows // 10, "voter": voters, "label": labels, "voted_at": timestamps})
    close = rng.uniform(100, 200, count).round(2)
    # A localized format, which cannot take the ISO 8601 fast path.
    formatted_timestamps = timestamps.strftime("%d.%m.%Y %H:%M") if "local" in case else timestamps
    symbols = [f"SYM{row // 500_000}" for row in rows]
    prices = dict.fromkeys(("open", "high", "low", "close"), close)
    return pd.DataFrame(
        {"symbol": symbols, "timestamp": formatted_timestamps, **prices, "volume": rng.integers(1, 10**5, count)}
    )


def write_file(path: Path, case: str, count: int) -> None:
    chunks = (simulate_chunk(case, start, min(CHUNK_SIZE, count - start)) for start in range(0, count, CHUNK_SIZE))
    with path.open("wb") as file:
        file.writelines(tables.write(chunks, path.suffix[1:]))


def run_in_subprocess(function, *arguments) -> None:
    """Call `function` in a spawned process. A child inherits its parent's peak RSS, so the parent must stay small."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(function, arguments)


def get_simulated_file(directory: Path, case: str, count: int) -> Path:
    path = directory / f"{count}-{case}"
    if not path.exists():
        run_in_subprocess(write_file, path, case, count)
    return path


def measure_file(path: Path, kind: str) -> None:
    started_at = time.process_time()
    table = tables.read(kind, path, Settings(date_order="dmy", timezone="UTC", stamped="end"))
    read_seconds = time.process_time() - started_at
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    started_at = time.process_time()
    sum(map(len, tables.write([table.drop(columns="line")], path.suffix[1:])))
    print(
        f"{path.name:26} {path.stat().st_size / 1e6:5.0f} MB  read {read_seconds:5.2f} s  peak {peak:4.0f} MB  "
        f"write {time.process_time() - started_at:5.2f} s" + ("  MISSED" if peak >= PEAK_MB else ""),
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where the simulated files are kept")
    parser.add_argument("--share", type=float, default=1, help="of the full size")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    for case in arguments.only:
        kind, size = CASES[case]
        run_in_subprocess(
            measure_file, get_simulated_file(arguments.directory, case, int(size * arguments.share)), kind
        )


if __name__ == "__main__":
    main()
