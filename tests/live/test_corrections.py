"""Corrections in a live project leave the ledger as it was written, and forecasting continues."""

import pandas as pd
import pytest

from newsjury.live.models import Resolution
from newsjury.live.services import resolving
from newsjury.transfer.services import change_labels, undo_and_log
from newsjury_annotation.selectors.evidence import load_evidence
from newsjury_ensemble.exceptions import InputError


@pytest.fixture
def close_story(advance_clock, run_tick, add_stories):
    def close(project, key, label):
        add_stories(project, key)
        project.import_table("votes", f"story,voter,label\n{key},ann,{label}\n")
        project.import_table("votes", f"story,voter,p_{label},p_down\n{key},bo,0.75,0.25\n")
        advance_clock(seconds=61)
        run_tick()
        project.import_table("outcomes", f"story,label\n{key},{label}\n")
        run_tick()

    return close


@pytest.mark.parametrize(
    ("arguments", "label"),
    [(("rename", "up", "rise"), "rise"), (("merge", "up", "flat"), "flat"), (("add", "mixed"), "up")],
)
def test_label_change_preserves_ledger_and_scores(make_project, close_story, clear_state_cache, arguments, label):
    horizons = () if "merge" in arguments else "5m"
    project = make_project(live=True, delay="1m", labels="up,flat,down", positive="up", horizons=horizons)
    close_story(project, "first", "up")
    ledger = project.export_table("forecasts")
    change_labels(project.project, *arguments)
    clear_state_cache()
    close_story(project, "second", label)

    assert project.export_table("forecasts")[ledger.columns].head(len(ledger)).equals(ledger)
    assert project.get_story("second").closed_story.forecasts.get(target="label").outcome_count == 1
    assert not Resolution.objects.filter(corrects=True).exists()
    scores = project.export_table("leaderboard").query("target == 'label'").set_index("voter")
    assert scores.loc[["ann", "majority"], ["n", "accuracy"]].astype(float).values.tolist() == [[2, 1], [2, 1]]
    assert ">wrong<" not in project.create_client().get(project.get_url("ledger/?target=label")).text


def test_merge_cannot_change_direction_of_closed_votes(make_project, close_story):
    project = make_project(live=True, delay="1m", labels="up,flat,down", positive="up", horizons="5m")
    close_story(project, "first", "flat")
    with pytest.raises(InputError, match="direction of past votes"):
        change_labels(project.project, "merge", "flat", "up")
    change_labels(project.project, "merge", "flat", "down")
    assert project.project.labels == ["up", "down"]


def test_former_label_name_is_not_reused_with_another_meaning(make_project, close_story):
    project = make_project(live=True, delay="1m", labels="up,down")
    close_story(project, "first", "up")
    change_labels(project.project, "rename", "up", "rise")
    with pytest.raises(InputError, match="former name"):
        change_labels(project.project, "rename", "down", "up")
    change_labels(project.project, "rename", "rise", "up")
    assert project.project.labels == ["up", "down"]


def test_votes_and_stories_in_ledger_survive_replace_and_undo(
    make_project, close_story, add_stories, monkeypatch, run_tick
):
    project = make_project(live=True, delay="1m", labels="up,down")
    close_story(project, "first", "up")
    with pytest.raises(InputError, match="in the ledger"):
        project.import_table("votes", "story,voter,label\nfirst,ann,down\n", replace=True)
    assert "Votes kept" in undo_and_log(project.project, 2, "admin")
    assert project.export_table("votes")["voter"].tolist() == ["ann", "bo"]

    monkeypatch.setattr(resolving, "RECHECK_COUNT", 0)
    undo_and_log(project.project, 4, "admin")
    run_tick()
    assert list(Resolution.objects.order_by("id").values_list("label", flat=True)) == ["up", ""]

    add_stories(project, "open")
    assert "Stories removed: 1." in undo_and_log(project.project, None, "admin")
    ledger = project.export_table("forecasts")
    assert "Stories excluded instead" in undo_and_log(project.project, 1, "admin")
    assert project.export_table("stories").empty and len(ledger) and project.export_table("forecasts").equals(ledger)


def test_imported_history_is_decided_after_its_arrival(make_project):
    project = make_project(live=True, delay="1m")
    project.import_table(
        "stories", "id,text,published_at,received_at\na,Up,2024-03-18T14:00Z,2024-03-18T14:30Z\nb,Down,,\n"
    )
    assert load_evidence(project.project).stories["decision_at"].tolist() == [pd.Timestamp("2024-03-18T14:31Z")]
