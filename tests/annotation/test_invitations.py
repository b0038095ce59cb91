import html
import re
from datetime import timedelta

import pytest
from django.test import Client
from tests.fixtures.projects import ApiClient

from newsjury_annotation.models import Invitation, Member, User, Voter
from newsjury_annotation.services import exclusion

ACCOUNT_FIELDS = {"username": "ann", "password1": "correct-horse-7", "password2": "correct-horse-7"}


@pytest.fixture
def project(make_project):
    return make_project(story_count=4)


def create_invitation_path(project, **fields):
    url = project.get_url(f"groups/{project.set_group('trained', batch_size=2).pk}/")
    response = project.create_client().post(
        url, {"action": "invite", "days": 7, **fields}, follow=True, HTTP_HOST="localhost"
    )
    assert b"works only on this machine" in response.content
    return html.unescape(re.findall(r"<code data-link>http://localhost(.*?)<", response.content.decode())[-1])


def test_invitation_adds_annotator_to_its_group(project):
    assert Client().post(create_invitation_path(project), ACCOUNT_FIELDS).url == project.get_url("label/")
    member = Member.objects.get(user__username="ann")
    assert (member.role, member.group.name) == ("annotator", "trained")


def test_expired_or_revoked_invitation_returns_404(project, advance_clock):
    expired = create_invitation_path(project)
    advance_clock(days=8)
    revoked = create_invitation_path(project)
    invitation = Invitation.objects.latest("id")
    project.create_client().post(project.get_url(f"groups/{invitation.group_id}/"), {"revoke": invitation.pk})
    assert [Client().post(link, ACCOUNT_FIELDS).status_code for link in (expired, revoked)] == [404, 404]


def test_invitation_rejects_name_of_imported_voter(project):
    project.import_table("votes", "story,voter,label\ns1,Ann,positive")
    assert (
        b"already has votes under this name" in Client().post(create_invitation_path(project), ACCOUNT_FIELDS).content
    )
    assert not User.objects.filter(username="ann").exists()


def fill_prolific_ids(link, session="one"):
    return (
        link.replace("{{%PROLIFIC_PID%}}", "5f3a").replace("{{%STUDY_ID%}}", "s").replace("{{%SESSION_ID%}}", session)
    )


def test_prolific_submission_gets_completion_code_after_one_batch(project):
    link, worker, api = create_invitation_path(project, completion_code="C0DE"), Client(), "/api/v1/projects/news/"

    def vote_on_batch():
        stories = worker.post(api + "batches").json()["stories"]
        for story in stories:
            assert worker.get(api + "standing").json()["completion_code"] is None
            worker.post(api + "votes", {"story": story["id"], "label": "positive"}, content_type="application/json")
        return len(stories)

    worker.post(fill_prolific_ids(link))
    assert [vote_on_batch(), vote_on_batch()] == [2, 0]
    assert worker.get(api + "standing").json()["completion_url"].endswith("/submissions/complete?cc=C0DE")
    worker.post(fill_prolific_ids(link, session="two"))
    assert vote_on_batch() == 2


def test_participant_id_alone_does_not_authenticate(project):
    link, anonymous_client = create_invitation_path(project, completion_code="C0DE"), Client()
    assert Client().post(link).status_code == 400
    Client().post(fill_prolific_ids(link))
    assert anonymous_client.post(fill_prolific_ids(link, session="other")).status_code == 403
    assert anonymous_client.post("/api/v1/projects/news/batches").status_code == 401


def test_consent_and_profile_are_required_before_leasing(project):
    project.update_fields(consent="We keep your votes.", asks_profile=True)
    annotator, browser = project.create_api_client("ann"), project.create_client("ann", "annotator")
    assert annotator.post("batches").status_code == 403
    assert browser.get(project.get_url("label/")).url == project.get_url("welcome/")
    assert browser.post(project.get_url("welcome/"), {"age": 30}).status_code == 200
    browser.post(project.get_url("welcome/"), {"age": 30, "finance": "some", "consent": "on"})
    assert Voter.objects.get(name="ann").profile == {"age": 30, "finance": "some"}
    assert annotator.lease_batch()


def test_project_admin_cannot_reset_password_of_other_projects_member(make_project, project):
    make_project("other").add_member("ann", "admin")
    admin = project.create_client()
    links = [
        admin.post(project.get_url(f"people/{project.add_member(name).voter_id}/"), {"action": "link"}).context.get(
            "link"
        )
        for name in ("ann", "bo")
    ]
    assert links[0] is None
    passwords = {"new_password1": "correct-horse-7", "new_password2": "correct-horse-7"}
    assert [Client().post(links[1], passwords).status_code for _ in range(2)] == [302, 404]


def test_completion_url_is_parsed_and_submissions_have_no_rest_period(project):
    link, worker = (
        create_invitation_path(project, completion_code="https://app.prolific.com/submissions/complete?cc=C0DE"),
        Client(),
    )
    assert Invitation.objects.get().completion_code == "C0DE"
    project.set_group("trained", rest=timedelta(hours=1))
    for session in ("one", "two"):
        worker.post(fill_prolific_ids(link, session))
        for story in worker.post("/api/v1/projects/news/batches").json()["stories"]:
            vote = {"story": story["id"], "label": "positive"}
            worker.post("/api/v1/projects/news/votes", vote, content_type="application/json")
    page = project.create_client().get(project.get_url(f"people/{Voter.objects.get(name='prolific-5f3a').pk}/")).text
    assert "<code>two</code>, study <code>s</code>: 2 votes" in page


@pytest.mark.browser
def test_paused_worker_sees_return_advice_unless_submission_is_complete(project, open_as_member):
    link = fill_prolific_ids(create_invitation_path(project, completion_code="C0DE"))
    Client().post(link)
    worker = Member.objects.get(user__username="prolific-5f3a")
    exclusion.pause_member(worker)
    page = open_as_member(worker, project.get_url("label/"))
    page.get_by_text("return your submission on Prolific").wait_for()
    exclusion.clear_flags(worker)
    ApiClient(worker).vote_on_batch()
    exclusion.pause_member(worker)
    page.reload()
    page.get_by_text("Your completion code is C0DE.").wait_for()
    assert page.get_by_text("return your submission on Prolific").is_hidden()
