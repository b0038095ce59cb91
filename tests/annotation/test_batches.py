from datetime import timedelta
from decimal import Decimal

import pandas as pd

from newsjury_annotation.models import Vote


def test_open_batch_is_resumed_until_finished(make_project):
    project = make_project(story_count=5)
    project.set_group(batch_size=3)
    annotator = project.create_api_client("ann")
    assert annotator.lease_batch() == annotator.lease_batch() == ["s1", "s2", "s3"]
    annotator.post_vote("s2")
    assert annotator.vote_on_batch() == ["s1", "s3"]
    assert annotator.vote_on_batch() == ["s4", "s5"]
    assert annotator.lease_batch() == []


def test_full_quota_does_not_block_other_group(make_project):
    project = make_project(story_count=1)
    project.set_group(quota=1)
    assert project.create_api_client("ann").vote_on_batch() == ["s1"]
    assert project.create_api_client("bo").lease_batch() == []
    assert project.create_api_client("eve", group="expert").vote_on_batch() == ["s1"]


def test_lease_during_rest_period_returns_429(make_project, advance_clock):
    project = make_project(story_count=3)
    project.set_group(batch_size=1, rest=timedelta(hours=1))
    annotator = project.create_api_client("ann")
    annotator.vote_on_batch()
    advance_clock(minutes=20)
    response = annotator.post("batches")
    assert response.status_code == 429
    assert 2300 < int(response["Retry-After"]) <= 2400
    assert annotator.post_vote("s2").status_code == 409
    advance_clock(minutes=40)
    assert annotator.lease_batch() == ["s2"]


def test_expired_lease_is_released_and_its_vote_is_stored_as_surplus(make_project, advance_clock):
    project = make_project(story_count=2)
    project.set_group(quota=1)
    annotator, other_annotator = project.create_api_client("ann"), project.create_api_client("bo")
    annotator.lease_batch()
    project.set_group(batch_size=1)
    assert other_annotator.lease_batch() == []
    advance_clock(minutes=61)
    assert other_annotator.vote_on_batch() == ["s1"]
    assert "after its lease had ended" in annotator.post_vote("s1").json()["note"]
    assert annotator.post_vote("s2").json()["note"] == ""
    assert project.export_table("votes")[["story", "voter"]].to_numpy().tolist() == [["s1", "bo"], ["s2", "ann"]]
    assert project.export_table("all-votes")["status"].tolist() == ["counted", "surplus", "counted"]


def test_resumed_batch_reacquires_available_leases(make_project, advance_clock):
    project = make_project(story_count=3)
    project.set_group(quota=1)
    annotator = project.create_api_client("ann")
    annotator.lease_batch()
    advance_clock(hours=2)
    project.set_group(batch_size=1)
    project.create_api_client("bo").vote_on_batch()
    assert annotator.vote_on_batch() == ["s2", "s3"]


def test_vote_renews_lease(make_project, advance_clock):
    project = make_project(story_count=3)
    project.set_group(quota=1)
    annotator = project.create_api_client("ann")
    annotator.lease_batch()
    advance_clock(minutes=50)
    annotator.post_vote("s1")
    advance_clock(minutes=50)
    assert project.create_api_client("bo").lease_batch() == []


def test_raising_group_quota_adds_slots(make_project):
    project = make_project(story_count=1)
    project.set_group(quota=1)
    project.create_api_client("ann").vote_on_batch()
    project.set_group(quota=2)
    assert project.create_api_client("bo").vote_on_batch() == ["s1"]
    assert project.create_api_client("cy").lease_batch() == []


def test_imported_votes_fill_quotas_and_are_not_requested_again(make_project):
    project = make_project(story_count=3)
    project.set_group(quota=2)
    project.import_table("votes", "story,voter,label\ns1,x,positive\ns1,y,positive\ns1,z,positive\ns2,ann,positive")
    assert project.create_api_client("ann").lease_batch() == ["s3"]


def test_budget_limits_leases_and_pay_rate_is_fixed_at_lease(make_project):
    project = make_project(story_count=10)
    project.set_group(batch_size=4, pay=Decimal("0.10"), budget=Decimal("0.65"))
    annotator, other_annotator = project.create_api_client("ann"), project.create_api_client("bo")
    assert len(annotator.lease_batch()) == 4
    assert len(other_annotator.vote_on_batch()) == 2
    assert other_annotator.lease_batch() == []
    project.set_group(pay=Decimal(5))
    annotator.vote_on_batch()
    assert project.export_table("people").set_index("voter")["owed"].astype(float).to_dict() == {"ann": 0.4, "bo": 0.2}


def import_dated_stories(project):
    times = [f"2024-03-0{day}T12:00Z" for day in (3, 1, 2, 1)]
    stories = {"id": ["a3", "a1", "a2", "b1"], "text": "News", "symbol": list("AAAB"), "published_at": times}
    project.import_table("stories", pd.DataFrame(stories))


def test_return_targets_enforce_time_order_per_symbol(make_project):
    project = make_project(horizons="1d")
    import_dated_stories(project)
    project.set_group(quota=1, batch_size=2)
    annotator, other_annotator = project.create_api_client("ann"), project.create_api_client("bo")
    assert annotator.lease_batch() == ["a1", "b1"]
    assert other_annotator.vote_on_batch() == ["a2", "a3"]
    for story_id in ("a1", "b1"):
        annotator.post("skips", story=story_id, reason="unreadable")
    assert other_annotator.lease_batch() == ["b1"]


def test_replay_card_has_company_and_no_date_or_outcome(make_project):
    project = make_project()
    import_dated_stories(project)
    project.project.companies.create(symbol="A", name="Acme", aliases="Acme Corp")
    project.import_table("outcomes", "story,label\na1,positive")
    card = project.create_api_client("ann").post("batches").json()["stories"][0]
    assert card == {
        "id": "a1",
        "headline": "",
        "text": "News",
        "symbol": "A",
        "company": "Acme",
        "aliases": ["Acme Corp"],
    }


def test_live_voting_closes_at_the_decision_time(make_project, advance_clock):
    project = make_project(live=True, story_count=2)
    project.import_table("stories", "id,text,published_at\nold,History,2020-01-01T00:00Z")
    annotator = project.create_api_client("ann")
    cards = annotator.post("batches").json()["stories"]
    assert [card["id"] for card in cards] == ["s1", "s2"]
    assert 800 < cards[0]["closes_in"] <= 900
    annotator.post_vote("s1")
    advance_clock(minutes=16)
    assert annotator.post("undo", story="s1").status_code == 409
    assert "after the decision time" in annotator.post_vote("s2").json()["note"]
    assert list(Vote.objects.values_list("status", flat=True)) == ["counted", "late"]
    assert project.create_api_client("bo").lease_batch() == []


def test_live_rest_period_starts_after_batch_size_votes(make_project):
    project = make_project(live=True)
    project.set_group(batch_size=3, rest=timedelta(hours=1))
    annotator = project.create_api_client("ann")
    for index in range(3):
        project.import_table("stories", f"id,text\nn{index},News")
        assert annotator.vote_on_batch() == [f"n{index}"]
    assert annotator.post("batches").status_code == 429


def test_the_time_order_of_a_symbol_ignores_letter_case(make_project):
    project = make_project(horizons="1d")
    project.import_table("stories", "id,text,symbol,published_at\nearly,Up,acme,2025-03-03T10:00Z")
    project.import_table("stories", "id,text,symbol,published_at\nlate,Down,ACME,2025-03-04T10:00Z")
    project.set_group(quota=1, batch_size=1)
    annotator, other_annotator = project.create_api_client("ann"), project.create_api_client("bo")
    assert (annotator.lease_batch(), other_annotator.vote_on_batch()) == (["early"], ["late"])
    annotator.post("skips", story="early", reason="unreadable")
    assert other_annotator.lease_batch() == []
