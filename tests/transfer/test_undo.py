"""Undoing an import, and replacing stored rows."""

import io
import itertools
import random
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from newsjury.transfer.exports import export_table
from newsjury_annotation.imports.staging import PendingRows
from newsjury_annotation.models import ArchivedVote, Project, StoryQuota, Upload, Vote
from newsjury_annotation.selectors.imports import get_import
from newsjury_annotation.selectors.vote_history import iter_removed_votes
from newsjury_annotation.services import import_locks, undo, vote_revisions
from newsjury_annotation.services.labels import rename_label
from newsjury_annotation.services.story_edits import edit_story
from newsjury_annotation.services.undo import plan_undo, undo_import
from newsjury_ensemble.exceptions import InputError

STORED_TABLES = ("stories", "votes", "prices", "outcomes", "companies", "all-votes", "skips", "people")
DERIVED_TABLES = ("crowd-kit", "labels", "training-set")
TEXTS = ["Acme raises its outlook for the year", "Borealis loses its chief", "Stocks to watch: Acme", "Rain is due"]
STORIES = "id,text,published_at,symbol,topics\na,Acme rose,2024-03-18T14:00Z,ACME,oil\nb,Bor fell,2024-03-19T14:00Z,,\n"


def export_tables(project, names=STORED_TABLES):
    return {name: b"".join(export_table(project.project, name, "csv")).decode() for name in names}


def list_rows(project, table, *columns):
    return project.export_table(table)[list(columns)].values.tolist()


def generate_file(generator, kind, story_ids):
    """Return rows that partly repeat, partly contradict and partly extend those of other calls."""
    choose = generator.choice
    start = pd.Timestamp("2024-03-18T14:00Z")
    if kind == "stories":
        heading = choose(["outlet", "desk"])
        return [
            {"id": key, "text": choose(TEXTS), "published_at": start + pd.Timedelta(minutes=choose([1, 2, 3]))}
            | {"symbol": choose(["", "ACME"]), "topics": choose(["", "oil", "gas"]), heading: choose(["x", "y"])}
            | {"label": choose(["", "up", "down"]), f"x_{heading}_size": choose([1.5, 2.5])}
            for key in generator.sample("abcdef", 3)
        ]
    if kind == "companies":
        names = {"ACME": "Acme", "BOR": "Borealis", "CY": "Cygnus"}
        return [{"symbol": key, "name": names[key], "exchange": choose("XY")} for key in generator.sample([*names], 2)]
    if kind == "prices":
        times = pd.date_range(start + pd.Timedelta(minutes=choose([0, 2, 60])), periods=12, freq="min")
        closes = np.arange(12) * choose([0.1, -0.1]) + 50
        return pd.DataFrame({"symbol": "ACME", "timestamp": times, "close": closes, "series": "intraday"})
    if kind == "outcomes":
        return [{"story": key, "label": choose(["up", "flat", "down"])} for key in generator.sample(story_ids, 2)]
    pairs = generator.sample(list(itertools.product(story_ids[:3], ["ann", "bo", "cy"])), 4)
    vote_values = [{"label": "up"}, {"label": "down"}, {"p_up": 0.25, "p_flat": 0.75}]
    return [{"story": key, "voter": voter, "group": f"{voter}-desk", **choose(vote_values)} for key, voter in pairs]


@pytest.mark.parametrize("seed", range(2))
def test_import_then_undo_restores_every_export(make_project, seed):
    generator = random.Random(seed)
    project = make_project(labels="up,flat,down", positive="up", horizons="5m", timezone="UTC")
    kinds = ["stories", "votes", "votes", "prices", "prices", "outcomes", "companies", "companies", "stories"]
    snapshots = []
    for kind in ["stories", *generator.sample(kinds, len(kinds))]:
        snapshots.append(export_tables(project))
        if len(snapshots) - 1 == len(kinds) // 2:
            derived_snapshot = export_tables(project, DERIVED_TABLES)
        story_ids = pd.read_csv(io.StringIO(snapshots[-1]["stories"]))["id"].tolist()
        rows = pd.DataFrame(generate_file(generator, kind, story_ids))
        preview = project.import_table(kind, rows, replace=True, pending=PendingRows())
        assert str(project.import_table(kind, rows, replace=True)) == str(preview)
    for index, snapshot in reversed(list(enumerate(snapshots))):
        undo_import(project.project)
        assert export_tables(project) == snapshot
        if index == len(kinds) // 2:
            assert export_tables(project, DERIVED_TABLES) == derived_snapshot
    assert not StoryQuota.objects.exists() and project.project.groups.count() == 3


@pytest.mark.parametrize("order", list(itertools.permutations([2, 3, 4])))
def test_undo_in_any_order_keeps_latest_remaining_value(make_project, order):
    project = make_project(labels="v2,v3,v4")
    project.import_table("stories", "id,text\na,v1\n")
    for number in (2, 3, 4):
        project.import_table("votes", f"story,text,voter,label\na,v{number},ann,v{number}\n", replace=True)
    remaining = {2, 3, 4}
    for number in order:
        undo_import(project.project, number)
        remaining.remove(number)
        assert project.get_story("a").text == f"v{max(remaining, default=1)}"
        assert list_rows(project, "votes", "label") == [[f"v{max(remaining)}"] for _ in sorted(remaining)[:1]]
        assert sorted(project.export_table("all-votes")["label"]) == [
            f"v{remaining_number}" for remaining_number in sorted(remaining)
        ]
        removed = pd.concat(iter_removed_votes(project.project, get_import(project.project, number)))
        assert removed["label"].tolist() == [f"v{number}"]


def test_undo_excludes_stories_with_votes_or_leases_and_reimport_restores_them(make_project):
    project = make_project(story_count=4)
    project.set_group(batch_size=2)
    annotator = project.create_api_client("ann")
    voted_id, leased_id = annotator.lease_batch()
    annotator.post_vote(voted_id)
    plan = plan_undo(project.project, get_import(project.project))
    assert (plan.stories_removed, plan.stories_excluded) == (2, 2)
    assert undo_import(project.project)[1] == plan
    assert project.export_table("stories").empty and project.create_api_client("bo").lease_batch() == []
    assert annotator.post_vote(leased_id).status_code == 200
    assert list_rows(project, "all-votes", "story", "story_excluded") == [[voted_id, "true"], [leased_id, "true"]]
    with pytest.raises(InputError, match="already been undone"):
        undo_import(project.project, 1)

    summary = project.import_table("stories", f"id,text,symbol\n{voted_id},Story {voted_id},ACME\n")
    assert (summary.number, summary.corrected) == (2, 1)
    assert list_rows(project, "votes", "story") == [[voted_id]]


def test_interrupted_undo_is_completed_by_running_it_again(make_project, monkeypatch):
    project = make_project()
    before = export_tables(project)
    project.import_table(
        "votes", "story,text,voter,label\n" + "".join(f"{key},Text {key},ann,positive\n" for key in "abcde")
    )
    monkeypatch.setattr(undo, "CHUNK_SIZE", 2)
    remove_votes = vote_revisions.remove_votes

    def fail_after_first_chunk(*arguments):
        remove_votes(*arguments)
        raise OSError("disk full")

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(vote_revisions, "remove_votes", fail_after_first_chunk)
        undo_import(project.project)
    assert (Vote.objects.count(), ArchivedVote.objects.count()) == (3, 2)
    undo_import(project.project)
    assert export_tables(project) == before and ArchivedVote.objects.count() == 5
    assert not Upload.objects.filter(done=False).exists()


def test_undo_that_loses_its_lock_reports_retry_and_marks_results_stale(make_project, monkeypatch, advance_clock):
    project = make_project()
    project.import_table(
        "votes", "story,text,voter,label\n" + "".join(f"{key},Text {key},ann,positive\n" for key in "abcde")
    )
    monkeypatch.setattr(undo, "CHUNK_SIZE", 2)

    def expire_lock():
        advance_clock(minutes=1)
        import_locks.delete_dead_imports(Upload.objects.all())

    with monkeypatch.context() as patch, pytest.raises(InputError, match="Run it again to complete it"):
        patch.setattr(undo, "yield_to_writers", expire_lock)
        undo_import(project.project)
    assert Project.objects.get().revised_at is not None
    undo_import(project.project)
    assert (Vote.objects.count(), ArchivedVote.objects.count()) == (0, 5)


@pytest.mark.parametrize("correct", [undo_import, lambda project: rename_label(project, "up", "rise")])
def test_undo_and_label_change_wait_until_replacements_are_applied(make_project, monkeypatch, advance_clock, correct):
    project = make_project(labels="up,down")
    project.import_table("votes", "story,text,voter,label\n" + "".join(f"{key},Text {key},ann,down\n" for key in "abc"))
    monkeypatch.setattr(vote_revisions, "CHUNK_SIZE", 1)
    monkeypatch.setattr(import_locks, "LOCK_TIMEOUT", timedelta(0))

    def assert_locked():
        advance_clock(seconds=20)
        with monkeypatch.context() as nested, pytest.raises(import_locks.ImportLockedError):
            nested.setattr(vote_revisions, "yield_to_writers", lambda: None)
            correct(Project.objects.get())

    with monkeypatch.context() as patch:
        patch.setattr(vote_revisions, "yield_to_writers", assert_locked)
        project.import_table("votes", "story,voter,label\n" + "".join(f"{key},ann,up\n" for key in "abc"), replace=True)
    assert not Upload.objects.filter(done=False).exists()
    correct(project.project)
    assert list(Vote.objects.values_list("label", flat=True)) in (["down"] * 3, ["rise"] * 3)


def test_default_undo_skips_feed_polls(make_project):
    project = make_project(story_count=1)
    project.import_table("stories", "id,text\npolled,From a feed\n", from_feed=True)
    undo_import(project.project)
    assert list_rows(project, "stories", "id") == [["polled"]]
    with pytest.raises(InputError, match="no import to undo"):
        undo_import(project.project)


@pytest.mark.parametrize(
    ("column", "value", "exported"),
    [
        ("text", "Acme soared", "Acme soared"),
        ("published_at", "2024-03-20T10:00-04:00", "2024-03-20T14:00:00Z"),
        ("symbol", "BOR", "BOR"),
        ("topics", "gas", "gas"),
    ],
)
def test_differing_story_is_rejected_without_replace(make_project, column, value, exported):
    project = make_project()
    project.import_table("stories", STORIES)
    project.import_table("votes", "story,voter,label\na,ann,positive\n")
    rows = pd.read_csv(io.StringIO(STORIES))
    rows.loc[0, column] = value
    with pytest.raises(InputError, match=r"'a' is the id of a story .* --replace"):
        project.import_table("stories", rows)
    assert str(project.import_table("stories", rows, replace=True)) == "Stories: 0 added, 1 corrected, 1 already there."
    assert project.export_table("stories")[column][0] == exported
    assert column in project.get_story("a").revisions.get().previous
    project.import_table("votes", "story,voter,label\na,bo,positive\n")
    assert list_rows(project, "all-votes", "earlier_text") == [[str(column == "text").lower()], ["false"]]
    assert project.create_api_client("cy").lease_batch() == (["b", "a"] if column == "published_at" else ["a", "b"])


def test_undo_of_replacement_keeps_later_edit(make_project):
    project = make_project()
    project.import_table("stories", STORIES)
    project.import_table("stories", "id,text,symbol\na,Acme soared,BOR\n", replace=True)
    edit_story(project.get_story("a"), symbol="CY")
    undo_import(project.project)
    assert list_rows(project, "stories", "text", "symbol")[0] == ["Acme rose", "CY"]


def test_replaced_vote_keeps_history_and_is_not_counted_after_round_trip(make_project):
    project, copy = make_project(story_count=2), make_project("copy", story_count=2)
    project.import_table(
        "votes", "story,voter,label,seconds\ns1,ann,positive,4\ns2,ann,positive,5\ns1,spam,positive,1\n"
    )
    corrected = "story,voter,probability\ns1,ann,0.25\n"
    with pytest.raises(InputError, match="--replace"):
        project.import_table("votes", corrected)
    assert project.import_table("votes", corrected, replace=True).corrected == 1
    Vote.objects.filter(voter__name="spam").update(status=Vote.Status.EXCLUDED)
    history = project.export_table("all-votes").query("story == 's1' and voter == 'ann'")[
        ["label", "probability", "status"]
    ]
    assert history.values.tolist() == [["", "0.25", "counted"], ["positive", "", "replaced"]]
    assert list_rows(project, "votes", "seconds") == [["4"], ["5"]]
    copy.import_table("votes", export_tables(project)["all-votes"])
    assert copy.export_table("votes").equals(project.export_table("votes"))


def generate_bars(start, day_count, seed=0):
    days = pd.bdate_range(start, periods=day_count)
    times = [day + pd.Timedelta(minutes=571 + minute) for day in days for minute in range(390)]
    closes = np.round(100 + np.random.default_rng(seed).normal(0, 0.03, len(times)).cumsum(), 2)
    return pd.DataFrame({"symbol": "ACME", "timestamp": times, "close": closes})


@pytest.mark.parametrize("wrong_options", [{"timezone": "UTC"}, {"timezone": "Asia/Tokyo"}, {"stamped": "start"}])
def test_replace_removes_wrongly_timed_prices(make_project, wrong_options):
    project, expected = (make_project(slug, timezone="America/New_York") for slug in ("news", "expected"))
    # The clocks change on 10 March, so a wrong zone gives two different offsets.
    earlier, bars = generate_bars("2024-03-06", 1, seed=1), generate_bars("2024-03-07", 4)
    for target in (project, expected):
        target.import_table("prices", earlier, stamped="end")
    expected.import_table("prices", bars, stamped="end")
    project.import_table("prices", bars, **{"stamped": "end", **wrong_options})
    wrong_prices = project.export_table("prices")
    with pytest.raises(InputError, match="--replace"):
        project.import_table("prices", bars, stamped="end")
    assert project.import_table("prices", bars, stamped="end", replace=True).corrected == len(bars)
    assert project.export_table("prices").equals(expected.export_table("prices"))
    undo_import(project.project)
    assert project.export_table("prices").equals(wrong_prices)


def test_replace_keeps_prices_that_the_file_does_not_repeat(make_project):
    project, bars = make_project(timezone="UTC"), generate_bars("2024-03-07", 2)
    project.import_table("prices", bars[:390], stamped="end")
    assert project.import_table("prices", bars[390:], stamped="end", replace=True).added == 390
    assert (
        project.import_table("prices", bars.iloc[[0, -1]].assign(close=101.5), stamped="end", replace=True).corrected
        == 2
    )
    assert len(project.export_table("prices")) == len(bars)


def test_exported_price_outcomes_do_not_outrank_corrected_prices(make_project):
    bars = "symbol,timestamp,close\nACME,2024-03-18T14:00Z,10\nACME,2024-03-18T14:05Z,{}\n"
    project, copy = (make_project(slug, horizons="5m") for slug in ("news", "copy"))
    for target in (project, copy):
        target.import_table("stories", STORIES)
    project.import_table("prices", bars.format(11), stamped="end")
    for target in (project, copy):
        target.import_table("outcomes", export_tables(project)["outcomes"])
        assert list_rows(target, "outcomes", "label") == [["positive"]]
    for target in (project, copy):
        target.import_table("prices", bars.format(9), stamped="end")
        assert list_rows(target, "outcomes", "label") == [["non-positive"]]


@pytest.mark.parametrize("live", [False, True])
def test_metadata_and_arrival_time_survive_round_trip(make_project, live):
    project, copy = make_project(live=live), make_project("copy", live=live)
    row = {"id": "a", "text": "Up", "published_at": "2024-03-18T14:00Z", "received_at": "2024-03-18T14:30Z"}
    project.import_table(
        "stories", pd.DataFrame([row | {"outlet": 'Le "Monde" \\', "pk": "a/b\nc"}, {"id": "b", "text": "Down"}])
    )
    exported = project.export_table("stories")
    assert exported.loc[0, ["received_at", "outlet"]].tolist() == ["2024-03-18T14:30:00Z", 'Le "Monde" \\']
    copy.import_table("stories", export_tables(project)["stories"])
    assert copy.export_table("stories").equals(exported)
    items = project.create_api_client("analyst", "analyst").get("stories").json()["items"]
    assert [item["outlet"] for item in items] == ['Le "Monde" \\', ""]
    assert project.import_table("stories", "id,text,region\na,Up,EU\n").corrected == 1
    with pytest.raises(InputError, match="another value of 'region'"):
        project.import_table("stories", "id,text,region\na,Up,US\n")
