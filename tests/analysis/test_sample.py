"""Samples of simulated stories."""

import io

from newsjury.jobs.services import enqueue_job
from newsjury_annotation.models import Story
from newsjury_ensemble import backtest, tables
from newsjury_ensemble.simulate import newsroom
from newsjury_ensemble.study.bundle import read_bundle
from newsjury_ensemble.text.topics import get_story_topics


def test_sample_is_stratified_by_learned_topics(make_simulated_project):
    stories = newsroom(400, days=6).stories.drop(columns="topics")
    project = make_simulated_project(tables={"stories": stories}, trained=False)
    project.create_client().post(
        project.get_url("sample/"), {"action": "draw", "size": 100, "target": "any", "repeats": "on"}
    )
    topics = get_story_topics(stories.assign(topics=""), 0)
    is_sampled = stories["id"].isin(Story.objects.filter(sampled=True).values_list("key", flat=True))
    assert topics.nunique() > 5
    assert topics[is_sampled].value_counts().sub(topics.value_counts() / 4, fill_value=0).abs().max() < 1


def test_bundle_reproduces_study_on_sample(make_simulated_project, run_queued_jobs):
    project = make_simulated_project(trained=False)
    admin = project.create_client()
    admin.post(project.get_url("sample/"), {"action": "draw", "size": 60, "target": "any", "sample_only": "on"})
    enqueue_job("train", project.project)
    assert run_queued_jobs() == []
    admin.post(project.get_url("report/"), {"action": "bundle"})
    assert run_queued_jobs() == []
    arguments = read_bundle(io.BytesIO(admin.get(project.get_url("bundle.zip")).getvalue()))
    results = backtest(**arguments)
    assert len(results.run.evidence.stories) == 60 < Story.objects.count()
    assert (
        b"".join(tables.write([results.leaderboard])) == admin.get(project.get_url("export/leaderboard.csv")).getvalue()
    )
