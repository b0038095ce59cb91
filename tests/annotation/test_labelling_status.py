"""Entry test eligibility, and the messages shown when a member cannot label or a vote does not count."""

from datetime import timedelta

import pytest

from newsjury_annotation.models import Vote
from newsjury_annotation.services import exclusion
from newsjury_annotation.services.gold import create_gold_story
from newsjury_annotation.services.projects import save_guidelines


def add_gold(project, count):
    stories = [
        create_gold_story(project.project, f"Gold {index}", "", "", "positive", "", practice=False)
        for index in range(count)
    ]
    return {story.key for story in stories}


def test_entry_test_added_later_applies_only_to_newcomers(make_project):
    project = make_project(story_count=20)
    project.set_group(batch_size=10)
    project.update_fields(gold_percent=50, least_seconds=0)
    add_gold(project, 5)
    veteran = project.create_api_client("veteran")
    veteran.vote_on_batch()
    project.update_fields(entry_test=5)
    assert [
        api_client.post("batches").json()["test"] for api_client in (veteran, project.create_api_client("new"))
    ] == [False, True]


def test_entry_test_leaves_gold_for_batches(make_project):
    project = make_project(story_count=50)
    gold_ids, admin = add_gold(project, 10), project.create_client()
    fields = {"action": "checks", "gold_percent": 10, "pass_percent": 70, "least_seconds": 0}
    responses = [admin.post(project.get_url("gold/"), fields | {"entry_test": size}) for size in (10, 6, 5)]
    assert [response.status_code for response in responses] == [200, 200, 302]
    # As an earlier version may have stored it.
    project.update_fields(entry_test=10)
    annotator = project.create_api_client("ann")
    assert [len(gold_ids & set(story_ids)) for story_ids in (annotator.vote_on_batch(), annotator.lease_batch())] == [
        5,
        5,
    ]
    assert "Until then the test has 5" in admin.get(project.get_url("gold/")).text


def test_guidelines_page_reports_the_end_of_a_pilot_and_no_change_of_text(make_project):
    project = make_project(story_count=1)
    guideline, client = save_guidelines(project.project, "Be brief."), project.create_client("ann", "annotator")
    client.post(project.get_url("guidelines/"), {"version": guideline.version})
    exclusion.mark_as_pilot(guideline)
    page = client.get(project.get_url("label/"), follow=True).text
    assert "The pilot is over" in page and "have changed" not in page


def test_clearing_an_excluded_member_says_that_they_cannot_label(make_project):
    project = make_project(story_count=2)
    annotator = project.create_api_client("ann")
    [story_id, _] = annotator.lease_batch()
    exclusion.exclude_voters(project.project, [annotator.member.voter])
    assert "not counted" in annotator.post_vote(story_id).json()["note"]
    path = project.get_url(f"people/{annotator.member.voter_id}/")
    page = project.create_client().post(path, {"action": "clear"}, follow=True).text
    assert "cannot label while their votes are excluded" in page and "may label again" not in page


@pytest.mark.browser
def test_member_paused_after_a_batch_sees_no_countdown(transactional_db, make_project, open_as_member):
    project = make_project(story_count=12)
    project.set_group(batch_size=10, rest=timedelta(hours=1))
    project.update_fields(pauses_flagged=True, least_seconds=600)
    page = open_as_member(project.add_member("ann"), project.get_url("label/"))
    page.get_by_text("Story s1").wait_for()
    page.keyboard.type("1" * 10)
    page.get_by_text("Your labelling is paused").wait_for()
    assert page.locator("#countdown").is_hidden()


@pytest.mark.browser
def test_open_page_moves_to_the_new_guidelines_after_a_pilot_is_set_aside(
    transactional_db, make_project, open_as_member
):
    project = make_project(story_count=3)
    page = open_as_member(project.add_member("ann"), project.get_url("label/"))
    page.get_by_text("Story s1").wait_for()
    exclusion.mark_as_pilot(project.project.guidelines.get())
    with page.expect_event("load"):
        page.keyboard.press("1")
    page.get_by_text("Story s2").wait_for()
    page.keyboard.type("11")
    page.get_by_role("button", name="Next batch").wait_for()
    assert list(Vote.objects.order_by("id").values_list("status", flat=True)) == ["pilot", "counted", "counted"]
