"""Changing labels, stories and rulings, on pages, by command and in the API."""

from datetime import timedelta

import pytest
from tests.fixtures.projects import run_queued_jobs

from newsjury.cli import main
from newsjury.transfer.services import change_labels
from newsjury_annotation.models import ArchivedVote, Member, Project, StoryQuota
from newsjury_annotation.selectors.stories import StoryFilter, filter_stories
from newsjury_annotation.services.gold import create_gold_story, mark_as_gold, unmark_gold
from newsjury_annotation.services.projects import update_settings
from newsjury_annotation.services.rulings import draw_blind_sample, record_ruling
from newsjury_annotation.services.story_edits import edit_story
from newsjury_annotation.services.undo import undo_import
from newsjury_annotation.services.votes import cast_vote, parse_vote_value
from newsjury_ensemble.exceptions import InputError

STORIES = "id,text,outlet,2024\na,Acme rose,Wire,x\nb,Bor fell,Blog,\nc,Cy is flat,blog,\n"
VOTES = "story,voter,label,p_up,p_flat,p_down\na,ann,up,,,\nb,ann,flat,,,\nc,ann,,0.4,0.25,0.35\n"


@pytest.fixture
def project(make_project):
    project = make_project(labels="up,flat,down", positive="up")
    project.import_table("stories", STORIES)
    project.import_table("votes", VOTES)
    return project


@pytest.fixture
def run_command(monkeypatch, capsys):
    monkeypatch.setattr("newsjury.startup.open_database", lambda: None)

    def run(*arguments):
        main([str(argument) for argument in arguments])
        return capsys.readouterr().out

    return run


def list_rows(project, table, *columns):
    project.project.refresh_from_db()
    return project.export_table(table)[list(columns)].values.tolist()


def test_rename_changes_votes_outcomes_gold_and_positive_label(make_project):
    project = make_project(story_count=2)
    project.import_table("votes", "story,voter,label\ns1,ann,positive\n")
    project.import_table("outcomes", "story,target,label\ns1,label,positive\ns1,5m,positive\n")
    mark_as_gold(project.get_story("s2"), "positive")
    change_labels(project.project, "rename", "Positive", "bullish")
    assert (project.project.labels, project.project.settings.positive_label) == (["bullish", "non-positive"], "bullish")
    assert list_rows(project, "all-votes", "label") == [["bullish"]] and project.get_story("s2").gold.label == "bullish"
    assert list_rows(project, "outcomes", "target", "label") == [["label", "bullish"], ["5m", "positive"]]


def test_merge_sums_probabilities_and_keeps_previous_labels(project):
    change_labels(project.project, "merge", "flat", "down")
    change_labels(project.project, "add", "mixed")
    assert list_rows(project, "votes", "label", "p_up", "p_down", "p_mixed") == [
        ["up", "", "", ""],
        ["down", "", "", ""],
        ["", "0.4", "0.6", "0"],
    ]
    assert project.get_story("c").votes.get().label == "down"
    assert ["b", "flat", "merged"] in list_rows(project, "all-votes", "story", "label", "status")


def test_undo_restores_replaced_vote_under_current_labels(project):
    project.import_table("votes", "story,voter,label\na,ann,down\nc,ann,down\n", replace=True)
    change_labels(project.project, "rename", "up", "rise")
    change_labels(project.project, "add", "up")
    undo_import(project.project)
    assert list_rows(project, "votes", "label", "p_rise", "p_up") == [
        ["rise", "", ""],
        ["flat", "", ""],
        ["", "0.4", "0"],
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("rename", "up", "DOWN"), "merge them"),
        (("rename", "sideways", "x"), "not one of the labels"),
        (("rename", "up", " "), "1 to 100 characters"),
        (("add", "a,b"), "comma"),
        (("merge", "up", "up"), "itself"),
    ],
)
def test_invalid_label_change_is_rejected(project, arguments, message):
    with pytest.raises(InputError, match=message):
        change_labels(project.project, *arguments)
    assert Project.objects.get().labels == ["up", "flat", "down"]
    assert not project.project.uploads.filter(done=False).exists()


def test_votes_in_transit_survive_label_change(project):
    annotator = project.create_api_client("bo")
    annotator.lease_batch()
    stale_member = Member.objects.select_related("project").get(pk=annotator.member.pk)
    vote_value = parse_vote_value(stale_member.project, None, None, {"flat": 0.5, "down": 0.25, "up": 0.25})
    change_labels(project.project, "merge", "flat", "down")
    cast_vote(stale_member, "a", vote_value)
    assert annotator.post_vote("b", "flat").status_code == 200
    assert list_rows(project, "votes", "label", "probability")[-2:] == [["", "0.25"], ["down", ""]]


def test_edit_marks_votes_on_earlier_text(project):
    early, late = project.create_api_client("bo"), project.create_api_client("cy")
    early.lease_batch()
    assert "earlier text: 1." in edit_story(project.get_story("a"), text="Acme fell")
    early.post_vote("a", "up")
    late.vote_on_batch("down")
    rows = project.export_table("all-votes").query("story == 'a'")[["voter", "earlier_text", "status"]].values.tolist()
    assert rows == [["ann", "true", "counted"], ["bo", "true", "counted"], ["cy", "false", "counted"]]
    page = project.create_client().get(project.get_url(f"stories/{project.get_story('a').pk}/")).text
    assert page.count(">earlier text<") == 2 and "Acme rose" in page and "outlet: Wire" in page
    project.import_table("votes", "story,voter,label\na,ann,down\n", replace=True)
    assert list_rows(project, "all-votes", "voter", "earlier_text")[0] == ["ann", "false"]


@pytest.mark.parametrize(
    "values", [{"text": ""}, {"published_at": "2024-03-18"}, {"published_at": "2024-03-18 10:00"}, {"symbol": "A,B"}]
)
def test_invalid_edit_is_rejected(project, values):
    with pytest.raises(InputError, match=f"^{next(iter(values))}: "):
        edit_story(project.get_story("a"), **values)
    assert not project.get_story("a").revisions.exists()


def test_practice_story_can_be_edited_on_its_page(project):
    story = create_gold_story(project.project, "Acme rsoe", "Line\nbreak", "", "up", "", practice=True)
    data = {"action": "edit", "headline": "Acme rose", "text": "Line\r\nbreak"}
    project.create_client().post(project.get_url(f"stories/{story.pk}/"), data)
    assert (project.get_story(story.key).headline, project.get_story(story.key).text) == ("Acme rose", "Line\nbreak")


def test_gold_votes_count_within_quota_once_story_is_ordinary(make_project):
    project = make_project(story_count=1)
    project.set_group(quota=2)
    project.update_fields(entry_test=1)
    mark_as_gold(project.get_story("s1"), "positive")
    annotators = [project.create_api_client(name) for name in ("ann", "bo", "cy")]
    for annotator in annotators:
        assert annotator.lease_batch() == ["s1"]
    annotators[0].post_vote("s1")
    assert "now count: 1." in unmark_gold(project.get_story("s1"))
    for annotator in annotators[1:]:
        assert annotator.post_vote("s1").status_code == 200
    assert list_rows(project, "all-votes", "status") == [["counted"], ["counted"], ["surplus"]]
    assert StoryQuota.objects.get(group__name="crowd").reserved_count == 2


def test_changed_blind_ruling_no_longer_scores(project):
    admin = project.create_client()
    draw_blind_sample(project.project, 3)
    url = project.get_url(f"stories/{project.get_story('a').pk}/")
    for _ in range(2):
        assert "Choose another label" in admin.post(url, {"rule": "down"}, follow=True).text
        assert list_rows(project, "outcomes", "label", "source") == [["down", "blind"]]
    admin.post(url, {"rule": "up"})
    assert list_rows(project, "outcomes", "label", "source") == [["up", "ruling"]]
    record_ruling(project.get_story("a"), "flat", project.add_member("second", "admin").voter)
    assert list_rows(project, "outcomes", "label", "source") == [["flat", "blind"]]


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({"column": "outlet", "value": "BLOG"}, "bc"),
        ({"column": "2024", "value": "x"}, "a"),
        ({"column": "outlet"}, "d"),
        ({"import_number": 3}, "d"),
        ({"import_number": 1, "q": "fell"}, "b"),
    ],
)
def test_filter_by_import_and_metadata(project, conditions, expected):
    project.import_table("stories", "id,text\nd,Dune fell\n")
    assert sorted(story.key for story in filter_stories(project.project, StoryFilter(**conditions))) == list(expected)


@pytest.mark.parametrize("query", ["", "?import_number=x&q=Acme", "?import_number=9", "?column=outlt&value=Blog"])
def test_missing_or_invalid_filter_excludes_nothing(project, query):
    assert (
        'role="alert"' in project.create_client().post(project.get_url(f"stories/{query}"), {"action": "exclude"}).text
    )
    project.create_client("analyst", "analyst").post(project.get_url("stories/?q=Acme"), {"action": "exclude"})
    assert len(project.export_table("stories")) == 3


@pytest.mark.parametrize("interface", ["page", "command", "api"])
def test_each_correction_is_applied_logged_and_marks_results_out_of_date(project, run_command, interface):
    browser, program = project.create_client(), project.create_api_client("program", "admin")
    story_path = f"stories/{project.get_story('a').pk}/"
    corrections = [
        (
            ("labels/", {"action": "rename", "label": "up", "name": "rise"}),
            "label rename news up rise",
            "labels/rename",
        ),
        (("labels/", {"action": "add", "name": "mixed"}), "label add news mixed", "labels/add"),
        (
            ("labels/", {"action": "merge", "label": "flat", "into": "down"}),
            "label merge news flat down",
            "labels/merge",
        ),
        ((story_path, {"action": "edit", "text": "Edited"}), "story edit news a --text Edited", "stories/edit"),
        ((story_path, {"action": "gold", "label": "rise"}), "story gold news a rise", "stories/gold"),
        ((story_path, {"action": "ordinary"}), "story ordinary news a", "stories/ordinary"),
        (("stories/?q=Bor", {"action": "exclude"}), "story exclude news --words Bor", "stories/exclude"),
        (("import/history/2/undo/", {}), "import-undo news", "import-undo"),
    ]
    for (path, data), command, operation in corrections:
        before = Project.objects.get().revised_at, project.project.audit_log.count()
        if interface == "page":
            assert browser.post(project.get_url(path), data).status_code == 302
        elif interface == "command":
            run_command(*command.split())
        else:
            body = {name: value for name, value in data.items() if name != "action"}
            body |= {"story": "a"} if path == story_path else {"q": "Bor"} if "?" in path else {}
            assert program.post(operation, body).status_code in (200, 202), operation
        run_queued_jobs()
        assert Project.objects.get().revised_at != before[0] and project.project.audit_log.count() > before[1], command
    assert list_rows(project, "stories", "text") == [["Edited"], ["Cy is flat"]]
    assert project.project.labels == ["rise", "down", "mixed"] and project.export_table("all-votes").empty
    assert "b,ann,flat" in browser.get(project.get_url("import/history/2/votes.csv")).getvalue().decode()
    assert "Download its votes" in browser.get(project.get_url("import/history/")).text


def test_previews_of_undo_and_import_change_nothing(project, run_command, tmp_path):
    program, file = project.create_api_client("program", "admin"), tmp_path / "stories.csv"
    file.write_text("id,text\na,Other\nz,New\n")
    assert "Votes moved to the archive: 3." in run_command("import-undo", "news", "--dry-run")
    assert "Stories excluded instead" in project.create_client().get(project.get_url("import/history/1/undo/")).text
    assert program.get("import-undo").json()["changes"]["votes_removed"] == 3
    assert "1 added, 1 corrected" in run_command("import", "news", "stories", file, "--replace", "--dry-run")
    response = program.post("stories?replace=true&dry_run=true", [{"id": "a", "text": "Other"}]).json()
    assert (response["corrected"], response["number"]) == (1, None)
    with file.open() as content:
        job = program.client.post(
            f"{program.base_url}imports/stories?replace=true&dry_run=true", {"file": content}
        ).json()
    run_queued_jobs()
    assert "1 added, 1 corrected" in program.get(f"jobs/{job['id']}").json()["summary"]
    assert [item["number"] for item in program.get("imports").json()["items"]] == [2, 1]
    assert len(run_command("import-list", "news").splitlines()) == 2
    assert project.get_story("a").text == "Acme rose" and len(project.export_table("votes")) == 3


def test_api_rejects_misspelled_condition(project):
    response = project.create_api_client("program", "admin").post(
        "stories/exclude", {"import_number": 1, "sybmol": "ACME"}
    )
    assert response.status_code == 422 and len(project.export_table("stories")) == 3


def test_seal_hides_metadata_that_may_hold_outcomes(make_project):
    project = make_project()
    for value in ("0.04321", "0.05678"):
        rows = f"id,text,published_at,outlet,return_1d\na,Acme rose,2024-03-18T14:00Z,Wire,{value}\n"
        project.import_table("stories", rows, replace=True)
    client, path = project.create_client(), project.get_url(f"stories/{project.get_story('a').pk}/")
    assert "0.04321" in client.get(path).text and "return_1d" in project.export_table("stories")
    update_settings(project.project, seal_from="2024-03-01")
    for text in (client.get(path).text, project.export_table("stories").to_csv()):
        assert "Wire" in text and "0.04321" not in text and "0.05678" not in text
    with pytest.raises(InputError, match="metadata columns: outlet"):
        filter_stories(project.project, StoryFilter(column="return_1d", value="0.05678"))


@pytest.mark.parametrize(
    ("symbol", "day", "expected"), [("ACME", 2, ["early"]), ("ACME", 4, []), ("BOR", 4, ["early"])]
)
def test_corrected_story_counts_as_seen_at_its_new_time_and_symbol(make_project, symbol, day, expected):
    project, header = make_project(horizons="1d"), "id,text,symbol,published_at\n"
    project.import_table("stories", header + "seen,Down,CY,2025-03-01T10:00Z")
    ann = project.create_api_client("ann")
    project.set_group(rest=timedelta(0))
    assert ann.vote_on_batch() == ["seen"]
    project.import_table(
        "stories", header + f"seen,Down,{symbol},2025-03-0{day}T10:00Z\nearly,Up,ACME,2025-03-03T10:00Z", replace=True
    )
    assert ann.lease_batch() == expected


def test_voter_of_an_undone_import_can_be_anonymised(project, run_command):
    undo_import(project.project)
    run_command("member", "remove", project.project.slug, "Ann", "--anonymise")
    assert [vote.voter_name[:8] for vote in ArchivedVote.objects.all()] == ["removed-"] * 3
    assert not project.project.voters.exists()
