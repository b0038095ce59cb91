"""Pickle every published aggregator with an earlier release, and record how that release continues from each.

PYTHONPATH=RELEASE/ensemble python make.py VERSION.tar.xz
"""

import io
import json
import pickle
import random
import sys
import tarfile

from newsjury_ensemble.aggregators import AGGREGATORS, Panel, Vote

LABELS = ["yes", "no"]
AGGREGATOR_CLASSES = {**AGGREGATORS, "panel": Panel}
OUTCOME_DELAY = 3


def generate_stories(seed, story_count):
    """Yield the votes, model votes, outcome and return of stories with copiers, probabilities and a program."""
    rng = random.Random(seed)
    for _ in range(story_count):
        outcome, other = LABELS if rng.random() < 0.5 else LABELS[::-1]
        accuracies = {"ann": 0.9, "bob": 0.7, "cy": 0.6, "di": 0.8}
        votes = {name: outcome if rng.random() < accuracy else other for name, accuracy in accuracies.items()}
        votes |= {"copier": votes["cy"], "eve": Vote(outcome if rng.random() < 0.9 else other, "expert", seconds=4)}
        bot, model, *probabilities = (0.7 * rng.random() + 0.3 * (outcome == "yes") for _ in range(5))
        votes |= {"bot": Vote(bot, program=True), **dict(zip("xyz", probabilities, strict=True))}
        yield votes, {"svm": model}, outcome, rng.random() / (100 if outcome == "yes" else -100)


def run_stories(aggregator, pending, seed, story_count):
    """Return the probability of `yes` for each story. `pending` holds the arguments of the delayed `learn` calls."""
    probabilities = []
    for votes, models, outcome, return_value in generate_stories(seed, story_count):
        prediction = aggregator.predict(votes, models)
        probabilities.append(prediction.probabilities.get("yes"))
        pending.append((prediction, outcome, return_value))
        if len(pending) > OUTCOME_DELAY:
            aggregator.learn(*pending.pop(0))
    return probabilities


def write_archive(path):
    with tarfile.open(path, "w:xz") as archive:
        for name, aggregator_class in AGGREGATOR_CLASSES.items():
            aggregator, pending = aggregator_class(LABELS), []
            run_stories(aggregator, pending, seed=0, story_count=100)
            files = {f"{name}.pickle": pickle.dumps((aggregator, pending))}
            files[f"{name}.json"] = json.dumps(run_stories(aggregator, pending, seed=1, story_count=50)).encode()
            for file_name, content in files.items():
                member = tarfile.TarInfo(file_name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    write_archive(sys.argv[1])
