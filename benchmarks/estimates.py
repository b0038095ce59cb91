"""Print the coverage, the label savings and the speed of estimates, beside `ppi-python`.

    python benchmarks/estimates.py DATA [--tables coverage,worth,stopping,speed] [--sets framing,babe] [--draws 500]

DATA has the directories llm/ and sentiment/. Settings are the defaults. Exits 1 if a target is missed.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from newsjury_ensemble import Settings, estimate_shares, tables
from newsjury_ensemble.estimation import Estimator, Goal, create_empty_sample, draw_wave, fit_estimator, plan_sample
from newsjury_ensemble.estimation.sample import compute_people_labels, create_sample
from newsjury_ensemble.evidence.base import Evidence
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.evidence.target import NO_LABEL

SETS = "framing,aspects,babe,biased,useless,rare-label"
SAMPLE_SIZE = 200
MIN_COVERAGE = 0.93
WORTH_TARGETS = {"framing": (1.7, 2.0), "aspects": (4.3, 5.0)}
"""With a uniform sample, and with newsjury's."""
SPEED_STORY_COUNT, SPEED_GROUP_COUNT, SPEED_SAMPLE_SIZE, MAX_TIME_RATIO = 1_000_000, 100, 2000, 2


@dataclass(frozen=True)
class Corpus:
    """Stories that people have all labelled. A draw hides the labels outside its sample."""

    name: str
    evidence: Evidence
    by: str
    covariates: tuple[str, ...] = ()

    @cached_property
    def labels(self) -> np.ndarray:
        return compute_people_labels(self.evidence)

    @cached_property
    def census(self) -> Estimator:
        ones = np.ones(len(self.labels))
        return self.fit(create_sample(self.evidence.stories["id"], ones, ones.astype(int)))

    def fit(self, sample: pd.DataFrame) -> Estimator:
        is_drawn = sample["wave"].to_numpy() > 0 if len(sample) else np.zeros(len(self.labels), dtype=bool)
        votes, target = self.evidence.votes, self.evidence.targets["label"]
        known_labels = np.where(is_drawn, target.training_labels, NO_LABEL)
        targets = {"label": replace(target, true_labels=known_labels, training_labels=known_labels)}
        evidence = replace(self.evidence, votes=votes.take(votes.is_program | is_drawn[votes.story]), targets=targets)
        return fit_estimator(evidence, sample, covariates=self.covariates)

    def draw_uniform(self, seed: int) -> Estimator:
        story_count = len(self.labels)
        waves = (np.random.default_rng(seed).permutation(story_count) < SAMPLE_SIZE).astype(int)
        return self.fit(create_sample(self.evidence.stories["id"], np.full(story_count, waves.mean()), waves))

    @cached_property
    def unlabelled(self) -> Estimator:
        return self.fit(create_empty_sample())

    def draw_two_waves(self, seed: int) -> Estimator:
        estimator = self.unlabelled
        for wave in range(2):
            estimator = self.fit(draw_wave(estimator, Goal(0.01), SAMPLE_SIZE // 2, seed=2 * seed + wave))
        return estimator

    def draw_until_stop(self, goal: Goal, seed: int) -> Estimator:
        estimator, rng = self.unlabelled, np.random.default_rng(seed)
        while (plan := plan_sample(estimator, goal)).status == "draw":
            estimator = self.fit(draw_wave(estimator, goal, plan.wave_size, seed=int(rng.integers(2**32))))
        return estimator


def simulate_corpus(name: str, story_count: int = 5000) -> Corpus:
    """One program, and outlets of 50% to 1% of the stories. A biased program errs differently in each."""
    rng = np.random.default_rng(0)
    outlets = rng.choice(5, story_count, p=[0.5, 0.3, 0.15, 0.04, 0.01])
    rates = [0.02, 0.01, 0.05, 0.0, 0.1] if name == "rare-label" else [0.2, 0.5, 0.7, 0.1, 0.9]
    is_yes = rng.random(story_count) < np.take(rates, outlets)
    yes_chances = {
        "biased": np.where(is_yes, np.take([0.95, 0.9, 0.7, 1, 0.5], outlets), np.take([0.3, 0.1, 0, 0.6, 0], outlets)),
        "useless": np.full(story_count, 0.6),
        "rare-label": np.where(is_yes, 0.7, 0.01),
    }[name]
    ids, names = np.arange(story_count), np.array(["no", "yes"])
    lengths = rng.normal(special.logit(0.3 + 0.4 * is_yes), 2)
    stories = pd.DataFrame({"id": ids, "text": ids.astype(str), "outlet": np.take(list("ABCDE"), outlets)})
    votes = pd.DataFrame({"story": ids, "voter": "bot", "kind": "program"})
    votes["label"] = names[(rng.random(story_count) < yes_chances) * 1]
    outcomes = pd.DataFrame({"story": ids, "label": names[is_yes * 1]})
    evidence = read_evidence(stories.assign(length=lengths), votes, None, outcomes, Settings(models="none"))
    return Corpus(f"simulated, {name}", evidence, "outlet")


def load_corpus(data_directory: Path, name: str) -> Corpus:
    if name not in ("framing", "aspects", "babe"):
        return simulate_corpus(name)
    directory = data_directory / ("sentiment" if name == "babe" else "llm") / name
    paths = (directory / f"{kind}.csv.gz" for kind in ("stories", "votes", "prices", "outcomes"))
    evidence = read_evidence(*(path if path.exists() else None for path in paths), Settings())
    if name == "framing":
        evidence.stories["meta:question"] = evidence.stories["id"].str.partition("-")[2]
    return Corpus(name, evidence, {"framing": "question", "aspects": "aspect", "babe": "outlet"}[name])


def stack_intervals(frames: list[pd.DataFrame], prefix: str = "") -> np.ndarray:
    """Return estimates, lows and highs, each as draws by rows."""
    return np.array([[frame[prefix + name] for frame in frames] for name in ("estimate", "low", "high")], dtype=float)


def compute_coverage(frames: list[pd.DataFrame], expected: pd.DataFrame) -> np.ndarray:
    """Return per row the share of `frames` whose interval contains the estimate in `expected`."""
    (_, low, high), true_values = stack_intervals(frames), expected["estimate"].to_numpy()
    return ((low - 1e-9 <= true_values) & (true_values <= high + 1e-9)).mean(axis=0)


def summarize_coverage(corpus: Corpus, by: str | None, frames: list[pd.DataFrame]) -> dict[str, float]:
    expected = corpus.census.estimate_shares(by)
    coverage, is_overall = compute_coverage(frames, expected), (expected["group"] == "all").to_numpy()
    return {"intervals": len(coverage), "overall": coverage[is_overall].min(), "lowest group": coverage.min()}


def measure_coverage(data_directory: Path, draw_count: int, names: Sequence[str]) -> Iterator[dict]:
    """Uniform samples. `error` is the overall mean squared error as a multiple of that of people alone."""
    for name in names:
        corpus, shares, differences, regressions = load_corpus(data_directory, name), [], [], []
        columns = {"babe": ["outlet"], "aspects": ["aspect"], "framing": []}.get(name, ["outlet", "length"])
        for estimator in map(corpus.draw_uniform, range(draw_count)):
            shares.append(estimator.estimate_shares(corpus.by))
            differences.append(estimator.estimate_differences(corpus.by))
            regressions += [estimator.estimate_regression(columns)] if columns else []
        row = {"set": corpus.name, **summarize_coverage(corpus, corpus.by, shares)}
        row["differences"] = compute_coverage(differences, corpus.census.estimate_differences(corpus.by)).min()
        if columns:
            row["regression"] = compute_coverage(regressions, corpus.census.estimate_regression(columns)).min()
        means = corpus.labels.mean(axis=0)
        errors = [
            ((stack_intervals(shares, prefix)[0, :, : len(means)] - means) ** 2).sum() for prefix in ("", "people_")
        ]
        yield row | {"error": errors[0] / errors[1], "met": row["lowest group"] >= MIN_COVERAGE}


def compute_worth(corpus: Corpus, estimates: np.ndarray) -> float:
    """Return the exact variance of people alone on a uniform sample, over the mean squared error of `estimates`."""
    labels = corpus.labels
    people_variance = labels.var(axis=0, ddof=1).sum() * (1 / SAMPLE_SIZE - 1 / len(labels))
    return people_variance / ((estimates - labels.mean(axis=0)) ** 2).mean(axis=0).sum()


def compute_worth_limits(corpus: Corpus) -> dict[str, float]:
    """Return the worth if each pattern of votes had its true mean as prediction, and also its best chance."""
    labels = pd.Series(corpus.labels[:, 0])
    votes = corpus.census.machine.programs.to_matrix(np.arange(len(labels))).toarray()
    patterns = np.unique(votes, axis=0, return_inverse=True)[1]
    variances = ((labels - labels.groupby(patterns).transform("mean")) ** 2).groupby(patterns).transform("mean")
    factor = labels.var() * (len(labels) / SAMPLE_SIZE - 1)
    neyman_variance = np.sqrt(variances).mean() ** 2 * len(labels) / SAMPLE_SIZE - variances.mean()
    return {"uniform": labels.var() / variances.mean(), "best chances": factor / neyman_variance}


def run_ppi(corpus: Corpus, samples: list[np.ndarray]) -> dict:
    """Run PPI++ on `samples`, with the program that agrees best with people on the whole corpus."""
    from ppi_py import ppi_mean_ci

    programs, labels = corpus.census.machine.programs, corpus.labels
    votes = programs.to_matrix(np.arange(len(labels))).toarray().reshape(len(labels), -1, labels.shape[1])
    best = int(((votes - labels[:, None]) ** 2).sum(axis=(0, 2)).argmin())
    bounds = np.empty((len(samples), labels.shape[1], 2))
    for index, rows in enumerate(samples):
        for label, (truth, predictions) in enumerate(zip(labels.T, votes[:, best].T, strict=True)):
            interval = ppi_mean_ci(truth[rows], predictions[rows], np.delete(predictions, rows), alpha=0.05)
            bounds[index, label] = np.ravel(interval)
    coverage = ((bounds[..., 0] <= labels.mean(axis=0)) & (labels.mean(axis=0) <= bounds[..., 1])).mean(axis=0)
    return {
        "method": f"ppi-python, {programs.names[best]}",
        "worth": compute_worth(corpus, bounds.mean(axis=2)),
        "coverage": coverage.min(),
        "margin": np.diff(bounds).mean() / 2,
    }


def measure_worth(data_directory: Path, draw_count: int, names: Sequence[str]) -> Iterator[dict]:
    """How many labels of people alone one label is worth, by the squared error summed over the labels."""
    for name in filter(WORTH_TARGETS.__contains__, names):
        uniform_target, own_target = WORTH_TARGETS[name]
        corpus = load_corpus(data_directory, name)
        methods = {
            "uniform": (corpus.draw_uniform, uniform_target),
            "own sampling": (corpus.draw_two_waves, own_target),
        }
        if name == "framing":
            informed = replace(corpus, covariates=(corpus.by,))
            methods["uniform, question as covariate"] = informed.draw_uniform, 0
            methods["own sampling, question as covariate"] = informed.draw_two_waves, 0
            for method, worth in compute_worth_limits(corpus).items():
                yield {"set": name, "method": f"limit of the votes, {method}", "worth": worth, "met": True}
        for method, (draw, target) in methods.items():
            frames, samples = [], []
            for estimator in map(draw, range(draw_count)):
                frames.append(estimator.estimate_shares())
                samples.append(estimator.observations.rows)
            estimates, low, high = stack_intervals(frames)
            worth, coverage = (
                compute_worth(corpus, estimates),
                compute_coverage(frames, corpus.census.estimate_shares()),
            )
            row = {"set": name, "method": method, "worth": worth, "coverage": coverage.min()}
            yield row | {"margin": (high - low).mean() / 2, "met": worth >= target and coverage.min() >= MIN_COVERAGE}
            if method == "uniform":
                yield {"set": name, **run_ppi(corpus, samples), "met": True}


def measure_stopping(data_directory: Path, draw_count: int, names: Sequence[str]) -> Iterator[dict]:
    """Waves are drawn until `plan_sample` says to stop."""
    goals = {
        "framing": Goal(0.05),
        "aspects": Goal(0.04),
        "biased": Goal(0.15, "outlet"),
        "rare-label": Goal(0.015),
        "babe": Goal(0.2, "outlet"),
    }
    for name in filter(goals.__contains__, names):
        corpus, goal = load_corpus(data_directory, name), goals[name]
        frames = [corpus.draw_until_stop(goal, seed).estimate_shares(goal.by) for seed in range(draw_count)]
        row = {"set": corpus.name, "margin": goal.margin, "by": goal.by, **summarize_coverage(corpus, goal.by, frames)}
        label_count = np.mean([frame["labelled_count"][0] for frame in frames])
        yield row | {"labels": round(label_count), "met": row["lowest group"] >= MIN_COVERAGE}


def write_large_files(directory: Path) -> dict[str, Path]:
    """Write simulated stories of 20 words, one program's vote on each, and people's labels of a sample."""
    rng, ids = np.random.default_rng(0), pd.Series(np.arange(SPEED_STORY_COUNT)).astype("str")
    words = np.array(["".join(letters) for letters in rng.choice(list("abcdefghiklmnoprstu"), (30_000, 5))])
    weights = 1 / np.arange(3, len(words) + 3)
    phrases = pd.array([" ".join(row) for row in rng.choice(words, (100_000, 10), p=weights / weights.sum())], "str")
    first, second = (pd.Series(phrases.take(rng.integers(len(phrases), size=len(ids)))) for _ in range(2))
    outlets = "outlet " + pd.Series(rng.integers(SPEED_GROUP_COUNT, size=len(ids))).astype("str")
    names, is_yes = pd.array(["no", "yes"], "str"), rng.random(len(ids)) < 0.3
    program_labels = names.take((is_yes ^ (rng.random(len(ids)) < 0.1)) * 1)
    frames = {
        "stories": pd.DataFrame({"id": ids, "text": first + " " + second, "outlet": outlets}),
        "votes": pd.DataFrame({"story": ids, "voter": "bot", "kind": "program", "label": program_labels}),
        "outcomes": pd.DataFrame({"story": ids, "label": names.take(is_yes * 1)}).head(SPEED_SAMPLE_SIZE),
    }
    for kind, frame in frames.items():
        (directory / f"{kind}.csv").write_bytes(b"".join(tables.write([frame])))
    return {kind: directory / f"{kind}.csv" for kind in frames}


def measure_speed(data_directory: Path, draw_count: int, names: Sequence[str]) -> Iterator[dict]:
    """CPU seconds. `ratio` is what `estimate_shares` adds to reading, over reading."""
    with tempfile.TemporaryDirectory() as directory:
        all_paths = write_large_files(Path(directory))
        for name, kinds in {"program and text model": all_paths, "text model": ("stories", "outcomes")}.items():
            paths = {kind: all_paths[kind] for kind in kinds}
            steps = {
                "pandas.read_csv": lambda paths=paths: [pd.read_csv(path) for path in paths.values()],
                "tables.read": lambda paths=paths: [tables.read(kind, paths[kind], Settings()) for kind in paths],
                "estimate_shares": lambda paths=paths: estimate_shares(**paths, by="outlet", random_sample=True),
            }
            seconds = {step: measure_seconds(function) for step, function in steps.items()}
            ratio = seconds["estimate_shares"] / seconds["tables.read"] - 1
            yield {"machine": name, **seconds, "ratio": ratio, "met": ratio <= MAX_TIME_RATIO}


def measure_seconds(function) -> float:
    started_at = time.process_time()
    function()
    return time.process_time() - started_at


TABLES = {"coverage": measure_coverage, "worth": measure_worth, "stopping": measure_stopping, "speed": measure_speed}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", default=",".join(TABLES))
    parser.add_argument("--sets", default=SETS)
    parser.add_argument("--draws", type=int, default=500)
    args = parser.parse_args()
    is_met = True
    for name in args.tables.split(","):
        print(f"\n{name}: {TABLES[name].__doc__}")
        for row in TABLES[name](args.data, args.draws, args.sets.split(",")):
            cells = (
                f"{key} {value:.3f}" if isinstance(value, float) else f"{key} {value}" for key, value in row.items()
            )
            print(*cells, sep=" | ", flush=True)
            is_met &= row["met"]
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
