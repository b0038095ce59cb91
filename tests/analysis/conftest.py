import pytest

from newsjury_ensemble.simulate import newsroom


@pytest.fixture
def make_simulated_project(make_project):
    """Return a factory of projects with simulated data, trained by default."""

    def create_project(story_count=120, slug="news", tables=None, trained=True, **settings):
        project = make_project(slug, **{"horizons": "5m", "models": "none", **settings})
        project.tables = tables or newsroom(story_count, days=6).tables
        for kind, table in project.tables.items():
            project.import_table(kind, table)
        if trained:
            project.run_training()
        return project

    return create_project


@pytest.fixture
def run_queued_jobs():
    """Return a function that runs the unfinished jobs, and returns the errors of those that did not succeed."""
    from newsjury.jobs.models import Job
    from newsjury.jobs.services import run_job

    def run_jobs():
        for pk in Job.objects.filter(finished_at=None).order_by("id").values_list("pk", flat=True):
            run_job(pk)
        return list(Job.objects.exclude(state="done").values_list("error", flat=True))

    return run_jobs
