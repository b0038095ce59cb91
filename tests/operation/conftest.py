import contextlib
import os

import pytest
from tests.operation.installation import Installation
from tests.operation.servers import find_program, get_server_environment, run_servers


@pytest.fixture
def site(tmp_path):
    """An installation on the database and broker of the test run."""
    with contextlib.closing(Installation(tmp_path)) as installation:
        yield installation


@pytest.fixture
def sqlite_installation(tmp_path, monkeypatch):
    """An installation on SQLite, whatever the database of the test run."""
    with monkeypatch.context() as patch:
        for name in ("TEST_DATABASE_URL", "TEST_REDIS_URL", "DATABASE_URL"):
            patch.delenv(name, raising=False)
        (tmp_path / "small").mkdir()
        installation = Installation(tmp_path / "small")
    with contextlib.closing(installation):
        yield installation


@pytest.fixture(scope="session")
def private_servers():
    if not (os.environ.get("TEST_DATABASE_URL") and find_program("initdb") and find_program("redis-server")):
        pytest.skip("needs PostgreSQL and Redis: run .ci/services")
    with run_servers() as running_servers:
        yield running_servers


@pytest.fixture
def cluster(private_servers, tmp_path, monkeypatch):
    """An installation on a PostgreSQL and a Redis that the tests started, and may therefore stop."""
    for name, url in get_server_environment(*private_servers).items():
        monkeypatch.setenv(name, url)
    with contextlib.closing(Installation(tmp_path)) as installation:
        installation.postgres, installation.redis = private_servers
        installation.env |= {
            "REDIS_URL": installation.redis.url,
            "NEWSJURY_JOB_LEASE": "8",
            "NEWSJURY_LOG_LEVEL": "info",
        }
        installation.redis.client.flushall()
        yield installation
        for server in private_servers:
            if server.process.poll() is not None:
                server.start()
