"""Shared test configuration. `TEST_DATABASE_URL` and `TEST_REDIS_URL` select PostgreSQL and Redis."""

import os
import shutil
import tempfile

import pytest
from hypothesis import settings as hypothesis_settings

pytest_plugins = ["tests.fixtures.projects", "tests.fixtures.sites", "tests.fixtures.browsers"]

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    data_directory = tempfile.mkdtemp(prefix="newsjury-test-")
    config.add_cleanup(lambda: shutil.rmtree(data_directory, ignore_errors=True))
    # Isolate the tests from the developer's own database and site.
    for name in ("DATABASE_URL", "REDIS_URL", "NEWSJURY_URL", "NEWSJURY_SECRET"):
        os.environ.pop(name, None)
    # Nor may a test reach the developer's language model providers.
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "ANTHROPIC_", "NEWSJURY_LLM_"))]:
        del os.environ[name]
    if url := os.environ.get("TEST_DATABASE_URL"):
        os.environ["DATABASE_URL"] = url
    # Playwright keeps an event loop in the main thread, which Django would take for async code.
    os.environ.update(
        NEWSJURY_HOME=data_directory, DJANGO_ALLOW_ASYNC_UNSAFE="1", DJANGO_SETTINGS_MODULE="newsjury.settings"
    )
    os.environ.setdefault("OMP_NUM_THREADS", "1")

    from django.conf import settings

    # A file, not an in-memory database, so that threads contend for locks as in production.
    name = f"test_newsjury_{os.getpid()}" if url else f"{data_directory}/test.sqlite3"
    settings.DATABASES["default"].setdefault("TEST", {})["NAME"] = name
    settings.DATABASES["default"]["CONN_MAX_AGE"] = 0
    # No test contacts Prolific: those that need signing keys serve their own on loopback.
    settings.PROLIFIC_JWKS_URL = ""
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
