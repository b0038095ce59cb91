"""The alternative annotator test on a project's current votes."""

from newsjury.forecasting.selectors.replay_votes import load_model_forecasts
from newsjury_annotation.models import Project, Story
from newsjury_annotation.selectors.evidence import load_evidence
from newsjury_ensemble.durations import LABEL_TARGET
from newsjury_ensemble.scoring.alt_test import AltTestResult, run_alt_test


def get_alt_test_results(project: Project, epsilon: float | None = None) -> list[AltTestResult]:
    """Return the test with `epsilon` of each program of `project`, and of its text models' out-of-sample votes."""
    stories = Story.objects.for_project(project).included()
    if not stories.exclude(decision_at__isnull=False, closed_story=None).exists():
        return []
    evidence = load_evidence(project)
    target = evidence.targets.get(LABEL_TARGET)
    return run_alt_test(evidence, load_model_forecasts(project, evidence, target) if target else (), epsilon)
