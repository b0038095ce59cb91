"""Every name in `docs/library.md`, called by its documented path and keywords on simulated data."""

import io
import json
import re
from pathlib import Path

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from newsjury_ensemble import (
    InputError,
    Settings,
    aggregators,
    backtest,
    estimate_shares,
    final_labels,
    learners,
    report,
    study,
    tables,
)
from newsjury_ensemble.aggregators import BestCrowd, DawidSkene, ExponentialWeights, Jury, Majority, Panel, Vote, replay
from newsjury_ensemble.evidence.reading import read_evidence
from newsjury_ensemble.learners.past import PastFits
from newsjury_ensemble.learners.persistence import StaleModels
from newsjury_ensemble.learners.trained import TrainedModels
from newsjury_ensemble.routing import Router, Savings
from newsjury_ensemble.routing.planner import plan
from newsjury_ensemble.scoring.compare import compare
from newsjury_ensemble.scoring.power import stories_needed
from newsjury_ensemble.scoring.seal import unseal
from newsjury_ensemble.simulate import newsroom
from newsjury_ensemble.study.bundle import read_bundle, write_bundle
from newsjury_ensemble.text.features import text_pipeline

MANUAL = (Path(__file__).parents[2] / "docs" / "library.md").read_text()
SETTINGS = {"horizons": "1h", "features": "bow", "models": "svm", "panel": False, "study": "board"}
VOTES, MODELS = {"ann": "yes", "bob": "no", "cy": "yes", "market": 0.7}, {"svm": 0.6}


@pytest.fixture(scope="module")
def dataset():
    return newsroom(200, days=30)


@pytest.fixture(scope="module")
def results(dataset):
    return backtest(dataset.stories, dataset.votes, dataset.prices, dataset.outcomes, **SETTINGS)


def test_every_documented_name_is_used_in_this_module():
    spans = re.findall(r"(?s)```python(.*?)```|`([^`]+)`", MANUAL)
    code = re.sub(r'"[^"]*"|#.*', "", "\n".join(block or span for block, span in spans))
    documented_names = set(re.findall(r"[A-Za-z_]\w+", code))
    example_variables = {"room", "again", "print", "file", "path", "format"}
    assert documented_names - example_variables - set(re.findall(r"\w+", Path(__file__).read_text())) == set()


def test_backtest_results(results, tmp_path):
    for name in ("leaderboard", "labels", "outcomes", "unresolved", "forecasts", "weights"):
        assert isinstance(getattr(results, name), pd.DataFrame)
    assert isinstance(results.notes, list)
    assert "jury" in results.report()
    results.save(tmp_path)
    assert len(pd.read_csv(tmp_path / "leaderboard.csv")) == len(results.leaderboard)
    with pytest.raises(InputError):
        backtest(votes=pd.DataFrame({"story": ["1"]}))


def test_signal_page_and_table(results):
    assert study.signal_page(results.run, results.leaderboard, "1h", "jury")[0]["answer"].startswith("jury ")
    assert results.signals["jury"].index.names == ["date", "asset"]


def test_seal_and_bundle(dataset, tmp_path):
    files = {"votes": dataset.votes, "stories": dataset.stories, "prices": dataset.prices}
    seal_from = str(dataset.stories["published_at"].iloc[10].date())
    settings = Settings(**SETTINGS | {"models": "none"}, seal_from=seal_from, primary_target="1h", primary_voter="jury")
    sealed_count = len(backtest(**files, **settings.model_dump()).outcomes)
    settings = unseal(settings, by="ada")
    assert "ada" in str(settings.unsealings)
    results = backtest(**files, **settings.model_dump())
    assert len(results.outcomes) > sealed_count
    write_bundle(tmp_path / "study.zip", files, settings, results.leaderboard)
    pd.testing.assert_frame_equal(backtest(**read_bundle(tmp_path / "study.zip")).leaderboard, results.leaderboard)


@pytest.mark.parametrize("aggregator_class", [Majority, BestCrowd, DawidSkene, ExponentialWeights, Jury, Panel])
def test_aggregator_interface(aggregator_class):
    aggregators.warm_up()
    aggregator = aggregator_class(["yes", "no"])
    votes = VOTES | {"bot": Vote(opinion={"yes": 0.8, "no": 0.2}, group="bots", program=True, seconds=1)}
    for outcome in ["yes", "no"] * 30:
        answer = aggregator.predict(votes={"ann": outcome, "bob": "no", "cy": outcome, "di": "yes"}, models=MODELS)
        aggregator.learn(answer=answer, outcome=outcome, change=0.01 if outcome == "yes" else -0.01)
    answer = aggregator.preview(votes=votes, models=MODELS)
    assert answer.label == "yes"
    assert sum(answer.probabilities.values()) == pytest.approx(1)
    contributions = aggregator.explain(votes=votes, models=MODELS)
    assert contributions
    assert all(hasattr(contributions[0], name) for name in ("label", "effect", "weight"))


def test_panel_entries_weights_and_blocs():
    panel = Panel(["yes", "no"])
    entries = {entry.voter: entry for entry in panel.entries(answer=panel.predict(VOTES, MODELS))}
    assert {"majority", "dawid-skene", "jury"} <= set(entries)
    assert (entries["jury"].label, entries["jury"].unsure) == ("yes", False)
    assert "ew" in panel.weights()
    assert Jury(["yes", "no"]).blocs() == []


def test_saved_aggregator_gives_the_same_forecast(tmp_path):
    jury = Jury(["yes", "no"])
    jury.learn(jury.predict(VOTES), "no")
    aggregators.save(value=jury, file=tmp_path / "jury")
    assert aggregators.load(file=tmp_path / "jury").preview(VOTES).probabilities == jury.preview(VOTES).probabilities


def test_replay_functions(results):
    evidence, models = results.run.evidence, results.run.models.forecasts["label"]
    target, story = evidence.targets["label"], evidence.stories["id"][150]
    combined = aggregators.combine(evidence=evidence, target=target, models=models, gains=True)
    assert isinstance(combined.panel, Panel) and combined.pending and len(combined.weights)
    assert len(aggregators.contributions(evidence=evidence, target=target, forecasts=models)) == len(combined.gains)
    assert set(aggregators.combine_targets(evidence, results.run.models.forecasts)) == {"label", "1h"}
    assert aggregators.explain(evidence=evidence, target=target, models=models, story=story)
    assert isinstance(replay.rehear(evidence, target, models, story)[0], Panel)
    table = pd.DataFrame({"story": "s", "voter": ["ann", "bob", "cy"], "label": ["yes", "yes", "no"]})
    assert aggregators.consensus(table).loc["s"].idxmax() == "yes"


def test_table_functions(dataset):
    content, settings = b"".join(tables.write(frames=[dataset.stories], format="csv")), Settings()
    assert "published_at" in tables.preview(kind="stories", source=io.BytesIO(content), settings=settings).fields
    result = tables.read_all("stories", io.BytesIO(content), settings)
    assert result.tables["stories"]["line"].tolist() == list(range(2, 202))
    assert isinstance(result.notes, list) and len(result.rejected) == 0
    assert len(tables.prepare_stories(stories=result.tables["stories"], companies=None)) == 200


def test_evidence_labels_and_routing(dataset, results):
    evidence = read_evidence(
        stories=dataset.stories,
        votes=dataset.votes,
        prices=None,
        outcomes=dataset.outcomes,
        settings=Settings(route=True),
    )
    assert len(final_labels.build_labels(evidence)) == 200
    labels = final_labels.build_labels(results.run.evidence, results.run.models.final_votes)
    pd.testing.assert_frame_equal(labels, results.labels)
    request = Router().request(story="s", confidence=0.5, cast={}, quotas={"crowd": 9})
    assert request.votes["crowd"] > 0 and request.priority == 0.5
    assert isinstance(aggregators.combine(evidence, evidence.targets["label"], []).savings, Savings)
    mixes = plan(evidence, evidence.targets["label"], {"crowd": 0.05, "expert": 2})
    assert mixes["efficient"].any() and (mixes["error"] >= 0).all()


def test_model_functions(dataset, results, tmp_path):
    run, texts = results.run, dataset.stories["headline"].tolist()
    assert len(run.models.refits) and len(run.models.strongest("label", "model:svm"))
    run.models.trained.save(tmp_path / "models")
    models = TrainedModels.load(tmp_path / "models")
    assert set(models.predict(texts[:2])["voter"]) == {"ensemble", "model:svm"}
    assert models.known_until >= dataset.stories["published_at"].max()
    assert len(models.explain(texts[0], target="label", voter="model:svm").words)
    assert len(models.explain_each(texts[0], target="label")) == 1
    (tmp_path / "models").write_bytes(b"damaged")
    with pytest.raises(StaleModels):
        TrainedModels.load(tmp_path / "models")
    story_id = run.evidence.stories["id"][199]
    assert len(PastFits.of(run.models).explain(story_id, target="label")) == 1
    partial_run = learners.vote_models(run.evidence, targets=["label"], voters=["model:svm"], workers=1)
    assert (partial_run.forecasts["label"][0].labels == run.models.forecasts["label"][0].labels).all()
    pipeline = make_pipeline(text_pipeline(settings=Settings(features="bow")), LogisticRegression())
    assert pipeline.fit(texts, dataset.outcomes["label"]).score(texts, dataset.outcomes["label"]) > 0.6


def test_estimate_shares(dataset):
    shares = estimate_shares(dataset.stories, None, dataset.outcomes.iloc[::2], by="symbol", random_sample=True)
    assert set(shares["group"]) == {"all", *dataset.stories["symbol"]}


def test_scoring_study_and_report_functions(results):
    run, board = results.run, results.leaderboard
    standing = study.Standing.of(run, board, "1h")
    assert compare(standing.answers, standing.blocks, "jury", "majority").shared > 100
    assert stories_needed(0.1) > stories_needed(0.2)
    pages = json.loads(json.dumps(study.pages(run, board, traits=None)))
    assert "jury" in report.render(run, board, pages=pages)
    sections = study.voter_page(standing, "jury")
    record, scores = standing.record("jury"), standing.rows[standing.rows["voter"] == "jury"]
    assert study.voter_sections(record, scores, standing.weights, lambda _: {}, "positive", 10)
    rows = dict.fromkeys(("outcomes", "prices", "votes", "forecasts"), ())
    assert study.story_sections(run.evidence.stories.iloc[0], rows, str)
    assert "<section" in report.fragment(sections, links=None)
    assert "Plotly" in report.plotly_script().read_text() and len(list(report.ASSETS.iterdir())) == 2
