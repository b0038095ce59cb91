"""The preview checks files against the project and each other, and predicts the import's summary."""

from tests.transfer.test_views import VOTES, ImportPageClient

from newsjury.projects.services import create_named_project
from newsjury.transfer.models import ImportFile
from newsjury_annotation.models import Story, Upload
from newsjury_annotation.services.undo import undo_import


def test_preview_predicts_summaries_of_dependent_files(make_project):
    project = make_project(story_count=1, timezone="UTC")
    admin = ImportPageClient(project)
    bars = "symbol,timestamp,close,series\nA,2024-03-18T14:01Z,10,intraday\nA,2024-03-18T14:02Z,{},intraday\n"
    admin.upload_files(votes="story,voter,label\ns1,ann,positive\ns2,ann,positive\n", prices=bars.format(11))
    admin.upload_files(
        stories="id,text,outlet,label\ns1,Story s1,,\ns2,New,Wire,positive\n",
        more_votes="story,voter,label\ns2,ann,positive\ns2,bo,positive\n",
        more_prices=bars.format(12),
        outcomes="story,label\ns1,positive\ns2,non-positive\n",
    )
    page = admin.submit_action("preview", stamped="end")
    predicted = {file.name: file.preview["summary"] for file in ImportFile.objects.all()}
    assert ">metadata<" in page and Upload.objects.count() == 1
    admin.submit_action("import")
    assert dict(ImportFile.objects.values_list("name", "summary")) == predicted
    assert predicted["more_votes.csv"] == "Votes: 1 added, 1 already there."


def test_preview_counts_every_kind_of_fault(make_project):
    project = make_project(story_count=3)
    project.import_table("votes", "story,voter,label\ns1,ann,positive\n")
    admin = ImportPageClient(project)
    rows = "s1,ann,negative\nx,bo,positive\ny,bo,positive\ns2,bo,perhaps\ns3,bo,maybe\ns2,cy,maybe\ns3,cy,positive\n"
    assert "Ready." not in admin.upload_files(votes="story,voter,label\n" + rows)
    labels, stories, conflict = ImportFile.objects.get().error.splitlines()
    assert "not one of the labels" in labels and "3 rows" in labels
    assert "not the id of a story" in stories and "2 rows" in stories
    assert "has another vote" in conflict
    [form] = admin.client.get(admin.url).context["forms"]
    assert {"replace", "skip_bad_rows", "label_map"} <= {field.name for field in form.get_prompted_fields()}
    expected = "Votes: 1 added, 1 corrected, 0 already there, 5 rejected."
    assert expected in admin.submit_action("preview", replace="on", skip_bad_rows="on")
    admin.submit_action("import")
    assert ImportFile.objects.get().summary == expected


def test_removing_a_file_updates_the_previews_that_depended_on_it(make_project):
    admin = ImportPageClient(make_project(story_count=1))
    assert (
        admin.upload_files(stories="id,text\nz,New\n", votes="story,voter,label\nz,ann,positive\n").count("Ready.") == 2
    )
    assert "is not the id of a story" in admin.post_and_run_jobs({"remove": ImportFile.objects.get(kind="stories").pk})


def test_votes_without_stories_are_previewed_and_undone_with_their_ids(make_project):
    project = make_project()
    admin = ImportPageClient(project)
    assert "Votes: 2 added" in admin.upload_files(votes="story,voter,label\na,ann,positive\nb,ann,positive\n")
    assert not Story.objects.exists()
    admin.submit_action("import")
    assert Story.objects.count() == 2
    undo_import(project.project)
    assert not Story.objects.exists()


def test_rare_spelling_requires_label_map(make_project):
    project = make_project()
    project.project = create_named_project("From files")
    admin = ImportPageClient(project)
    rows = "".join(f"{index},Text {index},ann,{'positive' if index % 2 else 'negative'}\n" for index in range(400))
    page = admin.upload_files(votes=VOTES.splitlines()[0] + f"\n{rows}0,Text 0,bo,postive\n")
    assert "postive" in ImportFile.objects.get().error and "Ready." not in page
    admin.submit_action("import")
    assert not Story.objects.exists()
    assert "Votes: 401 added" in admin.submit_action("import", label_map="postive=positive")
    project.project.refresh_from_db()
    assert project.project.labels == ["positive", "negative"]


def test_voter_in_other_letter_case_than_earlier_file_requires_voter_case(make_project):
    project = make_project(story_count=2)
    admin = ImportPageClient(project)
    page = admin.upload_files(
        first="story,voter,label\ns1,ann,positive\n", second="story,voter,label\ns2,Ann,positive\n"
    )
    assert page.count("Ready.") == 1 and "only in letter case" in page
    admin.submit_action("import", voter_case="merge")
    assert project.export_table("votes")["voter"].tolist() == ["ann", "ann"]
