"""A stand-in provider, and a project on which people have voted."""

import pandas as pd
import pytest
from tests.fixtures.llm_servers import StandInServer

API_KEY = "sk-made-up-5f3a9c1d77e2"
PRICES = {"input_price": 2.0, "output_price": 8.0}


@pytest.fixture
def server(monkeypatch):
    """Return a stand-in server, which is the only provider, `local`."""
    monkeypatch.setattr("newsjury.jobs.services.notify_worker", lambda job: True)
    with StandInServer(API_KEY) as stand_in:
        monkeypatch.setenv("NEWSJURY_LLM_PROVIDERS", "local=" + stand_in.openai_url.replace("//", f"//{API_KEY}@"))
        yield stand_in


@pytest.fixture
def make_news(make_project, server):
    """Return a factory of projects whose stories name a label. A person votes on 24, and disagrees on every fourth."""

    def create_project(story_count=30, **settings):
        news = make_project(labels="rise,fall", positive="rise", **settings)
        labels = [("rise", "fall")[index % 2] for index in range(story_count)]
        stories = pd.DataFrame({"id": [f"s{index}" for index in range(story_count)]})
        stories["text"] = [f"Shares {label} in quarter {index}" for index, label in enumerate(labels)]
        stories["published_at"] = pd.date_range("2025-01-01 12:00", periods=story_count, tz="UTC")
        news.import_table("stories", stories)
        voted_labels = ["fall" if index % 4 == 0 else label for index, label in enumerate(labels)]
        news.import_table("votes", pd.DataFrame({"story": stories["id"], "voter": "ann", "label": voted_labels})[:24])
        return news

    return create_project


@pytest.fixture
def add_voter(server):
    """Return a function that saves the priced model voter `tiny` in a project, and returns the version."""
    from newsjury.llm.services.versions import save_voter

    return lambda news, **values: save_voter(news.project, **{"model": "maker/tiny", **PRICES, **values})[0]


@pytest.fixture
def run_version():
    """Return a function that runs a version's job of an `action` in this process, and returns the finished job."""
    from newsjury.jobs.services import run_job
    from newsjury.llm.selectors.versions import get_versions
    from newsjury.llm.services.jobs import start_job

    def run_action(version, action="run", budget=None):
        version.project.refresh_from_db()
        job, _ = start_job(get_versions(version.project).get(pk=version.pk), f"llm-{action}", budget)
        run_job(job.pk)
        job.refresh_from_db()
        version.refresh_from_db()
        return job

    return run_action
