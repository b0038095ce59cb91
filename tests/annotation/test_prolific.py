"""Prolific's workers, signed links and submissions file. All ids and files are invented."""

import json
import threading
import time
from datetime import timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from django.contrib.sessions.models import Session
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.utils import timezone

from newsjury_annotation.models import Batch, Invitation, Member, Vote
from newsjury_annotation.prolific import links
from newsjury_annotation.services.members import remove_member

API = "/api/v1/projects/news/"


@pytest.fixture
def project(make_project):
    project = make_project(story_count=8)
    project.set_group(batch_size=2)
    return project


def create_invitation(project, group="crowd", code="C0DE", **fields):
    expires_at = timezone.now() + timedelta(days=1)
    return project.set_group(group).invitations.create(expires_at=expires_at, completion_code=code, **fields)


def build_link(invitation, participant="p1", session="one", token=None):
    link = f"/join/{invitation.secret}/?PROLIFIC_PID={participant}&STUDY_ID=study&SESSION_ID={session}"
    return f"{link}&prolific_token={token}" if token else link


def join_study(invitation, *ids):
    client = Client()
    assert client.post(build_link(invitation, *ids)).status_code == 302
    return client


def cast_votes(client, count=None):
    story_ids = [story["id"] for story in client.post(API + "batches").json()["stories"]][:count]
    for story_id in story_ids:
        client.post(API + "votes", {"story": story_id, "label": "positive"}, content_type="application/json")
    return story_ids


def get_code(client):
    return client.get(API + "standing").json()["completion_code"]


def test_one_browser_cannot_join_under_a_second_id(project):
    invitation = create_invitation(project)
    client = join_study(invitation)
    assert client.post(build_link(invitation, "p2", "two")).status_code == 403
    client.post("/logout/")
    assert client.post(build_link(invitation, "p2", "two")).status_code == 403
    assert Client().post(build_link(invitation, "p2", "one")).status_code == 403
    assert project.create_client("ann", "annotator").post(build_link(invitation, "p3", "three")).status_code == 403
    assert Member.objects.filter(submissions__isnull=False).count() == 1


def test_worker_resumes_after_logout_in_another_browser_and_through_a_revoked_link(project):
    invitation = create_invitation(project)
    client = join_study(invitation)
    assert cast_votes(client, 1) == ["s1"]
    client.post("/logout/")
    assert client.post(build_link(invitation)).status_code == 302
    Invitation.objects.update(revoked=True)
    other_browser = join_study(invitation)
    assert (cast_votes(other_browser), get_code(other_browser)) == (["s2"], "C0DE")
    for response in (client.post(build_link(invitation, session="two")), Client().get(build_link(invitation, "p2"))):
        assert response.status_code == 404 and "Return your submission" in response.text


def test_new_submission_after_logout_needs_the_same_browser(project):
    invitation = create_invitation(project)
    client = join_study(invitation)
    client.post("/logout/")
    link = build_link(invitation, session="two")
    assert [browser.post(link).status_code for browser in (Client(), client)] == [403, 302]


def test_link_opens_no_promoted_or_removed_account_and_no_other_project(make_project, project):
    invitation, other_project = create_invitation(project), make_project("other", story_count=1)
    join_study(invitation)
    other_client = join_study(create_invitation(other_project), "p1", "two")
    assert other_client.post(API + "batches").status_code == 404
    assert other_project.project.voters.get().name == "prolific-p1"
    worker = project.add_member("prolific-p1", "analyst")
    assert Client().post(build_link(invitation)).status_code == 403
    remove_member(worker)
    assert Client().post(build_link(invitation)).status_code == 403


def test_each_submission_has_its_own_batch_pay_and_code(project):
    project.set_group(pay=Decimal("0.1"))
    project.set_group("trained", batch_size=3, pay=Decimal("0.5"))
    first, second = create_invitation(project, code="FIRST"), create_invitation(project, "trained", "SECOND")
    client = join_study(first)
    cast_votes(client, 1)
    client.post(build_link(second, session="two"))
    assert (len(cast_votes(client)), get_code(client)) == (3, "SECOND")
    client.post(build_link(first))
    assert get_code(client) is None
    assert (len(cast_votes(client)), get_code(client)) == (1, "FIRST")
    expected = [("crowd", Decimal("0.1"), 1), ("trained", Decimal("0.5"), 3), ("crowd", Decimal("0.1"), 1)]
    assert list(Batch.objects.order_by("id").values_list("group__name", "pay", "vote_count")) == expected


def test_live_code_comes_after_a_batch_of_answers_or_a_long_wait(make_project, advance_clock):
    project = make_project(live=True)
    project.set_group(batch_size=3)
    invitation = create_invitation(project)
    steady, stopping = join_study(invitation), join_study(invitation, "p2", "two")
    codes = []
    for index in range(3):
        project.import_table("stories", f"id,text\nn{index},News {index}")
        for client in (steady, stopping)[: 1 if index else 2]:
            assert (len(cast_votes(client)), cast_votes(client)) == (1, [])
        codes.append(get_code(steady))
    assert codes == [None, None, "C0DE"]
    assert stopping.get(API + "standing").json()["remaining_answers"] == 2
    advance_clock(minutes=61)
    assert (cast_votes(stopping), get_code(stopping)) == ([], "C0DE")


@pytest.mark.browser
def test_signed_out_worker_returns_from_the_labelling_page_and_loses_no_vote(
    transactional_db, project, live_server, new_page
):
    page = new_page()
    page.goto(live_server.url + build_link(create_invitation(project)))
    page.get_by_role("button", name="Join and start").click()
    page.get_by_text("Story s1").wait_for()
    Session.objects.all().delete()
    page.keyboard.press("1")
    page.get_by_role("link", name="Sign in again").click()
    page.get_by_role("button", name="Continue").click()
    page.get_by_text("Story s2").wait_for()
    page.keyboard.press("1")
    page.get_by_text("Your completion code is C0DE.").wait_for()
    assert Vote.objects.count() == 2


@pytest.fixture(scope="module")
def private_keys():
    return [rsa.generate_private_key(65537, 2048) for _ in range(2)]


@pytest.fixture
def key_server(private_keys, settings, monkeypatch):
    """Serves the first key's public half on loopback, in the form of Prolific's JWKS."""
    public_key = jwt.algorithms.RSAAlgorithm.to_jwk(private_keys[0].public_key(), as_dict=True)
    body = json.dumps({"keys": [public_key | {"kid": "key-1", "alg": "RS256", "use": "sig"}]}).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(server.status_code)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status_code = 200
        monkeypatch.setenv("no_proxy", "*")
        settings.PROLIFIC_JWKS_URL = f"http://127.0.0.1:{server.server_port}/jwks.json"
        links._get_key_client.cache_clear()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def build_signed_link(key_server, private_keys):
    def build(invitation, participant="p1", session="one", *, key_index=0, payload=None, **overrides):
        ids = {"PROLIFIC_PID": participant, "STUDY_ID": "study", "SESSION_ID": session, "workspace_id": "ours"}
        claims = {
            "aud": "http://testserver" + build_link(invitation, participant, session),
            "exp": int(time.time()) + 120,
            "prolific": ids | (payload or {}),
        }
        key = jwt.PyJWK(jwt.algorithms.RSAAlgorithm.to_jwk(private_keys[key_index], as_dict=True))
        token = jwt.encode(claims | overrides, key, "RS256", headers={"kid": "key-1"})
        return build_link(invitation, participant, session, token)

    return build


def test_invalid_tokens_are_refused(project, build_signed_link):
    invitation = create_invitation(project, workspace_id="ours")
    cases = {
        "other key": {"key_index": 1},
        "expired": {"exp": int(time.time()) - 600},
        "other host": {"aud": "https://survey.example.org/"},
        "other invitation": {"aud": "http://testserver/join/other/"},
        "other participant": {"payload": {"PROLIFIC_PID": "p2"}},
        "other workspace": {"payload": {"workspace_id": "theirs"}},
    }
    urls = {name: build_signed_link(invitation, **options) for name, options in cases.items()}
    urls |= {"missing": build_link(invitation), "malformed": build_link(invitation, token="abc")}
    assert {name: Client().post(url).status_code for name, url in urls.items()} == dict.fromkeys(urls, 403)
    assert not Member.objects.exists()
    assert Client().post(build_signed_link(invitation, aud="testserver")).status_code == 302


def test_valid_token_opens_the_account_anywhere_and_makes_tokens_required(project, build_signed_link, monkeypatch):
    invitation, first_browser, second_browser = create_invitation(project), Client(), Client()
    link = build_signed_link(invitation)
    assert first_browser.get(link).status_code == 200
    assert second_browser.post(build_signed_link(invitation, session="two")).status_code == 302
    assert Client().post(build_link(invitation, "p2", "three")).status_code == 403
    monkeypatch.setattr(links, "CLOCK_SKEW_SECONDS", -600)
    assert [client.post(link).status_code for client in (Client(), first_browser, second_browser)] == [403, 302, 302]
    assert Member.objects.get().submissions.count() == 2


def test_key_server_failure_admits_nobody_and_can_be_retried(project, build_signed_link, key_server):
    link = build_signed_link(create_invitation(project))
    key_server.status_code = 500
    assert (Client().post(link).status_code, Member.objects.count()) == (503, 0)
    key_server.status_code = 200
    assert Client().post(link).status_code == 302


def upload_submissions(project, content):
    data = {"action": "match", "file": SimpleUploadedFile("prolific_export.csv", content)}
    return project.create_client().post(project.get_url("people/prolific/"), data)


@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8"), (";", "cp1252"), (",", "utf-8-sig")])
def test_submissions_file_gives_approve_and_reject_lists(project, delimiter, encoding):
    invitation = create_invitation(project)
    vote_counts = {"done": 2, "partial": 1, "flagged": 2, "paid": 2, "twice": 2, "invented": 2}
    for participant, vote_count in vote_counts.items():
        cast_votes(join_study(invitation, participant, f"s-{participant}"), vote_count)
    Member.objects.filter(voter__name="prolific-flagged").update(flag="0.2 seconds a story")
    rows = [(f"s-{name}", name, "AWAITING REVIEW") for name in ("done", "partial", "flagged", "twice", "absent")]
    rows += [("s-2", "twice", "AWAITING REVIEW"), ("s-paid", "paid", "APPROVED"), ("s-left", "left", "RETURNED")]
    lines = [
        ("Submission id", "Participant id", "Status", "Language"),
        *((*row, '"Français, English"') for row in rows),
    ]
    response = upload_submissions(project, "\r\n".join(map(delimiter.join, lines)).encode(encoding))

    matches = response.context["matches"]
    assert {decision: [match.row.participant_id for match in matches[decision]] for decision in matches} == {
        "approve": ["done"],
        "reject": ["absent"],
        "review": ["partial", "flagged", "twice", "twice"],
        "none": ["paid", "left"],
    }
    [unlisted] = response.context["unlisted"]
    project.create_client().post(
        project.get_url("people/prolific/"), {"action": "exclude", "voter": unlisted.member.voter_id}
    )
    assert set(Vote.objects.filter(status="excluded").values_list("voter__name", flat=True)) == {"prolific-invented"}


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        (b"id,text\n1,News", "no column 'Submission id'"),
        (b"\x00\x01\xff", "CSV"),
        (b"Submission id,Participant id,Status\nx,y,AWAITING REVIEW", "another study's export"),
    ],
)
def test_wrong_submissions_file_is_refused_with_the_cause(project, content, expected_error):
    assert expected_error in upload_submissions(project, content).context["form"].errors["file"][0]
