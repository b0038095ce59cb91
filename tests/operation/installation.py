"""A real installation, with helpers for fault injection and inspection."""

import contextlib
import io
import sqlite3
import threading
import time

import pandas as pd
import requests
from tests.fixtures.sites import Site, wait_until

_CREATE_PROJECT_SCRIPT = """
from datetime import timedelta
import pandas as pd
from newsjury_annotation import imports
from newsjury_annotation.services import members, projects

project = projects.create_project("news", features="bow", models="lr,nb", study="board")
projects.save_group(project, "crowd", quota=3, batch_size=20, rest=timedelta(0))
labels = ["positive", "non-positive"] * ({stories} // 2)
texts = [f"The company said that its sales {{'rose' if i % 2 else 'fell'}} by {{i}}." for i in range({stories})]
imports.import_table(project, "stories", pd.DataFrame({{"id": range({stories}), "text": texts, "label": labels}}))
for index in range(4):
    print(members.issue_token(members.add_member(project, f"p{{index}}", "annotator")))
"""


class Installation(Site):
    def run_python(self, code, *, migrated=True):
        """Run `code` in a process of this installation, and return its standard output."""
        if migrated:
            self.copy_migrated_database()
        preamble = "from newsjury.startup import open_database; open_database()\n" if migrated else ""
        return self.run("shell", "-v", "0", "-c", preamble + code)

    def add_project(self, story_count=100):
        """Create the project `news`, and return the tokens of its four annotators."""
        return self.run_python(_CREATE_PROJECT_SCRIPT.format(stories=story_count)).split()

    def enqueue_job(self, kind="train", arguments="", preamble=""):
        code = f"""
from newsjury.jobs.services import enqueue_job
from newsjury_annotation.models import Project
{preamble}
print(enqueue_job({kind!r}, Project.objects.get(), {arguments}).pk)
"""
        return int(self.run_python(code))

    def start_isolated(self, *arguments):
        """Start a command with its own data directory, as on another machine."""
        self.env["NEWSJURY_HOME"] = str(self.directory / f"machine-{len(self.processes)}")
        try:
            return self.start(*arguments)
        finally:
            self.env["NEWSJURY_HOME"] = str(self.data_directory)

    def start_web(self, *arguments):
        server = self.start_isolated("web", "--port", self.port, *arguments)
        wait_until(lambda: server.poll() is not None or self.is_ready())
        assert server.poll() is None, self.log
        return server

    def open_connection(self):
        if url := self.env.get("DATABASE_URL"):
            import psycopg

            return psycopg.connect(url)
        return sqlite3.connect(self.data_directory / "newsjury.sqlite3", timeout=60)

    def execute_sql(self, statement):
        with contextlib.closing(self.open_connection()) as database:
            cursor = database.execute(statement)
            rows = cursor.fetchall() if cursor.description else None
            database.commit()
        return rows

    def get_job_fields(self, pk, fields="state"):
        return self.execute_sql(f"SELECT {fields} FROM jobs_job WHERE id = {pk}")[0]

    def wait_for_job(self, pk):
        wait_until(lambda: self.get_job_fields(pk, "finished_at")[0])
        assert self.get_job_fields(pk, "state, error") == ("done", ""), self.log

    def export_table(self, name):
        return pd.read_csv(io.StringIO(self.run("export", "news", name)), dtype=str)

    def get_votes(self):
        """Return every stored vote as (voter, story), sorted."""
        tables = "annotation_vote JOIN annotation_voter v ON v.id = voter_id JOIN annotation_story s ON s.id = story_id"
        return sorted(self.execute_sql(f"SELECT v.name, s.key FROM {tables}"))


class VotingClients:
    """Annotators who vote in threads and, like the labelling page, resend a vote until it is acknowledged."""

    def __init__(self, site, tokens):
        self.site, self.acknowledged, self.errors, self._stop = site, [], [], threading.Event()
        self._threads = [threading.Thread(target=self._cast_votes, args=pair) for pair in enumerate(tokens)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def wait_for_votes(self, vote_count=20):
        expected_count = len(self.acknowledged) + vote_count
        wait_until(lambda: len(self.acknowledged) >= expected_count)

    def _cast_votes(self, index, token):
        with requests.Session() as http:
            http.trust_env, http.headers["Authorization"] = False, f"Bearer {token}"
            while batch := self._post_until_accepted(http, "batches", {}):
                for story in batch["stories"]:
                    if not self._post_until_accepted(http, "votes", {"story": story["id"], "label": "positive"}):
                        return
                    self.acknowledged.append((f"p{index}", story["id"]))

    def _post_until_accepted(self, http, path, body):
        while not self._stop.is_set():
            # Slowly enough that the stories last through any test.
            time.sleep(0.05)
            with contextlib.suppress(requests.RequestException):
                response = http.post(f"{self.site.url}/api/v1/projects/news/{path}", json=body, timeout=90)
                if response.ok:
                    return response.json()
                self.errors.append((response.status_code, response.text))
        return None
