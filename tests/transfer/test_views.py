import re

import pytest
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile
from tests.fixtures.browsers import get_accessibility_violations
from tests.fixtures.projects import run_queued_jobs

from newsjury.jobs.models import Job
from newsjury.transfer.models import ImportFile
from newsjury.transfer.tasks import cleanup

VOTES = "story_id,text,annotator,label\n" + "".join(
    f"{index},Profit {'rose' if index % 2 else 'fell'} {index},{name},{'pos' if index % 2 else 'neg'}\n"
    for index in range(30)
    for name in ("ann", "bo")
)
OUTCOMES = "story,label\n" + "".join(f"{index},{'pos' if index % 2 else 'neg'}\n" for index in range(30))


class ImportPageClient:
    """Submits the import page's forms as a browser without JavaScript would."""

    def __init__(self, project):
        self.client, self.url = project.create_client(), project.get_url("import/")

    def upload_files(self, **files):
        uploads = [SimpleUploadedFile(f"{name}.csv", text.encode()) for name, text in files.items()]
        return self.post_and_run_jobs({"action": "upload", "files": uploads})

    def submit_action(self, action, **changes):
        data = {"action": action}
        for form in self.client.get(self.url).context["forms"]:
            values = {field.html_name: changes.get(field.name, field.initial) for field in form}
            data |= {name: value for name, value in values.items() if value not in (None, False)}
        return self.post_and_run_jobs(data)

    def post_and_run_jobs(self, data):
        response = self.client.post(self.url, data)
        run_queued_jobs()
        return (self.client.get(self.url) if response.status_code == 302 else response).text


def test_table_kind_is_detected_for_each_file(make_project):
    files = {"a": OUTCOMES, "b": VOTES, "c": "date,title,price\n2024-03-18,Up,3\n", "d": "ticker,company\nA,Acme\n"}
    files |= {
        "e": "symbol,time,close\nA,2024-03-18 10:01,3\n",
        "our_companies": "symbol,name,description\nA,Acme,Big\n",
    }
    page = ImportPageClient(make_project()).upload_files(**files)
    kinds = [file.kind for file in ImportFile.objects.all()]
    assert kinds == ["outcomes", "votes", "stories", "companies", "prices", "companies"]
    assert "Ready. Stories: 30. Votes: 60." in page or "Ready. Votes: 60. Stories: 30." in page


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("text,date\nUp,03/04/2025\n", {"date_order": "dmy"}),
        ("text;x_n\nUp;1.234\n", {"decimal": "comma"}),
        ("text,published_at\nUp,2024-11-03 01:30\n", {"repeated_hour": "second"}),
        ("symbol,date,close\nA,2024-03-18,3\n", {"exchange": "XNYS"}),
        ("timestamp,close\n2024-03-18 10:01,3\n", {"symbol": "A"}),
        ("symbol,time,close\nA,2024-03-18 10:01,3\n", {"stamped": "end"}),
        ("symbol,open_time,close\nA,2024-03-18 10:01,3\n", {"bar_length": "1m"}),
        ("text,label\nUp,2\n", {"label_map": "2=positive"}),
        ("id,text\n1,Up\n2,Down, a lot\n", {"skip_bad_rows": "on"}),
    ],
)
def test_required_option_is_prompted_beside_error(make_project, content, options):
    admin = ImportPageClient(make_project(timezone="America/New_York"))
    assert 'role="alert"' in admin.upload_files(file=content)
    [form] = admin.client.get(admin.url).context["forms"]
    assert set(options) <= {field.name for field in form.get_prompted_fields()}
    assert "Ready." in admin.submit_action("preview", **options)
    assert ": 1 added" in admin.submit_action("import")


def test_column_mapping_and_table_kind_can_be_changed(make_project):
    project = make_project()
    admin = ImportPageClient(project)
    assert "found no text or headline column" in admin.upload_files(
        file='Ref,"What, said",Who,Call\n007,<script>x,ann,up\n'
    )
    page = admin.submit_action("preview", column_text="What, said", column_id="Ref")
    assert "Ready. Stories: 1." in page and "<script>x" not in page
    admin.submit_action("preview", table="votes")
    column_mapping = {"column_story": "Ref", "column_voter": "Who", "column_label": "Call", "column_text": "What, said"}
    assert "Votes: 1 added" in admin.submit_action("import", **column_mapping)
    assert project.export_table("votes")[["story", "voter", "label"]].values.tolist() == [["007", "ann", "positive"]]


def test_invalid_option_is_reported_at_its_field(make_project):
    admin = ImportPageClient(make_project())
    admin.upload_files(file="text\nUp\n")
    assert "is not a time zone" in admin.submit_action("import", timezone="Mars")
    assert not Job.objects.filter(kind="import").exists()


def test_rejected_file_can_be_retried_and_rejections_downloaded(make_project):
    admin = ImportPageClient(make_project())
    admin.upload_files(truth=OUTCOMES + "zz,pos\n", votes=VOTES)
    page = admin.submit_action("import")
    assert "Votes: 60 added" in page and "is not the id of a story" in page
    page = admin.submit_action("import", skip_bad_rows="on")
    assert "Outcomes: 30 added, 0 already there, 1 rejected." in page
    reasons = admin.client.get(re.search(r'href="(\S+rejected.csv)"', page)[1]).getvalue().decode()
    assert reasons.splitlines()[1].startswith('32,"truth.csv, line 32')


def test_upload_without_worker_is_reported_and_expires(make_project, advance_clock):
    project = make_project()
    admin = ImportPageClient(project)
    page = admin.client.post(
        admin.url, {"action": "upload", "files": SimpleUploadedFile("a", b"text\nUp")}, follow=True
    )
    advance_clock(seconds=10)
    assert "No worker is running" in admin.client.get(re.search(r'data-job="(.*?)"', page.text)[1]).json()["step"]
    path = ImportFile.objects.get().path
    cleanup.enqueue_cleanup_jobs(advance_clock(days=8))
    run_queued_jobs()
    assert not ImportFile.objects.exists() and not default_storage.exists(path)


@pytest.mark.browser
def test_importing_two_files_in_browser_opens_leaderboard(make_project, open_as_member):
    project = make_project()
    page = open_as_member(project.add_member("admin", "admin"), project.get_url("import/"))
    files = [
        {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
        for name, text in (("a", OUTCOMES), ("b", VOTES))
    ]
    with page.expect_navigation():
        page.set_input_files("#files", files)
    run_queued_jobs()
    page.get_by_text("Ready.").first.wait_for()
    assert get_accessibility_violations(page) == []
    with page.expect_navigation():
        page.get_by_role("button", name="Import 2 files").click()
    run_queued_jobs()
    page.wait_for_url("**/leaderboard/")
    assert project.export_table("leaderboard").set_index("voter").loc["ann", "n"] == "30"
    for path in ("export/", "feeds/"):
        page.goto(project.get_url(path))
        assert get_accessibility_violations(page) == []
