"""Submitting a form twice has the effect of submitting it once."""

import re
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test import Client
from django.utils import timezone

from newsjury.accounts.idempotency import delete_expired_records
from newsjury.accounts.models import IdempotencyRecord
from newsjury_annotation.models import Invitation, Member, Token, User

ACCOUNT = {"username": "ann", "password1": "correct-horse-7", "password2": "correct-horse-7"}


@pytest.fixture
def project(make_project):
    return make_project(story_count=2)


def get_form_token(client, path):
    return {"csrfmiddlewaretoken": re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', client.get(path).text)[1]}


def copy_client(client):
    copy = Client(enforce_csrf_checks=True)
    copy.cookies = deepcopy(client.cookies)
    return copy


def create_join_path(project, **fields):
    invitation = project.set_group().invitations.create(expires_at=timezone.now() + timedelta(days=1), **fields)
    return f"/join/{invitation.secret}/"


def test_repeated_form_replays_response_and_new_page_runs_again(project):
    admin, path = project.create_client(), project.get_url("api/")
    data = {"action": "vote", "vote-name": "bot", **get_form_token(admin, path)}
    first, second = (admin.post(path, data).text for _ in range(2))
    assert first == second and Token.objects.count() == 1
    secret = re.search(r"data-token>(.*?)<", first)[1]
    assert secret.encode() not in bytes(IdempotencyRecord.objects.get().encrypted_response)
    admin.post(path, data | get_form_token(admin, path))
    assert Token.objects.count() == 2


def test_response_is_not_replayed_to_another_browser_or_after_logout(project):
    admin, path = project.create_client(), project.get_url("api/")
    data = {"action": "vote", "vote-name": "bot", **get_form_token(admin, path)}
    admin.post(path, data)
    admin.post("/logout/")
    for client in (admin, Client()):
        assert client.post(path, data).url.startswith("/login/")


def test_only_latest_submission_of_a_page_is_replayed(project):
    admin, member = project.create_client(), project.add_member("ann")
    path = project.get_url(f"people/{member.voter_id}/")
    token = get_form_token(admin, path)
    for action in ("pause", "clear", "pause"):
        admin.post(path, {"action": action, **token})
    assert Member.objects.get(pk=member.pk).paused


def test_uploads_are_compared_by_content(project):
    admin, path = project.create_client(), project.get_url("import/")
    token = get_form_token(admin, path)
    for content in (b"id,text\na,One", b"id,text\na,One", b"id,text\nb,Two"):
        admin.post(path, {"action": "upload", "files": SimpleUploadedFile("stories.csv", content), **token})
    assert project.project.import_files.count() == 2


def test_concurrent_joins_create_one_account_and_sign_in_both(transactional_db, project):
    browser, path = Client(), create_join_path(project)
    data = ACCOUNT | get_form_token(browser, path)

    def submit_form(client):
        try:
            return client.post(path, data).status_code
        finally:
            connection.close()

    clients = [copy_client(browser) for _ in range(4)]
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(submit_form, clients)) == [302] * 4
    assert User.objects.filter(username="ann").count() == 1
    # Signing in rotated the CSRF cookie, so the form's token is no longer valid by itself.
    assert clients[0].post(path, data).status_code == 302
    assert [client.get(project.get_url("label/")).status_code for client in clients] == [200] * 4


def test_unfinished_submission_is_not_rerun_and_records_expire(project, advance_clock):
    admin, path = project.create_client(), project.get_url(f"groups/{project.set_group().pk}/")
    data = {"action": "invite", "days": 7, **get_form_token(admin, path)}
    admin.post(path, data)
    IdempotencyRecord.objects.update(encrypted_response=None)
    delete_expired_records(advance_clock(minutes=2))
    assert (admin.post(path, data).status_code, Invitation.objects.count()) == (409, 1)
    delete_expired_records(advance_clock(days=15))
    assert not IdempotencyRecord.objects.exists()


@pytest.mark.browser
@pytest.mark.parametrize("is_prolific", [False, True])
def test_join_whose_first_response_is_discarded_opens_the_first_story(
    transactional_db, project, live_server, new_page, is_prolific
):
    path = create_join_path(project, completion_code="C0DE" if is_prolific else "")
    page, posts = new_page(), []
    page.goto(f"{live_server.url}{path}?PROLIFIC_PID=a1&STUDY_ID=s&SESSION_ID=one")
    for name, value in {} if is_prolific else ACCOUNT.items():
        page.locator(f"[name={name}]").fill(value)

    def drop_first_response(route):
        """The server handles the first click, and the second click makes the browser discard its response."""
        request = route.request
        if request.method == "POST":
            posts.append(first_browser.post(request.url, request.post_data, request.headers["content-type"]))
        route.continue_()

    first_browser = Client()
    first_browser.cookies.load({cookie["name"]: cookie["value"] for cookie in page.context.cookies()})
    page.route("**/join/**", drop_first_response)
    page.get_by_role("button", name="Join and start").click()
    page.get_by_text("Story s1").wait_for()
    assert [response.status_code for response in posts] == [302]
    assert Member.objects.count() == 1


@pytest.mark.browser
def test_reload_after_making_a_token_makes_no_second_one(transactional_db, project, open_as_member):
    page = open_as_member(project.add_member("boss", "admin"), project.get_url("api/"))
    page.get_by_role("button", name="Make a token to vote").click()
    secret = page.locator("[data-token]").text_content()
    page.reload()
    assert (page.locator("[data-token]").text_content(), Token.objects.count()) == (secret, 1)
