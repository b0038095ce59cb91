import json

from django.core.files.uploadedfile import SimpleUploadedFile

from newsjury.api.root import api


def build_valid_body(schema, operation):
    """The body is validated first, so it needs each required field and no other."""
    body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
    fields = schema["components"]["schemas"][body["$ref"].rpartition("/")[2]] if "$ref" in body else {}
    types = {name: fields["properties"][name].get("type") for name in fields.get("required", [])}
    return {name: 1 if type_name in ("integer", "number") else "unreadable" for name, type_name in types.items()}


def test_every_operation_rejects_an_unknown_query_parameter(make_project):
    admin = make_project().create_api_client("admin", "admin", "crowd")
    schema = api.get_openapi_schema()
    operations = [(method, path) for path, methods in schema["paths"].items() for method in methods]
    assert len(operations) >= 18
    for method, path in operations:
        url = path.format(slug="news", pk=1, table="stories") + "?votr=jury"
        if "{table}" in path:
            response = admin.client.post(url, {"file": SimpleUploadedFile("stories.csv", b"text\nWords\n")})
        else:
            body = build_valid_body(schema, schema["paths"][path][method])
            response = admin.client.generic(method, url, json.dumps(body), "application/json")
        assert (response.status_code, response.json()["detail"][:29]) == (422, "votr: unknown query parameter"), url
    assert "takes: limit, after, story, voter." in admin.get("votes", target="1h").json()["detail"]


def test_values_that_would_be_ignored_are_rejected(make_project):
    project = make_project()
    admin, file = project.create_api_client("admin", "admin"), SimpleUploadedFile("stories.csv", b"text\nWords\n")
    assert "story: given 2 times" in admin.get("votes", story=["a", "b"]).json()["detail"]
    response = admin.client.post(admin.base_url + "imports/stories", {"file": file, "skip_bad_rows": "true"})
    assert "skip_bad_rows: unknown form field" in response.json()["detail"]
    assert admin.client.post(admin.base_url + "imports/stories", {"file": [file, file]}).status_code == 422
    assert not project.project.jobs.exists()


def test_authentication_comes_before_the_parameter_check(client, make_project):
    make_project()
    assert client.get("/api/v1/projects/news/votes?votr=jury").status_code == 401
