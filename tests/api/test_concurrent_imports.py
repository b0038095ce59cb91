"""API pushes that are concurrent with a file import."""

import pandas as pd
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from newsjury_annotation.imports import STORE_FUNCTIONS


@pytest.fixture
def during_import(monkeypatch):
    """Register a callback for when the next import of a table has written its rows, but not committed them."""

    def register_callback(kind, callback):
        store = STORE_FUNCTIONS[kind]

        def store_and_call(staging, table):
            monkeypatch.setitem(STORE_FUNCTIONS, kind, store)
            store(staging, table)
            callback()

        monkeypatch.setitem(STORE_FUNCTIONS, kind, store_and_call)

    return register_callback


def test_pushed_story_is_leasable_during_import_and_cursor_skips_no_story(make_project, during_import):
    project, first_page = make_project(live=True), {}
    admin, annotator = project.create_api_client("admin", "admin"), project.create_api_client("ann")

    def push_rows():
        assert admin.post("stories", [{"id": "new", "text": "Pushed"}]).json()["added"] == 1
        assert annotator.lease_batch() == ["new"]
        assert admin.post("stories", [{"id": "old", "text": "Filed"}]).status_code == 503
        first_page.update(admin.get("stories").json())

    during_import("stories", push_rows)
    project.import_table("stories", "id,text,published_at\nold,Filed,2020-01-02T10:00Z\n")
    rows = first_page["items"] + admin.get("stories", after=first_page["after"]).json()["items"]
    assert [row["id"] for row in rows] == ["old", "new"]
    assert list(project.project.uploads.values_list("kind", "done")) == [("stories", True)] * 2


def test_price_push_of_many_symbols_needs_few_queries_during_import(make_project, during_import):
    project = make_project(live=True)
    admin = project.create_api_client("admin", "admin")
    bars = [{"symbol": f"S{index}", "timestamp": "2024-03-18T14:06:00Z", "close": 1} for index in range(600)]

    def push_rows():
        with CaptureQueriesContext(connection) as queries:
            assert admin.post("prices", bars).json()["added"] == 600
        assert len(queries) < 60

    during_import("prices", push_rows)
    project.import_table("prices", pd.DataFrame(bars[:1]).assign(timestamp="2024-03-18T14:05:00Z"))
    assert len(project.export_table("prices")) == 601
