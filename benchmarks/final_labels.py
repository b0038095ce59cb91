"""Print the accuracy and calibration of final labels on real votes, and their CPU time on simulated ones.

    python benchmarks/final_labels.py DATA [--tables mixed,crowds,text,speed]

DATA has the directories llm/, crowd/ and sentiment/. Settings are the defaults. Exits 1 if a target is missed.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from newsjury_ensemble import Settings, backtest
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.final_labels import build_labels

# Minimum accuracy and maximum Brier score.
MIXED_TARGETS = {"framing": (0.87, 0.10), "aspects": (0.93, 0.055)}
PILOT_COUNT = 150
SEEDS = range(10, 20)


def read_table(directory: Path, kind: str) -> pd.DataFrame | None:
    path = directory / f"{kind}.csv.gz"
    return pd.read_csv(path, dtype=str, keep_default_na=False) if path.exists() else None


def score_labels(labels: pd.DataFrame, true_labels: pd.Series) -> dict[str, float]:
    labels = labels.set_index("story").loc[true_labels.index]
    probabilities = labels.filter(regex="^p_")
    errors = probabilities.to_numpy() - (
        probabilities.columns.to_numpy() == "p_" + true_labels.to_numpy(object)[:, None]
    )
    return {
        "accuracy": (labels["label"] == true_labels).mean(),
        "confidence": labels["confidence"].mean(),
        "Brier": (errors**2).sum(axis=1).mean() / 2,
    }


def get_majority_accuracy(votes: pd.DataFrame, true_labels: pd.Series) -> float:
    """A tie counts as its share of a correct answer."""
    counts = pd.crosstab(votes["story"], votes["label"]).loc[true_labels.index]
    is_modal = counts.eq(counts.max(axis=1), axis=0)
    return (
        is_modal.div(is_modal.sum(axis=1), axis=0)
        .to_numpy()[np.arange(len(true_labels)), counts.columns.get_indexer(true_labels)]
        .mean()
    )


def measure_mixed(data_directory: Path):
    """After a pilot, one random person's vote is used. The truth is the strict majority of two or more others."""
    for name, (min_accuracy, max_brier) in MIXED_TARGETS.items():
        votes, rows = read_table(data_directory / "llm" / name, "votes"), []
        is_known = votes["story"].isin(votes["story"].unique()[:PILOT_COUNT]) | (votes["kind"] == "program")
        for seed in SEEDS:
            sampled_votes = votes[~is_known].sample(frac=1, random_state=seed).drop_duplicates("story")
            others = votes[~is_known].drop(sampled_votes.index)
            counts = pd.crosstab(others["story"], others["label"])
            true_labels = counts[(counts.sum(axis=1) >= 2) & (2 * counts.max(axis=1) > counts.sum(axis=1))].idxmax(
                axis=1
            )
            labels = backtest(votes=pd.concat([votes[is_known], sampled_votes]), study="board").labels
            rows.append(
                {"that person": get_majority_accuracy(sampled_votes, true_labels), **score_labels(labels, true_labels)}
            )
        mean = pd.DataFrame(rows).mean()
        yield {"set": name, **mean, "met": mean["accuracy"] >= min_accuracy and mean["Brier"] <= max_brier}


def measure_crowds(data_directory: Path):
    for name in ("polarity", "mediabias", "weather", "product"):
        stories, votes, outcomes = (
            read_table(data_directory / "crowd" / name, kind) for kind in ("stories", "votes", "outcomes")
        )
        for outcome_fraction in (0, 0.2):
            known_outcomes = outcomes.sample(frac=outcome_fraction, random_state=0)
            true_labels = outcomes.drop(known_outcomes.index).set_index("story")["label"]
            labels = backtest(
                stories, votes, None, known_outcomes if len(known_outcomes) else None, study="board"
            ).labels
            row = {"majority": get_majority_accuracy(votes, true_labels), **score_labels(labels, true_labels)}
            yield {
                "set": name,
                "outcomes given": outcome_fraction,
                **row,
                "met": row["accuracy"] >= row["majority"] - 0.005,
            }


def measure_text(data_directory: Path):
    stories, outcomes = (read_table(data_directory / "sentiment" / "babe", kind) for kind in ("stories", "outcomes"))
    stories = stories.sample(2000, random_state=1)
    outcomes = outcomes[outcomes["story"].isin(stories["id"])]
    known_outcomes = outcomes.sample(300, random_state=1)
    results, true_labels = (
        backtest(stories, None, None, known_outcomes, study="board"),
        outcomes.drop(known_outcomes.index).set_index("story")["label"],
    )
    predictions = results.run.models.trained.predict(stories).query("voter == 'model:lr'").set_index("story")["label"]
    yield {
        "given labels kept": score_labels(results.labels, known_outcomes.set_index("story")["label"])["accuracy"],
        "model:lr": (predictions[true_labels.index] == true_labels).mean(),
        **score_labels(results.labels, true_labels),
    }


def measure_speed(data_directory: Path):
    """Three of 200 people and two programs vote on each story."""
    rng = np.random.default_rng(0)
    for story_count in (1_000, 10_000, 100_000, 1_000_000):
        stories = np.arange(story_count).repeat(5)
        voters = (rng.integers(200, size=(story_count, 1)) + np.arange(5)) % 200
        voters[:, 3:] = 200, 201
        is_positive = (rng.random(story_count) < 0.4)[stories] == (rng.random(len(stories)) < 0.8)
        votes = pd.DataFrame({"story": stories, "voter": voters.ravel(), "label": np.where(is_positive, "yes", "no")})
        votes["kind"] = np.where(votes["voter"] < 200, "person", "program")
        evidence, started_at = read_evidence(None, votes.astype(str), None, None, Settings()), time.process_time()
        build_labels(evidence)
        yield {"stories": story_count, "CPU seconds": time.process_time() - started_at}


TABLES = {"mixed": measure_mixed, "crowds": measure_crowds, "text": measure_text, "speed": measure_speed}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("--tables", default=",".join(TABLES))
    options, is_missed = parser.parse_args(), False
    for name in options.tables.split(","):
        rows = list(TABLES[name](options.data_directory))
        is_missed |= not all(row.get("met", True) for row in rows)
        print(f"\n{name}\n{pd.DataFrame(rows).to_string(index=False, float_format='%.4f')}", flush=True)
    return int(is_missed)


if __name__ == "__main__":
    sys.exit(main())
