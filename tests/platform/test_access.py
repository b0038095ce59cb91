"""The permissions of every route, for every kind of user."""

import re

import pytest
from django.test import Client
from django.urls import URLResolver, get_resolver

from newsjury.api.root import api
from newsjury.jobs.models import Job
from newsjury.transfer.exports import TABLE_DESCRIPTIONS
from newsjury_annotation.services.gold import create_gold_story
from newsjury_annotation.services.members import issue_token
from newsjury_ensemble.simulate import newsroom

RULE_LEVELS = {"public": 0, "signed-in": 1, "annotator": 2, "analyst": 3, "admin": 4, "site-admin": 5}
USER_LEVELS = {"stranger": 0, "outsider": 1, "annotator": 2, "analyst": 3, "admin": 4}
SECRETS = ("expert-1", "GOLD-REASON", "America/Chicago", "sim-00040")


def iter_page_routes(patterns=None, prefix=""):
    for entry in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(entry.pattern).removeprefix("^").removesuffix("$")
        if isinstance(entry, URLResolver):
            yield from iter_page_routes(entry.url_patterns, route)
        elif not hasattr(entry.callback, "rule") and entry.callback.__module__.startswith("ninja.operation"):
            continue
        elif entry.name != "api-root":
            yield "/" + route, getattr(entry.callback, "rule", None)


def iter_api_operations():
    for router in api._get_bound_routers():
        for path, view in router.path_operations.items():
            for operation in view.operations:
                rules = {getattr(auth, "rule", None) for auth in operation.auth_callbacks} or {None}
                yield f"/api/v1{path}", operation.methods[0], rules.pop() if len(rules) == 1 else None


def test_every_route_declares_permission_rule():
    assert [route for route, *_, rule in [*iter_page_routes(), *iter_api_operations()] if rule not in RULE_LEVELS] == []
    assert len(list(iter_api_operations())) >= 8


@pytest.fixture
def project(make_project):
    news = make_project(timezone="America/Chicago", horizons="5m")
    news.set_group(quota=100, batch_size=2)
    for kind, table in newsroom(40, days=1).tables.items():
        news.import_table(kind, table)
    create_gold_story(news.project, "Gold", "", "", "positive", "GOLD-REASON", practice=False)
    news.run_training()
    return news


def build_path(route, project):
    rows = {
        "stories": project.get_story("sim-00040"),
        "people": project.add_member("someone").voter,
        "groups": project.set_group(),
        "jobs": Job.objects.first(),
    }
    row = next((row for word, row in rows.items() if f"/{word}/" in route), rows["stories"])
    parameters = {"slug": "news", "pk": row.pk, "format": "csv", "name": "votes", "key": "5m", "queue": "blind"}
    return re.sub(
        r"\(\?P<(\w+)>.*?\)|<(?:\w+:)?(\w+)>|{(\w+)}",
        lambda match: str(parameters.get(match[match.lastindex], 1)),
        route,
    )


@pytest.mark.parametrize("visitor", USER_LEVELS)
def test_every_route_enforces_its_permission_rule(make_project, project, visitor):
    if visitor == "stranger":
        browser, program = Client(), Client()
    else:
        member_project, role = (make_project("other"), "admin") if visitor == "outsider" else (project, visitor)
        browser = member_project.create_client("visitor", role)
        program = Client(headers={"Authorization": f"Bearer {issue_token(member_project.add_member('visitor', role))}"})
    responses = []
    for route, rule in iter_page_routes():
        path = build_path(route, project)
        if RULE_LEVELS[rule] <= USER_LEVELS[visitor]:
            responses.append(response := browser.get(path))
            assert response.status_code < 500 and response.status_code != 403, path
            continue
        for response in (browser.get(path), browser.post(path)):
            responses.append(response)
            assert (
                response.url.startswith("/login/") if visitor == "stranger" else response.status_code in (403, 404)
            ), path
    for route, method, rule in iter_api_operations():
        for client in (browser, program):
            responses.append(response := client.generic(method, build_path(route, project), "{}", "application/json"))
            if RULE_LEVELS[rule] > USER_LEVELS[visitor]:
                assert response.status_code in ((401,) if visitor == "stranger" else (403, 404)), route
            else:
                assert response.status_code < 500 and response.status_code != 401, route
    if USER_LEVELS[visitor] < RULE_LEVELS["analyst"]:
        responses += [browser.get(project.get_url(f"export/{name}.csv")) for name in TABLE_DESCRIPTIONS]
        content = b"".join(response.getvalue() for response in responses).decode()
        assert [secret for secret in SECRETS if secret in content] == []


def test_analyst_cannot_edit_story_or_export_pay(project):
    analyst, story = project.create_client("visitor", "analyst"), project.get_story("sim-00040")
    analyst.post(project.get_url(f"stories/{story.pk}/"), {"action": "exclude"})
    assert not project.get_story("sim-00040").excluded
    assert analyst.get(project.get_url("export/people.csv")).status_code in (403, 404)


def test_ids_of_another_project_return_404(make_project, project):
    admin = make_project("other").create_client()
    for route, _ in iter_page_routes():
        if "<int:pk>" in route and "<slug:slug>" in route:
            assert admin.get(build_path(route, project).replace("/news/", "/other/")).status_code == 404, route
