from django.core import checks

from newsjury.jobs import registry


def test_every_registered_queue_and_function_exists():
    assert checks.run_checks(tags=["jobs"]) == []


def test_check_reports_unknown_queue_and_function(monkeypatch):
    monkeypatch.setattr(registry, "JOB_KINDS", {"broken": registry.JobKind("Broken", "slow", "jobs.services.missing")})
    monkeypatch.setattr(registry, "PERIODIC_TASKS", ["missing.function"])
    assert [error.id for error in checks.run_checks(tags=["jobs"])] == ["jobs.E001", "jobs.E002", "jobs.E002"]
