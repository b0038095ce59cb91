import io

import numpy as np
import pandas as pd
import pytest

from newsjury_ensemble.learners import vote_models
from newsjury_ensemble.learners.fit_cache import FitCache
from newsjury_ensemble.learners.training import Trainer

SETTINGS = {"horizons": "5m", "models": "svm,nb", "features": "bow+lengths+columns+categories+returns"}


@pytest.fixture(scope="module")
def tables(dataset):
    return dataset.tables | {"stories": dataset.stories.assign(x_size=np.arange(len(dataset.stories)) % 7)}


@pytest.fixture(scope="module")
def fit_cache(tables, make_evidence):
    """The fit cache of a run on the first 120 stories, saved and loaded."""
    stories = tables["stories"][:120]
    subsets = {kind: tables[kind][tables[kind]["story"].isin(stories["id"])] for kind in ("votes", "outcomes")}
    run = vote_models(make_evidence(**tables | subsets | {"stories": stories}, **SETTINGS))
    run.trainer.fit_cache.save(file := io.BytesIO())
    return FitCache.load(io.BytesIO(file.getvalue()))


@pytest.fixture
def fitted_positions(monkeypatch):
    """The positions of the fits that were computed rather than read from the cache."""
    positions, fit = [], Trainer.fit
    monkeypatch.setattr(
        Trainer, "fit", lambda self, fits, *args: positions.append(fits[0].position) or fit(self, fits, *args)
    )
    return positions


@pytest.mark.parametrize("worker_count", [1, 3])
def test_appended_stories_reuse_earlier_fits(
    tables, fit_cache, make_evidence, serialize_forecasts, fitted_positions, make_executor, worker_count
):
    evidence = make_evidence(**tables, **SETTINGS)
    run = vote_models(evidence, memory=fit_cache, workers=make_executor(worker_count))
    assert min(fitted_positions) > 80
    uncached_run = vote_models(evidence)
    assert min(fitted_positions) < 40
    assert serialize_forecasts(run) == serialize_forecasts(uncached_run)
    pd.testing.assert_frame_equal(run.refits, uncached_run.refits)
    pd.testing.assert_frame_equal(run.strongest("label", "model:svm"), uncached_run.strongest("label", "model:svm"))
    assert run.trainer.fit_cache.results.keys() == uncached_run.trainer.fit_cache.results.keys()


def flip_labels(labels):
    return labels.map({"positive": "non-positive", "non-positive": "positive"})


def modify_rows(table, rows, column, change):
    return table.assign(**{column: table[column].mask(rows, change(table[column]))})


@pytest.mark.parametrize("seed", range(8))
def test_changed_past_data_invalidates_cached_fits(tables, fit_cache, make_evidence, serialize_forecasts, seed):
    stories, votes, prices, outcomes = (tables[kind] for kind in ("stories", "votes", "prices", "outcomes"))
    row = np.random.default_rng(seed).integers(45, 80)
    story = stories["id"][row]
    is_story, is_outcome, is_vote = stories["id"] == story, outcomes["story"] == story, votes["story"] == story
    change = [
        {"stories": modify_rows(stories, is_story, "text", lambda text: text + " Profits collapsed.")},
        {"stories": modify_rows(stories, is_story, "x_size", lambda size: size + 3)},
        {"stories": modify_rows(stories, is_story, "topics", lambda _: "weather")},
        {"stories": stories[~is_story], "votes": votes[~is_vote], "outcomes": outcomes[~is_outcome]},
        {"outcomes": modify_rows(outcomes, is_outcome, "label", flip_labels)},
        {"votes": modify_rows(votes, is_vote, "label", flip_labels)},
        {"prices": modify_rows(prices, prices.index % 11 == 0, "close", lambda close: close * 1.01)},
        {"balance": "weights"},
    ][seed]
    evidence = make_evidence(**tables | SETTINGS | change)
    expected = serialize_forecasts(vote_models(evidence))
    assert expected != serialize_forecasts(vote_models(make_evidence(**tables, **SETTINGS), memory=fit_cache))
    assert serialize_forecasts(vote_models(evidence, memory=fit_cache)) == expected
