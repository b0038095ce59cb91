from decimal import Decimal

import pandas as pd
import pytest

from newsjury_annotation.models import AuditLogEntry, Member, Outcome, Story, User, Vote
from newsjury_annotation.selectors.adjudication import get_disputed_story_ids
from newsjury_annotation.services import rulings, sampling
from newsjury_annotation.services.gold import create_gold_story, mark_as_gold
from newsjury_annotation.services.members import anonymise_voter
from newsjury_annotation.services.projects import save_guidelines


def add_gold_stories(project, count, **fields):
    project.update_fields(**{"least_seconds": 0, **fields})
    return {
        create_gold_story(project.project, "Gold", "", "", "positive", "", practice=False).key for _ in range(count)
    }


def test_gold_is_unmarked_in_batches_and_absent_from_quotas_and_exports(make_project):
    project = make_project(story_count=30)
    gold_ids = add_gold_stories(project, 2, gold_percent=20)
    project.set_group(quota=1, batch_size=10)
    annotator, other_annotator = project.create_api_client("ann"), project.create_api_client("bo")
    assert len({tuple(card) for card in annotator.post("batches").json()["stories"]}) == 1
    for api_client in (annotator, other_annotator):
        batch = api_client.vote_on_batch()
        assert len(batch) == 10
        assert gold_ids <= set(batch)
    assert len(project.export_table("votes")) == 16
    assert len(project.export_table("stories")) == 30


def test_time_order_omits_later_gold_stories(make_project):
    project = make_project(horizons="1d")
    times = pd.date_range("2024-03-01", periods=6, tz="UTC") + pd.Timedelta(hours=1)
    project.import_table(
        "stories", pd.DataFrame({"id": list("abcdef"), "text": "News", "symbol": "A", "published_at": times})
    )
    project.update_fields(gold_percent=50)
    for key in "af":
        mark_as_gold(project.get_story(key), "positive")
    assert sorted(project.create_api_client("ann").lease_batch()) == list("abcde")


@pytest.mark.parametrize(("answer", "status"), [("positive", 200), ("non-positive", 403)])
def test_entry_test_precedes_first_batch(make_project, answer, status):
    project = make_project(story_count=3)
    gold_ids = add_gold_stories(project, 3, entry_test=3)
    annotator = project.create_api_client("ann")
    leased_ids = annotator.vote_on_batch(answer)
    assert set(leased_ids) == gold_ids
    assert annotator.post("undo", story=leased_ids[-1]).status_code == 409
    assert annotator.post("batches").status_code == status


@pytest.mark.parametrize("pauses", [False, True])
def test_failed_gold_flags_and_optionally_pauses_member(make_project, pauses):
    project = make_project(story_count=30)
    add_gold_stories(project, 5, gold_percent=50, pauses_flagged=pauses)
    project.set_group(batch_size=10)
    annotator = project.create_api_client("ann")
    annotator.vote_on_batch("non-positive")
    assert Member.objects.get().flag == "0 of 5 gold stories right"
    assert annotator.post("batches").status_code == (403 if pauses else 200)
    project.create_client().post(project.get_url(f"people/{annotator.member.voter_id}/"), {"action": "clear"})
    assert annotator.vote_on_batch()


def test_speed_flag_uses_server_time(make_project, advance_clock):
    project = make_project(story_count=10)
    project.update_fields(least_seconds=30)
    fast_annotator, slow_annotator = project.create_api_client("quick"), project.create_api_client("careful")
    fast_annotator.vote_on_batch(seconds=60)
    for story in slow_annotator.lease_batch():
        advance_clock(seconds=60)
        slow_annotator.post_vote(story)
    assert [bool(member.flag) for member in Member.objects.order_by("id")] == [True, False]


def test_excluding_voter_releases_slots_and_keeps_votes(make_project):
    project = make_project(story_count=2)
    project.set_group(quota=1)
    annotator, admin = project.create_api_client("ann"), project.create_client()
    annotator.vote_on_batch()
    url = project.get_url(f"people/{annotator.member.voter_id}/")
    admin.post(url, {"action": "exclude"})
    project.set_group(batch_size=1)
    assert project.create_api_client("bo").vote_on_batch() == ["s1"]
    admin.post(url, {"action": "include"})
    assert sorted(project.export_table("votes")[["story", "voter"]].to_numpy().tolist()) == [
        ["s1", "bo"],
        ["s2", "ann"],
    ]
    assert Vote.objects.count() == 3


def test_votes_record_guideline_version_and_can_be_marked_as_pilot(make_project):
    project = make_project(story_count=2)
    project.set_group(quota=1, batch_size=1)
    project.create_api_client("ann").vote_on_batch()
    save_guidelines(project.project, "Think of the shareholders.")
    other_annotator = project.create_api_client("bo")
    other_annotator.vote_on_batch()
    project.create_client().post(project.get_url("instructions/"), {"action": "aside", "version": 1})
    assert other_annotator.vote_on_batch() == ["s1"]
    rows = project.export_table("all-votes")[["guidelines", "status"]].to_numpy().tolist()
    assert rows == [["1", "pilot"], ["2", "counted"], ["2", "counted"]]


def test_payment_covers_only_submitted_total(make_project):
    project = make_project(story_count=3)
    project.set_group(batch_size=2, pay=Decimal("0.25"))
    annotator, admin = project.create_api_client("ann"), project.create_client()
    annotator.vote_on_batch()
    annotator.vote_on_batch()
    admin.post(project.get_url(f"people/{annotator.member.voter_id}/"), {"action": "paid", "earned": "0.5000"})
    assert project.export_table("people").set_index("voter").loc["ann", "owed"] == "0.25"


def test_anonymisation_keeps_votes_and_removes_personal_data(make_project):
    project = make_project(story_count=1)
    admin = project.create_client()
    admin.post(project.get_url("people/"), {"name": "zelda", "role": "annotator"})
    annotator = project.create_api_client("zelda")
    annotator.vote_on_batch(comment="I am Zelda")
    project.run_training()
    admin.post(project.get_url(f"people/{annotator.member.voter_id}/"), {"action": "anonymise", "sure": "on"})
    assert project.export_table("votes")["voter"].item().startswith("removed-")
    assert (
        "zelda" not in (project.export_table("all-votes").to_csv() + str(list(AuditLogEntry.objects.values()))).lower()
    )
    assert not User.objects.filter(username="zelda").exists()
    assert not project.project.trainings.exclude(storage_prefix="").exists()
    assert annotator.post("batches").status_code == 401


def test_skips_are_reviewed_by_exclusion_or_symbol_correction(make_project):
    project = make_project(story_count=2)
    annotator, admin = project.create_api_client("ann"), project.create_client()
    for story in annotator.lease_batch():
        annotator.post("skips", story=story, reason="company")
    assert admin.get(project.get_url("review/")).context["skipped_count"] == 2
    admin.post(project.get_url(f"stories/{project.get_story('s1').pk}/"), {"action": "exclude"})
    admin.post(project.get_url(f"stories/{project.get_story('s2').pk}/"), {"action": "company", "symbol": "ACME"})
    assert admin.get(project.get_url("review/")).context["skipped_count"] == 0
    assert [
        (card["id"], card["symbol"]) for card in project.create_api_client("bo").post("batches").json()["stories"]
    ] == [("s2", "ACME")]


def test_only_blind_rulings_score_voters(make_project):
    project = make_project(story_count=2)
    project.import_table(
        "votes",
        "story,voter,label\n" + "\n".join(f"s{index},xan,positive\ns{index},yul,non-positive" for index in (1, 2)),
    )
    admin = project.create_client()
    admin.post(project.get_url("review/"), {"size": 1})
    [disputed] = get_disputed_story_ids(project.project)
    blind = admin.get(project.get_url("review/blind/"), follow=True)
    assert b"xan" not in blind.content
    admin.post(blind.redirect_chain[-1][0], {"rule": "positive"})
    admin.post(project.get_url(f"stories/{disputed}/"), {"rule": "non-positive"})
    assert list(Outcome.objects.order_by("id").values_list("source", flat=True)) == ["blind", "ruling"]
    project.run_training()
    assert project.export_table("leaderboard").set_index("voter").loc["xan", ["n", "accuracy"]].astype(
        float
    ).tolist() == [1, 1]
    assert sorted(project.export_table("outcomes")["source"]) == ["blind", "ruling"]


def test_sample_contains_only_scorable_stories_without_repeats(make_project):
    project = make_project()
    texts = ["Acme wins a contract", "Acme wins a contract", "Boro loses its chief", "Cato is fined", "Dune lifts pay"]
    project.import_table(
        "stories", pd.DataFrame({"id": list("abcde"), "text": texts, "label": ["positive"] * 4 + [""]})
    )
    admin = project.create_client()
    assert admin.get(project.get_url("sample/")).context["scorable"] == {"label": 4}
    admin.post(project.get_url("sample/"), {"action": "draw", "size": 10, "target": "any"})
    assert project.create_api_client("ann").vote_on_batch() == list("acd")
    sampling.clear_sample(project.project)
    assert project.create_api_client("ann").lease_batch() == list("be")
    assert not Story.objects.filter(sampled=True).exists()


def test_agreement_page_shows_alpha_and_kappa(make_project):
    project = make_project(story_count=6)
    admin = project.create_client()
    assert b"once stories have votes from two people" in admin.get(project.get_url("agreement/")).content
    labels = ["positive", "non-positive"] * 3
    project.import_table(
        "votes",
        pd.DataFrame(
            [(f"s{index}", voter, label) for index, label in enumerate(labels, 1) for voter in "xy"],
            columns=["story", "voter", "label"],
        ),
    )
    context = admin.get(project.get_url("agreement/")).context
    assert (context["alphas"][0]["alpha"], context["pairs"]) == (1, [{"first": "x", "second": "y", "n": 6, "kappa": 1}])


def test_scores_are_hidden_until_no_story_is_assignable(make_project):
    project = make_project(story_count=2)
    project.import_table("outcomes", "story,label\ns1,positive\ns2,positive")
    project.set_group(batch_size=1)
    annotator, browser = project.create_api_client("ann"), project.create_client("ann", "annotator")
    annotator.vote_on_batch()
    project.run_training()
    assert browser.get(project.get_url("record/")).context["scores"] == []
    annotator.vote_on_batch()
    assert browser.get(project.get_url("record/")).context["scores"][0]["accuracy"] == 1
    assert annotator.post("undo", story="s2").status_code == 409


def test_abandoned_batch_raises_no_speed_flag(make_project, advance_clock):
    project = make_project(story_count=50)
    project.set_group(quota=1)
    annotator = project.create_api_client("ann")
    for story in annotator.lease_batch()[:10]:
        advance_clock(seconds=4)
        annotator.post_vote(story)
    advance_clock(hours=2)
    project.create_api_client("bo").lease_batch()
    assert annotator.lease_batch() == []
    assert Member.objects.get(pk=annotator.member.pk).flag == ""


def import_dated_stories(project):
    times = pd.date_range("2024-03-01T01:00Z", periods=3)
    project.import_table(
        "stories", pd.DataFrame({"id": list("abc"), "text": "News", "symbol": "A", "published_at": times})
    )
    return project


def test_entry_test_without_eligible_gold_is_rejected(make_project):
    project = import_dated_stories(make_project(horizons="1d"))
    mark_as_gold(project.get_story("c"), "positive")
    checks = {"action": "checks", "gold_percent": 10, "entry_test": 1, "pass_percent": 70, "least_seconds": 1}
    assert (
        b"0 gold stories that a newcomer can be shown"
        in project.create_client().post(project.get_url("gold/"), checks).content
    )
    project.update_fields(entry_test=1)
    assert "entry test has no story" in project.create_api_client("ann").post("batches").json()["detail"]


def test_practice_story_advances_symbol_watermark(make_project):
    project = import_dated_stories(make_project(horizons="1d"))
    project.set_group(quota=1)
    mark_as_gold(project.get_story("c"), "positive", practice=True)
    other_annotator = project.create_api_client("bo")
    other_annotator.lease_batch()
    assert project.create_client("ann", "annotator").get(project.get_url("guidelines/")).context["practice"]
    other_annotator.post("skips", story="a", reason="unreadable")
    assert project.create_api_client("ann").lease_batch() == []


def test_blind_sample_includes_stories_with_nonblind_ruling(make_project):
    project = make_project(story_count=1)
    project.import_table("votes", "story,voter,label\ns1,x,positive\ns1,y,non-positive")
    rulings.record_ruling(project.get_story("s1"), "positive")
    assert rulings.draw_blind_sample(project.project, 5) == 1
    assert rulings.record_ruling(project.get_story("s1"), "positive").source == "blind"


def test_new_member_matches_imported_voter_ignoring_case(make_project):
    project = make_project(story_count=2)
    project.import_table("votes", "story,voter,label\ns1,Alice,positive")
    assert project.create_api_client("alice").lease_batch() == ["s2"]


def test_reimport_after_anonymisation_adds_no_vote_or_name(make_project):
    project, votes = make_project(story_count=1), "story,voter,label\ns1,alice,positive\ns1,BO,positive"
    project.add_member("bo")
    project.import_table("votes", votes)
    anonymise_voter(project.project.voters.get(name="alice"))
    project.import_table("votes", votes)
    assert [name[:7] for name in project.export_table("votes")["voter"]] == ["removed", "bo"]
