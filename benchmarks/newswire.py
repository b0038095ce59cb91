"""Simulated files for timing. Unlike the demo's newsroom they have an open vocabulary, as real news has."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd

from newsjury_ensemble.simulate.prices import get_trading_minutes
from newsjury_ensemble.text.framenet import TABLE_PATH

LENGTHS = {"headlines": 0, "300 words": 300}
SYMBOLS, VOTERS, VOTES, STORIES_A_DAY = 20, 200, 3, 500
_MOVES = (["cuts", "misses", "lowers", "delays", "loses"], ["raises", "beats", "lifts", "wins", "expands"])
_SENTENCES = (
    "The {a} {n} will {v} its {n} in the {a} {n}, {name} said on Tuesday.",
    "{name} expects the {n} to {v} by {number}% after a {a} {n} of {n} and {n}.",
    "Analysts at {name} {v} that {a} {n} could {v} the {n} for {a} {n}.",
    "Its {n} was ${number} million, against ${number} million in the {a} {n}.",
    '"We do not {v} a {a} {n} from this {n}," {name} told the {n}.',
)


class _Words(dict[str, str]):
    """Draws FrameNet's words by Zipf's law, and invents names."""

    def __init__(self, rng: np.random.Generator) -> None:
        units = [unit.rpartition(".") for unit in json.loads(gzip.decompress(TABLE_PATH.read_bytes()))["units"]]
        lists = {part: [word for word, _, unit_part in units if unit_part == part and word.isalpha()] for part in "nva"}
        syllables = [first + second for first in "bdfklmnprstv" for second in ("a", "er", "i", "on", "ul")]
        lists["name"] = ["".join(parts).capitalize() for parts in rng.choice(syllables, (30_000, 3))]
        lists["number"] = [f"{index / 10:g}" for index in range(1, 3000)]
        self.streams = {part: self._sample_words(rng, rng.permutation(words)) for part, words in lists.items()}

    @staticmethod
    def _sample_words(rng: np.random.Generator, words: np.ndarray):
        weights = 1 / np.arange(3, len(words) + 3)
        while True:
            yield from rng.choice(words, 100_000, p=weights / weights.sum()).tolist()

    def __missing__(self, part: str) -> str:
        return next(self.streams[part])


def write_files(directory: Path, count: int, length: int, seed: int = 0) -> dict[str, Path]:
    """Stories, three votes a story, one-minute bars, and true labels for every third story. Kept for the next run."""
    paths = {
        kind: directory / f"{kind}-{count}-{length}-{seed}.csv" for kind in ("stories", "votes", "prices", "outcomes")
    }
    if all(path.exists() for path in paths.values()):
        return paths
    rng = np.random.default_rng(seed)
    words, true_indexes = _Words(rng), rng.integers(0, 2, count)
    minutes = get_trading_minutes(max(count // STORIES_A_DAY, 10))
    distinct: dict[str, None] = {}
    while len(distinct) < SYMBOLS:
        distinct[words["name"] + ("ex", "ia", "ix", "or")[4 * len(distinct) // SYMBOLS]] = None
    names = np.array(list(distinct))
    symbols, company = np.strings.upper(names), rng.integers(0, SYMBOLS, count)
    verbs = np.array(_MOVES)[true_indexes ^ (rng.random(count) < 0.15), rng.integers(0, 5, count)]
    tail = "{a} {n} {n} as {name} plans to {v} {a} {n}"

    def generate_text() -> str:
        return " ".join(_SENTENCES[index].format_map(words) for index in rng.integers(0, 5, round(length / 13.4)))

    ids, labels = np.array([f"{seed}-{index}" for index in range(count)]), np.array(["non-positive", "positive"])
    stories = {
        "id": ids,
        "published_at": minutes[np.sort(rng.integers(0, len(minutes), count))],
        "symbol": symbols[company],
        "topics": np.array([words["n"] for _ in range(40)])[rng.integers(0, 40, count)],
        "headline": [
            f"{name} {verb} {tail.format_map(words)}" for name, verb in zip(names[company], verbs, strict=True)
        ],
        "text": [generate_text() for _ in range(count)] if length else "",
    }
    story = np.repeat(np.arange(count), VOTES)
    voter = (np.repeat(rng.integers(0, VOTERS, count), VOTES) + np.tile(np.arange(VOTES) * 7, count)) % VOTERS
    is_wrong = rng.random(len(story)) < rng.uniform(0.1, 0.5, VOTERS)[voter]
    closes = 100 * np.exp(rng.normal(0, 0.0006, (SYMBOLS, len(minutes))).cumsum(axis=1))
    tables = {
        "stories": stories,
        "votes": {
            "story": ids[story],
            "voter": [f"voter-{index}" for index in voter],
            "label": labels[true_indexes[story] ^ is_wrong],
        },
        "prices": {
            "symbol": np.repeat(symbols, len(minutes)),
            "timestamp": np.tile(minutes.strftime("%Y-%m-%dT%H:%M:%SZ"), SYMBOLS),
            "close": closes.ravel().round(4),
        },
        "outcomes": {"story": ids[::3], "label": labels[true_indexes[::3]]},
    }
    for kind, columns in tables.items():
        pd.DataFrame(columns).to_csv(paths[kind], index=False)
    return paths
