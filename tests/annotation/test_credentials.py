"""Tokens, password links and invitations end with the access of whoever holds or created them."""

import hashlib
import re

import pytest
from django.test import Client

from newsjury_annotation.models import Invitation, Member, Token, User
from newsjury_annotation.services.members import anonymise_voter, compute_alias, create_password_link, find_token_member

PASSWORD = "correct-horse-7"
NEW_PASSWORD = {"new_password1": PASSWORD, "new_password2": PASSWORD}


@pytest.fixture
def project(make_project):
    return make_project(story_count=1)


def submit_action(project, client, member, action, **fields):
    return client.post(project.get_url(f"people/{member.voter_id}/"), {"action": action, **fields}, follow=True)


def create_link(project, client, member):
    return submit_action(project, client, member, "link").context["link"]


def create_token(project, client, member):
    return submit_action(project, client, member, "token").context.get("token")


@pytest.mark.parametrize(
    "fields", [{"action": "remove"}, {"action": "anonymise", "sure": "on"}, {"action": "save", "role": "analyst"}]
)
def test_losing_admin_role_revokes_created_credentials(project, fields):
    former_admin, other_admin = project.add_member("leaver", "admin"), project.add_member("stayer", "admin")
    former_client, other_client = project.create_client("leaver"), project.create_client("stayer")
    link, token = create_link(project, former_client, other_admin), create_token(project, former_client, other_admin)
    former_client.post(project.get_url("api/"), {"action": "push", "push-name": "source"})
    former_client.post(project.get_url(f"groups/{project.set_group().pk}/"), {"action": "invite", "days": 7})
    unrelated_token = create_token(project, other_client, project.add_member("bot", program=True))
    assert "2 tokens and 1 invitation" in other_client.get(project.get_url(f"people/{former_admin.voter_id}/")).text
    assert Client().get(link).status_code == 200

    submit_action(project, other_client, former_admin, **fields)
    assert Client().post(link, NEW_PASSWORD).status_code == 404
    assert (find_token_member(token), Token.objects.count(), Invitation.objects.get().is_active) == (None, 1, False)
    assert find_token_member(unrelated_token)


def test_removal_revokes_held_credentials_even_after_rejoining(project):
    admin, member = project.create_client(), project.add_member("ann")
    link, token = create_link(project, admin, member), create_token(project, admin, member)
    submit_action(project, admin, member, "remove")
    project.add_member("ann")
    assert (Client().get(link).status_code, find_token_member(token)) == (404, None)


def test_new_link_revokes_the_previous_one(project):
    admin, member = project.create_client(), project.add_member("ann")
    links = [create_link(project, admin, member) for _ in range(2)]
    assert [Client().get(link).status_code for link in links] == [404, 200]


def test_link_stops_working_when_its_user_joins_a_project_of_another_admin(make_project, project):
    link = create_link(project, project.create_client(), project.add_member("ann"))
    make_project("other").add_member("ann", "admin")
    assert Client().get(link).status_code == 404


def test_password_reset_revokes_held_and_created_tokens_and_a_change_only_held_ones(project):
    admin, member, program = (
        project.create_client(),
        project.add_member("boss", "admin"),
        project.add_member("bot", program=True),
    )
    held, created = (create_token(project, admin, holder) for holder in (member, program))
    assert "revoked 1 API token" in admin.post("/password/", NEW_PASSWORD, follow=True).text
    assert (find_token_member(held), find_token_member(created)) == (None, program)
    held = create_token(project, admin, member)
    Client().post(create_password_link(User.objects.get(username="boss")), NEW_PASSWORD)
    assert (find_token_member(held), find_token_member(created)) == (None, None)


def test_password_reset_clears_the_sign_in_throttle(project):
    user = project.add_member("ann").user
    statuses = [Client().post("/login/", {"username": "Ann", "password": "guess"}).status_code for _ in range(6)]
    Client().post(create_password_link(user), NEW_PASSWORD)
    response = Client().post("/login/", {"username": "ann", "password": PASSWORD})
    assert (statuses[-1], response.status_code) == (429, 302)


def test_only_site_admin_creates_a_token_for_site_admin_and_pages_name_the_creator(project):
    User.objects.create_superuser("root")
    admin, root = project.create_client(), project.add_member("root", "admin", program=True)
    assert create_token(project, admin, root) is None
    admin.post(project.get_url("api/"), {"action": "push", "push-name": "root"})
    assert not Token.objects.exists()
    assert create_token(project, project.create_client("root"), root)
    assert "made by root" in admin.get(project.get_url(f"people/{root.voter_id}/")).text
    assert "<td>admin</td><td>root</td>" in admin.get(project.get_url("api/")).text


@pytest.mark.parametrize(("name", "role"), [("ANN", "analyst"), ("boss", "annotator")])
def test_adding_an_existing_member_changes_nothing(project, name, role):
    project.add_member("ann")
    response = project.create_client().post(project.get_url("people/"), {"name": name, "role": role})
    assert "is already" in response.context["form"].errors["name"][0]
    assert dict(Member.objects.values_list("user__username", "role")) == {"ann": "annotator", "boss": "admin"}


def test_alias_cannot_be_computed_from_what_an_annotator_sees(project):
    project.import_table("votes", "story,voter,label\ns1,alice,positive")
    anonymise_voter(project.project.voters.get(name="alice"))
    [alias] = project.export_table("votes")["voter"]
    page = project.create_client("ann", "annotator").get(project.get_url("label/")).text
    timestamp = re.search(r"newsjury:([\d.]+):", page)[1]
    assert alias != "removed-" + hashlib.sha256(f"{timestamp}:alice".encode()).hexdigest()[:10]
    assert project.project.alias_key not in page
    assert compute_alias(project.project, "alice") == alias
    project.update_fields(alias_key="another key")
    assert compute_alias(project.project, "alice") != alias
