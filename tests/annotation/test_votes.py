import pytest
from django.test import Client

from newsjury_annotation.models import Vote


@pytest.fixture
def project(make_project):
    return make_project(story_count=3)


@pytest.fixture
def annotator(project):
    api_client = project.create_api_client("ann")
    api_client.lease_batch()
    return api_client


def test_duplicate_vote_is_idempotent_and_conflicting_vote_is_rejected(annotator):
    assert [annotator.post_vote("s1", label).status_code for label in ("positive", "Positive", "non-positive")] == [
        200,
        200,
        409,
    ]
    assert Vote.objects.get().label == "positive"


@pytest.mark.parametrize(
    "body",
    [
        {"label": "maybe"},
        {},
        {"label": "positive", "probability": 0.5},
        {"probability": 1.5},
        {"probabilities": {"positive": 0.2}},
        {"probabilities": {"other": 1}},
        {"label": "positive", "comment": "x" * 2001},
        {"label": "positive", "seconds": -1},
    ],
)
def test_invalid_vote_is_rejected(annotator, body):
    assert annotator.post("votes", story="s1", **body).status_code == 422
    assert not Vote.objects.exists()


def test_probability_vote_is_exported_as_probability(project, annotator):
    assert annotator.post("votes", story="s1", probability=0.3).status_code == 200
    assert project.export_table("votes").loc[0, ["label", "probability"]].tolist() == ["", "0.3"]


def test_vote_with_invalid_unicode_comment_is_stored(project, annotator):
    assert annotator.post_vote("s1", comment="cut \ud83d\0 =1+1").status_code == 200
    assert project.export_table("all-votes")["comment"].item() == "cut ? =1+1"


def test_only_the_latest_answer_can_be_undone(project, annotator):
    annotator.post_vote("s1")
    annotator.post_vote("s2")
    assert annotator.post("undo", story="s1").status_code == 409
    assert [annotator.post("undo", story="s2").status_code for _ in range(2)] == [200, 200]
    assert annotator.vote_on_batch("non-positive") == ["s2", "s3"]
    assert project.export_table("votes")["label"].tolist() == ["positive", "non-positive", "non-positive"]


def test_undo_of_last_vote_in_batch_keeps_quota_slot(project, annotator):
    project.set_group(quota=1)
    annotator.vote_on_batch()
    annotator.post("undo", story="s3")
    assert project.create_api_client("bo").lease_batch() == []
    assert annotator.lease_batch() == ["s3"]


def test_skip_releases_quota_slot(project, annotator):
    project.set_group(quota=1)
    assert annotator.post("skips", story="s1", reason="round-up", comment="Ten firms").status_code == 200
    assert annotator.vote_on_batch() == ["s2", "s3"]
    assert annotator.lease_batch() == []
    assert project.create_api_client("bo").vote_on_batch() == ["s1"]
    assert project.export_table("skips").loc[0, ["voter", "reason", "comment"]].tolist() == [
        "ann",
        "round-up",
        "Ten firms",
    ]


def test_overview_counts_match_exports(project, annotator):
    annotator.post_vote("s1")
    annotator.post("skips", story="s2", reason="company")
    admin = project.create_client()
    counts = admin.get(project.get_url()).context
    assert [counts[name] for name in ("story_count", "vote_count", "skip_count")] == [
        len(project.export_table(name)) for name in ("stories", "votes", "skips")
    ]
    for state, story_id in (("voted", "s1"), ("skipped", "s2"), ("untouched", "s3")):
        assert [row.key for row in admin.get(project.get_url("stories/"), {"state": state}).context["page"]] == [
            story_id
        ]


def test_queued_answer_of_another_member_is_rejected(project, annotator):
    other_annotator = project.create_api_client("bo")
    other_annotator.lease_batch()
    assert other_annotator.post_vote("s1", member=annotator.member.pk).status_code == 401


def test_session_request_requires_csrf_token(project, annotator):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(annotator.member.user)
    assert browser.post(annotator.base_url + "batches").status_code == 403


def test_second_consecutive_undo_is_rejected(annotator):
    annotator.post_vote("s1")
    annotator.post_vote("s2")
    assert [annotator.post("undo", story=story_id).status_code for story_id in ("s2", "s1")] == [200, 409]


def test_undo_is_rejected_after_later_story_of_same_symbol(make_project):
    project = make_project("returns", horizons="1d")
    project.import_table(
        "stories", "id,text,symbol,published_at\na,Wins,A,2024-03-04\nb,Fell,A,2024-03-06\nc,Other,B,2024-03-07"
    )
    annotator = project.create_api_client("ann")
    annotator.lease_batch()
    for story_id, status in (("a", 409), ("b", 200)):
        annotator.post_vote(story_id)
        assert annotator.post("undo", story=story_id).status_code == status


def test_vote_of_paused_member_is_stored_as_surplus(project, annotator):
    project.create_client().post(project.get_url(f"people/{annotator.member.voter_id}/"), {"action": "pause"})
    assert annotator.post_vote("s1").json()["note"]
    assert Vote.objects.get().status == "surplus"


def test_vote_on_expired_lease_of_finished_batch_is_surplus(project, annotator, advance_clock):
    project.set_group(quota=1)
    advance_clock(hours=2)
    other_annotator = project.create_api_client("bo")
    other_annotator.lease_batch()
    assert annotator.lease_batch() == []
    other_annotator.post("skips", story="s1", reason="unreadable")
    annotator.post_vote("s1")
    assert Vote.objects.get().status == "surplus"
