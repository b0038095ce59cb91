import runpy
from importlib.util import find_spec

import pytest

from newsjury_ensemble.exceptions import InputError


def load_settings(monkeypatch, hsts_scope):
    monkeypatch.setenv("NEWSJURY_URL", "https://news.example.org")
    monkeypatch.setenv("NEWSJURY_HSTS", hsts_scope)
    return runpy.run_path(find_spec("newsjury.settings").origin)


@pytest.mark.parametrize(
    ("hsts_scope", "expected_header"),
    [
        ("", "max-age=31536000"),
        ("subdomains", "max-age=31536000; includeSubDomains"),
        ("preload", "max-age=31536000; includeSubDomains; preload"),
    ],
)
def test_hsts_covers_only_host_by_default(client, settings, monkeypatch, hsts_scope, expected_header):
    for name, value in load_settings(monkeypatch, hsts_scope).items():
        if name.startswith("SECURE_HSTS"):
            setattr(settings, name, value)
    assert client.get("/livez", secure=True)["Strict-Transport-Security"] == expected_header


def test_unknown_hsts_scope_is_rejected(monkeypatch):
    with pytest.raises(InputError, match="NEWSJURY_HSTS takes one of: host"):
        load_settings(monkeypatch, "all")
