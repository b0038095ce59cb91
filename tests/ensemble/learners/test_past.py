import io

import numpy as np
import pytest

from newsjury_ensemble.exceptions import InputError
from newsjury_ensemble.learners import vote_models
from newsjury_ensemble.learners.past import PastFits


def save_and_load_fits(run):
    PastFits.of(run).save(file := io.BytesIO())
    return PastFits.load(io.BytesIO(file.getvalue()))


def assert_explanations_match_votes(run, past, target, row):
    past_votes = past.explain(run.evidence.stories["id"][row], target)
    forecasts = {forecast.voter: forecast for forecast in run.forecasts[target] if forecast.is_answered[row]}
    assert past_votes.keys() == forecasts.keys()
    for voter, forecast in forecasts.items():
        label, explanation = forecast.labels[row], past_votes[voter].explanation
        assert explanation.label == run.evidence.targets[target].labels[label], voter
        assert explanation.probability == pytest.approx(forecast.probabilities[row, label], abs=1e-6), voter
    return past_votes


@pytest.mark.parametrize(
    "settings",
    [
        {"features": "bow+chars+lengths+categories+returns"},
        {"protocol": "holdout", "models": "svm,nb", "grid_search": True, "threshold": "mcc", "balance": "oversample"},
    ],
)
def test_past_vote_is_reproduced_exactly(settings, dataset, make_evidence):
    run = vote_models(make_evidence(**dataset.tables, horizons="5m", **settings))
    past = save_and_load_fits(run)
    for target in ("label", "5m"):
        for row in np.random.default_rng(0).integers([0, 110], [110, 150]):
            assert all(
                vote.training_story_count <= row
                for vote in assert_explanations_match_votes(run, past, target, row).values()
            )
        assert "model:panel" in assert_explanations_match_votes(run, past, target, 149)
    assert past.explain(run.evidence.stories["id"][0], "label") == {}


@pytest.mark.parametrize("protocol", ["cv", "textbook"])
def test_fold_vote_is_reproduced_exactly(protocol, labelled_stories, make_evidence):
    run = vote_models(make_evidence(labelled_stories, protocol=protocol, models="lr,cart"))
    for row in np.flatnonzero(run.forecasts["label"][0].is_answered)[[0, -1]]:
        assert len(assert_explanations_match_votes(run, save_and_load_fits(run), "label", row)) == 2


def test_past_fits_omit_voter_names_and_reject_unknown_ids(dataset, make_evidence):
    past = PastFits.of(vote_models(make_evidence(**dataset.tables, horizons="5m", models="lr", protocol="holdout")))
    assert past.evidence.votes.voters == ()
    with pytest.raises(InputError, match="no story nothing"):
        past.explain("nothing", "label")
    with pytest.raises(InputError, match="no target 9d"):
        past.explain(past.evidence.stories["id"][0], "9d")
