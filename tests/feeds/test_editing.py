from datetime import timedelta

import pytest
from tests.feeds.test_news import build_rss, get_headlines

from newsjury.cli import main
from newsjury.feeds.http import ALLOWLIST_VARIABLE
from newsjury.feeds.services import edit_feed, subscribe_feed, unsubscribe_feed
from newsjury.jobs.models import Job
from newsjury.jobs.services import cancel_job
from newsjury_annotation.models import Story

LONG_ID = "urn-uuid-1225c695-cfb8-4ebb"


@pytest.fixture
def items():
    return {"1": "First", LONG_ID: "Second"}


@pytest.fixture
def server(start_server, items, monkeypatch):
    monkeypatch.setenv(ALLOWLIST_VARIABLE, "127.0.0.1")
    monkeypatch.setattr("newsjury.startup.open_database", lambda: None)
    return start_server(lambda request: request.send_body(build_rss(**items)))


@pytest.mark.parametrize("interface", ["page", "command", "api"])
def test_new_symbol_applies_only_to_new_items_and_is_logged(make_project, server, items, run_poll, interface):
    project = make_project(live=True)
    feed = run_poll(subscribe_feed(project.project, f"{server.url}/?key=secret", timedelta(minutes=2)))
    for symbol in ("ACME", "BOREA", ""):
        if interface == "page":
            project.create_client().post(
                project.get_url(f"feeds/{feed.pk}/"), {"address": feed.address, "symbol": symbol}
            )
        elif interface == "command":
            main(["feed", "edit", "news", str(feed.pk), "--symbol", symbol])
        else:
            admin = project.create_api_client("owner", "admin")
            response = admin.client.patch(f"{admin.base_url}feeds/{feed.pk}", {"symbol": symbol}, "application/json")
            assert response.json()["symbol"] == symbol
        items[f"new{symbol}"] = "New"
        assert run_poll(feed).summary == f"Stories: 1 added, {len(items) - 1} already there."
    assert list(Story.objects.order_by("id").values_list("symbol", flat=True)) == ["", "", "ACME", "BOREA", ""]
    assert feed.every == timedelta(minutes=2)
    log = list(project.project.audit_log.filter(text__startswith="Changed feed").values_list("text", flat=True))
    assert (len(log), "the symbol ACME" in log[-1], "secret" in str(log)) == (3, True, False)


@pytest.mark.parametrize("removed", [False, True])
def test_subscribing_again_with_a_symbol_stores_no_story_twice(make_project, server, run_poll, removed):
    project = make_project(live=True).project
    feed = run_poll(subscribe_feed(project, server.url))
    if removed:
        unsubscribe_feed(feed)
    assert run_poll(subscribe_feed(project, server.url, symbol="ACME")).summary == "Stories: 0 added, 2 already there."


def test_new_host_imports_only_changed_items(make_project, server, start_server, items, run_poll):
    items["2"] = "Third"
    feed = run_poll(subscribe_feed(make_project().project, server.url))
    edit_feed(
        feed, address=start_server(lambda request: request.send_body(build_rss(**items | {"2": "Unrelated"}))).url
    )
    run_poll(feed)
    assert get_headlines() == ["Third", "Second", "First", "Unrelated"]


def test_api_manages_feeds_and_rejects_invalid_edits(make_project, server):
    admin = make_project().create_api_client("owner", "admin")
    first, second = (admin.post("feeds", address=f"{server.url}/{path}", every="1m").json() for path in "ab")
    invalid_changes = {
        "another feed": {"address": second["address"]},
        "starts with https://": {"address": ""},
        "at most every 30 seconds": {"every": "1s"},
        "at most 20 characters": {"symbol": "X" * 21},
        "ticker: Extra inputs": {"ticker": "ACME"},
    }
    for message, changes in invalid_changes.items():
        response = admin.client.patch(f"{admin.base_url}feeds/{first['id']}", changes, "application/json")
        assert (response.status_code, message in response.json()["detail"]) == (422, True)
    assert [admin.client.delete(f"{admin.base_url}feeds/{second['id']}").status_code for _ in range(2)] == [204, 404]
    assert admin.get("feeds").json()["items"] == [first]


def test_cancelled_poll_does_not_count_as_failure(make_project, server, run_poll, monkeypatch):
    def cancel_poll(feed, progress):
        cancel_job(Job.objects.get())
        progress.__self__._renew_lease()
        progress(0.5, "Reading")

    monkeypatch.setattr("newsjury.feeds.news.poll_news", cancel_poll)
    feed = run_poll(subscribe_feed(make_project().project, server.url))
    assert (Job.objects.get().state, feed.error, feed.failure_count) == ("cancelled", "", 0)
