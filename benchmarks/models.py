"""Accuracy and speed of the text models, against their targets.

    python benchmarks/models.py DATA [accuracy] [transfer] [learners] [affect] [speed] [online]

DATA holds `sentiment/`, `market/` and `lexicons/`. By default the accuracy and speed tables are printed. Each timed
step runs in a process of its own, on one thread; times are CPU seconds and include imports.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd

from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.learners import vote_models
from newsjury_ensemble.settings import Settings

TARGETS = {
    "PhraseBank 75Agree, two labels": (0.96, 0.975),
    "PhraseBank AllAgree": (0.95, 0.97),
    "PhraseBank 50Agree": (0.825, 0.86),
    "SEntFiN": (0.85, 0.88),
}
MARGIN = 0.04
HORIZONS = "1d,2d,3d,4d,5d,6d"


def read_labelled_stories(data_directory, name):
    if name.startswith("PhraseBank"):
        path = data_directory / f"sentiment/phrasebank/Sentences_{name.split()[1].strip(',')}.txt"
        lines = path.read_text(encoding="latin-1").strip().split("\n")
        stories = pd.DataFrame([line.rsplit("@", 1) for line in lines], columns=["text", "label"])
        stories = stories[stories["label"] != "neutral"] if "two labels" in name else stories
    else:
        stories = pd.read_csv(data_directory / f"sentiment/{name.lower()}/stories.csv.gz")
    return stories.drop_duplicates("text")[["text", "label"]]


def cross_validate(stories, models="svm"):
    evidence = read_evidence(stories, None, None, None, Settings(protocol="cv", models=models))
    run = vote_models(evidence)
    if not run.forecasts["label"]:
        raise SystemExit(" ".join(run.notes))
    return run, evidence.targets["label"].true_labels


def print_table(rows):
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.3f}".format), end="\n\n", flush=True)


def measure_accuracy(data_directory):
    """An abstention counts as wrong."""
    rows = []
    for name, (required, aim) in TARGETS.items():
        run, true_labels = cross_validate(read_labelled_stories(data_directory, name))
        accuracy = np.mean(run.forecasts["label"][0].labels == true_labels)
        rows.append(
            {
                "set": name,
                "rows": len(true_labels),
                "accuracy": accuracy,
                "required": required,
                "aim": aim,
                "met": accuracy >= required,
            }
        )
    print_table(rows)


def measure_transfer(data_directory):
    """Against TF-IDF of words and bigrams with a linear SVM, on the same folds."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.metrics import matthews_corrcoef
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    rows = []
    for name in (*TARGETS, "FinEntity"):
        run, true_labels = cross_validate(read_labelled_stories(data_directory, name))
        baseline = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LinearSVC(random_state=0))
        folds = PredefinedSplit(run.trainer.splitter.folds)
        baseline_mcc = matthews_corrcoef(
            true_labels, cross_val_predict(baseline, run.evidence.stories["text"], true_labels, cv=folds)
        )
        mcc = matthews_corrcoef(true_labels, run.forecasts["label"][0].labels)
        rows.append(
            {
                "set": name,
                "MCC": mcc,
                "TF-IDF": baseline_mcc,
                "gain": mcc - baseline_mcc,
                "met": mcc - baseline_mcc >= MARGIN,
            }
        )
    print_table(rows)


def measure_learners(data_directory):
    """Every learner on PhraseBank 50Agree. The calibration error is the mean gap in ten bins of confidence."""
    run, true_labels = cross_validate(read_labelled_stories(data_directory, "PhraseBank 50Agree"), Settings().models)
    rows = []
    for forecast in run.forecasts["label"]:
        is_correct, confidences = (
            (forecast.labels == true_labels)[forecast.is_answered],
            forecast.probabilities[forecast.is_answered].max(axis=1),
        )
        error = np.abs(np.bincount((confidences * 10).astype(int), confidences - is_correct)).sum() / len(is_correct)
        rows.append({"voter": forecast.voter, "accuracy": is_correct.mean(), "calibration error": error})
    print_table(rows)


def measure_affect(data_directory):
    """The stand-in's correlation with people's ratings in the Glasgow Norms."""
    from newsjury_ensemble.text.families.affect import SCALES, rate_words

    norms = pd.read_csv(data_directory / "lexicons/glasgow.csv.gz", keep_default_na=False)
    norms = norms[norms["word"].str.isalpha()]
    ratings = rate_words(norms["word"].str.lower().tolist(), Settings())
    print_table(
        [
            {"words": len(norms)}
            | {name: np.corrcoef(norms[name], ratings[:, index])[0, 1] for index, name in enumerate(SCALES)}
        ]
    )


def read_market_data(data_directory, name, size):
    directory = data_directory / "market" / name
    return pd.read_csv(directory / "stories.csv.gz", dtype=str, keep_default_na=False)[
        :size
    ], directory / "prices.csv.gz"


def time_spacy_pass(data_directory, size):
    from newsjury_ensemble.text.parser import load_parser
    from newsjury_ensemble.text.preprocessing import get_story_texts

    texts, pipeline = (
        get_story_texts(read_market_data(data_directory, "stocknet", size)[0]),
        load_parser(Settings().parser),
    )
    start = time.process_time()
    for _ in pipeline.pipe(texts):
        pass
    return time.process_time() - start


def time_study(data_directory, size, cache, name="stocknet", protocol="holdout", horizons=HORIZONS):
    from newsjury_ensemble import cache as stores

    # Only the texts' stores move: the downloaded models stay where they are.
    stores.get_default_store_directory = lambda: Path(cache)
    stories, prices = read_market_data(data_directory, name, size)
    settings = Settings(protocol=protocol, horizons=horizons, exchange="XNYS")
    run = vote_models(read_evidence(stories, None, prices, None, settings))
    if any(len(forecasts) != len(settings.models) for forecasts in run.forecasts.values()):
        raise SystemExit(" ".join(run.notes))
    return time.process_time()


def _call_with_peak_memory(step, *arguments):
    return step(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def run_in_subprocess(step, *arguments):
    """Return the result of `step(*arguments)` in a new process, and that process's peak memory in GB."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_call_with_peak_memory, step, *arguments).result()


def measure_speed(data_directory, size=20_000):
    with tempfile.TemporaryDirectory() as small_cache, tempfile.TemporaryDirectory() as cache:
        steps = [
            ("one pass of en_core_web_sm", None, time_spacy_pass, size),
            ("study, cold cache", 2, time_study, size, cache),
            ("study, warm cache", 0.5, time_study, size, cache),
            ("study, 1% more stories", None, time_study, size * 101 // 100, cache),
            ("study, a tenth of the stories, cold", None, time_study, size // 10, small_cache),
        ]
        measurements = []
        for name, _, step, *arguments in steps:
            measurements.append(run_in_subprocess(step, data_directory, *arguments))
            print(f"{name}: {measurements[-1][0]:.1f} s, {measurements[-1][1]:.2f} GB", file=sys.stderr)
    print_table(
        {"step": name, "seconds": seconds, "passes": seconds / measurements[0][0], "at most": max_passes, "GB": memory}
        for (name, max_passes, *_), (seconds, memory) in zip(steps, measurements, strict=True)
    )


def measure_online(data_directory):
    """The default settings on whole sets, cold and then warm."""
    for name, horizons in (("intraday", ""), ("stocknet", "1d")):
        with tempfile.TemporaryDirectory() as cache:
            measurements = {
                state: run_in_subprocess(time_study, data_directory, None, cache, name, "online", horizons)
                for state in ("cold", "warm")
            }
        print_table(
            {"set": name, "cache": state, "seconds": seconds, "GB": size}
            for state, (seconds, size) in measurements.items()
        )


if __name__ == "__main__":
    tables = {
        table.__name__.removeprefix("measure_"): table
        for table in (
            measure_accuracy,
            measure_transfer,
            measure_learners,
            measure_affect,
            measure_speed,
            measure_online,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*", metavar="table", help=", ".join(tables))
    args = parser.parse_args()
    if unknown := set(args.tables) - set(tables):
        parser.error(f"no such table: {', '.join(unknown)}")
    for table in args.tables or ("accuracy", "speed"):
        tables[table](args.data)
