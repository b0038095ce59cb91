import pickle
from dataclasses import dataclass

import pytest

from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.settings import Settings
from newsjury_ensemble.simulate import newsroom


@pytest.fixture(scope="session")
def dataset():
    return newsroom(150, days=4, text_skill=0.95)


@pytest.fixture(scope="session")
def labelled_stories(dataset):
    """Simulated stories that carry their labels."""
    labels = dataset.outcomes.set_index("story")["label"]
    return dataset.stories.assign(label=dataset.stories["id"].map(labels))


@pytest.fixture(scope="session")
def make_evidence():
    def build_evidence(stories, votes=None, prices=None, outcomes=None, **settings):
        return read_evidence(stories, votes, prices, outcomes, Settings(**{"features": "bow", **settings}))

    return build_evidence


@pytest.fixture(scope="session")
def serialize_forecasts():
    """Return a function that gives a run's forecasts for `rows` as bytes, for exact comparison."""

    def serialize_run(run, rows=slice(None)):
        return {
            (target, forecast.voter): (forecast.probabilities[rows].tobytes(), forecast.labels[rows].tobytes())
            for target, forecasts in run.forecasts.items()
            for forecast in forecasts
            if forecast.is_answered[rows].any()
        }

    return serialize_run


@dataclass
class PicklingExecutor:
    """Runs in this process, but pickles the function, arguments and results as a remote executor would."""

    worker_count: int

    def map(self, function, shared, items, progress):
        messages = [pickle.loads(pickle.dumps((function, shared, item))) for item in items]
        return [pickle.loads(pickle.dumps(function(shared, item, progress))) for function, shared, item in messages]


@pytest.fixture(scope="session")
def make_executor():
    return PicklingExecutor
