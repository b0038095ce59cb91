"""API clients against a real web server."""

import html
import io
import re
import subprocess
import sys

import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_finished, request_started
from django.template.loader import render_to_string
from django.test import RequestFactory
from tests.fixtures.sites import wait_until
from urllib3 import encode_multipart_formdata

from newsjury.core import middleware
from newsjury.core.chunked import accept_chunked_bodies


def start_gunicorn(site):
    server = site.start("web", "--port", site.port, "--processes", 1)
    wait_until(lambda: server.poll() is not None or site.is_ready())
    assert server.poll() is None, site.log
    return server


def encode_stories_file(size):
    return encode_multipart_formdata({"file": ("stories.csv", b"text\n" + b"x" * size)})


def test_gunicorn_accepts_chunked_bodies_and_example_voter_survives_its_restart(site):
    site.run("project", "create", "news", "--live", "--delay", "1h")
    api_url = f"{site.url}/api/v1/projects/news"
    token = site.run(
        "member", "add", "news", "bot", "--role", "admin", "--group", "crowd", "--program", "--token"
    ).strip()
    headers = {"Authorization": f"Bearer {token}"}

    def post_chunked(path, body, content_type="application/json"):
        chunks = (body[start : start + 7000] for start in range(0, len(body), 7000))
        # The server drops a connection whose body it has refused, so none is reused.
        request_headers = headers | {"Content-Type": content_type, "Connection": "close"}
        return site.http.post(f"{api_url}/{path}", chunks, headers=request_headers)

    def count_votes():
        assert voter.poll() is None
        return len(site.http.get(f"{api_url}/votes", headers=headers).json()["items"])

    server = start_gunicorn(site)
    assert post_chunked("stories", b'[{"id": "a", "text": "Acme beats"}]').json()["added"] == 1
    assert post_chunked("stories", b" " * 3_000_000).status_code == 413
    assert post_chunked("imports/stories", *encode_stories_file(3_000_000)).status_code == 202

    context = {"project": {"live": True}, "api": api_url, "token": token, "first": "'positive'", "last": "'positive'"}
    script = html.unescape(render_to_string("api/examples/vote.txt", context))
    voter = subprocess.Popen(
        [sys.executable, "-c", script], env={"no_proxy": "*"}, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    site.processes.append(voter)
    wait_until(lambda: count_votes() == 1)
    site.http.close()
    server.terminate()
    server.wait()
    with voter.stderr:
        assert re.search(r"Retrying in \d+ s", voter.stderr.readline())
        start_gunicorn(site)
        post_chunked("stories", b'[{"id": "b", "text": "Acme wins"}]')
        wait_until(lambda: count_votes() == 2)


@pytest.mark.parametrize(("file_size", "expected_status"), [(5000, 202), (20_000, 413)])
def test_chunked_upload_is_stored_whole_or_rejected(make_project, settings, monkeypatch, file_size, expected_status):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 1000
    monkeypatch.setattr(middleware, "MAX_REQUEST_SIZE", 10_000)
    for signal in (request_started, request_finished):
        # Their receivers would close the test's database connection.
        monkeypatch.setattr(signal, "send", lambda **_: None)
    project = make_project()
    admin, (body, content_type) = project.create_api_client("admin", "admin"), encode_stories_file(file_size)
    headers = {"Authorization": f"Bearer {admin.token}", "Transfer-Encoding": "chunked"}
    environ = RequestFactory().generic("POST", admin.base_url + "imports/stories", headers=headers).environ
    environ |= {"CONTENT_TYPE": content_type, "wsgi.input": io.BytesIO(body), "wsgi.input_terminated": True}
    assert accept_chunked_bodies(WSGIHandler())(environ, lambda *_: None).status_code == expected_status
    sizes = [(settings.MEDIA_ROOT / file.path).stat().st_size for file in project.project.import_files.all()]
    assert sizes == [file_size + len("text\n")] * (expected_status == 202)
