"""Print routing's accuracy against the share of stories that people vote on, beside language models' votes.

    python benchmarks/llm_routing.py DATA [--tables real,curve,simulated] [--draws 5]

DATA has the directory llm/. Settings are the defaults, except in `curve`. Exits 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from final_labels import PILOT_COUNT, get_majority_accuracy, read_table

from newsjury_ensemble import backtest

MAX_PEOPLE_SHARE = 0.2
DATASETS = ("framing", "aspects")
CURVE_CONFIDENCES = (0.8, 0.92, 0.95, 0.99)
FIRST_SEED = 100
SIMULATED_STORY_COUNT = 1200
LABELS = np.array(["no", "yes"])


def route_votes(votes: pd.DataFrame, story_ids: pd.Series | None, **settings: float) -> pd.DataFrame:
    """Return the routed jury's `label` and `people_count` by story. The stories arrive in the order of `story_ids`."""
    stories = None
    if story_ids is not None:
        times = pd.date_range("2024-01-01T12:01Z", periods=len(story_ids), freq="min")
        stories = pd.DataFrame({"id": story_ids.to_numpy(), "headline": "", "text": "-", "published_at": times})
    results = backtest(stories, votes, route=True, models="none", **settings)
    jury = results.forecasts.query("voter == 'jury'").set_index("story")
    program_counts = votes["story"][votes["kind"] == "program"].value_counts().reindex(jury.index, fill_value=0)
    return jury.assign(people_count=jury["votes"] - program_counts)


def score_draw(votes: pd.DataFrame, seed: int, order: str, **settings: float) -> dict[str, float]:
    """After the pilot, one random person's vote may be used. The truth is the strict majority of two or more others."""
    story_ids = votes["story"].drop_duplicates()
    if order == "shuffled":
        story_ids = story_ids.sample(frac=1, random_state=seed)
    is_program = votes["kind"] == "program"
    is_known = votes["story"].isin(story_ids[:PILOT_COUNT]) | is_program
    people = votes[~is_known].sample(frac=1, random_state=seed)
    is_other = people.duplicated("story")
    counts = pd.crosstab(people["story"][is_other], people["label"][is_other])
    true_labels = counts.idxmax(axis=1)[(counts.sum(axis=1) >= 2) & (2 * counts.max(axis=1) > counts.sum(axis=1))]
    available = pd.concat([votes[is_known], people[~is_other]])
    jury = route_votes(available, None if order == "undated" else story_ids, **settings)
    model_labels = votes[is_program].pivot(index="story", columns="voter", values="label").loc[true_labels.index]
    return {
        "people share": (jury["people_count"].loc[story_ids[PILOT_COUNT:]] > 0).mean(),
        "routed": (jury["label"].loc[true_labels.index] == true_labels).mean(),
        "one person": get_majority_accuracy(people[~is_other], true_labels),
        "models' majority": get_majority_accuracy(votes[is_program], true_labels),
        "best model": model_labels.eq(true_labels, axis=0).mean().max(),
    }


def measure_real(data_directory: Path, seeds: range) -> Iterator[dict[str, object]]:
    """`file` is the protocol. `shuffled` draws the pilot too, and `undated` scatters it over the replay."""
    for name in DATASETS:
        votes = read_table(data_directory / "llm" / name, "votes")
        for order in ("file", "shuffled", "undated"):
            draws = pd.DataFrame([score_draw(votes, seed, order) for seed in seeds])
            means = draws.mean()
            extremes = {
                "max share": draws["people share"].max(),
                "min gain": (draws["routed"] - draws["one person"]).min(),
            }
            is_met = means["people share"] <= MAX_PEOPLE_SHARE and means["routed"] >= means["one person"]
            yield {"data": name, "order": order, **means, **extremes, "met": is_met}


def measure_curve(data_directory: Path, seeds: range) -> Iterator[dict[str, object]]:
    """The protocol under other values of `route_confidence`."""
    for name in DATASETS:
        votes = read_table(data_directory / "llm" / name, "votes")
        for confidence in CURVE_CONFIDENCES:
            means = pd.DataFrame(
                [score_draw(votes, seed, "file", route_confidence=confidence) for seed in seeds]
            ).mean()
            yield {"data": name, "route_confidence": confidence, **means[["people share", "routed", "one person"]]}


def simulate_votes(scenario: str, person_accuracy: float, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    """Return votes by five independent people and six programs on each story, and the true labels."""
    rng, count = np.random.default_rng(seed), SIMULATED_STORY_COUNT
    is_true = rng.random(count) < (0.15 if scenario == "constant" else 0.4)

    def add_errors(values: np.ndarray, accuracy: float) -> np.ndarray:
        return values == (rng.random(count) < accuracy)

    # Each program repeats a shared answer, with the given probability.
    shared_answers, copy_rate = {
        "useless": (is_true, 0.5),
        "constant": (np.zeros(count, dtype=bool), 1.0),
        "biased": (is_true | (rng.random(count) < 0.4), 0.9),
        "correlated 0.70": (add_errors(is_true, 0.7), 0.98),
        "correlated 0.80": (add_errors(is_true, 0.8), 0.98),
        "independent 0.80": (is_true, 0.8),
    }[scenario]
    answers = {(f"person-{index}", "person"): add_errors(is_true, person_accuracy) for index in range(5)}
    answers |= {(f"llm-{index}", "program"): add_errors(shared_answers, copy_rate) for index in range(6)}
    ids = [f"s{index}" for index in range(count)]
    frames = [
        pd.DataFrame({"story": ids, "voter": voter, "kind": kind, "label": LABELS[values.astype(int)]})
        for (voter, kind), values in answers.items()
    ]
    return pd.concat(frames), pd.Series(LABELS[is_true.astype(int)], ids)


def measure_simulated(_: Path, seeds: range) -> Iterator[dict[str, object]]:
    """Routing with simulated programs must be about as accurate as one person, however poor the programs are."""
    for scenario in ("useless", "constant", "biased", "correlated 0.70", "correlated 0.80", "independent 0.80"):
        for person_accuracy in (0.85, 0.95):
            rows = []
            for seed in seeds:
                votes, true_labels = simulate_votes(scenario, person_accuracy, seed)
                jury = route_votes(votes, None).loc[true_labels.index]
                counts = jury["people_count"]
                rows.append(((counts > 0).mean(), counts.mean(), (jury["label"] == true_labels).mean()))
            share, vote_count, accuracy = np.mean(rows, axis=0)
            row = {"programs": scenario, "one person": person_accuracy, "people share": share}
            yield row | {"people's votes": vote_count, "routed": accuracy, "met": accuracy >= person_accuracy - 0.01}


def main() -> int:
    measurements = {"real": measure_real, "curve": measure_curve, "simulated": measure_simulated}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", default=",".join(measurements))
    parser.add_argument("--draws", type=int, default=5)
    args, is_missed = parser.parse_args(), False
    for name in args.tables.split(","):
        table = pd.DataFrame(measurements[name](args.data, range(FIRST_SEED, FIRST_SEED + args.draws)))
        print(f"\n{name}\n{table.round(3).to_string(index=False)}", flush=True)
        is_missed |= "met" in table and not table["met"].all()
    return int(is_missed)


if __name__ == "__main__":
    sys.exit(main())
