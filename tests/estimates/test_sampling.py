"""Drawing, labelling and stopping, and what later changes to the project do to an estimate."""

import pytest
from tests.estimates.conftest import Study
from tests.fixtures.projects import run_queued_jobs

from newsjury.estimates.models import Estimate, Sample
from newsjury.estimates.sample import load_sample
from newsjury.operation.serialization import dump_rows, get_stored_fields, load_rows
from newsjury.projects.services import delete_project
from newsjury.routing.selectors import get_savings
from newsjury.routing.services import enable_routing
from newsjury_annotation.models import LabelRequest, Story
from newsjury_annotation.selectors.stories import StoryFilter
from newsjury_annotation.services.invalidation import mark_revised
from newsjury_annotation.services.labels import rename_label
from newsjury_annotation.services.projects import update_settings
from newsjury_annotation.services.story_edits import edit_story, set_stories_excluded
from newsjury_annotation.services.undo import undo_import


def get_overall(result):
    return result["shares"][0]


def test_plan_prices_the_labels_and_waves_end_at_the_margin(study):
    result = study.compute_result()
    assert result["shares"] == []
    assert result["cost"]["pay"] == pytest.approx(0.1 * result["plan"]["required_count"])
    while result["plan"]["status"] == "draw":
        keys = study.draw_wave()
        assert study.get_estimate()["result"]["history"] == result["history"]
        assert len(keys) == result["plan"]["wave_size"]
        assert study.get_estimate()["result"]["plan"]["status"] == "wait"
        study.import_labels(keys)
        result = study.compute_result()
    assert result["plan"]["status"] == "stop"
    assert result["history"][-1] == [result["labelled_count"], result["plan"]["margin"]]
    assert result["plan"]["margin"] <= 0.1
    true_share = list(study.truth.values()).count("yes") / 400
    assert get_overall(result)["estimate"] == pytest.approx(true_share, abs=0.15)
    assert [row["group"] for row in result["shares"][::2]] == ["all", "Courier", "Herald"]


@pytest.mark.parametrize("route", [False, True])
def test_annotator_gets_drawn_stories_first_and_a_skip_is_reported(study, route):
    if route:
        update_settings(study.project, route=True)
        enable_routing(study.project)
    study.news.set_group(batch_size=12)
    keys = study.draw_wave(12)
    assert sorted(study.annotator.lease_batch()) == sorted(keys)
    assert study.annotator.post("skips", story=keys[0], reason="unreadable").status_code == 200
    for key in keys[1:]:
        study.annotator.post_vote(key, study.truth[key])
    assert study.get_estimate()["state"] == "outdated"
    result = study.compute_result()
    assert (result["labelled_count"], result["missing_count"], result["skipped_count"]) == (11, 1, 1)
    assert result["plan"]["status"] == "draw"
    assert not any(get_savings(study.project).saved.values())


def test_hand_picked_labels_give_no_estimate(study):
    study.import_labels([key for key, label in study.truth.items() if label == "yes"][:40])
    result = study.compute_result()
    assert result["labelled_count"] == 0
    assert result["shares"] == []


def test_wave_is_drawn_once(study):
    for size in (10, 20):
        assert study.admin.post(f"{study.path}/waves", wave=1, size=size).status_code == 202
    run_queued_jobs()
    assert study.get_estimate()["result"]["sampled_count"] == 10
    assert "already been drawn" in study.admin.post(f"{study.path}/waves", wave=1).json()["detail"]


def test_closing_a_wave_ends_the_wait(study):
    study.import_labels(study.draw_wave(40)[:38])
    assert study.compute_result()["plan"]["status"] == "wait"
    study.admin.post(f"{study.path}/waves/close")
    assert study.compute_result()["plan"]["status"] == "draw"


def test_added_stories_are_left_out_until_the_next_wave(study):
    study.import_labels(study.draw_wave(40))
    study.add_stories(100)
    result = study.compute_result()
    assert (result["story_count"], result["unsampled_count"]) == (400, 100)
    study.draw_wave(20)
    assert study.get_estimate()["result"]["story_count"] == 500


def test_excluding_drawn_stories_widens_the_interval_instead_of_moving_it(study):
    keys = study.draw_wave(60)
    study.import_labels(keys)
    before, biased_keys = get_overall(study.compute_result()), [key for key in keys if study.truth[key] == "yes"]
    Story.objects.filter(key__in=biased_keys).update(excluded=True)
    mark_revised(study.project)
    assert study.get_estimate()["result"] is None
    result = study.compute_result()
    assert result["missing_count"] == len(biased_keys)
    assert get_overall(result)["low"] < before["estimate"] < get_overall(result)["high"]


def test_excluding_stories_regardless_of_the_draw_shrinks_the_population(study):
    study.import_labels(study.draw_wave(400))
    set_stories_excluded(study.project, StoryFilter(q="scandal"), excluded=True)
    result = study.compute_result()
    assert (result["story_count"], result["missing_count"]) == (Story.objects.included().count(), 0)


def test_vote_on_an_earlier_text_is_no_label(study):
    keys = study.draw_wave(20)
    study.import_labels(keys, "votes", voter="bob")
    edit_story(study.news.get_story(keys[0]), text="Another story altogether")
    result = study.compute_result()
    assert result["missing_count"] == 1
    assert any("edited" in note for note in result["notes"])


def test_vote_that_was_leased_before_an_edit_is_no_label(study):
    study.news.set_group(batch_size=5)
    keys = study.draw_wave(5)
    study.annotator.lease_batch()
    edit_story(study.news.get_story(keys[0]), text="Another story altogether")
    for key in keys:
        study.annotator.post_vote(key, study.truth[key])
    result = study.compute_result()
    assert (result["labelled_count"], result["missing_count"]) == (4, 1)


def test_undoing_imported_labels_requests_them_again(study):
    study.import_labels(study.draw_wave(20))
    study.compute_result()
    assert not LabelRequest.objects.exists()
    undo_import(study.project)
    assert study.get_estimate()["result"] is None
    assert study.compute_result()["missing_count"] == LabelRequest.objects.count() == 20


def test_goal_follows_a_renamed_label(study):
    study.set_goal(label="NO")
    study.import_labels(study.draw_wave(20))
    before = study.compute_result()
    rename_label(study.project, "no", "neutral")
    assert study.get_estimate()["result"] is None
    result = study.compute_result()
    assert result["label"] == "neutral"
    assert get_overall(result) == get_overall(before)


def test_seal_hides_the_result_and_sealed_stories_keep_their_chances(study):
    study.import_labels(study.draw_wave(40))
    study.compute_result()
    before = load_sample(study.project).set_index("story")
    update_settings(study.project, seal_from="2024-03-15")
    assert study.get_estimate()["result"] is None
    keys = study.draw_wave(10)
    sealed_keys = list(Story.objects.filter(published_at__day__gte=15).values_list("key", flat=True))
    assert study.get_estimate()["result"]["story_count"] == 400 - len(sealed_keys)
    assert not set(keys) & set(sealed_keys)
    assert load_sample(study.project).set_index("story").loc[sealed_keys].equals(before.loc[sealed_keys])


def test_deleting_the_project_deletes_its_sample(study):
    study.draw_wave(10)
    delete_project(study.project, "news")
    assert not any(model.objects.exists() for model in (Sample, Estimate, LabelRequest))


def test_bad_goals_say_what_to_change(study):
    assert study.admin.post("estimates", margin=5).status_code == 422
    assert "not one of the labels" in study.admin.post("estimates", label="maybe").json()["detail"]
    study.set_goal(by="publisher")
    assert "outlet" in study.compute_result()["error"]


def test_backup_rows_restore_the_sample_and_the_result(study):
    study.import_labels(study.draw_wave(20))
    result, sample = study.compute_result(), load_sample(study.project)
    for model in (Sample, Estimate):
        lines = [line.decode() for _, line in dump_rows(model)]
        model.objects.all().delete()
        load_rows(model, list(get_stored_fields(model)), lines)
    assert load_sample(study.project).equals(sample)
    assert study.get_estimate()["result"] == result


def test_undoing_a_story_import_removes_its_drawn_stories(study):
    study.add_stories(100)
    keys = study.draw_wave(40)
    study.import_labels(keys)
    undo_import(study.project, 2)
    result = study.compute_result()
    assert (result["story_count"], result["missing_count"]) == (400, 0)
    assert result["labelled_count"] == sum(int(key[1:]) < 400 for key in keys)


def test_live_project_estimates_its_history_from_imported_labels(make_project):
    study = Study(make_project(labels="yes,no", live=True), 100)
    keys = study.draw_wave(20)
    assert study.annotator.lease_batch() == []
    study.import_labels(keys)
    assert study.compute_result()["labelled_count"] == 20


def test_imported_score_does_not_end_the_label_request(study):
    scored_key, labelled_key, *other_keys = study.draw_wave(30)
    study.news.import_table("votes", f"story,voter,label,score\n{scored_key},bob,,80\n{labelled_key},bob,yes,\n")
    study.compute_result()
    assert set(LabelRequest.objects.values_list("story__key", flat=True)) == {scored_key, *other_keys}
