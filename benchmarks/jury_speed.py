"""Time the aggregators beside river and crowd-kit, on simulated votes. CPU time, best of three, loops compiled.

    python benchmarks/jury_speed.py

Needs river and crowd-kit. Exits 1 if a target is missed.
"""

import pickle
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
from crowdkit.aggregation import DawidSkene as CrowdKit
from river import base, ensemble

from newsjury_ensemble.aggregators import ExponentialWeights, Jury, Panel, combine, consensus, warm_up
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.settings import Settings

LABELS = np.array(["yes", "no"], dtype=object)
EW_TIMES_FASTER, JURY_TIMES_SLOWER, DAWID_SKENE_TIMES_FASTER, GROWTH = 5, 1.7, 10, 1.5


class VoterExpert(base.Regressor):
    """A river expert that repeats one voter."""

    def __init__(self, name: str):
        self.name = name

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x[self.name]


def measure_cpu_seconds(function, repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def simulate_votes(story_count: int, voter_count: int, votes_per_story: int):
    """Return the true labels, and each story's voter names and label indexes."""
    rng = np.random.default_rng(0)
    true_labels, skill = rng.integers(2, size=story_count), rng.uniform(0.5, 0.8, voter_count)
    voter_names = (
        rng.integers(voter_count, size=(story_count, 1)) + np.arange(votes_per_story) * (voter_count // votes_per_story)
    ) % voter_count
    label_indexes = true_labels[:, None] ^ (rng.random(voter_names.shape) > skill[voter_names])
    return (
        true_labels,
        np.array([f"v{voter}" for voter in range(voter_count)], dtype=object)[voter_names],
        label_indexes,
    )


def build_vote_dicts(voter_names, label_indexes) -> list[dict]:
    return [
        dict(zip(names, votes, strict=True))
        for names, votes in zip(voter_names.tolist(), label_indexes.tolist(), strict=True)
    ]


def run_aggregator(aggregator, stories, true_labels) -> None:
    for votes, outcome in zip(stories, true_labels, strict=True):
        aggregator.learn(aggregator.predict(votes), outcome)


def run_river(stories, true_labels) -> None:
    model = ensemble.EWARegressor([VoterExpert(name) for name in stories[0]])
    for votes, outcome in zip(stories, true_labels, strict=True):
        model.predict_one(votes)
        model.learn_one(votes, outcome)


def measure_per_story(voter_count: int, story_count: int) -> dict:
    true_labels, voter_names, label_indexes = simulate_votes(story_count, voter_count, voter_count)
    stories, outcomes = build_vote_dicts(voter_names, LABELS[label_indexes]), LABELS[true_labels].tolist()
    row = {
        "river": measure_cpu_seconds(
            partial(run_river, build_vote_dicts(voter_names, label_indexes * 1.0), (true_labels * 1.0).tolist())
        )
    }
    for name, aggregator_class in {"ew": ExponentialWeights, "jury": Jury}.items():
        row[name] = measure_cpu_seconds(
            lambda aggregator_class=aggregator_class: run_aggregator(
                aggregator_class(LABELS.tolist()), stories, outcomes
            )
        )
    return {"voters": voter_count} | {name: cpu_seconds / story_count * 1e6 for name, cpu_seconds in row.items()}


def main() -> int:
    warm_up()
    table = pd.DataFrame(
        [measure_per_story(10, 5000), measure_per_story(100, 3000), measure_per_story(1000, 1000)]
    ).set_index("voters")
    print(f"Microseconds to predict and learn one story, votes given by name\n{table.round(1)}")
    river, ew, jury = table.loc[100]
    print(f"At 100 voters: ew has {river / ew:.1f} times river's rate; jury takes {jury / river:.2f} times its time")

    true_labels, voter_names, label_indexes = simulate_votes(100_000, 1000, 10)
    ids = np.array([f"s{story}" for story in range(len(true_labels))])
    votes = pd.DataFrame(
        {"story": ids.repeat(10), "voter": voter_names.ravel(), "label": LABELS[label_indexes].ravel()}
    )
    crowd_kit_votes = votes.set_axis(["task", "worker", "label"], axis=1)
    fits = {"crowd-kit": lambda: CrowdKit().fit_predict_proba(crowd_kit_votes), "consensus": lambda: consensus(votes)}
    cpu_seconds = {name: measure_cpu_seconds(fit) for name, fit in fits.items()}
    print("\nDawid-Skene on a million votes from 1,000 voters")
    for name, fit in fits.items():
        print(
            f"{name}: {cpu_seconds[name]:.3f} s, "
            f"accuracy {(fit().loc[ids].idxmax(axis=1) == LABELS[true_labels]).mean():.4f}"
        )
    print(f"{cpu_seconds['crowd-kit'] / cpu_seconds['consensus']:.1f} times crowd-kit's rate")

    evidence = read_evidence(None, votes, None, pd.DataFrame({"story": ids, "label": LABELS[true_labels]}), Settings())
    replay = measure_cpu_seconds(lambda: combine(evidence, evidence.targets["label"], []), 1)
    print(f"\nEvery group and ensemble walking forward through those votes: {replay:.1f} s a target")

    print("\nA live panel, ten votes a story")
    panel, stories, costs = Panel(LABELS.tolist()), build_vote_dicts(voter_names, LABELS[label_indexes]), []
    for start in range(0, len(true_labels), 10_000):
        chunk = slice(start, start + 10_000)
        costs.append(
            measure_cpu_seconds(partial(run_aggregator, panel, stories[chunk], LABELS[true_labels[chunk]].tolist()), 1)
            * 100
        )
        print(
            f"to story {chunk.stop:>7,}: {costs[-1]:.0f} microseconds a story, {len(pickle.dumps(panel)) / 1e6:.1f} MB"
        )
    met = [
        river / ew >= EW_TIMES_FASTER,
        jury / river <= JURY_TIMES_SLOWER,
        cpu_seconds["crowd-kit"] / cpu_seconds["consensus"] >= DAWID_SKENE_TIMES_FASTER,
        costs[-1] <= GROWTH * costs[0],
    ]
    print("Every target is met." if all(met) else "A target is missed.")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
