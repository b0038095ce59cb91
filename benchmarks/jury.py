"""Print the jury's quality: on real crowds, without outcomes, with one vote, under routing, and on simulated crowds.

    python benchmarks/jury.py DIRECTORY [--only polarity,weather] [--tables quality,orders,blind,one,routing,simulated]

DIRECTORY has one directory per set, each with votes.csv.gz, outcomes.csv.gz and perhaps stories.csv.gz. Settings are
the defaults of `backtest`. crowd-kit and cleanlab are measured too if they can be imported. Exits 1 if a target is
missed. The table `orders` also reads ../llm/events.
"""

import argparse
import sys
import warnings
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import matthews_corrcoef

from newsjury_ensemble.aggregators import DawidSkene, Jury, Majority, combine
from newsjury_ensemble.engine import aggregate_votes
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.learners import vote_models
from newsjury_ensemble.predictions import Forecast
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.simulate import newsroom
from newsjury_ensemble.simulate.crowds import CROWDS, simulate_crowd

# Minimum MCC and maximum Brier score. On forecastbench: the mean forecast's Brier score plus 0.001.
TARGETS = {
    "polarity": (0.835, 0.066),
    "mediabias": (0.63, 0.130),
    "weather": (0.94, 0.017),
    "product": (0.68, 0.051),
    "mlb": (0.135, 0.2409),
    "forecastbench": None,
}
LABEL_SETS = ("polarity", "mediabias", "weather", "product")
ONE_VOTE_MCC = 0.68
RIVALS = ("majority", "dawid-skene", "ew")
ORDER_COUNT = 4


@cache
def run_backtest(directory: Path, outcomes: bool = True, one_vote: bool = False):
    stories, votes = directory / "stories.csv.gz", pd.read_csv(directory / "votes.csv.gz", dtype=str)
    evidence = read_evidence(
        stories if stories.exists() else None,
        votes.drop_duplicates("story") if one_vote else votes,
        None,
        directory / "outcomes.csv.gz" if outcomes else None,
        Settings(),
    )
    return evidence, {forecast.voter: forecast for forecast in compute_forecasts(evidence)}


def compute_forecasts(evidence: Evidence) -> list[Forecast]:
    return aggregate_votes(evidence, vote_models(evidence)).forecasts["label"]


def get_true_labels(directory: Path) -> np.ndarray:
    return run_backtest(directory)[0].targets["label"].true_labels


def compute_mcc(labels: np.ndarray, true_labels: np.ndarray) -> float:
    is_scored = (true_labels >= 0) & (labels >= 0)
    return matthews_corrcoef(true_labels[is_scored], labels[is_scored])


def compute_brier(probabilities: np.ndarray, true_labels: np.ndarray) -> float:
    return (
        np.nanmean(((probabilities - np.eye(probabilities.shape[1])[true_labels]) ** 2).sum(axis=1)[true_labels >= 0])
        / 2
    )


def predict_crowd_kit(evidence, ends: list[int]) -> np.ndarray:
    """Label each range of stories with a fit on all votes up to its index in `ends`."""
    from crowdkit.aggregation import DawidSkene as Peer

    votes, labels = evidence.votes, np.full(len(evidence.stories), -1)
    table = pd.DataFrame({"task": votes.story, "worker": votes.voter, "label": votes.probabilities.argmax(axis=1)})
    for end in reversed(ends):
        predictions = Peer().fit_predict(table[table["task"] < end])
        labels[predictions.index] = predictions
    return labels


def predict_crowdlab(evidence, model) -> np.ndarray:
    from cleanlab.multiannotator import get_label_quality_multiannotator

    votes = evidence.votes
    wide = np.full((votes.story_count, len(votes.voters)), np.nan)
    wide[votes.story, votes.voter] = votes.probabilities.argmax(axis=1)
    probabilities = np.nan_to_num(model.probabilities, nan=1 / model.probabilities.shape[1])
    result = get_label_quality_multiannotator(
        wide, probabilities, return_detailed_quality=False, return_annotator_stats=False
    )
    return result["label_quality"]["consensus_label"].to_numpy(int)


def measure_quality(directories: list[Path]):
    for directory in directories:
        (evidence, forecasts), true_labels = run_backtest(directory), get_true_labels(directory)
        row = {"set": directory.name}
        for name in "majority", "dawid-skene", "jury":
            row |= {
                name: compute_mcc(forecasts[name].labels, true_labels),
                f"{name} Brier": compute_brier(forecasts[name].probabilities, true_labels),
            }
        if directory.name in LABEL_SETS and find_spec("crowdkit"):
            row["crowd-kit"] = compute_mcc(predict_crowd_kit(evidence, [len(true_labels)]), true_labels)
        if directory.name in LABEL_SETS and "model:lr" in forecasts and find_spec("cleanlab"):
            row["CROWDLAB"] = compute_mcc(predict_crowdlab(evidence, forecasts["model:lr"]), true_labels)
        min_mcc, max_brier = TARGETS[directory.name] or (-1, row["majority Brier"] + 0.001)
        yield row | {"met": row["jury"] >= min_mcc and row["jury Brier"] <= max_brier}


def read_shuffled(directory: Path, seed: int) -> dict[str, pd.DataFrame]:
    """The set's tables with new story ids, whose hashes put undated stories and ties in another order."""
    paths = {kind: directory / f"{kind}.csv.gz" for kind in ("stories", "votes", "outcomes")}
    tables = {
        kind: pd.read_csv(path, dtype=str, keep_default_na=False) for kind, path in paths.items() if path.exists()
    }
    for kind, table in tables.items():
        table["id" if kind == "stories" else "story"] += f"-{seed}"
    return tables


def score_rivals(tables: dict[str, pd.DataFrame], **settings: object) -> dict[str, float]:
    """The jury's scores, and its lead over each rival on the stories that the rival answered."""
    evidence = read_evidence(tables.get("stories"), tables["votes"], None, tables["outcomes"], Settings(**settings))
    forecasts = {forecast.voter: forecast for forecast in compute_forecasts(evidence)}
    jury, true_labels = forecasts["jury"], evidence.targets["label"].true_labels
    row = {"jury": compute_mcc(jury.labels, true_labels), "jury Brier": compute_brier(jury.probabilities, true_labels)}
    for name in RIVALS:
        rival, shared_labels = forecasts[name], np.where(forecasts[name].is_answered, true_labels, -1)
        row[f"MCC over {name}"] = compute_mcc(jury.labels, shared_labels) - compute_mcc(rival.labels, shared_labels)
        row[f"Brier under {name}"] = compute_brier(rival.probabilities, shared_labels) - compute_brier(
            jury.probabilities, shared_labels
        )
    return row


def compare_over_orders(directories: list[Path]):
    runs = {
        directory.name: [score_rivals(read_shuffled(directory, seed)) for seed in range(ORDER_COUNT)]
        for directory in [*directories, directories[0].parents[1] / "llm" / "events"]
    }
    for labels in ("yes", "no"), ("up", "flat", "down"):
        newsrooms = [newsroom(1000, seed=seed, labels=labels).tables for seed in range(200, 200 + ORDER_COUNT)]
        runs[f"newsrooms, {len(labels)} labels"] = [score_rivals(tables, features="bow") for tables in newsrooms]
    for name, rows in runs.items():
        mean = pd.DataFrame(rows).mean()
        yield {
            "set": name,
            **mean,
            "met": mean.filter(like="over").min() >= -0.01 and mean.filter(like="under").min() >= 0,
        }


def measure_without_outcomes(directories: list[Path]):
    for directory in directories:
        if directory.name in LABEL_SETS:
            (evidence, forecasts), true_labels = run_backtest(directory, outcomes=False), get_true_labels(directory)
            row = {
                name: compute_mcc(forecasts[name].labels, true_labels) for name in ("majority", "dawid-skene", "jury")
            }
            if find_spec("crowdkit"):
                ends = np.geomspace(20, len(true_labels), 15).round().astype(int).tolist()
                row["crowd-kit"] = compute_mcc(predict_crowd_kit(evidence, ends), true_labels)
            yield {"set": directory.name, **row, "met": row["jury"] >= max(row.values()) - 0.01}


def measure_single_vote(directories: list[Path]):
    for directory in directories:
        if directory.name == "polarity":
            forecasts = run_backtest(directory, one_vote=True)[1]
            row = {
                name: compute_mcc(forecasts[name].labels, get_true_labels(directory)) for name in ("majority", "jury")
            }
            yield {"set": directory.name, **row, "met": row["jury"] >= ONE_VOTE_MCC}


def measure_routing(directories: list[Path]):
    rows = []
    for directory in directories:
        if directory.name in LABEL_SETS:
            (evidence, forecasts), true_labels = run_backtest(directory), get_true_labels(directory)
            evidence = replace(evidence, settings=evidence.settings.with_overrides(route=True))
            routed = combine(evidence, evidence.targets["label"], [f for f in forecasts.values() if f.kind == "model"])
            forecasts = {forecast.voter: forecast for forecast in routed.forecasts}
            row = {
                name: (forecasts[name].labels == true_labels)[true_labels >= 0].mean() for name in ("majority", "jury")
            }
            rows.append({**row, "share of votes": forecasts["jury"].votes.sum() / len(evidence.votes.story)})
            yield {"set": directory.name, **rows[-1]}
    if len(rows) == len(LABEL_SETS):
        mean = pd.DataFrame(rows).mean()
        yield {"set": "mean", **mean, "met": mean["jury"] >= mean["majority"] and mean["share of votes"] <= 0.5}


def measure_simulated_crowds(directories: list[Path]):
    """Five labels, 2,000 stories, five seeds. The turncoat is scored after the turn."""
    for name in CROWDS:
        crowds, start = [simulate_crowd(name, seed=seed) for seed in range(100, 105)], 1000 if name == "turncoat" else 0
        row = {
            voter: np.mean(
                [
                    compute_mcc(
                        crowd.run_aggregator(aggregator_class(crowd.labels)).argmax(axis=1)[start:],
                        crowd.true_labels[start:],
                    )
                    for crowd in crowds
                ]
            )
            for voter, aggregator_class in {"majority": Majority, "dawid-skene": DawidSkene, "jury": Jury}.items()
        }
        rival = max(row["majority"], row["dawid-skene"]) if start else row["majority"]
        yield {"crowd": name, **row} | ({} if name == "clueless" else {"met": row["jury"] > rival})


TABLES = {
    "quality": (measure_quality, "MCC and Brier score. The peers see all votes at once, and no outcomes of their own"),
    "orders": (compare_over_orders, "The jury beside its rivals, averaged over several orders of the stories"),
    "blind": (
        measure_without_outcomes,
        "MCC with no outcomes. crowd-kit is refitted 15 times, each time on the votes up to the end of a stretch",
    ),
    "one": (measure_single_vote, "MCC with each story's first vote only"),
    "routing": (measure_routing, "Accuracy of the routed jury and of the all-votes majority"),
    "simulated": (measure_simulated_crowds, "MCC on simulated crowds"),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--only", default=",".join(TARGETS))
    parser.add_argument("--tables", default=",".join(TABLES))
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="crowdkit|cleanlab")
    is_missed = False
    for name in options.tables.split(","):
        measure, title = TABLES[name]
        rows = list(measure([options.directory / set_name for set_name in options.only.split(",")]))
        is_missed |= not all(row.get("met", True) for row in rows)
        print(f"\n{title}\n{pd.DataFrame(rows).to_string(index=False, float_format='%.5f', na_rep='')}", flush=True)
    return int(is_missed)


if __name__ == "__main__":
    sys.exit(main())
