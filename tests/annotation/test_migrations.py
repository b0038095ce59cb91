"""Migrations of the annotation app, run against stored data."""

import hashlib
from contextlib import contextmanager
from importlib import import_module

import pytest
from django.db import IntegrityError, connection
from django.db.migrations.executor import MigrationExecutor

from newsjury_annotation import models
from newsjury_annotation.models import Invitation, StoryQuota, Token, User
from newsjury_annotation.services import exclusion, quotas
from newsjury_annotation.services.members import compute_alias

BEFORE_RENAMES = ("annotation", "0011_upper_case_watermarks")
RENAMED_MODELS = ("AuditLogEntry", "Batch", "Group", "Guideline", "QuotaInvalidation", "StoryQuota", "SymbolWatermark")


@contextmanager
def use_schema(target):
    """Migrate back to `target`, yield its app registry, and migrate forwards again."""
    executor = MigrationExecutor(connection)
    try:
        yield executor.migrate([target]).apps
    finally:
        MigrationExecutor(connection).migrate(executor.loader.graph.leaf_nodes())


def read_renamed_tables():
    return {name: list(getattr(models, name).objects.order_by("pk").values()) for name in RENAMED_MODELS}


def test_renames_keep_rows_constraints_and_partial_indexes(transactional_db, make_project):
    project = make_project()
    project.import_table("stories", "id,text,symbol,published_at\na,Up,A,2024-03-04\nb,Down,A,2024-03-05")
    annotator = project.create_api_client("ann")
    annotator.post_vote(annotator.lease_batch()[0])
    project.create_client().post(project.get_url("instructions/"), {"action": "guidelines", "text": "Be brief."})
    exclusion.mark_as_pilot(project.project.guidelines.get(version=2))
    quotas.set_routing_caps(project.project, annotator.member.group_id, {project.get_story("b").pk: (4, 7)})
    quotas.invalidate_quotas(project.project, 3, 5)
    expected_rows = read_renamed_tables()
    assert all(expected_rows.values())

    with use_schema(BEFORE_RENAMES) as apps:
        places = apps.get_model("annotation", "Place").objects.filter(group__name="crowd").order_by("story__key")
        assert list(places.values_list("wanted", "taken", "routed")) == [(9, 1, None), (4, 1, 4)]

    assert read_renamed_tables() == expected_rows
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("SELECT name, sql FROM sqlite_master WHERE type = 'index'")
        else:
            cursor.execute("SELECT indexname, indexdef FROM pg_indexes")
        conditions = {name: (sql or "").partition(" WHERE ")[2] for name, sql in cursor.fetchall()}
    assert "reserved_count" in conditions["quota_available"] and "required_count" in conditions["quota_available"]
    assert "expired" in conditions["batch_open"] and "finished_at" in conditions["one_open_batch"]
    duplicate = StoryQuota.objects.first()
    duplicate.pk = None
    with pytest.raises(IntegrityError):
        duplicate.save()
    with pytest.raises(IntegrityError):
        StoryQuota.objects.update(reserved_count=-1)


def test_upgrade_rekeys_aliases_and_recovers_creators_from_the_log(transactional_db, make_project):
    project = make_project(story_count=1)
    migration = import_module("newsjury_annotation.migrations.0007_backfill_access")
    admin, votes = project.create_client(), "story,voter,label\ns1,alice,positive"
    project.import_table("votes", votes)
    timestamp = project.project.created_at.timestamp()
    unkeyed_alias = "removed-" + hashlib.sha256(f"{timestamp}:alice".encode()).hexdigest()[:10]
    project.project.voters.filter(name="alice").update(name=unkeyed_alias)
    for name in ("bot", "root"):
        admin.post(project.get_url(f"people/{project.add_member(name).voter_id}/"), {"action": "token"})
    admin.post(project.get_url(f"groups/{project.set_group().pk}/"), {"action": "invite", "days": 7})
    User.objects.filter(username="root").update(is_superuser=True)
    for model in (Token, Invitation):
        model.objects.update(created_by=None)

    with use_schema(BEFORE_RENAMES) as apps:
        migration.rekey_aliases(apps, None)
        migration.backfill_creators(apps, None)
    project.project.refresh_from_db()
    project.import_table("votes", votes)
    assert (
        project.export_table("votes")["voter"].tolist() == [compute_alias(project.project, "alice")] != [unkeyed_alias]
    )
    assert list(Token.objects.values_list("member__voter__name", "created_by__username")) == [("bot", "boss")]
    assert Invitation.objects.get().created_by.username == "boss"
