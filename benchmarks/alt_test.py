"""Reproduce the published results of the alternative annotator test (Calderon, Reichart and Dror 2025).

    python benchmarks/alt_test.py DATA

DATA has the directories llm/framing/ and llm/aspects/. The published figures of framing count eight "not applicable"
votes, which its file leaves out. It is therefore tested twice: as it is, and with those votes put back. Exits 1 if a
figure on the complete votes differs by more than 0.01.
"""

import argparse
import sys
import time
from pathlib import Path

import pandas as pd

from newsjury_ensemble import Settings
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.scoring.alt_test import run_alt_test

TOLERANCE = 0.01
MODELS = ("gemini_flash", "gemini_pro", "gpt-4o", "gpt-4o-mini", "llama-31", "mistral-v03")
# Epsilon, then the winning rates and the advantage probabilities of MODELS.
PUBLISHED_RESULTS = {
    "framing": (0.15, (1, 1, 1, 1, 0.5, 0.25), (0.83, 0.91, 0.92, 0.87, 0.80, 0.80)),
    "aspects": (0.1, (0.7, 0.9, 0.9, 0.5, 0.6, 0.1), (0.91, 0.94, 0.93, 0.90, 0.89, 0.81)),
}
OMITTED_VOTE_COUNT = 8


def restore_omitted_votes(votes: pd.DataFrame) -> pd.DataFrame:
    """Return framing's `votes`, with one more for each question that a person lacks in an article they labelled."""
    has_vote = votes[votes["kind"] == "person"].pivot(index="story", columns="voter", values="label").notna()
    has_article = has_vote.groupby(has_vote.index.str.split("-").str[0]).transform("any")
    is_omitted = (has_article & ~has_vote).stack()
    omitted = is_omitted[is_omitted].index.to_frame(index=False)
    assert len(omitted) == OMITTED_VOTE_COUNT
    return pd.concat([votes, omitted.assign(label="inapplicable", group="crowd", kind="person")], ignore_index=True)


def compare_with_published(name: str, title: str, votes: pd.DataFrame) -> float:
    """Print the test of `votes` beside the published row `name`, under `title`, and return the largest difference."""
    epsilon, winning_rates, advantages = PUBLISHED_RESULTS[name]
    evidence = read_evidence(None, votes, None, None, Settings(labels=sorted(votes["label"].unique())))
    start_time, differences = time.process_time(), []
    results = {result.voter: result for result in run_alt_test(evidence, epsilon=epsilon)}
    print(f"{name} {title}, epsilon {epsilon}: {time.process_time() - start_time:.2f} CPU seconds")
    for model, winning_rate, advantage in zip(MODELS, winning_rates, advantages, strict=True):
        result = results[model]
        differences += [abs(result.winning_rate - winning_rate), abs(result.advantage_probability - advantage)]
        measured = f"{result.winning_rate:.2f} / {result.advantage_probability:.3f}"
        print(f"  {model:13} {measured}   published {winning_rate:.2f} / {advantage:.2f}")
    largest_difference = pd.Series(differences).max(skipna=False)
    print(f"  largest difference: {largest_difference:.4f}")
    return largest_difference


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    directory = parser.parse_args().data / "llm"
    framing, aspects = (pd.read_csv(directory / name / "votes.csv.gz", dtype=str) for name in PUBLISHED_RESULTS)
    compare_with_published("framing", "as in the file", framing)
    differences = [
        compare_with_published("framing", "with the omitted votes", restore_omitted_votes(framing)),
        compare_with_published("aspects", "as in the file", aspects),
    ]
    return int(not all(difference <= TOLERANCE for difference in differences))


if __name__ == "__main__":
    sys.exit(main())
