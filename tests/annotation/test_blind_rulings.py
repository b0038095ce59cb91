"""A ruling is blind only if its author has not seen the story's votes."""

import pytest
from django.test import Client

from newsjury_annotation.models import Outcome, Token, User
from newsjury_annotation.services import rulings
from newsjury_annotation.services.exposure import record_command_export
from newsjury_annotation.services.members import issue_token


@pytest.fixture
def project(make_project):
    project = make_project(story_count=2)
    project.import_table("votes", "story,voter,label\ns1,x,positive\ns1,y,non-positive")
    return project


def submit_ruling(project, client, key="s1"):
    client.post(project.get_url(f"stories/{project.get_story(key).pk}/"), {"rule": "positive"})
    return Outcome.objects.latest("id").source


def test_story_ruled_on_from_its_votes_waits_for_another_admin(project):
    first_admin, second_admin = project.create_client("first"), project.create_client("second")
    assert submit_ruling(project, first_admin) == "ruling"
    assert rulings.draw_blind_sample(project.project, 5) == 1
    assert "another admin must rule on it" in first_admin.get(project.get_url("review/")).text
    assert first_admin.get(project.get_url("review/blind/")).url == project.get_url("review/")
    assert submit_ruling(project, first_admin) == "ruling"
    assert "Blind ruling" in second_admin.get(project.get_url("review/blind/"), follow=True).text
    assert submit_ruling(project, second_admin) == "blind"


@pytest.mark.parametrize(
    ("path", "expected_source"),
    [
        ("/p/news/stories/{pk}/", "ruling"),
        ("/p/news/story/?id=s1", "ruling"),
        ("/p/news/export/votes.csv", "ruling"),
        ("/p/news/export/crowd-kit.csv", "ruling"),
        ("/api/v1/projects/news/votes", "ruling"),
        ("/api/v1/projects/news/labels", "ruling"),
        ("/api/v1/projects/news/votes?story=s1", "ruling"),
        ("/api/v1/projects/news/votes?story=s2", "blind"),
        ("/p/news/export/stories.csv", "blind"),
        ("/p/news/stories/", "blind"),
    ],
)
def test_ruling_source_follows_what_the_admin_opened(project, path, expected_source):
    assert project.create_client(role="analyst").get(path.format(pk=project.get_story("s1").pk)).status_code == 200
    rulings.draw_blind_sample(project.project, 5)
    assert submit_ruling(project, project.create_client(role="admin")) == expected_source


def test_download_exposes_drawn_stories_but_not_stories_voted_on_later(project):
    admin = project.create_client()
    rulings.draw_blind_sample(project.project, 5)
    admin.get(project.get_url("export/all-votes.csv"))
    project.import_table("votes", "story,voter,label\ns2,x,positive")
    rulings.draw_blind_sample(project.project, 5)
    assert [submit_ruling(project, admin, key) for key in ("s1", "s2")] == ["ruling", "blind"]


@pytest.mark.parametrize("access", ["own-vote", "token", "command"])
def test_own_vote_own_token_and_command_line_export_count_as_seen(project, access):
    admin = project.create_api_client("boss", "admin", "crowd")
    if access == "own-vote":
        admin.vote_on_batch()
    elif access == "token":
        secret = issue_token(project.add_member("reader", "analyst", program=True))
        Token.objects.update(created_by=admin.member.user)
        Client(headers={"Authorization": f"Bearer {secret}"}).get("/api/v1/projects/news/votes")
    else:
        User.objects.update(is_superuser=True)
        record_command_export(project.project, "votes")
    rulings.draw_blind_sample(project.project, 5)
    assert submit_ruling(project, project.create_client()) == "ruling"
