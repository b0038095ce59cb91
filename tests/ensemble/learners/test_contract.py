"""Invariants of every learner on every feature family."""

from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest

from newsjury_ensemble.evidence.target import NO_LABEL
from newsjury_ensemble.learners import vote_models
from newsjury_ensemble.learners.trained import TrainedModels
from newsjury_ensemble.settings.models import FAMILIES, LEARNERS

DOWNLOAD_FAMILIES = {"pos", "affect", "frames", "entities", "pairs", "direction", "patterns", "embeddings", "default"}
UNCHANGED_ROW_COUNT = 65


@pytest.mark.parametrize(
    "family",
    [pytest.param(name, marks=[pytest.mark.download] * (name in DOWNLOAD_FAMILIES)) for name in (*FAMILIES, "default")],
)
def test_predictions_ignore_other_test_rows_and_survive_saving(
    family, dataset, labelled_stories, make_evidence, serialize_forecasts
):
    stories = labelled_stories[:80].assign(x_size=np.arange(80.0) % 7)
    stories["text"] += [f" Sales were {index % 5} mn against 2 mn." for index in range(80)]
    settings = {"features": family, "keywords": "profit,deal", "dimensions": 4, "protocol": "holdout", "horizons": "5m"}
    evidence = make_evidence(stories, prices=dataset.prices, train_share=0.75, **settings)
    run = vote_models(evidence, targets=["label"])
    assert [forecast.voter for forecast in run.forecasts["label"]] == [f"model:{name}" for name in LEARNERS]
    assert (run.refits["features"] > 0).all()
    for forecast in run.forecasts["label"]:
        assert not forecast.is_answered[:60].any()
        assert forecast.probabilities[60:].sum(axis=1) == pytest.approx(1)

    modified_stories = evidence.stories.copy()
    modified_stories.loc[UNCHANGED_ROW_COUNT:, ["headline", "text", "symbol"]] = [
        "Zebra profit",
        "Quagga deal of 9 mn from 1 mn",
        "NEW",
    ]
    modified_stories.loc[UNCHANGED_ROW_COUNT:, "x_size"] = 1e9
    label = evidence.targets["label"]
    masked_target = replace(label, training_labels=np.where(evidence.is_scored, NO_LABEL, label.training_labels))
    modified_run = vote_models(replace(evidence, stories=modified_stories, targets={"label": masked_target}))
    assert serialize_forecasts(modified_run, slice(UNCHANGED_ROW_COUNT)) == serialize_forecasts(
        run, slice(UNCHANGED_ROW_COUNT)
    )

    run.trained.save(file := BytesIO())
    loaded = TrainedModels.load(BytesIO(file.getvalue()))
    new_stories = evidence.stories[-6:]
    batch_predictions = run.trained.predict(new_stories, evidence.prices)
    single_predictions = loaded.predict(new_stories[-1:], evidence.prices)
    assert len(single_predictions) == len(LEARNERS) + 1
    assert single_predictions.equals(
        batch_predictions[batch_predictions["story"] == new_stories["id"].iloc[-1]].reset_index(drop=True)
    )
    assert (run.strongest("label", "model:svm")["feature"] != "").all()
