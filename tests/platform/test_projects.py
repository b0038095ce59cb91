import pandas as pd
import pytest
from django.core.management import call_command
from django.db import connection
from django.test import Client

from newsjury.accounts.services import get_setup_path
from newsjury_annotation.db import delete_in_chunks
from newsjury_annotation.models import AuditLogEntry, Project, Story, User, Vote
from newsjury_annotation.services.gold import mark_as_gold
from newsjury_ensemble import backtest
from newsjury_ensemble.simulate import DEFAULT_VOTERS, Voter, newsroom

ACCOUNT = {"username": "root", "password1": "correct-horse-7", "password2": "correct-horse-7"}


@pytest.mark.parametrize("labels", [("positive", "non-positive"), ("yes", "no"), ("negative", "neutral", "positive")])
def test_site_leaderboard_matches_backtest(make_project, labels):
    dataset = newsroom(
        120, days=3, labels=labels, voters=[*DEFAULT_VOTERS, Voter("hedger", "quants", 0.8, probabilities=True)]
    )
    project = make_project(labels=labels, horizons="5m")
    for kind, table in dataset.tables.items():
        project.import_table(kind, table)
    project.run_training()
    expected = backtest(**dataset.tables, horizons="5m", features="bow", models="lr").leaderboard
    actual = project.export_table("leaderboard").replace("", None).astype(expected.dtypes.to_dict())
    pd.testing.assert_frame_equal(actual, expected, atol=1e-6)


def test_setup_link_is_single_use(db):
    link = get_setup_path()
    assert Client().post("/setup/wrong/", ACCOUNT).status_code == 404
    assert Client().post(link, ACCOUNT).status_code == 302
    assert Client().post(link, {**ACCOUNT, "username": "second"}).status_code == 404
    assert list(User.objects.values_list("username", "is_superuser")) == [("root", True)]


def test_failed_sign_ins_are_throttled(db, advance_clock):
    Client().post(get_setup_path(), ACCOUNT)

    def sign_in(password):
        return Client().post("/login/", {"username": "Root", "password": password}).status_code

    assert [sign_in("guess") for _ in range(6)] == [200] * 5 + [429]
    assert sign_in("correct-horse-7") == 429
    advance_clock(minutes=16)
    assert sign_in("correct-horse-7") == 302


def test_submitting_unchanged_settings_is_no_op(make_project):
    project = make_project(labels="a,b,c", delay="5m")
    admin, expected_settings = project.create_client(), dict(project.project.stored_settings)
    for _, action, form in admin.get(project.get_url("settings/")).context["sections"]:
        values = {
            field.name: field.value() for field in form if field.value() is not None and field.value() is not False
        }
        assert admin.post(project.get_url("settings/"), {**values, "action": action}).status_code == 302
    assert Project.objects.get().stored_settings == expected_settings


def test_labels_cannot_change_once_votes_exist(make_project):
    project = make_project(story_count=1)
    project.create_api_client("ann").vote_on_batch()
    response = project.create_client().post(
        project.get_url("settings/"), {"action": "ProjectSettings", "labels": "up,down"}
    )
    assert b"cannot change" in response.content


def test_project_deletion_requires_slug_and_is_logged(make_project, settings):
    project, other = make_project(story_count=2), make_project("other", story_count=1)
    for owner in (project, other):
        owner.create_api_client("ann").vote_on_batch()
    project.run_training()
    admin = project.create_client()
    admin.post(project.get_url("settings/"), {"action": "delete", "confirmation": "other"})
    assert Vote.objects.count() == 3
    admin.post(project.get_url("settings/"), {"action": "delete", "confirmation": "news"})
    assert (Project.objects.get(), Vote.objects.count()) == (other.project, 1)
    assert AuditLogEntry.objects.values_list("actor", "text").first() == ("boss", "Deleted the project news.")
    assert not [path for path in settings.MEDIA_ROOT.rglob("*") if path.is_file()]


def test_chunked_deletion_cascades_and_keeps_unselected_rows(make_project, monkeypatch):
    monkeypatch.setattr("newsjury_annotation.db.DELETE_CHUNK_SIZE", 2)
    project = make_project(story_count=7)
    project.create_api_client("ann").vote_on_batch()
    mark_as_gold(project.get_story("s3"), "positive")
    delete_in_chunks(Story.objects.filter(key__in=["s1", "s3", "s4", "s7"]))
    connection.check_constraints()
    assert sorted(Story.objects.values_list("key", flat=True)) == ["s2", "s5", "s6"]
    assert sorted(Vote.objects.values_list("story__key", flat=True)) == ["s2", "s5", "s6"]


def test_menu_marks_one_item_as_active(make_project):
    for project, owner in (
        (make_project(story_count=1), "Stories"),
        (make_project("wire", story_count=1, live=True), "Ledger"),
    ):
        story, admin = f"stories/{project.get_story('s1').pk}/", project.create_client()
        for path, title in (("", "Overview"), (story, "Stories"), (story + "jury/", owner)):
            menu = admin.get(project.get_url(path)).context["menu"]()
            assert [name for _, links in menu for name, _, is_active in links if is_active] == [title]


def test_no_migration_is_missing(db, capsys):
    call_command("makemigrations", "--check", "--dry-run")
    assert "No changes" in capsys.readouterr().out
