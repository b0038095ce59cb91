"""A client that polls with `after` receives every row, also those that were hidden when it passed them."""

import random
import threading

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from newsjury.api import cursors, selectors
from newsjury_annotation.models import Voter
from newsjury_annotation.services import exclusion, vote_sql


class PollingClient:
    """Keeps only the `after` value between requests."""

    def __init__(self, project, table, *columns, **query):
        self.caller, self.table, self.columns = project.create_api_client(f"{table}-reader", "analyst"), table, columns
        self.query = {**query, "after": 0}

    def poll_rows(self):
        rows = []
        while True:
            page = self.caller.get(self.table, **self.query).json()
            rows += [tuple(row[column] for column in self.columns) for row in page["items"]]
            self.query["after"] = page["after"]
            if not page["next"]:
                return rows


@pytest.mark.parametrize("limit", [1, 4, 1000])
def test_return_forecasts_are_delivered_once_when_the_first_price_arrives(
    make_project, advance_clock, run_tick, add_stories, add_price, limit
):
    project = make_project(live=True, delay="1m")
    client = PollingClient(project, "forecasts", "story", "target", limit=limit)
    add_stories(project, "a", "b")
    advance_clock(seconds=61)
    run_tick()
    assert client.poll_rows() == [("a", "label"), ("b", "label")]
    add_price(project, 100)
    add_stories(project, "c")
    run_tick()
    advance_clock(seconds=61)
    run_tick()
    expected = [(story, target) for story in "abc" for target in ("1m", "5m", "15m", "1h", "2h", "3h")]
    assert client.poll_rows() == expected
    assert client.poll_rows() == []
    exported = list(project.export_table("forecasts")[["story", "target"]].itertuples(index=False, name=None))
    assert PollingClient(project, "forecasts", "story", "target", limit=limit).poll_rows() == exported


def test_rows_of_a_story_are_delivered_when_it_is_included_again(make_project, advance_clock, run_tick, add_stories):
    project = make_project(live=True, delay="1m")
    add_stories(project, "a", "b")
    project.create_api_client("ann").vote_on_batch()
    advance_clock(seconds=61)
    run_tick()
    clients = [
        PollingClient(project, "stories", "id"),
        PollingClient(project, "votes", "story"),
        PollingClient(project, "forecasts", "story", voter="jury"),
    ]
    for excluded, expected in ((True, [("b",)]), (False, [("a",)]), (False, [])):
        exclusion.review_story(project.get_story("a"), excluded=excluded)
        assert [client.poll_rows() for client in clients] == [expected] * 3


def test_votes_are_delivered_when_they_count_again(make_project, advance_clock):
    project = make_project(story_count=1)
    project.create_api_client("pilot").vote_on_batch()
    guideline = project.project.guidelines.first()
    exclusion.mark_as_pilot(guideline)
    for name in ("ann", "bob"):
        project.create_api_client(name).vote_on_batch()
    exclusion.exclude_voters(project.project, [ann := Voter.objects.get(name="ann")])
    client = PollingClient(project, "votes", "voter")
    assert client.poll_rows() == [("bob",)]
    # `include_voter` changes this field first, and the votes in later transactions.
    Voter.objects.filter(pk=ann.pk).update(excluded=False)
    assert client.poll_rows() == []
    advance_clock(seconds=1)
    exclusion.include_voter(ann)
    assert client.poll_rows() == [("ann",)]
    advance_clock(seconds=1)
    exclusion.restore_pilot_votes(guideline)
    assert client.poll_rows() == [("pilot",)]


def test_votes_of_an_import_that_was_running_are_delivered(make_project):
    project = make_project(story_count=1)
    project.import_table("votes", "story,voter,label\ns1,imported,positive")
    project.create_api_client("ann").vote_on_batch()
    client = PollingClient(project, "votes", "voter")
    for done, expected in ((False, [("ann",)]), (True, [("imported",)])):
        project.project.uploads.filter(kind="votes").update(done=done)
        assert client.poll_rows() == expected


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite commits votes in the order of their ids")
def test_vote_that_commits_after_a_later_one_is_delivered(transactional_db, make_project, monkeypatch):
    project = make_project(story_count=2)
    ann, bob, client = (
        project.create_api_client("ann"),
        project.create_api_client("bob"),
        PollingClient(project, "votes", "voter"),
    )
    assert ann.lease_batch() == bob.lease_batch()
    insert_vote, inserted, resumed = vote_sql.insert_vote, threading.Event(), threading.Event()

    def insert_and_wait(*arguments):
        monkeypatch.setattr(vote_sql, "insert_vote", insert_vote)
        insert_vote(*arguments)
        inserted.set()
        resumed.wait(30)

    monkeypatch.setattr(vote_sql, "insert_vote", insert_and_wait)
    thread = threading.Thread(target=lambda: (ann.post_vote("s1"), connection.close()))
    thread.start()
    assert inserted.wait(30)
    bob.post_vote("s2")
    threading.Timer(1, resumed.set).start()
    rows = client.poll_rows()
    thread.join()
    assert rows + client.poll_rows() == [("ann",), ("bob",)]


@pytest.mark.parametrize("seed", range(5))
def test_no_row_is_missed_when_keys_change_between_pages(make_project, seed):
    project, generator = make_project().project, random.Random(seed)
    row_keys, hidden, received, after = [], set(), set(), 0

    def read_rows(position, keys):
        rows = enumerate(row_keys, 1)
        visible = [(index, key) for index, key in rows if index > position and key not in hidden]
        return [(index, index) for index, key in visible if not keys or key in keys["story"]]

    for step in range(90):
        if step < 30:
            row_keys += generator.choices(range(6), k=2)
            hidden ^= {generator.randrange(6)}
        page = cursors.read_page(project, after, 3, {"story": list(hidden)}, read_rows)
        received, after = received | set(page.rows), page.after
    assert received >= {index for index, _ in read_rows(0, {})}
    assert (page.rows, page.has_more) == ([], False)


def test_after_is_refused_where_it_has_no_meaning(make_project):
    analyst = make_project().create_api_client("al", "analyst")
    assert analyst.get("stories", after=7 * cursors.STATE_STRIDE).status_code == 410
    assert "only a live project" in analyst.get("forecasts", after=5).json()["detail"]


@pytest.mark.skipif(connection.vendor != "sqlite", reason="reads SQLite's query plan")
def test_hidden_stories_are_found_without_reading_the_others(make_project):
    project = make_project(story_count=3).project
    with CaptureQueriesContext(connection) as queries:
        selectors.get_hidden_story_ids(project)
    with connection.cursor() as cursor:
        plans = [cursor.execute(f"EXPLAIN QUERY PLAN {query['sql']}").fetchall()[0][-1] for query in queries]
    assert "story_excluded" in plans[0]
    assert "gold" in plans[1]
