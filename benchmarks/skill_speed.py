"""CPU time of the leaderboard and the report on a large simulated run, beside scikit-learn and scipy.

python benchmarks/skill_speed.py [--stories 100000] [--voters 1000]
"""

import argparse
import json
import resource
import sys
import time

import numpy as np
import pandas as pd
from scipy.stats import bootstrap
from sklearn import metrics

from newsjury_ensemble import Settings, report, study
from newsjury_ensemble.durations import SERIES_HORIZONS
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.predictions import Forecast, argmax_rows
from newsjury_ensemble.run import Run
from newsjury_ensemble.scoring.blocks import RESAMPLE_COUNT
from newsjury_ensemble.scoring.metrics import compute_metrics
from newsjury_ensemble.scoring.predictions import collect_predictions
from newsjury_ensemble.scoring.ranking import build_leaderboard
from newsjury_ensemble.simulate.headlines import generate_stories

MIN_SPEEDUP = 2
VOTES_PER_STORY = 10
COMPUTED_VOTERS = {"jury": "ensemble", "ew": "ensemble", "majority": "group"} | {
    f"model:{index}": "model" for index in range(12)
}


def simulate_run(story_count, voter_count):
    """Random votes and forecasts on six horizons: only the analysis is timed."""
    rng, ids = np.random.default_rng(0), np.arange(story_count).astype(str)
    stories = generate_stories(rng, rng.integers(4, size=story_count), rng.integers(2, size=story_count))
    stories = stories.assign(
        id=ids, published_at=pd.date_range("2023-01-01", "2025-01-01", story_count, tz="UTC").floor("s")
    )
    voter = (rng.integers(voter_count, size=(story_count, 1)) + np.arange(VOTES_PER_STORY)).ravel() % voter_count
    predicted_labels = rng.choice(["positive", "non-positive"], len(voter))
    votes = pd.DataFrame({"story": ids.repeat(VOTES_PER_STORY), "voter": voter.astype(str), "label": predicted_labels})
    returns = rng.normal(0, 0.01, story_count * 6)
    outcomes = pd.DataFrame(
        {"story": ids.repeat(6), "target": SERIES_HORIZONS["intraday"] * story_count, "return": returns}
    )
    outcomes["label"] = np.where(returns > 0, "positive", "non-positive")
    evidence = read_evidence(stories, votes, None, outcomes, Settings())
    forecasts = {name: [] for name in evidence.targets}
    for target_forecasts in forecasts.values():
        for name, kind in COMPUTED_VOTERS.items():
            probabilities = rng.dirichlet([2, 2], story_count)
            target_forecasts.append(
                Forecast(name, kind, probabilities, argmax_rows(probabilities, 0), np.zeros(story_count, dtype=int))
            )
    return Run(evidence, forecasts, pd.DataFrame(columns=["target", "ensemble", "expert", "position", "weight"]), [])


def time_call(name, function):
    start = time.process_time()
    result = function()
    print(f"{name:58} {(seconds := time.process_time() - start):8.3f} s", flush=True)
    return result, seconds


def score_with_scikit_learn(predictions):
    for start, end in zip(predictions.offsets, predictions.offsets[1:], strict=False):
        true_labels, predicted_labels, score = (
            predictions.true_labels[start:end] == 0,
            predictions.predicted_labels[start:end] == 0,
            predictions.probabilities[start:end, 0],
        )
        metrics.matthews_corrcoef(true_labels, predicted_labels)
        metrics.precision_recall_fscore_support(true_labels, predicted_labels, average="binary")
        metrics.accuracy_score(true_labels, predicted_labels)
        for metric in (metrics.roc_auc_score, metrics.brier_score_loss, metrics.log_loss):
            metric(true_labels, score)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stories", type=int, default=100_000)
    parser.add_argument("--voters", type=int, default=1000)
    options = parser.parse_args()
    run = simulate_run(options.stories, options.voters)
    _, own_seconds = time_call("Metrics of one target", lambda: compute_metrics(collect_predictions(run, "1h")))
    predictions = collect_predictions(run, "1h")
    _, peer_seconds = time_call("The same with scikit-learn", lambda: score_with_scikit_learn(predictions))
    leaderboard, _ = time_call("Leaderboard of six targets, with intervals and tests", lambda: build_leaderboard(run))
    person = predictions.select_names("0")
    time_call(
        "One person's interval with scipy's bootstrap",
        lambda: bootstrap(
            (person.true_labels, person.predicted_labels),
            metrics.matthews_corrcoef,
            paired=True,
            n_resamples=RESAMPLE_COUNT,
            method="percentile",
        ),
    )
    pages, _ = time_call("Every page", lambda: study.pages(run, leaderboard))
    html, _ = time_call("The report, from the pages", lambda: report.render(run, leaderboard, pages=pages))
    stored = json.dumps(pages[1]["sections"])
    time_call("A stored leaderboard page as HTML", lambda: report.fragment(json.loads(stored)))
    standing = study.Standing.of(run, leaderboard, "1h")
    for name in ("0", "jury"):
        record, scores = standing.record(name), standing.rows[standing.rows["voter"] == name]
        inputs = (record, scores, standing.weights, lambda ids: {}, "positive", 10)
        time_call(
            f"The page of a voter with {len(record):,} answers", lambda inputs=inputs: study.voter_sections(*inputs)
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        f"Report {len(html) / 1e6:.1f} MB; peak memory {peak:.1f} GB"
        f"; metrics {peer_seconds / own_seconds:.0f} times scikit-learn's speed"
    )
    return peer_seconds / own_seconds < MIN_SPEEDUP


if __name__ == "__main__":
    sys.exit(main())
