from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from newsjury_ensemble import Settings
from newsjury_ensemble.durations import get_decision_time
from newsjury_ensemble.targets import RETURN_LABELS, TargetKind, TargetSpec, sort_targets

SETTINGS = Settings(labels="down,flat,up", positive="up")
EARLY, LATE = datetime(2024, 3, 1, 10, tzinfo=UTC), datetime(2024, 3, 1, 11, tzinfo=UTC)


@pytest.mark.parametrize("name", ["label", "relevance"])
def test_question_target_has_project_labels(name):
    spec = TargetSpec.from_name(name, SETTINGS)
    assert (spec.kind, spec.horizon) == (TargetKind.QUESTION, None)
    assert (spec.labels, spec.positive_label) == (SETTINGS.labels, "up")


def test_return_target_has_return_labels_and_horizon():
    spec = TargetSpec.from_name("2d", SETTINGS)
    assert (spec.kind, spec.horizon.session_count) == (TargetKind.RETURN, 2)
    assert (spec.labels, spec.positive_label) == (RETURN_LABELS, "positive")


def test_questions_sort_before_returns_by_duration():
    assert sort_targets(["1d", "relevance", "5m", "1h", "label", "5m"]) == ["label", "relevance", "5m", "1h", "1d"]


@pytest.mark.parametrize(
    ("published_at", "received_at", "start"),
    [(EARLY, None, EARLY), (EARLY, LATE, LATE), (LATE, EARLY, LATE), (None, LATE, LATE), (None, None, None)],
)
def test_decision_time_is_equal_for_scalars_and_series(published_at, received_at, start):
    delay = timedelta(minutes=15)
    expected = start and start + delay
    assert get_decision_time(published_at, delay, received_at) == expected
    published, received, decided = (
        pd.Series([value], dtype="datetime64[us, UTC]") for value in (published_at, received_at, expected)
    )
    pd.testing.assert_series_equal(get_decision_time(published, delay, received), decided)
