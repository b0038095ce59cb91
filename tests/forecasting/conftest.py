import pandas as pd
import pytest


@pytest.fixture
def project(make_project):
    """Return a project with 60 stories, one a day from 1 January 2024, whose verb determines their label."""
    project = make_project(labels="positive,negative", models="lr,nb")
    verbs = [("soared", "positive"), ("collapsed", "negative"), ("soared", "positive")]
    rows = [
        {
            "id": f"s{index}",
            "text": f"{('Acme', 'Borea', 'Corda', 'Dynex')[index % 4]} sales {verbs[index % 3][0]} in week {index}",
            "published_at": pd.Timestamp("2024-01-01 12:00Z") + pd.Timedelta(days=index),
            "label": verbs[index % 3][1],
        }
        for index in range(60)
    ]
    project.import_table("stories", pd.DataFrame(rows))
    return project


@pytest.fixture
def get_page_after_jobs():
    """Return a function that requests a page, runs the jobs that it enqueues, and requests it again."""

    def open_page(client, url):
        from newsjury.jobs.models import Job
        from newsjury.jobs.services import run_job

        client.get(url)
        for job in Job.objects.filter(state="queued", kind__in=["model-reasons", "try-text"]):
            run_job(job.pk)
        return client.get(url)

    return open_page


@pytest.fixture
def simulate_upgrade(monkeypatch):
    from newsjury_ensemble.learners import persistence

    def change_versions():
        upgraded = persistence.get_versions() | {"scikit-learn": "99"}
        monkeypatch.setattr(persistence, "get_versions", lambda: upgraded)

    return change_versions
