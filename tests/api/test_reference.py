"""The API as its documents describe it, on a running server."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis.checks import CHECKS, load_all_checks

from newsjury.api import throttling
from newsjury_ensemble.simulate import newsroom

pytestmark = pytest.mark.django_db(transaction=True)
DOCS = Path(__file__).parents[2] / "docs" / "api.md"


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def test_generated_requests_get_documented_responses(make_project, live_server, monkeypatch):
    monkeypatch.setattr(throttling, "MAX_REQUESTS_PER_MINUTE", 10**6)
    # A generated feed URL must not be looked up.
    monkeypatch.setattr("newsjury.feeds.http.resolve_url", lambda url: None)
    project = make_project(horizons="5m")
    for kind, table in newsroom(20, days=1).tables.items():
        project.import_table(kind, table)
    project.run_training()
    project.set_group(quota=100)
    headers = {"Authorization": f"Bearer {project.create_api_client('admin', 'admin', 'crowd').token}"}
    load_all_checks()
    names = ["not_a_server_error", "status_code_conformance", "content_type_conformance", "response_schema_conformance"]
    checks, statuses = CHECKS.get_by_names(names), set()
    operations = [
        result.ok()
        for result in schemathesis.openapi.from_url(f"{live_server.url}/api/v1/openapi.json").get_all_operations()
    ]
    assert len(operations) >= 18
    for operation in operations:
        for mode in schemathesis.GenerationMode:

            @settings(max_examples=4, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
            @given(operation.as_strategy(generation_mode=mode))
            def send_request(case):
                case.path_parameters |= {"slug": "news"}
                case.headers, case.cookies = {}, {}
                statuses.add(case.call_and_validate(headers=headers, checks=checks).status_code)

            send_request()
    assert {200, 202, 422} <= statuses


def test_documented_example_program_votes_and_is_ranked(make_project, live_server):
    project = make_project()
    project.import_table("stories", "text,label\nAcme beats,pos\nAcme misses,neg\nBorealis beats,pos\n")
    [example] = re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL)
    env = {
        "SITE": live_server.url,
        "PROJECT": "news",
        "TOKEN": project.create_api_client("my-model", program=True).token,
    }
    subprocess.run([sys.executable, "-c", example], env=os.environ | env, check=True, timeout=120)
    project.run_training()
    row = project.export_table("leaderboard").set_index("voter").loc["my-model"]
    assert (row["kind"], row["n"], row["accuracy"]) == ("program", "3", "1")


@pytest.mark.browser
def test_reference_page_works_offline_under_content_security_policy(make_project, open_as_member, live_server):
    project = make_project()
    page, requested_urls = open_as_member(project.add_member("admin", "admin"), "/"), []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto("/api/v1/docs")
    page.get_by_text("Retrain", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_placeholder("slug").fill("news")
    with page.expect_response("**/news/jobs") as response:
        page.get_by_role("button", name="Execute").click()
    assert response.value.status == 202
    assert all(url.startswith((live_server.url, "data:")) for url in requested_urls)
