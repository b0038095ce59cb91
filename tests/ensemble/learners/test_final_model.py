"""`model:final`, which learns the final labels, and the models' ensemble."""

import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble import backtest
from newsjury_ensemble.learners.averaging import fit_weights

SETTINGS = {"features": "bow", "models": "lr", "study": "board"}


@pytest.fixture(scope="module")
def inputs():
    """A language model labels 160 stories with 10% errors. People label 40, in which two of the verbs never occur."""
    rng, verbs = np.random.default_rng(0), np.array(["soared", "collapsed", "doubled", "halved"])
    indexes = np.append(rng.integers(2, size=40), rng.integers(4, size=120))
    ids, is_positive = [f"s{index}" for index in range(160)], indexes % 2 == 0
    texts = [f"Acme sales {verb} in week {week}" for week, verb in enumerate(verbs[indexes])]
    times = pd.date_range("2024-01-01T12:01Z", periods=160, freq="h")

    def make_votes(voter, kind, values):
        return pd.DataFrame({"story": ids, "voter": voter, "kind": kind, "label": np.where(values, "yes", "no")})

    people = [make_votes(name, "person", is_positive)[:40] for name in ("ann", "bob")]
    votes = pd.concat([make_votes("gpt", "llm", is_positive == (rng.random(160) < 0.9)), *people])
    return pd.DataFrame({"id": ids, "text": texts, "published_at": times}), votes


@pytest.fixture(scope="module")
def results(inputs):
    return backtest(*inputs, **SETTINGS)


def test_ensemble_takes_over_from_the_language_model(results):
    table = results.run.models.trained.predict(["Acme sales doubled in May", "Acme sales halved in May"])
    labels = table.groupby("voter", sort=False)["label"].agg(list)
    assert labels.index[0] == "ensemble" and labels["ensemble"] == labels["model:final"] == ["yes", "no"]
    assert labels["model:panel"] != ["yes", "no"]


def test_later_stories_change_no_forecast(inputs, results):
    stories, votes = inputs[0][:100], inputs[1]
    actual = backtest(stories, votes[votes["story"].isin(stories["id"])], **SETTINGS).forecasts
    expected = results.forecasts[results.forecasts["story"].isin(stories["id"])].reset_index(drop=True)
    assert "model:final" in set(actual["voter"])
    pd.testing.assert_frame_equal(actual, expected)


def test_weights_follow_the_record():
    good, poor = np.full(200, 0.9), np.full(200, 0.5)
    late = np.append(np.full(150, np.nan), poor[150:])
    assert fit_weights([good, poor, late, None])[0] > 0.85
    assert fit_weights([None, None]).tolist() == [0.5, 0.5]
