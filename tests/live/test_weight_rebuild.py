"""A corrected outcome reaches the weights, but no story that was decided before it."""

import pytest

from newsjury.jobs.models import Job
from newsjury.live import state

TRUE_LABELS = {"1": "positive", "2": "non-positive", "3": "positive", "4": "non-positive"}
OPPOSITE_LABELS = {"positive": "non-positive", "non-positive": "positive"}


@pytest.fixture
def close_story(advance_clock, run_tick, add_stories):
    """Close a story on which Ann and Bob disagree, and return the jury's probability for Ann's label."""

    def run(project, key, outcome=None, before_closing=lambda: None, queues=("live",)):
        add_stories(project, key, symbol="")
        label = TRUE_LABELS.get(key, "positive")
        project.create_api_client("ann").vote_on_batch(label)
        project.create_api_client("bob").vote_on_batch(OPPOSITE_LABELS[label])
        advance_clock(seconds=61)
        before_closing()
        run_tick(queues)
        if outcome:
            project.import_table("outcomes", f"story,label\n{key},{outcome}")
            run_tick(queues)
        return project.get_story(key).closed_story.forecasts.get(target="label").jury.probabilities[label]

    return run


def correct_outcomes(project, advance_clock, run_tick):
    project.import_table(
        "outcomes", "story,label\n" + "".join(f"{key},{label}\n" for key, label in TRUE_LABELS.items())
    )
    for _ in range(2):
        advance_clock(seconds=1)
        run_tick()
    advance_clock(seconds=1)


@pytest.mark.parametrize("restarted", [False, True])
def test_rebuilt_weights_equal_weights_from_correct_outcomes(
    make_project, advance_clock, run_tick, close_story, clear_state_cache, monkeypatch, restarted
):
    monkeypatch.setattr(state, "CHECKPOINT_INTERVAL", 2)
    control, corrected = make_project("right", live=True, delay="1m"), make_project("wrong", live=True, delay="1m")
    for key, label in TRUE_LABELS.items():
        close_story(control, key, label)
        close_story(corrected, key, OPPOSITE_LABELS[label])
    ledger = corrected.export_table("forecasts")
    correct_outcomes(corrected, advance_clock, run_tick)
    if restarted:
        clear_state_cache()
    assert close_story(corrected, "next") == close_story(control, "next") > 0.6
    assert corrected.export_table("forecasts").head(len(ledger)).equals(ledger)
    advance_clock(hours=1)
    run_tick()
    assert not Job.objects.filter(kind="train").exists()
    assert Job.objects.filter(kind="relearn").count() == 1


def test_story_due_before_correction_does_not_learn_it(make_project, advance_clock, run_tick, close_story, monkeypatch):
    project = make_project(live=True, delay="1m")
    for key, label in TRUE_LABELS.items():
        close_story(project, key, OPPOSITE_LABELS[label])

    def correct_before_closing():
        with monkeypatch.context() as patch:
            patch.setattr("newsjury.live.services.closing.close_next_stories", lambda project: False)
            correct_outcomes(project, advance_clock, run_tick)
        assert Job.objects.filter(kind="relearn", state="done").exists()

    assert close_story(project, "due", before_closing=correct_before_closing) < 0.5 < close_story(project, "next")


@pytest.mark.parametrize(("trained_after", "trainings"), [("1", 1), ("4", 2)])
def test_correction_retrains_only_if_training_learned_the_outcome(
    make_project, advance_clock, run_tick, close_story, trained_after, trainings
):
    project = make_project(live=True, delay="1m")
    for key, label in TRUE_LABELS.items():
        close_story(project, key, label if key == "1" else OPPOSITE_LABELS[label])
        if key == trained_after:
            advance_clock(seconds=1)
            project.run_training()
    correct_outcomes(project, advance_clock, run_tick)
    for _ in range(2):
        run_tick()
        advance_clock(hours=1)
    assert project.project.trainings.count() == trainings
    assert close_story(project, "next") > 0.6
    assert project.get_story("next").closed_story.forecasts.get(target="label").outcome_count == 4
