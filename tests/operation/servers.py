"""A private PostgreSQL and Redis, on free loopback ports.

`python -m tests.operation.servers COMMAND...` runs a command with TEST_DATABASE_URL and TEST_REDIS_URL set to them.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.fixtures.sites import find_free_port, wait_until


def find_program(name):
    """Return the path of the program `name`. Debian keeps PostgreSQL's programs off the PATH."""
    return shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)


class Server:
    user = None

    def __init__(self, *options):
        self.directory, self.port, self.options = (
            Path(tempfile.mkdtemp(prefix="newsjury-server-")),
            find_free_port(),
            options,
        )
        self.process = None

    def start(self):
        with (self.directory / "log").open("a") as log:
            command = [*map(str, self.command), *self.options]
            self.process = subprocess.Popen(command, cwd=self.directory, user=self.user, stdout=log, stderr=log)
        wait_until(lambda: self.process.poll() is not None or self.is_ready())
        assert self.process.poll() is None, (self.directory / "log").read_text()
        return self

    def stop(self):
        """Stop as in a crash: SIGQUIT is PostgreSQL's immediate shutdown, after which it recovers from its WAL."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT if isinstance(self, Postgres) else signal.SIGKILL)
            self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.directory)


class Postgres(Server):
    def __init__(self, *options):
        super().__init__(*options)
        self.url, data = f"postgresql://postgres@127.0.0.1:{self.port}/postgres", self.directory / "data"
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            self.user = "nobody"
            shutil.chown(self.directory, self.user)
        create = [find_program("initdb"), "-D", data, "-U", "postgres", "--auth=trust", "--no-sync", "-E", "UTF8"]
        subprocess.run([*create, "--locale=C"], cwd=self.directory, user=self.user, check=True, capture_output=True)
        self.command = [find_program("postgres"), "-D", data, "-h", "127.0.0.1", "-p", self.port, "-k", self.directory]

    def is_ready(self):
        import psycopg

        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url):
            return True


class Redis(Server):
    def __init__(self, *options):
        import redis

        super().__init__(*options)
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.command = [find_program("redis-server"), "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        self.client = redis.Redis.from_url(self.url)

    def is_ready(self):
        import redis

        with contextlib.suppress(redis.ConnectionError):
            return self.client.ping()


@contextlib.contextmanager
def run_servers(*postgres_options):
    with contextlib.closing(Postgres(*postgres_options)) as postgres, contextlib.closing(Redis()) as redis:
        yield postgres.start(), redis.start()


def get_server_environment(postgres, redis):
    return {"TEST_DATABASE_URL": postgres.url, "TEST_REDIS_URL": redis.url}


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with run_servers() as running_servers:
        status = subprocess.run(sys.argv[1:], env={**os.environ, **get_server_environment(*running_servers)}).returncode
    sys.exit(status)
