import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble import Settings
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.run import Run


@pytest.fixture(scope="session")
def make_run():
    """Return a factory of runs with people's votes only, and no models or ensembles."""

    def build_run(stories=None, votes=None, prices=None, outcomes=None, **settings):
        evidence = read_evidence(stories, votes, prices, outcomes, Settings(**settings))
        return Run(evidence, {}, pd.DataFrame(columns=["target", "ensemble", "expert", "position", "weight"]), [])

    return build_run


@pytest.fixture(scope="session")
def make_labelled_run(make_run):
    """Return a factory of runs from true label indexes and each voter's label indexes; -1 is no vote."""

    def build_run(true_labels, voter_labels, texts="-", **settings):
        names = np.array(["positive", "non-positive", "other"][: max(max(true_labels) + 1, 2)])
        stories = pd.DataFrame(
            {"id": np.arange(len(true_labels)).astype(str), "text": texts, "label": names[true_labels]}
        )
        votes = [
            (str(story), voter, names[vote])
            for voter, labels in voter_labels.items()
            for story, vote in enumerate(labels)
            if vote >= 0
        ]
        return make_run(
            stories, pd.DataFrame(votes, columns=["story", "voter", "label"]), labels=tuple(names), **settings
        )

    return build_run
