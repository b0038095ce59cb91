"""Providers come only from the environment, and their keys stay there."""

import logging

import pytest
from django.apps import apps

from newsjury.llm.providers import get_providers
from newsjury.operation.serialization import dump_rows
from newsjury_ensemble.exceptions import InputError


def test_get_providers_reads_named_entries_and_makers_variables(server, monkeypatch):
    entries = "a=http://127.0.0.1:1/v1\n b=anthropic+https://k%2F1@b.invalid"
    monkeypatch.setenv("NEWSJURY_LLM_PROVIDERS", entries)
    monkeypatch.setenv("OPENAI_API_KEY", "k2")
    monkeypatch.setenv("OPENAI_BASE_URL", "https://router.invalid/v1")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "")
    assert {name: (row.kind, row.url, row.api_key) for name, row in get_providers().items()} == {
        "openai": ("openai", "https://router.invalid/v1", "k2"),
        "a": ("openai", "http://127.0.0.1:1/v1", ""),
        "b": ("anthropic", "https://b.invalid", "k/1"),
    }


@pytest.mark.parametrize(
    "entries",
    [
        "SECRET",
        "https://SECRET@a.invalid",
        "a=https://SECRET/x@a.invalid",
        "a=https://SECRET#x@a.invalid",
        "a=https://a.invalid/v1?key=SECRET",
        "a=https://SECRET@a.invalid,b=https://b.invalid",
        "a=https://SECRET@a.invalid a=https://b.invalid",
    ],
)
def test_invalid_entry_raises_error_without_its_value(server, monkeypatch, entries):
    monkeypatch.setenv("NEWSJURY_LLM_PROVIDERS", entries)
    with pytest.raises(InputError, match="NEWSJURY_LLM_PROVIDERS") as error:
        get_providers()
    assert "SECRET" not in str(error.value)


def test_admin_cannot_give_address_and_saving_sends_nothing(make_news, server):
    news = make_news()
    api, browser = news.create_api_client("program", "admin"), news.create_client()
    assert api.post("llm/voters", model="tiny", base_url=server.openai_url).status_code == 422
    assert "local" in api.post("llm/voters", model="tiny", provider=server.openai_url).json()["detail"]
    fields = {"provider": server.openai_url, "model": "tiny", "concurrency": 8, "max_output_tokens": 100}
    assert "provider" in browser.post(news.get_url("language-models/new/"), fields).context["form"].errors
    page = browser.post(news.get_url("language-models/new/"), fields | {"provider": "local"}, follow=True)
    assert f"127.0.0.1:{server.server_port}" in page.text
    assert server.requests == []


@pytest.mark.parametrize("is_key_valid", [True, False])
def test_key_is_in_no_table_log_or_page(make_news, add_voter, run_version, server, caplog, is_key_valid):
    caplog.set_level(logging.DEBUG)
    news, api_key = make_news(4), server.api_key
    answers = iter([f'{{"label": "rise", "rationale": "{api_key}"}}', f"No: {api_key}"] * 2)
    server.answer, server.api_key = lambda _: next(answers), api_key if is_key_valid else "another"
    job = run_version(version := add_voter(news), "try")
    if is_key_valid:
        assert version.replies.count() == 4
    else:
        assert (job.state, len(server.requests)) == ("failed", 1) and "rejected the API key" in job.error
    browser, api = news.create_client(), news.create_api_client("program", "admin")
    paths = ["", "new/", *(f"{version.pk}/{page}" for page in ("", "edit/", "abstentions/"))]
    responses = [browser.get(news.get_url(f"language-models/{path}")) for path in paths]
    responses += [browser.get(news.get_url(path)) for path in (f"jobs/{job.pk}/", "retraining/")]
    responses += map(api.get, ["llm/providers", "llm/voters", f"llm/voters/{version.pk}/replies", "jobs"])
    assert {response.status_code for response in responses} == {200}
    backup_lines = [line.decode() for model in apps.get_models() for _, line in dump_rows(model)]
    assert api_key not in "".join([caplog.text, *backup_lines, *(response.text for response in responses)])


def test_page_without_providers_says_what_to_set(make_project, server, monkeypatch):
    monkeypatch.delenv("NEWSJURY_LLM_PROVIDERS")
    news = make_project()
    assert "No provider yet" in news.create_client().get(news.get_url("language-models/new/"), follow=True).text
